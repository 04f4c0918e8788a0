//! Whether a query's conditions imply that of a partial index.
//!
//! The proof is simple and may fail where one exists, which costs only the use of the index.
//!
//! ```text
//! state = 'open'        implies    state <> 'done', state IN ('new', 'open')
//! total > 500           implies    total > 100, total IS NOT NULL
//! gone = false          implies    NOT gone
//! ```

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};

use super::typing;
use crate::plan::{node, optimize};

/// Whether `wanted` is true wherever all of `known` are.
pub(super) fn all_imply(known: &[Expr], wanted: &Expr) -> bool {
    match wanted {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            all_imply(known, left) && all_imply(known, right)
        }
        _ => known.iter().any(|given| implies(given, wanted)),
    }
}

pub(super) fn implies(given: &Expr, wanted: &Expr) -> bool {
    use Operator::{And, Or};
    match (given, wanted) {
        _ if given == wanted => true,
        (Expr::BinaryExpr(BinaryExpr { left, op: Or, right }), _) => {
            implies(left, wanted) && implies(right, wanted)
        }
        (_, Expr::BinaryExpr(BinaryExpr { left, op: And, right })) => {
            implies(given, left) && implies(given, right)
        }
        (Expr::BinaryExpr(BinaryExpr { left, op: And, right }), _) => {
            implies(left, wanted) || implies(right, wanted)
        }
        _ if holds_for_each_value(given, wanted) => true,
        (_, Expr::BinaryExpr(BinaryExpr { left, op: Or, right })) => {
            implies(given, left) || implies(given, right)
        }
        (_, Expr::IsNotNull(value)) => rejects_null(given, value),
        _ => is_narrower(given, wanted),
    }
}

/// If `condition` limits a value to a list of constants: that value, and the constants.
pub(super) fn listed_values(condition: &Expr) -> Option<(&Expr, Vec<Expr>)> {
    let (value, constants) = match condition {
        Expr::OuterReferenceColumn(..) => (condition, vec![lit(true)]),
        Expr::IsTrue(value) => (&**value, vec![lit(true)]),
        Expr::Not(value) | Expr::IsFalse(value) => (&**value, vec![lit(false)]),
        Expr::IsNull(value) => (&**value, vec![node::null_of(&node::type_of(value).ok()?).ok()?]),
        Expr::InList(list) if !list.negated => (&*list.expr, list.list.clone()),
        _ => match bound(condition)? {
            (value, Operator::Eq, constant) => (value, vec![lit(constant.clone())]),
            _ => return None,
        },
    };
    let is_exact = |constant: &Expr| constant.as_literal().is_some_and(has_one_form);
    constants.iter().all(is_exact).then_some((value, constants))
}

/// Whether values of this type are equal only if they are the same, and sort as Arrow sorts them.
fn has_one_form(constant: &ScalarValue) -> bool {
    let ty = constant.data_type();
    !(ty.is_floating()
        || ty.is_nested()
        || matches!(constant, ScalarValue::IntervalMonthDayNano(_)))
}

fn holds_for_each_value(given: &Expr, wanted: &Expr) -> bool {
    let Some((value, constants)) = listed_values(given) else { return false };
    let holds = |constant: &Expr| {
        let with_constant =
            node::replace(wanted.clone(), |part| Ok((part == value).then(|| constant.clone())));
        with_constant.is_ok_and(|test| optimize::fold(test) == lit(true))
    };
    compares_plainly(value) && constants.iter().all(holds)
}

/// Whether `value` compares as the constants that stand for it do, which have no marks.
fn compares_plainly(value: &Expr) -> bool {
    typing::type_of_expr(value).is_ok_and(|ty| ty.is_key())
}

/// `condition` as `value op constant`, on whichever side its constant is written.
fn bound(condition: &Expr) -> Option<(&Expr, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    match (left.as_literal(), right.as_literal()) {
        (_, Some(constant)) => Some((left, *op, constant)),
        (Some(constant), _) => Some((right, op.swap()?, constant)),
        _ => None,
    }
}

/// Whether both compare one value with a constant, and `given` has the tighter bound.
fn is_narrower(given: &Expr, wanted: &Expr) -> bool {
    use Operator::{Gt, GtEq, Lt, LtEq};
    let (Some((value, op, own)), Some((other, wanted_op, limit))) = (bound(given), bound(wanted))
    else {
        return false;
    };
    let test = match (op, wanted_op) {
        (Gt, Gt | GtEq) | (GtEq, GtEq) => GtEq,
        (Lt, Lt | LtEq) | (LtEq, LtEq) => LtEq,
        (GtEq, Gt) | (LtEq, Lt) => wanted_op,
        _ => return false,
    };
    value == other
        && compares_plainly(value)
        && optimize::fold(binary_expr(lit(own.clone()), test, lit(limit.clone()))) == lit(true)
}

/// Whether `condition` cannot be true where `value` is null.
fn rejects_null(condition: &Expr, value: &Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            **left == *value || **right == *value
        }
        Expr::InList(list) => *list.expr == *value,
        Expr::Like(like) => *like.expr == *value,
        _ => false,
    }
}
