//! Upserting many rows that arrive as columns.
//!
//! Enough of them are sorted straight into files, with no memtable and no log. A few, and any that
//! need a closer look, are written row by row.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use super::ShardTxn;
use super::counters::counted_columns;
use crate::catalog::Table;
use crate::catalog::key::MAX_KEY_BYTES;
use crate::error::Result;
use crate::shard::Tuning;
use crate::table::{BLOB_BYTES, Batch, data_bytes};
use crate::value::Type;
use crate::value::array::value_at;

pub(crate) struct BulkWrite<'a> {
    table: &'a Table,
    tuning: Tuning,
    waiting: Vec<Batch>,
    waiting_bytes: usize,
    has_spilled: bool,
}

impl<'a> BulkWrite<'a> {
    pub fn new(txn: &ShardTxn, table: &'a Table) -> Self {
        let tuning = txn.shard.tuning();
        Self { table, tuning, waiting: Vec::new(), waiting_bytes: 0, has_spilled: false }
    }

    /// Adds a batch, which has a column of the right type for each field.
    pub fn push(&mut self, txn: &mut ShardTxn, columns: Vec<ArrayRef>) -> Result<()> {
        let batch = Batch::upserts(&self.table.schema, columns)?;
        if needs_row_checks(self.table, &batch)? {
            put_rows(txn, self.table, &self.take_waiting())?;
            return put_rows(txn, self.table, &[batch]);
        }
        self.waiting_bytes += batch.sizes()?.0 + 32 * batch.len();
        self.waiting.push(batch);
        if self.waiting_bytes >= self.tuning.sort_bytes() {
            put_files(txn, self.table, &self.take_waiting())?;
            self.has_spilled = true;
        }
        Ok(())
    }

    pub fn finish(self, txn: &mut ShardTxn) -> Result<()> {
        if self.has_spilled || self.waiting_bytes >= self.tuning.flush_bytes() / 64 {
            put_files(txn, self.table, &self.waiting)
        } else {
            put_rows(txn, self.table, &self.waiting)
        }
    }

    fn take_waiting(&mut self) -> Vec<Batch> {
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting)
    }
}

fn put_rows(txn: &mut ShardTxn, table: &Table, batches: &[Batch]) -> Result<()> {
    for batch in batches {
        for row in 0..batch.len() {
            let cells = batch.columns.iter().zip(&table.schema.fields);
            txn.put(
                table,
                cells.map(|(column, field)| value_at(column, row, &field.ty)).collect(),
            )?;
        }
    }
    Ok(())
}

fn put_files(txn: &mut ShardTxn, table: &Table, batches: &[Batch]) -> Result<()> {
    if batches.iter().all(|batch| batch.len() == 0) {
        return Ok(());
    }
    for batch in batches {
        for (position, counter) in counted_columns(table) {
            let keys = arrow::compute::cast(&batch.columns[position], &DataType::Int64)?;
            if let Some(greatest) = arrow::compute::max(keys.as_primitive::<Int64Type>()) {
                txn.count_key(counter, greatest);
            }
        }
    }
    txn.uncommitted.write_set_mut(table.storage).add_sorted(&txn.shard, table, batches)
}

/// Whether any row of `batch` may break a limit or `NOT NULL`, or hold a blob.
fn needs_row_checks(table: &Table, batch: &Batch) -> Result<bool> {
    if batch.keys.offsets().lengths().any(|length| length > MAX_KEY_BYTES) {
        return Ok(true);
    }
    let indexed = table.indexed();
    for (field, column) in table.schema.fields.iter().zip(&batch.columns) {
        if (!field.nullable && column.null_count() > 0) || has_required_child(&field.ty) {
            return Ok(true);
        }
        // Escaping can double an entry's bytes.
        let widest = indexed
            .iter()
            .filter(|fields| fields.contains(&field.id))
            .map(|fields| fields.len())
            .max();
        let limit = widest.map_or(BLOB_BYTES, |columns| MAX_KEY_BYTES / 4 / columns);
        let too_large = match column.data_type() {
            DataType::Utf8View => {
                column.as_string_view().lengths().any(|length| length as usize > limit)
            }
            DataType::Binary => {
                column.as_binary::<i32>().offsets().lengths().any(|length| length > limit)
            }
            _ if field.ty.is_scalar() || data_bytes(column)? <= limit => false,
            _ => (0..column.len())
                .map(|row| data_bytes(&column.slice(row, 1)))
                .any(|size| size.is_ok_and(|s| s > limit)),
        };
        if too_large {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a field at any depth inside `ty` is `NOT NULL`.
fn has_required_child(ty: &Type) -> bool {
    ty.children().iter().any(|child| !child.nullable || has_required_child(&child.ty))
}
