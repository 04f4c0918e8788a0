//! What all the shards of a database share.
//!
//! ```text
//! SILT             the marker, which names the home shard
//! home shard       the catalog, and every table that is not sharded
//! member shards    the rows of sharded tables, each with its own log and writer
//! ```
//!
//! A [`DatabaseHandle`] is one opening of all that. Its shards share one cache and one budget of
//! memory, and each follows or writes by itself. Copying a database ([`backup`]) and checking one
//! ([`verify`]) go through all of its shards, as the [`roster`] lists them.

mod agreement;
mod backup;
mod decisions;
mod marker;
mod members;
mod roster;
mod snapshots;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use uuid::Uuid;

pub(crate) use agreement::{Candidate, agree};
pub(crate) use members::{adopt_table, allowed_by};
pub(crate) use verify::verify;

use crate::error::Result;
use crate::proto::Prepared;
use crate::shard::{Marker, Permission, Resources, Shard, Tuning};
use crate::store::Store;
use crate::table::BlockCache;

pub(crate) struct DatabaseHandle {
    pub home: Arc<Shard>,
    /// The member shards that this handle has used.
    members: Mutex<BTreeMap<Uuid, Arc<Shard>>>,
    /// The commits over several shards that it has made, and whose decisions it has not deleted.
    decisions: Mutex<Vec<Prepared>>,
    has_decision_dir: AtomicBool,
    /// Members that were left by a table that was never committed. Each is paired with the id of the
    /// `shard_by` that it was found not to belong to.
    strays: Mutex<BTreeSet<(u32, Uuid)>>,
}

impl DatabaseHandle {
    /// Opens the home shard as a follower. Creates the database if there is none and it may write.
    pub fn open(store: Store, permission: Permission, tuning: Tuning) -> Result<Arc<Self>> {
        let home = marker::home_shard(&store, permission)?;
        let database = Self::unread(store, home, permission, tuning)?;
        database.home.snapshot()?;
        Ok(Arc::new(database))
    }

    /// A handle that has read nothing yet, on the database whose home shard has the id `home`.
    fn unread(store: Store, home: Uuid, permission: Permission, tuning: Tuning) -> Result<Self> {
        let resources = resources(store, home, permission, BlockCache::new(tuning.cache_bytes())?);
        let (members, decisions, has_decision_dir, strays) = Default::default();
        let home = Shard::new(&resources, home, None, tuning);
        Ok(Self { home, members, decisions, has_decision_dir, strays })
    }

    pub fn store(&self) -> &Store {
        &self.home.resources.store
    }

    /// Applies `tuning` to every shard and to the cache.
    pub fn tune(&self, tuning: Tuning) {
        if self.home.tune(tuning) {
            for member in self.open_members() {
                member.tune(tuning);
            }
            self.home.resources.cache.set_capacity(tuning.cache_bytes());
        }
    }

    /// Closes the members in parallel, and then the home shard.
    pub fn close(&self) -> Result<()> {
        self.home.close_after(|| {
            let closed = self.store().for_each(&self.open_members(), |member| Ok(member.close()));
            if self.has_decision_dir.load(Ordering::SeqCst)
                && let Err(error) = self.delete_old_decisions()
            {
                tracing::warn!(%error, "old decisions stay until the next clean-up");
            }
            self.members.lock().clear();
            closed?.into_iter().collect()
        })
    }
}

/// A read-only follower of one shard, for a worker, which is told what to read and opens no database.
#[cfg(feature = "distributed")]
pub(crate) fn follow_shard(
    store: Store,
    id: Uuid,
    tuning: Tuning,
    cache: Arc<BlockCache>,
) -> Arc<Shard> {
    Shard::new(&resources(store, id, Permission::ReadOnly, cache), id, None, tuning)
}

fn resources(
    store: Store,
    home: Uuid,
    permission: Permission,
    cache: Arc<BlockCache>,
) -> Arc<Resources> {
    let marker = Marker { path: marker::PATH, contents: marker::contents(home) };
    let (metrics, writers, workers) = Default::default();
    Arc::new(Resources { store, permission, marker, cache, metrics, writers, workers })
}
