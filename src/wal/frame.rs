//! How records are framed in a log segment.
//!
//! ```text
//! length u32 | synced u32 | payload CRC32C | header CRC32C | payload      (little-endian)
//! ```
//!
//! `synced` is how much of the segment was known to be durable when the frame was written. A frame
//! with no payload says only that. The header's checksum also covers the frame's position, so
//! bytes from another place, such as a user's value, never pass for a frame.

use prost::Message;
use uuid::Uuid;

use super::Position;
use crate::proto::{FORMAT, SegmentHeader};

pub(super) const HEADER_BYTES: usize = 16;

pub(super) struct Frame<'a> {
    pub synced: u64,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn size(&self) -> usize {
        HEADER_BYTES + self.payload.len()
    }

    pub fn write(&self, at: Position, out: &mut Vec<u8>) {
        let checksum = crc32c::crc32c(self.payload);
        out.extend(header(self.payload.len() as u32, self.synced as u32, checksum, at));
        out.extend_from_slice(self.payload);
    }

    /// The frame at the start of `bytes`, if a whole and undamaged one is there.
    pub fn read(bytes: &'a [u8], at: Position) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let word = |i: usize| u32::from_le_bytes(header.as_chunks().0[i]);
        if *header == [0; HEADER_BYTES] || header_checksum(&header[..12], at) != word(3) {
            return None;
        }
        let payload = rest.get(..word(0) as usize)?;
        (crc32c::crc32c(payload) == word(2)).then_some(Self { synced: word(1).into(), payload })
    }

    /// The start of `bytes`, as far as it consists of whole and undamaged frames.
    pub fn whole_frames(bytes: &'a [u8], start: Position) -> &'a [u8] {
        let at = |length: usize| Position { offset: start.offset + length as u64, ..start };
        let mut length = 0;
        while let Some(frame) = Self::read(&bytes[length..], at(length)) {
            length += frame.size();
        }
        &bytes[..length]
    }
}

fn header(length: u32, synced: u32, checksum: u32, at: Position) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..12].copy_from_slice([length, synced, checksum].map(u32::to_le_bytes).as_flattened());
    let own_checksum = header_checksum(&header[..12], at);
    header[12..].copy_from_slice(&own_checksum.to_le_bytes());
    header
}

/// The header of a frame whose payload is `length` zeros.
pub(super) fn header_of_zeros(at: Position, length: u64) -> [u8; HEADER_BYTES] {
    header(length as u32, 0, crc32c::crc32c(&vec![0; length as usize]), at)
}

fn header_checksum(header: &[u8], at: Position) -> u32 {
    let mut covered = [0; 28];
    covered[..8].copy_from_slice(&at.segment.to_le_bytes());
    covered[8..16].copy_from_slice(&at.offset.to_le_bytes());
    covered[16..].copy_from_slice(header);
    crc32c::crc32c(&covered)
}

/// The room that a segment's first frame takes, with zeros after it.
pub(super) const SEGMENT_HEADER_BYTES: usize = 96;

pub(super) fn write_segment_header(header: &SegmentHeader, segment: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame { synced: 0, payload: &header.encode_to_vec() }
        .write(Position::start_of(segment), &mut bytes);
    bytes.resize(SEGMENT_HEADER_BYTES, 0);
    bytes
}

pub(super) fn read_segment_header(
    bytes: &[u8],
    shard: Uuid,
    segment: u64,
) -> Result<SegmentHeader, &'static str> {
    let frame = Frame::read(bytes, Position::start_of(segment));
    match frame.and_then(|frame| SegmentHeader::decode(frame.payload).ok()) {
        None => Err("its header does not match its checksum"),
        Some(header) if header.format != FORMAT => Err("it has another format"),
        Some(header) if header.shard != shard.as_bytes() => Err("it belongs to another shard"),
        Some(header) => Ok(header),
    }
}

/// A segment with right checksums, after `edit` has changed its header or its commits.
#[cfg(test)]
pub(crate) fn reframe(
    bytes: &[u8],
    segment: u64,
    is_object: bool,
    edit: impl FnOnce(&mut [Vec<u8>]),
) -> Vec<u8> {
    let at = |offset: usize| Position { segment, offset: offset as u64 };
    let (mut offset, mut frames) = (0, Vec::new());
    while let Some(frame) = Frame::read(&bytes[offset..], at(offset)) {
        offset = (offset + frame.size()).max(SEGMENT_HEADER_BYTES);
        frames.push(frame);
    }
    let mut records: Vec<_> = frames.iter().map(|frame| frame.payload.to_vec()).collect();
    records.retain(|record| !record.is_empty());
    edit(&mut records);

    let (mut out, mut edited) = (vec![0; SEGMENT_HEADER_BYTES], records[1..].iter());
    for Frame { synced, payload } in frames.drain(1..) {
        let payload = if payload.is_empty() { payload } else { edited.next().unwrap() };
        Frame { synced, payload }.write(at(out.len()), &mut out);
    }
    let mut header = SegmentHeader::decode(&records[0][..]).unwrap_or_default();
    if is_object {
        header.capacity = (out.len() - SEGMENT_HEADER_BYTES) as u64;
    }
    out[..SEGMENT_HEADER_BYTES].copy_from_slice(&write_segment_header(&header, segment));
    out
}
