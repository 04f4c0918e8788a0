//! From syntax to a plan for one of the two executors.
//!
//! ```text
//!                +-> with its subqueries in place -> rows      nested loops over cursors
//! syntax -> bind |
//!                +-> unnest -> optimize                        DataFusion's operators
//! ```
//!
//! `bind` gives names and types PostgreSQL's meaning. For the batch executor it has `unnest` turn
//! each subquery into joins as it goes, so that the optimizer sees plain relational algebra.

pub(crate) mod bind;
pub(crate) mod live;
pub(crate) mod node;
pub(crate) mod optimize;
pub(crate) mod placeholder;
pub(crate) mod planner;
pub(crate) mod query;
pub(crate) mod relations;
pub(crate) mod row_expr;
pub(crate) mod rows;
pub(crate) mod shared;
pub(crate) mod source;
pub(crate) mod stack;
pub(crate) mod statement;
pub(crate) mod unnest;
