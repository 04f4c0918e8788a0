//! The rules for physical plans.

use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::remove_unnecessary_projections;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;

use super::false_constants::HideConstants;
use crate::query::key_filter;

type Rules = Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>;

/// For a query that reads little, where planning takes most of the time.
pub(in crate::query) static QUICK_RULES: LazyLock<Rules> = LazyLock::new(|| {
    let mut rules = PhysicalOptimizer::new().rules;
    // Conditions are in their places already.
    let pushdowns = [FilterPushdown::new(), FilterPushdown::new_post_optimization()];
    rules.retain(|rule| pushdowns.iter().all(|pushdown| rule.name() != pushdown.name()));
    for rule in rules.iter_mut().filter(|rule| rule.name() == ProjectionPushdown::new().name()) {
        *rule = Arc::new(MergeProjections);
    }
    rules.insert(0, Arc::new(HideConstants));
    rules
});

pub(in crate::query) static ALL_RULES: LazyLock<Rules> =
    LazyLock::new(|| [QUICK_RULES.clone(), vec![Arc::new(FilterWhileRunning) as _]].concat());

/// Half of DataFusion's rule. The other half computes parts of a join's condition for every row
/// of a side, also those that a `CASE` guards.
#[derive(Debug)]
struct MergeProjections;

impl PhysicalOptimizerRule for MergeProjections {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(plan.transform_down(remove_unnecessary_projections)?.data)
    }

    fn name(&self) -> &str {
        "merge_projections"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Has joins and top-k sorts tell the scans beneath them which rows they can still use.
#[derive(Debug)]
struct FilterWhileRunning;

impl PhysicalOptimizerRule for FilterWhileRunning {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // A recursion runs its operators again, and the first round's filters would lose it rows.
        if plan.exists(|part| Ok(part.is::<RecursiveQueryExec>()))? {
            return Ok(plan);
        }
        key_filter::connect(FilterPushdown::new_post_optimization().optimize(plan, config)?, config)
    }

    fn name(&self) -> &str {
        "filter_while_running"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
