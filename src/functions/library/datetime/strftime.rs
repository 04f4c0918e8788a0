//! SQLite's `strftime(format, time, modifier...)`. As there, a time that cannot be read is null.

use std::fmt::Write;

use chrono::{Datelike, NaiveDateTime};

use super::{add_interval, clock};
use crate::error::{Error, Result};
use crate::functions::overload::{Overload, Param};
use crate::value::calendar::{self, DAY};
use crate::value::cast::{Cast, cast_value, parse_text};
use crate::value::{Type, Value};

/// The Julian date of 1970-01-01 00:00.
const EPOCH_JULIAN_DATE: f64 = 2_440_587.5;

pub(super) fn forms() -> [Overload; 1] {
    [Overload::row(&[Param::Text, Param::Any], Type::Text, strftime).variadic()]
}

fn strftime(args: &[Value]) -> Result<Value> {
    let modifiers: Vec<_> =
        args.iter().skip(2).map(|m| m.to_string().to_ascii_lowercase()).collect();
    let is_epoch = modifiers.first().is_some_and(|first| first == "unixepoch");
    let Some(mut at) = args.get(1).map_or(Some(clock::now()), |time| moment(time, is_epoch)) else {
        return Ok(Value::Null);
    };
    for modifier in &modifiers[usize::from(is_epoch)..] {
        at = modify(at, modifier)?;
    }
    write(&args[0].to_string(), calendar::datetime(at)?).map(Value::Text)
}

/// A number is a Julian date, unless it is said to count seconds.
fn moment(time: &Value, is_epoch: bool) -> Option<i64> {
    let cast = |ty| cast_value(time.clone(), &ty, Cast::Explicit).ok();
    match cast(Type::Double).or_else(|| cast(Type::TimestampTz)) {
        Some(Value::Double(seconds)) if is_epoch => {
            Some((seconds * 1e3).round() as i64).and_then(|ms| ms.checked_mul(1000))
        }
        Some(Value::Double(days)) => {
            (((days - EPOCH_JULIAN_DATE) * 864e5).round() as i64).checked_mul(1000)
        }
        Some(Value::TimestampTz(at)) => Some(at),
        _ if time.to_string().eq_ignore_ascii_case("now") => Some(clock::now()),
        _ => parse_text(&format!("2000-01-01 {time}"), &Type::TimestampTz)
            .ok()
            .and_then(|time| moment(&time, false)),
    }
}

fn modify(at: i64, modifier: &str) -> Result<i64> {
    let date = calendar::datetime(at)?;
    let days_back = |days: u32| Ok(at - at.rem_euclid(DAY) - i64::from(days) * DAY);
    if let Some(Ok(weekday @ 0..7)) = modifier.strip_prefix("weekday ").map(str::parse::<u32>) {
        return Ok(at + i64::from((weekday + 7 - date.weekday().num_days_from_sunday()) % 7) * DAY);
    }
    match (modifier, parse_text(modifier, &Type::Interval)) {
        ("start of day", _) => days_back(0),
        ("start of month", _) => days_back(date.day0()),
        ("start of year", _) => days_back(date.ordinal0()),
        ("utc" | "localtime", _) => Ok(at),
        // Days that the month lacks run over into the next one.
        (_, Ok(Value::Interval(by))) => {
            let days = i64::from(date.day0()) * DAY;
            Ok(add_interval(at - days, by)? + days)
        }
        _ => Err(Error::unsupported(format!("strftime has no modifier '{modifier}'"))),
    }
}

fn write(format: &str, at: NaiveDateTime) -> Result<String> {
    let (mut out, mut chars) = (String::new(), format.chars());
    while let Some(c) = chars.next() {
        let written = match (c == '%').then(|| chars.next()) {
            None => out.write_char(c),
            Some(Some('f')) => write!(out, "{}", at.format("%S%.3f")),
            Some(Some('J')) => {
                write!(out, "{}", calendar::micros(at) as f64 / DAY as f64 + EPOCH_JULIAN_DATE)
            }
            Some(Some(code)) if "deFGgHIjklmMpPRsSTUuVwWY%".contains(code) => {
                write!(out, "{}", at.format(&format!("%{code}")))
            }
            Some(_) => Err(std::fmt::Error),
        };
        written.map_err(|_| {
            Error::invalid(format!("'{format}' has a % that strftime does not know"))
        })?;
    }
    Ok(out)
}
