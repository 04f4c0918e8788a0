//! Leases on background work, so that two processes seldom do the same.
//!
//! Nothing but speed depends on them. An owner that has died, or has stopped renewing its lease, is
//! replaced. If it then finishes after all, the create-only manifest decides whose work counts.

use std::time::Duration;

use super::peers::WriterId;
use crate::error::Result;
use crate::store::{Clock, PageLayout, Word};

const TERM: Duration = Duration::from_secs(2);

const FREE: u64 = 0;

#[derive(Clone, Copy)]
pub(crate) enum Duty {
    Flushing,
    Merging,
    Indexing,
}

impl Duty {
    pub const COUNT: usize = Self::Indexing as usize + 1;
}

/// For each duty, a word with its owner and the time of the last renewal, in milliseconds that wrap.
pub(super) struct Leases {
    words: [Word; Duty::COUNT],
    own: WriterId,
}

/// A duty is this handle's until this is dropped, or another process takes it over.
pub(crate) struct Lease<'a> {
    word: &'a Word,
    own: WriterId,
}

fn owner(word: u64) -> WriterId {
    WriterId((word >> 32) as u32)
}

fn milliseconds(clock: &dyn Clock) -> u32 {
    (clock.now() / 1000) as u32
}

impl Leases {
    pub fn new(page: &mut PageLayout, own: WriterId) -> Self {
        Self { words: std::array::from_fn(|_| page.word()), own }
    }

    fn renewed(&self, clock: &dyn Clock) -> u64 {
        u64::from(self.own.0) << 32 | u64::from(milliseconds(clock))
    }

    /// Only one thread of a handle may ask for a duty at a time.
    pub fn try_take(
        &self,
        duty: Duty,
        clock: &dyn Clock,
        is_alive: &dyn Fn(WriterId) -> Result<bool>,
    ) -> Result<Option<Lease<'_>>> {
        let word = &self.words[duty as usize];
        let present = word.get();
        let age = Duration::from_millis(milliseconds(clock).wrapping_sub(present as u32).into());
        let is_open = present == FREE || age > TERM || !is_alive(owner(present))?;
        let is_taken = is_open && word.replace(present, self.renewed(clock));
        Ok(is_taken.then(|| Lease { word, own: self.own }))
    }

    pub fn renew(&self, clock: &dyn Clock) {
        for word in &self.words {
            let present = word.get();
            if owner(present) == self.own {
                word.replace(present, self.renewed(clock));
            }
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // A renewal may come between the two steps.
        let mut present = self.word.get();
        while owner(present) == self.own && !self.word.replace(present, FREE) {
            present = self.word.get();
        }
    }
}
