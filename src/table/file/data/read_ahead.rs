//! Filling the cache from a file in which lookups keep missing.
//!
//! A miss reads pages on the caller's thread. After many of them more will probably follow, and
//! another core can have whole blocks ready, which are also quicker to search.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use super::DataFile;
use crate::error::Result;
use crate::store::Store;

/// It tries to start after this many misses in one file.
const MISSES: usize = 32;
/// About how much larger than the file its columns and keys are in the cache.
const GROWTH: u64 = 4;

#[derive(Default)]
pub(super) struct ReadAhead {
    misses: AtomicUsize,
    /// Set once a merge has replaced the file.
    pub is_cancelled: AtomicBool,
}

impl DataFile {
    /// A lookup of the columns at `positions` found no whole block. A page that is in the cache counts
    /// too, or a file whose pages are all there would never get its blocks.
    pub(super) fn note_miss(self: &Arc<Self>, positions: impl Iterator<Item = usize>) {
        let (store, cache) = (&self.files().store, &self.files().cache);
        let misses = self.read_ahead.misses.fetch_add(1, Ordering::Relaxed) + 1;
        // An object store charges for each request.
        let is_free = matches!(store, Store::Disk(_)) && store.clock().is_running();
        if !(is_free
            && misses.is_multiple_of(MISSES)
            && cache.has_ample_room(GROWTH * self.info.bytes))
            || cache.is_filling.swap(true, Ordering::AcqRel)
        {
            return;
        }
        let (file, cache, positions) =
            (Arc::downgrade(self), cache.clone(), positions.collect::<Vec<_>>());
        let work = move || {
            // A lookup that needs a damaged block reads it itself, and reports that.
            if let Err(error) = fill(&file, &positions) {
                tracing::debug!(%error, "reading ahead stopped");
            }
            cache.is_filling.store(false, Ordering::Release);
        };
        if let Err(error) = std::thread::Builder::new().name("silt-read".into()).spawn(work) {
            tracing::debug!(%error, "no thread reads ahead");
            self.files().cache.is_filling.store(false, Ordering::Release);
        }
    }
}

/// Stops once the file is no longer in use.
fn fill(file: &Weak<DataFile>, positions: &[usize]) -> Result<()> {
    let mut block = 0;
    while let Some(file) = file.upgrade()
        && block < file.layout()?.block_count()
        && !file.read_ahead.is_cancelled.load(Ordering::Relaxed)
    {
        if file.layout()?.consecutive_keys(block).is_none() {
            file.keys(block)?;
        }
        file.columns(block, positions)?;
        for &column in positions {
            file.evict_pages(block, column)?;
        }
        block += 1;
    }
    Ok(())
}
