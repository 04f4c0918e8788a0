//! SQLite's times: ISO text, Julian days and counts since 1970, and the modifiers of its functions.
//!
//! `sqlite_time(value, modifier...)` gives a `TIMESTAMP` in UTC, which `strftime` then writes. What
//! SQLite cannot read gives a null, as it does there.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate, NaiveTime, Utc};

use super::numbers;
use crate::error::{Error, Result};
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::value::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use crate::value::{Type, Value, text};

const MILLISECOND: i64 = 1000;
/// Julian day 0, in microseconds since 1970.
const JULIAN_START: i64 = -210_866_760_000 * SECOND;
/// From Julian day 0 to the end of the year 9999.
const RANGE: RangeInclusive<i64> = JULIAN_START..=253_402_300_800 * SECOND - 1;
/// The day of a time that has none, 2000-01-01.
const DEFAULT_DAY: i64 = 10_957 * DAY;

pub(super) fn functions() -> Vec<Function> {
    let time = Overload::row(&[Param::Any, Param::Text], Type::Timestamp, time).variadic();
    let julian = row!([Timestamp(at)], Type::Double, {
        Ok(Value::Double((at.saturating_sub(JULIAN_START) / MILLISECOND) as f64 / 864e5))
    });
    vec![
        Function::new("sqlite_time", [time]),
        Function::new("sqlite_julianday", [julian]),
        Function::new("sqlite_stored_time", [row!([Text(s)], Type::Timestamp, stored_time(s))]),
    ]
}

/// What a number in a column of times counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    JulianDays,
    Seconds,
    Milliseconds,
    Microseconds,
}

impl Unit {
    /// The only unit in which `number` is a likely time: from 1973 to 2286, or as long before 1970.
    pub fn of(number: f64) -> Option<Self> {
        match number.abs() {
            _ if (1_721_425.5..5_373_484.5).contains(&number) => Some(Self::JulianDays),
            1e8..1e10 => Some(Self::Seconds),
            1e11..1e13 => Some(Self::Milliseconds),
            1e14..1e16 => Some(Self::Microseconds),
            _ => None,
        }
    }

    /// `number` of these, in microseconds since 1970.
    pub fn instant(self, number: f64) -> Option<i64> {
        let at = match self {
            Self::JulianDays if number < 0.0 => return None,
            Self::JulianDays => ((number * 864e5 + 0.5) as i64)
                .checked_mul(MILLISECOND)?
                .checked_add(JULIAN_START)?,
            Self::Seconds => (number.floor() as i64)
                .checked_mul(SECOND)?
                .checked_add((number.rem_euclid(1.0) * 1e6).round() as i64)?,
            Self::Milliseconds => ((number.floor() as i64).checked_mul(MILLISECOND)?)
                .checked_add((number.rem_euclid(1.0) * 1e3).round() as i64)?,
            Self::Microseconds => number as i64,
        };
        RANGE.contains(&at).then_some(at)
    }
}

/// Takes exactly `count` digits off `text`, if their number is in `range`.
fn digits(text: &mut &str, count: usize, range: RangeInclusive<i64>) -> Option<i64> {
    let (digits, rest) = text.split_at_checked(count)?;
    *text = rest;
    let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|number| is_plain && range.contains(number))
}

fn take(text: &mut &str, wanted: char) -> Option<()> {
    text.strip_prefix(wanted).map(|rest| *text = rest)
}

/// `HH:MM[:SS[.F]]` and an optional offset, in microseconds since midnight in UTC.
pub(crate) fn read_clock(mut text: &str) -> Option<i64> {
    let text = &mut text;
    let mut at = digits(text, 2, 0..=24)? * HOUR;
    take(text, ':')?;
    at += digits(text, 2, 0..=59)? * MINUTE;
    if take(text, ':').is_some() {
        at += digits(text, 2, 0..=59)? * SECOND;
        if text.starts_with('.') {
            let rest = text[1..].trim_start_matches(|c: char| c.is_ascii_digit());
            at += (text[..text.len() - rest.len()].parse::<f64>().ok()? * 1e6).round() as i64;
            *text = rest;
        }
    }
    *text = text.trim_ascii();
    if matches!(*text, "" | "Z" | "z") {
        return Some(at);
    }
    let sign = take(text, '+').map(|()| 1).or_else(|| take(text, '-').map(|()| -1))?;
    let hours = digits(text, 2, 0..=14)?;
    take(text, ':')?;
    let offset = hours * HOUR + digits(text, 2, 0..=59)? * MINUTE;
    text.is_empty().then_some(at - sign * offset)
}

/// `YYYY-MM-DD` and an optional clock, in microseconds since 1970 in UTC.
pub(crate) fn read_datetime(mut text: &str) -> Option<i64> {
    let text = &mut text;
    let sign = take(text, '-').map_or(1, |()| -1);
    let year = sign * digits(text, 4, 0..=9999)?;
    take(text, '-')?;
    let month = digits(text, 2, 1..=12)?;
    take(text, '-')?;
    let day = start_of_month(year * 12 + month - 1)? + (digits(text, 2, 1..=31)? - 1) * DAY;
    match text.trim_start_matches(|c: char| c == 'T' || c.is_ascii_whitespace()) {
        "" => Some(day),
        clock => Some(day + read_clock(clock)?),
    }
}

/// `months` counts from January of the year 0.
fn start_of_month(months: i64) -> Option<i64> {
    let year = i32::try_from(months.div_euclid(12)).ok()?;
    let date = NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1)?;
    Some(calendar::micros(date.and_time(NaiveTime::MIN)))
}

fn number_in(value: &Value) -> Option<f64> {
    match value {
        Value::Integer(whole) => Some(*whole as f64),
        Value::Double(float) => Some(*float),
        Value::Text(text) => number_in(&numbers::whole(text)?),
        _ => None,
    }
}

/// The time that a default or a trigger means when it stores `written` in a column of times.
fn stored_time(written: &str) -> Result<Value> {
    let counted = number_in(&Value::Text(written.into())).and_then(|n| Unit::of(n)?.instant(n));
    read_datetime(written).or(counted).map(Value::Timestamp).ok_or_else(|| {
        Error::invalid_datetime(format!("'{}' is not a time", text::excerpt(written)))
    })
}

fn time(args: &[Value]) -> Result<Value> {
    let modifiers: Vec<_> = args[1..].iter().map(|m| m.to_string().to_ascii_lowercase()).collect();
    modifiers.iter().try_for_each(|modifier| check_modifier(modifier))?;
    let (number, first) = (number_in(&args[0]), modifiers.first().map(String::as_str));
    let (start, used) = match (number, first) {
        (Some(number), Some("unixepoch")) => (Unit::Seconds.instant(number), 1),
        (Some(number), Some("julianday")) => (Unit::JulianDays.instant(number), 1),
        (Some(number), Some("auto")) => {
            (Unit::JulianDays.instant(number).or(Unit::Seconds.instant(number)), 1)
        }
        (Some(number), _) => (Unit::JulianDays.instant(number), 0),
        (None, _) => (read(&args[0]), usize::from(first == Some("auto"))),
    };
    // SQLite counts milliseconds, and never rounds up to the next second.
    let start = start.map(|at| {
        let fraction = at.rem_euclid(SECOND);
        at - fraction + ((fraction + 500) / MILLISECOND).min(999) * MILLISECOND
    });
    let mut month = written_month(&args[0]);
    let end = start.and_then(|at| {
        modifiers[used..].iter().try_fold(at, |at, modifier| modify(at, month.take(), modifier))
    });
    Ok(end.filter(|at| RANGE.contains(at)).map_or(Value::Null, Value::Timestamp))
}

/// The month of a date as it was written. The first modifier goes by that, even if the day is one
/// that runs over into the next month, as the 30th of February does.
fn written_month(value: &Value) -> Option<i64> {
    let Value::Text(text) = value else { return None };
    let (mut date, _) = text.split_at_checked(10).filter(|(_, rest)| !rest.contains(['+', '-']))?;
    let year = digits(&mut date, 4, 0..=9999)?;
    take(&mut date, '-')?;
    Some(year * 12 + digits(&mut date, 2, 1..=12)? - 1)
}

fn read(value: &Value) -> Option<i64> {
    match value {
        Value::Timestamp(at) => RANGE.contains(at).then_some(*at),
        Value::Text(text) if text.eq_ignore_ascii_case("now") => {
            Some(Utc::now().timestamp_micros())
        }
        Value::Text(text) => read_datetime(text).or_else(|| Some(DEFAULT_DAY + read_clock(text)?)),
        _ => None,
    }
}

/// Fails for a modifier, in lower case, that SQLite knows and `sqlite_time` does not.
pub(crate) fn check_modifier(modifier: &str) -> Result<()> {
    let is_date = modifier.starts_with(['+', '-']) && modifier[1..].matches('-').count() == 2;
    let others = ["localtime", "utc", "subsec", "subsecond", "ceiling", "floor"];
    if is_date || others.contains(&modifier) {
        return Err(Error::unsupported(format!(
            "SQLite's modifier '{modifier}' has no translation"
        )));
    }
    Ok(())
}

fn modify(at: i64, month: Option<i64>, modifier: &str) -> Option<i64> {
    let date = calendar::datetime(at).ok().filter(|_| RANGE.contains(&at))?;
    let month = month.unwrap_or(i64::from(date.year()) * 12 + i64::from(date.month0()));
    match modifier.split_once(' ') {
        Some(("start", "of day")) => Some(at - at.rem_euclid(DAY)),
        Some(("start", "of month")) => start_of_month(month),
        Some(("start", "of year")) => start_of_month(i64::from(date.year()) * 12),
        Some(("weekday", day)) => {
            let day = day.trim().parse::<u32>().ok().filter(|day| *day < 7)?;
            Some(at + i64::from((day + 7 - date.weekday().num_days_from_sunday()) % 7) * DAY)
        }
        Some((amount, unit)) => {
            let amount = number_in(&numbers::whole(amount)?)?;
            let unit = unit.trim_start();
            // Days that the month lacks run over into the next one.
            let months_on = |months: f64| {
                let start = start_of_month(month.checked_add(months as i64)?)?;
                Some(start + (at - start_of_month(month)?))
            };
            let (from, amount, seconds) = match unit.strip_suffix('s').unwrap_or(unit) {
                "second" => (at, amount, 1.0),
                "minute" => (at, amount, 60.0),
                "hour" => (at, amount, 3600.0),
                "day" => (at, amount, 86_400.0),
                "month" => (months_on(amount)?, amount.fract(), 30.0 * 86_400.0),
                "year" => (months_on(amount.trunc() * 12.0)?, amount.fract(), 365.0 * 86_400.0),
                _ => return None,
            };
            from.checked_add(((amount * 1e3 * seconds).round() as i64).checked_mul(MILLISECOND)?)
        }
        None => {
            let by = read_clock(modifier.strip_prefix(['+', '-']).unwrap_or(modifier))?;
            Some(at + if modifier.starts_with('-') { -by } else { by } % DAY)
        }
    }
}
