//! One log, one chain of manifests, and the layers of each table that they describe.
//!
//! ```text
//! follower  --claim-->  writer  --on an object store, another takes over-->  follower, for good
//! ```
//!
//! A [`Shard`] starts as a [`follower`], which reads the newest manifest and then the log's tail.
//! Its first write makes it a [`writer`], on a disk one of several ([`sharing`]). From then on
//! commits go to the log and the memtables, and background work turns memtables into generations and
//! generations into the base ([`maintain`]). In either role it can read earlier versions ([`history`]).
//!
//! Locks are taken in this order: the turn, a duty, the chain, the head, the current state.

mod background;
pub(crate) mod folder;
pub(crate) mod follower;
pub(crate) mod history;
mod history_period;
mod maintain;
mod reads;
mod resources;
mod sharing;
mod state;
mod tuning;
mod writer;

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use uuid::Uuid;

pub(crate) use background::Job;
pub use history::Operation;
pub(crate) use history::{Change, Feed, FeedPosition, Moment, RetainedHistory, ShardFeeds};
pub(crate) use maintain::Maintenance;
pub(crate) use resources::{Marker, Permission, Resources};
pub(crate) use sharing::HeldFor;
pub(crate) use state::{Changes, GenerationWatch, Links, Snapshot, State, Write};
pub(crate) use tuning::Tuning;
pub(crate) use writer::{Durability, Gate, Unsynced, snapshot_exists};

use self::background::{JobOwner, Jobs};
use self::folder::{Membership, ShardFolder};
use self::follower::Follower;
use self::history_period::HistoryPeriod;
use self::state::{Counters, Current};
use self::writer::{Writer, WriterState, claim_writer};
use crate::catalog::{Catalog, ObjectId, Table, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{SharedPage, Word};
use crate::table::{Files, RunWriter};
use crate::value::Value;

/// Asked between steps of long work. An error stops the work.
pub(crate) type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

pub(crate) struct Shard {
    pub folder: ShardFolder,
    pub resources: Arc<Resources>,
    pub counters: Counters,
    pub history_period: HistoryPeriod,
    tuning: Mutex<Tuning>,
    current: Mutex<Current>,
    /// Signals that more commits are visible.
    advanced: Condvar,
    /// `None` while this handle is the writer.
    follower: Mutex<Option<Follower>>,
    writer: OnceLock<Arc<WriterState>>,
    /// Whether the writer has learnt that another took over. It then changes `current` no more.
    replaced: AtomicBool,
    /// Whether the last record that it has read is a prepared one, whose outcome it does not know.
    has_undecided: AtomicBool,
    /// When its folder was last seen in its place.
    anchor_checked: AtomicI64,
    jobs: Jobs,
    /// The next object or storage id, where no other process can be writing.
    next_id: Word,
    closed: AtomicBool,
}

impl Shard {
    /// A follower that has read nothing yet. The home shard has no `membership`.
    pub fn new(
        resources: &Arc<Resources>,
        id: Uuid,
        membership: Option<Membership>,
        tuning: Tuning,
    ) -> Arc<Self> {
        let shard = Self {
            folder: ShardFolder::new(resources, id, membership),
            resources: resources.clone(),
            counters: Counters::default(),
            history_period: HistoryPeriod::default(),
            tuning: Mutex::new(tuning),
            current: Mutex::default(),
            advanced: Condvar::new(),
            follower: Mutex::new(Some(Follower::default())),
            writer: OnceLock::new(),
            replaced: AtomicBool::new(false),
            has_undecided: AtomicBool::new(false),
            anchor_checked: AtomicI64::new(0),
            jobs: Jobs::default(),
            next_id: SharedPage::private().word(0),
            closed: AtomicBool::new(false),
        };
        if !resources.store.clock().is_running() {
            shard.jobs.stop(&resources.workers);
        }
        Arc::new(shard)
    }

    pub fn id(&self) -> Uuid {
        self.folder.id
    }

    pub fn files(&self) -> &Arc<Files> {
        &self.folder.files
    }

    /// The values of the shard columns that a member's rows have. The home shard has none.
    pub fn shard_values(&self) -> &[Value] {
        self.folder.membership.as_ref().map_or(&[], |membership| &membership.values)
    }

    fn state(&self) -> Arc<State> {
        self.current.lock().state.clone()
    }

    pub fn memtable_bytes(&self) -> usize {
        self.state().memtables().map(|memtable| memtable.bytes()).sum()
    }

    pub fn is_writer(&self) -> bool {
        self.writer.get().is_some() && !self.replaced.load(Ordering::SeqCst)
    }

    /// Makes this handle the writer, if it is not yet.
    pub fn claim(self: &Arc<Self>) -> Result<()> {
        claim_writer(self).map(drop)
    }

    /// Fails if it is known that no write can succeed. It claims nothing.
    pub fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        if self.resources.permission == Permission::ReadOnly {
            return Err(Error::new(ErrorKind::ReadOnly, "the database was opened read-only"));
        }
        self.writer.get().map_or(Ok(()), |writer| writer.log.check())
    }

    /// Fails if no write can succeed, and waits while background work is too far behind.
    pub fn admit(self: &Arc<Self>) -> Result<()> {
        self.check_writable()?;
        Writer::of(self).map_or(Ok(()), |writer| writer.wait_out_stall())
    }

    /// Waits up to `busy_timeout` for the right to commit next. Claims the shard, if this handle has
    /// not yet.
    pub fn gate(self: &Arc<Self>, held_for: HeldFor) -> Result<Gate> {
        claim_writer(self)?.gate(held_for, || self.tuning().busy_timeout)
    }

    /// Like [`gate`](Self::gate), but does not wait for another transaction to end.
    pub fn gate_at_once(self: &Arc<Self>, held_for: HeldFor) -> Result<Gate> {
        claim_writer(self)?.gate(held_for, || Duration::ZERO)
    }

    /// Fails if this handle has been the writer, and another has taken over by now.
    pub fn confirm_tenure(self: &Arc<Self>) -> Result<()> {
        Writer::of(self).map_or(Ok(()), |writer| writer.confirm_tenure())
    }

    /// Makes this handle's buffered commits durable. A log that has failed is left alone, since it
    /// still has every commit that was promised to be durable.
    pub fn sync_buffered(&self) -> Result<()> {
        let writer = self.writer.get().filter(|writer| writer.log.check().is_ok());
        writer.map_or(Ok(()), |writer| writer.log.sync_all())
    }

    /// A version through which the log is known to be durable.
    pub fn durable_version(&self) -> Version {
        match self.writer.get() {
            Some(writer) => writer.log.synced_version(),
            None => self.last_snapshot().version,
        }
    }

    /// Sets a counter to what `next` makes of it, in one step. That claims the shard, because a
    /// follower's counters are only copies.
    pub fn update_counter(
        self: &Arc<Self>,
        id: ObjectId,
        next: impl Fn(Option<i64>) -> Result<i64>,
    ) -> Result<i64> {
        self.claim()?;
        self.counters.update(id, next)
    }

    /// An object or storage id that `catalog` has never used, nor any transaction that may still be
    /// open. On a disk that claims the shard, since counters are shared by their ids.
    pub fn allocate_id(self: &Arc<Self>, catalog: &mut Catalog) -> Result<u64> {
        let next_id = match self.folder.store.shared_disk() {
            Some(_) => claim_writer(self)?.sharing.next_id.clone(),
            None => self.next_id.clone(),
        };
        next_id.raise(catalog.next_id.max(1));
        let id = next_id.increment();
        catalog.next_id = id + 1;
        Ok(id)
    }

    pub fn run_writer(&self, table: &Table) -> Result<RunWriter> {
        RunWriter::new(self.files(), table, self.tuning().file_bytes())
    }

    pub fn tuning(&self) -> Tuning {
        Tuning {
            writers: self.resources.writers.load(Ordering::Relaxed).max(1),
            ..*self.tuning.lock()
        }
    }

    /// Says whether `tuning` differs from what the shard had.
    pub fn tune(self: &Arc<Self>, tuning: Tuning) -> bool {
        if std::mem::replace(&mut *self.tuning.lock(), tuning) == tuning {
            return false;
        }
        if let Some(writer) = self.writer.get() {
            writer.log.set_segment_bytes(tuning.segment_bytes());
            self.wake(Job::Merge);
        }
        true
    }

    /// The writer's epoch and how often it has synced the log, if this handle is the writer.
    pub fn epoch_and_syncs(&self) -> Option<(u64, u64)> {
        let writer = self.writer.get().filter(|_| self.is_writer())?;
        Some((writer.claim.epoch.0, writer.log.syncs()))
    }

    /// Has `job` run soon, and once more if it is running now.
    fn wake(self: &Arc<Self>, job: Job) {
        self.jobs.wake(&self.resources.workers, job, || self.clone());
    }

    /// Does one run of `job` on this thread. Says when the job wants to run again unasked.
    pub fn run(self: &Arc<Self>, job: Job) -> Result<Option<Duration>> {
        match (job, Writer::active(self)) {
            (Job::Pins, None) => follower::tend_pins(self),
            (Job::Pins, Some(writer)) => writer.keep_up(),
            (_, None) => Ok(None),
            (Job::Sync, Some(writer)) => writer.sync_log().map(|()| None),
            (Job::Flush, Some(writer)) => Maintenance::by(writer).flush_frozen().map(|()| None),
            (Job::Index, Some(writer)) => {
                Maintenance::by(writer).finish_indexes(None).map(|()| None)
            }
            (Job::Merge, Some(writer)) => Maintenance::by(writer).merge_and_clean_up(),
        }
    }

    pub fn check_open(&self) -> Result<()> {
        match self.closed.load(Ordering::SeqCst) {
            true => Err(Error::new(ErrorKind::Cancelled, "the database is closed")),
            false => Ok(()),
        }
    }

    /// Makes every commit durable, ends background work, and gives up its locks.
    pub fn close(self: &Arc<Self>) -> Result<()> {
        self.close_after(|| Ok(()))
    }

    /// Like [`close`](Self::close), but calls `dependents` first, when new work is already refused.
    /// An error of theirs does not keep the shard open.
    pub fn close_after(self: &Arc<Self>, dependents: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.closed.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let closed = dependents();
        self.jobs.stop(&self.resources.workers);
        self.follower.lock().take();
        Writer::of(self).map_or(Ok(()), |writer| Maintenance::by(writer).close()).and(closed)
    }
}

impl JobOwner for Shard {
    fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    fn run_once(self: Arc<Self>, job: Job) -> Result<Option<Duration>> {
        match self.run(job) {
            Err(_) if self.check_open().is_err() => Ok(None),
            outcome => outcome,
        }
    }

    fn may_recover(&self, job: Job) -> bool {
        matches!(job, Job::Pins) || self.check_writable().is_ok()
    }
}
