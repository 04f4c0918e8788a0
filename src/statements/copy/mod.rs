//! `COPY`: a file into a table, or a table or a query into a file.
//!
//! The formats are in [`crate::files`]. Here its batches meet a table's writer or a query's plan.

mod export;
mod import;

pub(crate) use self::export::export;
pub(crate) use self::import::import;
