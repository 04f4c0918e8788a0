//! One writer's world: a log, a chain of manifests, and the layers of each table.
//!
//! A [`Shard`] starts as a follower, which reads the newest manifest and then the log's tail
//! ([`follow`]). Its first write makes it the writer ([`claim`]). From then on commits go to the
//! log and the memtables ([`commit`]), and background work turns memtables into generations and
//! generations into the base ([`maintain`]), each step made real by one manifest ([`publish`]).
//!
//! On an object store another writer can take over, and this one is then a follower again ([`tenure`]).
//!
//! The home shard also keeps the past ([`retain`], [`past`], [`feed`]), and knows the shards of
//! sharded tables ([`members`]), each of which is a whole [`Shard`] again.
//!
//! Locks are taken in this order: indexing, merging, flushing, the chain, the head, the current state.

mod background;
mod backup;
mod claim;
mod clean_up;
mod commit;
mod counters;
mod feed;
mod flush;
mod follow;
mod indexing;
mod maintain;
mod marker;
mod members;
mod named;
mod past;
mod pin;
mod publish;
mod retain;
mod roster;
mod state;
mod tenure;
mod tuning;
mod verify;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use uuid::Uuid;

#[cfg(test)]
pub(crate) use background::Job;
pub(crate) use commit::{Changes, Durability, Gate, Unsynced, Write};
pub(crate) use counters::Counters;
pub use feed::Operation;
pub(crate) use feed::{Change, Feed};
pub(crate) use past::Moment;
#[cfg(feature = "distributed")]
pub(crate) use past::RetainedHistory;
pub(crate) use retain::snapshot_exists;
pub(crate) use state::{State, Upper};
pub(crate) use tuning::Tuning;

use crate::catalog::{Catalog, StorageId, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::manifest::Manifests;
use crate::proto::Manifest;
use crate::store::{Store, in_parallel};
use crate::table::{BlockCache, Files, LayerStack, Run};
use crate::wal::Segments;

/// Asked between steps of long work. An error stops the work.
pub(crate) type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

pub(crate) struct Shard {
    pub id: Uuid,
    pub files: Arc<Files>,
    pub counters: Counters,
    pub metrics: Arc<Metrics>,
    /// `None` for the home shard.
    pub membership: Option<members::Membership>,
    /// The member shards that this handle has used.
    members: Mutex<BTreeMap<Uuid, Arc<Shard>>>,
    /// How many of the database's shards this handle writes.
    writers: Arc<AtomicU64>,
    store: Store,
    dir: String,
    manifests: Manifests,
    segments: Segments,
    read_only: bool,
    tuning: Mutex<Tuning>,
    wanted_history: Mutex<Option<Duration>>,
    current: Mutex<Current>,
    /// Signals that more commits are visible.
    advanced: Condvar,
    /// `None` while this handle is the writer.
    follower: Mutex<Option<follow::Follower>>,
    writer: OnceLock<claim::Writer>,
    /// Whether the writer has learnt that another took over. It then changes `current` no more.
    replaced: AtomicBool,
    jobs: background::Jobs,
    next_id: AtomicU64,
    closed: AtomicBool,
}

#[derive(Default)]
struct Current {
    state: Arc<State>,
    /// The newest commit that readers may see. Memtables may hold later ones, not yet durable.
    version: Version,
    watches: Vec<Weak<Watch>>,
    /// The newest manifest, and the writer's own pin on it.
    manifest: Arc<Manifest>,
    pin: Option<Arc<pin::LogPin>>,
    /// Earlier states that readers may still have.
    superseded: Vec<Weak<State>>,
}

impl Current {
    fn replace_state(&mut self, state: Arc<State>) -> Arc<State> {
        let outdated = std::mem::replace(&mut self.state, state);
        if !Arc::ptr_eq(&outdated, &self.state) {
            self.superseded.retain(|state| state.strong_count() > 0);
            self.superseded.push(Arc::downgrade(&outdated));
        }
        outdated
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    pub flushes: AtomicU64,
    pub compactions: AtomicU64,
    pub merges: AtomicU64,
    pub stalls: AtomicU64,
}

/// The database at one version. Its files stay for as long as it does.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub state: Arc<State>,
    pub version: Version,
    /// Whether it is the writer's own state, which a takeover can outdate unnoticed.
    pub is_writers_own: bool,
    _pin: Option<Arc<pin::Pin>>,
}

impl Snapshot {
    /// One whose files something else keeps from other processes.
    fn unpinned(state: Arc<State>, version: Version) -> Self {
        Self { state, version, is_writers_own: false, _pin: None }
    }

    fn pinned_by(self, pin: Option<&pin::LogPin>) -> Self {
        Self { _pin: pin.and_then(pin::LogPin::files), ..self }
    }

    pub fn table(&self, storage: StorageId) -> LayerStack {
        self.state.stack(storage, self.version)
    }
}

/// The generations that were flushed or bulk-written since a transaction began.
///
/// Compaction mixes them with older rows, and then they no longer say which keys are recent.
#[derive(Default)]
pub(crate) struct Watch(pub Mutex<Vec<(StorageId, Arc<Run>)>>);

impl Shard {
    /// Opens the database's home shard as a follower, creating the database unless `read_only`.
    pub fn open(store: Store, read_only: bool, tuning: Tuning) -> Result<Arc<Self>> {
        let id = marker::home_shard(&store, !read_only)?;
        let shard = Self::new(store, id, read_only, tuning)?;
        shard.snapshot().map(|_| shard)
    }

    /// A home shard's follower that has read nothing yet.
    fn new(store: Store, id: Uuid, read_only: bool, tuning: Tuning) -> Result<Arc<Self>> {
        let cache = BlockCache::new(tuning.cache_bytes())?;
        Ok(Arc::new(Self::follower(store, id, read_only, tuning, cache)))
    }

    pub fn follower(
        store: Store,
        id: Uuid,
        read_only: bool,
        tuning: Tuning,
        cache: Arc<BlockCache>,
    ) -> Self {
        let dir = format!("shards/{id}");
        let shard = Self {
            id,
            files: Files::new(store.clone(), &dir, cache),
            counters: Counters::default(),
            metrics: Arc::default(),
            membership: None,
            members: Mutex::default(),
            writers: Arc::default(),
            manifests: Manifests::new(store.clone(), id, &dir),
            segments: Segments::new(store.clone(), id, &dir),
            store,
            dir,
            read_only,
            tuning: Mutex::new(tuning),
            wanted_history: Mutex::default(),
            current: Mutex::default(),
            advanced: Condvar::new(),
            follower: Mutex::new(Some(follow::Follower::default())),
            writer: OnceLock::new(),
            replaced: AtomicBool::new(false),
            jobs: background::Jobs::default(),
            next_id: AtomicU64::new(1),
            closed: AtomicBool::new(false),
        };
        if !shard.store.clock().is_running() {
            shard.jobs.stop();
        }
        shard
    }

    /// On an object store it may lack what other processes committed in the last second.
    pub fn snapshot(self: &Arc<Self>) -> Result<Snapshot> {
        Ok(self.snapshot_with(None)?.0)
    }

    /// A snapshot for a transaction that will check for conflicts.
    pub fn watched_snapshot(self: &Arc<Self>) -> Result<(Snapshot, Arc<Watch>)> {
        let watch = Arc::default();
        Ok((self.snapshot_with(Some(&watch))?.0, watch))
    }

    /// The state as last seen, however old. It serves for planning, and not for reading rows.
    pub fn last_snapshot(&self) -> Snapshot {
        let current = self.current.lock();
        Snapshot::unpinned(current.state.clone(), current.version)
    }

    fn snapshot_with(
        self: &Arc<Self>,
        watch: Option<&Arc<Watch>>,
    ) -> Result<(Snapshot, Option<Arc<pin::LogPin>>)> {
        self.check_open()?;
        self.check_tenure_if_due()?;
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
        Ok((Snapshot { is_writers_own: true, ..take() }, None))
    }

    /// Has a follower's next snapshot look for a newer manifest, however recently it has looked.
    pub fn expire(&self) -> Result<()> {
        self.with_follower(|follower| follower.checked = None)
    }

    /// Has the next snapshot show every commit that any process has acknowledged by now.
    pub fn look_for_commits(&self) -> Result<()> {
        if self.is_writer() {
            match self.confirm_tenure() {
                Err(error) if error.kind() == ErrorKind::Fenced => {}
                outcome => return outcome,
            }
        }
        self.with_follower(|follower| follower.log_is_due = true)
    }

    fn with_follower(&self, change: impl FnOnce(&mut follow::Follower)) -> Result<()> {
        if !self.is_writer()
            && let Some(follower) = &mut *interrupt::lock(&self.follower)?
        {
            change(follower);
        }
        Ok(())
    }

    pub fn memtable_bytes(&self) -> usize {
        self.state().memtables().map(|memtable| memtable.bytes()).sum()
    }

    pub fn is_writer(&self) -> bool {
        self.active_writer().is_some()
    }

    fn active_writer(&self) -> Option<&claim::Writer> {
        self.writer.get().filter(|_| !self.replaced.load(Ordering::SeqCst))
    }

    /// The catalog as last seen, without looking for newer commits.
    pub fn last_catalog(&self) -> Arc<Catalog> {
        self.current.lock().state.catalog.clone()
    }

    /// An object or storage id that `catalog` has never used, nor any transaction of this handle.
    pub fn allocate_id(&self, catalog: &mut Catalog) -> u64 {
        self.next_id.fetch_max(catalog.next_id, Ordering::Relaxed);
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        catalog.next_id = id + 1;
        id
    }

    pub fn tuning(&self) -> Tuning {
        Tuning { writers: self.writers.load(Ordering::Relaxed).max(1), ..*self.tuning.lock() }
    }

    pub fn tune(self: &Arc<Self>, tuning: Tuning) {
        if std::mem::replace(&mut *self.tuning.lock(), tuning) == tuning {
            return;
        }
        self.open_members().iter().for_each(|member| member.tune(tuning));
        self.files.cache.set_capacity(tuning.cache_bytes());
        if let Some(writer) = self.writer.get() {
            writer.log.set_segment_bytes(tuning.segment_bytes());
            self.wake(background::Job::Merge);
        }
    }

    /// The writer's epoch and how often it has synced the log, if this handle is the writer.
    pub fn epoch_and_syncs(&self) -> Option<(u64, u64)> {
        self.active_writer().map(|writer| (writer.claim.epoch.0, writer.log.syncs()))
    }

    pub fn check_open(&self) -> Result<()> {
        match self.closed.load(Ordering::SeqCst) {
            true => Err(Error::new(ErrorKind::Cancelled, "the database is closed")),
            false => Ok(()),
        }
    }

    /// Makes every commit durable, ends background work and lets the next writer in.
    pub fn close(self: &Arc<Self>) -> Result<()> {
        if self.closed.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let members = std::mem::take(&mut *self.members.lock());
        let members: Vec<_> = members.into_values().collect();
        let closed = in_parallel(&members, |member| Ok(member.close()));
        self.jobs.stop();
        self.follower.lock().take();
        let own = self.writer.get().map_or(Ok(()), |writer| self.resign(writer));
        closed?.into_iter().fold(own, Result::and)
    }
}
