//! Whether a writer on an object store is still the writer.
//!
//! Nothing tells a writer that another has taken over. A commit finds out, because its slot in the
//! log is taken. Whatever is answered without a commit must ask the store instead:
//!
//! ```text
//! a write that changes nothing    every time, since it says that the rows were as it found them
//! a read, a buffered commit       once a second, as often as a follower looks for new commits
//! ```
//!
//! A writer that has been replaced never writes again, and reads as a follower from then on.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use parking_lot::Mutex;

use super::Shard;
use super::claim::Writer;
use super::follow::{Follower, REFRESH};
use crate::wal::fenced;
use crate::{ErrorKind, Result, interrupt};

pub(super) struct Tenure {
    /// The last moment at which no other writer had taken over.
    confirmed: Mutex<Instant>,
    /// Held by the one reader that asks the store for all.
    asking: Mutex<()>,
}

impl Tenure {
    pub fn since(claimed: Instant) -> Self {
        Self { confirmed: Mutex::new(claimed), asking: Mutex::new(()) }
    }

    pub fn note_confirmed(&self, moment: Instant) {
        let mut confirmed = self.confirmed.lock();
        *confirmed = moment.max(*confirmed);
    }
}

impl Shard {
    /// Fails if this handle has been the writer, and another has taken over by now.
    pub fn confirm_tenure(&self) -> Result<()> {
        let Some(writer) = self.writer.get().filter(|_| self.store.is_object_store()) else {
            return Ok(());
        };
        let (asked, own) = (self.store.clock().instant(), self.current.lock().manifest.number);
        // Once it is a follower again, the manifest that was just read may be its successor's.
        if !self.is_writer() || self.manifests.is_epoch_over(writer.claim.epoch.0, own)? {
            self.step_down(writer)?;
            return Err(fenced());
        }
        writer.tenure.note_confirmed(asked);
        Ok(())
    }

    /// [`confirm_tenure`](Self::confirm_tenure), unless that was done in the last second.
    pub(super) fn confirm_tenure_if_due(&self, writer: &Writer) -> Result<()> {
        let is_due = || {
            let confirmed = *writer.tenure.confirmed.lock();
            self.store.clock().instant().saturating_duration_since(confirmed) >= REFRESH
        };
        if !(self.store.is_object_store() && is_due()) {
            return Ok(());
        }
        let _asking = interrupt::lock(&writer.tenure.asking)?;
        if is_due() { self.confirm_tenure() } else { Ok(()) }
    }

    /// Makes sure that a read may use the writer's own state, or else makes it a follower.
    pub(super) fn check_tenure_if_due(self: &Arc<Self>) -> Result<()> {
        let Some(writer) = self.active_writer().filter(|_| self.store.is_object_store()) else {
            return Ok(());
        };
        let checked = match writer.log.check() {
            Err(error) if error.kind() == ErrorKind::Fenced => Err(error),
            Err(_) => self.confirm_tenure_if_due(writer),
            Ok(()) => {
                self.settle_for_read(writer).and_then(|()| self.confirm_tenure_if_due(writer))
            }
        };
        match checked {
            Err(error) if error.kind() == ErrorKind::Fenced => self.step_down(writer),
            outcome => outcome,
        }
    }

    fn step_down(&self, writer: &Writer) -> Result<()> {
        writer.log.refuse_writes(fenced());
        let mut follower = interrupt::lock(&self.follower)?;
        if !self.replaced.swap(true, Ordering::SeqCst) {
            *follower = Some(Follower::default());
            self.current.lock().pin = None;
        }
        Ok(())
    }
}
