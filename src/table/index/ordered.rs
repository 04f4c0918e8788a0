//! Building an ordered index's part for one data file.
//!
//! A part is written with its file. For a file that is older than the index, the first cursor
//! builds the part in memory, and background work stores one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt32Array};

use crate::catalog::Schema;
use crate::catalog::key::{Key, KeyKind, Keys, compare};
use crate::error::Result;
use crate::table::BLOCK_ROWS;
use crate::table::file::{
    Batch, DataFile, Entries, FileWriter, Files, OrderedPart, Role, Ties, data_bytes, signature,
};
use crate::table::layer::Piece;
use crate::value::{Field, FieldId, Type, Value};

/// The entry of a row in the index on the columns at `positions`.
pub(crate) fn index_entry(row: &[Value], positions: &[usize]) -> Key {
    KeyKind::Entry.encode(positions.iter().map(|&i| &row[i]))
}

pub(crate) struct PartBuilder {
    pub fields: Vec<Field>,
    entries: Vec<Keys>,
    bytes: usize,
}

impl PartBuilder {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { fields, entries: Vec::new(), bytes: 0 }
    }

    /// Takes the indexed columns of the file's next block.
    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let typed: Vec<_> = columns.iter().zip(self.fields.iter().map(|field| &field.ty)).collect();
        let entries = KeyKind::Entry.encode_columns(&typed)?;
        self.bytes += data_bytes(&entries)?;
        self.entries.push(entries);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn read(file: &Arc<DataFile>, fields: &[Field]) -> Result<Self> {
        let (mut builder, piece) = (Self::new(fields.to_vec()), Piece::File(file.clone()));
        for (block, rows) in piece.blocks()?.into_iter().enumerate() {
            builder.add(&piece.read(block, rows.len(), &fields.iter().collect::<Vec<_>>())?)?;
        }
        Ok(builder)
    }

    /// The entries in row order, and the positions in entry order. Those of equal entries ascend.
    fn sort(&self) -> Result<(Keys, Vec<u32>)> {
        let blocks: Vec<_> = self.entries.iter().map(|entries| entries as &dyn Array).collect();
        let entries: Keys = arrow::compute::concat(&blocks)?.as_binary().clone();
        let mut order = arrow::compute::sort_to_indices(&entries, None, None)?.values().to_vec();
        order
            .chunk_by_mut(|&a, &b| entries.value(a as usize) == entries.value(b as usize))
            .for_each(<[u32]>::sort_unstable);
        Ok((entries, order))
    }

    fn keep_in_memory(self) -> Result<Arc<OrderedPart>> {
        let (entries, order) = self.sort()?;
        Ok(OrderedPart::new(signature(&self.fields), Entries::InMemory(entries, order)))
    }

    pub fn store(self, files: &Arc<Files>) -> Result<Arc<OrderedPart>> {
        let (entries, order) = self.sort()?;
        let order = UInt32Array::from(order);
        let block = |start: usize| -> Result<Batch> {
            let order = order.slice(start, BLOCK_ROWS.min(order.len() - start));
            let sorted = arrow::compute::take(&entries, &order, None)?;
            let positions: Int32Array = order.unary(|position| position as i32);
            let (keys, columns) = (sorted.as_binary().clone(), vec![sorted, Arc::new(positions)]);
            Ok(Batch { keys, columns, tombstones: None, blobs: None })
        };
        let first = block(0)?;
        let mut writer = FileWriter::new(files, &part_schema(), &first)?;
        writer.write(&first)?;
        for start in (BLOCK_ROWS..order.len()).step_by(BLOCK_ROWS) {
            writer.write(&block(start)?)?;
        }
        let file = writer.finish(files.reserve()?, Role::IndexPart)?;
        Ok(OrderedPart::new(signature(&self.fields), Entries::Stored(file, Ties::ByPosition)))
    }
}

fn part_schema() -> Schema {
    let field = |id, name, ty| Field { id: FieldId(id), ..Field::new(name, ty) };
    let fields = vec![field(1, "entry", Type::Bytes), field(2, "position", Type::Integer)];
    Schema { version: 0, fields, key: vec![0], next_field: 3, hidden: 0 }
}

/// An index as a search uses it, in one file after another.
pub(crate) struct OrderedIndex<'a> {
    fields: &'a [Field],
    signature: Key,
}

impl<'a> OrderedIndex<'a> {
    pub fn on(fields: &'a [Field]) -> Self {
        Self { fields, signature: signature(fields) }
    }

    /// Its part of `file`, which is built in memory if there is none.
    pub fn part_of(&self, file: &Arc<DataFile>) -> Result<Arc<OrderedPart>> {
        let among = |parts: &[Arc<OrderedPart>]| {
            parts.iter().find(|part| compare(&part.signature, &self.signature).is_eq()).cloned()
        };
        if let Some(part) = among(&file.parts.lock()) {
            return Ok(part);
        }
        let built = PartBuilder::read(file, self.fields)?.keep_in_memory()?;
        let mut parts = file.parts.lock();
        Ok(among(&parts).unwrap_or_else(|| {
            parts.push(built.clone());
            built
        }))
    }
}

/// Stores the part of `file` for the index on `fields`.
pub(crate) fn store_part(file: &Arc<DataFile>, fields: &[Field]) -> Result<()> {
    let part = PartBuilder::read(file, fields)?.store(file.files())?;
    let mut parts = file.parts.lock();
    parts.retain(|other| other.signature != part.signature);
    parts.push(part);
    Ok(())
}
