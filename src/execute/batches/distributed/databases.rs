//! The databases that a worker may read, and the shards of them that it keeps open.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

use crate::catalog::Version;
use crate::database::follow_shard;
use crate::error::{Error, Result};
use crate::execute::batches::scan::shipped::ShardOpener;
use crate::proto::worker::ShardVersion;
use crate::shard::{Shard, Snapshot, Tuning, history};
use crate::store::Store;
use crate::table::BlockCache;

/// How many shards a worker keeps open. Each may hold a memtable's worth of rows.
const KEPT_SHARDS: usize = 256;

struct OpenShard {
    shard: Arc<Shard>,
    /// The snapshot that was last asked for, with the number of its manifest.
    last_read: Mutex<Option<(u64, Snapshot)>>,
}

pub(super) struct Databases {
    /// The locations that may be read. If there are none, all may be.
    allowed: Vec<String>,
    tuning: Tuning,
    cache: Arc<BlockCache>,
    /// The open shards, by their location, their id and the id of their writer.
    shards: Cache<(String, Uuid, Vec<u8>), Arc<OpenShard>>,
}

/// `location` in canonical form, so that whether it lies inside another can be told by its prefix.
pub(crate) fn canonical(location: &str) -> Result<String> {
    if location.contains("://") {
        return match location.split('/').any(|part| part == "..") {
            true => Err(Error::invalid(format!("{location} has a part that is not allowed"))),
            false => Ok(location.into()),
        };
    }
    let path =
        std::fs::canonicalize(location).map_err(|error| Error::io("find", location, error))?;
    Ok(path.display().to_string())
}

impl Databases {
    pub fn new(allowed: Vec<String>, tuning: Tuning) -> Result<Self> {
        let cache = BlockCache::new(tuning.cache_bytes())?;
        Ok(Self { allowed, tuning, cache, shards: Cache::new(KEPT_SHARDS) })
    }

    /// What opens the shards at `location`. Fails unless that is allowed.
    pub fn at(self: &Arc<Self>, location: &str) -> Result<ShardOpener> {
        let found = canonical(location);
        let is_inside =
            |root: &String| found.as_ref().is_ok_and(|found| Path::new(found).starts_with(root));
        if !(self.allowed.is_empty() || self.allowed.iter().any(is_inside)) {
            return Err(Error::invalid(format!(
                "{location} is not among the locations that the worker allows"
            )));
        }
        let (databases, location) = (self.clone(), found?);
        Ok(Arc::new(move |sent| databases.open(&location, sent)))
    }

    fn open(&self, location: &str, sent: &ShardVersion) -> Result<(Arc<Shard>, Snapshot)> {
        let id =
            Uuid::from_slice(&sent.shard).map_err(|error| Error::invalid(error.to_string()))?;
        let (manifest, version) = (sent.manifest, Version(sent.version));
        let kept =
            self.shards.get_or_insert_with(&(location.into(), id, sent.writer.clone()), || {
                let store = Store::at(Path::new(location))?;
                let shard = follow_shard(store, id, self.tuning, self.cache.clone());
                Result::<_>::Ok(Arc::new(OpenShard { shard, last_read: Mutex::new(None) }))
            })?;
        let snapshot = match &mut *kept.last_read.lock() {
            Some((from, snapshot)) if (*from, snapshot.version) == (manifest, version) => {
                snapshot.clone()
            }
            outdated => outdated
                .insert((manifest, history::read_exactly(&kept.shard, manifest, version)?))
                .1
                .clone(),
        };
        Ok((kept.shard.clone(), snapshot))
    }
}
