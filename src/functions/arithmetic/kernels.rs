//! Checked arithmetic over arrays of integers and floats.

use arrow::array::ArrayRef;
use arrow::datatypes::{Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};

use super::pair::Pair;
use super::{Operator, decimals};
use crate::error::{Error, Result};
use crate::functions::operand::Operand;
use crate::value::Type;
use crate::value::cast::{Cast, cast_array};

/// `left operator right` as a value of type `ty`.
pub(crate) fn apply(
    left: Operand,
    operator: Operator,
    right: Operand,
    ty: Type,
) -> Result<Operand> {
    let convert = |operand: Operand| match (operand.ty.base(), ty.base()) {
        (Type::Decimal { .. }, Type::Decimal { .. }) => Ok(operand),
        (_, Type::Decimal { .. }) => operand.cast(&Type::Decimal { precision: 19, scale: 0 }),
        _ => operand.cast(&ty),
    };
    let pair = Pair { left: convert(left)?, right: convert(right)?, operator, ty };

    macro_rules! integers {
        ($arrow:ty) => {
            match operator {
                Operator::Add => {
                    pair.run::<$arrow>(|a, b| a.overflowing_add(b), |a, b| a.checked_add(b))
                }
                Operator::Subtract => {
                    pair.run::<$arrow>(|a, b| a.overflowing_sub(b), |a, b| a.checked_sub(b))
                }
                Operator::Multiply => {
                    pair.run::<$arrow>(|a, b| a.overflowing_mul(b), |a, b| a.checked_mul(b))
                }
                Operator::Divide => pair.run_carefully::<$arrow>(|a, b| a.checked_div(b)),
                Operator::Remainder => {
                    pair.run_carefully::<$arrow>(|a, b| (b != 0).then(|| a.wrapping_rem(b)))
                }
            }
        };
    }
    macro_rules! floats {
        ($arrow:ty, $float:ty) => {{
            let noted = |r: $float, zero_is_right: bool| {
                (r, !r.is_finite() | ((r == 0.0) & !zero_is_right))
            };
            let careful = |a: $float, b: $float| {
                float(a.into(), operator, b.into(), |r| (r as $float).into()).map(|r| r as $float)
            };
            match operator {
                Operator::Add => pair.run::<$arrow>(|a, b| noted(a + b, true), careful),
                Operator::Subtract => pair.run::<$arrow>(|a, b| noted(a - b, true), careful),
                Operator::Multiply => {
                    pair.run::<$arrow>(|a, b| noted(a * b, (a == 0.0) | (b == 0.0)), careful)
                }
                Operator::Divide => pair.run::<$arrow>(|a, b| noted(a / b, a == 0.0), careful),
                Operator::Remainder => pair.run_carefully::<$arrow>(careful),
            }
        }};
    }
    let array = match pair.ty {
        Type::TinyInt => integers!(Int8Type),
        Type::SmallInt => integers!(Int16Type),
        Type::Integer => integers!(Int32Type),
        Type::BigInt => integers!(Int64Type),
        Type::Real => floats!(Float32Type, f32),
        Type::Double => floats!(Float64Type, f64),
        _ => decimals::run(&pair),
    }?;
    Ok(Operand { array, constant: pair.left.constant && pair.right.constant, ty: pair.ty })
}

/// `None` for a zero divisor, and for a result that `narrow` leaves infinite or zero though the
/// true one is neither.
fn float(a: f64, operator: Operator, b: f64, narrow: impl Fn(f64) -> f64) -> Option<f64> {
    let (result, may_be_zero) = match operator {
        Operator::Add => (a + b, true),
        Operator::Subtract => (a - b, true),
        Operator::Multiply => (a * b, a == 0.0 || b == 0.0),
        Operator::Divide | Operator::Remainder if b == 0.0 && !a.is_nan() => return None,
        Operator::Divide => (a / b, a == 0.0 || b.is_infinite()),
        Operator::Remainder => (a % b, true),
    };
    match narrow(result) {
        result if result.is_nan() => Some(f64::NAN),
        result if result.is_infinite() && a.is_finite() && b.is_finite() => None,
        result => (result != 0.0 || may_be_zero).then_some(result),
    }
}

/// `-operand`, for a number.
pub(crate) fn negate(operand: &Operand) -> Result<ArrayRef> {
    let negated = arrow::compute::kernels::numeric::neg(&operand.array).map_err(|_| {
        Error::out_of_range(format!("negation is out of range for type {}", operand.ty))
    })?;
    // The cast takes the sign off a NaN again.
    if operand.ty.is_float() {
        cast_array(&negated, &operand.ty, Cast::Explicit)
    } else {
        Ok(negated)
    }
}
