//! SQL's order of single values.

use std::cmp::Ordering;

use arrow::datatypes::i256;

use super::calendar::midnight;
use super::decimal::power_of_ten;
use super::{Decimal, Value};

/// How `a` compares with `b`, or `None` if one is null or they are not of one kind.
///
/// Exact numbers compare by value, whatever their types, and a date compares as its midnight.
/// -0.0 equals 0.0, and NaN is the greatest float. JSON and nested values have no order here.
#[inline]
pub(crate) fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    use Value::*;
    Some(match (a, b) {
        (Integer(a), Integer(b))
        | (Time(a), Time(b))
        | (Timestamp(a) | TimestampTz(a), Timestamp(b) | TimestampTz(b)) => a.cmp(b),
        (Text(a), Text(b)) => a.cmp(b),
        (Boolean(a), Boolean(b)) => a.cmp(b),
        (Date(a), Date(b)) => a.cmp(b),
        (Date(day), Timestamp(at) | TimestampTz(at)) => midnight(*day)?.cmp(at),
        (Timestamp(at) | TimestampTz(at), Date(day)) => at.cmp(&midnight(*day)?),
        (Bytes(a), Bytes(b)) => a.cmp(b),
        (Uuid(a), Uuid(b)) => a.cmp(b),
        (Interval(a), Interval(b)) => a.length_in_micros().cmp(&b.length_in_micros()),
        (Real(_) | Double(_), _) => compare_floats(as_float(a)?, as_float(b)?),
        _ => compare_decimals(as_decimal(a)?, as_decimal(b)?),
    })
}

pub(crate) fn as_float(value: &Value) -> Option<f64> {
    match value {
        Value::Real(real) => Some((*real).into()),
        Value::Double(double) => Some(*double),
        _ => None,
    }
}

/// An integer or a decimal, as a decimal.
pub(crate) fn as_decimal(value: &Value) -> Option<Decimal> {
    match value {
        Value::Integer(integer) => Some((*integer).into()),
        Value::Decimal(decimal) => Some(*decimal),
        _ => None,
    }
}

fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

fn compare_decimals(a: Decimal, b: Decimal) -> Ordering {
    if a.scale == b.scale {
        return a.digits.cmp(&b.digits);
    }
    let scale = a.scale.max(b.scale);
    let raised = |number: Decimal| {
        let factor = i256::from_i128(power_of_ten(scale - number.scale));
        i256::from_i128(number.digits).wrapping_mul(factor)
    };
    raised(a).cmp(&raised(b))
}
