//! The data structures of full-text and vector indexes.
//!
//! They know rows only as positions, and nothing of files or memtables:
//!
//! ```text
//! text      "merge"  ->  positions 3, 17, 40, each with the places of the word
//! vector    a target ->  the positions that are probably nearest
//! ```
//!
//! `index` builds and stores one for each data file, and `read` asks them.

mod signature;
mod text;
pub(crate) mod vector;

pub(crate) use signature::{DIGEST_BYTES, index_identity, part_signature};
pub(crate) use text::{
    ANY_ENDING, Analyzer, MemtablePostings, Pairs, Postings, Scorer, SegmentBuilder, Statistics,
    TextQuery, TextSegment, count_by_row,
};
pub(crate) use vector::{
    Allowed, EXACT_ROWS, Effort, Graph, Groups, IvfPqIndex, Vectors, dimensions, vector_at,
};
