//! Taking a snapshot, from the writer's own state or by following.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::Shard;
use super::folder::{LogPin, Undecided};
use super::follower::Follower;
use super::state::{GenerationWatch, Snapshot, State};
use super::writer::Writer;
use crate::catalog::Catalog;
use crate::error::{ErrorKind, Result};
use crate::interrupt;
use crate::store::Store;

const DECISION_TIMEOUT_MICROS: i64 = 10_000_000;
const ANCHOR_PERIOD_MICROS: u64 = 1000;

impl Shard {
    /// The shard as it is now. On an object store it may lack what other processes committed in the
    /// last second.
    pub fn snapshot(self: &Arc<Self>) -> Result<Snapshot> {
        Ok(self.snapshot_with(None)?.0)
    }

    /// A snapshot for a transaction that will check for conflicts.
    pub fn watched_snapshot(self: &Arc<Self>) -> Result<(Snapshot, Arc<GenerationWatch>)> {
        let watch = Arc::default();
        Ok((self.snapshot_with(Some(&watch))?.0, watch))
    }

    /// The state as last seen, however old. It serves for planning, and not for reading rows.
    pub fn last_snapshot(&self) -> Snapshot {
        let current = self.current.lock();
        Snapshot::unpinned(current.state.clone(), current.version)
    }

    /// The catalog as last seen, without looking for newer commits.
    pub fn last_catalog(&self) -> Arc<Catalog> {
        self.current.lock().state.catalog.clone()
    }

    /// Has a writer on a disk take on what the others have committed, so that
    /// [`last_catalog`](Self::last_catalog) is as new as a snapshot's would be.
    pub fn see_other_writers(self: &Arc<Self>) -> Result<()> {
        match Writer::of(self) {
            Some(writer) if self.check_open().is_ok() => writer.see_visible_commits(),
            _ => Ok(()),
        }
    }

    /// A snapshot and, for a follower, the pin on the log that it was read from.
    pub(super) fn snapshot_with(
        self: &Arc<Self>,
        watch: Option<&Arc<GenerationWatch>>,
    ) -> Result<(Snapshot, Option<Arc<LogPin>>)> {
        self.check_open()?;
        self.check_anchor_if_due()?;
        if let Some(writer) = Writer::active(self) {
            writer.see_visible_commits()?;
            writer.check_tenure_if_due()?;
            if self.has_undecided()
                && self.is_writer()
                && !writer.is_coordinating.load(Ordering::SeqCst)
            {
                writer.see_decided_commits()?;
            }
        }
        let take = || {
            let mut current = self.current.lock();
            if let Some(watch) = watch {
                current.watches.retain(|other| other.strong_count() > 0);
                current.watches.push(Arc::downgrade(watch));
            }
            Snapshot::unpinned(current.state.clone(), current.version)
        };
        if !self.is_writer()
            && let Some(follower) = &mut *interrupt::lock(&self.follower)?
        {
            let pin = follower.refresh(self)?;
            return Ok((take().pinned_by(pin.as_deref()), pin));
        }
        let Snapshot { state, version, .. } = take();
        Ok((Snapshot::of_writer(state, version), None))
    }

    /// Fails if the folder was moved or replaced. A read from memory would not notice that, and
    /// would show the rows from before a restore.
    fn check_anchor_if_due(&self) -> Result<()> {
        let Store::Disk(folder) = &self.folder.store else { return Ok(()) };
        let now = self.folder.store.clock().now();
        if now.abs_diff(self.anchor_checked.load(Ordering::Relaxed)) >= ANCHOR_PERIOD_MICROS {
            folder.check_anchor()?;
            self.anchor_checked.store(now, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Has a follower's next snapshot look for a newer manifest, however recently it has looked.
    pub fn expire(&self) -> Result<()> {
        self.with_follower(|follower| follower.checked = None)
    }

    /// Has the next snapshot show every commit that any process has acknowledged by now.
    pub fn look_for_commits(self: &Arc<Self>) -> Result<()> {
        if self.is_writer() {
            match self.confirm_tenure() {
                Err(error) if error.kind() == ErrorKind::Fenced => {}
                outcome => return outcome,
            }
        }
        self.with_follower(|follower| follower.log_is_due = true)
    }

    /// Like [`look_for_commits`](Self::look_for_commits), and also for each commit over several
    /// shards that has happened, though nobody has acknowledged it.
    pub fn look_for_decisions(self: &Arc<Self>) -> Result<()> {
        self.look_for_commits()?;
        Writer::active(self).map_or(Ok(()), |writer| writer.see_decided_commits())
    }

    /// Whether the log, as last read, ends with a prepared record whose outcome is unknown.
    pub fn has_undecided(&self) -> bool {
        self.has_undecided.load(Ordering::SeqCst)
    }

    fn undecided(self: &Arc<Self>) -> Result<Option<Undecided>> {
        match Writer::active(self) {
            _ if !self.has_undecided() => Ok(None),
            Some(writer) => Ok(interrupt::lock(&writer.head)?.undecided.clone()),
            None => {
                let follower = interrupt::lock(&self.follower)?;
                let tail = follower.as_ref().and_then(|own| own.tail.as_ref());
                Ok(tail.and_then(|tail| tail.replay.undecided.clone()))
            }
        }
    }

    /// Whether the log ends with an undecided record that changes the catalog.
    pub fn has_undecided_definitions(self: &Arc<Self>) -> Result<bool> {
        Ok(self.undecided()?.is_some_and(|held| held.commit.catalog.is_some()))
    }

    /// Whether the log ends with an undecided record that may yet commit. One that has waited too
    /// long is aborted here, or the death of its coordinator would hold up all who read the shard
    /// until somebody writes it.
    pub fn may_be_committing(self: &Arc<Self>) -> Result<bool> {
        let (store, Some(held)) = (&self.folder.store, self.undecided()?) else { return Ok(false) };
        let is_overdue = store.clock().now() - held.commit.time > DECISION_TIMEOUT_MICROS;
        let Some(prepared) = held.commit.prepared.as_ref().filter(|_| is_overdue) else {
            return Ok(true);
        };
        let has_committed = prepared.decide(store, false)?;
        // If its real decision had been deleted, the log has a later record by now.
        self.look_for_decisions()?;
        self.snapshot()?;
        Ok(has_committed || self.undecided()?.is_some_and(|now| now.at != held.at))
    }

    /// Whether the shard had a manifest when it was last looked at.
    pub fn exists(&self) -> bool {
        self.current.lock().manifest.number > 0
    }

    fn with_follower(&self, change: impl FnOnce(&mut Follower)) -> Result<()> {
        if !self.is_writer()
            && let Some(follower) = &mut *interrupt::lock(&self.follower)?
        {
            change(follower);
        }
        Ok(())
    }

    /// The earlier states that readers in this process still have.
    pub fn superseded_states(&self) -> Vec<Arc<State>> {
        let superseded = self.current.lock().superseded.clone();
        superseded.iter().filter_map(Weak::upgrade).collect()
    }
}
