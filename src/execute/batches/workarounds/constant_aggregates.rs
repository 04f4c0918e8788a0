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
        let whole = part.downcast_ref::<AggregateExec>().filter(|a| a.group_expr().is_empty());
        let mut calls = whole.into_iter().flat_map(AggregateExec::aggr_expr);
        Ok(calls.any(|call| call.fun().name() != "count" || call.is_distinct()))
    })?;
    if asks_more { Ok(plan) } else { AggregateStatistics::new().optimize(plan, config) }
}
