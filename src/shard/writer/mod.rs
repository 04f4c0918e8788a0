//! A writer of a shard: the only code that adds to its log and its chain of manifests.
//!
//! ```text
//! claim      a follower becomes a writer
//! commit     one record goes to the log and the memtables, under the gate
//! prepared   the same for one shard's part of a commit over several
//! publish    one manifest records what a flush or a merge has made
//! follow     on a disk, taking on what other writers have committed and published
//! tenure     on an object store, finding out whether another writer has taken over
//! ```

mod backpressure;
mod claim;
mod commit;
mod edit;
mod follow;
mod head;
mod prepared;
mod publish;
mod retention;
mod tenure;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

pub(crate) use backpressure::STALL_AT;
pub(crate) use claim::claim_writer;
pub(crate) use commit::{Durability, Gate, Unsynced};
pub(crate) use edit::{Edit, Rewrite, RewriteKind, snapshot_exists};
pub(crate) use publish::ManifestChain;
pub(crate) use tenure::LONG_PAUSE;

use self::head::{Head, Unsettled};
use self::tenure::Tenure;
use super::Shard;
use super::background::Job;
use super::folder::ShardFolder;
use super::sharing::{Duty, Sharing};
use crate::catalog::{Table, Version};
use crate::store::OpenFile;
use crate::wal::{Claim, Log};

/// What a shard has from its claim on.
pub(crate) struct WriterState {
    pub claim: Claim,
    /// The version that the claim's replay reached.
    pub claimed_at: Version,
    pub log: Log,
    pub head: Mutex<Head>,
    pub chain: Mutex<ManifestChain>,
    pub sharing: Sharing,
    /// The version that this handle's readers see, which they can look at without a lock.
    pub shown: AtomicU64,
    /// One for each [`Duty`], which one thread has at a time.
    pub duties: [Mutex<()>; Duty::COUNT],
    /// Whether the next flush must take the view logs, even if no memtable is due.
    pub views_due: AtomicBool,
    /// Whether background work has fallen so far behind that writes must wait.
    pub stalled: AtomicBool,
    /// Whether a thread of this handle is about to decide the last record.
    pub is_coordinating: AtomicBool,
    pub unsettled: Unsettled,
    pub tenure: Tenure,
    /// On a disk, the shared file lock that says that the epoch goes on.
    pub lock: Mutex<Option<OpenFile>>,
}

/// A shard that this handle has claimed.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub shard: &'a Arc<Shard>,
    folder: &'a ShardFolder,
    inner: &'a Arc<WriterState>,
}

impl Deref for Writer<'_> {
    type Target = WriterState;

    fn deref(&self) -> &WriterState {
        self.inner
    }
}

impl<'a> Writer<'a> {
    /// `None` if this handle has never claimed `shard`. The writer may have been replaced since.
    pub fn of(shard: &'a Arc<Shard>) -> Option<Self> {
        shard.writer.get().map(|inner| Self::new(shard, inner))
    }

    fn new(shard: &'a Arc<Shard>, inner: &'a Arc<WriterState>) -> Self {
        Self { shard, folder: &shard.folder, inner }
    }

    /// Like [`of`](Self::of), but also `None` once it is known that another writer has taken over.
    pub fn active(shard: &'a Arc<Shard>) -> Option<Self> {
        Self::of(shard).filter(|_| shard.is_writer())
    }

    /// Starts the job that builds index parts, if any table has an index or any file a part.
    pub fn wake_indexing(&self) {
        let state = self.shard.state();
        let has_parts = || {
            let runs = state.tables.values().flat_map(|layers| layers.stored());
            runs.flat_map(|run| &run.files).any(|file| file.has_parts())
        };
        let is_indexed =
            |table: &Arc<Table>| !(table.indexes.is_empty() && table.indexed().is_empty());
        if state.catalog.stored_tables().any(is_indexed) || has_parts() {
            self.shard.wake(Job::Index);
        }
    }
}
