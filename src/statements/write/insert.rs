//! `INSERT`, from `VALUES` or from a query.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::rules::{fit, fits_as_array};
use super::upsert::Upserter;
use super::value_of;
use super::writer::{Writer, usual_on_key};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::plan::bind::write::require_writable;
use crate::plan::statement::{
    Action, Body, BoundWrite, Cell, Insert, InsertSource, QueryId, ValuesRow,
};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::resolver::Resolver;
use crate::statements::run::{ForBatches, PlannedQuery, Queries, QueryRows};
use crate::syntax::parse::{Overriding, Piece};
use crate::txn::{OnKey, Txn};
use crate::value::array::build;
use crate::value::{Field, Value};

struct Inserter<'a, 'w> {
    cx: &'a Context<'a>,
    writer: &'a mut Writer<'w>,
    /// The fields that each row gives values for.
    positions: &'a [usize],
    on_key: OnKey,
    upserter: Option<Upserter<'a>>,
}

pub(super) fn run(
    cx: &Context<'_>,
    queries: &Queries<'_>,
    writer: &mut Writer<'_>,
    insert: &Insert,
    more_rows: &[Piece],
) -> Result<()> {
    let mut inserter = Inserter::new(cx, writer, insert);
    inserter.upserter =
        insert.on_conflict.as_ref().map(|clause| Upserter::new(cx, queries, clause));
    match &insert.source {
        InsertSource::Values(rows) => inserter.values(queries, rows)?,
        InsertSource::Query(query) => inserter.query(queries, *query)?,
    }
    if !more_rows.is_empty() {
        inserter.pieces(more_rows)?;
    }
    inserter.upserter.map_or(Ok(()), |mut upserter| upserter.flush(inserter.writer))
}

/// The table, the statement and the cells, if `body` inserts one row of parameters and constants,
/// and does nothing else.
pub(crate) fn plain_insert(body: &Body) -> Option<(&Arc<Table>, &Insert, &[Cell])> {
    let Body::Write(write) = body else { return None };
    let BoundWrite { table, action: Action::Insert(insert), returning: None } = &**write else {
        return None;
    };
    match (&insert.source, &insert.on_conflict) {
        (InsertSource::Values(rows), None)
            if let [ValuesRow { cells, query: None }] = &rows[..] =>
        {
            Some((table, insert, cells))
        }
        _ => None,
    }
}

/// Carries out a [`plain_insert`] for each of `sets` of parameters.
pub(crate) fn insert_each(
    cx: &Context<'_>,
    txn: &mut Txn,
    body: &Body,
    sets: &[Vec<Value>],
) -> Result<Output> {
    let changed = || Error::invalid("the table changed while its rows were inserted");
    let (table, insert, cells) = plain_insert(body).ok_or_else(changed)?;
    let mut writer = Writer::new(cx, txn, table)?;
    let mut inserter = Inserter::new(cx, &mut writer, insert);
    inserter.rows(
        sets.iter().map(|params| Ok(cells.iter().map(|cell| value_of(params, cell, &mut [])))),
    )?;
    writer.finish().map(Output::changed)
}

impl<'a, 'w> Inserter<'a, 'w> {
    fn new(cx: &'a Context<'a>, writer: &'a mut Writer<'w>, insert: &'a Insert) -> Self {
        let on_key = insert.on_key.unwrap_or_else(|| usual_on_key(cx, writer.table));
        writer.overriding = insert.overriding;
        writer.replaces_as_insert = insert.on_key == Some(OnKey::Replace);
        Self { cx, writer, positions: &insert.positions, on_key, upserter: None }
    }

    fn values(&mut self, queries: &Queries<'_>, rows: &[ValuesRow]) -> Result<()> {
        let params = self.cx.params;
        self.rows(rows.iter().map(|row| {
            let mut computed = row.query.map_or(Ok(Vec::new()), |query| queries.only_row(query))?;
            Ok(row.cells.iter().map(move |cell| value_of(params, cell, &mut computed)))
        }))
    }

    fn query(&mut self, queries: &Queries<'_>, query: QueryId) -> Result<()> {
        let (columns, found) = queries.start(query, &[])?;
        let needs_types = columns.iter().zip(self.positions).any(|(column, &position)| {
            !fits_as_array(&column.ty, &self.writer.table.schema.fields[position].ty)
        });
        let is_plain = !needs_types && self.writer.overriding != Some(Overriding::User);
        match found {
            QueryRows::Batches(batches)
                if is_plain
                    && let Some(upserter) = &mut self.upserter
                    && upserter.takes_columns(self.writer) =>
            {
                upserter.upsert_batches(self.writer, self.positions, batches)
            }
            found if !is_plain || self.upserter.is_some() => found.for_each(&columns, |row| {
                self.row(row.into_iter().zip(&*columns).map(|(mut value, column)| {
                    value.unpad(&column.ty);
                    Some(value)
                }))
            }),
            QueryRows::Rows(rows) if rows.is_empty() => Ok(()),
            QueryRows::Rows(rows) => {
                let array =
                    |(i, column): (usize, &Field)| build(&column.ty, rows.iter().map(|r| &r[i]));
                let mut arrays =
                    Some(columns.iter().enumerate().map(array).collect::<Result<_>>()?);
                self.writer.insert_batches(self.positions, self.on_key, &mut || Ok(arrays.take()))
            }
            QueryRows::Batches(mut batches) => {
                self.writer.insert_batches(self.positions, self.on_key, &mut || {
                    Ok(batches.next().transpose()?.map(|batch| batch.columns().to_vec()))
                })
            }
        }
    }

    /// Inserts the rest of a long `VALUES`. As far as it is plain literals, it is one bulk write.
    fn pieces(&mut self, pieces: &[Piece]) -> Result<()> {
        let (cx, table, positions) = (self.cx, self.writer.table, self.positions);
        let may_skip_parser = cx.settings().short_path;
        let literals = |piece: &Piece| may_skip_parser.then(|| piece.literals(positions.len()))?;
        let mut pieces = pieces.iter().map(|piece| (piece, literals(piece))).peekable();
        // Only the first run of literal pieces is written in bulk. Each bulk write leaves a layer,
        // which every later lookup of the statement would have to search.
        if self.upserter.is_none() && self.writer.overriding.is_none() {
            self.writer.insert_batches(positions, self.on_key, &mut || {
                let cells =
                    pieces.next_if(|(_, cells)| cells.is_some()).and_then(|(_, cells)| cells);
                cells.map(|cells| columns_of(cx, table, positions, cells)).transpose()
            })?;
        }
        for (piece, cells) in pieces {
            cx.check()?;
            let Some(cells) = cells else {
                piece.parse(|values| {
                    let resolver = Resolver::new(cx);
                    let (rows, bound) =
                        resolver.planner().values(table, positions, values.clone())?;
                    let planned = bound.iter().map(|query| PlannedQuery::on_batches(cx, query));
                    let planned = planned.collect::<Result<Vec<_>>>()?;
                    let for_batches = &ForBatches::Bound(bound);
                    self.values(&Queries { cx, planned: &planned, for_batches }, &rows)
                })?;
                continue;
            };
            let mut cells = cells.into_iter().map(Some);
            while cells.len() > 0 {
                self.row(cells.by_ref().take(positions.len()))?;
            }
        }
        Ok(())
    }

    /// `cells` has, for each of the positions, the statement's value or `None` for the default.
    fn row(&mut self, cells: impl Iterator<Item = Option<Value>>) -> Result<()> {
        let row = self.writer.complete(self.positions.iter().copied().zip(cells))?;
        self.whole_row(row)
    }

    /// The shards of a sharded table are opened side by side, before any row goes to one.
    fn rows<Cells: Iterator<Item = Option<Value>>>(
        &mut self,
        mut rows: impl ExactSizeIterator<Item = Result<Cells>>,
    ) -> Result<()> {
        let (table, positions) = (self.writer.table, self.positions);
        if table.sharding.is_none() || rows.len() == 1 {
            return rows.try_for_each(|cells| self.row(cells?));
        }
        let whole = rows.map(|cells| self.writer.complete(positions.iter().copied().zip(cells?)));
        let whole = whole.collect::<Result<Vec<_>>>()?;
        // A null key is reported when its row is stored.
        let keyed =
            whole.iter().filter(|(row, _)| table.shard_fields().all(|(_, at)| !row[at].is_null()));
        self.writer
            .txn
            .expect_shards(table, keyed.map(|(row, _)| table.shard_values(|at| &row[at])))?;
        whole.into_iter().try_for_each(|row| self.whole_row(row))
    }

    fn whole_row(&mut self, (row, may_have_taken_key): (Vec<Value>, bool)) -> Result<()> {
        if !self.writer.may_insert(&row)? {
            return Ok(());
        }
        let on_key = if may_have_taken_key { OnKey::Fail } else { self.on_key };
        match &mut self.upserter {
            Some(upserter) => upserter.upsert(self.writer, row, on_key),
            None => self.writer.insert(row, on_key),
        }
    }
}

/// `cells`, which go row after row to the fields at `positions`, as a column for each.
fn columns_of(
    cx: &Context<'_>,
    table: &Table,
    positions: &[usize],
    mut cells: Vec<Value>,
) -> Result<Vec<ArrayRef>> {
    positions.iter().try_for_each(|&position| require_writable(table, position))?;
    let fields = positions.iter().map(|&position| &table.schema.fields[position]);
    for (cell, field) in cells.iter_mut().zip(fields.clone().cycle()) {
        *cell = fit(cx, table, field, std::mem::take(cell))?;
    }
    let column =
        |(i, field): (usize, &Field)| build(&field.ty, cells[i..].iter().step_by(positions.len()));
    fields.enumerate().map(column).collect()
}
