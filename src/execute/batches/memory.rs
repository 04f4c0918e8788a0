//! Sharing out the queries' memory, so that a sort or an aggregation can always spill.
//!
//! Left to itself, DataFusion merges as many spilled runs at once as the pool can hold. The next
//! merge, on another core or above it in the plan, then finds nothing left and fails. Here a merge
//! takes a few runs of small batches, which bounds it, and in return is not counted.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigNonZeroUsize;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;

use super::spill;

const RUNS_PER_MERGE: usize = 12;

pub(crate) fn runtime(bytes: usize) -> Result<Arc<RuntimeEnv>> {
    let disk = DiskManagerBuilder::default()
        .with_temp_file_factory(Arc::new(spill::Files::default()))
        .with_max_spill_merge_fan_in(RUNS_PER_MERGE);
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Pool(FairSpillPool::new(bytes))))
        .with_disk_manager_builder(disk)
        .build_arc()
}

/// Settings under which operators keep within `bytes` on each core.
pub(crate) fn config(bytes: usize) -> Result<SessionConfig> {
    let batch_rows = (bytes >> 14).clamp(256, 8192);
    let mut config = SessionConfig::new().with_batch_size(batch_rows);
    let options = &mut config.options_mut().execution;
    options.sort_spill_reservation_bytes = options.sort_spill_reservation_bytes.min(bytes / 8);
    // A sort joins batches up to this size and cuts them up again, counting all text for each piece.
    options.sort_in_place_threshold_bytes = 128 * batch_rows;
    // Whether grouping on each core pays must be judged before its table first runs out of room.
    options.skip_partial_aggregation_probe_rows_threshold = 12 * batch_rows;
    // A file for each batch that waits between cores. When two cores add to open files at once, the
    // reader waits for more of the first file while they wait for it to read the second, for ever.
    options.max_spill_file_size_bytes = ConfigNonZeroUsize::try_new(1)?;
    Ok(config)
}

#[derive(Debug)]
struct Pool(FairSpillPool);

fn is_merge(reservation: &MemoryReservation) -> bool {
    let name = reservation.consumer().name();
    name.starts_with("ExternalSorterMerge") || name.starts_with("SortPreservingMerge")
}

impl MemoryPool for Pool {
    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        // An operator that holds nothing has nothing left to spill.
        if is_merge(reservation) || (reservation.consumer().can_spill() && reservation.size() == 0)
        {
            self.grow(reservation, bytes);
            return Ok(());
        }
        self.0.try_grow(reservation, bytes)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        if !is_merge(reservation) {
            self.0.grow(reservation, bytes);
        }
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        if !is_merge(reservation) {
            self.0.shrink(reservation, bytes);
        }
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
