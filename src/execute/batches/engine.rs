//! What all of a database's queries share: settings and memory.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;

use super::workarounds::options::turn_off_faulty_features;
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
    turn_off_faulty_features(options);
    options.optimizer.max_passes = 1;
    // Scans split themselves over the cores, and other rows must keep their order.
    options.optimizer.enable_round_robin_repartition = false;
    // `optimize` has chosen each join's sides, from better estimates.
    options.optimizer.join_reordering = false;
    // All cores probe one table, which spares the larger side from being copied into partitions.
    options.optimizer.repartition_joins = false;
    // Joins filter the scans beneath them through `key_filter`, which is cheaper.
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    let context = TaskContext::default().with_session_config(config);
    Ok(Arc::new(context.with_runtime(Arc::clone(runtime))))
}
