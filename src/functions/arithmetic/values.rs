//! Arithmetic on two single values.
//!
//! The usual cases are computed here. The rest, and every error, is left to the kernels.

use super::Operator;
use super::kernels::apply;
use crate::error::Result;
use crate::functions::operand::Operand;
use crate::value::array::{build, value_at};
use crate::value::cast::{Cast, cast_value};
use crate::value::decimal::MAX_PRECISION;
use crate::value::order::{as_decimal, as_float};
use crate::value::{Decimal, Type, Value};

/// `left operator right` as a value of type `ty`. Each operand is a number or null.
pub(crate) fn apply_to_values(
    left: &Value,
    operator: Operator,
    right: &Value,
    ty: &Type,
) -> Result<Value> {
    if left.is_null() || right.is_null() {
        return Ok(Value::Null);
    }
    let result = match (left, right, ty.base()) {
        (Value::Integer(a), Value::Integer(b), _) if ty.is_integer() => {
            integers(*a, operator, *b, ty)
        }
        (_, _, Type::Decimal { precision, scale }) => {
            decimals(left, operator, right, *precision, *scale)
        }
        (_, _, Type::Double) => doubles(left, operator, right),
        _ => None,
    };
    match result {
        Some(result) => Ok(result),
        None => {
            let result = apply(operand(left)?, operator, operand(right)?, ty.clone())?;
            Ok(value_at(&result.array, 0, ty))
        }
    }
}

fn integers(a: i64, operator: Operator, b: i64, ty: &Type) -> Option<Value> {
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
    };
    cast_value(Value::Integer(result?), ty, Cast::Assignment).ok()
}

/// `None` unless the result is exact and fits.
fn decimals(a: &Value, operator: Operator, b: &Value, precision: u8, scale: u8) -> Option<Value> {
    let (a, b) = (as_decimal(a)?, as_decimal(b)?);
    let raised =
        |number: Decimal| number.digits_as(MAX_PRECISION, scale).filter(|_| number.scale <= scale);
    let digits = match operator {
        Operator::Add => raised(a)?.checked_add(raised(b)?),
        Operator::Subtract => raised(a)?.checked_sub(raised(b)?),
        Operator::Multiply if a.scale + b.scale == scale => a.digits.checked_mul(b.digits),
        _ => None,
    };
    let digits = Decimal { digits: digits?, scale }.digits_as(precision, scale)?;
    Some(Value::Decimal(Decimal { digits, scale }))
}

/// `None` unless the result is finite and not zero, since any other may be an overflow or underflow.
fn doubles(a: &Value, operator: Operator, b: &Value) -> Option<Value> {
    let float = |value: &Value| match value {
        Value::Integer(integer) => Some(*integer as f64),
        other => as_float(other),
    };
    let (a, b) = (float(a)?, float(b)?);
    let result = match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        Operator::Remainder => return None,
    };
    result.is_normal().then_some(Value::Double(result))
}

fn operand(number: &Value) -> Result<Operand> {
    let ty = match number {
        Value::Integer(_) => Type::BigInt,
        Value::Decimal(decimal) => Type::Decimal { precision: MAX_PRECISION, scale: decimal.scale },
        Value::Real(_) => Type::Real,
        _ => Type::Double,
    };
    Ok(Operand { array: build(&ty, [number])?, ty, constant: false })
}
