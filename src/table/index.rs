//! An ordered index's part for one data file: its entries, sorted, each with its row's position.
//!
//! A part is itself a data file, so it has the same checksums, key filter and cache. It is written
//! with its file. For a file that is older than the index, the first search builds the part in
//! memory, and background work stores one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::datatypes::Int32Type;

use super::BLOCK_ROWS;
use super::file::DataFile;
use super::files::Files;
use super::layer::Piece;
use super::rows::{Batch, data_bytes};
use super::writer::FileWriter;
use crate::catalog::Schema;
use crate::catalog::key::{Key, KeyKind, KeyRange, Keys};
use crate::error::{Error, Result};
use crate::proto;
use crate::value::{Field, FieldId, Type, Value};

/// The entry of a row in the index on the columns at `positions`.
pub(crate) fn index_entry(row: &[Value], positions: &[usize]) -> Key {
    KeyKind::Entry.encode(positions.iter().map(|&i| &row[i]))
}

/// Everything about `fields` that their entries depend on, so that a part is never taken for
/// another's: not after a column has become a decimal, nor after a rollback has freed its id.
/// For each field: its id, a byte for its encoding, and the entry of the rows older than it.
pub(super) fn signature(fields: &[Field]) -> Key {
    let mut signature = Key::new();
    for field in fields {
        signature.extend(field.id.0.to_le_bytes());
        signature.push(match field.ty.base() {
            Type::Real | Type::Double => 1,
            Type::Decimal { scale, .. } => 2 + scale,
            _ => 0,
        });
        KeyKind::Entry.push(&field.initial, &mut signature);
    }
    signature
}

#[derive(Clone)]
pub(super) struct Part {
    signature: Key,
    entries: Entries,
}

#[derive(Clone)]
enum Entries {
    Stored(Arc<DataFile>),
    /// In row order, and the positions in entry order.
    InMemory(Arc<(Keys, Vec<u32>)>),
}

impl Part {
    pub fn stored(files: &Arc<Files>, part: &proto::IndexPart) -> Self {
        let file = DataFile::describe(files, &part.file.clone().unwrap_or_default(), true);
        Self { signature: Key::from_slice(&part.signature), entries: Entries::Stored(file) }
    }

    pub fn encode(&self) -> Option<proto::IndexPart> {
        let Entries::Stored(file) = &self.entries else { return None };
        Some(proto::IndexPart { signature: self.signature.to_vec(), file: Some(file.encode()) })
    }
}

impl Entries {
    fn search(&self, range: &KeyRange, limit: usize) -> Result<Vec<u32>> {
        match self {
            Entries::InMemory(part) => {
                let (entries, order) = &**part;
                let first =
                    order.partition_point(|&p| entries.value(p as usize) < &range.start[..]);
                let hits = order[first..]
                    .iter()
                    .take_while(|&&p| range.reaches(entries.value(p as usize)));
                Ok(hits.take(limit).copied().collect())
            }
            Entries::Stored(file) => {
                let mut positions = Vec::new();
                file.visit_range(range, |_, at| {
                    let (block, row) = file.layout()?.place(at);
                    positions
                        .push(file.columns(block, &[1])?[0].as_primitive::<Int32Type>().value(row)
                            as u32);
                    Ok(positions.len() < limit)
                })?;
                Ok(positions)
            }
        }
    }
}

pub(super) struct PartBuilder {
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

    pub fn finish(self, files: &Arc<Files>, store: bool) -> Result<Part> {
        let blocks: Vec<_> = self.entries.iter().map(|entries| entries as &dyn Array).collect();
        let entries: Keys = arrow::compute::concat(&blocks)?.as_binary().clone();
        let order = arrow::compute::sort_to_indices(&entries, None, None)?;
        let signature = signature(&self.fields);
        if !store {
            return Ok(Part {
                signature,
                entries: Entries::InMemory(Arc::new((entries, order.values().to_vec()))),
            });
        }
        let mut writer = FileWriter::new(files, &part_schema(), false)?;
        for start in (0..order.len()).step_by(BLOCK_ROWS) {
            let order = order.slice(start, BLOCK_ROWS.min(order.len() - start));
            let sorted = arrow::compute::take(&entries, &order, None)?;
            let positions: Int32Array = order.unary(|position| position as i32);
            let (keys, columns) = (sorted.as_binary().clone(), vec![sorted, Arc::new(positions)]);
            writer.write(&Batch { keys, columns, tombstones: None, blobs: None })?;
        }
        Ok(Part { signature, entries: Entries::Stored(writer.finish(files.reserve()?, true)?) })
    }
}

fn part_schema() -> Schema {
    let field = |id, name, ty| Field { id: FieldId(id), ..Field::new(name, ty) };
    let fields = vec![field(1, "entry", Type::Bytes), field(2, "position", Type::Integer)];
    Schema { version: 0, fields, key: vec![0], next_field: 3 }
}

/// Up to `limit` positions in `file`, dead ones too, whose entries in the index on `fields` are in `range`.
pub(super) fn search(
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
            let part = PartBuilder::read(file, fields)?.finish(file.files(), false)?;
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
    let part = PartBuilder::read(file, fields)?.finish(file.files(), true)?;
    let mut parts = file.parts.lock();
    parts.retain(|other| other.signature != part.signature);
    parts.push(part);
    Ok(())
}

impl DataFile {
    /// Whether it has a part of any index.
    pub fn has_parts(&self) -> bool {
        !(self.parts.lock().is_empty() && self.search_parts.lock().is_empty())
    }

    pub fn has_stored_part(&self, fields: &[Field]) -> bool {
        let signature = signature(fields);
        self.parts
            .lock()
            .iter()
            .any(|part| part.signature == signature && matches!(part.entries, Entries::Stored(_)))
    }

    /// Forgets the parts of indexes other than `wanted`. Says whether there were any.
    pub fn retain_parts(&self, wanted: &[Vec<Field>]) -> bool {
        let mut parts = self.parts.lock();
        let before = parts.len();
        parts.retain(|part| wanted.iter().any(|fields| signature(fields) == part.signature));
        parts.len() < before
    }
}
