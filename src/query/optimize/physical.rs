//! The rules for the physical plan: DataFusion's, with one held back where it does harm.

use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub(in crate::query) static PHYSICAL_RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let replace = |rule: Rule| -> Rule {
        if rule.name() == ProjectionPushdown::new().name() {
            Arc::new(UnlessWindowed)
        } else {
            rule
        }
    };
    PhysicalOptimizer::new().rules.into_iter().map(replace).collect()
});

/// Moving a projection into a join forgets which columns are constant. A window that was planned
/// with no sort on such a column then finds its input unsorted, and fails.
#[derive(Debug)]
struct UnlessWindowed;

impl PhysicalOptimizerRule for UnlessWindowed {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if plan
            .exists(|part| Ok(part.is::<WindowAggExec>() || part.is::<BoundedWindowAggExec>()))?
        {
            return Ok(plan);
        }
        ProjectionPushdown::new().optimize(plan, config)
    }

    fn name(&self) -> &str {
        "push_projections"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
