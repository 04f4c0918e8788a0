//! Building and searching an ordered index's part for one data file.
//!
//! A part is written with its file. For a file that is older than the index, the first search
//! builds the part in memory, and background work stores one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt32Array};

use crate::catalog::Schema;
use crate::catalog::key::{Key, KeyKind, KeyRange, Keys};
use crate::error::{Error, Result};
use crate::table::BLOCK_ROWS;
use crate::table::file::{
    Batch, DataFile, Entries, FileWriter, Files, OrderedPart, Role, data_bytes, signature,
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

    /// The entries in row order, and the positions in entry order.
    fn sort(&self) -> Result<(Keys, UInt32Array)> {
        let blocks: Vec<_> = self.entries.iter().map(|entries| entries as &dyn Array).collect();
        let entries: Keys = arrow::compute::concat(&blocks)?.as_binary().clone();
        let order = arrow::compute::sort_to_indices(&entries, None, None)?;
        Ok((entries, order))
    }

    fn keep_in_memory(self) -> Result<OrderedPart> {
        let (entries, order) = self.sort()?;
        let entries = Entries::InMemory(Arc::new((entries, order.values().to_vec())));
        Ok(OrderedPart { signature: signature(&self.fields), entries })
    }

    pub fn store(self, files: &Arc<Files>) -> Result<OrderedPart> {
        let (entries, order) = self.sort()?;
        let signature = signature(&self.fields);
        let mut writer = FileWriter::new(files, &part_schema(), false)?;
        for start in (0..order.len()).step_by(BLOCK_ROWS) {
            let order = order.slice(start, BLOCK_ROWS.min(order.len() - start));
            let sorted = arrow::compute::take(&entries, &order, None)?;
            let positions: Int32Array = order.unary(|position| position as i32);
            let (keys, columns) = (sorted.as_binary().clone(), vec![sorted, Arc::new(positions)]);
            writer.write(&Batch { keys, columns, tombstones: None, blobs: None })?;
        }
        Ok(OrderedPart {
            signature,
            entries: Entries::Stored(writer.finish(files.reserve()?, Role::IndexPart)?),
        })
    }
}

fn part_schema() -> Schema {
    let field = |id, name, ty| Field { id: FieldId(id), ..Field::new(name, ty) };
    let fields = vec![field(1, "entry", Type::Bytes), field(2, "position", Type::Integer)];
    Schema { version: 0, fields, key: vec![0], next_field: 3 }
}

/// Up to `limit` positions in `file`, dead ones too, whose entries in the index on `fields` are in `range`.
pub(crate) fn search_file(
    file: &Arc<DataFile>,
    fields: &[Field],
    range: &KeyRange,
    limit: usize,
) -> Result<Vec<u32>> {
    let signature = signature(fields);
    let known = file
        .parts
        .lock()
        .iter()
        .find(|part| part.signature == signature)
        .map(|part| part.entries.clone());
    let entries = match known {
        Some(entries) => entries,
        None => {
            let part = PartBuilder::read(file, fields)?.keep_in_memory()?;
            file.parts.lock().push(part.clone());
            part.entries
        }
    };
    let positions = entries.search(range, limit)?;
    match positions.iter().all(|&position| position < file.info.rows) {
        true => Ok(positions),
        false => Err(Error::corrupt(file.path(), "an index part points past its end")),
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
