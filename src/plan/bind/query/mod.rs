//! Binding a query: one file for each of its clauses.
//!
//! A `SELECT` is bound in the order in which its names come into reach, and its plan is stacked in
//! the order in which its clauses apply:
//!
//! ```text
//! FROM -> WHERE -> GROUP BY -> HAVING -> windows -> outputs -> DISTINCT -> ORDER BY -> LIMIT
//! ```
//!
//! [`select`] drives that. The expressions inside each clause are bound by [`super::expr`].

mod asof;
pub(crate) mod cte;
pub(crate) mod from;
pub(crate) mod grouping;
pub(crate) mod join;
pub(crate) mod limit;
pub(crate) mod moment;
pub(crate) mod order;
mod records;
pub(crate) mod select;
pub(crate) mod set_operation;
mod summarize;
pub(crate) mod table_function;
pub(crate) mod values;
