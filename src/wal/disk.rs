//! The log on a disk: files that are appended to until they reach their capacity.
//!
//! A crash can tear whatever was not yet synced, so a bad frame is either the end of the log or
//! damage. The frames after it tell which: if one of them says that the segment was synced past the
//! bad frame, it is damage. After a sync, a writer adds an empty frame to say so.

use std::ops::Range;
use std::sync::Arc;

use super::frame::{self, Frame, HEADER_BYTES, SEGMENT_HEADER_BYTES};
use super::{Position, Reader, Segments, Visitor};
use crate::error::Result;
use crate::store::{DiskFolder, OpenFile, OpenMode};

pub(super) const FIRST_FRAME: u64 = SEGMENT_HEADER_BYTES as u64;

/// Linux caches a file in pieces as large as its writes, and a small write to a large piece is slow.
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

pub(super) struct Segment {
    pub file: Arc<OpenFile>,
    pub capacity: u64,
    /// How many bytes of the segment are known to be durable.
    pub synced: u64,
}

impl Segment {
    pub fn open(
        folder: &DiskFolder,
        segments: &Segments,
        number: u64,
        mode: OpenMode,
    ) -> Result<Option<Self>> {
        let Some(file) = folder.open(&segments.path(number), mode)? else { return Ok(None) };
        let header = segments.read_header(&file.read(0, SEGMENT_HEADER_BYTES)?, number)?;
        Ok(Some(Self { file: Arc::new(file), capacity: header.capacity, synced: FIRST_FRAME }))
    }

    pub fn rest(&self, offset: u64) -> Result<Vec<u8>> {
        self.file.read(offset, self.file.size()?.saturating_sub(offset) as usize)
    }

    /// Whether the frames up to `offset` fill the segment.
    pub fn ends_by(&self, offset: u64) -> bool {
        offset >= self.capacity
    }

    /// Looks beyond `end` for a frame which says that the segment was synced past `end`, and gives
    /// the position that it names.
    fn synced_past(&self, end: Position) -> Result<Option<Position>> {
        let rest = self.rest(end.offset)?;
        Ok((0..written_length(&rest)).find_map(|skip| {
            let at = Position { offset: end.offset + skip as u64, ..end };
            let offset = Frame::read(&rest[skip..], at)?.synced;
            (offset > end.offset).then_some(Position { offset, ..end })
        }))
    }

    /// Visits the frames from `position` on, and moves it past them.
    fn read(&mut self, position: &mut Position, visit: Visitor<'_>) -> Result<()> {
        if written_length(&self.file.read(position.offset, HEADER_BYTES)?) == 0 {
            return Ok(());
        }
        let bytes = self.read_written(position.offset)?;
        let (mut at, mut rest, mut frames) = (*position, &bytes[..], Vec::new());
        while let Some(frame) = Frame::read(rest, at) {
            self.synced = self.synced.max(frame.synced);
            rest = &rest[frame.size()..];
            let next = Position { offset: at.offset + frame.size() as u64, ..at };
            frames.push((frame.payload, next));
            at = next;
        }
        // The writer has not said that these are durable, and may have died. Make them so.
        if frames.iter().any(|(payload, end)| !payload.is_empty() && end.offset > self.synced) {
            self.file.sync()?;
        }
        for (payload, end) in frames {
            if !payload.is_empty() {
                visit(*position, payload)?;
            }
            *position = end;
        }
        Ok(())
    }

    /// The frames from `offset` on, without reading all the zeros that follow a few of them.
    pub fn read_written(&self, offset: u64) -> Result<Vec<u8>> {
        const FIRST_READ_BYTES: usize = 16 << 10;
        let bytes = self.file.read(offset, FIRST_READ_BYTES)?;
        let mut end = 0;
        while let Some(header) = bytes.get(end..).and_then(<[u8]>::first_chunk::<HEADER_BYTES>) {
            if written_length(header) == 0 {
                return Ok(bytes);
            }
            end += HEADER_BYTES + u32::from_le_bytes(header.as_chunks().0[0]) as usize;
        }
        self.rest(offset)
    }
}

/// The length of `bytes` without the zeros at its end.
pub(super) fn written_length(bytes: &[u8]) -> usize {
    let blank = bytes.rchunks_exact(256).take_while(|chunk| **chunk == [0; 256]).count() * 256;
    bytes[..bytes.len() - blank].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

pub(super) fn read(folder: &DiskFolder, reader: &mut Reader, visit: Visitor<'_>) -> Result<()> {
    loop {
        let mut next = reader.position;
        if let Some(segment) = &mut reader.file {
            segment.read(&mut reader.position, visit)?;
            if !segment.ends_by(reader.position.offset) {
                return Ok(());
            }
            next = Position::start_of(next.segment + 1);
        }
        // A full segment is left only for one that exists: until then its end may not be durable.
        let opened = Segment::open(folder, &reader.segments, next.segment, OpenMode::Read)?;
        let Some(mut segment) = opened else {
            // Only a manifest gives a place inside a segment that has not been opened.
            return if next.offset > 0 { Err(reader.cut_short()) } else { Ok(()) };
        };
        next.offset = next.offset.max(FIRST_FRAME);
        if segment.file.size()? < next.offset {
            return Err(reader.segments.damaged(next.segment, "it is cut short"));
        }
        segment.synced = next.offset;
        (reader.position, reader.file) = (next, Some(segment));
    }
}

/// How far the log must be whole, going by what lies beyond the place where `reader` stopped.
pub(super) fn evident_end(reader: &Reader) -> Result<Position> {
    let last = reader.segments.numbers()?.pop();
    let last = last.map(|segment| Position { segment, offset: FIRST_FRAME });
    let synced = reader.file.as_ref().map(|segment| segment.synced_past(reader.position));
    Ok(last.max(synced.transpose()?.flatten()).unwrap_or(reader.position))
}

/// Overwrites the frames before `end` with a single one of zeros, so that the segment can still be
/// checked from its start.
pub(super) fn erase_before(folder: &DiskFolder, segments: &Segments, end: Position) -> Result<()> {
    let Some(length) = end.offset.checked_sub(FIRST_FRAME + HEADER_BYTES as u64) else {
        return Ok(());
    };
    let file = folder.require(&segments.path(end.segment), OpenMode::Write)?;
    let header = frame::header_of_zeros(Position { offset: FIRST_FRAME, ..end }, length);
    write_zeros(&file, end.offset - length..end.offset)?;
    file.write(&header, FIRST_FRAME)?;
    file.sync()
}

pub(super) fn write_zeros(file: &OpenFile, range: Range<u64>) -> Result<()> {
    let piece = |at: u64| &ZEROS[..ZEROS.len().min((range.end - at) as usize)];
    range.clone().step_by(ZEROS.len()).try_for_each(|at| file.write(piece(at), at))
}
