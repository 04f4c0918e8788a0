//! Queries, planned and run by DataFusion.

pub(crate) mod functions;
