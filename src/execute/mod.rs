//! Runs plans.

pub(crate) mod batches;
