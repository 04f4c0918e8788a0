//! The batch executor: a plan on DataFusion and all cores, over Silt's own scan node.

#[cfg(feature = "distributed")]
pub(crate) mod distributed;
pub(crate) mod engine;
pub(crate) mod explain;
pub(crate) mod key_filter;
pub(crate) mod memory;
pub(crate) mod plan;
pub(crate) mod scan;
pub(crate) mod session;
pub(crate) mod spill;
pub(crate) mod stopping;

/// A physical plan.
pub(crate) type Physical = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
