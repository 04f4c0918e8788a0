//! Moving flushed rows down a table's layers, by compactions and merges.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Maintenance;
use super::policy::{Plan, batches, next_plan};
use crate::catalog::{StorageId, Table};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::progress::{Activity, Stage};
use crate::shard::follower::REFRESH;
use crate::shard::sharing::Duty;
use crate::shard::state::Layers;
use crate::shard::writer::{Edit, Rewrite, RewriteKind};
use crate::table::merge::{self, Merge, Tombstones};
use crate::table::view_log::{self, Thoroughness};
use crate::table::{Layer, Run, read};

/// Small tables that together read no more than this are rewritten side by side, for one manifest.
const BATCH_BYTES: u64 = 8 << 20;

/// How many times `VACUUM` looks whether followers have moved on. After that a later clean-up
/// erases.
const ERASE_ATTEMPTS: u32 = 8;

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

    /// The most bytes that the task reads.
    fn bytes(&self) -> u64 {
        self.inputs().map(|run| run.bytes()).sum()
    }
}

impl Maintenance<'_> {
    /// `COMPACT`, of one table or all.
    pub fn compact(&self, only: Option<StorageId>) -> Result<()> {
        self.flush(only)?;
        self.shard.check_open()?;
        let plan = |storage, layers: &Layers| {
            let is_due = only.is_none_or(|only| only == storage) && layers.flushed().count() > 0;
            is_due.then_some(Plan::Merge)
        };
        self.on_duty(Duty::Merging, || {
            self.rewrite_all(plan)?;
            if only.is_none() { self.compact_views(Thoroughness::Everything) } else { Ok(()) }
        })?;
        self.finish_indexes(only)
    }

    /// `VACUUM`.
    pub fn vacuum(&self) -> Result<()> {
        self.compact(None)?;
        self.shard.check_open()?;
        self.on_duty(Duty::Merging, || self.rewrite_all(|_, _| Some(Plan::Purge)))?;
        self.finish_indexes(None)?;
        self.writer.publish(Edit::Erase)?;
        // Another process that writes, or is running statements, soon moves on from the log that is
        // to be erased.
        for _ in 0..ERASE_ATTEMPTS {
            self.clean_up()?;
            let chain = interrupt::lock(&self.writer.chain)?;
            if !chain.erases || chain.pins.len() > 1 {
                break;
            }
            drop(chain);
            self.folder.store.clock().sleep(REFRESH / 4);
            interrupt::check()?;
        }
        Ok(())
    }

    /// What `choose` plans for each table.
    fn tasks(&self, choose: impl Fn(StorageId, &Layers) -> Option<Plan>) -> Vec<Task> {
        let state = self.shard.state();
        let task = |table: &Arc<Table>| {
            let layers = state.tables.get(&table.storage)?;
            Some(Task {
                plan: choose(table.storage, layers)?,
                table: table.clone(),
                base: layers.base.clone(),
                generations: layers.flushed().cloned().collect(),
            })
        };
        state.catalog.stored_tables().filter_map(task).collect()
    }

    fn rewrite_all(&self, choose: impl Fn(StorageId, &Layers) -> Option<Plan>) -> Result<()> {
        let (tasks, mut damaged) = (self.tasks(choose), Vec::new());
        let rows = tasks.iter().flat_map(Task::inputs).map(|run| run.rows()).sum();
        let stage = interrupt::begin_stage(Activity::Compacting, rows);
        for batch in batches(tasks, BATCH_BYTES, Task::bytes) {
            damaged.extend(self.rewrite(batch, &stage)?);
        }
        damaged.pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Carries out `batch`. A table with a damaged file holds up no other, and is given back.
    fn rewrite(&self, batch: Vec<Task>, stage: &Stage) -> Result<Vec<(StorageId, Error)>> {
        let (mut rewrites, mut damaged) = (Vec::new(), Vec::new());
        let outcomes =
            self.folder.store.for_each(&batch, |task| Ok(self.write_layer(task, stage)))?;
        for (task, outcome) in batch.iter().zip(outcomes) {
            match outcome {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    damaged.push((task.table.storage, error));
                }
                outcome => rewrites.extend(outcome?),
            }
        }
        if !rewrites.is_empty() {
            self.writer.publish(Edit::Layers(rewrites))?;
            let chain = interrupt::lock(&self.writer.chain)?;
            let read = batch.iter().flat_map(Task::inputs).flat_map(|run| &run.files);
            read.filter(|file| !chain.named.contains_key(&file.id())).for_each(|file| file.evict());
        }
        Ok(damaged)
    }

    /// Writes the task's new layer. Gives `None` if there turns out to be nothing to do.
    fn write_layer(&self, task: &Task, stage: &Stage) -> Result<Option<Rewrite>> {
        interrupt::check()?;
        let Task { table, base, generations, .. } = task;
        let (schema, output) = (&table.schema, self.shard.run_writer(table)?.metered(stage));
        let (kind, run) = match &task.plan {
            Plan::Purge => {
                (RewriteKind::Merge, merge::purge(base, schema, output, &interrupt::check)?)
            }
            Plan::Merge => {
                let small = self.shard.tuning().file_bytes() as u64 / 64;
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
        let inputs = task.inputs().cloned().collect();
        Ok(run.map(|run| Rewrite { kind, storage: table.storage, run: Arc::new(run), inputs }))
    }

    /// Compacts the view logs until nothing is due.
    fn compact_views(&self, thoroughness: Thoroughness) -> Result<()> {
        loop {
            let state = self.shard.state();
            let logs = state
                .catalog
                .view_logs()
                .filter_map(|(_, spec)| Some((spec, &**state.view_logs.get(&spec.storage)?)));
            let rewrites =
                view_log::compact(&self.folder.files, &logs.collect::<Vec<_>>(), thoroughness)?;
            if rewrites.is_empty() {
                return Ok(());
            }
            self.writer.publish(Edit::CompactViews(rewrites))?;
            interrupt::check()?;
        }
    }

    /// Compacts and merges until nothing is due that reads at most `max_bytes`. The error of a table
    /// with a damaged file comes last.
    pub(super) fn compact_what_is_due(&self, max_bytes: u64) -> Result<()> {
        let mut damaged: Vec<(StorageId, Error)> = Vec::new();
        while self.shard.tuning().auto_compact {
            let is_sound = |storage| damaged.iter().all(|(other, _)| *other != storage);
            let mut tasks =
                self.tasks(|storage, layers| next_plan(layers).filter(|_| is_sound(storage)));
            tasks.retain(|task| task.bytes() <= max_bytes);
            tasks.sort_by_key(|task| Reverse(task.generations.len()));
            let Some(urgent) = batches(tasks, BATCH_BYTES, Task::bytes).into_iter().next() else {
                self.compact_views(Thoroughness::WhatIsDue)?;
                break;
            };
            damaged.extend(self.rewrite(urgent, &Stage::default())?);
            // Under steady writes this loop may never end, so it cleans up as it goes.
            self.clean_up()?;
        }
        damaged.pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// All that the merging thread does, short of clean-up.
    pub(super) fn merge_in_background(&self) -> Result<()> {
        self.writer.review();
        self.compact_what_is_due(u64::MAX)?;
        let storages: Vec<_> = self.shard.state().tables.keys().copied().collect();
        let mut has_stored = false;
        for storage in storages {
            interrupt::check()?;
            let stack = self.shard.last_snapshot().table(storage);
            has_stored |= read::are_bitmaps_worth_storing(&stack)
                && read::store_bitmaps(&self.folder.files, stack, &interrupt::check)?;
        }
        if has_stored { self.writer.publish(Edit::Nothing) } else { Ok(()) }
    }
}
