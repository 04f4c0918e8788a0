//! Carrying out a bound `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
//!
//! Each runs its queries, and hands their rows to a [`Writer`], which turns them into upserts and
//! tombstones. All reading is of the database as the statement found it, so a statement never meets
//! its own writes.

pub(crate) mod arrow_input;
mod change;
mod insert;
mod rules;
mod sqlite_values;
mod upsert;
mod writer;

pub(crate) use self::rules::{Rules, fit_default};
pub(crate) use self::writer::{Writer, usual_on_key};
use super::context::Context;
use super::output::Output;
use super::run::Runnable;
use crate::error::Result;
use crate::plan::statement::{Action, BoundWrite, Cell};
use crate::syntax::parse::Piece;
use crate::txn::Txn;
use crate::value::Value;

/// Runs `write`, which is the body of `runnable`. A long `INSERT` has `more_rows` as text.
pub(crate) fn run(
    cx: &Context<'_>,
    txn: &mut Txn,
    runnable: &Runnable<'_>,
    write: &BoundWrite,
    more_rows: &[Piece],
) -> Result<Output> {
    let (table, queries) = (&write.table, runnable.queries(cx));
    let mut writer = Writer::new(cx, txn, table)?;
    writer.returned = write.returning.as_ref().map(|_| Vec::new());
    match &write.action {
        Action::Insert(insert) => insert::run(cx, &queries, &mut writer, insert, more_rows)?,
        Action::Change(change) => change::run(cx, &queries, &mut writer, change)?,
    }
    let written = writer.returned.take().unwrap_or_default();
    let changed = Some(writer.finish()?);
    let Some(returning) = &write.returning else {
        return Ok(Output { changed, ..Output::default() });
    };
    let rows = queries.evaluate(returning.query, &written)?.into_iter().map(|(_, row)| row);
    Ok(Output { changed, ..Output::rows(returning.columns.clone(), rows.collect()) })
}

/// The value of `cell`, or `None` for the default. `computed` is the row of its query.
fn value_of(cx: &Context<'_>, cell: &Cell, computed: &mut [Value]) -> Option<Value> {
    match cell {
        Cell::Default => None,
        Cell::Constant(value) => Some(value.clone()),
        Cell::Parameter(position) => Some(cx.params[*position].clone()),
        Cell::Column(column) => Some(std::mem::take(&mut computed[*column])),
    }
}
