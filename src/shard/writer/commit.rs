//! The commit pipeline.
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
use std::time::Instant;

use parking_lot::MutexGuard;
use prost::Message;

use super::Writer;
use super::head::{Head, UnsyncedState};
use super::tenure::LONG_PAUSE;
use crate::catalog::features::required_features;
use crate::catalog::{Catalog, StorageId, Version};
use crate::error::{Error, Result};
use crate::manifest::MAX_SEGMENTS;
use crate::proto::{Commit, TableWrite, ViewWrite};
use crate::shard::background::Job;
use crate::shard::folder::decode_commit;
use crate::shard::follower::REFRESH;
use crate::shard::state::{Applied, Changes, Snapshot, State, Write};
use crate::table::Run;
use crate::table::view_log::Segment;
use crate::wal::Delivery;

/// Memtable sizes are looked at after this many commits at the latest.
const COMMITS_PER_REVIEW: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    Durable,
    Buffered,
}

/// The right to commit next. While it is held, nothing else commits.
pub(crate) struct Gate<'a> {
    writer: Writer<'a>,
    head: MutexGuard<'a, Head>,
    /// When a durable commit was appended under it, on an object store.
    appended: Option<Instant>,
    has_committed: bool,
}

impl<'a> Writer<'a> {
    /// Waits for the gate, and settles any commit before it whose outcome is unknown.
    pub fn gate(self) -> Result<Gate<'a>> {
        Ok(Gate { writer: self, head: self.settled_head()?, appended: None, has_committed: false })
    }

    /// Stores the period of history that the handle was opened with, if no commit has done so.
    pub fn store_history(self) -> Result<()> {
        let (mut gate, shard) = (self.gate()?, self.shard);
        match shard.history_period.stored_in(&shard.last_catalog(), || shard.last_catalog())? {
            Some(_) => gate.commit(Changes::default(), Durability::Durable),
            None => Ok(()),
        }
    }
}

/// Commits that have left the gate and wait for their sync.
pub(crate) struct Unsynced<'a> {
    writer: Writer<'a>,
    /// The version to make visible, or `None` if the last commit has failed already.
    version: Option<Version>,
    last_durable: Version,
    appended: Option<Instant>,
    has_committed: bool,
}

impl Unsynced<'_> {
    pub fn wait(&self) -> Result<()> {
        let writer = self.writer;
        let Some(version) = self.version else { return Ok(()) };
        // A buffered commit waits too, if showing it would show a durable one before its time.
        match writer.log.sync(self.last_durable) {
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
        Ok(())
    }
}

impl<'a> Gate<'a> {
    /// Every commit so far, those that still wait for their sync too. What is read from it must
    /// not be shown to anyone before [`open`](Self::open) has returned.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of_writer(self.writer.shard.state(), self.head.version)
    }

    /// Whether a commit was logged while this gate was held.
    pub fn has_committed(&self) -> bool {
        self.has_committed
    }

    /// The version at which this handle became the writer.
    pub fn claimed_at(&self) -> Version {
        self.writer.claimed_at
    }

    /// Lets the next commit in, then waits until all commits so far may be seen.
    pub fn open(self) -> Result<()> {
        self.release().wait()
    }

    /// The first half of [`open`](Self::open).
    pub fn release(self) -> Unsynced<'a> {
        let Self { writer, head, appended, has_committed } = self;
        let version = head.hidden.is_none().then_some(head.version);
        Unsynced { writer, version, last_durable: head.last_durable, appended, has_committed }
    }

    /// Logs and applies the next commit. It counts once [`open`](Self::open) has returned.
    pub fn commit(&mut self, mut changes: Changes, durability: Durability) -> Result<()> {
        let (writer, version) = (self.writer, self.head.version.next());
        let (shard, store) = (writer.shard, &writer.folder.store);
        let mut state = shard.state();
        let catalog = changes.catalog.as_ref().unwrap_or(&state.catalog);
        let with_history = shard.history_period.stored_in(catalog, || shard.last_catalog())?;
        changes.catalog = with_history.or(changes.catalog);
        if !changes.view_rows.is_empty() {
            require_room(&state, changes.view_rows.len())?;
        }
        let time = store.clock().now().max(self.head.time);
        let record = self.encode(&mut changes, &state.catalog, version, time)?;

        let structural = changes.is_structural();
        let buffered = durability == Durability::Buffered && !structural;
        writer.confirm_tenure_after(if buffered { REFRESH } else { LONG_PAUSE })?;
        if !buffered && store.is_object_store() {
            self.appended = Some(store.clock().instant());
        }
        let delivery = if buffered { Delivery::AtOnce } else { Delivery::WithSync };
        let logged_at = writer.log.append(version, &record, delivery)?;
        self.has_committed = true;

        let before = state.clone();
        let applied = state.apply(&writer.folder.files, changes, version, logged_at);
        let Applied { logged, generations, dropped, adds_blobs } =
            applied.or_else(|error| writer.log.fail(error))?;
        let head = &mut *self.head;
        (head.version, head.time) = (version, time);
        head.logged.extend(logged);
        if !(generations.is_empty() && dropped.is_empty()) {
            head.wants_manifest = Some(version);
        }
        head.dropped.extend(dropped.into_iter().map(|layers| (version, layers)));
        if buffered {
            shard.wake(Job::Sync)
        } else {
            head.last_durable = version
        }

        if structural {
            head.hidden = Some(UnsyncedState { state, generations });
            return writer.settle(head).map_err(|error| {
                writer.unsettled.hides_state.store(true, Ordering::SeqCst);
                writer.leave_unsettled(error)
            });
        }
        let has_new_layers = !Arc::ptr_eq(&state, &before);
        if has_new_layers {
            writer.install(state, None, &[]);
        }
        let (commits, bytes) = (head.unreviewed.0 + 1, head.unreviewed.1 + record.len());
        head.unreviewed = (commits, bytes);
        if has_new_layers
            || adds_blobs
            || commits >= COMMITS_PER_REVIEW
            || bytes >= shard.tuning().flush_bytes() / 32
        {
            head.unreviewed = (0, 0);
            writer.review();
        }
        Ok(())
    }

    /// The log's record of `changes`, which follow on the catalog `before`. It raises their counters.
    fn encode(
        &self,
        changes: &mut Changes,
        before: &Catalog,
        version: Version,
        time: i64,
    ) -> Result<Vec<u8>> {
        // The record borrows the rows by taking them, and gives them back, so that none is copied.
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
        let counters = &self.writer.shard.counters;
        let catalog = changes.catalog.as_ref().map(|catalog| catalog.changes_since(before));
        let record = Commit {
            version: version.0,
            epoch: self.writer.claim.epoch.0,
            time,
            view_writes: changes.view_rows.iter().map(view_write).collect(),
            requires: catalog.as_ref().map(required_features).unwrap_or_default(),
            catalog,
            counters: changes
                .counters
                .iter()
                .map(|&(id, floor)| counters.raise(id, floor))
                .collect(),
            writes: changes.writes.iter_mut().map(table_write).collect(),
        };
        let bytes = record.encode_to_vec();
        for ((_, write), logged) in changes.writes.iter_mut().zip(record.writes) {
            if let Write::Rows(_, rows) = write {
                *rows = logged.rows;
            }
        }
        if changes.catalog.is_some() {
            // Once logged, a catalog that cannot be read back would keep the database from opening.
            let read = decode_commit(&bytes)
                .and_then(|read| before.with_changes(&read.catalog.unwrap_or_default()));
            read.map_err(|error| error.context("the definition cannot be stored"))?;
        }
        Ok(bytes)
    }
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
