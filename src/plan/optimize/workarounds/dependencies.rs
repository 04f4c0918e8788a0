//! Keeping every key of a `GROUP BY` or a `DISTINCT`.
//!
//! DataFusion drops a key that it thinks another determines. It still thinks so after `unnest`, so
//! `SELECT count(*) FROM (SELECT DISTINCT id, unnest(tags) FROM post)` would count posts.
//!
//! Case: `slt/workarounds/dependencies.slt`.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{FunctionalDependencies, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(crate) struct ForgetDependencies;

impl OptimizerRule for ForgetDependencies {
    fn name(&self) -> &str {
        "forget_dependencies"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &mut plan else { return Ok(Transformed::no(plan)) };
        let (input, schema) = (Arc::clone(&aggregate.input), aggregate.input.schema());
        if aggregate.group_expr.len() < 2 || schema.functional_dependencies().is_empty() {
            return Ok(Transformed::no(plan));
        }
        let columns = schema.columns().into_iter().map(Expr::Column).collect();
        let none = FunctionalDependencies::empty();
        let schema = Arc::new(schema.as_ref().clone().with_functional_dependencies(none)?);
        let input = Projection::try_new_with_schema(columns, input, schema)?;
        aggregate.input = Arc::new(LogicalPlan::Projection(input));
        Ok(Transformed::yes(plan))
    }
}
