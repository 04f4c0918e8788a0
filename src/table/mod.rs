//! One table's rows, as a stack of layers.
//!
//! ```text
//! newest   memtable      versions 91..     rows in the order they were written
//!          generation    versions 61..90   sorted Parquet files
//!          generation    versions 41..60
//! oldest   base          versions ..40     sorted Parquet files, no tombstones
//! ```
//!
//! A key's newest layer decides its row. A [`lookup`] searches from the top. A scan reads every
//! layer side by side and leaves out each one's [`dead`] rows. Only flushes and merges ever put
//! rows from several layers in order ([`merge`]).

mod access;
mod blob;
mod cache;
pub(crate) mod dead;
mod file;
mod files;
mod index;
mod layer;
mod layout;
pub(crate) mod lookup;
mod memtable;
pub(crate) mod merge;
mod packed;
mod parquet_types;
mod read_ahead;
mod rows;
mod scan;
pub(crate) mod search;
pub(crate) mod sort;
pub(crate) mod verify;
pub(crate) mod view_log;
mod writer;

pub(crate) use access::{Access, Condition};
pub(crate) use blob::{BLOB_BYTES, encode_row};
pub(crate) use cache::BlockCache;
pub(crate) use file::{Bounds, DataFile};
pub(crate) use files::{FileKind, Files, Hold};
pub(crate) use index::{index_entry, store_part};
pub(crate) use layer::{Layer, Piece, Run, TableView};
pub(crate) use memtable::{Memtable, MemtableView};
pub(crate) use packed::unpack;
pub(crate) use parquet_types::annotated;
pub(crate) use rows::{Batch, data_bytes};
pub(crate) use scan::live_mask;
pub(crate) use writer::RunWriter;

/// A block is the unit of reading, checksums and caching. It ends at whichever limit comes first.
const BLOCK_ROWS: usize = 8192;
pub(crate) const BLOCK_BYTES: usize = 2 << 20;
/// Below this many rows a second thread costs more than it saves.
const ROWS_PER_THREAD: usize = 1 << 16;
