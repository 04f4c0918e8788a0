//! What a database gives each of its shards to share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::background::Workers;
use crate::store::Store;
use crate::table::BlockCache;

pub(crate) struct Resources {
    pub store: Store,
    pub permission: Permission,
    pub marker: Marker,
    pub cache: Arc<BlockCache>,
    pub metrics: Metrics,
    /// How many of the database's shards this handle writes. They share the memtables' budget.
    pub writers: AtomicU64,
    pub workers: Workers,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Permission {
    ReadOnly,
    ReadWrite,
}

/// The file that marks the store as a database. A claim locks it on a disk, and on an object store
/// tries to create it again, to learn whether the store can fence writers.
pub(crate) struct Marker {
    pub path: &'static str,
    pub contents: String,
}

#[derive(Default)]
pub(crate) struct Metrics {
    pub flushes: AtomicU64,
    pub compactions: AtomicU64,
    pub merges: AtomicU64,
    pub stalls: AtomicU64,
}
