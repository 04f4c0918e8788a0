//! Decimal arithmetic: the types of its results, and its kernels.
//!
//! Sums and products are exact as far as 38 digits allow. Nearly all real values fit 64 bits
//! whatever their declared precision, and then a product is one instruction and cannot overflow.

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, i256};

use super::Operator;
use super::pair::Pair;
use crate::error::Result;
use crate::value::Type;
use crate::value::decimal::{MAX_PRECISION, NUMERIC_SCALE, divide_rounding, power_of_ten};

/// The fewest places that a quotient or an average has.
pub(crate) const QUOTIENT_SCALE: u8 = 16;
/// The places that a product keeps when it cannot keep all. It leaves room for any `BIGINT`.
const PRODUCT_SCALE: u8 = 18;

/// The digits before and after the point. Any other operand counts as a `BIGINT`.
fn digits(ty: &Type) -> (u8, u8) {
    ty.digits().unwrap_or((19, 0))
}

pub(super) fn result_type(operator: Operator, left: &Type, right: &Type) -> Type {
    let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(left), digits(right));
    let finer = scale_a.max(scale_b);
    if finer == NUMERIC_SCALE && (*left == Type::Numeric || *right == Type::Numeric) {
        return Type::Numeric;
    }
    // The scale is `wanted` if there is room beside the whole digits, but never under `least`.
    let (whole, wanted, least) = match operator {
        Operator::Add | Operator::Subtract => (whole_a.max(whole_b) + 1, finer, finer),
        Operator::Remainder => (whole_a.min(whole_b), finer, finer),
        Operator::Multiply => {
            let exact = scale_a + scale_b;
            (whole_a + whole_b, exact, exact.min(PRODUCT_SCALE).max(finer))
        }
        Operator::Divide => (whole_a + scale_b, scale_a + 12, QUOTIENT_SCALE.max(finer)),
    };
    let scale = wanted.min(MAX_PRECISION.saturating_sub(whole)).max(least);
    Type::Decimal { precision: (whole + scale).clamp(1, MAX_PRECISION), scale }
}

pub(super) fn run(pair: &Pair) -> Result<ArrayRef> {
    let (scale_a, scale_b) = (digits(&pair.left.ty).1, digits(&pair.right.ty).1);
    let (whole, scale) = digits(&pair.ty);
    let limit = power_of_ten(whole + scale).unsigned_abs();
    let fit = |digits: i256| digits.to_i128().filter(|digits| digits.unsigned_abs() < limit);
    let raise = |digits: i128, places: u8| i256::from_i128(digits).checked_mul(wide_power(places)?);
    match pair.operator {
        Operator::Add | Operator::Subtract => {
            let sign = if pair.operator == Operator::Add { 1 } else { -1 };
            let (up_a, up_b) = (scale - scale_a, scale - scale_b);
            let careful = |a, b: i128| fit(raise(a, up_a)?.checked_add(raise(sign * b, up_b)?)?);
            let (factor_a, factor_b) = (power_of_ten(up_a), sign * power_of_ten(up_b));
            if is_wide(factor_a) || is_wide(factor_b) {
                return pair.run_carefully::<Decimal128Type>(careful);
            }
            let quick =
                |a, b| (product(a, factor_a) + product(b, factor_b), is_wide(a) | is_wide(b));
            pair.run::<Decimal128Type>(quick, careful)
        }
        Operator::Multiply => {
            let exact = |a, b| i256::from_i128(a).wrapping_mul(i256::from_i128(b));
            if scale == scale_a + scale_b {
                let quick = |a, b| (product(a, b), is_wide(a) | is_wide(b));
                return pair.run::<Decimal128Type>(quick, |a, b| fit(exact(a, b)));
            }
            let surplus = wide_power(scale_a + scale_b - scale);
            pair.run_carefully::<Decimal128Type>(|a, b| fit(divide(exact(a, b), surplus?)?))
        }
        Operator::Divide => {
            let factor = wide_power(scale + scale_b - scale_a);
            pair.run_carefully::<Decimal128Type>(|a, b| {
                fit(divide(i256::from_i128(a).checked_mul(factor?)?, i256::from_i128(b))?)
            })
        }
        Operator::Remainder => pair.run_carefully::<Decimal128Type>(|a, b| {
            fit(raise(a, scale - scale_a)?.checked_rem(raise(b, scale - scale_b)?)?)
        }),
    }
}

#[inline]
fn is_wide(digits: i128) -> bool {
    i128::from(digits as i64) != digits
}

/// Right unless an operand is wide.
#[inline]
fn product(a: i128, b: i128) -> i128 {
    i128::from(a as i64) * i128::from(b as i64)
}

fn wide_power(exponent: u8) -> Option<i256> {
    match exponent {
        0..=MAX_PRECISION => Some(i256::from_i128(power_of_ten(exponent))),
        _ => i256::from_i128(10).checked_pow(exponent.into()),
    }
}

/// Rounds a half away from zero.
fn divide(a: i256, b: i256) -> Option<i256> {
    if let (Some(a), Some(b)) = (a.to_i128(), b.to_i128()) {
        return (b != 0).then(|| i256::from_i128(divide_rounding(a, b)));
    }
    let (quotient, remainder) = (a.checked_div(b)?, a.checked_rem(b)?.wrapping_abs());
    let rounds_away = remainder >= b.wrapping_abs() - remainder;
    Some(if rounds_away { quotient + a.signum() * b.signum() } else { quotient })
}
