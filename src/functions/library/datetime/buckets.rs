//! `time_bucket`, as in TimescaleDB and DuckDB, and DuckDB's `date_diff`.

use chrono::{Datelike, NaiveDate};

use super::MOMENT;
use super::fields::{Unit, bin};
use crate::error::{Error, Result};
use crate::functions::overload::row;
use crate::functions::scalar::Function;
use crate::value::calendar::{self, DAY};
use crate::value::{Interval, Type, Value};

/// Buckets of months count from 2000-01-01, and the others from the Monday after.
const FIRST_MONTH: i64 = 10_957 * DAY;
const FIRST_MONDAY: i64 = FIRST_MONTH + 2 * DAY;

pub(super) fn functions() -> Vec<Function> {
    let buckets = [
        row!(
            [Interval(width), Timestamp(at)],
            MOMENT,
            bucket(*width, *at, None).map(Value::Timestamp)
        ),
        row!([Interval(width), Timestamp(at), Timestamp(origin)], MOMENT, {
            bucket(*width, *at, Some(*origin)).map(Value::Timestamp)
        }),
        row!([Interval(width), Date(day)], Type::Date, bucket_of_date(*width, *day, None)),
        row!(
            [Interval(width), Date(day), Date(origin)],
            Type::Date,
            bucket_of_date(*width, *day, Some(*origin))
        ),
        row!([Integer(width), Integer(number)], Type::BigInt, {
            let start = (*width > 0).then(|| number.checked_sub(number.rem_euclid(*width)));
            let start = start.ok_or_else(bad_width)?.ok_or_else(calendar::out_of_range)?;
            Ok(Value::Integer(start))
        }),
    ];
    let differences = [
        row!(
            [Text(unit), Timestamp(from), Timestamp(to)],
            Type::BigInt,
            difference(unit, *from, *to)
        ),
        row!([Text(unit), Time(from), Time(to)], Type::BigInt, difference(unit, *from, *to)),
    ];
    vec![Function::new("time_bucket", buckets), Function::new("date_diff", differences)]
}

fn bad_width() -> Error {
    Error::invalid(
        "the width of time_bucket must be positive, and either whole months or hold none",
    )
}

/// How many months come before that of `at`, from the year 0 on.
fn month_of(at: i64) -> Result<i64> {
    let date = calendar::date(calendar::day_of(at))?;
    Ok(i64::from(date.year()) * 12 + i64::from(date.month0()))
}

/// The start of the bucket that has `at`. Of the origin of months only the month counts.
fn bucket(width: Interval, at: i64, origin: Option<i64>) -> Result<i64> {
    let is_finite = calendar::datetime(at).is_ok();
    match width {
        Interval { months: 1.., days: 0, micros: 0 } if is_finite => {
            let (month, origin) = (month_of(at)?, month_of(origin.unwrap_or(FIRST_MONTH))?);
            let first = month - (month - origin).rem_euclid(width.months.into());
            let start = NaiveDate::from_ymd_opt(
                first.div_euclid(12) as i32,
                first.rem_euclid(12) as u32 + 1,
                1,
            );
            Ok(i64::from(start.ok_or_else(calendar::out_of_range)?.to_epoch_days()) * DAY)
        }
        Interval { months: 0, .. } if is_finite && width.length_in_micros() > 0 => {
            bin(width, at, origin.unwrap_or(FIRST_MONDAY))
        }
        _ if is_finite => Err(bad_width()),
        _ => Ok(at),
    }
}

fn bucket_of_date(width: Interval, day: i32, origin: Option<i32>) -> Result<Value> {
    let midnight = |day| calendar::midnight(day).ok_or_else(calendar::out_of_range);
    let start = bucket(width, midnight(day)?, origin.map(midnight).transpose()?)?;
    Ok(Value::Date(calendar::day_of(start)))
}

/// How many boundaries of `unit` lie between two times. Weeks are whole spans of seven days.
fn difference(unit: &str, from: i64, to: i64) -> Result<Value> {
    let named = Unit::named(unit)?;
    if calendar::datetime(from).and(calendar::datetime(to)).is_err() {
        return Ok(Value::Null);
    }
    let between = |number: fn(i64) -> Result<i64>, length: i64| {
        let count = number(to)?.div_euclid(length).checked_sub(number(from)?.div_euclid(length));
        count.ok_or_else(calendar::out_of_range)
    };
    Ok(Value::Integer(match (named, named.micros()) {
        (_, Some(length)) => between(Ok, length)?,
        (Unit::Week, _) => between(Ok, DAY)? / 7,
        (Unit::Month, _) => between(month_of, 1)?,
        (Unit::Quarter, _) => between(month_of, 3)?,
        (Unit::Year, _) => between(month_of, 12)?,
        (Unit::Decade, _) => between(month_of, 120)?,
        (Unit::Century, _) => between(month_of, 1200)?,
        (Unit::Millennium, _) => between(month_of, 12_000)?,
        _ => return Err(Error::invalid(format!("date_diff cannot count in \"{unit}\""))),
    }))
}
