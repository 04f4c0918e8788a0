//! Upserts and deletes that arrive as Arrow batches, with columns matched by name.

use arrow::array::RecordBatch;
use sqlparser::ast::Ident;

use super::rules::fit_array;
use super::writer::{Writer, usual_on_key};
use crate::catalog::{QualifiedName, Table};
use crate::error::{Error, Result};
use crate::plan::bind::write::{positions_of, require_writable};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::txn::{Txn, key_of};
use crate::value::Value;
use crate::value::array::value_at;

fn positions(table: &Table, batch: &RecordBatch) -> Result<Vec<usize>> {
    let names: Vec<_> =
        batch.schema_ref().fields().iter().map(|field| Ident::new(field.name())).collect();
    if names.is_empty() {
        return Err(Error::invalid("the batch has no columns"));
    }
    positions_of(table, &names)
}

/// Inserts the rows of `batch`. Columns that it lacks take their defaults.
pub(crate) fn append(
    cx: &Context<'_>,
    txn: &mut Txn,
    table: QualifiedName<'_>,
    batch: &RecordBatch,
) -> Result<Output> {
    let table = cx.reader.catalog().table(table)?;
    let positions = positions(table, batch)?;
    positions.iter().try_for_each(|&position| require_writable(table, position))?;
    let (mut writer, mut columns) = (Writer::new(cx, txn, table)?, Some(batch.columns().to_vec()));
    writer.insert_batches(&positions, usual_on_key(cx, table), &mut || Ok(columns.take()))?;
    writer.finish().map(Output::changed)
}

/// Deletes the rows whose keys `batch` holds.
pub(crate) fn delete(
    cx: &Context<'_>,
    txn: &mut Txn,
    table: QualifiedName<'_>,
    batch: &RecordBatch,
) -> Result<Output> {
    let table = cx.reader.catalog().table(table)?;
    let (positions, fields) = (positions(table, batch)?, &table.schema.fields);
    if positions.len() != table.schema.key.len()
        || positions.iter().any(|i| !table.schema.key.contains(i))
    {
        return Err(Error::invalid(format!(
            "a batch of keys must have exactly the primary key's columns of \"{}\"",
            table.name
        )));
    }
    let columns = positions
        .iter()
        .zip(batch.columns())
        .map(|(&i, column)| fit_array(cx, table, &fields[i], column));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut writer = Writer::new(cx, txn, table)?;
    let mut row = vec![Value::Null; fields.len()];
    for at in 0..batch.num_rows() {
        for (&i, column) in positions.iter().zip(&columns) {
            row[i] = value_at(column, at, &fields[i].ty);
            crate::txn::check_not_null(table, &fields[i], &row[i])?;
        }
        let key = key_of(table, &row);
        match writer.rows_beside(&row)?.find(&key)? {
            Some(_) => writer.delete(&row)?,
            None => writer.txn.for_row(table, &row)?.note_lookup(table, key),
        }
    }
    writer.finish().map(Output::changed)
}
