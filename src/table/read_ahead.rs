//! Filling the cache from a file in which lookups keep missing.
//!
//! A miss decodes a whole block on the caller's thread. Once a share of a file's blocks has been
//! asked for, the others will probably follow, and another core can have them ready.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use super::DataFile;
use crate::Result;
use crate::store::Store;

/// It starts at this many misses in one file, which has at most 128 full blocks.
const MISSES: usize = 8;
/// About how much larger than the file its columns and keys are in the cache.
const GROWTH: u64 = 4;

#[derive(Default)]
pub(super) struct ReadAhead {
    misses: AtomicUsize,
}

impl ReadAhead {
    /// A lookup in `file` did not find the columns at `positions` cached.
    pub fn note_miss(&self, file: &Arc<DataFile>, positions: &[usize]) {
        let files = file.files();
        // An object store charges for each request.
        let is_free = matches!(files.store, Store::Disk(_)) && files.store.clock().is_running();
        if self.misses.fetch_add(1, Ordering::Relaxed) + 1 != MISSES
            || !is_free
            || !files.cache.has_ample_room(GROWTH * file.info.bytes)
        {
            return;
        }
        let (file, positions) = (Arc::downgrade(file), positions.to_vec());
        // A lookup that needs a damaged block reads it itself, and reports that.
        let work = move || {
            fill(&file, &positions)
                .unwrap_or_else(|error| tracing::debug!(%error, "reading ahead stopped"))
        };
        if let Err(error) = std::thread::Builder::new().name("silt-read".into()).spawn(work) {
            tracing::debug!(%error, "no thread reads ahead");
        }
    }
}

/// Stops once the file is no longer in use, or the cache is half full.
fn fill(file: &Weak<DataFile>, positions: &[usize]) -> Result<()> {
    for block in 0.. {
        let Some(file) = file.upgrade().filter(|file| file.files().cache.has_ample_room(0)) else {
            break;
        };
        if block == file.layout()?.block_count() {
            break;
        }
        file.keys(block)?;
        file.columns(block, positions)?;
    }
    Ok(())
}
