//! The rules for physical plans: DataFusion's, with ours in place of those that give wrong answers.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::limited_distinct_aggregation::LimitedDistinctAggregation;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_optimizer::update_aggr_exprs::OptimizeAggregateOrder;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::remove_unnecessary_projections;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;

use super::workarounds::false_constants::hide_constants;
use super::workarounds::{
    checkpoints, false_keys, join_checkpoints, recursion, sort_batches, union_order,
    unsorted_merges, yielding,
};
use crate::execute::batches::{Physical, key_filter};
type Rule = fn(Physical, &ConfigOptions) -> Result<Physical>;

/// A query that reads little spends its time in planning, and gets only the rules that it needs.
#[derive(Debug)]
pub(crate) struct PhysicalRules {
    pub reads_little: bool,
    /// Whether its operators may run in other processes, where no filter can reach them.
    pub is_shipped: bool,
}

impl PhysicalOptimizerRule for PhysicalRules {
    fn name(&self) -> &str {
        "physical_rules"
    }

    /// A count from statistics is never null, where the aggregate might have been.
    fn schema_check(&self) -> bool {
        false
    }

    fn optimize(&self, plan: Physical, config: &ConfigOptions) -> Result<Physical> {
        let reads_much = !self.reads_little;
        let needs_arranging = reads_much || plan.exists(|part| Ok(has_requirements(part)))?;
        let rules: [(bool, Rule); _] = [
            (true, |plan, _| hide_constants(plan)),
            (reads_much, count_from_statistics),
            (reads_much, stock::<LimitedDistinctAggregation>),
            (true, |plan, _| false_keys::hide_keys(plan)),
            (needs_arranging && !self.is_shipped, union_order::keep_branches_in_turn),
            (needs_arranging, |plan, config| {
                OutputRequirements::new_add_mode().optimize(plan, config)
            }),
            (needs_arranging, stock::<EnsureRequirements>),
            (true, stock::<CombinePartialFinalAggregate>),
            (reads_much, stock::<OptimizeAggregateOrder>),
            (needs_arranging, |plan, config| {
                OutputRequirements::new_remove_mode().optimize(plan, config)
            }),
            (true, stock::<LimitPushdown>),
            (reads_much, merge_projections),
            (needs_arranging, |plan, _| unsorted_merges::sort_inputs(plan)),
            (true, stock::<EnsureCooperative>),
            (needs_arranging, stock::<SanityCheckPlan>),
            (reads_much && !self.is_shipped, filter_while_running),
            (true, |plan, _| sort_batches::trim_inputs(plan)),
            (true, |plan, _| yielding::after_joins(plan)),
            (!self.is_shipped, |plan, _| join_checkpoints::in_conditions(plan)),
            (true, |plan, _| recursion::connect(plan)),
            (!self.is_shipped, |plan, _| checkpoints::around_operators(plan)),
        ];
        rules
            .iter()
            .filter(|(applies, _)| *applies)
            .try_fold(plan, |plan, (_, rule)| rule(plan, config))
    }
}

fn stock<R: PhysicalOptimizerRule + Default>(
    plan: Physical,
    config: &ConfigOptions,
) -> Result<Physical> {
    R::default().optimize(plan, config)
}

/// Whether the operator's input must be sorted, or its own partitions be merged.
fn has_requirements(operator: &Physical) -> bool {
    operator.output_partitioning().partition_count() > 1
        || operator.required_input_ordering().iter().any(Option::is_some)
}

/// Half of DataFusion's rule. The other half computes parts of a join's condition for every row
/// of a side, also those that a `CASE` guards.
fn merge_projections(plan: Physical, _: &ConfigOptions) -> Result<Physical> {
    Ok(plan.transform_down(remove_unnecessary_projections)?.data)
}

/// Answers `count` without a scan where the rows are known. For other aggregates DataFusion's rule
/// takes a constant column to have its value even if there is no row.
fn count_from_statistics(plan: Physical, config: &ConfigOptions) -> Result<Physical> {
    let asks_more = plan.exists(|part| {
        let whole = part.downcast_ref::<AggregateExec>().filter(|a| a.group_expr().is_empty());
        let mut calls = whole.into_iter().flat_map(AggregateExec::aggr_expr);
        Ok(calls.any(|call| call.fun().name() != "count" || call.is_distinct()))
    })?;
    if asks_more { Ok(plan) } else { AggregateStatistics::new().optimize(plan, config) }
}

/// Has joins and top-k sorts tell the scans beneath them which rows they can still use.
fn filter_while_running(plan: Physical, config: &ConfigOptions) -> Result<Physical> {
    // A recursion runs its operators again, and the first round's filters would lose it rows.
    if plan.exists(|part| Ok(part.is::<RecursiveQueryExec>()))? {
        return Ok(plan);
    }
    key_filter::connect(FilterPushdown::new_post_optimization().optimize(plan, config)?, config)
}
