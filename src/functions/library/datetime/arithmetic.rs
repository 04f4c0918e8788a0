//! `+ - * /` on dates, times and intervals, and `age`.

use chrono::{Datelike, Months};

use super::MOMENT;
use crate::error::{Error, Result};
use crate::functions::key::Extremum;
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::value::calendar::{self, DAY};
use crate::value::{Interval, Type, Value};

pub(super) fn functions() -> Vec<Function> {
    let add = [
        row!([Date(day), Integer(days)], Type::Date, add_days(*day, (*days).into())),
        row!([Integer(days), Date(day)], Type::Date, add_days(*day, (*days).into())),
        row!([Timestamp(at), Interval(by)], MOMENT, add_interval(*at, *by).map(Value::Timestamp)),
        row!([Interval(by), Timestamp(at)], MOMENT, add_interval(*at, *by).map(Value::Timestamp)),
        row!(
            [Time(at), Interval(by)],
            Type::Time,
            Ok(Value::Time((at + by.micros).rem_euclid(DAY)))
        ),
        row!(
            [Interval(by), Time(at)],
            Type::Time,
            Ok(Value::Time((at + by.micros).rem_euclid(DAY)))
        ),
        row!([Interval(a), Interval(b)], Type::Interval, combine(*a, *b, 1)),
    ];
    let subtract = [
        row!([Date(day), Integer(days)], Type::Date, add_days(*day, -i128::from(*days))),
        row!([Date(a), Date(b)], Type::Integer, {
            Ok(Value::Integer((calendar::date(*a)? - calendar::date(*b)?).num_days()))
        }),
        row!(
            [Timestamp(at), Interval(by)],
            MOMENT,
            add_interval(*at, negated(*by)?).map(Value::Timestamp)
        ),
        row!([Timestamp(a), Timestamp(b)], Type::Interval, difference(*a, *b)),
        row!(
            [Time(a), Time(b)],
            Type::Interval,
            interval(0, 0, (a - b).into()).map(Value::Interval)
        ),
        row!(
            [Time(at), Interval(by)],
            Type::Time,
            Ok(Value::Time((at - by.micros).rem_euclid(DAY)))
        ),
        row!([Interval(a), Interval(b)], Type::Interval, combine(*a, *b, -1)),
    ];
    let multiply = [
        row!(
            [Interval(v), Double(factor)],
            Type::Interval,
            scale_interval(*v, |part| part * factor)
        ),
        row!(
            [Double(factor), Interval(v)],
            Type::Interval,
            scale_interval(*v, |part| part * factor)
        ),
    ];
    let divide = row!(
        [Interval(v), Double(divisor)],
        Type::Interval,
        match divisor {
            0.0 => Err(Error::division_by_zero()),
            _ => scale_interval(*v, |part| part / divisor),
        }
    );
    let age =
        [row!([Timestamp(a), Timestamp(b)], Type::Interval, age(*a, *b).map(Value::Interval))];
    let of_all =
        |body| [Overload::row(&[Param::Interval], Type::Interval, body).variadic().taking_nulls()];
    let overlaps = [
        row!(
            [Timestamp(a), Timestamp(b), Timestamp(c), Timestamp(d)],
            Type::Boolean,
            overlaps([*a, *b], [*c, *d])
        ),
        row!([Time(a), Time(b), Time(c), Time(d)], Type::Boolean, overlaps([*a, *b], [*c, *d])),
        row!([Timestamp(a), Interval(b), Timestamp(c), Interval(d)], Type::Boolean, {
            overlaps([*a, add_interval(*a, *b)?], [*c, add_interval(*c, *d)?])
        }),
    ];
    vec![
        Function::new("overlaps", overlaps),
        Function::new(
            "shortest_interval",
            of_all(|args| Ok(extreme_interval(args, Extremum::Least))),
        ),
        Function::new(
            "longest_interval",
            of_all(|args| Ok(extreme_interval(args, Extremum::Greatest))),
        ),
        Function::new("+", add),
        Function::new("-", subtract),
        Function::new("*", multiply),
        Function::new("/", [divide]),
        // It has no forms, so that `%` on anything but numbers fails as an unknown operator.
        Function::new("%", []),
        Function::new("age", age),
        Function::new(
            "justify_hours",
            [row!([Interval(v)], Type::Interval, justify(*v, Carry::Hours))],
        ),
        Function::new(
            "justify_days",
            [row!([Interval(v)], Type::Interval, justify(*v, Carry::Days))],
        ),
        Function::new(
            "justify_interval",
            [row!([Interval(v)], Type::Interval, justify(*v, Carry::Both))],
        ),
    ]
}

fn interval(months: i128, days: i128, micros: i128) -> Result<Interval> {
    match (months.try_into(), days.try_into(), micros.try_into()) {
        (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
        _ => Err(Error::datetime_overflow("interval out of range")),
    }
}

/// A period holds its start but not its end, unless they are the same.
fn overlaps(a: [i64; 2], b: [i64; 2]) -> Result<Value> {
    let [a, b] = [a, b].map(|[start, end]| start.min(end)..start.max(end));
    Ok(Value::Boolean(a.start == b.start || a.contains(&b.start) || b.contains(&a.start)))
}

/// The shortest or the longest of the intervals. Among equals the first wins.
fn extreme_interval(values: &[Value], wanted: Extremum) -> Value {
    let direction: i128 = if wanted == Extremum::Least { 1 } else { -1 };
    let intervals =
        values.iter().filter_map(|v| if let Value::Interval(v) = v { Some(*v) } else { None });
    intervals.min_by_key(|v| direction * v.length_in_micros()).map_or(Value::Null, Value::Interval)
}

fn parts(v: Interval) -> [i128; 3] {
    [v.months.into(), v.days.into(), v.micros.into()]
}

pub(super) fn negated(v: Interval) -> Result<Interval> {
    let [months, days, micros] = parts(v);
    interval(-months, -days, -micros)
}

/// The interval that is `part` of the way from `a` to `b`.
pub(crate) fn interval_between(a: Interval, b: Interval, part: f64) -> Result<Value> {
    let Value::Interval(gap) = combine(b, a, -1)? else { return Ok(Value::Null) };
    let Value::Interval(step) = scale_interval(gap, |n| n * part)? else { return Ok(Value::Null) };
    combine(a, step, 1)
}

fn combine(a: Interval, b: Interval, sign: i128) -> Result<Value> {
    let (a, b) = (parts(a), parts(b));
    interval(a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2]).map(Value::Interval)
}

fn add_days(day: i32, days: i128) -> Result<Value> {
    if day == i32::MAX || day == i32::MIN {
        return Ok(Value::Date(day));
    }
    let sum = i32::try_from(i128::from(day) + days).unwrap_or(i32::MAX);
    calendar::date(sum).map(|_| Value::Date(sum))
}

/// Months are added first, and a day that the month lacks becomes its last.
pub(crate) fn add_interval(mut at: i64, by: Interval) -> Result<i64> {
    if at == i64::MAX || at == i64::MIN {
        return Ok(at);
    }
    if by.months != 0 {
        let (start, months) = (calendar::datetime(at)?, Months::new(by.months.unsigned_abs()));
        let moved = if by.months > 0 {
            start.checked_add_months(months)
        } else {
            start.checked_sub_months(months)
        };
        at = calendar::micros(moved.ok_or_else(calendar::out_of_range)?);
    }
    let sum = i128::from(at) + Interval { months: 0, ..by }.length_in_micros();
    let sum = i64::try_from(sum).map_err(|_| calendar::out_of_range())?;
    calendar::datetime(sum).map(|_| sum)
}

fn difference(a: i64, b: i64) -> Result<Value> {
    calendar::datetime(a).and(calendar::datetime(b))?;
    let (micros, day) = (i128::from(a) - i128::from(b), i128::from(DAY));
    interval(0, micros / day, micros % day).map(Value::Interval)
}

/// Scales each part. What is left of a month spills into days, and of a day into the time.
pub(crate) fn scale_interval(v: Interval, scale: impl Fn(f64) -> f64) -> Result<Value> {
    let to_micro = |x: f64| (x * 1e6).round_ties_even() / 1e6;
    let (months, days) = (scale(v.months.into()), scale(v.days.into()));
    let spilled_days = to_micro(months.fract() * 30.0);
    let seconds = to_micro((days.fract() + spilled_days.fract()) * 86400.0);
    let days = days.trunc() + spilled_days.trunc() + (seconds / 86400.0).trunc();
    let micros = (scale(v.micros as f64) + seconds % 86400.0 * 1e6).round_ties_even();
    let whole = |x: f64| if x.is_nan() { i128::MAX } else { x as i128 };
    interval(whole(months), whole(days), whole(micros)).map(Value::Interval)
}

/// The difference in years, months and days, borrowing the length of the earlier date's month.
fn age(a: i64, b: i64) -> Result<Interval> {
    if a < b {
        return negated(age(b, a)?);
    }
    let (later, earlier) = (calendar::datetime(a)?, calendar::datetime(b)?);
    let micros = a.rem_euclid(DAY) - b.rem_euclid(DAY);
    let mut months =
        (later.year() - earlier.year()) * 12 + later.month() as i32 - earlier.month() as i32;
    let mut days = later.day() as i32 - earlier.day() as i32 - i32::from(micros < 0);
    if days < 0 {
        days += i32::from(earlier.num_days_in_month());
        months -= 1;
    }
    Ok(Interval { months, days, micros: micros.rem_euclid(DAY) })
}

/// What `justify` carries into the next larger unit.
#[derive(PartialEq)]
enum Carry {
    /// Each 24 hours become a day.
    Hours,
    /// Each 30 days become a month.
    Days,
    Both,
}

/// The same length of time, with the parts that `carry` touches given one sign.
fn justify(v: Interval, carry: Carry) -> Result<Value> {
    let ([mut months, mut days, mut micros], day) = (parts(v), i128::from(DAY));
    if carry != Carry::Hours {
        days += 30 * std::mem::take(&mut months);
    }
    if carry != Carry::Days {
        let total = days * day + micros;
        (days, micros) = (total / day, total % day);
    }
    if carry != Carry::Hours {
        (months, days) = (days / 30, days % 30);
    }
    interval(months, days, micros).map(Value::Interval)
}
