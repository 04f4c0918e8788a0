//! A statement with writes in its `WITH`.
//!
//! The writes run one after another, but all read the database as the statement found it. Foreign
//! keys take their actions, and constraints are checked, only after the last. Where triggers
//! are involved, each write has its actions before the next begins.

use std::collections::HashMap;

use super::writer::{Writer, take_actions};
use super::{returning, write_rows};
use crate::error::Result;
use crate::plan::statement::{Destination, Writes};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::run::Runnable;
use crate::txn::{KeyMoves, Txn};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value};

pub(super) fn run(
    cx: &Context<'_>,
    txn: &mut Txn,
    runnable: &Runnable<'_>,
    Writes { writes, query }: &Writes,
) -> Result<Output> {
    let (queries, start) = (runnable.queries(cx), txn.savepoint());
    let (mut result, mut moves, mut touched) = (Output::default(), KeyMoves::new(), HashMap::new());
    let has_triggers = writes.iter().any(|(write, _)| !write.table.triggers.is_empty());
    let mut acted = start.clone();
    for (write, destination) in writes {
        let mut writer = Writer::new(cx, txn, &write.table)?;
        // A row that one of them has changed is left alone by the others.
        writer.is_one_of_several =
            writes.iter().filter(|(other, _)| other.table.id == write.table.id).count() > 1;
        writer.touched = touched.remove(&write.table.id).unwrap_or_default();
        let written = write_rows(&queries, &mut writer, write, &[])?;
        touched.insert(write.table.id, std::mem::take(&mut writer.touched));
        let count = writer.pause(&mut moves)?;
        if has_triggers {
            if write.table.triggers.is_empty() {
                take_actions(cx, txn, &acted, std::mem::take(&mut moves))?;
            }
            acted = txn.savepoint();
        }
        let output = returning(&queries, write, count, &written)?;
        match destination {
            Destination::With(source) => source.0.supply(&padded(output.rows, &output.columns)?)?,
            Destination::Result => result = output,
            Destination::Nowhere => {}
        }
    }
    take_actions(cx, txn, &acted, moves)?;
    txn.check_statement(&start, &|| cx.check())?;
    query.map_or(Ok(result), |query| runnable.result_of(cx, query))
}

/// `rows` with the padding zeros that a column of `NUMERIC` needs.
fn padded(mut rows: Vec<Vec<Value>>, columns: &[Field]) -> Result<Vec<Vec<Value>>> {
    for row in &mut rows {
        for (value, column) in row
            .iter_mut()
            .zip(columns)
            .filter(|(_, column)| column.ty == Type::Numeric || !column.ty.is_scalar())
        {
            *value = cast_value(std::mem::take(value), &column.ty, Cast::Explicit)?;
        }
    }
    Ok(rows)
}
