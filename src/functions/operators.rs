//! Which function an operator means, given the types of its operands.

use std::sync::{Arc, LazyLock};

use datafusion::common::{DFSchema, Result as DfResult};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{self, Expr, binary_expr, lit};
use sqlparser::ast::BinaryOperator as Op;

use super::arithmetic::{self, Operator, operand_type};
use super::operand::type_in;
use super::registry::call_named;
use super::{cast_to, decimal_power};
use crate::error::Result;
use crate::value::Type;

#[derive(Debug)]
pub(super) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> DfResult<PlannerResult<RawBinaryExpr>> {
        let is_json = |side| type_in(side, schema).map(|ty| ty.is_some_and(|ty| ty.is_json()));
        let has_json =
            || Ok::<_, crate::error::Error>(is_json(&expr.left)? || is_json(&expr.right)?);
        let function = match expr.op {
            Op::Plus => return planned(plan_arithmetic(expr, Operator::Add, schema)),
            Op::Minus => return planned(plan_arithmetic(expr, Operator::Subtract, schema)),
            Op::Multiply => return planned(plan_arithmetic(expr, Operator::Multiply, schema)),
            Op::Divide => return planned(plan_arithmetic(expr, Operator::Divide, schema)),
            Op::Modulo => return planned(plan_arithmetic(expr, Operator::Remainder, schema)),
            Op::StringConcat => return planned(plan_concatenation(expr, schema)),
            Op::PGExp | Op::BitwiseXor => match decimal_power(&expr.left, &expr.right, schema)? {
                Some(power) => return planned(Ok(power)),
                None => "power",
            },
            Op::PGBitwiseShiftLeft => "<<",
            Op::PGBitwiseShiftRight => ">>",
            Op::PGStartsWith => "starts_with",
            Op::PGOverlap => "&&",
            Op::Arrow => "->",
            Op::LongArrow => "->>",
            Op::HashArrow => "#>",
            Op::HashLongArrow => "#>>",
            Op::HashMinus => "#-",
            Op::Question => "json_exists",
            Op::QuestionPipe => "json_exists_any",
            Op::QuestionAnd => "json_exists_all",
            Op::AtArrow | Op::ArrowAt => {
                let function = if has_json()? { "jsonb_contains" } else { "@>" };
                let RawBinaryExpr { op, left, right } = expr;
                let args = if op == Op::AtArrow { vec![left, right] } else { vec![right, left] };
                return planned(call_named(function, args));
            }
            Op::PGRegexMatch | Op::PGRegexIMatch | Op::PGRegexNotMatch | Op::PGRegexNotIMatch => {
                let ignores_case = matches!(expr.op, Op::PGRegexIMatch | Op::PGRegexNotIMatch);
                let is_negated = matches!(expr.op, Op::PGRegexNotMatch | Op::PGRegexNotIMatch);
                let flags = lit(if ignores_case { "i" } else { "" });
                let matches = call_named("regexp_like", vec![expr.left, expr.right, flags])?;
                return planned(Ok(if is_negated { !matches } else { matches }));
            }
            _ => return Ok(PlannerResult::Original(expr)),
        };
        planned(call_named(function, vec![expr.left, expr.right]))
    }

    fn plan_extract(&self, args: Vec<Expr>) -> DfResult<PlannerResult<Vec<Expr>>> {
        planned(call_named("extract", args))
    }

    fn plan_position(&self, args: Vec<Expr>) -> DfResult<PlannerResult<Vec<Expr>>> {
        planned(call_named("strpos", args))
    }

    fn plan_overlay(&self, args: Vec<Expr>) -> DfResult<PlannerResult<Vec<Expr>>> {
        planned(call_named("overlay", args))
    }

    fn plan_substring(&self, args: Vec<Expr>) -> DfResult<PlannerResult<Vec<Expr>>> {
        planned(call_named("substring", args))
    }
}

fn planned<T>(expr: Result<Expr>) -> DfResult<PlannerResult<T>> {
    Ok(PlannerResult::Planned(expr?))
}

fn plan_arithmetic(expr: RawBinaryExpr, operator: Operator, schema: &DFSchema) -> Result<Expr> {
    let RawBinaryExpr { left, right, .. } = expr;
    let (left, left_type, right, right_type) =
        match (operand_type(&left, schema)?, operand_type(&right, schema)?) {
            (Some(a), Some(b)) => (left, a, right, b),
            (Some(a), None) => {
                let b = type_beside(&a, operator);
                (left, a, cast_to(right, &b), b)
            }
            (None, Some(b)) => {
                let a = type_beside(&b, operator);
                (cast_to(left, &a), a, right, b)
            }
            (None, None) => {
                let ty = Type::Integer;
                (cast_to(left, &ty), ty.clone(), cast_to(right, &ty), ty)
            }
        };
    if left_type.is_number() && right_type.is_number() {
        return Ok(arithmetic::plan(
            left,
            operator,
            right,
            &operator.result(&left_type, &right_type),
        ));
    }
    match (&left_type, operator) {
        (Type::Json | Type::Jsonb, Operator::Subtract) => {
            call_named("jsonb_delete", vec![left, right])
        }
        _ => call_named(operator.symbol(), vec![left, right]),
    }
}

/// The type of a `NULL` or a quoted literal whose other operand has type `known`.
fn type_beside(known: &Type, operator: Operator) -> Type {
    match (known, operator) {
        (Type::Json | Type::Jsonb, _) => Type::Text,
        (Type::Interval, Operator::Multiply | Operator::Divide) => Type::Double,
        (Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz, Operator::Add) => {
            Type::Interval
        }
        _ => known.clone(),
    }
}

/// `||` joins lists, JSON or bytes, and otherwise the text forms of its operands.
fn plan_concatenation(expr: RawBinaryExpr, schema: &DFSchema) -> Result<Expr> {
    let RawBinaryExpr { left, right, .. } = expr;
    let types = [type_in(&left, schema)?, type_in(&right, schema)?];
    let all_are = |ty: Type| {
        let known = || types.iter().flatten();
        known().next().is_some() && known().all(|t| *t.base() == ty)
    };
    let is_list = |ty: &Type| matches!(ty, Type::List(_) | Type::Vector(_));
    if types.iter().flatten().any(is_list) {
        call_named("array_cat", vec![left, right])
    } else if all_are(Type::Json) {
        call_named("jsonb_concat", vec![left, right])
    } else if all_are(Type::Bytes) {
        call_named("byteacat", vec![left, right])
    } else {
        let (left, right) = (cast_to(left, &Type::Text), cast_to(right, &Type::Text));
        Ok(binary_expr(left, logical_expr::Operator::StringConcat, right))
    }
}

/// The planners of operators and special forms: ours, then DataFusion's.
pub(crate) static PLANNERS: LazyLock<Vec<Arc<dyn ExprPlanner>>> = LazyLock::new(|| {
    [vec![Arc::new(Operators) as _], SessionStateDefaults::default_expr_planners()].concat()
});
