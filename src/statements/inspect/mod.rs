//! What a database says about itself: `SHOW`, `DESCRIBE` and the system tables.
//!
//! Each is made afresh, as rows in memory, from the statement's catalog or from the engine's state.
//! Only a view's or a file's columns cannot be read off those, so the caller finds them.

pub(crate) mod definitions;
mod routines;
pub(crate) mod show;
pub(crate) mod system;

use crate::catalog::View;
use crate::error::Result;
use crate::value::Field;

/// Finds the columns that the catalog does not store.
pub(crate) trait ColumnFinder {
    /// The columns of the query of `view`, under the view's names.
    fn view_columns(&self, view: &View) -> Result<Vec<Field>>;

    /// The columns of the file at `path`, or `None` if that does not look like a path.
    fn file_columns(&self, path: &str) -> Result<Option<Vec<Field>>>;
}
