//! Choosing the order of joins, and the side of each that is held in memory.
//!
//! DataFusion joins tables in the order in which they are written, and builds a cross product where
//! two neighbours have no condition between them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Operator};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::cardinality::Estimate;
use super::join_graph::{self, EstimatedPlan};
use super::join_keys;
use crate::plan::node;

#[derive(Debug)]
pub(super) struct OrderJoins;

impl OptimizerRule for OrderJoins {
    fn name(&self) -> &str {
        "order_joins"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !plan.exists(|part| Ok(matches!(part, LogicalPlan::Join(_))))? {
            return Ok(Transformed::no(plan));
        }
        Ok(Transformed::yes(order(plan)?.plan))
    }
}

/// `plan` with its joins ordered, and its columns as they were.
fn order(plan: LogicalPlan) -> Result<EstimatedPlan> {
    if matches!(plan, LogicalPlan::Join(_)) {
        let schema = Arc::clone(plan.schema());
        let mut planned = order_join(plan)?;
        if !planned.plan.schema().logically_equivalent_names_and_types(&schema) {
            planned.plan = node::project(
                planned.plan,
                schema.columns().into_iter().map(Expr::Column).collect(),
            )?;
        }
        return Ok(planned);
    }
    let mut inputs = Vec::new();
    let plan = plan.map_children(|input| {
        let EstimatedPlan { plan, estimate } = order(input)?;
        inputs.push(estimate);
        Ok(Transformed::yes(plan))
    })?;
    Ok(EstimatedPlan { estimate: Estimate::of(&plan.data, inputs), plan: plan.data })
}

/// `plan` with its joins ordered. Unlike [`order`], it may change the order of the columns.
fn order_join(plan: LogicalPlan) -> Result<EstimatedPlan> {
    match plan {
        LogicalPlan::Join(Join { join_type: JoinType::Inner | JoinType::LeftSemi, .. }) => {
            let mut region = Region::default();
            region.gather(plan)?;
            region.arrange()
        }
        LogicalPlan::Join(join) => {
            let conditions = join_keys::conditions(&join);
            let (left, right) =
                (order_join(node::take(join.left))?, order_join(node::take(join.right))?);
            left.join(right, join.join_type, conditions)
        }
        other => order(other),
    }
}

/// Inputs that are joined by inner and semi joins alone, so that any order gives the same rows.
#[derive(Default)]
struct Region {
    inputs: Vec<EstimatedPlan>,
    conditions: Vec<Expr>,
    semi_joins: Vec<(EstimatedPlan, Vec<Expr>)>,
}

impl Region {
    fn gather(&mut self, plan: LogicalPlan) -> Result<()> {
        match plan {
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                self.conditions.extend(join_keys::conditions(&join));
                self.gather(node::take(join.left))?;
                self.gather(node::take(join.right))?;
            }
            LogicalPlan::Join(join) if join.join_type == JoinType::LeftSemi => {
                let conditions = join_keys::conditions(&join);
                self.gather(node::take(join.left))?;
                self.semi_joins.push((order_join(node::take(join.right))?, conditions));
            }
            LogicalPlan::Filter(filter)
                if node::is_inner_join(&filter.input) && !filter.predicate.is_volatile() =>
            {
                self.conditions.extend(node::split(Operator::And, filter.predicate));
                self.gather(node::take(filter.input))?;
            }
            other => self.inputs.push(order_join(other)?),
        }
        Ok(())
    }

    fn arrange(mut self) -> Result<EstimatedPlan> {
        // A semi join that drops most rows of one input is done on that input; others come last.
        let mut last = Vec::new();
        for (right, conditions) in self.semi_joins {
            let columns = conditions.iter().flat_map(Expr::column_refs);
            let own: Vec<_> = columns.filter(|column| !node::has(&right.plan, column)).collect();
            let selective = |input: &&mut EstimatedPlan| {
                let kept = || {
                    input.estimate.clone().joined(
                        right.estimate.clone(),
                        JoinType::LeftSemi,
                        &conditions,
                    )
                };
                own.iter().all(|column| node::has(&input.plan, column))
                    && kept().rows < input.estimate.rows / 2.0
            };
            match self.inputs.iter_mut().find(selective) {
                Some(input) => {
                    *input = std::mem::take(input).join(right, JoinType::LeftSemi, conditions)?
                }
                None => last.push((right, conditions)),
            }
        }
        let joined = join_graph::join_all(self.inputs, self.conditions)?;
        last.into_iter()
            .try_fold(joined, |left, (right, on)| left.join(right, JoinType::LeftSemi, on))
    }
}
