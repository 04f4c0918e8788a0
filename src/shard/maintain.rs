//! Moving flushed rows down a table's layers: when to compact and merge, and doing it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::claim::Writer;
use super::publish::Edit;
use super::state::{Layers, State};
use super::{Interrupt, Shard};
use crate::catalog::{StorageId, Table};
use crate::store::Store;
use crate::table::merge::{self, Merge};
use crate::table::{Layer, Run, RunWriter, dead, view_log};
use crate::{ErrorKind, Result};

/// This many generations of similar size are compacted into one.
const COMPACT_AT: usize = 4;
/// Generations are merged once they have a quarter as many rows as the base.
const BASE_TO_GENERATIONS: u64 = 4;
/// Writes wait when a table has this many generations.
pub(super) const STALL_AT: usize = 24;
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
    pub(super) fn state(&self) -> Arc<State> {
        self.current.lock().state.clone()
    }

    pub fn run_writer(&self, table: &Table) -> Result<RunWriter> {
        RunWriter::new(&self.files, table, self.tuning().file_bytes())
    }

    /// `COMPACT`, of one table or all.
    pub fn compact(
        self: &Arc<Self>,
        only: Option<StorageId>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.flush(only, interrupt)?;
        let writer = self.writer()?;
        let merging = writer.merging.lock();
        let storages: Vec<_> = self.state().tables.keys().copied().collect();
        for storage in storages.into_iter().filter(|&id| only.is_none_or(|only| only == id)) {
            self.rewrite(writer, storage, Plan::Merge, interrupt)?;
        }
        if only.is_none() {
            self.compact_views(writer, true, interrupt)?;
        }
        drop(merging);
        self.finish_indexes(only, interrupt)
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
        self.finish_indexes(None, interrupt)?;
        self.publish(writer, &Edit::Nothing)?;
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
        self.publish(writer, &edit)?;
        counter.fetch_add(1, Ordering::Relaxed);
        let chain = writer.chain.lock();
        let replaced = inputs
            .iter()
            .flat_map(|run| &run.files)
            .filter(|file| !chain.named.contains_key(&file.id()));
        replaced.for_each(|file| file.evict());
        Ok(())
    }

    /// Compacts the view logs until nothing is due. If `thorough`, all that can be saved is.
    fn compact_views(
        self: &Arc<Self>,
        writer: &Writer,
        thorough: bool,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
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
            self.publish(writer, &Edit::CompactViews(rewrites))?;
            interrupt()?;
        }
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
        if self.tuning().auto_compact {
            outcome.and(self.compact_views(writer, false, interrupt))
        } else {
            outcome
        }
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
            let view = {
                let current = self.current.lock();
                current.state.view(storage, current.version)
            };
            if dead::is_worth_storing(&view) && dead::store(&self.files, view, interrupt)? {
                self.publish(writer, &Edit::Nothing)?;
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
        let is_costly = |(_, at)| writer.log.cost_since(at) > tolerable;
        if self.state().view_logs.values().filter_map(|log| log.oldest()).any(is_costly) {
            writer.views_due.store(true, Ordering::SeqCst);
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
