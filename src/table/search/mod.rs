//! Full-text and vector indexes.
//!
//! Like an ordered index, each has a part in every memtable and beside every file, and a part
//! knows rows only by position. So a search asks each piece in turn and leaves out its dead rows,
//! exactly as a scan does, and no index can be stale:
//!
//! ```text
//! memtable      brought up to date by the search itself
//! generation    no part yet: the caller scans it
//! base          a stored part, read through the cache
//! ```

mod centres;
mod distance;
mod equal;
mod hnsw;
mod ivf_pq;
mod letters;
mod nearest;
mod part;
mod postings;
mod query;
mod text;
mod words;

pub(crate) use nearest::{Effort, nearest};
pub(super) use part::MemtableParts;
pub(crate) use part::PartState;
pub(crate) use query::{Scorer, Statistics, TextQuery};
pub(crate) use text::{best, count_by_scan, find};
pub(crate) use words::Analyzer;
