//! Inserts and deletes that arrive as Arrow batches, with columns matched by name.

use arrow::array::RecordBatch;
use sqlparser::ast::Ident;

use super::rules::fit_array;
use super::writer::{Writer, usual_on_key};
use crate::catalog::{QualifiedName, Table};
use crate::error::{Error, Result};
use crate::plan::bind::write::{positions_of, require_writable};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::txn::{OnKey, Txn, check_not_null, key_of};
use crate::value::Value;
use crate::value::array::{slices, value_at};

/// What to do with the rows of Arrow batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchWrite {
    /// Insert them as `INSERT` would, so that `on_conflict` decides about a key that is taken.
    Insert,
    /// Insert them as `INSERT OR REPLACE` would.
    Upsert,
    /// Delete the rows that have these primary keys.
    Delete,
}

/// Writes `batches`, which all have the same columns.
pub(crate) fn write(
    cx: &Context<'_>,
    txn: &mut Txn,
    table: QualifiedName<'_>,
    how: BatchWrite,
    batches: &[RecordBatch],
) -> Result<Output> {
    let table = cx.reader.catalog().table(table)?;
    let positions = positions(table, batches)?;
    let mut writer = Writer::new(cx, txn, table)?;
    match how {
        BatchWrite::Insert => insert(&mut writer, &positions, usual_on_key(cx, table), batches)?,
        BatchWrite::Upsert => insert(&mut writer, &positions, OnKey::Replace, batches)?,
        BatchWrite::Delete => delete(cx, &mut writer, &positions, batches)?,
    }
    writer.finish().map(Output::changed)
}

fn positions(table: &Table, batches: &[RecordBatch]) -> Result<Vec<usize>> {
    let names = |batch: &RecordBatch| -> Vec<_> {
        batch.schema_ref().fields().iter().map(|field| Ident::new(field.name())).collect()
    };
    let first = batches.first().map(names).unwrap_or_default();
    if first.is_empty() {
        return Err(Error::invalid("the batch has no columns"));
    }
    if batches.iter().any(|batch| names(batch) != first) {
        return Err(Error::invalid("the batches do not all have the same columns"));
    }
    positions_of(table, &first)
}

/// Columns that the batches lack take their defaults.
fn insert(
    writer: &mut Writer<'_>,
    positions: &[usize],
    on_key: OnKey,
    batches: &[RecordBatch],
) -> Result<()> {
    positions.iter().try_for_each(|&position| require_writable(writer.table, position))?;
    let mut batches = batches.iter().flat_map(slices);
    writer.insert_batches(positions, on_key, &mut || {
        Ok(batches.next().map(|batch| batch.columns().to_vec()))
    })
}

fn delete(
    cx: &Context<'_>,
    writer: &mut Writer<'_>,
    positions: &[usize],
    batches: &[RecordBatch],
) -> Result<()> {
    let table = writer.table;
    let (fields, key) = (&table.schema.fields, &table.schema.key);
    if positions.len() != key.len() || positions.iter().any(|i| !key.contains(i)) {
        return Err(Error::invalid(format!(
            "a batch of keys must have exactly the primary key's columns of \"{}\"",
            table.name
        )));
    }
    let mut row = vec![Value::Null; fields.len()];
    for batch in batches.iter().flat_map(slices) {
        cx.check()?;
        let fit = |(&i, column)| fit_array(cx, table, &fields[i], column);
        let columns = positions.iter().zip(batch.columns()).map(fit).collect::<Result<Vec<_>>>()?;
        for at in 0..batch.num_rows() {
            for (&i, column) in positions.iter().zip(&columns) {
                row[i] = value_at(column, at, &fields[i].ty);
                check_not_null(table, &fields[i], &row[i])?;
            }
            let key = key_of(table, &row);
            match writer.rows_beside(&row)?.find(&key)? {
                Some(_) => writer.delete(&row)?,
                None => writer.txn.for_row(table, &row)?.note_lookup(table, key),
            }
        }
    }
    Ok(())
}
