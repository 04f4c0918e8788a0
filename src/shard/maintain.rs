//! Moving flushed rows down a table's layers: when to compact and merge, and doing it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::MutexGuard;

use super::Shard;
use super::claim::Writer;
use super::follow::REFRESH;
use super::publish::{Edit, Rewrite, RewriteKind, batches};
use super::state::{Layers, State};
use crate::catalog::{StorageId, Table};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::store::Store;
use crate::table::merge::{self, Merge, Tombstones};
use crate::table::{Layer, Run, RunWriter, read, view_log};

/// This many generations of similar size are compacted into one.
const COMPACT_AT: usize = 4;
/// Generations are merged once they have a quarter as many rows as the base.
const BASE_TO_GENERATIONS: u64 = 4;
/// Writes wait when a table has this many generations.
pub(super) const STALL_AT: usize = 24;
/// Closing compacts no more than this, so that a short-lived process stays quick.
const CLOSING_BYTES: u64 = 8 << 20;
/// Small tables that together read no more than this are rewritten side by side, for one manifest.
const BATCH_BYTES: u64 = 8 << 20;
/// How often `VACUUM` looks whether followers have moved on. After that a later clean-up erases.
const ERASE_ATTEMPTS: u32 = 8;

enum Plan {
    Merge,
    Compact(Range<usize>),
    /// Rewrites the base files that hold dropped fields.
    Purge,
}

/// A plan for one table, with the layers that it was made for.
struct Task {
    table: Arc<Table>,
    plan: Plan,
    base: Arc<Run>,
    generations: Vec<Arc<Run>>,
}

impl Task {
    fn inputs(&self) -> impl Iterator<Item = &Arc<Run>> {
        let (generations, base) = match &self.plan {
            Plan::Merge => (&self.generations[..], Some(&self.base)),
            Plan::Compact(range) => (&self.generations[range.clone()], None),
            Plan::Purge => (&[][..], Some(&self.base)),
        };
        generations.iter().chain(base)
    }

    /// How much it may read.
    fn bytes(&self) -> u64 {
        self.inputs().map(|run| run.bytes()).sum()
    }
}

/// What the table's flushed generations need next.
fn plan(layers: &Layers) -> Option<Plan> {
    let generations: Vec<_> = layers.flushed().collect();
    let bytes = |runs: &[&Arc<Run>]| runs.iter().map(|run| run.bytes()).sum::<u64>();
    let rows: u64 = generations.iter().map(|run| run.rows()).sum();
    // A lone small generation is left alone: merging would cost more than reading it ever will.
    let worth_merging = generations.len() >= COMPACT_AT || bytes(&generations) >= 1 << 20;
    if worth_merging && rows * BASE_TO_GENERATIONS >= layers.base.rows() {
        return Some(Plan::Merge);
    }
    // Take generations from the newest back, while each is no larger than twice those above it.
    let (mut start, mut above) = (generations.len(), 0);
    while start > 0
        && (above == 0
            || generations[start - 1].rows() <= 2 * above
            || generations.len() >= STALL_AT / 2)
    {
        start -= 1;
        above += generations[start].rows();
    }
    (generations.len() - start >= COMPACT_AT).then_some(Plan::Compact(start..generations.len()))
}

impl Shard {
    pub(super) fn state(&self) -> Arc<State> {
        self.current.lock().state.clone()
    }

    pub fn run_writer(&self, table: &Table) -> Result<RunWriter> {
        RunWriter::new(&self.files, table, self.tuning().file_bytes())
    }

    /// `COMPACT`, of one table or all.
    pub fn compact(self: &Arc<Self>, only: Option<StorageId>) -> Result<()> {
        self.flush(only)?;
        let writer = self.writer()?;
        let merging = self.begin_merging(writer)?;
        self.rewrite_all(writer, |storage, layers| {
            let is_due = only.is_none_or(|only| only == storage) && layers.flushed().count() > 0;
            is_due.then_some(Plan::Merge)
        })?;
        if only.is_none() {
            self.compact_views(writer, true)?;
        }
        drop(merging);
        self.finish_indexes(only)
    }

    /// `VACUUM`.
    pub fn vacuum(self: &Arc<Self>) -> Result<()> {
        self.compact(None)?;
        let writer = self.writer()?;
        let merging = self.begin_merging(writer)?;
        self.rewrite_all(writer, |_, _| Some(Plan::Purge))?;
        drop(merging);
        self.finish_indexes(None)?;
        self.publish(writer, Edit::Erase)?;
        // A follower that is running statements soon moves on from the log that is to be erased.
        for _ in 0..ERASE_ATTEMPTS {
            self.clean_up(writer)?;
            let chain = interrupt::lock(&writer.chain)?;
            if !chain.erases || chain.pins.len() > 1 {
                break;
            }
            drop(chain);
            self.store.clock().sleep(REFRESH / 4);
            interrupt::check()?;
        }
        Ok(())
    }

    fn begin_merging<'a>(self: &Arc<Self>, writer: &'a Writer) -> Result<MutexGuard<'a, ()>> {
        let merging = interrupt::lock(&writer.merging)?;
        self.settle_manifest(writer).map(|()| merging)
    }

    /// What `choose` plans for each table.
    fn tasks(&self, choose: impl Fn(StorageId, &Layers) -> Option<Plan>) -> Vec<Task> {
        let state = self.state();
        let task = |table: &Arc<Table>| {
            let layers = state.tables.get(&table.storage)?;
            Some(Task {
                plan: choose(table.storage, layers)?,
                table: table.clone(),
                base: layers.base.clone(),
                generations: layers.flushed().cloned().collect(),
            })
        };
        state.catalog.tables().filter_map(task).collect()
    }

    fn rewrite_all(
        self: &Arc<Self>,
        writer: &Writer,
        choose: impl Fn(StorageId, &Layers) -> Option<Plan>,
    ) -> Result<()> {
        let mut damaged = Vec::new();
        for batch in batches(self.tasks(choose), BATCH_BYTES, Task::bytes) {
            damaged.extend(self.rewrite(writer, batch)?);
        }
        damaged.pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Carries out `batch`. A table with a damaged file holds up no other, and is given back.
    fn rewrite(
        self: &Arc<Self>,
        writer: &Writer,
        batch: Vec<Task>,
    ) -> Result<Vec<(StorageId, Error)>> {
        let (mut rewrites, mut damaged) = (Vec::new(), Vec::new());
        let outcomes = self.store.for_each(&batch, |task| Ok(self.write_layer(task)))?;
        for (task, outcome) in batch.iter().zip(outcomes) {
            match outcome {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    damaged.push((task.table.storage, error));
                }
                outcome => rewrites.extend(outcome?),
            }
        }
        if !rewrites.is_empty() {
            self.publish(writer, Edit::Layers(rewrites))?;
            let chain = interrupt::lock(&writer.chain)?;
            let read = batch.iter().flat_map(Task::inputs).flat_map(|run| &run.files);
            read.filter(|file| !chain.named.contains_key(&file.id())).for_each(|file| file.evict());
        }
        Ok(damaged)
    }

    /// `None` if there turns out to be nothing to do.
    fn write_layer(&self, task: &Task) -> Result<Option<Rewrite>> {
        interrupt::check()?;
        let Task { table, base, generations, .. } = task;
        let (schema, output) = (&table.schema, self.run_writer(table)?);
        let (kind, run) = match &task.plan {
            Plan::Purge => {
                (RewriteKind::Merge, merge::purge(base, schema, output, &interrupt::check)?)
            }
            Plan::Merge => {
                let small = self.tuning().file_bytes() as u64 / 64;
                let merged =
                    merge::into_base(base, generations, schema, output, small, &interrupt::check)?;
                (RewriteKind::Merge, Some(merged))
            }
            Plan::Compact(range) => {
                let (first, last) =
                    (generations[range.start].first, generations[range.end - 1].last);
                let layers: Vec<_> = task.inputs().cloned().map(Layer::Run).collect();
                let files = Merge::new(&layers, schema, Tombstones::Keep)?
                    .write(output, &interrupt::check)?;
                (RewriteKind::Compaction, Some(Run { first, last, files }))
            }
        };
        Ok(run.map(|run| Rewrite { kind, storage: table.storage, run: Arc::new(run) }))
    }

    /// Compacts the view logs until nothing is due. If `thorough`, all that can be saved is.
    fn compact_views(self: &Arc<Self>, writer: &Writer, thorough: bool) -> Result<()> {
        loop {
            let state = self.state();
            let logs = state
                .catalog
                .view_logs()
                .filter_map(|(_, spec)| Some((spec, &**state.view_logs.get(&spec.storage)?)));
            let rewrites = view_log::compact(&self.files, &logs.collect::<Vec<_>>(), thorough)?;
            if rewrites.is_empty() {
                return Ok(());
            }
            self.publish(writer, Edit::CompactViews(rewrites))?;
            interrupt::check()?;
        }
    }

    /// Compacts and merges until nothing is due that reads at most `max_bytes`. The error of a table
    /// with a damaged file comes last.
    fn compact_what_is_due(self: &Arc<Self>, writer: &Writer, max_bytes: u64) -> Result<()> {
        let mut damaged: Vec<(StorageId, Error)> = Vec::new();
        while self.tuning().auto_compact {
            let is_sound = |storage| damaged.iter().all(|(other, _)| *other != storage);
            let mut tasks =
                self.tasks(|storage, layers| plan(layers).filter(|_| is_sound(storage)));
            tasks.retain(|task| task.bytes() <= max_bytes);
            tasks.sort_by_key(|task| Reverse(task.generations.len()));
            let Some(urgent) = batches(tasks, BATCH_BYTES, Task::bytes).into_iter().next() else {
                self.compact_views(writer, false)?;
                break;
            };
            damaged.extend(self.rewrite(writer, urgent)?);
            // Under steady writes this loop may never end.
            self.clean_up(writer)?;
        }
        damaged.pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// All that the merging thread does, short of clean-up.
    pub(super) fn maintain(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        let _merging = self.begin_merging(writer)?;
        self.review(writer);
        self.compact_what_is_due(writer, u64::MAX)?;
        let storages: Vec<_> = self.state().tables.keys().copied().collect();
        let mut has_stored = false;
        for storage in storages {
            interrupt::check()?;
            let view = self.last_snapshot().table(storage);
            has_stored |= read::are_bitmaps_worth_storing(&view)
                && read::store_bitmaps(&self.files, view, &interrupt::check)?;
        }
        if has_stored { self.publish(writer, Edit::Nothing) } else { Ok(()) }
    }

    /// Flushes only if the next open would otherwise have much to replay, or the log alone would
    /// keep many large values.
    pub(super) fn tidy_for_close(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        let tolerable = match &self.store {
            Store::Disk(folder) if folder.is_memory() => return Ok(()),
            Store::Disk(_) => 1 << 20,
            Store::Object(_) => 8 << 20,
        };
        self.store_history(writer)?;
        for layers in self.state().tables.values() {
            let oldest = layers.memtables().next().and_then(|memtable| memtable.logged_at);
            let blobs: usize = layers.memtables().map(|memtable| memtable.blob_bytes()).sum();
            if oldest.is_some_and(|at| writer.log.cost_since(at) > tolerable)
                || blobs as u64 > CLOSING_BYTES
            {
                layers.freeze();
            }
        }
        let is_costly = |(_, at)| writer.log.cost_since(at) > tolerable;
        if self.state().view_logs.values().filter_map(|log| log.oldest()).any(is_costly) {
            writer.views_due.store(true, Ordering::SeqCst);
        }
        self.flush_frozen(writer)?;
        let _merging = self.begin_merging(writer)?;
        match self.compact_what_is_due(writer, CLOSING_BYTES) {
            // Whoever reads that table gets the error. This handle's commits are safe all the same.
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::error!(%error, "a table was left uncompacted");
                Ok(())
            }
            outcome => outcome,
        }
    }
}
