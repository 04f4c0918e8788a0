//! The batch executor: a plan on DataFusion and all cores, over Silt's own scan node.
//!
//! Rows flow from operator to operator in *batches* of some thousands, column by column. Starting
//! takes most of a millisecond, and each row then costs very little.
//!
//! ```text
//! BoundQuery -> plan::optimize -> DataFusion's physical planner -> rules -> a stream of batches
//! ```
//!
//! [`BatchQuery`] does those steps, within the memory and the cores of an [`engine::Engine`]. The
//! leaves of its plan are in [`scan`], and [`key_filter`] lets a join narrow them while it runs.
//! [`operators`] has our own sort, window and joins. `distributed` spreads a plan over worker processes.

#[cfg(feature = "distributed")]
pub(crate) mod distributed;
pub(crate) mod engine;
mod explain;
mod key_filter;
mod large_stack;
mod memory;
mod operators;
mod query;
mod rules;
pub(crate) mod scan;
mod session;
mod spill;
mod stopping;
mod workarounds;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub(crate) use self::query::BatchQuery;

/// A physical plan.
pub(crate) type Physical = Arc<dyn ExecutionPlan>;

/// The processes over which scans of sharded tables are spread.
#[derive(Clone)]
#[cfg_attr(not(feature = "distributed"), expect(dead_code))]
pub(crate) struct Workers {
    /// Each a host and a port.
    pub addresses: Arc<[String]>,
    /// Where they find the database.
    pub location: Option<String>,
}

/// The options of `EXPLAIN`.
#[derive(Clone, Copy)]
pub(crate) struct Explain {
    /// Run the query, and show what each operator did.
    pub analyze: bool,
    /// Show the logical plan too.
    pub verbose: bool,
}
