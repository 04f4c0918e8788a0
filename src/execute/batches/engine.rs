//! What all of a database's queries share: settings and memory.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;

use super::{memory, scan};
use crate::error::Result;

/// Runs a database's queries within its share of memory and cores.
#[derive(Clone)]
pub(crate) struct Engine {
    /// For queries that read too little to be worth spreading over cores.
    pub(crate) serial: Arc<TaskContext>,
    pub(crate) parallel: Arc<TaskContext>,
}

impl Engine {
    pub fn new(memory_bytes: usize, threads: usize) -> Result<Self> {
        let runtime = memory::runtime(memory_bytes)?;
        let context = |partitions| task_context(&runtime, memory_bytes, partitions);
        Ok(Self { serial: context(1)?, parallel: context(threads.max(1))? })
    }
}

fn task_context(
    runtime: &Arc<RuntimeEnv>,
    memory: usize,
    partitions: usize,
) -> Result<Arc<TaskContext>> {
    let mut config = memory::config(memory / partitions)?
        .with_target_partitions(partitions)
        .with_extension(Arc::new(scan::planner()));
    let options = config.options_mut();
    // Field metadata, such as JSON's, does not survive every operator, and need not.
    options.execution.skip_physical_aggregate_schema_check = true;
    options.optimizer.max_passes = 1;
    // It would interleave a union's inputs, and fail when a later rule changes one of them.
    options.optimizer.prefer_existing_union = true;
    // It sets aside room for as many groups as LIMIT says, however large that is.
    options.optimizer.enable_topk_aggregation = false;
    // Scans split themselves over the cores, and other rows must keep their order.
    options.optimizer.enable_round_robin_repartition = false;
    // `optimize` has chosen each join's sides, from better estimates.
    options.optimizer.join_reordering = false;
    // All cores probe one table, which spares the larger side from being copied into partitions.
    options.optimizer.repartition_joins = false;
    // For `min(a), max(b + 1)` it drops the rows that cannot lower `a`, and so loses values of `b`.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // `key_filter` does this.
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    let context = TaskContext::default().with_session_config(config);
    Ok(Arc::new(context.with_runtime(Arc::clone(runtime))))
}
