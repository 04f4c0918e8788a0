//! One table's rows, as a stack of layers.
//!
//! ```text
//! newest   memtable      versions 91..     rows in the order they were written
//!          generation    versions 61..90   sorted Parquet files
//!          generation    versions 41..60
//! oldest   base          versions ..40     sorted Parquet files, no tombstones
//! ```
//!
//! A key's newest [`layer`] decides its row. A lookup searches from the top, and a scan reads every
//! layer side by side and leaves out each one's dead rows ([`read`]). Only flushes and merges ever
//! put rows from several layers in order ([`merge`]).

mod file;
mod index;
mod layer;
pub(crate) mod merge;
pub(crate) mod read;
pub(crate) mod search;
pub(crate) mod verify;
pub(crate) mod view_log;

pub(crate) use file::{
    BLOB_BYTES, Batch, BlockCache, Bounds, DataFile, FileKind, FileRef, Files, Sample, annotated,
    data_bytes, unpack,
};
pub(crate) use index::{PartState, index_entry, store_part};
pub(crate) use layer::{
    Layer, LayerStack, Location, Memtable, MemtablePrefix, Piece, Run, encode_row,
};
pub(crate) use merge::RunWriter;
pub(crate) use read::{Access, Condition, live_mask};

pub(crate) use crate::catalog::key::Direction;

/// A block is what a scan reads, checks and caches at once. It ends at whichever limit comes first.
const BLOCK_ROWS: usize = 8192;
pub(crate) const BLOCK_BYTES: usize = 2 << 20;
/// Below this many rows a second thread costs more than it saves.
const ROWS_PER_THREAD: usize = 1 << 16;
