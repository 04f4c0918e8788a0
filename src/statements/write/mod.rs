//! Carrying out a bound `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
//!
//! Each runs its queries, and hands their rows to a [`Writer`], which turns them into upserts and
//! tombstones. All reading is of the database as the statement found it, so a statement never meets
//! its own writes. The statements of [`triggers`] do.

pub(crate) mod arrow_input;
mod change;
mod domains;
mod generated;
mod insert;
mod rules;
mod triggers;
mod upsert;
mod with;
mod writer;

pub(crate) use self::domains::{DomainRules, domain_check};
pub(crate) use self::insert::{insert_each, plain_insert};
pub(crate) use self::rules::{Rules, fit_default};
pub(crate) use self::writer::{Writer, delete_all, usual_on_key};
use super::context::Context;
use super::output::Output;
use super::run::{Queries, Runnable};
use crate::error::{Error, Result};
use crate::plan::statement::{Action, Body, BoundWrite, Cell};
use crate::syntax::parse::Piece;
use crate::txn::Txn;
use crate::value::Value;

/// Runs a statement that writes. A long `INSERT` has `more_rows` as text.
pub(crate) fn run(
    cx: &Context<'_>,
    txn: &mut Txn,
    runnable: &Runnable<'_>,
    more_rows: &[Piece],
) -> Result<Output> {
    let queries = runnable.queries(cx);
    match &runnable.planned.body {
        Body::Write(write) => {
            let mut writer = Writer::new(cx, txn, &write.table)?;
            let written = write_rows(&queries, &mut writer, write, more_rows)?;
            let last_key = writer.last_key;
            let count = writer.finish()?;
            Ok(Output { last_key, ..returning(&queries, write, count, &written)? })
        }
        Body::Writes(writes) => with::run(cx, txn, runnable, writes),
        Body::Query => Err(Error::internal("a write was bound as a query")),
    }
}

/// Gives the rows that were written, if `RETURNING` wants them.
fn write_rows(
    queries: &Queries<'_>,
    writer: &mut Writer<'_>,
    write: &BoundWrite,
    more_rows: &[Piece],
) -> Result<Vec<Vec<Value>>> {
    writer.returned = write.returning.as_ref().map(|_| Vec::new());
    match &write.action {
        Action::Insert(insert) => insert::run(queries.cx, queries, writer, insert, more_rows)?,
        Action::Change(change) => change::run(queries.cx, queries, writer, change)?,
    }
    Ok(writer.returned.take().unwrap_or_default())
}

/// The result of `write`, which has written `count` rows.
fn returning(
    queries: &Queries<'_>,
    write: &BoundWrite,
    count: u64,
    written: &[Vec<Value>],
) -> Result<Output> {
    let Some(returning) = &write.returning else { return Ok(Output::changed(count)) };
    let rows = queries.evaluate(returning.query, written)?.into_iter().map(|(_, row)| row);
    Ok(Output { changed: Some(count), ..Output::rows(returning.columns.clone(), rows.collect()) })
}

/// The value of `cell`, or `None` for the default. `computed` is the row of its query.
fn value_of(params: &[Value], cell: &Cell, computed: &mut [Value]) -> Option<Value> {
    match cell {
        Cell::Default => None,
        Cell::Constant(value) => Some(value.clone()),
        Cell::Parameter(position) => Some(params[*position].clone()),
        Cell::Column(column) => Some(std::mem::take(&mut computed[*column])),
    }
}
