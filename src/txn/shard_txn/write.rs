//! Writing rows in a transaction, with the checks that need only the row itself.

use std::sync::Arc;

use super::ShardTxn;
use super::constraints::too_long_in;
use super::counters::counted_columns;
use crate::catalog::Table;
use crate::catalog::key::{Key, KeyKind, MAX_KEY_BYTES};
use crate::catalog::row::{Row, size_of_value};
use crate::error::{Error, Result};
use crate::table::{BLOB_BYTES, FileRef, encode_row, index_entry};
use crate::value::{Field, Value};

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
    if field.ty.is_scalar() && !value.is_null() {
        return Ok(());
    }
    first_null(field, value).map_or(Ok(()), |path| {
        Err(Error::not_null_violation(format!(
            "NULL in column \"{path}\" of \"{}\" violates NOT NULL",
            table.name
        ))
        .in_table(&table.name))
    })
}

impl ShardTxn {
    /// Upserts `row`, which has a value of the right type for each field.
    pub fn put(&mut self, table: &Table, row: Vec<Value>) -> Result<()> {
        let mut encoded = Vec::with_capacity(128);
        let _blobs = self.encode(table, row, &mut encoded)?;
        self.put_encoded(table, &encoded)
    }

    pub fn put_encoded(&mut self, table: &Table, rows: &[u8]) -> Result<()> {
        let own = Arc::make_mut(&mut self.uncommitted).write_set_mut(table.storage);
        own.append(&self.shard, table, rows)
    }

    /// Checks `row` and appends it to `out`. The result keeps its blobs from clean-up.
    pub fn encode(
        &mut self,
        table: &Table,
        mut row: Vec<Value>,
        out: &mut Vec<u8>,
    ) -> Result<Vec<FileRef>> {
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
            return encode_row(self.shard.files(), &table.schema, (&key, None), &mut row, out);
        }
        self.shard.claim()?;
        let stack = self.stack(table);
        encode_row(self.shard.files(), &table.schema, (&key, stack.find(&key)?), &mut row, out)
    }

    /// Writes a tombstone. `key` has the key's values, in the key's order.
    pub fn delete(&mut self, table: &Table, key: &[Value]) -> Result<()> {
        let mut row = vec![Value::Null; table.schema.fields.len()];
        table.schema.key.iter().zip(key).for_each(|(&i, value)| row[i] = value.clone());
        let mut encoded = Vec::with_capacity(64);
        Row::encode(&KeyKind::Primary.encode(key), true, None, &row, &mut encoded);
        self.put_encoded(table, &encoded)
    }
}
