//! Bringing one stage up to date, in the cheapest of three ways.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::MemTable;

use super::bag::RowChanges;
use super::compiled::{self, CompiledStage, CompiledView};
use super::groups::{self, GroupChanges};
use crate::catalog::key::Key;
use crate::catalog::row::{exact_bytes, size_of_value};
use crate::catalog::{KeySet, Table};
use crate::error::{ErrorKind, Result};
use crate::execute::rows::Inputs;
use crate::execute::rows::delta::{self, ChangedTables};
use crate::interrupt::Pace;
use crate::plan::live::{over_rows, summary};
use crate::plan::query::BoundQuery;
use crate::plan::rows::{Attempt, Declined};
use crate::plan::source::TableSource;
use crate::statements::context::{Context, Provider};
use crate::table::{Layer, LayerStack};
use crate::txn::{Baseline, ShardTxn, TableChange, Txn, key_of};
use crate::value::array::{build, value_at};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Value};

/// Up to this many changed rows cost less one by one than starting the batch executor twice.
const FEW_ROWS: u64 = 1024;
/// Following one changed row costs about as much as reading this many to compute a stage again.
const ROWS_PER_CHANGE: u64 = 32;
/// The units of work that the lookups of joins may take, beside those for each changed row.
const LOOKUP_BUDGET: u64 = 1 << 16;
const LOOKUP_BUDGET_PER_ROW: u64 = 256;

pub(super) struct StageKeeper<'a> {
    cx: &'a Context<'a>,
    view: &'a CompiledView,
    number: usize,
    stage: &'a CompiledStage,
}

/// Which of two compared tables a row comes from.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Old,
    New,
}

/// The changes of a stage's input that have not been applied yet.
enum Pending<'a> {
    Rows(RowChanges),
    Groups(GroupChanges<'a>),
}

impl Pending<'_> {
    fn add(&mut self, row: &[Value], weight: i64) -> Result<()> {
        match self {
            Self::Rows(rows) => rows.add(row, weight),
            Self::Groups(groups) => groups.add(row, weight)?,
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.bytes,
            Self::Groups(groups) => groups.bytes,
        }
    }
}

fn stored_rows(stack: &LayerStack) -> u64 {
    stack.layers.iter().map(Layer::rows).sum()
}

/// Each key of the `written` layers, once.
fn keys_of(written: &[(Layer, u32)]) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    for (layer, from) in written {
        layer.visit_keys(*from, &mut |key| {
            keys.push(Key::from_slice(key));
            Ok(())
        })?;
    }
    keys.sort_unstable();
    keys.dedup();
    Ok(keys)
}

/// Whether `outcome` is a success. A failure is an error only if no other way of keeping the stage
/// could do better.
fn has_worked(outcome: Attempt<()>) -> Result<bool> {
    outcome.map(|()| true).or_else(|declined| declined.into_final_error().map(|()| false))
}

impl<'a> StageKeeper<'a> {
    pub fn new(cx: &'a Context<'a>, view: &'a CompiledView, number: usize) -> Self {
        Self { cx, view, number, stage: &view.stages[number] }
    }

    pub fn keep(&self, txn: &mut Txn, baseline: &Baseline) -> Result<()> {
        let stage = self.stage;
        if !stage.sources().chain([&stage.table]).all(|table| baseline.has(table)) {
            return self.compute_again(txn);
        }
        let changes: Vec<_> = stage.sources().map(|t| baseline.change(&txn.home, t)).collect();
        let changed: u64 = changes.iter().map(TableChange::written_rows).sum();
        if changed == 0 {
            return Ok(());
        }
        let stored: u64 = changes.iter().map(|change| stored_rows(&change.after)).sum();
        let is_few = changed <= FEW_ROWS;
        let is_small_share = changed * ROWS_PER_CHANGE < stored && changed <= 256 * FEW_ROWS;
        let mut changed_tables =
            stage.sources().zip(&changes).filter(|(_, c)| !c.written.is_empty());
        let only = changed_tables.next().filter(|_| changed_tables.next().is_none());
        let only = only.filter(|(_, change)| change.is_on_top);
        let mut apply_changes = || -> Result<bool> {
            Ok((is_few && self.one_by_one(&mut txn.home, &changes)?)
                || only.map_or(Ok(false), |(table, change)| self.in_columns(txn, table, change))?
                || (!is_few && is_small_share && self.one_by_one(&mut txn.home, &changes)?))
        };
        match apply_changes() {
            Ok(true) => Ok(()),
            Ok(false) => self.compute_again(txn),
            Err(error) if error.kind() == ErrorKind::Internal => {
                tracing::warn!(%error, view = self.view.view.name, "a live view is computed again");
                self.compute_again(txn)
            }
            // The difference between two sums of floats can overflow where neither does.
            Err(error) if error.sqlstate() == "22003" && stage.sums_floats() => {
                self.compute_again(txn)
            }
            Err(error) => Err(error),
        }
    }

    fn pending(&self) -> Pending<'a> {
        match &self.stage.grouping {
            Some((grouping, _)) => Pending::Groups(GroupChanges::new(grouping)),
            None => Pending::Rows(RowChanges::default()),
        }
    }

    fn apply(&self, pending: Pending<'_>, txn: &mut ShardTxn) -> Result<()> {
        match pending {
            Pending::Rows(rows) => rows.apply(self.cx, self.stage, txn),
            Pending::Groups(groups) => groups.apply(txn),
        }
    }

    /// Calls `change`, and then writes the row of each group whose state that has written. Only a
    /// final state is given to the query's expressions, which might fail on any other.
    fn changing(
        &self,
        txn: &mut ShardTxn,
        change: impl FnOnce(&mut ShardTxn) -> Result<()>,
    ) -> Result<()> {
        let Some((grouping, plan)) = &self.stage.grouping else { return change(txn) };
        let start = txn.write_set_of(&grouping.states).cloned();
        change(txn)?;
        let written =
            txn.write_set_of(&grouping.states).map(|own| own.layers_since(start.as_ref()));
        let (states, mut pace) = (txn.stack(&grouping.states), Pace::default());
        for (layer, from) in written.unwrap_or_default() {
            let rows = txn.stack(&self.stage.table);
            layer.visit_keys(from, &mut |key| {
                pace.step(16)?;
                groups::write_row(self.cx, (self.stage, grouping, plan), (&states, &rows), key, txn)
            })?;
        }
        Ok(())
    }

    /// Applies `changes` row by row, and says whether it could. If not, it has written nothing.
    fn one_by_one(&self, txn: &mut ShardTxn, changes: &[TableChange]) -> Result<bool> {
        let (mut tables, mut budget) = (ChangedTables::default(), LOOKUP_BUDGET);
        for change in changes {
            budget += LOOKUP_BUDGET_PER_ROW * change.written_rows();
            tables.keys.push(keys_of(&change.written)?);
            tables.before.push(change.before.clone());
            tables.after.push(change.after.clone());
        }
        let Context { reader, interrupter, .. } = self.cx;
        let inputs = Inputs { reader, params: &[], supplied: &[], interrupter };
        let mut pending = self.pending();
        let outcome =
            delta::changes(&self.stage.changes, (inputs, budget), &tables, &mut |row, weight| {
                for (value, column) in row.iter_mut().zip(&self.stage.inputs) {
                    // The row executor may leave a number with another scale than its column's.
                    if let Value::Decimal(_) = value {
                        *value = cast_value(std::mem::take(value), &column.ty, Cast::Explicit)?;
                    }
                }
                pending.add(row, weight).map_err(Declined::Failed)
            });
        if !has_worked(outcome)? {
            return Ok(false);
        }
        self.changing(txn, |txn| self.apply(pending, txn)).map(|()| true)
    }

    /// The stage's input, over the tables as `txn` has them now.
    fn input(&self, txn: &Txn) -> Result<BoundQuery> {
        let mut stages =
            compiled::stored_stages(&self.cx.at(txn.reader_for_views()), &self.view.view)?;
        Ok(stages.swap_remove(self.number).input)
    }

    /// Applies `change` with the batch executor, and says whether that was possible and worth it. If
    /// not, it has written nothing.
    fn in_columns(&self, txn: &mut Txn, table: &Table, change: &TableChange) -> Result<bool> {
        let layers: Vec<_> = change.written.iter().map(|(layer, _)| layer.clone()).collect();
        let (new, shard) = (LayerStack::uncommitted(layers), txn.home.shard.clone());
        if stored_rows(&new) > stored_rows(&change.before) {
            return Ok(false);
        }
        let input = self.input(txn)?;
        let new_rows =
            |source: &TableSource| Ok(Arc::new(source.over(&shard, new.clone())) as Provider);
        let Some(added) = over_rows(&input, table, &new_rows)? else { return Ok(false) };
        let Some(old) = self.replaced_rows(table, &new, &change.before)? else { return Ok(false) };
        let old_rows = |source: &TableSource| {
            let column = |field: &Field| {
                let position = table.positions(&[field.id])?[0];
                build(&field.ty, old.iter().map(|row| &row[position]))
            };
            let columns = source.fields.iter().map(column).collect::<Result<_>>()?;
            let batch = RecordBatch::try_new(source.schema.clone(), columns)?;
            Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?) as Provider)
        };
        let removed = if old.is_empty() { None } else { over_rows(&input, table, &old_rows)? };
        // Rows come before they go, so that no count is ever negative.
        let queries = [(added, 1)].into_iter().chain(removed.map(|query| (query, -1)));
        self.fold(queries.collect(), self.pending(), &mut txn.home).map(|()| true)
    }

    /// The rows that `before` has for the keys of `new`, unless computing again costs less.
    fn replaced_rows(
        &self,
        table: &Table,
        new: &LayerStack,
        before: &LayerStack,
    ) -> Result<Option<Vec<Vec<Value>>>> {
        let most = FEW_ROWS.max(stored_rows(before) / ROWS_PER_CHANGE);
        let (mut rows, mut bytes, mut pace) = (Vec::new(), 0, Pace::default());
        for (number, layer) in new.layers.iter().enumerate() {
            let mut is_too_much = false;
            let mut seen = KeySet::default();
            layer.visit_keys(0, &mut |key| {
                pace.step(4)?;
                let Some(row) = (!is_too_much).then(|| before.find(key)).transpose()?.flatten()
                else {
                    return Ok(());
                };
                for later in &new.layers[number + 1..] {
                    if later.find(key)?.is_some() {
                        return Ok(());
                    }
                }
                if seen.insert(key) {
                    let row = rows.push_mut(row.values(&table.schema.fields)?);
                    bytes += row.iter().map(|value| 32 + size_of_value(value)).sum::<usize>();
                    is_too_much = rows.len() as u64 > most || bytes > self.room();
                }
                Ok(())
            })?;
            if is_too_much {
                return Ok(None);
            }
        }
        Ok(Some(rows))
    }

    /// How many bytes of rows it may hold at a time.
    fn room(&self) -> usize {
        self.cx.settings().tuning.query_bytes() / 4
    }

    /// Applies the rows of each query over the stage's input, with the query's weight.
    fn fold(
        &self,
        queries: Vec<(BoundQuery, i64)>,
        mut pending: Pending<'a>,
        txn: &mut ShardTxn,
    ) -> Result<()> {
        self.changing(txn, |txn| {
            for (query, weight) in queries {
                let grouping = self.stage.grouping.as_ref();
                let summary = grouping.map(|(own, _)| summary(&query, own)).transpose()?.flatten();
                let (is_summary, query) = (summary.is_some(), summary.unwrap_or(query));
                let (columns, mut row) = (query.columns().to_vec(), Vec::new());
                for batch in self.cx.start_here(query)? {
                    let batch = batch?;
                    for position in 0..batch.num_rows() {
                        let cells = batch.columns().iter().zip(&columns);
                        row.clear();
                        row.extend(
                            cells.map(|(array, column)| value_at(array, position, &column.ty)),
                        );
                        match &mut pending {
                            Pending::Groups(groups) if is_summary => {
                                groups.add_summary(&row, weight)?
                            }
                            pending => pending.add(&row, weight)?,
                        }
                    }
                    if pending.bytes() > self.room() {
                        self.apply(std::mem::replace(&mut pending, self.pending()), txn)?;
                    }
                }
            }
            self.apply(pending, txn)
        })
    }

    /// Fills the stage's tables in `scratch` from its sources as `txn` has them.
    pub fn compute(&self, txn: &Txn, scratch: &mut ShardTxn) -> Result<()> {
        let mut pending = self.pending();
        if let Pending::Groups(groups) = &mut pending {
            groups.touch_only_group();
        }
        self.fold(vec![(self.input(txn)?, 1)], pending, scratch)
    }

    /// Only rows that differ are written, so the change feed shows what a reader would see change.
    fn compute_again(&self, txn: &mut Txn) -> Result<()> {
        let mut scratch = ShardTxn::scratch(&txn.home.shard);
        self.compute(txn, &mut scratch)?;
        for table in self.stage.tables() {
            let (old, new) = (txn.home.stack(table), scratch.stack(table));
            if stored_rows(&old) == 0 {
                txn.home.adopt_rows(&scratch, table);
                continue;
            }
            self.compare(table, (&old, &new), exact_bytes, &mut |row, side| match side {
                Side::New => txn.home.put(table, row),
                Side::Old => txn.home.delete_showing(table, row),
            })?;
        }
        Ok(())
    }

    /// Visits each row of `new` that `old` lacks or has with other `bytes`, and then each row of
    /// `old` whose key `new` lacks.
    pub fn compare(
        &self,
        table: &Table,
        (old, new): (&LayerStack, &LayerStack),
        bytes: fn(&[Value]) -> Key,
        visit: &mut dyn FnMut(Vec<Value>, Side) -> Result<()>,
    ) -> Result<()> {
        let (fields, interrupt) = (&table.schema.fields, || self.cx.check());
        new.visit_rows(fields, &interrupt, &mut |row| {
            let stored = old.get(&key_of(table, &row), fields)?;
            if stored.is_some_and(|own| bytes(&own) == bytes(&row)) {
                Ok(())
            } else {
                visit(row, Side::New)
            }
        })?;
        old.visit_rows(fields, &interrupt, &mut |row| match new.find(&key_of(table, &row))? {
            Some(_) => Ok(()),
            None => visit(row, Side::Old),
        })
    }
}
