//! Only a plain `count` is answered from statistics.
//!
//! DataFusion's rule takes a constant column to have its value even if there is no row, so
//! `count(DISTINCT k)` of a constant `k` over no rows would be 1.
//!
//! Case: `slt/workarounds/constant-aggregates.slt`.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_plan::aggregates::AggregateExec;

use crate::execute::batches::Physical;

/// Answers `count` without a scan where the rows are known.
pub(crate) fn count_from_statistics(plan: Physical, config: &ConfigOptions) -> Result<Physical> {
    let asks_more = plan.exists(|part| {
        let Some(aggregate) = part.downcast_ref::<AggregateExec>() else { return Ok(false) };
        let mut calls = aggregate.aggr_expr().iter();
        Ok(aggregate.group_expr().is_empty()
            && calls.any(|call| call.fun().name() != "count" || call.is_distinct()))
    })?;
    if asks_more { Ok(plan) } else { AggregateStatistics::new().optimize(plan, config) }
}
