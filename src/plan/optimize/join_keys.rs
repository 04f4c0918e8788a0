//! A join's conditions, as a list and as the keys of a hash join.

use std::sync::Arc;

use datafusion::common::{DFSchema, NullEquality, Result};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, JoinConstraint, JoinType, LogicalPlan, Operator,
    binary_expr, utils::can_hash,
};

use crate::plan::node;

/// The sides of an equality, and whether it pairs nulls.
pub(super) fn equality(condition: &Expr) -> Option<(&Expr, &Expr, NullEquality)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    match op {
        Operator::Eq => Some((left, right, NullEquality::NullEqualsNothing)),
        Operator::IsNotDistinctFrom => Some((left, right, NullEquality::NullEqualsNull)),
        _ => None,
    }
}

pub(super) fn conditions(join: &Join) -> Vec<Expr> {
    let op = match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    };
    let keys = join.on.iter().map(|(left, right)| binary_expr(left.clone(), op, right.clone()));
    keys.chain(join.filter.iter().flat_map(|filter| node::split(Operator::And, filter.clone())))
        .collect()
}

/// Whether `expr` reads columns, and only those of `schema`.
pub(super) fn is_over(expr: &Expr, schema: &DFSchema) -> bool {
    let columns = expr.column_refs();
    !columns.is_empty() && columns.iter().all(|column| schema.is_column_from_schema(column))
}

/// A join that holds `build` in memory, with as many of `conditions` as keys as it can take.
pub(super) fn join(
    build: LogicalPlan,
    probe: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let (left, right) = (build.schema(), probe.schema());
    let key = |condition: &Expr| {
        let (a, b, nulls) = equality(condition).filter(|_| !condition.is_volatile())?;
        let (a, b) = if is_over(a, left) { (a, b) } else { (b, a) };
        let hashable = is_over(a, left) && is_over(b, right) && can_hash(&a.get_type(left).ok()?);
        hashable.then(|| (a.clone(), b.clone(), nulls))
    };
    // A join treats nulls alike in all its keys. If one key must pair nulls, each key that must not
    // gets an `IS NOT NULL` test.
    let pairs_nulls =
        conditions.iter().filter_map(key).any(|key| key.2 == NullEquality::NullEqualsNull);
    let (mut keys, mut rest) = (Vec::new(), Vec::new());
    for condition in conditions {
        match key(&condition) {
            Some((a, b, nulls)) => {
                if pairs_nulls && nulls == NullEquality::NullEqualsNothing {
                    rest.push(a.clone().is_not_null());
                }
                keys.push((a, b));
            }
            None => rest.push(condition),
        }
    }
    let nulls =
        if pairs_nulls { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
    let needs_filter = !rest.is_empty() || (keys.is_empty() && kind != JoinType::Inner);
    let filter = needs_filter.then(|| node::combine(Operator::And, rest));
    let (build, probe) = (Arc::new(build), Arc::new(probe));
    Ok(LogicalPlan::Join(Join::try_new(
        build,
        probe,
        keys,
        filter,
        kind,
        JoinConstraint::On,
        nulls,
        false,
    )?))
}
