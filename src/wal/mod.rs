//! The log: every commit, in order, in numbered segments.
//!
//! On a disk a segment is a file that is appended to ([`disk`]). On an object store it is one
//! create-only object for a group of commits ([`object`]). [`Log`] adds group commit to both.

mod appender;
mod disk;
mod disk_appender;
mod frame;
mod latch;
mod object;
mod shared;
mod writer;

use uuid::Uuid;

#[cfg(test)]
pub(crate) use frame::reframe;
pub(crate) use object::fenced;
pub(crate) use shared::SharedLog;
pub(crate) use writer::Log;

use crate::error::{Error, Result};
use crate::proto::{FORMAT, LogPosition, SegmentHeader};
use crate::store::{Store, numbered};

const EXTENSION: &str = "log";

/// A place between two frames. Offset 0 is before a segment's first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub segment: u64,
    pub offset: u64,
}

impl Position {
    pub fn start_of(segment: u64) -> Self {
        Self { segment, offset: 0 }
    }
}

impl From<Option<LogPosition>> for Position {
    fn from(stored: Option<LogPosition>) -> Self {
        stored.map_or(Self::start_of(1), |p| Self { segment: p.segment, offset: p.offset })
    }
}

impl From<Position> for Option<LogPosition> {
    fn from(position: Position) -> Self {
        Some(LogPosition { segment: position.segment, offset: position.offset })
    }
}

/// Counts the claims of a shard. On a disk, writers whose times overlap share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(pub u64);

/// One handle's time as a shard's writer.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub epoch: Epoch,
    pub writer: Uuid,
}

/// Where a shard's segments are.
#[derive(Clone)]
pub(crate) struct Segments {
    store: Store,
    shard: Uuid,
    pub dir: String,
}

impl Segments {
    pub fn new(store: Store, shard: Uuid, shard_dir: &str) -> Self {
        Self { store, shard, dir: format!("{shard_dir}/log") }
    }

    pub fn path(&self, segment: u64) -> String {
        numbered(&self.dir, segment, EXTENSION)
    }

    /// The numbers of those that exist, ascending.
    pub fn numbers(&self) -> Result<Vec<u64>> {
        self.store.list_numbered(&self.dir, EXTENSION, 0)
    }

    /// The greatest number from `first` on. An object store lists only those.
    fn last_from(&self, first: u64) -> Result<Option<u64>> {
        Ok(self.store.list_numbered(&self.dir, EXTENSION, first)?.pop())
    }

    /// Wipes out the commits before `position` that share its segment. Nobody may need them.
    pub fn erase_before(&self, position: Position) -> Result<()> {
        match &self.store {
            Store::Disk(folder) => disk::erase_before(folder, self, position),
            // On an object store a position is always the start of a segment.
            Store::Object(_) => Ok(()),
        }
    }

    pub fn locate(&self, segment: u64) -> String {
        self.store.locate(&self.path(segment))
    }

    pub fn damaged(&self, segment: u64, problem: impl std::fmt::Display) -> Error {
        Error::corrupt(self.locate(segment), problem)
    }

    fn unreadable_from(&self, Position { segment, offset }: Position) -> Error {
        self.damaged(segment, format!("commits are missing or unreadable from byte {offset} on"))
    }

    /// The header at the start of `bytes`, which are those of segment `number`.
    fn read_header(&self, bytes: &[u8], number: u64) -> Result<SegmentHeader> {
        let header = frame::read_segment_header(bytes, self.shard, number)
            .map_err(|problem| self.damaged(number, problem))?;
        if header.is_object != self.store.is_object_store() {
            return Err(self.damaged(
                number,
                "it was copied between a disk and an object store; use silt backup for that",
            ));
        }
        Ok(header)
    }

    fn header(&self, claim: Claim, capacity: u64) -> SegmentHeader {
        SegmentHeader {
            format: FORMAT,
            shard: self.shard.as_bytes().to_vec(),
            epoch: claim.epoch.0,
            writer: claim.writer.as_bytes().to_vec(),
            capacity,
            permanent: false,
            is_object: self.store.is_object_store(),
        }
    }

    /// Takes the first free slot from `from` on, so that no earlier writer can commit again.
    /// A disk needs no fence, because there the writers hold locks. Gives the place after it.
    pub fn fence(&self, from: Position, claim: Claim, permanent: bool) -> Result<Position> {
        match &self.store {
            Store::Disk(_) => Ok(from),
            Store::Object(_) => object::fence(self, from.segment, claim, permanent),
        }
    }
}

/// Takes each record, with the position from which a reader would find it again.
pub(crate) type Visitor<'a> = &'a mut dyn FnMut(Position, &[u8]) -> Result<()>;

/// Follows the log. It yields only durable records and changes nothing.
pub(crate) struct Reader {
    segments: Segments,
    position: Position,
    /// The segment at `position`, on a disk, once it has been opened.
    file: Option<disk::Segment>,
    /// The fences that have been passed and must stay for good.
    pub fences: Vec<u64>,
    /// The other fences since the last commit.
    passing_fences: Vec<u64>,
    /// The latest epoch among the segments that have been passed on an object store.
    pub epoch: Epoch,
}

impl Reader {
    pub fn new(segments: Segments, from: Position) -> Self {
        let (fences, passing_fences) = Default::default();
        Self { segments, position: from, file: None, fences, passing_fences, epoch: Epoch(0) }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// Visits the records that are new since the last call.
    pub fn read(&mut self, visit: Visitor<'_>) -> Result<()> {
        match &self.segments.store {
            Store::Disk(folder) => disk::read(&folder.clone(), self, visit),
            Store::Object(folder) => object::read(&folder.clone(), self, visit),
        }
    }

    /// Like [`read`](Self::read), and proves that what stopped it is the end of the log, at or past
    /// `known_end`, and not damage with commits after it.
    pub fn read_all(&mut self, known_end: Position, visit: Visitor<'_>) -> Result<()> {
        self.read(visit)?;
        let end = match &self.segments.store {
            Store::Disk(_) => known_end.max(disk::evident_end(self)?),
            Store::Object(_) => known_end,
        };
        // A live writer may have added that much since the read. Then another read gets there.
        if self.position < end {
            self.read(visit)?;
        }
        if self.position < end { Err(self.cut_short()) } else { Ok(()) }
    }

    fn cut_short(&self) -> Error {
        let Position { segment, offset } = self.position;
        match &self.file {
            None => self.segments.damaged(segment, "it is missing"),
            Some(file) if file.ends_by(offset) => {
                self.segments.damaged(segment + 1, "it is missing")
            }
            Some(_) => self.segments.unreadable_from(self.position),
        }
    }
}
