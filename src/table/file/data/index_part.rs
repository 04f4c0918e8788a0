//! The parts of ordered indexes that a data file has beside it.
//!
//! A part holds the file's index entries in order, each with its row's position. A stored part is
//! itself a data file, so it has the same checksums, key filter and cache.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;

use super::DataFile;
use crate::catalog::key::{Key, KeyKind, KeyRange, Keys};
use crate::error::Result;
use crate::proto;
use crate::table::file::folder::Files;
use crate::table::file::layout::Role;
use crate::value::{Field, Type};

/// Everything about `fields` that their entries depend on, so that a part is never taken for
/// another's: not after a column has become a decimal, nor after a rollback has freed its id.
/// For each field: its id, a byte for its encoding, and the entry of the rows older than it.
pub(crate) fn signature(fields: &[Field]) -> Key {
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
pub(crate) struct OrderedPart {
    pub signature: Key,
    pub entries: Entries,
}

#[derive(Clone)]
pub(crate) enum Entries {
    Stored(Arc<DataFile>),
    /// In row order, and the positions in entry order.
    InMemory(Arc<(Keys, Vec<u32>)>),
}

impl OrderedPart {
    pub fn stored(files: &Arc<Files>, part: &proto::IndexPart) -> Self {
        let file =
            DataFile::describe(files, &part.file.clone().unwrap_or_default(), Role::IndexPart);
        Self { signature: Key::from_slice(&part.signature), entries: Entries::Stored(file) }
    }

    pub fn encode(&self) -> Option<proto::IndexPart> {
        let Entries::Stored(file) = &self.entries else { return None };
        Some(proto::IndexPart { signature: self.signature.to_vec(), file: Some(file.encode()) })
    }
}

impl Entries {
    pub fn search(&self, range: &KeyRange, limit: usize) -> Result<Vec<u32>> {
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
