//! One writer's world: a log, a chain of manifests, and the layers of each table.
//!
//! A [`Shard`] starts as a follower, which reads the newest manifest and then the log's tail
//! ([`follow`]). Its first write makes it the writer ([`claim`]). From then on commits go to the
//! log and the memtables ([`commit`]), and background work turns memtables into generations and
//! generations into the base ([`maintain`]), each step made real by one manifest ([`publish`]).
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
mod state;
mod tuning;
mod verify;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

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
pub(crate) use past::Retained;
pub(crate) use state::{State, Upper};
pub(crate) use tuning::Tuning;

use crate::catalog::{Catalog, StorageId, Version};
use crate::manifest::Manifests;
use crate::proto::Manifest;
use crate::store::{Store, in_parallel};
use crate::table::{BlockCache, Files, Run, TableView};
use crate::wal::Segments;
use crate::{Error, ErrorKind, Result};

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
    current: Mutex<Current>,
    /// Signals that more commits are visible.
    advanced: Condvar,
    /// `None` once the shard is claimed.
    follower: Mutex<Option<follow::Follower>>,
    writer: OnceLock<claim::Writer>,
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
    pin: Option<Arc<pin::Pin>>,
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
    _pin: Option<Arc<pin::Pin>>,
}

impl Snapshot {
    pub fn table(&self, storage: StorageId) -> TableView {
        self.state.view(storage, self.version)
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
            current: Mutex::default(),
            advanced: Condvar::new(),
            follower: Mutex::new(Some(follow::Follower::default())),
            writer: OnceLock::new(),
            jobs: background::Jobs::default(),
            next_id: AtomicU64::new(1),
            closed: AtomicBool::new(false),
        };
        if !shard.store.clock().is_running() {
            shard.jobs.stop();
        }
        shard
    }

    pub fn snapshot(self: &Arc<Self>) -> Result<Snapshot> {
        self.snapshot_with(None)
    }

    /// A snapshot for a transaction that will check for conflicts.
    pub fn watched_snapshot(self: &Arc<Self>) -> Result<(Snapshot, Arc<Watch>)> {
        let watch = Arc::default();
        Ok((self.snapshot_with(Some(&watch))?, watch))
    }

    fn snapshot_with(self: &Arc<Self>, watch: Option<&Arc<Watch>>) -> Result<Snapshot> {
        self.check_open()?;
        let take = |pin| {
            let mut current = self.current.lock();
            if let Some(watch) = watch {
                current.watches.retain(|other| other.strong_count() > 0);
                current.watches.push(Arc::downgrade(watch));
            }
            Snapshot { state: current.state.clone(), version: current.version, _pin: pin }
        };
        if self.writer.get().is_none()
            && let Some(follower) = &mut *self.follower.lock()
        {
            return follower.refresh(self).map(take);
        }
        Ok(take(None))
    }

    /// Has a follower's next snapshot look for a newer manifest, however recently it has looked.
    pub fn expire(&self) {
        if self.writer.get().is_none()
            && let Some(follower) = &mut *self.follower.lock()
        {
            follower.checked = None;
        }
    }

    pub fn memtable_bytes(&self) -> usize {
        self.state().memtables().map(|memtable| memtable.bytes()).sum()
    }

    pub fn is_writer(&self) -> bool {
        self.writer.get().is_some()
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
        self.writer.get().map(|writer| (writer.claim.epoch.0, writer.log.syncs()))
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
