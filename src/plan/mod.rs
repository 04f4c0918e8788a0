//! From syntax to a plan.
//!
//! ```text
//! syntax -> bind -> (unnest) -> optimize
//! ```
//!
//! `bind` gives names and types PostgreSQL's meaning, and has `unnest` turn each subquery into
//! joins as it goes, so the optimizer sees plain relational algebra and nothing else.

pub(crate) mod bind;
pub(crate) mod coalesce;
pub(crate) mod generated;
pub(crate) mod node;
pub(crate) mod optimize;
pub(crate) mod planner;
pub(crate) mod recursion;
pub(crate) mod row_expr;
pub(crate) mod shared;
pub(crate) mod stack;
pub(crate) mod text_search;
pub(crate) mod unnest;
pub(crate) mod view;
