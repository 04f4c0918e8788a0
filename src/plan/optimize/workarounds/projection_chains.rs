//! Keeping a long chain of projections from becoming one deep expression.
//!
//! DataFusion merges neighbouring projections, and takes time cubic in the depth of the result. A
//! filter that passes every row keeps them apart.
//!
//! Case: `queries_nest_1_000_deep` in `tests/silt/query_limits.rs`, which then takes many times as
//! long.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{LogicalPlan, lit};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::plan::node;

const MAX_CHAIN: usize = 16;

#[derive(Debug)]
pub(crate) struct BreakProjectionChains;

impl OptimizerRule for BreakProjectionChains {
    fn name(&self) -> &str {
        "break_projection_chains"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut length = 0;
        plan.transform_up(|plan| {
            length = if matches!(plan, LogicalPlan::Projection(_)) { length + 1 } else { 0 };
            if length < MAX_CHAIN {
                return Ok(Transformed::no(plan));
            }
            length = 0;
            Ok(Transformed::yes(node::filter(plan, vec![lit(true)])?))
        })
    }
}
