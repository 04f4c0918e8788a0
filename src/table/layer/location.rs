//! The place of one row, from which its values are read only when they are wanted.

use std::sync::Arc;

use smallvec::SmallVec;

use super::memtable::MemtablePrefix;
use crate::error::Result;
use crate::proto::BlobRef;
use crate::table::file::{DataFile, blob};
use crate::value::{Field, Value};

/// Where a live row is.
#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    Memtable(&'a MemtablePrefix, u32),
    File(&'a Arc<DataFile>, u32),
}

impl Location<'_> {
    /// Gives `put` the row's value for each `wanted` field in turn, with that field's number. `put`
    /// may run under a memtable's lock, so it must not read or write the table.
    pub fn read(self, wanted: &[Field], put: impl FnMut(usize, Value)) -> Result<()> {
        match self {
            Self::Memtable(prefix, position) => prefix.read(position, wanted, put),
            Self::File(file, position) => {
                let mut slices = SmallVec::<[_; 16]>::new();
                slices.resize_with(wanted.len(), || None);
                file.read_with(position, wanted, &mut slices, put)
            }
        }
    }

    pub fn values(self, wanted: &[Field]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(wanted.len());
        self.read(wanted, |_, value| values.push(value))?;
        Ok(values)
    }

    pub fn blobs(self) -> Result<Vec<BlobRef>> {
        let encoded = match self {
            Self::Memtable(prefix, position) => prefix.blob_references(position)?,
            Self::File(file, position) => file.blob_references(position)?,
        };
        blob::references(&encoded.unwrap_or_default())
    }

    pub fn position(self) -> u32 {
        let (Self::Memtable(_, position) | Self::File(_, position)) = self;
        position
    }
}
