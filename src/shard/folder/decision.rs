//! Whether a commit over several shards has happened.
//!
//! ```text
//! 1  each shard logs its part as a *prepared* record, and syncs it
//! 2  the coordinator creates decisions/<id>, which says "committed"      the moment of the commit
//! ```
//!
//! A shard takes no later record until it knows. Whoever gets its gate and finds no decision races
//! to create one that says "aborted", and if that wins, logs a record that says so too. Hence a
//! prepared record has committed if the next one does not abort it, and only the last record of a
//! log needs its decision. So a decision can go once each of its shards has a later record.

use std::sync::Arc;

use uuid::Uuid;

use super::ShardFolder;
use crate::catalog::{StorageId, Version};
use crate::error::{Error, Result};
use crate::manifest::{checked, with_checksum};
use crate::proto::{Commit, Decision, Participant, Prepared};
use crate::store::Store;
use crate::wal::Position;

pub(crate) const DECISION_DIR: &str = "decisions";

impl Participant {
    pub fn id(&self) -> Uuid {
        Uuid::from_slice(&self.shard).unwrap_or_default()
    }
}

impl Prepared {
    pub fn path(&self) -> String {
        format!("{DECISION_DIR}/{}", hex::encode(&self.id))
    }

    /// Whether its decision exists and says "committed". That is then durable.
    pub fn has_committed(&self, store: &Store) -> Result<bool> {
        if self.is_committed {
            return Ok(true);
        }
        let is_committed = read_decision(store, &self.path())?.is_some_and(|d| d.is_committed);
        if let (true, Store::Disk(disk)) = (is_committed, store) {
            // Its creator may have died before syncing its name.
            disk.sync_dir(DECISION_DIR)?;
        }
        Ok(is_committed)
    }

    /// Creates the decision unless there is one. Says whether the commit has happened.
    pub fn decide(&self, store: &Store, is_committed: bool) -> Result<bool> {
        let creator = Uuid::new_v4().as_bytes().to_vec();
        let decision = Decision { is_committed, participants: self.participants.clone(), creator };
        match store.create(&self.path(), with_checksum(&decision).into())? {
            true => Ok(is_committed),
            false => self.has_committed(store),
        }
    }
}

pub(crate) fn read_decision(store: &Store, path: &str) -> Result<Option<Decision>> {
    let decode =
        |bytes: bytes::Bytes| checked(&bytes).map_err(|p| Error::corrupt(store.locate(path), p));
    store.read(path)?.map(decode).transpose()
}

impl Commit {
    /// What a prepared record amounts to, given the record after it.
    pub fn resolved_by(self, next: &Self) -> Self {
        if next.aborts_previous { self.aborted() } else { self }
    }

    /// The commit as an abort leaves it: it keeps its version and counters, and changes nothing
    /// else.
    pub fn aborted(self) -> Self {
        let Self { version, epoch, time, counters, .. } = self;
        Self { version, epoch, time, counters, ..Self::default() }
    }
}

/// The last record that a reader of the log has met, for as long as it does not know its outcome.
#[derive(Clone)]
pub(crate) struct Undecided {
    pub at: Position,
    pub commit: Arc<Commit>,
}

impl Undecided {
    pub fn new(at: Position, commit: Commit) -> Self {
        Self { at, commit: Arc::new(commit) }
    }

    pub fn has_committed(&self, store: &Store) -> Result<bool> {
        self.commit.prepared.as_ref().map_or(Ok(true), |prepared| prepared.has_committed(store))
    }

    pub fn into_commit(self) -> Commit {
        Arc::unwrap_or_clone(self.commit)
    }
}

impl ShardFolder {
    /// This shard at `version`, as a commit over several names it.
    pub fn participant(&self, version: Version, is_read: bool) -> Participant {
        let storage = self.membership.as_ref().map_or(StorageId(0), |own| own.storage).0;
        Participant { shard: self.id.as_bytes().to_vec(), storage, version: version.0, is_read }
    }
}
