//! What the processes that append to one log know together.

use super::Position;
use super::frame::Frame;
use crate::store::{PageLayout, SharedBytes, Word};

#[derive(Clone)]
pub(crate) struct SharedLog {
    /// The end of the last frame whose append has finished.
    pub(super) end: SharedPosition,
    /// Not zero during an append. Whoever finds it set on taking the turn must repair the tail.
    pub(super) appending: Word,
    /// The last commit that is durable, and how far the log is. The position is raised first.
    pub(super) synced: Word,
    pub(super) synced_end: SharedPosition,
    /// The furthest that a frame has said the log to be durable.
    pub(super) marked: SharedPosition,
    /// Counts failed writes and syncs, each of which may have lost bytes that reads still show.
    pub(super) failures: Word,
    pub(super) held_back: HeldBack,
}

impl SharedLog {
    pub fn new(page: &mut PageLayout) -> Self {
        Self {
            end: SharedPosition(page.word()),
            appending: page.word(),
            synced: page.word(),
            synced_end: SharedPosition(page.word()),
            marked: SharedPosition(page.word()),
            failures: page.word(),
            held_back: HeldBack {
                start: SharedPosition(page.word()),
                length: page.word(),
                bytes: page.bytes(HeldBack::CAPACITY),
            },
        }
    }
}

/// The last frames of the log, while they may not be in the file yet.
#[derive(Clone)]
pub(super) struct HeldBack {
    start: SharedPosition,
    length: Word,
    bytes: SharedBytes,
}

impl HeldBack {
    /// Most of the room that is left in the page, which is enough for a dozen commits of a row.
    pub const CAPACITY: usize = 1_728;

    /// Shares the `frames` that begin at `start`, whose first `unchanged` bytes are shared already.
    pub fn share(&self, start: Position, frames: &[u8], unchanged: usize) {
        self.start.raise(start);
        self.length.set(frames.len() as u64);
        self.bytes.set(frames, unchanged);
    }

    /// The whole frames from `from` on, if they are in its segment, and where they begin. Any that
    /// this misses were still being appended, or are in the file by now.
    pub fn frames_from(&self, from: Position) -> Option<(u64, Vec<u8>)> {
        let (bytes, start) = (self.bytes.get(self.length.get() as usize), self.start.get());
        let skipped = from.offset.saturating_sub(start.offset);
        let start = Position { offset: start.offset + skipped, ..start };
        let frames = Frame::whole_frames(bytes.get(skipped as usize..)?, start);
        (start.segment == from.segment && !frames.is_empty())
            .then(|| (start.offset, frames.to_vec()))
    }

    /// For frames that are in the file. Their rows must not outlast a `VACUUM` here.
    pub fn erase(&self) {
        let length = self.length.get();
        if length > 0 {
            self.bytes.erase(length as usize);
            self.length.set(0);
        }
    }
}

/// A position that only grows. Its segment and its offset have half of the word each.
#[derive(Clone)]
pub(super) struct SharedPosition(Word);

impl SharedPosition {
    pub const LAST_SEGMENT: u64 = u32::MAX as u64;

    pub fn get(&self) -> Position {
        let word = self.0.get();
        Position { segment: word >> 32, offset: word & u64::from(u32::MAX) }
    }

    pub fn raise(&self, position: Position) {
        self.0.raise(position.segment << 32 | position.offset);
    }
}
