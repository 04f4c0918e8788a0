//! Layers, and the stack of them that one reader sees.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::file::DataFile;
use super::files::Files;
use super::lookup::Location;
use super::memtable::MemtableView;
use super::{blob, unpack};
use crate::catalog::key::KeyRange;
use crate::catalog::{Schema, Version, reconcile};
use crate::error::Result;
use crate::proto;
use crate::value::Field;
use crate::value::array::build;

/// Files in key order that do not overlap: a generation, or the base.
#[derive(Clone, Default)]
pub(crate) struct Run {
    /// The commits whose rows it holds. The last is also the generation's number.
    pub first: Version,
    pub last: Version,
    pub files: Vec<Arc<DataFile>>,
}

impl Run {
    pub fn decode(files: &Arc<Files>, run: &proto::Run) -> Arc<Self> {
        let files = run.files.iter().map(|file| DataFile::new(files, file)).collect();
        Arc::new(Self { first: Version(run.first_version), last: Version(run.last_version), files })
    }

    pub fn encode(&self) -> proto::Run {
        let files = self.files.iter().map(|file| file.encode()).collect();
        proto::Run { first_version: self.first.0, last_version: self.last.0, files }
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| u64::from(file.info.rows)).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.info.bytes).sum()
    }

    /// The files whose key ranges meet `range`.
    pub fn files_in(&self, range: &KeyRange) -> &[Arc<DataFile>] {
        let rest = &self.files
            [self.files.partition_point(|file| file.info.last_key[..] < range.start[..])..];
        &rest[..rest.partition_point(|file| range.reaches(&file.info.first_key))]
    }

    /// The one file whose key range includes `key`.
    pub fn file_for(&self, key: &[u8]) -> Option<&Arc<DataFile>> {
        let file =
            self.files.get(self.files.partition_point(|file| &file.info.last_key[..] < key))?;
        (&file.info.first_key[..] <= key).then_some(file)
    }

    /// Whether any key, a tombstone's included, is in `range`.
    pub fn has_key_in(&self, range: &KeyRange) -> Result<bool> {
        let mut found = false;
        for file in self.files_in(range) {
            file.visit_range(range, |_, _| {
                found = true;
                Ok(false)
            })?;
            if found {
                break;
            }
        }
        Ok(found)
    }
}

#[derive(Clone)]
pub(crate) enum Layer {
    Memtable(MemtableView),
    Run(Arc<Run>),
}

impl Layer {
    pub fn last_version(&self) -> Version {
        match self {
            Self::Memtable(view) => view.versions().1,
            Self::Run(run) => run.last,
        }
    }

    /// Dead rows and tombstones included.
    pub fn rows(&self) -> u64 {
        match self {
            Self::Memtable(view) => view.len.into(),
            Self::Run(run) => run.rows(),
        }
    }

    pub fn pieces(&self) -> Vec<Piece> {
        match self {
            Self::Memtable(view) => vec![Piece::Memtable(view.clone())],
            Self::Run(run) => run.files.iter().cloned().map(Piece::File).collect(),
        }
    }
}

/// Rows with positions of their own, which a scan reads block by block.
#[derive(Clone)]
pub(crate) enum Piece {
    Memtable(MemtableView),
    File(Arc<DataFile>),
}

impl Piece {
    /// Dead rows and tombstones included.
    pub fn rows(&self) -> u32 {
        match self {
            Self::Memtable(view) => view.len,
            Self::File(file) => file.info.rows,
        }
    }

    pub fn locate(&self, position: u32) -> Location<'_> {
        match self {
            Self::Memtable(view) => Location::Memtable(view, position),
            Self::File(file) => Location::File(file, position),
        }
    }

    /// The `wanted` columns of the rows at `positions`, which ascend.
    pub fn take(&self, positions: &[u32], wanted: &[Field]) -> Result<Vec<ArrayRef>> {
        let row = |&position: &u32| self.locate(position).values(wanted);
        let rows = positions.iter().map(row).collect::<Result<Vec<_>>>()?;
        let column = |(i, field): (usize, &Field)| build(&field.ty, rows.iter().map(|row| &row[i]));
        wanted.iter().enumerate().map(column).collect()
    }

    /// The positions in each block.
    pub fn blocks(&self) -> Result<Vec<Range<u32>>> {
        Ok(match self {
            Self::Memtable(view) => view.blocks(),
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

    /// The same, except that the caller must [`unpack`] the columns.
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
            Self::Memtable(view) => (&view.memtable.schema, view.files()),
            Self::File(file) => (&file.layout()?.schema, file.files()),
        };
        let positions: Vec<_> =
            wanted.iter().filter_map(|field| schema.position(field.id)).collect();
        let (stored, blobs) = match self {
            Self::Memtable(view) => view.columns(block, &positions)?,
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

/// A table as one reader sees it.
#[derive(Clone, Default)]
pub(crate) struct TableView {
    /// Oldest first. The first is the base, if there are shared layers at all.
    pub layers: Vec<Layer>,
    /// How many layers are committed. The rest are a transaction's own.
    pub shared: usize,
    /// The shared layers hold exactly the commits through this version.
    pub version: Version,
}

impl TableView {
    /// Whether it is plain that no row is dead: all are in one run, and none is a tombstone.
    pub fn is_all_live(&self) -> bool {
        let mut filled = self.layers.iter().filter(|layer| layer.rows() > 0);
        match (filled.next(), filled.next()) {
            (None, _) => true,
            (Some(Layer::Run(run)), None) => run.files.iter().all(|file| file.info.tombstones == 0),
            _ => false,
        }
    }

    /// A view of nothing but private layers.
    pub fn private(layers: Vec<Layer>) -> Self {
        Self { layers, shared: 0, version: Version(0) }
    }
}
