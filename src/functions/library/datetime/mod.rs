//! Dates, times and intervals.
//!
//! DataFusion computes in nanoseconds, which reach only from 1677 to 2262, and drops the hours of
//! an interval that is added to a date. These work in microseconds. They go by UTC, so a
//! `TIMESTAMPTZ` goes through the same code as a `TIMESTAMP`. Other zones are left to [`zoned`].

mod arithmetic;
mod buckets;
mod clock;
mod fields;
mod parsed;
mod read;
mod strftime;
mod template;
mod write;
mod zoned;

use chrono::NaiveDate;
use datafusion::logical_expr::Volatility;

pub(crate) use self::arithmetic::{add_interval, interval_between, scale_interval};
pub(super) use self::clock::clock_timestamp;
pub(crate) use self::clock::{StatementTime, is_statement_time};

use super::number_format;
use crate::error::{Error, Result};
use crate::functions::overload::{Argument, Overload, Param, Returns, row};
use crate::functions::scalar::Function;
use crate::value::calendar::{self, DAY, HOUR, MINUTE, SECOND, Zone};
use crate::value::cast::parse_text;
use crate::value::{Interval, Type, Value};

/// `TIMESTAMPTZ` if an argument is one, and otherwise `TIMESTAMP`.
const MOMENT: Returns = Returns::Derived(|args| {
    let is_zoned = |arg: &Argument| arg.ty == Some(Type::TimestampTz);
    Ok(if args.iter().any(is_zoned) { Type::TimestampTz } else { Type::Timestamp })
});

pub(super) fn functions() -> Vec<Function> {
    let groups = [
        arithmetic::functions(),
        buckets::functions(),
        fields::functions(),
        constructors(),
        formatting(),
        zones(),
        zoned::functions(),
    ];
    groups.into_iter().flatten().collect()
}

fn constructors() -> Vec<Function> {
    let date = row!(
        [Integer(y), Integer(m), Integer(d)],
        Type::Date,
        make_date(*y, *m, *d).map(Value::Date)
    );
    let time = row!(
        [Integer(h), Integer(m), Double(s)],
        Type::Time,
        make_time(*h, *m, *s).map(Value::Time)
    );
    let timestamp = |ty: Type| {
        row!([Integer(y), Integer(mo), Integer(d), Integer(h), Integer(m), Double(s)], ty, {
            Ok(Value::Timestamp(i64::from(make_date(*y, *mo, *d)?) * DAY + make_time(*h, *m, *s)?))
        })
    };
    let interval = Overload::row(&[Param::Double], Type::Interval, |amounts| {
        let units = ["years", "months", "weeks", "days", "hours", "minutes", "seconds"];
        if amounts.len() > units.len() {
            return Err(Error::invalid(format!("make_interval takes only {}", units.join(", "))));
        }
        let parts = amounts.iter().zip(units).map(|pair| match pair {
            (Value::Double(amount), unit) => format!(" {amount} {unit}"),
            _ => String::new(),
        });
        parse_text(&format!("0 decades{}", parts.collect::<String>()), &Type::Interval)
    });
    let round = [
        row!(
            [Timestamp(at), Integer(places)],
            MOMENT,
            Ok(Value::Timestamp(round_seconds(*at, *places)))
        ),
        row!([Time(at), Integer(places)], Type::Time, Ok(Value::Time(round_seconds(*at, *places)))),
    ];
    let is_finite =
        row!([Timestamp(at)], Type::Boolean, Ok(Value::Boolean(calendar::datetime(*at).is_ok())));
    vec![
        Function::new("make_date", [date]),
        Function::new("make_time", [time]),
        Function::new("make_timestamp", [timestamp(Type::Timestamp)]),
        Function::new("make_timestamptz", [timestamp(Type::TimestampTz)]),
        Function::new("make_interval", [interval.variadic()]),
        Function::new("isfinite", [is_finite]),
        Function::new("round_seconds", round),
    ]
}

fn formatting() -> Vec<Function> {
    let to_char = [
        Overload::batch(&[Param::Timestamp, Param::Text], Type::Text, write::to_char),
        Overload::batch(&[Param::TimestampTz, Param::Text], Type::Text, write::to_char),
        Overload::batch(&[Param::Interval, Param::Text], Type::Text, write::to_char),
        Overload::row(&[Param::Integer, Param::Text], Type::Text, number_format::to_char),
        Overload::row(&[Param::Decimal, Param::Text], Type::Text, number_format::to_char),
        Overload::row(&[Param::Double, Param::Text], Type::Text, number_format::to_char),
    ];
    let from_epoch = row!([Double(seconds)], Type::TimestampTz, {
        let micros = (seconds * 1e6).round_ties_even() as i64;
        if seconds.is_nan() || seconds.is_finite() && calendar::datetime(micros).is_err() {
            return Err(calendar::out_of_range());
        }
        Ok(Value::TimestampTz(micros))
    });
    let from_text = |ty: Type| Overload::batch(&[Param::Text; 2], ty, read::to_timestamp);
    let number = Returns::Derived(number_format::number_type);
    vec![
        Function::new("to_char", to_char),
        Function::new("to_date", [from_text(Type::Date)]),
        Function::new("to_timestamp", [from_epoch, from_text(Type::TimestampTz)]),
        Function::new(
            "to_number",
            [row!([Text(s), Text(form)], number, number_format::to_number(s, form))],
        ),
        Function::new("strftime", strftime::forms()).volatility(Volatility::Stable),
    ]
}

/// `AT TIME ZONE`, which turns an instant into a local time and a local time into an instant.
fn zones() -> Vec<Function> {
    let forms = [
        row!(
            [Text(z), TimestampTz(at)],
            Type::Timestamp,
            zone(z)?.local(*at).map(Value::Timestamp)
        ),
        row!(
            [Text(z), Timestamp(at)],
            Type::TimestampTz,
            zone(z)?.instant(*at).map(Value::TimestampTz)
        ),
        row!(
            [Interval(z), TimestampTz(at)],
            Type::Timestamp,
            zone_at(*z)?.local(*at).map(Value::Timestamp)
        ),
        row!(
            [Interval(z), Timestamp(at)],
            Type::TimestampTz,
            zone_at(*z)?.instant(*at).map(Value::TimestampTz)
        ),
    ];
    vec![Function::new("timezone", forms)]
}

/// The zone that is `offset` ahead of UTC.
fn zone_at(offset: Interval) -> Result<Zone> {
    match offset {
        Interval { months: 0, days: 0, micros } => Ok(Zone::Fixed(micros)),
        _ => Err(Error::invalid(format!("the time zone \"{offset}\" cannot have months or days"))),
    }
}

/// A named zone, or an offset in POSIX's style, where `UTC+3` lies three hours *behind* UTC.
/// After a colon comes a value of the setting `timezone`.
fn zone(name: &str) -> Result<Zone> {
    if let Some(setting) = name.strip_prefix(':') {
        return Zone::of_setting(setting);
    }
    let offset = name.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    if !offset.starts_with(['+', '-']) {
        return Zone::named(name);
    }
    match parse_text(
        &format!("{offset}{}", if offset.contains(':') { "" } else { ":00" }),
        &Type::Interval,
    ) {
        Ok(Value::Interval(Interval { months: 0, days: 0, micros })) => Ok(Zone::Fixed(-micros)),
        _ => Zone::named(name),
    }
}

fn round_seconds(micros: i64, places: i64) -> i64 {
    let unit = 10_i64.pow(6 - places.clamp(0, 6) as u32);
    if calendar::datetime(micros).is_ok() {
        (micros + unit / 2).div_euclid(unit) * unit
    } else {
        micros
    }
}

/// Year -1 is 1 BC.
fn make_date(year: i64, month: i64, day: i64) -> Result<i32> {
    let date = || {
        let year = i32::try_from(year).ok().filter(|year| *year != 0)?;
        NaiveDate::from_ymd_opt(
            year + i32::from(year < 0),
            month.try_into().ok()?,
            day.try_into().ok()?,
        )
    };
    let invalid =
        || Error::datetime_overflow(format!("there is no date {year:04}-{month:02}-{day:02}"));
    Ok(date().ok_or_else(invalid)?.to_epoch_days())
}

fn make_time(hour: i64, minute: i64, second: f64) -> Result<i64> {
    let in_range =
        (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    let micros =
        in_range.then(|| hour * HOUR + minute * MINUTE + (second * SECOND as f64).round() as i64);
    let invalid =
        || Error::datetime_overflow(format!("there is no time {hour:02}:{minute:02}:{second:02}"));
    micros.filter(|micros| *micros <= DAY).ok_or_else(invalid)
}
