//! Keeping memory bounded: when a memtable is due for its flush, and when writes must wait.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Writer;
use crate::error::Result;
use crate::interrupt;
use crate::shard::background::Job;
use crate::shard::state::Layers;
use crate::table::Memtable;
use crate::wal::Position;

/// Each change of schema starts a memtable. This many are flushed, however small.
const MAX_MEMTABLES: usize = 8;

/// Large values take no memory, so even a small memtable may name this much of them.
const MIN_BLOB_BYTES: usize = 16 << 20;
/// Writes wait when a table has this many generations.
pub(crate) const STALL_AT: usize = 24;

impl Writer<'_> {
    /// Waits while background work is too far behind.
    pub fn wait_out_stall(&self) -> Result<()> {
        if self.stalled.load(Ordering::Relaxed) {
            self.shard.resources.metrics.stalls.fetch_add(1, Ordering::Relaxed);
        }
        while self.stalled.load(Ordering::Relaxed) {
            interrupt::check().and_then(|()| self.shard.check_writable())?;
            self.shard.jobs.check()?;
            // Where the clock stands still there are no threads to wait for.
            if !self.folder.store.clock().is_running() {
                self.shard.run(Job::Flush)?;
                self.shard.run(Job::Merge)?;
            }
            self.folder.store.clock().sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Freezes the memtables that are due, and decides whether writes must wait.
    pub fn review(&self) {
        let (state, tuning) = (self.shard.state(), self.shard.tuning());
        let (size, budget) = (tuning.flush_bytes(), tuning.memtable_budget());
        // A quiet table or view must not keep the log from being pruned.
        let log_since = |at: Option<_>| at.map_or(0, |at| self.log.cost_since(at));
        let view_bytes: usize = state.view_logs.values().map(|log| log.tail_bytes()).sum();
        let oldest_view = state.view_logs.values().filter_map(|log| Some(log.oldest()?.1)).min();
        if view_bytes >= size || log_since(oldest_view) >= tuning.replay_bytes() {
            self.views_due.store(true, Ordering::SeqCst);
            self.shard.wake(Job::Flush);
        }
        let tables = || state.tables.values();
        let holds_log = log_since(tables().filter_map(|layers| active_since(layers)).min())
            >= tuning.replay_bytes();
        let (mut total, mut frozen, mut stalled) = (0, 0, view_bytes > 2 * size);
        for layers in tables() {
            let bytes: usize = layers.memtables().map(|memtable| memtable.bytes()).sum();
            let blobs: usize = active(layers).map(|memtable| memtable.blob_bytes()).sum();
            // Tables that would soon hold the log too go in the same flush, and so in one manifest.
            if active_bytes(layers) >= size
                || blobs >= size.max(MIN_BLOB_BYTES)
                || (holds_log && log_since(active_since(layers)) >= tuning.replay_bytes() / 2)
                || layers.memtables().count() >= MAX_MEMTABLES
            {
                layers.freeze();
            }
            let waiting = layers.memtables().filter(|memtable| memtable.is_frozen()).count();
            (total, frozen) = (total + bytes, frozen + waiting);
            stalled |= waiting > 2 && bytes > 2 * size;
            stalled |= tuning.auto_compact && layers.flushed().count() >= STALL_AT;
        }
        if frozen == 0 && total > budget / 2 {
            frozen = freeze_largest(tables().map(|layers| &**layers).collect(), total / 4);
        }
        self.stalled.store(stalled || (frozen > 0 && total > budget), Ordering::Relaxed);
        if frozen > 0 {
            self.shard.wake(Job::Flush);
        }
    }
}

/// The memtables that still take rows.
fn active(layers: &Layers) -> impl Iterator<Item = &Arc<Memtable>> {
    layers.memtables().filter(|memtable| !memtable.is_frozen())
}

fn active_bytes(layers: &Layers) -> usize {
    active(layers).map(|memtable| memtable.bytes()).sum()
}

fn active_since(layers: &Layers) -> Option<Position> {
    active(layers).next()?.logged_at
}

/// Freezes the largest of `tables` until that comes to `bytes`, and says how many those were.
fn freeze_largest(mut tables: Vec<&Layers>, bytes: usize) -> usize {
    tables.sort_by_cached_key(|layers| Reverse(active_bytes(layers)));
    let (mut count, mut freed) = (0, 0);
    for layers in tables {
        if freed >= bytes {
            break;
        }
        (count, freed) = (count + 1, freed + active_bytes(layers));
        layers.freeze();
    }
    count
}
