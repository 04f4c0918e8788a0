//! The batch executor: a plan on DataFusion and all cores, over Silt's own scan node.

#[cfg(feature = "distributed")]
pub(crate) mod distributed;
pub(crate) mod engine;
pub(crate) mod explain;
pub(crate) mod key_filter;
mod large_stack;
pub(crate) mod memory;
pub(crate) mod query;
pub(crate) mod rules;
pub(crate) mod scan;
pub(crate) mod session;
pub(crate) mod spill;
pub(crate) mod stopping;
pub(crate) mod workarounds;

/// A physical plan.
pub(crate) type Physical = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;

/// The processes over which scans of sharded tables are spread.
#[derive(Clone)]
#[cfg_attr(not(feature = "distributed"), expect(dead_code))]
pub(crate) struct Workers {
    /// Each a host and a port.
    pub addresses: std::sync::Arc<[String]>,
    /// Where they find the database.
    pub location: Option<String>,
}

pub(crate) use self::explain::Explain;
pub(crate) use self::query::BatchQuery;
