//! Writing rows in a transaction, with the checks that need only the row itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use super::constraints::too_long_in;
use super::{Txn, WriteSet};
use crate::catalog::key::{Key, KeyKind, MAX_KEY_BYTES};
use crate::catalog::row::{Row, size_of_value};
use crate::catalog::{DefaultSource, ObjectId, Sequence, Table};
use crate::error::{Error, Result};
use crate::shard::Shard;
use crate::table::{BLOB_BYTES, Batch, data_bytes, encode_row, index_entry};
use crate::value::array::value_at;
use crate::value::{Field, Type, Value};

/// The key of a whole row.
pub(crate) fn key_of(table: &Table, row: &[Value]) -> Key {
    KeyKind::Primary.encode(table.schema.key.iter().map(|&i| &row[i]))
}

/// Checks `NOT NULL` on `field` and on every field inside it.
pub(crate) fn check_not_null(table: &Table, field: &Field, value: &Value) -> Result<()> {
    fn first_null(field: &Field, value: &Value) -> Option<String> {
        let inside = match (value, field.ty.children()) {
            (Value::Null, _) => return (!field.nullable).then(|| field.name.clone()),
            (Value::List(items), [element]) => {
                items.iter().find_map(|item| first_null(element, item))
            }
            (Value::Map(pairs), [_, item]) => {
                pairs.iter().find_map(|pair| first_null(item, &pair.1))
            }
            (Value::Struct(values), fields) => {
                fields.iter().zip(values).find_map(|(f, v)| first_null(f, &v.1))
            }
            _ => None,
        };
        inside.map(|path| format!("{}.{path}", field.name))
    }
    first_null(field, value).map_or(Ok(()), |path| {
        Err(Error::not_null_violation(format!(
            "NULL in column \"{path}\" of \"{}\" violates NOT NULL",
            table.name
        ))
        .in_table(&table.name))
    })
}

fn has_required_child(ty: &Type) -> bool {
    ty.children().iter().any(|child| !child.nullable || has_required_child(&child.ty))
}

/// The key columns whose values raise a counter, so that no generated key ever meets them.
fn counted_columns(table: &Table) -> impl Iterator<Item = (usize, ObjectId)> {
    let own = table.schema.lone_integer_key().map(|position| (position, table.id));
    let sequences = table.schema.key.iter().filter_map(|&i| {
        match table.defaults.get(&table.schema.fields[i].id)?.source {
            DefaultSource::Sequence(id) if table.schema.fields[i].ty.is_integer() => Some((i, id)),
            _ => None,
        }
    });
    own.into_iter().chain(sequences)
}

impl Txn {
    fn private_mut(&mut self, table: &Table) -> (&mut WriteSet, &Arc<Shard>) {
        let writes = &mut self.work.writes;
        let at =
            writes.iter().position(|(storage, _)| *storage == table.storage).unwrap_or_else(|| {
                writes.push((table.storage, WriteSet::default()));
                writes.len() - 1
            });
        (&mut writes[at].1, &self.shard)
    }

    /// Upserts `row`, which has a value of the right type for each field.
    pub fn put(&mut self, table: &Table, row: Vec<Value>) -> Result<()> {
        let mut encoded = Vec::with_capacity(128);
        let _blobs = self.encode(table, row, &mut encoded)?;
        self.put_encoded(table, &encoded)
    }

    pub fn put_encoded(&mut self, table: &Table, rows: &[u8]) -> Result<()> {
        let (private, shard) = self.private_mut(table);
        private.append(shard, table, rows)
    }

    /// Checks `row` and appends it to `out`. The result holds its blobs.
    pub fn encode(
        &mut self,
        table: &Table,
        mut row: Vec<Value>,
        out: &mut Vec<u8>,
    ) -> Result<Vec<crate::table::FileRef>> {
        table
            .schema
            .fields
            .iter()
            .zip(&row)
            .try_for_each(|(field, value)| check_not_null(table, field, value))?;
        let key = key_of(table, &row);
        if key.len() > MAX_KEY_BYTES {
            let values = table.schema.key.iter().map(|&i| &row[i]);
            return Err(too_long_in(table, table.schema.key_fields(), values));
        }
        let is_large = row.iter().map(size_of_value).sum::<usize>() > MAX_KEY_BYTES / 4;
        if is_large {
            for fields in table.indexed() {
                let positions = table.positions(fields)?;
                if index_entry(&row, &positions).len() > MAX_KEY_BYTES {
                    let values = positions.iter().map(|&i| &row[i]);
                    return Err(too_long_in(table, &table.fields(fields)?, values));
                }
            }
        }
        for (position, counter) in counted_columns(table) {
            if let Value::Integer(value) = row[position] {
                self.count_key(counter, value);
            }
        }
        if !(is_large && row.iter().any(|value| size_of_value(value) > BLOB_BYTES)) {
            return encode_row(&self.shard.files, &table.schema, (&key, None), &mut row, out);
        }
        self.claim()?;
        let view = self.stack(table);
        encode_row(&self.shard.files, &table.schema, (&key, view.find(&key)?), &mut row, out)
    }

    /// Writes a tombstone. `key` has the key's values, in the key's order.
    pub fn delete(&mut self, table: &Table, key: &[Value]) -> Result<()> {
        let mut row = vec![Value::Null; table.schema.fields.len()];
        table.schema.key.iter().zip(key).for_each(|(&i, value)| row[i] = value.clone());
        let mut encoded = Vec::with_capacity(64);
        Row::encode(&KeyKind::Primary.encode(key), true, None, &row, &mut encoded);
        self.put_encoded(table, &encoded)
    }

    /// Upserts many rows, given as batches with a column of the right type for each field.
    /// Enough of them are sorted straight into files, with no memtable and no log.
    pub fn put_batches(
        &mut self,
        table: &Table,
        next: &mut dyn FnMut(&mut Self) -> Result<Option<Vec<ArrayRef>>>,
    ) -> Result<()> {
        if table.sharding.is_some() && self.shard.membership.is_none() {
            return self.spread_batches(table, next);
        }
        let tuning = self.shard.tuning();
        let (mut waiting, mut bytes, mut spilled) = (Vec::new(), 0, false);
        while let Some(columns) = next(self)? {
            let batch = Batch::upserts(&table.schema, columns)?;
            if needs_row_checks(table, &batch)? {
                self.put_sorted(table, &std::mem::take(&mut waiting), false)?;
                self.put_sorted(table, &[batch], false)?;
                bytes = 0;
                continue;
            }
            bytes += batch.sizes()?.0 + 32 * batch.len();
            waiting.push(batch);
            if bytes >= tuning.sort_bytes() {
                self.put_sorted(table, &std::mem::take(&mut waiting), true)?;
                (bytes, spilled) = (0, true);
            }
        }
        self.put_sorted(table, &waiting, spilled || bytes >= tuning.flush_bytes() / 64)
    }

    fn put_sorted(&mut self, table: &Table, batches: &[Batch], as_files: bool) -> Result<()> {
        if !as_files || batches.iter().all(|batch| batch.len() == 0) {
            let rows =
                batches.iter().flat_map(|batch| (0..batch.len()).map(move |row| (batch, row)));
            for (batch, row) in rows {
                let values = batch.columns.iter().zip(&table.schema.fields);
                self.put(
                    table,
                    values.map(|(column, field)| value_at(column, row, &field.ty)).collect(),
                )?;
            }
            return Ok(());
        }
        for (batch, (position, counter)) in
            batches.iter().flat_map(|b| counted_columns(table).map(move |c| (b, c)))
        {
            let keys = arrow::compute::cast(&batch.columns[position], &DataType::Int64)?;
            arrow::compute::max(keys.as_primitive::<Int64Type>())
                .into_iter()
                .for_each(|max| self.count_key(counter, max));
        }
        self.claim()?;
        let (private, shard) = self.private_mut(table);
        private.add_sorted(shard, table, batches)
    }

    /// Has the commit log `counter`, raised to at least `key`, even if it writes no row.
    pub fn note_key(&mut self, counter: ObjectId, key: i64) {
        self.work.moved_counter = true;
        self.count_key(counter, key);
    }

    fn count_key(&mut self, counter: ObjectId, key: i64) {
        // Keys that a falling sequence gave must not push it back up.
        let falls = matches!(self.work.catalog.get(counter), Some(crate::catalog::Object::Sequence(s)) if s.increment < 0);
        let key = if falls { i64::MIN } else { key };
        match self.work.counters.iter_mut().find(|(id, _)| *id == counter) {
            Some((_, greatest)) => *greatest = key.max(*greatest),
            None => self.work.counters.push((counter, key)),
        }
    }

    fn greatest_key(&self, counter: ObjectId) -> Option<i64> {
        self.work
            .counters
            .iter()
            .find(|(id, _)| *id == counter)
            .map(|(_, key)| *key)
            .filter(|&key| key > i64::MIN)
    }

    /// A key above every one that `table`, whose key is one integer, has ever held.
    pub fn next_key(&mut self, table: &Table) -> Result<i64> {
        table.require_unsharded("generated keys; give the key a value")?;
        let own = self.greatest_key(table.id);
        self.claim()?;
        self.shard.update_counter(table.id, |last| {
            let next = last.max(own).unwrap_or(0).max(0).checked_add(1);
            next.ok_or_else(|| Error::limit(format!("\"{}\" has no greater key left", table.name)))
        })
    }

    /// The next value of `sequence`, as the default of a column of `table`.
    pub fn next_value(
        &mut self,
        sequence: &Arc<Sequence>,
        table: &Table,
        position: usize,
    ) -> Result<i64> {
        self.claim()?;
        let stored = (table.schema.lone_integer_key() == Some(position))
            .then(|| self.shard.counters.get(table.id));
        let floor =
            self.greatest_key(sequence.id).max(stored.flatten()).filter(|_| sequence.increment > 0);
        let value =
            self.shard.update_counter(sequence.id, |last| sequence.after(last.max(floor)))?;
        self.count_key(sequence.id, i64::MIN);
        Ok(value)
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
