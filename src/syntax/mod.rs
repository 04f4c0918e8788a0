//! SQL as text and as syntax trees.

pub(crate) mod dialect;
pub(crate) mod parse;
pub(crate) mod tree;
pub(crate) mod types;
pub(crate) mod walk;
