//! Getting rows out of memory: when to flush, when writes must wait for that, and doing it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::background::Job;
use super::claim::Writer;
use super::maintain::STALL_AT;
use super::publish::{Edit, Rewrite, RewriteKind, batches};
use super::state::Layers;
use super::{Shard, Snapshot};
use crate::catalog::{StorageId, Table};
use crate::error::Result;
use crate::interrupt;
use crate::table::merge::{Merge, Tombstones};
use crate::table::{Layer, Memtable, MemtablePrefix, Run, view_log};
use crate::wal::Position;

/// Each change of schema starts a memtable. This many are flushed, however small.
const MAX_MEMTABLES: usize = 8;
/// Large values take no memory, so even a small memtable may name this much of them.
const MIN_BLOB_BYTES: usize = 16 << 20;

impl Shard {
    /// Freezes the memtables that are due, and decides whether writes must wait.
    pub(super) fn review(self: &Arc<Self>, writer: &Writer) {
        let (state, tuning) = (self.state(), self.tuning());
        let (size, budget) = (tuning.flush_bytes(), tuning.memtable_budget());
        // A quiet table or view must not keep the log from being pruned.
        let log_since = |at: Option<_>| at.map_or(0, |at| writer.log.cost_since(at));
        let view_bytes: usize = state.view_logs.values().map(|log| log.tail_bytes()).sum();
        let oldest_view = state.view_logs.values().filter_map(|log| Some(log.oldest()?.1)).min();
        if view_bytes >= size || log_since(oldest_view) >= tuning.replay_bytes() {
            writer.views_due.store(true, Ordering::SeqCst);
            self.wake(Job::Flush);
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
        writer.stalled.store(stalled || (frozen > 0 && total > budget), Ordering::Relaxed);
        if frozen > 0 {
            self.wake(Job::Flush);
        }
    }

    pub(super) fn flush_frozen(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        self.flush_through(writer, false).map(drop)
    }

    /// Turns the frozen memtables, or `all`, into generations, and flushes the view logs with them.
    /// Gives the moment at which it began, with those rows in their files.
    pub(super) fn flush_through(self: &Arc<Self>, writer: &Writer, all: bool) -> Result<Snapshot> {
        let _flushing = interrupt::lock(&writer.flushing)?;
        self.settle_manifest(writer)?;
        // Under the gate, since a commit may be adding to a memtable that has just been frozen.
        let head = self.settled_head(writer)?;
        let (mut state, version, mut due) = (self.state(), head.version, Vec::new());
        for table in state.catalog.tables() {
            let Some(layers) = state.tables.get(&table.storage) else { continue };
            if all {
                layers.freeze();
            }
            let frozen = layers.memtables().take_while(|memtable| memtable.is_frozen());
            due.extend(frozen.map(|memtable| (table.clone(), memtable.whole())));
        }
        let with_views = writer.views_due.load(Ordering::SeqCst) || all || !due.is_empty();
        drop(head);

        let size = self.tuning().flush_bytes() as u64 / 2;
        for batch in batches(due, size, |(_, view)| view.memtable.bytes() as u64) {
            let flush = |(table, view): &(Arc<Table>, _)| self.write_generation(table, view);
            let edit = Edit::Layers(self.store.for_each(&batch, flush)?);
            edit.apply(&mut state);
            self.publish(writer, edit)?;
        }
        let logs = state.view_logs.iter().filter(|_| with_views).map(|(&id, log)| (id, &**log));
        let flushes = view_log::flush(&self.files, logs, version)?;
        if with_views {
            // The review that follows the manifest sets it again if more has come.
            writer.views_due.store(false, Ordering::SeqCst);
        }
        if !flushes.is_empty() {
            let edit = Edit::FlushViews(flushes);
            edit.apply(&mut state);
            self.publish(writer, edit)?;
        }
        let wants_manifest = interrupt::lock(&writer.head)?.wants_manifest.is_some();
        if wants_manifest {
            self.publish(writer, Edit::Nothing)?;
        }
        Ok(Snapshot::unpinned(state, version))
    }

    fn write_generation(&self, table: &Table, view: &MemtablePrefix) -> Result<Rewrite> {
        interrupt::check()?;
        let (first, last) = view.versions();
        let merge = Merge::new(&[Layer::Memtable(view.clone())], &table.schema, Tombstones::Keep)?;
        let files = merge.write(self.run_writer(table)?, &interrupt::check)?;
        let run = Arc::new(Run { first, last, files });
        Ok(Rewrite { kind: RewriteKind::Flush, storage: table.storage, run })
    }

    /// `FLUSH`, of one table or all.
    pub fn flush(self: &Arc<Self>, only: Option<StorageId>) -> Result<()> {
        let writer = self.writer()?;
        self.confirm_tenure()?;
        self.store_history(writer)?;
        for (_, layers) in
            self.state().tables.iter().filter(|(id, _)| only.is_none_or(|only| only == **id))
        {
            layers.freeze();
        }
        writer.views_due.store(true, Ordering::SeqCst);
        self.flush_frozen(writer)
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
