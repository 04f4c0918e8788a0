//! Writing many rows that arrive as columns.
//!
//! Enough of them are sorted straight into files, with no memtable and no log. A few, and any that
//! need a closer look, are written row by row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use super::ShardTxn;
use super::constraints::duplicate;
use super::counters::counted_columns;
use crate::catalog::Table;
use crate::catalog::key::MAX_KEY_BYTES;
use crate::error::{Error, Result};
use crate::interrupt::Pace;
use crate::shard::Tuning;
use crate::table::merge::key_order;
use crate::table::{BLOB_BYTES, Batch, data_bytes};
use crate::value::array::{repeat, value_at};
use crate::value::{Field, Type, Value};

/// What becomes of a row whose key is that of a live row, or of another that is being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnKey {
    Replace,
    Fail,
}

pub(crate) struct BulkWrite<'a> {
    table: &'a Table,
    on_key: OnKey,
    tuning: Tuning,
    waiting: Vec<Batch>,
    waiting_bytes: usize,
    has_files: bool,
}

impl<'a> BulkWrite<'a> {
    pub fn new(txn: &ShardTxn, table: &'a Table, on_key: OnKey) -> Self {
        let tuning = txn.shard.tuning();
        Self { table, on_key, tuning, waiting: Vec::new(), waiting_bytes: 0, has_files: false }
    }

    /// Adds rows to write. There is a column of the right type for each field.
    pub fn push(&mut self, txn: &mut ShardTxn, columns: Vec<ArrayRef>) -> Result<()> {
        let batch = Batch::upserts(&self.table.schema, columns)?;
        if needs_row_checks(self.table, &batch)? {
            self.waiting_bytes = 0;
            let mut batches = std::mem::take(&mut self.waiting);
            batches.push(batch);
            return self.put_rows(txn, &batches);
        }
        self.add(txn, batch)
    }

    /// Adds rows to delete, by a column for each field of the key.
    pub fn push_deletes(&mut self, txn: &mut ShardTxn, key: &[ArrayRef]) -> Result<()> {
        let (schema, rows) = (&self.table.schema, key[0].len());
        let column = |(position, field): (usize, &Field)| match schema
            .key
            .iter()
            .position(|&part| part == position)
        {
            Some(part) => Ok(key[part].clone()),
            None => repeat(&field.ty, &Value::Null, rows),
        };
        let columns = schema.fields.iter().enumerate().map(column).collect::<Result<_>>()?;
        let tombstones = Some(vec![true; rows].into());
        self.add(txn, Batch { tombstones, ..Batch::upserts(schema, columns)? })
    }

    fn add(&mut self, txn: &mut ShardTxn, batch: Batch) -> Result<()> {
        if batch.len() == 0 {
            return Ok(());
        }
        self.waiting_bytes += batch.sizes()?.0 + 32 * batch.len();
        self.waiting.push(batch);
        if self.waiting_bytes >= self.tuning.sort_bytes() { self.flush(txn) } else { Ok(()) }
    }

    /// Writes the rows that wait. It must be called after the last has been added.
    pub fn flush(&mut self, txn: &mut ShardTxn) -> Result<()> {
        let (batches, bytes) =
            (std::mem::take(&mut self.waiting), std::mem::take(&mut self.waiting_bytes));
        // Once there are files, later rows go to files too. A memtable on top of them would make the
        // commit merge, and so rewrite, them all.
        self.has_files |= bytes > self.tuning.flush_bytes() / 64;
        if self.has_files && !batches.is_empty() {
            self.put_files(txn, &batches)
        } else {
            self.put_rows(txn, &batches)
        }
    }

    fn key_values(&self, batch: &Batch, row: usize) -> Vec<Value> {
        let schema = &self.table.schema;
        schema.key.iter().map(|&i| value_at(&batch.columns[i], row, &schema.fields[i].ty)).collect()
    }

    fn duplicate_key(&self, batch: &Batch, row: usize) -> Error {
        let table = self.table;
        duplicate(table, &table.key_name, &table.schema.key_ids(), &self.key_values(batch, row))
    }

    fn put_rows(&self, txn: &mut ShardTxn, batches: &[Batch]) -> Result<()> {
        let (table, schema) = (self.table, &self.table.schema);
        for (batch, row) in batches.iter().flat_map(|b| (0..b.len()).map(move |row| (b, row))) {
            if batch.is_tombstone(row) {
                txn.delete(table, &self.key_values(batch, row))?;
                continue;
            }
            // A null key is reported when the row is stored.
            if self.on_key == OnKey::Fail
                && schema.key.iter().all(|&i| batch.columns[i].is_valid(row))
                && txn.stack(table).find(batch.keys.value(row))?.is_some()
            {
                return Err(self.duplicate_key(batch, row));
            }
            let cells = batch.columns.iter().zip(&schema.fields);
            txn.put(
                table,
                cells.map(|(column, field)| value_at(column, row, &field.ty)).collect(),
            )?;
        }
        Ok(())
    }

    fn put_files(&self, txn: &mut ShardTxn, batches: &[Batch]) -> Result<()> {
        let (table, order) = (self.table, key_order(batches));
        if self.on_key == OnKey::Fail {
            self.require_new_keys(txn, batches, &order)?;
        }
        for batch in batches.iter().filter(|batch| batch.tombstones.is_none()) {
            for (position, counter) in counted_columns(table) {
                let keys = arrow::compute::cast(&batch.columns[position], &DataType::Int64)?;
                if let Some(greatest) = arrow::compute::max(keys.as_primitive::<Int64Type>()) {
                    txn.count_key(counter, greatest);
                }
            }
        }
        let own = Arc::make_mut(&mut txn.uncommitted).write_set_mut(table.storage);
        own.add_sorted(&txn.shard, table, batches, &order)
    }

    /// `order` has one row for each key of `batches`.
    fn require_new_keys(
        &self,
        txn: &ShardTxn,
        batches: &[Batch],
        order: &[(u32, u32)],
    ) -> Result<()> {
        let (mut stack, mut pace) = (txn.stack(self.table), Pace::default());
        stack.layers.retain(|layer| layer.rows() > 0);
        let mut is_new: Vec<_> = batches.iter().map(|batch| vec![false; batch.len()]).collect();
        for (batch, row) in order.iter().map(|&(batch, row)| (batch as usize, row as usize)) {
            pace.step(stack.layers.len())?;
            is_new[batch][row] = stack.find(batches[batch].keys.value(row))?.is_none();
        }
        let mut all = batches.iter().zip(is_new);
        match all.find_map(|(batch, is_new)| Some((batch, is_new.iter().position(|new| !new)?))) {
            Some((batch, row)) => Err(self.duplicate_key(batch, row)),
            None => Ok(()),
        }
    }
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
