//! SQL as text and as syntax trees. Nothing here looks up a table, a column or a function.
//!
//! ```text
//! text -> lexer -> tokens -> splitter -> statements -> parse -> syntax trees
//! ```
//!
//! There is one [`lexer`] and one [`splitter`], which the parser, the shell and users all share, so
//! they agree on where a string or a statement ends. The trees are sqlparser's, read by the grammar
//! in [`dialect`], or for SQLite's definitions by [`sqlite_grammar`].
//! [`carried`] holds the clauses that those trees have no place for.
//!
//! [`walk`] visits a tree, [`tree`] recognises common shapes in one, and [`types`] says which type a
//! written type name means. [`names`] qualifies the name of an object with its schema.
//! [`constants`] turns literals into parameters, so that like statements can share a plan.

pub(crate) mod carried;
pub(crate) mod constants;
pub(crate) mod dialect;
pub(crate) mod lexer;
pub(crate) mod names;
pub(crate) mod parse;
pub(crate) mod splitter;
mod sqlite_grammar;
pub(crate) mod tree;
pub(crate) mod types;
pub(crate) mod walk;

pub(crate) use lexer::Dialect;
