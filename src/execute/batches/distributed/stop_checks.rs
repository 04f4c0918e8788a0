//! Stopping the stages of a query that is spread over workers.
//!
//! The checks that end a stopped query's work cannot be sent as bytes. So each process adds them to
//! the stage that it runs. A worker does not learn of a cancel while its threads are busy, but it
//! is told how long the statement may still run, and stops by itself after that.

use std::time::Duration;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion_distributed::NetworkBoundaryExt;

use crate::execute::batches::Physical;
use crate::execute::batches::scan::shipped::ShippedScan;
use crate::execute::batches::workarounds::{checkpoints, join_checkpoints};
use crate::interrupt::{self, Cancellations, Interrupter};

/// A worker stops this much later than the statement, so that the statement reports its own
/// timeout.
const MARGIN: Duration = Duration::from_secs(1);

/// How long a worker may work for the current statement. Zero means no limit.
pub(super) fn worker_timeout() -> Duration {
    let left = interrupt::current().and_then(|interrupter| interrupter.time_left());
    left.map_or(Duration::ZERO, |left| left.saturating_add(MARGIN))
}

/// What stops a stage on a worker, given the [`worker_timeout`] of its statement.
pub(super) fn worker_interrupter(timeout: Duration) -> Interrupter {
    Cancellations::default().begin_statement().with_timeout(timeout)
}

/// Adds checks to the operators of `stage` that run in this process.
pub(super) fn add(stage: Physical, interrupter: &Interrupter) -> Result<Physical> {
    if stage.is_network_boundary() {
        return Ok(stage);
    }
    let stage = stage.map_children(|input| add(input, interrupter).map(Transformed::yes))?.data;
    if !computes(&stage) {
        return Ok(stage);
    }
    Ok(checkpoints::around(join_checkpoints::in_condition(stage)?.data, interrupter))
}

/// Whether `operator` can work for long. Those that only move rows must stay as they are, since
/// datafusion-distributed finds them by their types.
fn computes(operator: &Physical) -> bool {
    operator.is::<ShippedScan>()
        || operator.is::<FilterExec>()
        || operator.is::<ProjectionExec>()
        || operator.is::<AggregateExec>()
        || operator.is::<SortExec>()
        || operator.is::<WindowAggExec>()
        || operator.is::<BoundedWindowAggExec>()
        || operator.is::<HashJoinExec>()
        || operator.is::<NestedLoopJoinExec>()
        || operator.is::<CrossJoinExec>()
}
