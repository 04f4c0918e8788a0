//! From syntax to a plan.
//!
//! ```text
//! syntax -> bind -> (unnest) -> optimize
//! ```
//!
//! `bind` gives names and types PostgreSQL's meaning, and has `unnest` turn each subquery into
//! joins as it goes, so the optimizer sees plain relational algebra and nothing else.

pub(crate) mod bind;
pub(crate) mod node;
pub(crate) mod optimize;
pub(crate) mod placeholder;
pub(crate) mod planner;
pub(crate) mod query;
pub(crate) mod relations;
pub(crate) mod row_expr;
pub(crate) mod shared;
pub(crate) mod source;
pub(crate) mod stack;
pub(crate) mod unnest;
