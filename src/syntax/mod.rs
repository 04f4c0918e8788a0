//! SQL as text and as syntax trees.

pub(crate) mod dialect;
pub(crate) mod parse;
pub(crate) mod tree;
pub(crate) mod types;
pub(crate) mod walk;

/// The rules by which SQL text is read. The setting `dialect` chooses them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Silt's own, which follows PostgreSQL.
    #[default]
    Silt,
    /// SQLite's: `[name]` is a quoted name, and comments do not nest.
    Sqlite,
}
