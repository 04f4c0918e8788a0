//! What a condition implies, beyond what it says.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::join_keys;
use super::workarounds::guard;
use crate::plan::node;

/// Whether `condition` fails for every row in which all the columns of `side` are null.
pub(super) fn rejects_nulls(condition: &Expr, side: &DFSchema) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            rejects_nulls(left, side) || rejects_nulls(right, side)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            rejects_nulls(left, side) && rejects_nulls(right, side)
        }
        Expr::IsNotNull(value) | Expr::IsTrue(value) | Expr::IsFalse(value) => {
            is_null_with(value, side)
        }
        other => is_null_with(other, side),
    }
}

fn is_null_with(expr: &Expr, side: &DFSchema) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let is_null = |operand: &Expr| is_null_with(operand, side);
    match expr {
        Expr::Column(column) => side.is_column_from_schema(column),
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            is_null(left) || is_null(right)
        }
        Expr::Not(operand) => is_null(operand),
        Expr::Cast(cast) => is_null(&cast.expr),
        Expr::Like(like) => is_null(&like.expr),
        Expr::InList(list) => is_null(&list.expr),
        Expr::ScalarFunction(call) => {
            call.func.inner().is_strict() && call.args.iter().any(is_null)
        }
        _ => false,
    }
}

/// From `(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)`, the part `a.x = 1 OR a.x = 3`.
pub(super) fn implied_for_side(condition: &Expr, side: &DFSchema) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) = condition else { return None };
    let local_parts = |alternative| {
        let mut parts = node::split(Operator::And, alternative);
        parts.retain(|part| {
            join_keys::is_over(part, side) && !part.is_volatile() && !guard::may_fail(part)
        });
        (!parts.is_empty()).then(|| node::combine(Operator::And, parts))
    };
    let alternatives = node::split(Operator::Or, condition.clone()).into_iter().map(local_parts);
    Some(node::combine(Operator::Or, alternatives.collect::<Option<_>>()?))
}

/// From `a.x = b.x` among `equalities` and `a.x < 5` among `known`, adds `b.x < 5` to `implied`,
/// which are the conditions for `side`.
pub(super) fn implied_by_equalities(
    equalities: &[Expr],
    known: &[Expr],
    side: &DFSchema,
    implied: &mut Vec<Expr>,
) {
    for (a, b, _) in equalities.iter().filter_map(join_keys::equality) {
        let (Expr::Column(_), Expr::Column(_)) = (a, b) else { continue };
        for condition in known {
            let Some(column) = tested_column(condition).filter(|column| [a, b].contains(column))
            else {
                continue;
            };
            let mut copy = condition.clone();
            let other = if column == a { b } else { a };
            match &mut copy {
                Expr::BinaryExpr(test) => *test.left = other.clone(),
                Expr::InList(test) => *test.expr = other.clone(),
                _ => continue,
            }
            if join_keys::is_over(other, side) && !implied.contains(&copy) {
                implied.push(copy);
            }
        }
    }
}

/// The left side of a test that a scan can prune by.
fn tested_column(condition: &Expr) -> Option<&Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | Lt | LtEq | Gt | GtEq, right }) => {
            right.as_literal().map(|_| &**left)
        }
        Expr::InList(test) if test.list.iter().all(|item| item.as_literal().is_some()) => {
            Some(&test.expr)
        }
        _ => None,
    }
}
