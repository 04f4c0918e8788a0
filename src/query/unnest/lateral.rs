//! Joins whose right side uses the left's columns, or whose condition has a subquery.

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator};

use super::placeholder::Subquery;
use super::{Decorrelated, Outer, filter, has_subquery, is_correlated, mentions, values};
use crate::query::node::{self, Names};
use crate::query::shared;
use crate::{Error, Result};

/// Joins `left` and `right`. `kind` is not one that keeps the right side alone.
pub(in crate::query) fn lateral(
    mut left: LogicalPlan,
    mut right: LogicalPlan,
    kind: JoinType,
    mut conditions: Vec<Expr>,
    names: &mut Names,
) -> Result<LogicalPlan> {
    if kind == JoinType::Inner && !conditions.is_empty() {
        let joined = lateral(left, right, kind, Vec::new(), names)?;
        return filter(joined, node::combine(Operator::And, conditions), names);
    }
    for condition in
        conditions.extract_if(.., |condition| has_subquery(condition)).collect::<Vec<_>>()
    {
        let uses = |side: &LogicalPlan| {
            let columns = node::references(side);
            node::contains(&condition, |part| {
                Subquery::of(part).is_some() && mentions(part, &columns)
            })
        };
        let (uses_left, uses_right) = (uses(&left), uses(&right));
        let mut condition = [condition];
        match (uses_left, uses_right) {
            (_, false) => left = values(left, &mut condition, names)?,
            (false, true) => right = values(right, &mut condition, names)?,
            (true, true) if kind == JoinType::Full => {
                return Err(Error::unsupported(
                    "a subquery in a FULL JOIN's condition can use only one side",
                ));
            }
            (true, true) => {
                right = filter(right, std::mem::take(&mut condition[0]), names)?;
                continue;
            }
        }
        conditions.extend(condition);
    }
    if !is_correlated(&right, &node::references(&left))? {
        return node::join(left, right, kind, conditions);
    }
    if kind == JoinType::Inner
        && let Some(plan) = on_each_row(&right, &left)?
    {
        return Ok(plan);
    }
    let plan = shared::repeatable(left, names)?;
    let mut outer = Outer { base: plan.clone(), plan, done: Vec::new(), names };
    let Decorrelated { rows, conditions: ties } = outer.decorrelate(right)?;
    node::join(outer.plan, rows, kind, [ties, conditions].concat())
}

/// If `steps` read no table, as `unnest(t.list)` does not, they can run on `rows` with no join.
fn on_each_row(steps: &LogicalPlan, rows: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    if node::is_one_row(steps) {
        return Ok(Some(rows.clone()));
    }
    let (LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_)) = steps
    else {
        return Ok(None);
    };
    let Some(input) = on_each_row(steps.inputs()[0], rows)? else { return Ok(None) };
    Ok(Some(match steps {
        LogicalPlan::Unnest(unnest) => node::flatten(input, unnest.exec_columns.clone())?,
        LogicalPlan::Filter(_) => node::filter(input, steps.expressions())?,
        _ => node::project(input, [node::references(rows), steps.expressions()].concat())?,
    }))
}
