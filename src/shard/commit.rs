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
//!
//! On an object store a commit whose put fails stays in the log, and is *settled* by putting it again:
//! in the background, and before any later statement.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use prost::Message;

use super::background::Job;
use super::claim::Writer;
use super::follow::{REFRESH, Replay, decode_commit};
use super::retain::Logged;
use super::state::{Layers, State};
use super::tenure::LONG_PAUSE;
use super::{Shard, Snapshot};
use crate::catalog::features::required_features;
use crate::catalog::{Catalog, ObjectId, Schema, StorageId, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::{self, POLL_PERIOD};
use crate::manifest::MAX_SEGMENTS;
use crate::proto::{Commit, TableWrite, ViewWrite};
use crate::table::view_log::{Entry, Segment};
use crate::table::{DataFile, Run};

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
    /// The layers of dropped tables, by the commit that dropped them. A follower may read them
    /// until a manifest reflects that.
    pub dropped: Vec<(Version, Arc<Layers>)>,
    /// The last commit that names files, or drops them, if no manifest reflects it.
    pub wants_manifest: Option<Version>,
    /// What the last commit made, while readers may not have it because it is not yet durable.
    pub hidden: Option<Hidden>,
}

/// The state after a change to the catalog or a bulk write.
pub(super) struct Hidden {
    pub state: Arc<State>,
    generations: Vec<(StorageId, Arc<Run>)>,
}

/// The commits that have failed and may yet take effect, as on an object store they can.
#[derive(Default)]
pub(super) struct Unsettled {
    /// Whether the log must be synced before the next commit.
    is_due: AtomicBool,
    /// The last such commit that only added rows to memtables.
    rows_through: AtomicU64,
    /// Whether one has left a [`Hidden`] state.
    hides_state: AtomicBool,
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
            wants_manifest: None,
            hidden: None,
        }
    }
}

/// The right to commit next. While it is held, nothing else commits.
pub(crate) struct Gate<'a> {
    shard: &'a Arc<Shard>,
    writer: &'a Writer,
    head: MutexGuard<'a, Head>,
    /// When a durable commit was appended under it, on an object store.
    appended: Option<Instant>,
    has_committed: bool,
}

impl Shard {
    /// Fails if no write can succeed, and waits while background work is too far behind.
    pub fn admit(&self) -> Result<()> {
        self.check_writable()?;
        let Some(writer) = self.writer.get() else { return Ok(()) };
        if writer.stalled.load(Ordering::Relaxed) {
            self.metrics.stalls.fetch_add(1, Ordering::Relaxed);
        }
        while writer.stalled.load(Ordering::Relaxed) {
            interrupt::check().and_then(|()| self.check_writable())?;
            self.jobs.check()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Claims the shard, if this handle has not yet.
    pub fn gate(self: &Arc<Self>) -> Result<Gate<'_>> {
        let writer = self.writer()?;
        let head = self.settled_head(writer)?;
        self.check_open()?;
        Ok(Gate { shard: self, writer, head, appended: None, has_committed: false })
    }

    /// The head, with no commit before it whose outcome is unknown.
    pub(super) fn settled_head<'a>(
        self: &Arc<Self>,
        writer: &'a Writer,
    ) -> Result<MutexGuard<'a, Head>> {
        let mut head = interrupt::lock(&writer.head)?;
        writer.log.check()?;
        if writer.unsettled.is_due.load(Ordering::SeqCst) {
            self.settle(writer, &mut head)?;
        }
        Ok(head)
    }

    /// A read must not miss a commit that has failed and then appears.
    pub(super) fn settle_for_read(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        // No statement runs under the gate while a state is hidden, so this thread does not hold it.
        while writer.unsettled.hides_state.load(Ordering::SeqCst) {
            match writer.head.try_lock_for(POLL_PERIOD) {
                Some(mut head) => self.settle(writer, &mut head)?,
                None => interrupt::check()?,
            }
        }
        let failed = Version(writer.unsettled.rows_through.load(Ordering::SeqCst));
        if failed > Version(0) && failed > self.current.lock().version {
            writer.log.sync(failed)?;
            self.make_visible(failed);
        }
        Ok(())
    }

    /// Makes every commit so far durable and visible.
    fn settle(self: &Arc<Self>, writer: &Writer, head: &mut Head) -> Result<()> {
        writer.log.sync(head.version)?;
        if let Some(Hidden { state, generations }) = head.hidden.take() {
            self.install(state, Some(head.version), &generations);
            self.review(writer);
            self.wake_indexing();
            if head.wants_manifest.is_some() {
                self.wake(Job::Flush);
            }
        }
        self.make_visible(head.version);
        writer.unsettled.hides_state.store(false, Ordering::SeqCst);
        writer.unsettled.is_due.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// Notes that a sync failed with `error`, and gives the error for the commits that needed it.
    fn leave_unsettled(self: &Arc<Self>, writer: &Writer, error: Error) -> Error {
        if writer.log.check().is_err() {
            return error;
        }
        writer.unsettled.is_due.store(true, Ordering::SeqCst);
        self.wake(Job::Sync);
        Error::new(ErrorKind::Io, format!("the commit may still take effect: {error}"))
    }

    /// The background job that makes buffered and unsettled commits durable.
    pub(super) fn sync_log(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        // If this fails, no further buffered commit is acknowledged until the store works again.
        writer
            .log
            .sync_all()
            .inspect_err(|_| writer.unsettled.is_due.store(true, Ordering::SeqCst))?;
        match writer.unsettled.is_due.load(Ordering::SeqCst) {
            true => self.settled_head(writer).map(drop),
            false => Ok(()),
        }
    }

    fn make_visible(&self, version: Version) {
        let mut current = self.current.lock();
        if self.is_writer() {
            current.version = current.version.max(version);
        }
        self.advanced.notify_all();
    }

    /// Stores the period of history that the handle was opened with, if no commit has done so.
    pub(super) fn store_history(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        let head = self.settled_head(writer)?;
        let mut gate = Gate { shard: self, writer, head, appended: None, has_committed: false };
        match self.with_wanted_history(&self.last_catalog())? {
            Some(_) => gate.commit(Changes::default(), Durability::Durable),
            None => Ok(()),
        }
    }
}

/// Commits that have left the gate and wait for their sync.
pub(crate) struct Unsynced<'a> {
    shard: &'a Arc<Shard>,
    writer: &'a Writer,
    /// `None` if the last commit has failed already.
    version: Option<Version>,
    last_durable: Version,
    appended: Option<Instant>,
    has_committed: bool,
}

impl Unsynced<'_> {
    pub fn wait(&self) -> Result<()> {
        let Self { shard, writer, .. } = self;
        let Some(version) = self.version else { return Ok(()) };
        // A buffered commit waits too, if showing it would show a durable one before its time.
        match writer.log.sync(self.last_durable) {
            Err(error) if self.has_committed => {
                writer.unsettled.rows_through.fetch_max(version.0, Ordering::SeqCst);
                return Err(shard.leave_unsettled(writer, error));
            }
            synced => synced?,
        }
        shard.make_visible(version);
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
        let snapshot = Snapshot::unpinned(self.shard.state(), self.head.version);
        Snapshot { is_writers_own: true, ..snapshot }
    }

    /// Whether a commit was logged under it.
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
        let Self { shard, writer, head, appended, has_committed } = self;
        let version = head.hidden.is_none().then_some(head.version);
        Unsynced {
            shard,
            writer,
            version,
            last_durable: head.last_durable,
            appended,
            has_committed,
        }
    }

    /// Logs and applies the next commit. It counts once [`open`](Self::open) has returned.
    pub fn commit(&mut self, mut changes: Changes, durability: Durability) -> Result<()> {
        let (shard, log, version) = (self.shard, &self.writer.log, self.head.version.next());
        let mut state = shard.state();
        let catalog = changes.catalog.as_ref().unwrap_or(&state.catalog);
        changes.catalog = shard.with_wanted_history(catalog)?.or(changes.catalog);
        if !changes.view_rows.is_empty() {
            require_room(&state, changes.view_rows.len())?;
        }
        let view_write = |(storage, segment): &(StorageId, Arc<Segment>)| ViewWrite {
            storage: storage.0,
            segment: Some(segment.info.clone()),
            rows: segment.inline().to_vec(),
        };
        let catalog = changes.catalog.as_ref().map(|catalog| catalog.changes_since(&state.catalog));
        let mut record = Commit {
            version: version.0,
            epoch: self.writer.claim.epoch.0,
            time: shard.store.clock().now().max(self.head.time),
            view_writes: changes.view_rows.iter().map(view_write).collect(),
            requires: catalog.as_ref().map(required_features).unwrap_or_default(),
            catalog,
            writes: Vec::with_capacity(changes.writes.len()),
            counters: changes
                .counters
                .iter()
                .map(|&(id, floor)| shard.counters.raise(id, floor))
                .collect(),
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
        shard.confirm_tenure_after(self.writer, if buffered { REFRESH } else { LONG_PAUSE })?;
        if !buffered && shard.store.is_object_store() {
            self.appended = Some(shard.store.clock().instant());
        }
        let logged_at = log.append(version, &bytes, buffered)?;
        self.has_committed = true;

        let unchanged = state.clone();
        if let Some(catalog) = changes.catalog {
            let dropped = state.set_catalog(catalog);
            self.head.dropped.extend(dropped.into_iter().map(|layers| (version, layers)));
        }
        let mut has_blobs = false;
        for (storage, schema, i) in schemas {
            let added = state.add_rows(
                &shard.files,
                (storage, &schema),
                (version, logged_at),
                &record.writes[i].rows,
            );
            let blobs = added.or_else(|error| log.fail(error))?;
            has_blobs |= !blobs.is_empty();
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
        if !generations.is_empty() || head.dropped.last().is_some_and(|(at, _)| *at == version) {
            head.wants_manifest = Some(version);
        }
        if buffered {
            shard.wake(Job::Sync)
        } else {
            head.last_durable = version
        }
        if structural {
            head.hidden = Some(Hidden { state, generations });
            let settled = shard.settle(self.writer, head);
            return settled.map_err(|error| {
                self.writer.unsettled.hides_state.store(true, Ordering::SeqCst);
                shard.leave_unsettled(self.writer, error)
            });
        }
        let new_state = !Arc::ptr_eq(&state, &unchanged);
        if new_state {
            shard.install(state, None, &[]);
        }
        head.unreviewed = (head.unreviewed.0 + 1, head.unreviewed.1 + bytes.len());
        if new_state
            || has_blobs
            || head.unreviewed.0 >= COMMITS_PER_REVIEW
            || head.unreviewed.1 >= shard.tuning().flush_bytes() / 32
        {
            head.unreviewed = (0, 0);
            shard.review(self.writer);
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
