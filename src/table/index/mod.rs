//! Building the parts of indexes for data files.
//!
//! Every index has a *part* in each memtable and beside each file, and a part knows rows only by
//! position. So a search asks each piece in turn and leaves out its dead rows, exactly as a scan
//! does, and no index can be stale:
//!
//! ```text
//! memtable      brought up to date by whoever reads it
//! generation    no part yet: the file is read instead
//! base          a stored part, read through the cache
//! ```

mod ordered;
mod search_part;

pub(crate) use ordered::{OrderedIndex, PartBuilder, index_entry, store_part};
pub(crate) use search_part::{Distinct, LoadedPart, PartState};
