//! Joins whose right side uses the left's columns, or whose condition has a subquery.

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator};

use super::{Decorrelated, OuterQuery, filter, has_subquery, is_correlated, mentions, values};
use crate::error::Result;
use crate::plan::node::Names;
use crate::plan::placeholder::Subquery;
use crate::plan::{node, shared};

/// Joins `left` and `right`. `kind` is not one that keeps the right side alone.
pub(crate) fn lateral(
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
    let spans_sides = |condition: &Expr| uses(condition, &left) && uses(condition, &right);
    if kind == JoinType::Full && conditions.iter().any(spans_sides) {
        return full_join(left, right, conditions, names);
    }
    for condition in
        conditions.extract_if(.., |condition| has_subquery(condition)).collect::<Vec<_>>()
    {
        let (uses_left, uses_right) = (uses(&condition, &left), uses(&condition, &right));
        let mut condition = [condition];
        match (uses_left, uses_right) {
            (_, false) => left = values(left, &mut condition, names)?,
            (false, true) => right = values(right, &mut condition, names)?,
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
    let mut outer = OuterQuery::over(shared::repeatable(left, names)?, names);
    let Decorrelated { rows, conditions: ties } = outer.decorrelate(right)?;
    node::join(outer.plan, rows, kind, [ties, conditions].concat())
}

/// Whether a subquery in `condition` uses the columns of `side`.
fn uses(condition: &Expr, side: &LogicalPlan) -> bool {
    let columns = node::references(side);
    node::contains(condition, |part| Subquery::of(part).is_some() && mentions(part, &columns))
}

/// A full join as a left join, followed by the rows of `right` that match nothing.
fn full_join(
    left: LogicalPlan,
    right: LogicalPlan,
    conditions: Vec<Expr>,
    names: &mut Names,
) -> Result<LogicalPlan> {
    let (left, right) = (shared::repeatable(left, names)?, shared::repeatable(right, names)?);
    let values = [node::references(&left), node::references(&right)].concat();
    let columns: Vec<_> = values.iter().filter_map(node::as_column).cloned().collect();
    let merged: Vec<_> = columns.iter().map(|column| names.column(&column.name)).collect();
    let matched = lateral(left.clone(), right.clone(), JoinType::Left, conditions.clone(), names)?;
    let unmatched = lateral(right, left, JoinType::LeftAnti, conditions, names)?;
    let branch = |rows: LogicalPlan| {
        let mut exprs = Vec::new();
        for ((value, column), name) in values.iter().zip(&columns).zip(&merged) {
            let null = node::null_of(&node::type_of(value)?)?;
            exprs.push(node::named(
                if node::has(&rows, column) { value.clone() } else { null },
                name,
            ));
        }
        node::project(rows, exprs)
    };
    node::rename(node::union(vec![branch(matched)?, branch(unmatched)?])?, &columns)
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
