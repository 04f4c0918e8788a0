//! Moving each condition as near to the tables as it can go.
//!
//! DataFusion's rule moves a condition that reads no column beneath an aggregate with no groups,
//! which then gives the row that `HAVING false` should have removed.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::{
    EmptyRelation, Expr, Join, JoinType, LogicalPlan, Operator, Projection,
    TableProviderFilterPushDown, TableScan,
};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::implied::{implied_by_equalities, implied_for_side, rejects_nulls};
use super::join_keys;
use crate::plan::node;

/// A condition passes a projection only while that makes it no more than this many steps longer.
const MAX_GROWTH: usize = 24;

#[derive(Debug)]
pub(super) struct PushFilters;

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        "push_filters"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        push(plan, Vec::new()).map(Transformed::yes)
    }
}

/// The rows of `plan` that pass all `conditions`, none of which is volatile.
fn push(plan: LogicalPlan, mut conditions: Vec<Expr>) -> Result<LogicalPlan> {
    conditions
        .retain(|condition| condition.as_literal() != Some(&ScalarValue::Boolean(Some(true))));
    if conditions.iter().any(never_holds) {
        return Ok(no_rows(plan.schema()));
    }
    let mut passing = |passes: &dyn Fn(&Column) -> bool| -> Vec<Expr> {
        conditions
            .extract_if(.., |condition| condition.column_refs().into_iter().all(passes))
            .collect()
    };
    let below = match plan {
        LogicalPlan::Filter(filter) => {
            let own = node::split(Operator::And, filter.predicate);
            let (volatile, mut steady): (Vec<_>, Vec<_>) =
                own.into_iter().partition(Expr::is_volatile);
            steady.extend(conditions);
            return Ok(node::filter(push(node::take(filter.input), steady)?, volatile)?);
        }
        LogicalPlan::Join(join) => return push_into_join(join, conditions),
        LogicalPlan::TableScan(scan) => return push_into_scan(scan, conditions),
        LogicalPlan::Projection(ref projection) => {
            let mut below = Vec::new();
            for condition in std::mem::take(&mut conditions) {
                match beneath(projection, &condition)? {
                    Some(rewritten) => below.push(rewritten),
                    None => conditions.push(condition),
                }
            }
            below
        }
        LogicalPlan::Aggregate(ref aggregate) if !aggregate.group_expr.is_empty() => {
            passing(&|column| is_listed(column, &aggregate.group_expr))
        }
        LogicalPlan::Window(ref window) => {
            passing(&|column| window.window_expr.iter().all(|call| is_partitioned_by(call, column)))
        }
        LogicalPlan::Unnest(ref unnest) => passing(&|column| !unnest.exec_columns.contains(column)),
        // The inputs of a union have its column names.
        LogicalPlan::Sort(_) | LogicalPlan::Union(_) => std::mem::take(&mut conditions),
        _ => Vec::new(),
    };
    let plan = plan.map_children(|input| push(input, below.clone()).map(Transformed::yes))?.data;
    Ok(node::filter(plan, conditions)?)
}

fn never_holds(condition: &Expr) -> bool {
    condition.as_literal().is_some_and(|value| *value != ScalarValue::Boolean(Some(true)))
}

fn no_rows(schema: &DFSchemaRef) -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: Arc::clone(schema) })
}

fn is_listed(column: &Column, exprs: &[Expr]) -> bool {
    exprs.iter().any(|expr| expr.try_as_col() == Some(column))
}

fn is_partitioned_by(window_call: &Expr, column: &Column) -> bool {
    node::contains(window_call, |part| match part {
        Expr::WindowFunction(call) => is_listed(column, &call.params.partition_by),
        _ => false,
    })
}

/// `condition` in terms of the input of `projection`, if it can be tested there.
fn beneath(projection: &Projection, condition: &Expr) -> Result<Option<Expr>> {
    let (mut steps, mut repeatable) = (0, true);
    let rewritten = node::replace(condition.clone(), |part| {
        let Expr::Column(column) = part else {
            // Calls are what makes a deep expression slow to plan.
            steps += usize::from(matches!(part, Expr::ScalarFunction(_) | Expr::Case(_)));
            return Ok(None);
        };
        let value = projection.expr[projection.schema.index_of_column(column)?].clone().unalias();
        if !matches!(value, Expr::Column(_)) {
            repeatable &= !value.is_volatile();
            node::contains(&value, |_| {
                steps += 1;
                steps > MAX_GROWTH
            });
            repeatable &= steps <= MAX_GROWTH;
        }
        Ok(Some(value))
    })?;
    Ok(repeatable.then_some(rewritten))
}

fn push_into_scan(mut scan: TableScan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let support = scan.source.supports_filters_pushdown(&Vec::from_iter(&conditions))?;
    let mut above = Vec::new();
    for (condition, support) in conditions.into_iter().zip(support) {
        if support != TableProviderFilterPushDown::Exact {
            above.push(condition.clone());
        }
        if support != TableProviderFilterPushDown::Unsupported {
            scan.filters.push(condition);
        }
    }
    Ok(node::filter(LogicalPlan::TableScan(scan), above)?)
}

fn push_into_join(join: Join, mut above: Vec<Expr>) -> Result<LogicalPlan> {
    use JoinType::{Full, Inner, Left, LeftAnti, LeftSemi, Right};
    let mut on = join_keys::conditions(&join);
    let (left, right) = (Arc::clone(join.left.schema()), Arc::clone(join.right.schema()));
    // An outer join need not add rows that a condition above it drops again.
    let drops_padding =
        |side: &DFSchema| above.iter().any(|condition| rejects_nulls(condition, side));
    let kind = match join.join_type {
        Left if drops_padding(&right) => Inner,
        Full => match (drops_padding(&left), drops_padding(&right)) {
            (true, true) => Inner,
            (true, false) => Left,
            (false, true) => Right,
            (false, false) => Full,
        },
        other => other,
    };
    if kind == Inner {
        on.append(&mut above);
        if on.iter().any(never_holds) {
            return Ok(no_rows(&join.schema));
        }
    }
    let (mut to_left, mut to_right) = (Vec::new(), Vec::new());
    // A side's rows can be dropped for failing `on` unless the join keeps those that do not match.
    if matches!(kind, Inner | LeftSemi | Right) {
        to_left.extend(take_for_side(&mut on, &left));
    }
    if matches!(kind, Inner | LeftSemi | LeftAnti | Left) {
        to_right.extend(take_for_side(&mut on, &right));
    }
    match kind {
        Left | LeftSemi | LeftAnti => to_left.extend(take_for_side(&mut above, &left)),
        Right => to_right.extend(take_for_side(&mut above, &right)),
        _ => {}
    }
    if matches!(kind, Inner | LeftSemi | LeftAnti | Left) {
        implied_by_equalities(&on, &to_left, &right, &mut to_right);
    }
    if matches!(kind, Inner | LeftSemi | Right) {
        implied_by_equalities(&on, &to_right, &left, &mut to_left);
    }
    let (left, right) =
        (push(node::take(join.left), to_left)?, push(node::take(join.right), to_right)?);
    Ok(node::filter(node::join(left, right, kind, on)?, above)?)
}

/// Takes the `conditions` that need only `side`, and adds what the others imply for it.
fn take_for_side(conditions: &mut Vec<Expr>, side: &DFSchema) -> Vec<Expr> {
    let is_local = |condition: &mut Expr| {
        condition.column_refs().iter().all(|column| side.is_column_from_schema(column))
            && !condition.is_volatile()
    };
    let mut taken: Vec<Expr> = conditions.extract_if(.., is_local).collect();
    taken.extend(conditions.iter().filter_map(|condition| implied_for_side(condition, side)));
    taken
}
