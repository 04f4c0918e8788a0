//! The log on an object store: one create-only object for each group of commits.
//!
//! Segments are numbered with no gaps, and a writer has one put in flight at a time. So a new
//! writer stops an old one for good by taking the next slot with a *fence*, a segment that holds
//! no commits: the old writer's next put fails, however long it was paused.
//!
//! A put that fails may have happened. So the writer sends the same bytes to the same slot again,
//! before any later commit, until the store says whose the slot is.

use std::sync::Arc;

use super::appender::{Appender, SyncJob};
use super::frame::{self, Frame, SEGMENT_HEADER_BYTES};
use super::{Claim, Epoch, Position, Reader, Segments, Visitor};
use crate::error::{Error, ErrorKind, Result};
use crate::proto::SegmentHeader;
use crate::store::ObjectFolder;

/// Replaying a segment costs a request, which takes as long as replaying this many bytes.
const SEGMENT_COST: u64 = 256 << 10;
const READ_AT_ONCE: usize = 16;

fn header_of(bytes: &[u8], segments: &Segments, number: u64) -> Result<SegmentHeader> {
    let header = segments.read_header(bytes, number)?;
    if bytes.len().checked_sub(SEGMENT_HEADER_BYTES) != Some(header.capacity as usize) {
        return Err(segments.damaged(number, "its length has changed"));
    }
    Ok(header)
}

fn put(
    segments: &Segments,
    number: u64,
    mut header: SegmentHeader,
    records: &[Vec<u8>],
) -> Result<bool> {
    let mut bytes = vec![0; SEGMENT_HEADER_BYTES];
    for payload in records {
        let at = Position { segment: number, offset: bytes.len() as u64 };
        Frame { synced: 0, payload }.write(at, &mut bytes);
    }
    header.capacity = (bytes.len() - SEGMENT_HEADER_BYTES) as u64;
    bytes[..SEGMENT_HEADER_BYTES].copy_from_slice(&frame::write_segment_header(&header, number));
    segments.store.create(&segments.path(number), bytes.into())
}

pub(crate) fn fenced() -> Error {
    Error::new(ErrorKind::Fenced, "another writer has taken over the database")
}

/// Reads as far as one listing goes, so that a busy writer cannot keep it going.
pub(super) fn read(folder: &ObjectFolder, reader: &mut Reader, visit: Visitor<'_>) -> Result<()> {
    let Some(last) = reader.segments.last_from(reader.position.segment)? else { return Ok(()) };
    while reader.position.segment <= last {
        let numbers = (reader.position.segment..=last).take(READ_AT_ONCE);
        let paths: Vec<_> = numbers.map(|number| reader.segments.path(number)).collect();
        for bytes in folder.read_many(&paths)? {
            read_segment(&bytes.ok_or_else(|| reader.cut_short())?, reader, visit)?;
        }
    }
    Ok(())
}

fn read_segment(bytes: &[u8], reader: &mut Reader, visit: Visitor<'_>) -> Result<()> {
    let start = reader.position;
    let header = header_of(bytes, &reader.segments, start.segment)?;
    let (mut offset, mut records) = (SEGMENT_HEADER_BYTES, Vec::new());
    while offset < bytes.len() {
        let frame = Frame::read(&bytes[offset..], Position { offset: offset as u64, ..start });
        let problem =
            || reader.segments.damaged(start.segment, format!("bad checksum at byte {offset}"));
        let frame = frame.ok_or_else(problem)?;
        offset += frame.size();
        records.push(frame.payload);
    }
    records.iter().try_for_each(|record| visit(start, record))?;

    // The slot that a paused writer will try next may hold the late fence of a claim that lost.
    // So a permanent fence makes those just before it permanent too.
    match records.is_empty() {
        true => reader.passing_fences.push(start.segment),
        false => reader.passing_fences.clear(),
    }
    if header.permanent {
        reader.fences.append(&mut reader.passing_fences);
    }
    reader.epoch = reader.epoch.max(Epoch(header.epoch));
    reader.position = Position::start_of(start.segment + 1);
    Ok(())
}

pub(super) fn fence(
    segments: &Segments,
    from: u64,
    claim: Claim,
    permanent: bool,
) -> Result<Position> {
    let header = SegmentHeader { permanent, ..segments.header(claim, 0) };
    let mut slot = from;
    loop {
        // Listing outruns a busy writer, which trying one slot after another might not.
        slot = segments.last_from(slot)?.map_or(slot, |last| last + 1);
        for _ in 0..8 {
            if put(segments, slot, header.clone(), &[])? {
                return Ok(Position::start_of(slot + 1));
            }
            slot += 1;
        }
    }
}

pub(super) struct ObjectAppender {
    segments: Segments,
    claim: Claim,
    /// The slot of the put in flight, or else of the next one.
    slot: u64,
    /// The records of a put that is in flight, or that failed and must be repeated.
    in_flight: Option<Arc<[Vec<u8>]>>,
    pending: Vec<Vec<u8>>,
}

impl ObjectAppender {
    pub fn resume(reader: &Reader, claim: Claim) -> Self {
        Self {
            segments: reader.segments.clone(),
            claim,
            slot: reader.position.segment,
            in_flight: None,
            pending: Vec::new(),
        }
    }
}

impl Appender for ObjectAppender {
    fn append(&mut self, payload: &[u8]) -> Result<()> {
        self.pending.push(payload.to_vec());
        Ok(())
    }

    fn begin_sync(&mut self) -> Result<SyncJob> {
        let (segments, claim, mut slot) = (self.segments.clone(), self.claim, self.slot);
        let records =
            self.in_flight.get_or_insert_with(|| std::mem::take(&mut self.pending).into()).clone();
        Ok(Box::new(move || {
            while !put(&segments, slot, segments.header(claim, 0), &records)? {
                // Only the late fence of a claim that lost may be stepped over.
                let taken = segments.store.read(&segments.path(slot))?;
                match taken.map(|bytes| header_of(&bytes, &segments, slot)).transpose()? {
                    Some(other) if other.epoch <= claim.epoch.0 && other.capacity == 0 => slot += 1,
                    _ => return Err(fenced()),
                }
            }
            Ok(Position::start_of(slot + 1))
        }))
    }

    fn finish_sync(&mut self, synced: Position) {
        (self.slot, self.in_flight) = (synced.segment, None);
    }

    fn can_repeat_sync(&self) -> bool {
        true
    }

    fn end(&self) -> Position {
        Position::start_of(self.slot)
    }

    fn cost_since(&self, from: Position) -> u64 {
        self.slot.saturating_sub(from.segment) * SEGMENT_COST
    }

    fn set_capacity(&mut self, _: u64) {}
}
