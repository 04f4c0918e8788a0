//! A value of SQLite's as its column's type holds it. One that the column would change is refused.

use super::columns::Observed;
use crate::dumps::translate::Spelling;
use crate::error::{Error, Result};
use crate::functions::sqlite::numbers;
use crate::functions::sqlite::time::{Unit, read_clock, read_datetime};
use crate::value::calendar::{self, DAY};
use crate::value::cast::{Cast, cast_value, parse_text};
use crate::value::{Type, Value, text};

/// The error that sums of floats gather, as a share of the value.
const FLOAT_NOISE: f64 = 1e-12;

fn would_change(value: &Value, ty: &Type) -> Error {
    let written = match value {
        Value::Double(_) => value.to_string(),
        _ => text::literal(value),
    };
    let written = text::excerpt(&written);
    Error::invalid(format!("{written} would change as {ty}; declare a type that holds it"))
}

fn cast(value: &Value, ty: &Type) -> Result<Value> {
    cast_value(value.clone(), ty, Cast::Assignment)
}

/// What `value` means in a column of type `ty`. `None` if the usual cast gives that.
pub(super) fn stored(value: &Value, ty: &Type, column: &mut Observed) -> Result<Option<Value>> {
    let is_time = matches!(ty.base(), Type::Date | Type::Timestamp | Type::TimestampTz);
    Ok(Some(match (value, ty.base()) {
        (Value::Text(text), Type::Bytes) => Value::Bytes(text.as_bytes().into()),
        (Value::Integer(_) | Value::Double(_), Type::Bytes) => {
            Value::Bytes(value.to_string().into())
        }
        (Value::Bytes(bytes), Type::Uuid) => {
            column.see_spelling(Spelling::Unknown);
            Value::Uuid(uuid::Uuid::from_slice(bytes).map_err(|_| would_change(value, ty))?)
        }
        (Value::Bytes(_), base) if *base != Type::Bytes => return Err(would_change(value, ty)),
        (Value::Text(text), Type::Uuid) => {
            let is_usual = cast(value, ty)?.to_string() == *text;
            column.see_spelling(if is_usual { Spelling::Usual } else { Spelling::Unknown });
            return Ok(None);
        }
        (Value::Integer(digit @ (0 | 1)), Type::Boolean) => Value::Boolean(*digit == 1),
        (Value::Integer(_) | Value::Double(_), Type::Boolean) => {
            return Err(would_change(value, ty));
        }
        (Value::Text(text), Type::Time) => {
            time_of_day(text, column)?.ok_or_else(|| would_change(value, ty))?
        }
        (Value::Text(_) | Value::Integer(_) | Value::Double(_), _) if is_time => {
            match (instant(value, ty.base(), column)?, ty.base()) {
                (at, Type::Date) if at % DAY == 0 => Value::Date(calendar::day_of(at)),
                (_, Type::Date) => return Err(would_change(value, ty)),
                (at, Type::Timestamp) => Value::Timestamp(at),
                (at, _) => Value::TimestampTz(at),
            }
        }
        (Value::Double(float), Type::BigInt | Type::Decimal { .. }) => {
            exact_number(*float, ty).ok_or_else(|| would_change(value, ty))?
        }
        (Value::Double(float), _) if ty.is_text() && float.is_finite() => {
            let usual = numbers::text(*float);
            Value::Text(if usual.parse() == Ok(*float) { usual } else { value.to_string() })
        }
        // As text a float keeps every bit. As a literal it would pass through a decimal.
        (Value::Double(_), _) => value.clone(),
        _ => return Ok(None),
    }))
}

/// `float` as the integer or decimal type `ty`, if that drops only rounding error in its last digits.
fn exact_number(float: f64, ty: &Type) -> Option<Value> {
    let digits =
        |written: String| cast_value(text::number(&written).ok()?, ty, Cast::Explicit).ok();
    let is_near = |stored: &Value, noise: f64| match cast(stored, &Type::Double) {
        Ok(Value::Double(kept)) => (kept - float).abs() <= noise,
        _ => false,
    };
    let places = if let Type::Decimal { scale, .. } = ty.base() { i32::from(*scale) } else { 0 };
    let noise = (float.abs() * FLOAT_NOISE).min(0.1f64.powi(places.min(8) + 3));
    // A `NUMERIC` has room for the noise, which starts after 15 digits.
    let short = digits(format!("{float:.14e}"))
        .filter(|short| *ty == Type::Numeric && is_near(short, float.abs() * 2.0 * f64::EPSILON));
    short.or_else(|| digits(format!("{float:?}")).filter(|stored| is_near(stored, noise)))
}

fn time_of_day(text: &str, column: &mut Observed) -> Result<Option<Value>> {
    let Some(at) = read_clock(text) else {
        column.see_spelling(Spelling::Unknown);
        // A cast would drop a date or an offset.
        let has_more = text.contains(['+', '-', '/']);
        return (!has_more).then(|| parse_text(text, &Type::Time)).transpose();
    };
    column.see_spelling(spelling_of(text, &Type::Time));
    Ok(Some(Value::Time(if at == DAY { at } else { at.rem_euclid(DAY) })))
}

/// In microseconds since 1970, in UTC.
fn instant(value: &Value, ty: &Type, column: &mut Observed) -> Result<i64> {
    let number = match value {
        Value::Integer(whole) => *whole as f64,
        Value::Double(float) => *float,
        _ => return written_instant(&value.to_string(), ty, column),
    };
    // Zero is the same time in seconds and in any fraction of them.
    if number == 0.0 {
        return Ok(0);
    }
    let unit =
        Unit::of(number).or(column.unit).filter(|unit| column.unit.is_none_or(|u| u == *unit));
    let Some((unit, at)) = unit.and_then(|unit| Some((unit, unit.instant(number)?))) else {
        return Err(Error::invalid_datetime(format!(
            "cannot tell what the time {value} counts; declare the column INTEGER"
        )));
    };
    column.unit = Some(unit);
    let is_whole = matches!(value, Value::Integer(_)) || unit == Unit::JulianDays;
    column.see_spelling(if is_whole { Spelling::Count(unit) } else { Spelling::Unknown });
    Ok(at)
}

fn written_instant(text: &str, ty: &Type, column: &mut Observed) -> Result<i64> {
    // SQLite would take the 30th of February for a day in March.
    let has_real_day = || text.get(..10).is_some_and(|day| parse_text(day, &Type::Date).is_ok());
    if let Some(at) = read_datetime(text).filter(|_| has_real_day()) {
        column.see_spelling(spelling_of(text, ty));
        return Ok(at);
    }
    let first = text.trim_start().split(['/', '-', '.']).take(2).collect::<Vec<_>>();
    if first.len() == 2 && first.iter().all(|part| part.len() <= 2 && part.parse::<u8>().is_ok()) {
        return Err(Error::invalid_datetime(format!(
            "'{}' does not say which number is the day; declare the column TEXT",
            text::excerpt(text)
        )));
    }
    column.see_spelling(Spelling::Unknown);
    match parse_text(text, &Type::TimestampTz)? {
        Value::TimestampTz(at) => Ok(at),
        other => Err(Error::internal(format!("{other} is no timestamp"))),
    }
}

/// How a date or a time that SQLite can read was written.
fn spelling_of(text: &str, ty: &Type) -> Spelling {
    const PARTS: [(&str, &str); 9] = [
        ("0000-00-00", "YYYY-MM-DD"),
        (" ", " "),
        ("T", "\"T\""),
        ("00:00", "HH24:MI"),
        (":00", ":SS"),
        (".000000", ".US"),
        (".000", ".MS"),
        ("Z", "\"Z\""),
        ("+00:00", "\"+00:00\""),
    ];
    let shape = text.replace(|c: char| c.is_ascii_digit(), "0");
    let (mut rest, mut template) = (shape.as_str(), String::new());
    for (part, pattern) in PARTS {
        if let Some(after) =
            rest.strip_prefix(part).filter(|_| part != "+00:00" || text.ends_with(part))
        {
            (rest, template) = (after, template + pattern);
        }
    }
    match (template.as_str(), ty) {
        _ if !rest.is_empty() => Spelling::Varied,
        ("YYYY-MM-DD", Type::Date)
        | ("HH24:MI:SS", Type::Time)
        | ("YYYY-MM-DD HH24:MI:SS", Type::Timestamp) => Spelling::Usual,
        _ => Spelling::Template(template),
    }
}
