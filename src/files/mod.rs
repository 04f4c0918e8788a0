//! Users' files: CSV, JSON, JSON Lines, Parquet and workbooks, in and out.
//!
//! A file is read into columns that a table already has ([`read_into`]), or as a table of its own
//! whose types are inferred ([`FileTable`]). The text formats and workbooks share one route:
//!
//! ```text
//! source ---> text, workbook ---> convert ---> Arrow columns
//!   bytes              cells `-> infer -----> the layout, and each column's type
//! ```
//!
//! Nothing is guessed from a sample of the values. Where a value reads two ways, the rest of its
//! column decides, and if that leaves it open, the import stops and names an option. A filled row
//! that is skipped, or that may not be data, is named in the statement's [`Warnings`].

mod cell_file;
mod columns;
mod convert;
mod export;
mod import;
mod infer;
mod options;
mod parquet;
mod pipeline;
mod source;
mod spelling;
#[cfg(test)]
mod tests;
mod text;
mod warnings;
mod workbook;

use std::sync::Arc;

pub(crate) use export::Export;
pub(crate) use import::{FileTable, read_into};
pub(crate) use options::{Format, Options};
pub(crate) use source::input::Pipes;
pub(crate) use warnings::Warnings;

use crate::error::Result;

/// What reading or writing files may use.
#[derive(Clone)]
pub(crate) struct Allowance {
    /// For the rows in flight. One row may be larger.
    pub bytes: usize,
    pub threads: usize,
    /// Asked between pieces of work. Its error stops the work.
    pub proceed: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { bytes: 64 << 20, threads: 2, proceed: Arc::new(|| Ok(())) }
    }
}
