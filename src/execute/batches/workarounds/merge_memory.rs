//! A merge of spilled runs is bounded by its number of runs, and not counted against the limit.
//!
//! Left to itself, DataFusion merges as many runs at once as the pool can hold. The next merge, on
//! another core or above it in the plan, then finds nothing left and fails.
//!
//! Case: `sorts_and_aggregations_finish_in_little_memory` in `tests/silt/memory.rs`.

use std::fmt;

use datafusion::common::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

pub(crate) const RUNS_PER_MERGE: usize = 12;
/// The final step of an aggregation may always hold this much.
const LAST_STEP_BYTES: usize = 8 << 20;
/// A top-k may always hold this much.
const TOP_K_BYTES: usize = 16 << 20;
/// How the name of a merge's reservation starts, in DataFusion's sort and in ours.
pub(crate) const MERGE: &str = "ExternalSorterMerge";

/// A pool that lets merges have what they ask for.
#[derive(Debug)]
pub(crate) struct MergeExemptPool(pub FairSpillPool);

fn is_merge(reservation: &MemoryReservation) -> bool {
    let name = reservation.consumer().name();
    name.starts_with(MERGE) || name.starts_with("SortPreservingMerge")
}

/// A top-k cannot spill, and nor can an aggregation that reads its spilled runs back. So they get a
/// little, however much the operators that can spill have taken.
fn is_small_last_step(reservation: &MemoryReservation, more: usize) -> bool {
    let (name, bytes) = (reservation.consumer().name(), reservation.size() + more);
    (name.starts_with("FinalHashAggregate") && bytes <= LAST_STEP_BYTES)
        || (name.starts_with("TopK") && bytes <= TOP_K_BYTES)
}

impl MemoryPool for MergeExemptPool {
    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        // An operator that holds nothing has nothing left to spill.
        let is_empty = reservation.consumer().can_spill() && reservation.size() == 0;
        if is_merge(reservation) || is_empty || is_small_last_step(reservation, bytes) {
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

impl fmt::Display for MergeExemptPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
