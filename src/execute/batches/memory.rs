//! The queries' share of memory, and the sizes under which a sort or an aggregation can always
//! spill.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigNonZeroUsize;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;

use super::spill;
use super::workarounds::merge_memory::{MergeExemptPool, RUNS_PER_MERGE};

pub(crate) fn runtime(bytes: usize) -> Result<Arc<RuntimeEnv>> {
    let disk = DiskManagerBuilder::default()
        .with_temp_file_factory(Arc::new(spill::SpillFiles::default()))
        .with_max_spill_merge_fan_in(RUNS_PER_MERGE);
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(MergeExemptPool(FairSpillPool::new(bytes))))
        .with_disk_manager_builder(disk)
        .build_arc()
}

/// Settings under which operators keep within `bytes` on each core.
pub(crate) fn config(bytes: usize) -> Result<SessionConfig> {
    let batch_rows = (bytes >> 14).clamp(256, 8192);
    let mut config = SessionConfig::new().with_batch_size(batch_rows);
    let options = &mut config.options_mut().execution;
    options.sort_spill_reservation_bytes = options.sort_spill_reservation_bytes.min(bytes / 8);
    // A sort joins batches up to this size and cuts them up again, counting all text for each
    // piece.
    options.sort_in_place_threshold_bytes = 128 * batch_rows;
    // Whether grouping on each core pays must be judged before its table first runs out of room.
    options.skip_partial_aggregation_probe_rows_threshold = 12 * batch_rows;
    // Each batch that spills between cores gets its own file. Otherwise two cores that add to open
    // files deadlock with the reader: it waits for more of the first file, while they wait for it
    // to read the second.
    options.max_spill_file_size_bytes = ConfigNonZeroUsize::try_new(1)?;
    Ok(config)
}
