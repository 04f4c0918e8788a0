//! The rules for physical plans: DataFusion's, with ours in place of those that give wrong answers.

use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::remove_unnecessary_projections;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;

use super::false_constants::HideConstants;
use crate::query::key_filter;

type Operator = Arc<dyn ExecutionPlan>;
type SharedRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// For a query that reads little, where planning takes most of the time.
pub(in crate::query) static QUICK_RULES: LazyLock<Vec<SharedRule>> = LazyLock::new(|| {
    let pushdowns = [FilterPushdown::new(), FilterPushdown::new_post_optimization()];
    let mended = |rule: SharedRule| match rule.name() {
        // Conditions are in their places already.
        name if pushdowns.iter().any(|pushdown| pushdown.name() == name) => None,
        name if name == ProjectionPushdown::new().name() => {
            Some(Rule::shared("merge_projections", merge_projections))
        }
        name if name == AggregateStatistics::new().name() => {
            Some(Rule::shared("count_from_statistics", count_from_statistics))
        }
        _ => Some(rule),
    };
    let stock = PhysicalOptimizer::new().rules.into_iter().filter_map(mended);
    [Arc::new(HideConstants) as _].into_iter().chain(stock).collect()
});

pub(in crate::query) static ALL_RULES: LazyLock<Vec<SharedRule>> = LazyLock::new(|| {
    let last = Rule::shared("filter_while_running", filter_while_running);
    QUICK_RULES.iter().cloned().chain([last]).collect()
});

/// Half of DataFusion's rule. The other half computes parts of a join's condition for every row
/// of a side, also those that a `CASE` guards.
fn merge_projections(plan: Operator, _: &ConfigOptions) -> Result<Operator> {
    Ok(plan.transform_down(remove_unnecessary_projections)?.data)
}

/// Answers `count` without a scan where the rows are known. For other aggregates DataFusion's rule
/// takes a constant column to have its value even if there is no row.
fn count_from_statistics(plan: Operator, config: &ConfigOptions) -> Result<Operator> {
    let asks_more = plan.exists(|part| {
        let whole = part.downcast_ref::<AggregateExec>().filter(|a| a.group_expr().is_empty());
        let mut calls = whole.into_iter().flat_map(AggregateExec::aggr_expr);
        Ok(calls.any(|call| call.fun().name() != "count" || call.is_distinct()))
    })?;
    if asks_more { Ok(plan) } else { AggregateStatistics::new().optimize(plan, config) }
}

/// Has joins and top-k sorts tell the scans beneath them which rows they can still use.
fn filter_while_running(plan: Operator, config: &ConfigOptions) -> Result<Operator> {
    // A recursion runs its operators again, and the first round's filters would lose it rows.
    if plan.exists(|part| Ok(part.is::<RecursiveQueryExec>()))? {
        return Ok(plan);
    }
    key_filter::connect(FilterPushdown::new_post_optimization().optimize(plan, config)?, config)
}

type Rewrite = fn(Operator, &ConfigOptions) -> Result<Operator>;

#[derive(Debug)]
struct Rule {
    name: &'static str,
    rewrite: Rewrite,
}

impl Rule {
    fn shared(name: &'static str, rewrite: Rewrite) -> SharedRule {
        Arc::new(Self { name, rewrite })
    }
}

impl PhysicalOptimizerRule for Rule {
    fn optimize(&self, plan: Operator, config: &ConfigOptions) -> Result<Operator> {
        (self.rewrite)(plan, config)
    }

    fn name(&self) -> &str {
        self.name
    }

    /// An answer from statistics is never null, where the aggregate might have been.
    fn schema_check(&self) -> bool {
        false
    }
}
