//! Writing new runs: the only place where the rows of several layers are put in key order.
//!
//! ```text
//! flush         one memtable                          ->  a generation
//! compaction    adjacent generations                  ->  a generation
//! merge         the oldest generations and the base   ->  the base
//! bulk write    unsorted batches                      ->  a generation
//! ```

mod base;
mod layers;
mod run_writer;
mod sort;

pub(crate) use base::{into_base, purge};
pub(crate) use layers::{Merge, Tombstones, side_by_side};
pub(crate) use run_writer::RunWriter;
pub(crate) use sort::{key_order, write_sorted};
