//! Moving rows down a table's layers: when to flush, compact and merge, and doing it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::background::Job;
use super::claim::Writer;
use super::publish::Edit;
use super::state::{Layers, State};
use super::{Interrupt, Shard};
use crate::catalog::{StorageId, Table};
use crate::store::Store;
use crate::table::merge::{self, Merge};
use crate::table::{Layer, Run, RunWriter, dead, store_part};
use crate::{ErrorKind, Result};

/// Each change of schema starts a memtable. This many are flushed, however small.
const MAX_MEMTABLES: usize = 8;
/// This many generations of similar size are compacted into one.
const COMPACT_AT: usize = 4;
/// Generations are merged once they have a quarter as many rows as the base.
const BASE_TO_GENERATIONS: u64 = 4;
/// Writes wait when a table has this many generations.
const STALL_AT: usize = 24;
/// Closing compacts no more than this, so that a short-lived process stays quick.
const CLOSING_BYTES: u64 = 8 << 20;

enum Plan {
    Merge,
    Compact(Range<usize>),
    /// Rewrites the base files that hold dropped fields.
    Purge,
}

/// What the table's flushed generations need next, and how many bytes that reads.
fn plan(layers: &Layers) -> Option<(Plan, u64)> {
    let generations: Vec<_> = layers.flushed().collect();
    let bytes = |runs: &[&Arc<Run>]| runs.iter().map(|run| run.bytes()).sum::<u64>();
    let rows: u64 = generations.iter().map(|run| run.rows()).sum();
    // A lone small generation is left alone: merging would cost more than reading it ever will.
    let worth_merging = generations.len() >= COMPACT_AT || bytes(&generations) >= 1 << 20;
    if worth_merging && rows * BASE_TO_GENERATIONS >= layers.base.rows() {
        return Some((Plan::Merge, bytes(&generations) + layers.base.bytes()));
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
    (generations.len() - start >= COMPACT_AT)
        .then(|| (Plan::Compact(start..generations.len()), bytes(&generations[start..])))
}

impl Shard {
    fn state(&self) -> Arc<State> {
        self.current.lock().state.clone()
    }

    fn run_writer(&self, table: &Table) -> Result<RunWriter> {
        RunWriter::new(&self.files, table, self.tuning().file_bytes())
    }

    /// Freezes the memtables that are due, and decides whether writes must wait.
    pub(super) fn review(self: &Arc<Self>, writer: &Writer) {
        let (state, tuning) = (self.state(), self.tuning());
        let size = tuning.flush_bytes();
        let (mut total, mut frozen, mut largest) = (0, 0, None);
        let mut stalled = false;
        for layers in state.tables.values() {
            let bytes: usize = layers.memtables().map(|memtable| memtable.bytes()).sum();
            let active: usize =
                layers.memtables().filter(|m| !m.is_frozen()).map(|m| m.bytes()).sum();
            // A quiet table must not keep the log from being pruned.
            let oldest =
                layers.memtables().find(|memtable| !memtable.is_frozen()).and_then(|m| m.logged_at);
            let holds_log =
                oldest.is_some_and(|at| writer.log.cost_since(at) >= (size as u64).max(64 << 10));
            if active >= size || holds_log || layers.memtables().count() >= MAX_MEMTABLES {
                layers.freeze();
            } else if largest.is_none_or(|(most, _)| active > most) {
                largest = Some((active, layers));
            }
            let waiting = layers.memtables().filter(|memtable| memtable.is_frozen()).count();
            (total, frozen) = (total + bytes, frozen + waiting);
            stalled |= waiting > 2 && bytes > 2 * size;
            stalled |= tuning.auto_compact && layers.flushed().count() >= STALL_AT;
        }
        if let Some((1.., layers)) =
            largest.filter(|_| frozen == 0 && total > tuning.memtable_budget() / 2)
        {
            layers.freeze();
            frozen += 1;
        }
        writer
            .stalled
            .store(stalled || (frozen > 0 && total > tuning.memtable_budget()), Ordering::Relaxed);
        if frozen > 0 {
            self.wake(Job::Flush);
        }
    }

    /// Turns the frozen memtables into generations, each table's oldest first.
    pub(super) fn flush_frozen(
        self: &Arc<Self>,
        writer: &Writer,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let _flushing = writer.flushing.lock();
        // Under the gate, since a commit may be adding to a memtable that has just been frozen.
        let (catalog, due) = {
            let _head = writer.head.lock();
            let state = self.state();
            let frozen = |(&storage, layers): (&StorageId, &Arc<Layers>)| {
                layers
                    .memtables()
                    .take_while(|m| m.is_frozen())
                    .map(|m| (storage, m.view_all()))
                    .collect::<Vec<_>>()
            };
            let due: Vec<_> = state.tables.iter().flat_map(frozen).collect();
            (state.catalog.clone(), due)
        };
        for (storage, view) in due {
            let Some(table) = catalog.table_stored_in(storage) else { continue };
            let (first, last) = view.versions();
            let merge = Merge::new(&[Layer::Memtable(view)], &table.schema, true)?;
            let files = merge.write(self.run_writer(table)?, interrupt)?;
            self.publish(
                writer,
                Some(Edit::Flush(storage, Arc::new(Run { first, last, files }))),
                false,
            )?;
            self.metrics.flushes.fetch_add(1, Ordering::Relaxed);
        }
        let wants_manifest = writer.head.lock().wants_manifest;
        if wants_manifest { self.publish(writer, None, false) } else { Ok(()) }
    }

    /// `FLUSH`, of one table or all.
    pub fn flush(
        self: &Arc<Self>,
        only: Option<StorageId>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let writer = self.writer()?;
        writer.log.check()?;
        let state = self.state();
        state
            .tables
            .iter()
            .filter(|(id, _)| only.is_none_or(|only| only == **id))
            .for_each(|(_, l)| l.freeze());
        drop(state);
        self.flush_frozen(writer, interrupt)
    }

    /// `COMPACT`, of one table or all.
    pub fn compact(
        self: &Arc<Self>,
        only: Option<StorageId>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.flush(only, interrupt)?;
        let writer = self.writer()?;
        let _merging = writer.merging.lock();
        let storages: Vec<_> = self.state().tables.keys().copied().collect();
        for storage in storages.into_iter().filter(|&id| only.is_none_or(|only| only == id)) {
            self.rewrite(writer, storage, Plan::Merge, interrupt)?;
            self.finish_indexes(writer, storage, interrupt)?;
        }
        Ok(())
    }

    /// `VACUUM`.
    pub fn vacuum(self: &Arc<Self>, interrupt: Interrupt<'_>) -> Result<()> {
        self.compact(None, interrupt)?;
        let writer = self.writer()?;
        let storages: Vec<_> = self.state().tables.keys().copied().collect();
        for storage in storages {
            let _merging = writer.merging.lock();
            self.rewrite(writer, storage, Plan::Purge, interrupt)?;
        }
        self.publish(writer, None, false)?;
        self.clean_up(writer).map(drop)
    }

    fn rewrite(
        self: &Arc<Self>,
        writer: &Writer,
        storage: StorageId,
        plan: Plan,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let state = self.state();
        let (Some(table), Some(layers)) =
            (state.catalog.table_stored_in(storage).cloned(), state.tables.get(&storage))
        else {
            return Ok(());
        };
        let (base, mut inputs): (_, Vec<_>) =
            (layers.base.clone(), layers.flushed().cloned().collect());
        drop(state);
        let (edit, counter) = match plan {
            Plan::Purge => {
                let purged =
                    merge::purge(&base, &table.schema, self.run_writer(&table)?, interrupt)?;
                let Some(purged) = purged else { return Ok(()) };
                inputs = vec![base];
                (Edit::Merge(storage, Arc::new(purged)), &self.metrics.merges)
            }
            _ if inputs.is_empty() => return Ok(()),
            Plan::Merge => {
                let small = self.tuning().file_bytes() as u64 / 64;
                let merged = merge::into_base(
                    &base,
                    &inputs,
                    &table.schema,
                    self.run_writer(&table)?,
                    small,
                    interrupt,
                )?;
                inputs.push(base);
                (Edit::Merge(storage, Arc::new(merged)), &self.metrics.merges)
            }
            Plan::Compact(range) => {
                inputs = inputs.drain(range).collect();
                let layers: Vec<_> = inputs.iter().cloned().map(Layer::Run).collect();
                let files = Merge::new(&layers, &table.schema, true)?
                    .write(self.run_writer(&table)?, interrupt)?;
                let run =
                    Run { first: inputs[0].first, last: inputs[inputs.len() - 1].last, files };
                (Edit::Compaction(storage, Arc::new(run)), &self.metrics.compactions)
            }
        };
        self.publish(writer, Some(edit), false)?;
        counter.fetch_add(1, Ordering::Relaxed);
        let chain = writer.chain.lock();
        let replaced = inputs
            .iter()
            .flat_map(|run| &run.files)
            .filter(|file| !chain.named.contains_key(&file.id()));
        replaced.for_each(|file| file.evict());
        Ok(())
    }

    /// Gives each file that a manifest lists a stored part for each index, and no other parts.
    fn finish_indexes(
        self: &Arc<Self>,
        writer: &Writer,
        storage: StorageId,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let state = self.state();
        let (Some(table), Some(layers)) =
            (state.catalog.table_stored_in(storage), state.tables.get(&storage))
        else {
            return Ok(());
        };
        let (wanted, mut changed) = (table.indexed_fields()?, false);
        let mut files: Vec<_> =
            layers.flushed().chain([&layers.base]).flat_map(|run| run.files.clone()).collect();
        drop(state);
        let chain = writer.chain.lock();
        files.retain(|file| chain.named.contains_key(&file.id()));
        drop(chain);
        for file in &files {
            changed |= file.retain_parts(&wanted);
            for fields in wanted.iter().filter(|fields| !file.has_stored_part(fields)) {
                interrupt()?;
                store_part(file, fields)?;
                changed = true;
            }
        }
        if changed { self.publish(writer, None, false) } else { Ok(()) }
    }

    /// Compacts and merges until nothing is due that reads at most `max_bytes`. A table with a
    /// damaged file holds up no other, and its error comes last.
    fn settle(
        self: &Arc<Self>,
        writer: &Writer,
        max_bytes: u64,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let (mut damaged, mut outcome) = (Vec::new(), Ok(()));
        while self.tuning().auto_compact {
            let state = self.state();
            let plans = state
                .tables
                .iter()
                .filter_map(|(&id, layers)| Some((id, plan(layers)?, layers.upper.len())));
            let urgent = plans
                .filter(|(id, (_, bytes), _)| *bytes <= max_bytes && !damaged.contains(id))
                .max_by_key(|(.., layers)| *layers);
            let Some((storage, (plan, _), _)) = urgent else { break };
            drop(state);
            match self.rewrite(writer, storage, plan, interrupt) {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    damaged.push(storage);
                    outcome = Err(error);
                }
                other => other?,
            }
            // Under steady writes this loop may never end.
            self.clean_up(writer)?;
        }
        outcome
    }

    /// All that the merging thread does, short of clean-up.
    pub(super) fn maintain(
        self: &Arc<Self>,
        writer: &Writer,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let _merging = writer.merging.lock();
        self.review(writer);
        self.settle(writer, u64::MAX, interrupt)?;
        let storages: Vec<_> = self.state().tables.keys().copied().collect();
        for storage in storages {
            interrupt()?;
            self.finish_indexes(writer, storage, interrupt)?;
            let view = {
                let current = self.current.lock();
                current.state.view(storage, current.version)
            };
            if dead::is_worth_storing(&view) && dead::store(&self.files, view, interrupt)? {
                self.publish(writer, None, false)?;
            }
        }
        Ok(())
    }

    /// Flushes only if the next open would otherwise have much to replay.
    pub(super) fn tidy_for_close(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        let tolerable = match &self.store {
            Store::Disk(folder) if folder.is_memory() => return Ok(()),
            Store::Disk(_) => 1 << 20,
            Store::Object(_) => 8 << 20,
        };
        for layers in self.state().tables.values() {
            let oldest = layers.memtables().next().and_then(|memtable| memtable.logged_at);
            if oldest.is_some_and(|at| writer.log.cost_since(at) > tolerable) {
                layers.freeze();
            }
        }
        self.flush_frozen(writer, &|| Ok(()))?;
        let _merging = writer.merging.lock();
        match self.settle(writer, CLOSING_BYTES, &|| Ok(())) {
            // Whoever reads that table gets the error. This handle's commits are safe all the same.
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::error!(%error, "a table was left uncompacted");
                Ok(())
            }
            outcome => outcome,
        }
    }
}
