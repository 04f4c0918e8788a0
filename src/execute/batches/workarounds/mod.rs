//! Rules for physical plans, and settings, that exist only because of a fault of DataFusion's.
//!
//! Each file says what goes wrong without its rule, and names a case that then fails. When a new
//! DataFusion passes that case without the rule, delete the file. [`super::rules`] has their order.

pub(crate) mod checkpoints;
pub(crate) mod constant_aggregates;
pub(crate) mod false_constants;
pub(crate) mod false_keys;
pub(crate) mod join_checkpoints;
pub(crate) mod join_projections;
pub(crate) mod merge_memory;
pub(crate) mod opaque;
pub(crate) mod options;
pub(crate) mod recursion;
pub(crate) mod sort_batches;
pub(crate) mod union_order;
pub(crate) mod unsorted_merges;
pub(crate) mod yielding;
