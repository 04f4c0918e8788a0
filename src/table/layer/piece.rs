//! A piece: one memtable or one data file, which is what positions and dead rows refer to.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::location::Location;
use super::memtable::MemtablePrefix;
use crate::catalog::Schema;
use crate::catalog::reconcile;
use crate::error::Result;
use crate::table::file::{DataFile, blob, unpack};
use crate::value::Field;
use crate::value::array::build;

/// Rows with positions of their own, which a scan reads block by block.
#[derive(Clone)]
pub(crate) enum Piece {
    Memtable(MemtablePrefix),
    File(Arc<DataFile>),
}

impl Piece {
    /// Dead rows and tombstones included.
    pub fn rows(&self) -> u32 {
        match self {
            Self::Memtable(prefix) => prefix.len,
            Self::File(file) => file.info.rows,
        }
    }

    pub fn locate(&self, position: u32) -> Location<'_> {
        match self {
            Self::Memtable(prefix) => Location::Memtable(prefix, position),
            Self::File(file) => Location::File(file, position),
        }
    }

    /// The `wanted` columns of the rows at `positions`, read one by one.
    pub fn take(&self, positions: &[u32], wanted: &[Field]) -> Result<Vec<ArrayRef>> {
        let row = |&position: &u32| self.locate(position).values(wanted);
        let rows = positions.iter().map(row).collect::<Result<Vec<_>>>()?;
        let column = |(i, field): (usize, &Field)| build(&field.ty, rows.iter().map(|row| &row[i]));
        wanted.iter().enumerate().map(column).collect()
    }

    /// The positions in each block.
    pub fn blocks(&self) -> Result<Vec<Range<u32>>> {
        Ok(match self {
            Self::Memtable(prefix) => prefix.blocks(),
            Self::File(file) => {
                let layout = file.layout()?;
                (0..layout.block_count()).map(|block| layout.block_rows(block)).collect()
            }
        })
    }

    /// The `wanted` columns of a block of `rows` rows, whatever schema it was written with.
    pub fn read(&self, block: usize, rows: usize, wanted: &[&Field]) -> Result<Vec<ArrayRef>> {
        let columns = self.read_packed(block, rows, wanted)?;
        columns
            .iter()
            .zip(wanted)
            .map(|(column, field)| unpack(column, &field.ty.to_arrow()))
            .collect()
    }

    /// Like [`read`](Self::read), except that the caller must [`unpack`] the columns.
    pub fn read_packed(
        &self,
        block: usize,
        rows: usize,
        wanted: &[&Field],
    ) -> Result<Vec<ArrayRef>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (schema, files): (&Schema, _) = match self {
            Self::Memtable(prefix) => (&prefix.memtable.schema, prefix.files()),
            Self::File(file) => (&file.layout()?.schema, file.files()),
        };
        let positions: Vec<_> =
            wanted.iter().filter_map(|field| schema.position(field.id)).collect();
        let (stored, blobs) = match self {
            Self::Memtable(prefix) => prefix.columns(block, &positions)?,
            Self::File(file) => (file.columns(block, &positions)?, file.blobs(block)?),
        };
        let mut stored = stored.iter().zip(positions.iter().map(|&i| &schema.fields[i])).peekable();
        let column = |field: &&Field| {
            let stored = stored.next_if(|(_, stored)| stored.id == field.id);
            let column = match stored {
                Some((array, Field { ty, .. })) if *ty == field.ty && blobs.is_none() => {
                    array.clone()
                }
                Some((array, Field { ty, .. })) => {
                    reconcile::column(Some((&unpack(array, &ty.to_arrow())?, ty)), field, rows)?
                }
                None => reconcile::column(None, field, rows)?,
            };
            match &blobs {
                Some(references) => blob::fill(files, references, field, column),
                None => Ok(column),
            }
        };
        wanted.iter().map(column).collect()
    }
}
