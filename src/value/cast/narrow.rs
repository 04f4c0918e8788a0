//! Casts to the types that narrow another: `CHAR(n)`, `NUMERIC`, and times with a precision.

use super::{Cast, cast_value, decode_json, fit_text, parse_text};
use crate::error::Result;
use crate::value::decimal::{MAX_PRECISION, NUMERIC_SCALE, power_of_ten};
use crate::value::text::out_of_range;
use crate::value::{Decimal, Type, Value, calendar};

pub(super) fn to_char(value: Value, limit: Option<u32>, how: Cast) -> Result<Value> {
    let text = match value {
        Value::Text(text) => text,
        other => other.to_string(),
    };
    let mut text = fit_text(text, limit.unwrap_or(u32::MAX), &Type::Char(limit), how)?;
    text.truncate(text.trim_end_matches(' ').len());
    Ok(Value::Text(text))
}

/// Fails rather than round. A float counts with the digits that its type guarantees.
pub(super) fn to_numeric(value: Value, how: Cast) -> Result<Value> {
    let exact = |number: Decimal| match number.digits_as(MAX_PRECISION, NUMERIC_SCALE) {
        _ if number.scale > NUMERIC_SCALE => parse_text(&number.to_string(), &Type::Numeric),
        Some(digits) => Ok(Value::Decimal(Decimal { digits, scale: NUMERIC_SCALE })),
        None => Err(out_of_range(number, &Type::Numeric)),
    };
    match value {
        Value::Integer(integer) => exact(integer.into()),
        Value::Decimal(number) => exact(number),
        Value::Text(text) => parse_text(&text, &Type::Numeric),
        Value::Json(text) => decode_json(&text, &Type::Numeric),
        Value::Real(float) if how == Cast::Assignment => {
            parse_text(&format!("{float:.5e}"), &Type::Numeric)
        }
        Value::Double(float) if how == Cast::Assignment => {
            parse_text(&format!("{float:.14e}"), &Type::Numeric)
        }
        other => cast_value(other, Type::Numeric.base(), how),
    }
}

/// A time or a timestamp with at most `places` places of seconds. A half rounds up.
pub(super) fn round_seconds(value: Value, places: u8) -> Result<Value> {
    let unit = power_of_ten(6_u8.saturating_sub(places)) as i64;
    let round = |micros: i64| (micros + unit / 2).div_euclid(unit) * unit;
    let round_timestamp = |micros: i64| -> Result<i64> {
        if calendar::datetime(micros).is_err() {
            return Ok(micros);
        }
        let rounded = round(micros);
        calendar::datetime(rounded).map(|_| rounded)
    };
    Ok(match value {
        Value::Time(micros) => Value::Time(round(micros)),
        Value::Timestamp(micros) => Value::Timestamp(round_timestamp(micros)?),
        Value::TimestampTz(micros) => Value::TimestampTz(round_timestamp(micros)?),
        other => other,
    })
}
