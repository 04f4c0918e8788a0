//! What the processes that append to one log know together.

use super::Position;
use crate::store::{PageLayout, Word};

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
