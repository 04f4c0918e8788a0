//! Queries, from syntax to a stream of batches, on DataFusion.
//!
//! ```text
//! syntax -> bind -> (unnest) -> optimize -> DataFusion's physical plan -> batches
//! ```
//!
//! `bind` gives names and types PostgreSQL's meaning, and has `unnest` turn each subquery into
//! joins as it goes, so the optimizer sees plain relational algebra and nothing else.

mod bind;
mod coalesce;
#[cfg(feature = "distributed")]
pub(crate) mod distributed;
mod engine;
mod error;
mod explain;
pub(crate) mod functions;
mod generated;
mod key_filter;
mod memory;
mod node;
mod optimize;
mod plan;
mod planner;
mod recursion;
mod row_expr;
pub(crate) mod scan;
mod session;
mod shared;
mod spill;
mod stack;
mod stopping;
pub(crate) mod text_search;
mod types;
mod unnest;
mod view;
pub(crate) mod walk;

pub(crate) use bind::height_of;
pub(crate) use engine::Engine;
pub(crate) use plan::Plan;
pub(crate) use planner::{HIDDEN_KEY, Planner, Relations, Workers};
pub(crate) use row_expr::RowExpr;
pub(crate) use stack::Height;
pub(crate) use types::{FIXED_NUMERIC, sql_type};

/// A physical plan.
type Physical = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
