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
use std::time::Duration;

use parking_lot::MutexGuard;
use prost::Message;

use super::background::Job;
use super::claim::Writer;
use super::follow::{Replay, decode_commit};
use super::retain::Logged;
use super::state::{Layers, State};
use super::{Interrupt, Shard, Snapshot};
use crate::catalog::{Catalog, ObjectId, Schema, StorageId, Version};
use crate::manifest::MAX_SEGMENTS;
use crate::proto::{Commit, TableWrite, ViewWrite};
use crate::table::view_log::{Entry, Segment};
use crate::table::{DataFile, Run};
use crate::{Error, Result};

/// Memtable sizes are looked at after this many commits at the latest.
const COMMITS_PER_REVIEW: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    Durable,
    Buffered,
}

/// What one commit does.
#[derive(Default)]
pub(crate) struct Changes {
    pub catalog: Option<Arc<Catalog>>,
    pub writes: Vec<(StorageId, Write)>,
    /// The counters that it used, and the least that each must now be.
    pub counters: Vec<(ObjectId, i64)>,
    pub view_rows: Vec<(StorageId, Arc<Segment>)>,
}

pub(crate) enum Write {
    /// Encoded rows.
    Rows(Arc<Schema>, Vec<u8>),
    Generation(Vec<Arc<DataFile>>),
}

/// The end of the commits, durable or not.
pub(super) struct Head {
    pub version: Version,
    /// When that was committed. It never goes back, so that a time names one version.
    pub time: i64,
    /// The files that unflushed commits name.
    pub logged: Vec<Logged>,
    /// The last commit that may not be seen before it is durable.
    last_durable: Version,
    /// The commits and bytes since memtable sizes were looked at.
    unreviewed: (usize, usize),
    /// The layers of dropped tables. A follower may read them until the next manifest.
    pub dropped: Vec<Arc<Layers>>,
    /// Whether the log names files, or drops them, that no manifest reflects.
    pub wants_manifest: bool,
}

impl Head {
    pub fn new(replay: &Replay) -> Self {
        let version = replay.version();
        Self {
            version,
            time: replay.time,
            logged: replay.logged.clone(),
            last_durable: version,
            unreviewed: (0, 0),
            dropped: Vec::new(),
            wants_manifest: false,
        }
    }
}

/// The right to commit next. While it is held, nothing else commits.
pub(crate) struct Gate<'a> {
    shard: &'a Arc<Shard>,
    writer: &'a Writer,
    head: MutexGuard<'a, Head>,
}

impl Shard {
    /// Claims the shard, and waits while background work is too far behind.
    pub fn admit(self: &Arc<Self>, interrupt: Interrupt<'_>) -> Result<()> {
        let writer = self.writer_unless(interrupt)?;
        if writer.stalled.load(Ordering::Relaxed) {
            self.metrics.stalls.fetch_add(1, Ordering::Relaxed);
        }
        while writer.stalled.load(Ordering::Relaxed) {
            interrupt().and_then(|()| self.check_open()).and_then(|()| writer.log.check())?;
            self.jobs.check()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    pub fn gate(self: &Arc<Self>) -> Result<Gate<'_>> {
        let writer = self.writer()?;
        let head = writer.head.lock();
        self.check_open().and_then(|()| writer.log.check())?;
        Ok(Gate { shard: self, writer, head })
    }

    pub(super) fn make_visible(&self, version: Version) {
        let mut current = self.current.lock();
        current.version = current.version.max(version);
        self.advanced.notify_all();
    }
}

/// Commits that have left the gate and wait for their sync.
pub(crate) struct Unsynced<'a> {
    shard: &'a Shard,
    writer: &'a Writer,
    version: Version,
    last_durable: Version,
}

impl Unsynced<'_> {
    pub fn wait(&self) -> Result<()> {
        // A buffered commit waits too, if showing it would show a durable one before its time.
        self.writer.log.sync(self.last_durable)?;
        self.shard.make_visible(self.version);
        Ok(())
    }
}

impl<'a> Gate<'a> {
    /// Every commit so far, those that still wait for their sync too. What is read from it must
    /// not be shown to anyone before [`open`](Self::open) has returned.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            state: self.shard.current.lock().state.clone(),
            version: self.head.version,
            _pin: None,
        }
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
        let Self { shard, writer, head } = self;
        Unsynced { shard, writer, version: head.version, last_durable: head.last_durable }
    }

    /// Logs and applies the next commit. It counts once [`open`](Self::open) has returned.
    pub fn commit(&mut self, changes: Changes, durability: Durability) -> Result<()> {
        let (shard, log, version) = (self.shard, &self.writer.log, self.head.version.next());
        let mut state = shard.current.lock().state.clone();
        if !changes.view_rows.is_empty() {
            require_room(&state, changes.view_rows.len())?;
        }
        let view_write = |(storage, segment): &(StorageId, Arc<Segment>)| ViewWrite {
            storage: storage.0,
            segment: Some(segment.info.clone()),
            rows: segment.inline().to_vec(),
        };
        let mut record = Commit {
            version: version.0,
            epoch: self.writer.claim.epoch.0,
            time: shard.store.clock().now().max(self.head.time),
            view_writes: changes.view_rows.iter().map(view_write).collect(),
            catalog: changes.catalog.as_ref().map(|catalog| catalog.changes_since(&state.catalog)),
            writes: Vec::with_capacity(changes.writes.len()),
            counters: changes
                .counters
                .iter()
                .map(|&(id, floor)| shard.counters.raise(id, floor))
                .collect(),
            requires: Vec::new(),
        };
        let (mut schemas, mut generations) = (Vec::new(), Vec::new());
        for (storage, write) in changes.writes {
            let mut logged = TableWrite { storage: storage.0, ..TableWrite::default() };
            match write {
                Write::Rows(schema, rows) => {
                    (logged.schema_version, logged.rows) = (schema.version, rows);
                    schemas.push((storage, schema, record.writes.len()));
                }
                Write::Generation(files) => {
                    let run = Run { first: version, last: version, files };
                    logged.generation = Some(run.encode());
                    generations.push((storage, Arc::new(run)));
                }
            }
            record.writes.push(logged);
        }

        let bytes = record.encode_to_vec();
        if changes.catalog.is_some() {
            // Once logged, a catalog that cannot be read back would keep the database from opening.
            let read = decode_commit(&bytes)
                .and_then(|read| state.catalog.with_changes(&read.catalog.unwrap_or_default()));
            read.map_err(|error| error.context("the definition cannot be stored"))?;
        }
        let structural = changes.catalog.is_some() || !generations.is_empty();
        let buffered = durability == Durability::Buffered && !structural;
        let logged_at = log.append(version, &bytes, buffered)?;
        if structural {
            log.sync(version)?;
        }

        let (unchanged, has_new_catalog) = (state.clone(), changes.catalog.is_some());
        if let Some(catalog) = changes.catalog {
            self.head.dropped.extend(state.set_catalog(catalog));
        }
        for (storage, schema, i) in schemas {
            let added = state.add_rows(
                &shard.files,
                (storage, &schema),
                (version, logged_at),
                &record.writes[i].rows,
            );
            let blobs = added.or_else(|error| log.fail(error))?;
            self.head.logged.extend(blobs.into_iter().map(|hold| Logged {
                version,
                storage,
                hold,
            }));
        }
        for (storage, segment) in changes.view_rows {
            state.add_view_rows(storage, Entry { version, logged_at, segment });
        }
        generations.iter().for_each(|(storage, run)| state.add_generation(*storage, run.clone()));

        let head = &mut *self.head;
        (head.version, head.time) = (version, record.time);
        head.logged.extend(Logged::in_commit(&shard.files, &record));
        head.wants_manifest |= !generations.is_empty() || !head.dropped.is_empty();
        if buffered {
            shard.wake(Job::Sync)
        } else {
            head.last_durable = version
        }
        let new_state = !Arc::ptr_eq(&state, &unchanged);
        if new_state {
            shard.install(state, structural.then_some(version), &generations);
        }
        head.unreviewed = (head.unreviewed.0 + 1, head.unreviewed.1 + bytes.len());
        if new_state
            || head.unreviewed.0 >= COMMITS_PER_REVIEW
            || head.unreviewed.1 >= shard.tuning().flush_bytes() / 32
        {
            head.unreviewed = (0, 0);
            shard.review(self.writer);
        }
        if head.wants_manifest {
            shard.wake(Job::Flush);
        }
        if has_new_catalog {
            shard.wake_indexing();
        }
        Ok(())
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
