//! The rules for physical plans: DataFusion's, with ours in place of those that give wrong answers.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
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
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;

use super::workarounds::constant_aggregates::count_from_statistics;
use super::workarounds::false_constants::hide_constants;
use super::workarounds::join_projections::merge_projections;
use super::workarounds::{
    checkpoints, false_keys, join_checkpoints, recursion, sort_batches, union_order,
    unsorted_merges, yielding,
};
use crate::execute::batches::{Physical, key_filter, operators};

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

    /// The schema may change: a count from statistics is never null, where the aggregate could be.
    fn schema_check(&self) -> bool {
        false
    }

    fn optimize(&self, plan: Physical, config: &ConfigOptions) -> Result<Physical> {
        let reads_much = !self.reads_little;
        let needs_arranging = reads_much || plan.exists(|part| Ok(has_requirements(part)))?;
        let is_local = !self.is_shipped;

        let mut plan = hide_constants(plan)?;
        if reads_much {
            plan = count_from_statistics(plan, config)?;
            plan = LimitedDistinctAggregation::new().optimize(plan, config)?;
        }
        plan = false_keys::hide_keys(plan)?;
        if needs_arranging {
            if is_local {
                plan = union_order::keep_branches_in_turn(plan, config)?;
            }
            plan = OutputRequirements::new_add_mode().optimize(plan, config)?;
            plan = EnsureRequirements::default().optimize(plan, config)?;
        }
        plan = CombinePartialFinalAggregate::new().optimize(plan, config)?;
        if reads_much {
            plan = OptimizeAggregateOrder::new().optimize(plan, config)?;
        }
        if needs_arranging {
            plan = OutputRequirements::new_remove_mode().optimize(plan, config)?;
        }
        plan = LimitPushdown::new().optimize(plan, config)?;
        if reads_much {
            plan = merge_projections(plan)?;
        }
        if needs_arranging {
            plan = unsorted_merges::sort_inputs(plan)?;
        }
        plan = EnsureCooperative::new().optimize(plan, config)?;
        if needs_arranging {
            plan = SanityCheckPlan::new().optimize(plan, config)?;
        }
        if reads_much && is_local {
            plan = filter_while_running(plan, config)?;
        }
        if self.is_shipped {
            plan = sort_batches::trim_inputs(plan)?;
        } else if reads_much {
            plan = sort_batches::trim_top_k_inputs(plan)?;
        }
        plan = yielding::after_joins(plan)?;
        recursion::connect(plan)
    }
}

/// The last rules, for a plan that runs in this process. It was made from `logical`.
pub(super) fn finish_local(plan: Physical, logical: &LogicalPlan) -> Result<Physical> {
    let plan = operators::substitute(join_checkpoints::in_conditions(plan)?, logical)?;
    checkpoints::around_operators(plan)
}

/// Whether the operator's input must be sorted, or its own partitions be merged.
fn has_requirements(operator: &Physical) -> bool {
    operator.output_partitioning().partition_count() > 1
        || operator.required_input_ordering().iter().any(Option::is_some)
}

/// Has joins and top-k sorts tell the scans beneath them which rows they can still use.
fn filter_while_running(plan: Physical, config: &ConfigOptions) -> Result<Physical> {
    // A recursion runs its operators again, and the first round's filters would lose it rows.
    if plan.exists(|part| Ok(part.is::<RecursiveQueryExec>()))? {
        return Ok(plan);
    }
    key_filter::connect(FilterPushdown::new_post_optimization().optimize(plan, config)?, config)
}
