//! From a query or a write to its rows: binding it, keeping its plans, and choosing executors.
//!
//! ```text
//!             a kept plan fits -----------------------+
//! statement   bind for rows, with placeholders, keep -+-> each query: on rows, if it has a row plan
//!             bind for batches, with values ----------+               and that does not give up;
//!                                                                     else on batches
//! ```
//!
//! A statement is bound for batches only once one of its queries needs that.

mod cache;
mod explain;
mod planned;
mod queries;

pub(crate) use self::cache::PlanCache;
pub(crate) use self::explain::explain;
pub(crate) use self::planned::{PlannedQuery, QUICK_ROWS};
pub(crate) use self::queries::{ForBatches, Queries, QueryRows, Runnable};
