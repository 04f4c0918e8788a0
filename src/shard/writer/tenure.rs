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
//! A backup that is restored in the database's place takes no slot, so the writer also checks that
//! its own manifest is still there. After a pause it does so before it changes anything.
//!
//! A writer that has been replaced never writes again, and reads as a follower from then on.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Writer;
use crate::error::{ErrorKind, Result};
use crate::interrupt;
use crate::shard::follower::{Follower, REFRESH};
use crate::wal::fenced;

/// A commit asks the store first after a pause this long, in which a backup may have been restored.
pub(crate) const LONG_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Tenure {
    /// The last moment at which no other writer had taken over.
    confirmed: Mutex<Instant>,
    /// Held by the one thread that asks the store, on behalf of all that are waiting.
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

impl Writer<'_> {
    /// Fails if another writer has taken over by now.
    pub fn confirm_tenure(&self) -> Result<()> {
        if !self.folder.store.is_object_store() {
            return Ok(());
        }
        let asked = self.folder.store.clock().instant();
        if !self.is_still_writer()? {
            self.step_down()?;
            return Err(fenced());
        }
        self.tenure.note_confirmed(asked);
        Ok(())
    }

    fn is_still_writer(&self) -> Result<bool> {
        loop {
            let own = self.shard.current.lock().manifest.clone();
            // Once it is a follower again, that manifest may be its successor's.
            if !self.shard.is_writer() {
                return Ok(false);
            }
            let questions: [&(dyn Fn() -> Result<bool> + Sync); 2] =
                [&|| self.folder.manifests.is_epoch_over(self.claim.epoch.0, own.number), &|| {
                    self.folder.manifests.is_stored(&own)
                }];
            match self.folder.store.for_each(&questions, |ask| ask())?[..] {
                [false, true] => return Ok(true),
                // Its own clean-up takes a manifest once there is a later one.
                [false, false] if !Arc::ptr_eq(&own, &self.shard.current.lock().manifest) => {}
                _ => return Ok(false),
            }
        }
    }

    /// [`confirm_tenure`](Self::confirm_tenure), unless that was done within `period`.
    pub fn confirm_tenure_after(&self, period: Duration) -> Result<()> {
        let is_due = || {
            let confirmed = *self.tenure.confirmed.lock();
            self.folder.store.clock().instant().saturating_duration_since(confirmed) >= period
        };
        if !(self.folder.store.is_object_store() && is_due()) {
            return Ok(());
        }
        let _asking = interrupt::lock(&self.tenure.asking)?;
        if is_due() { self.confirm_tenure() } else { Ok(()) }
    }

    /// Makes sure that a read may use the writer's own state, or else makes it a follower.
    pub fn check_tenure_if_due(&self) -> Result<()> {
        if !self.folder.store.is_object_store() {
            return Ok(());
        }
        let checked = match self.log.check() {
            Err(error) if error.kind() == ErrorKind::Fenced => Err(error),
            Err(_) => self.confirm_tenure_after(REFRESH),
            Ok(()) => self.settle_for_read().and_then(|()| self.confirm_tenure_after(REFRESH)),
        };
        match checked {
            Err(error) if error.kind() == ErrorKind::Fenced => self.step_down(),
            outcome => outcome,
        }
    }

    fn step_down(&self) -> Result<()> {
        self.log.refuse_writes(fenced());
        let mut follower = interrupt::lock(&self.shard.follower)?;
        if !self.shard.replaced.swap(true, Ordering::SeqCst) {
            *follower = Some(Follower::default());
            self.shard.current.lock().pin = None;
        }
        Ok(())
    }
}
