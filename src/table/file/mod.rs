//! The files in a shard's data folder, and the cache through which they are read.
//!
//! ```text
//! 3-17.parquet      a data file: rows sorted by key, in blocks of pages
//! 3-17.companion    first keys and checksums of blocks and pages, and a filter over all keys
//! 3-18.blob         one large value
//! ```
//!
//! A file never changes once it is written, and every byte that is read from it is checked. It
//! stays for as long as a [`FileRef`] to it does.

mod batch;
pub(crate) mod blob;
mod cache;
mod data;
mod folder;
mod layout;
mod packed;
mod page;
mod parquet_types;
mod properties;
mod sample;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use batch::{Batch, data_bytes, decode_columns};
pub(crate) use blob::BLOB_BYTES;
pub(crate) use cache::{BlockCache, Owner, Slot};
pub(crate) use data::{
    Bitmap, ColumnSlice, DataFile, DeadStretches, Entries, KeyReader, OrderedPart, PartReader,
    Ties, signature,
};
pub(crate) use folder::{FileKind, FileRef, Files, extent};
pub(crate) use layout::{Bounds, Role};
pub(crate) use packed::unpack;
pub(crate) use parquet_types::annotated;
pub(crate) use sample::Sample;
pub(crate) use writer::FileWriter;
