//! Layers: where a table's rows are, and how each place finds one.
//!
//! ```text
//! LayerStack    a table as one reader sees it: layers, oldest first
//! Layer         a prefix of a memtable, or a Run of data files (a generation, or the base)
//! Piece         one memtable or one file, whose rows have positions from 0
//! Location      a piece and a position
//! ```

mod encode;
mod location;
mod memtable;
mod piece;
mod run;
mod sample;
mod stack;

pub(crate) use encode::encode_row;
pub(crate) use location::Location;
pub(crate) use memtable::{
    Memtable, MemtablePart, MemtablePrefix, OrderedRow, OrderedSet, RowRequest,
};
pub(crate) use piece::Piece;
pub(crate) use run::Run;
pub(crate) use stack::{Layer, LayerStack};
