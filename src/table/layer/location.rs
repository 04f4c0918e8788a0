//! The place of one row, from which its values are read only when they are wanted.

use std::sync::Arc;

use arrow::array::AsArray;

use super::memtable::MemtablePrefix;
use crate::catalog::key::Key;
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
    /// The row's values for the `wanted` fields.
    pub fn values(self, wanted: &[Field]) -> Result<Vec<Value>> {
        match self {
            Self::Memtable(prefix, position) => prefix.values(position, wanted),
            Self::File(file, position) => file.values(position, wanted),
        }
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

    pub fn key(self) -> Result<Key> {
        match self {
            Self::Memtable(prefix, position) => Ok(prefix.keys(position..position + 1)?.remove(0)),
            Self::File(file, position) => {
                let (block, row) = file.layout()?.place(position);
                Ok(Key::from_slice(file.keys(block)?.as_binary::<i32>().value(row)))
            }
        }
    }

    pub fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Memtable(a, i), Self::Memtable(b, j)) => i == j && std::ptr::eq(a, b),
            (Self::File(a, i), Self::File(b, j)) => i == j && Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}
