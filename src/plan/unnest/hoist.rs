//! Lifting a subquery's correlated filters to its top, where they become a join's condition.
//!
//! ```text
//! EXISTS (SELECT * FROM b WHERE b.y > 0 AND b.id = a.id)
//!     a SEMI JOIN (b WHERE b.y > 0) ON b.id = a.id
//! ```

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator};

use super::{Decorrelated, carry, is_correlated, mentions, substitute_all};
use crate::error::Result;
use crate::plan::node::{self, Names};

/// `plan` without its references to `outer`, or `None` if one is beneath a step that a filter
/// cannot pass, or is not in a filter at all.
pub(super) fn hoist(
    plan: &LogicalPlan,
    outer: &[Expr],
    names: &mut Names,
) -> Result<Option<Decorrelated>> {
    if !is_correlated(plan, outer)? {
        return Ok(Some(Decorrelated { rows: plan.clone(), conditions: Vec::new() }));
    }
    let own_references = node::any_expression(plan, |expr| mentions(expr, outer));
    let mut from = |input: &LogicalPlan| hoist(input, outer, names);
    Ok(Some(match plan {
        LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => {
            let Some(Decorrelated { rows, mut conditions }) = from(&filter.input)? else {
                return Ok(None);
            };
            let kept = lift(Some(&filter.predicate), plan, outer, &mut conditions)?;
            Decorrelated { rows: node::filter(rows, kept)?, conditions }
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            let (Some(left), Some(right)) = (from(&join.left)?, from(&join.right)?) else {
                return Ok(None);
            };
            let mut conditions = [left.conditions, right.conditions].concat();
            let kept = lift(join.filter.as_ref(), plan, outer, &mut conditions)?;
            Decorrelated {
                rows: node::join(left.rows, right.rows, JoinType::Inner, kept)?,
                conditions,
            }
        }
        LogicalPlan::Join(join)
            if join.join_type != JoinType::Full
                && !own_references
                && !is_correlated(&join.right, outer)? =>
        {
            let Some(Decorrelated { rows, conditions }) = from(&join.left)? else {
                return Ok(None);
            };
            let (right, on) = (join.right.as_ref().clone(), Vec::from_iter(join.filter.clone()));
            Decorrelated { rows: node::join(rows, right, join.join_type, on)?, conditions }
        }
        LogicalPlan::Projection(projection) if !own_references => {
            let Some(Decorrelated { rows, conditions }) = from(&projection.input)? else {
                return Ok(None);
            };
            let mut needed = Vec::new();
            conditions
                .iter()
                .for_each(|condition| node::collect_references(condition, &mut needed));
            needed.retain(|value| {
                node::as_column(value).is_some_and(|column| node::has(&rows, column))
            });
            let mut exprs = projection.expr.clone();
            let carried = carry(&needed, &mut exprs, names)?;
            let conditions = substitute_all(conditions, &needed, &carried)?;
            Decorrelated { rows: node::project(rows, exprs)?, conditions }
        }
        _ => return Ok(None),
    }))
}

/// Moves the correlated parts of `node`'s `predicate` to `lifted`, and gives the rest.
fn lift(
    predicate: Option<&Expr>,
    node: &LogicalPlan,
    outer: &[Expr],
    lifted: &mut Vec<Expr>,
) -> Result<Vec<Expr>> {
    let Some(predicate) = predicate else { return Ok(Vec::new()) };
    let mut kept = Vec::new();
    for part in node::split(Operator::And, predicate.clone()) {
        if mentions(&part, outer) {
            lifted.push(node::delocalize(part, node)?);
        } else {
            kept.push(part);
        }
    }
    Ok(kept)
}
