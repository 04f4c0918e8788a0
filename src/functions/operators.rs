//! Which function an operator means, given the types of its operands.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, Operator as Builtin, binary_expr, lit};
use sqlparser::ast::BinaryOperator as Op;

use super::arithmetic::{self, Operator, operand_type};
use super::operand::type_in;
use super::registry::call_named;
use super::{cast_to, decimal_power, localize_call};
use crate::error::Result;
use crate::value::Type;

/// `left op right`, or `None` if there is no such operator. Comparisons, `AND` and `OR` are the
/// binder's. The operands hold their columns as references, so that they need no schema.
pub(crate) fn binary_operator(left: Expr, op: &Op, right: Expr) -> Result<Option<Expr>> {
    if let Some(operator) = arithmetic_operator(op) {
        return plan_arithmetic(left, operator, right).map(Some);
    }
    if let Some(operator) = builtin_operator(op) {
        return Ok(Some(binary_expr(left, operator, right)));
    }
    let function = match op {
        Op::StringConcat => return plan_concatenation(left, right).map(Some),
        Op::AtArrow => return plan_containment(left, right).map(Some),
        Op::ArrowAt => return plan_containment(right, left).map(Some),
        Op::PGRegexMatch | Op::PGRegexIMatch | Op::PGRegexNotMatch | Op::PGRegexNotIMatch => {
            let ignores_case = matches!(op, Op::PGRegexIMatch | Op::PGRegexNotIMatch);
            let is_negated = matches!(op, Op::PGRegexNotMatch | Op::PGRegexNotIMatch);
            let flags = lit(if ignores_case { "i" } else { "" });
            let matches = call_named("regexp_like", vec![left, right, flags])?;
            return Ok(Some(if is_negated { !matches } else { matches }));
        }
        Op::PGExp | Op::BitwiseXor => match decimal_power(&left, &right, &DFSchema::empty())? {
            Some(power) => return Ok(Some(power)),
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
        _ => return Ok(None),
    };
    call_named(function, vec![left, right]).map(Some)
}

fn arithmetic_operator(op: &Op) -> Option<Operator> {
    Some(match op {
        Op::Plus => Operator::Add,
        Op::Minus => Operator::Subtract,
        Op::Multiply => Operator::Multiply,
        Op::Divide => Operator::Divide,
        Op::Modulo => Operator::Remainder,
        _ => return None,
    })
}

/// The operators that DataFusion computes as PostgreSQL does.
fn builtin_operator(op: &Op) -> Option<Builtin> {
    Some(match op {
        Op::PGLikeMatch => Builtin::LikeMatch,
        Op::PGILikeMatch => Builtin::ILikeMatch,
        Op::PGNotLikeMatch => Builtin::NotLikeMatch,
        Op::PGNotILikeMatch => Builtin::NotILikeMatch,
        Op::BitwiseAnd => Builtin::BitwiseAnd,
        Op::BitwiseOr => Builtin::BitwiseOr,
        Op::PGBitwiseXor | Op::Xor => Builtin::BitwiseXor,
        _ => return None,
    })
}

/// `whole @> part`, for JSON or for lists.
fn plan_containment(whole: Expr, part: Expr) -> Result<Expr> {
    let schema = &DFSchema::empty();
    let is_json = |side| type_in(side, schema).map(|ty| ty.is_some_and(|ty| ty.is_json()));
    let function = if is_json(&whole)? || is_json(&part)? { "jsonb_contains" } else { "@>" };
    call_named(function, vec![whole, part])
}

fn plan_arithmetic(left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
    let schema = &DFSchema::empty();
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
        _ => {
            let mut args = vec![left, right];
            let zoned = localize_call(operator.symbol(), &mut args)?;
            zoned.map_or_else(|| call_named(operator.symbol(), args), Ok)
        }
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
fn plan_concatenation(left: Expr, right: Expr) -> Result<Expr> {
    let schema = &DFSchema::empty();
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
        Ok(binary_expr(left, Builtin::StringConcat, right))
    }
}
