//! The parts of ordered indexes that a data file has beside it.
//!
//! A part holds the file's index entries in order, each with its row's position. Equal entries are
//! in the order of their positions, and so of their keys. A stored part is itself a data file, so
//! it has the same checksums, key filter and cache.

use std::ops::Range;
use std::sync::Arc;

use super::DataFile;
use super::dead_stretches::DeadStretches;
use super::rows::{ColumnSlice, KeyReader};
use crate::catalog::key::{Direction, Key, KeyKind, KeyRange, Keys, compare};
use crate::error::Result;
use crate::proto;
use crate::table::file::folder::Files;
use crate::table::file::layout::Role;
use crate::value::{Field, Type, Value};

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

pub(crate) struct OrderedPart {
    pub signature: Key,
    entries: Entries,
    dead_stretches: DeadStretches,
}

pub(crate) enum Entries {
    Stored(Arc<DataFile>, Ties),
    /// The entries in row order, and the positions in entry order.
    InMemory(Keys, Vec<u32>),
}

/// How a stored part orders equal entries.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ties {
    ByPosition,
    /// As Silt 0.1 wrote them. A reader sorts each group that it meets.
    Unordered,
}

impl OrderedPart {
    pub fn new(signature: Key, entries: Entries) -> Arc<Self> {
        Arc::new(Self { signature, entries, dead_stretches: DeadStretches::default() })
    }

    pub fn stored(files: &Arc<Files>, part: &proto::IndexPart) -> Arc<Self> {
        let file =
            DataFile::describe(files, &part.file.clone().unwrap_or_default(), Role::IndexPart);
        let ties = if part.ties_by_position { Ties::ByPosition } else { Ties::Unordered };
        Self::new(Key::from_slice(&part.signature), Entries::Stored(file, ties))
    }

    pub fn encode(&self) -> Option<proto::IndexPart> {
        let Entries::Stored(file, ties) = &self.entries else { return None };
        Some(proto::IndexPart {
            signature: self.signature.to_vec(),
            file: Some(file.encode()),
            ties_by_position: *ties == Ties::ByPosition,
        })
    }
}

/// Reads a part's entries and positions by *rank*, which is their place in its order.
pub(crate) struct PartReader {
    part: Arc<OrderedPart>,
    entries: KeyReader,
    positions: [Option<ColumnSlice>; 1],
    /// For [`Ties::Unordered`]: the first rank of a group of equal entries, and its positions sorted.
    group: (u32, Vec<u32>),
}

impl PartReader {
    pub fn new(part: Arc<OrderedPart>) -> Self {
        Self { part, entries: KeyReader::default(), positions: [None], group: (0, Vec::new()) }
    }

    pub fn dead_stretches(&self) -> &DeadStretches {
        &self.part.dead_stretches
    }

    /// The ranks from where `range` begins in `direction` to that end of the part. The result is
    /// empty if the part plainly has no entry in the range.
    pub fn ranks_from(&mut self, range: &KeyRange, direction: Direction) -> Result<Range<u32>> {
        let (entries, order) = match &self.part.entries {
            Entries::Stored(file, _) => return self.entries.ranks_from(file, range, direction),
            Entries::InMemory(entries, order) => (entries, order),
        };
        let seek = |entry: &Key| {
            order.partition_point(|&row| compare(entries.value(row as usize), entry).is_lt()) as u32
        };
        Ok(match direction {
            Direction::Forward => seek(&range.start)..order.len() as u32,
            Direction::Backward => 0..range.end.as_ref().map_or(order.len() as u32, seek),
        })
    }

    /// Appends the entry at `rank` to `key`.
    pub fn push_entry(&mut self, rank: u32, key: &mut Key) -> Result<()> {
        match &self.part.entries {
            Entries::Stored(file, _) => self.entries.push_key(file, rank, key)?,
            Entries::InMemory(entries, order) => {
                key.extend_from_slice(entries.value(order[rank as usize] as usize));
            }
        }
        Ok(())
    }

    /// The position in `indexed` of the row whose entry is at `rank`.
    pub fn position(&mut self, rank: u32, indexed: &DataFile) -> Result<u32> {
        let (file, ties) = match &self.part.entries {
            Entries::Stored(file, ties) => (file, *ties),
            Entries::InMemory(_, order) => return Ok(order[rank as usize]),
        };
        let mut stored = |rank: u32| {
            file.load_slices(rank, |_| Some(1), &mut self.positions)?;
            match self.positions[0]
                .as_ref()
                .map(|slice| slice.value(file, rank, &Type::Integer))
                .transpose()?
            {
                Some(Value::Integer(at)) if (0..indexed.info.rows.into()).contains(&at) => {
                    Ok(at as u32)
                }
                _ => Err(indexed.damaged("an index part points past its end")),
            }
        };
        if ties == Ties::ByPosition {
            return stored(rank);
        }
        let (start, positions) = &mut self.group;
        if !(*start..*start + positions.len() as u32).contains(&rank) {
            let mut entry = Key::new();
            self.entries.push_key(file, rank, &mut entry)?;
            let first = self.entries.seek(file, &entry)?;
            entry.push(0);
            let ranks = first..self.entries.seek(file, &entry)?;
            if !ranks.contains(&rank) {
                return Err(file.damaged("its keys are out of order"));
            }
            (*start, *positions) = (first, ranks.map(stored).collect::<Result<_>>()?);
            positions.sort_unstable();
        }
        Ok(positions[(rank - *start) as usize])
    }
}

impl DataFile {
    /// Whether it has a part of any index.
    pub fn has_parts(&self) -> bool {
        !(self.parts.lock().is_empty() && self.search_parts.lock().is_empty())
    }

    pub fn has_stored_part(&self, fields: &[Field]) -> bool {
        self.stored_ties(fields).is_some()
    }

    /// Whether its part of the index on `fields` is not stored yet, or is worth storing again.
    pub fn needs_part(&self, fields: &[Field]) -> bool {
        self.stored_ties(fields) != Some(Ties::ByPosition)
    }

    fn stored_ties(&self, fields: &[Field]) -> Option<Ties> {
        let signature = signature(fields);
        self.parts.lock().iter().find_map(|part| match part.entries {
            Entries::Stored(_, ties) if part.signature == signature => Some(ties),
            _ => None,
        })
    }

    /// Forgets the parts of indexes other than `wanted`. Says whether there were any.
    pub fn retain_parts(&self, wanted: &[Vec<Field>]) -> bool {
        let mut parts = self.parts.lock();
        let before = parts.len();
        parts.retain(|part| wanted.iter().any(|fields| signature(fields) == part.signature));
        parts.len() < before
    }
}
