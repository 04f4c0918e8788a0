//! `extract`, `date_part`, `date_trunc` and `date_bin`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Date32Type, Decimal128Type, TimestampMicrosecondType};
use chrono::{Datelike, NaiveDate};

use super::{MOMENT, zone};
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::overload::{Argument, Overload, Param, Returns, row};
use crate::functions::scalar::Function;
use crate::value::calendar::{self, DAY, HOUR, MINUTE, SECOND, Zone};
use crate::value::cast::{Cast, cast_array};
use crate::value::{Decimal, Interval, Type, Value};

/// The Julian day number of 1970-01-01.
pub(super) const JULIAN_EPOCH: i64 = 2_440_588;

/// Fields from the finest to the coarsest, and then those that only `extract` knows.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Dow,
    IsoDow,
    Doy,
    IsoYear,
    Julian,
    Timezone,
    Epoch,
}

impl Unit {
    pub fn named(name: &str) -> Result<Self> {
        let word = name.trim_matches('\'').to_ascii_lowercase();
        Ok(match word.strip_suffix('s').unwrap_or(&word) {
            "microsecond" | "usec" | "u" => Self::Microsecond,
            "millisecond" | "msec" => Self::Millisecond,
            "m" if word == "ms" => Self::Millisecond,
            "" if word == "s" => Self::Second,
            "second" | "sec" => Self::Second,
            "minute" | "min" => Self::Minute,
            "hour" | "hr" | "h" => Self::Hour,
            "day" | "d" => Self::Day,
            "week" | "w" => Self::Week,
            "month" | "mon" => Self::Month,
            "quarter" | "qtr" => Self::Quarter,
            "year" | "yr" | "y" => Self::Year,
            "decade" => Self::Decade,
            "century" | "centurie" => Self::Century,
            "millennium" | "millennia" => Self::Millennium,
            "dow" => Self::Dow,
            "isodow" => Self::IsoDow,
            "doy" => Self::Doy,
            "isoyear" => Self::IsoYear,
            "julian" => Self::Julian,
            "timezone" | "timezone_hour" | "timezone_minute" => Self::Timezone,
            "epoch" => Self::Epoch,
            _ => {
                return Err(Error::invalid(format!("\"{name}\" is not a field of a date or time")));
            }
        })
    }

    /// The length of a unit that always has the same one.
    pub fn micros(self) -> Option<i64> {
        [1, 1000, SECOND, MINUTE, HOUR, DAY].get(self as usize).copied()
    }

    /// How many digits of the field follow the point.
    fn scale(self, source: &Type) -> u8 {
        match self {
            Self::Millisecond => 3,
            Self::Second | Self::Epoch | Self::Julian if *source != Type::Date => 6,
            _ => 0,
        }
    }

    fn missing(self, ty: &Type) -> Error {
        Error::invalid(format!("type {ty} has no field {}", format!("{self:?}").to_lowercase()))
    }
}

pub(super) fn functions() -> Vec<Function> {
    const SOURCES: [&[Param]; 5] = [
        &[Param::Text, Param::Timestamp],
        &[Param::Text, Param::TimestampTz],
        &[Param::Text, Param::Date],
        &[Param::Text, Param::Time],
        &[Param::Text, Param::Interval],
    ];
    let extract_as =
        |returns: Returns| SOURCES.map(|params| Overload::batch(params, returns.clone(), extract));
    // A date is first converted to the type that comes first.
    let trunc = [
        Overload::batch(&[Param::Text, Param::TimestampTz], Type::TimestampTz, date_trunc),
        Overload::batch(&[Param::Text, Param::Timestamp], Type::Timestamp, date_trunc),
        row!([Text(unit), Interval(v)], Type::Interval, truncate_interval(Unit::named(unit)?, *v)),
        row!([Text(unit), TimestampTz(at), Text(name)], Type::TimestampTz, {
            truncate_in_zone(Unit::named(unit)?, *at, zone(name)?).map(Value::TimestampTz)
        }),
    ];
    let bin = [
        row!(
            [Interval(stride), Timestamp(at), Timestamp(origin)],
            MOMENT,
            bin(*stride, *at, *origin).map(Value::Timestamp)
        ),
        row!([Interval(stride), Timestamp(at)], MOMENT, bin(*stride, *at, 0).map(Value::Timestamp)),
    ];
    vec![
        Function::new("extract", extract_as(Returns::Derived(extracted_type))),
        Function::new("date_part", extract_as(Type::Double.into())),
        Function::new("date_trunc", trunc),
        Function::new("date_bin", bin),
    ]
}

fn extracted_type(args: &[Argument]) -> Result<Type> {
    let Some(Value::Text(name)) = &args[0].constant else {
        return Ok(Type::Decimal { precision: 24, scale: 6 });
    };
    let unit = Unit::named(name)?;
    let scale = unit.scale(args[1].ty.as_ref().unwrap_or(&Type::Timestamp));
    Ok(Type::Decimal { precision: if unit == Unit::Epoch { 18 } else { 10 } + scale, scale })
}

fn extract(batch: &Batch) -> Result<ArrayRef> {
    let source = &batch.operands[1].ty;
    if let (Some(Value::Text(name)), Type::Date | Type::Timestamp | Type::TimestampTz) =
        (batch.constant(0), source)
    {
        let (unit, array) = (Unit::named(&name)?, batch.array(1)?);
        let digits = match array.as_primitive_opt::<Date32Type>() {
            Some(days) => days.try_unary::<_, Decimal128Type, _>(|day| of_date(unit, day))?,
            None => array
                .as_primitive::<TimestampMicrosecondType>()
                .try_unary(|at| of_timestamp(unit, at))?,
        };
        let digits = digits.with_precision_and_scale(38, unit.scale(source) as i8)?;
        return cast_array(&(Arc::new(digits) as ArrayRef), &batch.result, Cast::Explicit);
    }
    batch.map_rows(|args| {
        let unit = Unit::named(&args[0].to_string())?;
        let digits = match args[1] {
            Value::Date(day) => of_date(unit, day)?,
            Value::Timestamp(at) | Value::TimestampTz(at) => of_timestamp(unit, at)?,
            Value::Time(time) => of_time(unit, time).ok_or_else(|| unit.missing(source))?,
            Value::Interval(v) => of_interval(unit, v).ok_or_else(|| unit.missing(source))?,
            _ => return Ok(Value::Null),
        };
        Ok(Value::Decimal(Decimal { digits, scale: unit.scale(source) }))
    })
}

/// There is no year 0: the year before 1 is -1, and so for centuries.
pub(super) fn ordinal(year: i32, span: i32) -> i32 {
    if year > 0 { (year + span - 1) / span } else { -((span - year) / span) }
}

#[inline]
fn of_date(unit: Unit, day: i32) -> Result<i128> {
    let date = calendar::date(day)?;
    Ok(match unit {
        Unit::Day => date.day().into(),
        Unit::Week => date.iso_week().week().into(),
        Unit::Month => date.month().into(),
        Unit::Quarter => date.quarter().into(),
        Unit::Year => ordinal(date.year(), 1).into(),
        Unit::Decade => date.year().div_euclid(10).into(),
        Unit::Century => ordinal(date.year(), 100).into(),
        Unit::Millennium => ordinal(date.year(), 1000).into(),
        Unit::Dow => date.weekday().num_days_from_sunday().into(),
        Unit::IsoDow => date.weekday().number_from_monday().into(),
        Unit::Doy => date.ordinal().into(),
        Unit::IsoYear => ordinal(date.iso_week().year(), 1).into(),
        Unit::Julian => (i64::from(day) + JULIAN_EPOCH).into(),
        Unit::Epoch => i128::from(day) * 86400,
        // A date is its midnight in UTC.
        _ => 0,
    })
}

fn of_time(unit: Unit, micros: i64) -> Option<i128> {
    Some(i128::from(match unit {
        Unit::Microsecond | Unit::Millisecond | Unit::Second => micros % MINUTE,
        Unit::Minute => micros % HOUR / MINUTE,
        Unit::Hour => micros / HOUR,
        Unit::Epoch => micros,
        _ => return None,
    }))
}

#[inline]
fn of_timestamp(unit: Unit, at: i64) -> Result<i128> {
    let (of_day, time) = (of_date(unit, calendar::day_of(at))?, at.rem_euclid(DAY));
    Ok(match unit {
        Unit::Epoch => at.into(),
        Unit::Julian => of_day * 1_000_000 + i128::from((time + 43200) / 86400),
        _ => of_time(unit, time).unwrap_or(of_day),
    })
}

fn of_interval(unit: Unit, v: Interval) -> Option<i128> {
    let (years, months) = (v.months / 12, v.months % 12);
    Some(i128::from(match unit {
        Unit::Day => v.days,
        Unit::Month => months,
        Unit::Quarter => months / 3 + 1,
        Unit::Year => years,
        Unit::Decade => years / 10,
        Unit::Century => years / 100,
        Unit::Millennium => years / 1000,
        // A year counts as 365.25 days here.
        Unit::Epoch => {
            let years = i128::from(years) * i128::from(365 * DAY + DAY / 4);
            return Some(years + Interval { months, ..v }.length_in_micros());
        }
        _ => return of_time(unit, v.micros),
    }))
}

fn date_trunc(batch: &Batch) -> Result<ArrayRef> {
    let Some(Value::Text(name)) = batch.constant(0) else {
        return batch.map_rows(|args| match args {
            [Value::Text(name), Value::Timestamp(at) | Value::TimestampTz(at)] => {
                truncate(Unit::named(name)?, *at).map(Value::Timestamp)
            }
            _ => Ok(Value::Null),
        });
    };
    let (unit, moments) = (Unit::named(&name)?, batch.array(1)?);
    let moments = moments.as_primitive::<TimestampMicrosecondType>();
    let truncated = moments.try_unary::<_, TimestampMicrosecondType, _>(|at| truncate(unit, at))?;
    Ok(Arc::new(truncated.with_data_type(batch.result.to_arrow())))
}

#[inline]
fn truncate(unit: Unit, at: i64) -> Result<i64> {
    let day = calendar::day_of(at);
    let Ok(date) = calendar::date(day) else { return Ok(at) };
    let first_year = |span: i32| (date.year() - 1).div_euclid(span) * span + 1;
    let (year, month) = match (unit, unit.micros()) {
        (_, Some(length)) => return Ok(at - at.rem_euclid(length)),
        (Unit::Week, _) => {
            return Ok(i64::from(day - date.weekday().num_days_from_monday() as i32) * DAY);
        }
        (Unit::Month, _) => (date.year(), date.month()),
        (Unit::Quarter, _) => (date.year(), date.quarter() * 3 - 2),
        (Unit::Year, _) => (date.year(), 1),
        (Unit::Decade, _) => (date.year().div_euclid(10) * 10, 1),
        (Unit::Century, _) => (first_year(100), 1),
        (Unit::Millennium, _) => (first_year(1000), 1),
        _ => return Err(Error::invalid(format!("cannot truncate to {unit:?}").to_lowercase())),
    };
    let start = NaiveDate::from_ymd_opt(year, month, 1).ok_or_else(calendar::out_of_range)?;
    Ok(i64::from(start.to_epoch_days()) * DAY)
}

/// When clocks go back, a local time comes twice. The start of an hour or less has the offset of
/// the instant itself, and so has that of a longer unit if it would else lie after the instant.
fn truncate_in_zone(unit: Unit, at: i64, zone: Zone) -> Result<i64> {
    let local = zone.local(at)?;
    let start = truncate(unit, local)?;
    let with_same_offset = at - (local - start);
    if unit < Unit::Day {
        return Ok(with_same_offset);
    }
    zone.instant(start).map(|instant| if instant > at { with_same_offset } else { instant })
}

fn truncate_interval(unit: Unit, v: Interval) -> Result<Value> {
    let months = match (unit, unit.micros()) {
        (Unit::Day, _) => return Ok(Value::Interval(Interval { micros: 0, ..v })),
        (_, Some(length)) => {
            return Ok(Value::Interval(Interval { micros: v.micros / length * length, ..v }));
        }
        (Unit::Month, _) => 1,
        (Unit::Quarter, _) => 3,
        (Unit::Year, _) => 12,
        (Unit::Decade, _) => 120,
        (Unit::Century, _) => 1200,
        (Unit::Millennium, _) => 12000,
        _ => return Err(unit.missing(&Type::Interval)),
    };
    Ok(Value::Interval(Interval { months: v.months / months * months, days: 0, micros: 0 }))
}

pub(super) fn bin(stride: Interval, at: i64, origin: i64) -> Result<i64> {
    let length = stride.length_in_micros();
    if stride.months != 0 || length <= 0 {
        return Err(Error::invalid("the stride of date_bin must be positive and hold no months"));
    }
    let start = i128::from(at) - (i128::from(at) - i128::from(origin)).rem_euclid(length);
    let start = i64::try_from(start).map_err(|_| calendar::out_of_range())?;
    calendar::datetime(start).map(|_| start)
}
