//! The commit pipeline.
//!
//! The *gate* is the [turn](crate::shard::sharing), together with having read all of the log.
//!
//! ```text
//! under the gate    check for conflicts, append to the log, add the rows to the memtables
//! after it          wait for the sync, which all waiting commits share; then become visible
//! ```
//!
//! Rows wait for their sync in the memtable, where readers do not see them, because a snapshot ends
//! at the last visible version, but where the next commit's checks do. A change to the catalog or a
//! bulk write has no such hiding place, so it is synced before the gate opens.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use prost::Message;

use super::head::{Head, Logged};
use super::tenure::LONG_PAUSE;
use super::{Writer, WriterState};
use crate::catalog::features::required_features;
use crate::catalog::{StorageId, Version};
use crate::error::{Error, Result};
use crate::manifest::MAX_SEGMENTS;
use crate::proto::{Commit, TableWrite, ViewWrite};
use crate::shard::Shard;
use crate::shard::background::Job;
use crate::shard::folder::decode_commit;
use crate::shard::follower::REFRESH;
use crate::shard::sharing::{HeldFor, HeldTurn};
use crate::shard::state::{Changes, Snapshot, State, Write};
use crate::table::Run;
use crate::table::view_log::Segment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    Durable,
    Buffered,
}

/// The right to commit next. While it is held, nothing else commits.
pub(crate) struct Gate {
    turn: HeldTurn,
    pub(super) pending: Unsynced,
}

impl Writer<'_> {
    /// Waits up to `timeout` for the turn. Then it reads what other processes have committed, and
    /// settles any commit whose outcome is unknown.
    pub fn gate(self, held_for: HeldFor, timeout: impl FnOnce() -> Duration) -> Result<Gate> {
        // As much as can be is read first, so that the turn is not held for that.
        self.see_visible_commits()?;
        let turn = match self.sharing.try_take_turn(held_for) {
            Some(turn) => turn,
            None => {
                self.log.check()?;
                self.sharing.wait_for_turn(held_for, timeout(), self.folder.store.clock())?
            }
        };
        let mut head = self.settled_head()?;
        self.reach_end_of_log(&mut head)?;
        if head.undecided.is_some() {
            self.decide_abandoned(&mut head)?;
        }
        let pending = Unsynced {
            shard: self.shard.clone(),
            writer: self.inner.clone(),
            version: Some(head.version),
            must_sync_through: head.version.min(Version(self.sharing.must_sync_through.get())),
            appended: None,
            has_committed: false,
        };
        Ok(Gate { turn, pending })
    }

    /// Stores the period of history that the handle was opened with, if no commit has done so.
    pub fn store_history(self) -> Result<()> {
        let shard = self.shard;
        let is_due =
            || shard.history_period.stored_in(&shard.last_catalog(), || shard.last_catalog());
        if is_due()?.is_none() {
            return Ok(());
        }
        let mut gate = self.gate(HeldFor::Statement, || shard.tuning().busy_timeout)?;
        if is_due()?.is_some() {
            gate.pending.log(Changes::default(), Durability::Durable, || Ok(()))?;
        }
        gate.open()
    }

    /// After a sync, notes in the log how far that is durable, so that damage there is never taken
    /// for a torn write. If the turn is taken, the next commit notes it instead.
    pub(super) fn mark_log(self) {
        let mark = |_turn: HeldTurn| {
            let mut head = self.settled_head()?;
            self.reach_end_of_log(&mut head)?;
            if self.log.is_mark_due() { self.log.mark() } else { Ok(()) }
        };
        if self.log.is_mark_due()
            && self.log.check().is_ok()
            && let Some(Err(error)) = self.sharing.try_take_turn(HeldFor::Statement).map(mark)
        {
            // The commits are safe. The next one meets the error itself.
            tracing::warn!(%error, "a sync was not noted in the log");
        }
    }
}

/// The commits up to a gate, which may still wait for their sync.
pub(crate) struct Unsynced {
    pub(super) shard: Arc<Shard>,
    pub(super) writer: Arc<WriterState>,
    /// The version to make visible, or `None` if the last commit has failed already.
    pub(super) version: Option<Version>,
    pub(super) must_sync_through: Version,
    /// When a durable commit was appended under the gate, on an object store.
    pub(super) appended: Option<Instant>,
    pub(super) has_committed: bool,
}

impl Gate {
    /// Every commit so far, those that still wait for their sync too. Nothing that depends on them
    /// may be acknowledged before [`open`](Self::open) has returned.
    pub fn snapshot(&self) -> Snapshot {
        let Unsynced { shard, version, .. } = &self.pending;
        Snapshot::of_writer(shard.state(), version.unwrap_or_else(|| shard.last_snapshot().version))
    }

    /// Whether a commit was logged while this gate was held.
    pub fn has_committed(&self) -> bool {
        self.pending.has_committed
    }

    /// The version at which this handle became a writer.
    pub fn claimed_at(&self) -> Version {
        self.pending.writer.claimed_at
    }

    /// Lets the next commit in, then waits until all commits so far may be seen.
    pub fn open(self) -> Result<()> {
        self.release().wait()
    }

    /// The first half of [`open`](Self::open).
    pub fn release(self) -> Unsynced {
        drop(self.turn);
        self.pending
    }

    /// Logs and applies the next commit. It counts once [`open`](Self::open) has returned.
    pub fn commit(&mut self, changes: Changes, durability: Durability) -> Result<()> {
        let shard = self.pending.shard.clone();
        self.pending.log(changes, durability, || shard.check_open())
    }
}

impl Unsynced {
    pub fn wait(&self) -> Result<()> {
        let writer = Writer::new(&self.shard, &self.writer);
        let Some(version) = self.version else { return Ok(()) };
        // A buffered commit waits too, if showing it would show a durable one before its time.
        match writer.log.sync(self.must_sync_through) {
            Err(error) if self.has_committed => {
                writer.unsettled.rows_through.fetch_max(version.0, Ordering::SeqCst);
                return Err(writer.leave_unsettled(error));
            }
            synced => synced?,
        }
        writer.make_visible(version);
        if let Some(moment) = self.appended {
            writer.tenure.note_confirmed(moment);
        }
        writer.mark_log();
        Ok(())
    }

    /// Logs and applies a commit, if `may_commit` agrees once closing can no longer come between.
    fn log(
        &mut self,
        mut changes: Changes,
        durability: Durability,
        may_commit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let writer = Writer::new(&self.shard, &self.writer);
        let mut head = writer.settled_head()?;
        may_commit()?;
        let (shard, store, state) = (writer.shard, &writer.folder.store, writer.shard.state());
        let record = writer.record_of(&head, &state, &mut changes)?;
        let (version, time) = (Version(record.version), record.time);
        let record = encode(record, &mut changes);

        let buffered = durability == Durability::Buffered && !changes.is_structural();
        writer.confirm_tenure_after(if buffered { REFRESH } else { LONG_PAUSE })?;
        if !buffered && store.is_object_store() {
            self.appended = Some(store.clock().instant());
        }
        if !buffered {
            writer.sharing.must_sync_through.raise(version.0);
        }
        let logged_at = match buffered || writer.sharing.has_had_peers() {
            true => writer.log.append(version, &record)?,
            false => writer.log.append_alone(version, &record)?,
        };
        (self.has_committed, self.version) = (true, None);
        if buffered {
            shard.wake(Job::Sync);
        } else {
            self.must_sync_through = version;
        }
        let logged = Logged { version, time, at: logged_at, bytes: record.len() };
        writer.apply(&mut head, state, changes, logged)?;
        self.version = Some(version);
        Ok(())
    }
}

impl Writer<'_> {
    /// The record of `changes`, as the commit after `head`. It raises their counters, and has their
    /// rows until [`encode`] gives them back.
    pub(super) fn record_of(
        &self,
        head: &Head,
        state: &State,
        changes: &mut Changes,
    ) -> Result<Commit> {
        let (shard, before, version) = (self.shard, &state.catalog, head.version.next());
        let catalog = changes.catalog.as_ref().unwrap_or(before);
        let with_history = shard.history_period.stored_in(catalog, || shard.last_catalog())?;
        changes.catalog = with_history.or(changes.catalog.take());
        if !changes.view_rows.is_empty() {
            require_room(state, changes.view_rows.len())?;
        }
        let table_write = |(storage, write): &mut (StorageId, Write)| {
            let mut logged = TableWrite { storage: storage.0, ..TableWrite::default() };
            match write {
                Write::Rows(schema, rows) => {
                    (logged.schema_version, logged.rows) = (schema.version, std::mem::take(rows));
                }
                Write::Generation(files) => {
                    let run = Run { first: version, last: version, files: files.clone() };
                    logged.generation = Some(run.encode());
                }
            }
            logged
        };
        let view_write = |(storage, segment): &(StorageId, Arc<Segment>)| ViewWrite {
            storage: storage.0,
            segment: Some(segment.info.clone()),
            rows: segment.inline().to_vec(),
        };
        let counters = &self.shard.counters;
        let catalog = changes.catalog.as_ref().map(|catalog| catalog.changes_since(before));
        let record = Commit {
            version: version.0,
            epoch: self.claim.epoch.0,
            time: self.folder.store.clock().now().max(head.time),
            view_writes: changes.view_rows.iter().map(view_write).collect(),
            requires: catalog.as_ref().map(required_features).unwrap_or_default(),
            catalog,
            counters: changes
                .counters
                .iter()
                .map(|&(id, floor)| counters.raise(id, floor))
                .collect::<Result<_>>()?,
            writes: changes.writes.iter_mut().map(table_write).collect(),
            ..Commit::default()
        };
        if let Some(changes) = &record.catalog {
            // Once logged, a catalog that cannot be read back would keep the database from opening.
            let read =
                decode_commit(&record.encode_to_vec()).and_then(|_| before.with_changes(changes));
            read.map_err(|error| error.context("the definition cannot be stored"))?;
        }
        Ok(record)
    }
}

/// The bytes of `record`, whose rows go back to `changes`, so that none is copied.
fn encode(record: Commit, changes: &mut Changes) -> Vec<u8> {
    let bytes = record.encode_to_vec();
    for ((_, write), logged) in changes.writes.iter_mut().zip(record.writes) {
        if let Write::Rows(_, rows) = write {
            *rows = logged.rows;
        }
    }
    bytes
}

/// Refuses a commit whose `segments` a manifest might not be able to list.
fn require_room(state: &State, segments: usize) -> Result<()> {
    let most: usize = state.view_logs.values().map(|log| log.most_segments()).sum();
    match most + 5 * segments <= MAX_SEGMENTS {
        true => Ok(()),
        false => Err(Error::limit(format!(
            "append-only views may have at most {MAX_SEGMENTS} segments; run COMPACT, or drop a view"
        ))),
    }
}
