//! Carrying out a bound `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
//!
//! Each runs its queries, and hands their rows to a [`Writer`], which turns them into upserts and
//! tombstones. All reading is of the database as the statement found it, so a statement never meets
//! its own writes. The statements of [`triggers`] do.

pub(crate) mod arrow_input;
mod change;
mod domains;
mod insert;
mod returning;
mod rules;
mod triggers;
mod upsert;
mod with;
mod writer;

pub(crate) use self::domains::{DomainRules, domain_check};
pub(crate) use self::insert::{insert_each, plain_insert};
use self::returning::ReturnedRows;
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
            let output = write_rows(&queries, &mut writer, write, more_rows)?;
            let last_key = writer.last_key;
            Ok(Output { last_key, changed: Some(writer.finish()?), ..output })
        }
        Body::Writes(writes) => with::run(cx, txn, runnable, writes),
        Body::Query => Err(Error::internal("a write was bound as a query")),
    }
}

/// Gives the result of `RETURNING`, if the statement has that.
fn write_rows<'a>(
    queries: &'a Queries<'a>,
    writer: &mut Writer<'a>,
    write: &'a BoundWrite,
    more_rows: &[Piece],
) -> Result<Output> {
    writer.returned =
        write.returning.as_ref().map(|clause| Box::new(ReturnedRows::new(queries, clause)));
    match &write.action {
        Action::Insert(insert) => insert::run(queries.cx, queries, writer, insert, more_rows)?,
        Action::Change(change) => change::run(queries.cx, queries, writer, change)?,
    }
    writer.returned.take().map_or_else(|| Ok(Output::default()), |rows| rows.finish())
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
