//! Rows on their way into a file, in the storage schema: the table's columns, all nullable, plus
//! whether each row is a tombstone and where its blobs are.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;

use super::blob;
use super::folder::Files;
use crate::catalog::key::{KeyKind, Keys};
use crate::catalog::row::Row;
use crate::catalog::{Schema, reconcile};
use crate::error::Result;
use crate::table::{BLOCK_BYTES, BLOCK_ROWS};
use crate::value::array::{build, value_at};
use crate::value::{Field, Value};

#[derive(Clone)]
pub(crate) struct Batch {
    pub keys: Keys,
    /// One for each field of the schema.
    pub columns: Vec<ArrayRef>,
    /// `None` stands for all false.
    pub tombstones: Option<BooleanArray>,
    /// `None` stands for all null.
    pub blobs: Option<BinaryArray>,
}

impl Batch {
    /// Upserts, with no value large enough to be a blob.
    pub fn upserts(schema: &Schema, columns: Vec<ArrayRef>) -> Result<Self> {
        let key: Vec<_> = schema.key.iter().map(|&i| (&columns[i], &schema.fields[i].ty)).collect();
        Ok(Self {
            keys: KeyKind::Primary.encode_columns(&key)?,
            columns,
            tombstones: None,
            blobs: None,
        })
    }

    pub fn decode(schema: &Schema, rows: &[Row<'_>]) -> Result<Self> {
        let all: Vec<_> = (0..schema.fields.len()).collect();
        Ok(Self {
            keys: Keys::from_iter_values(rows.iter().map(|row| row.key)),
            columns: decode_columns(schema, rows, &all)?,
            tombstones: Some(rows.iter().map(|row| Some(row.tombstone)).collect()),
            blobs: Some(rows.iter().map(|row| row.blobs).collect()),
        }
        .without_unused_extras())
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_tombstone(&self, row: usize) -> bool {
        self.tombstones.as_ref().is_some_and(|tombstones| tombstones.value(row))
    }

    /// The bytes that the rows take, and would take with their blobs in place.
    pub fn sizes(&self) -> Result<(usize, usize)> {
        let inline = self.columns.iter().map(|column| data_bytes(column)).sum::<Result<usize>>()?;
        let references = self.blobs.iter().flatten().flatten();
        let apart =
            references.map(|r| Ok(blob::size(&blob::references(r)?))).sum::<Result<usize>>()?;
        Ok((inline, inline + apart))
    }

    pub fn slice(&self, offset: usize, length: usize) -> Self {
        Self {
            keys: self.keys.slice(offset, length),
            columns: self.columns.iter().map(|column| column.slice(offset, length)).collect(),
            tombstones: self.tombstones.as_ref().map(|t| t.slice(offset, length)),
            blobs: self.blobs.as_ref().map(|b| b.slice(offset, length)),
        }
        .without_unused_extras()
    }

    /// The rows cut into pieces that each fit a block.
    pub fn into_blocks(self, blocks: &mut Vec<Self>) -> Result<()> {
        let rows = self.len();
        if rows == 1 || (rows <= BLOCK_ROWS && self.sizes()?.1 <= 2 * BLOCK_BYTES) {
            blocks.push(self);
            return Ok(());
        }
        let cut =
            if rows > BLOCK_ROWS { (rows / 2).next_multiple_of(BLOCK_ROWS) } else { rows / 2 };
        self.slice(0, cut).into_blocks(blocks)?;
        self.slice(cut, rows - cut).into_blocks(blocks)
    }

    /// The rows at `picks`, each a batch and a row in it. There must be at least one.
    pub fn gather(batches: &[Self], picks: &[(usize, usize)]) -> Result<Self> {
        let (first, start) = picks[0];
        if picks.iter().enumerate().all(|(i, &pick)| pick == (first, start + i)) {
            return Ok(batches[first].slice(start, picks.len()));
        }
        let gather = |part: &dyn Fn(&Self) -> ArrayRef| -> Result<ArrayRef> {
            let arrays: Vec<_> = batches.iter().map(part).collect();
            Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), picks)?)
        };
        let columns =
            (0..batches[0].columns.len()).map(|i| gather(&|batch| batch.columns[i].clone()));
        let extra = |i: usize, used: fn(&Self) -> bool| {
            batches.iter().any(used).then(|| gather(&|batch| batch.extras()[i].clone())).transpose()
        };
        Ok(Self {
            keys: gather(&|batch| Arc::new(batch.keys.clone()))?.as_binary().clone(),
            columns: columns.collect::<Result<_>>()?,
            tombstones: extra(0, |batch| batch.tombstones.is_some())?
                .map(|a| a.as_boolean().clone()),
            blobs: extra(1, |batch| batch.blobs.is_some())?.map(|a| a.as_binary().clone()),
        }
        .without_unused_extras())
    }

    /// The values of one row under `schema`, with its blobs read.
    pub fn values(&self, files: &Files, schema: &Schema, row: usize) -> Result<Vec<Value>> {
        let references = self.blobs.as_ref().filter(|references| references.is_valid(row));
        let value = |(column, field): (&ArrayRef, &Field)| {
            let apart =
                references.map(|all| blob::read(files, all.value(row), field)).transpose()?;
            Ok(apart.flatten().unwrap_or_else(|| value_at(column, row, &field.ty)))
        };
        self.columns.iter().zip(&schema.fields).map(value).collect()
    }

    /// Whether any row needs the `_tombstone` or the `_blobs` column.
    pub fn has_extras(&self) -> bool {
        self.tombstones.is_some() || self.blobs.is_some()
    }

    /// The `_tombstone` and `_blobs` columns.
    pub fn extras(&self) -> [ArrayRef; 2] {
        let none = || BooleanArray::new(arrow::buffer::BooleanBuffer::new_unset(self.len()), None);
        let blobs = self.blobs.clone().map(|blobs| Arc::new(blobs) as ArrayRef);
        [
            Arc::new(self.tombstones.clone().unwrap_or_else(none)),
            blobs.unwrap_or_else(|| new_null_array(&DataType::Binary, self.len())),
        ]
    }

    pub fn without_unused_extras(mut self) -> Self {
        self.tombstones.take_if(|tombstones| tombstones.true_count() == 0);
        self.blobs.take_if(|blobs| blobs.null_count() == blobs.len());
        self
    }

    /// The same rows under a later schema.
    pub fn reconcile(mut self, from: &Schema, to: &Schema) -> Result<Self> {
        if std::ptr::eq(from, to) {
            return Ok(self);
        }
        let column = |wanted: &Field| {
            let stored = from.position(wanted.id).map(|i| (&self.columns[i], &from.fields[i].ty));
            reconcile::column(stored, wanted, self.len())
        };
        self.columns = to.fields.iter().map(column).collect::<Result<_>>()?;
        self.blobs = self.blobs.map(|references| blob::retain(&references, to)).transpose()?;
        Ok(self.without_unused_extras())
    }
}

/// The columns at `positions` of `rows`, in one pass over them.
pub(crate) fn decode_columns(
    schema: &Schema,
    rows: &[Row<'_>],
    positions: &[usize],
) -> Result<Vec<ArrayRef>> {
    let mut values: Vec<Option<Vec<Value>>> =
        vec![None; positions.iter().max().map_or(0, |last| last + 1)];
    positions.iter().for_each(|&i| values[i] = Some(Vec::with_capacity(rows.len())));
    rows.iter().try_for_each(|row| row.spread(&schema.fields, &mut values))?;
    positions.iter().map(|&i| build(&schema.fields[i].ty, values[i].iter().flatten())).collect()
}

/// The bytes of the values in `array`, not of the buffers that it shares with others.
pub(crate) fn data_bytes(array: &dyn Array) -> Result<usize> {
    let within = |offsets: &[i32], items: &dyn Array| {
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        Ok(data_bytes(&items.slice(start, end - start))? + 4 * array.len())
    };
    match array.data_type() {
        DataType::Utf8View => {
            Ok(array.as_string_view().lengths().map(|length| 16 + length as usize).sum())
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|c| data_bytes(c)).sum(),
        DataType::List(_) => {
            within(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
        }
        DataType::Map(..) => within(array.as_map().offsets(), array.as_map().entries()),
        _ => Ok(array.to_data().get_slice_memory_size()?),
    }
}
