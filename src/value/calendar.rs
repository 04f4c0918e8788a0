//! Day and microsecond counts as calendar dates, and time zones.
//!
//! The largest and smallest count of each type stand for `infinity` and `-infinity`.

use chrono::{
    DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone,
};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::error::{Error, Result};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The calendar date `days` after 1970-01-01.
pub(crate) fn date(days: i32) -> Result<NaiveDate> {
    NaiveDate::from_epoch_days(days).ok_or_else(|| Error::datetime_overflow("date out of range"))
}

/// The calendar date and time `micros` after 1970-01-01 00:00.
pub(crate) fn datetime(micros: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|at| at.naive_utc()).ok_or_else(out_of_range)
}

/// The inverse of [`datetime`].
pub(crate) fn micros(datetime: NaiveDateTime) -> i64 {
    datetime.and_utc().timestamp_micros()
}

/// The timestamp at which a date begins.
#[inline]
pub(crate) fn midnight(days: i32) -> Option<i64> {
    match days {
        i32::MAX => Some(i64::MAX),
        i32::MIN => Some(i64::MIN),
        _ => i64::from(days).checked_mul(DAY),
    }
}

/// The date on which a timestamp falls.
#[inline]
pub(crate) fn day_of(micros: i64) -> i32 {
    match micros {
        i64::MAX => i32::MAX,
        i64::MIN => i32::MIN,
        _ => micros.div_euclid(DAY) as i32,
    }
}

pub(crate) fn out_of_range() -> Error {
    Error::datetime_overflow("timestamp out of range")
}

/// A time zone: a fixed offset, or a place with its history of offsets.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Zone {
    /// This many microseconds ahead of UTC.
    Fixed(i64),
    Place(Tz),
}

impl Zone {
    /// The zone with an IANA name (`Asia/Tokyo`) or a common abbreviation (`PST`).
    pub fn named(name: &str) -> Result<Self> {
        let hours = match name.to_ascii_uppercase().as_str() {
            "Z" | "UT" | "UTC" | "GMT" | "ZULU" | "WET" => 0,
            "BST" | "CET" => 1,
            "CEST" | "EET" => 2,
            "EEST" | "MSK" => 3,
            "JST" | "KST" => 9,
            "AEST" => 10,
            "AEDT" => 11,
            "EDT" => -4,
            "EST" | "CDT" => -5,
            "CST" | "MDT" => -6,
            "MST" | "PDT" => -7,
            "PST" => -8,
            _ => {
                let any_case =
                    || TZ_VARIANTS.into_iter().find(|tz| tz.name().eq_ignore_ascii_case(name));
                return name.parse().ok().or_else(any_case).map(Self::Place).ok_or_else(|| {
                    Error::invalid(format!(
                        "time zone \"{name}\" not recognized; use a name such as 'Europe/Paris'"
                    ))
                });
            }
        };
        Ok(Self::Fixed(hours * HOUR))
    }

    /// What the zone's clocks show at an instant.
    pub fn local(self, instant: i64) -> Result<i64> {
        let offset = match self {
            _ if is_infinite(instant) => 0,
            Self::Fixed(offset) => offset,
            Self::Place(tz) => ahead(tz.offset_from_utc_datetime(&within_tables(instant)?).fix()),
        };
        instant.checked_add(offset).ok_or_else(out_of_range)
    }

    /// The instant at which the zone's clocks show `local`. As in PostgreSQL, a time that occurs
    /// twice means the later one, and a skipped one is read with the offset before the change.
    pub fn instant(self, local: i64) -> Result<i64> {
        let offset = match self {
            _ if is_infinite(local) => 0,
            Self::Fixed(offset) => offset,
            Self::Place(tz) => {
                let at = within_tables(local)?;
                let before = at.checked_sub_signed(TimeDelta::days(1)).ok_or_else(out_of_range)?;
                let offset = tz.offset_from_local_datetime(&at).latest();
                ahead(offset.unwrap_or_else(|| tz.offset_from_utc_datetime(&before)).fix())
            }
        };
        local.checked_sub(offset).ok_or_else(out_of_range)
    }
}

fn is_infinite(micros: i64) -> bool {
    micros == i64::MAX || micros == i64::MIN
}

/// A time at which every zone has the same offset as at `micros`, and which chrono-tz knows.
///
/// Its tables end with 2099, but rules such as "the last Sunday in March" go on. So a later time
/// moves back by whole weeks, to a year whose dates from March on fall on the same weekdays.
fn within_tables(micros: i64) -> Result<NaiveDateTime> {
    /// They have each weekday on 1 March, and follow the last change that is known by its date.
    const MODEL_YEARS: std::ops::Range<i32> = 2089..2099;
    let at = datetime(micros)?;
    if at.year() < MODEL_YEARS.end {
        return Ok(at);
    }
    let march = |year| NaiveDate::from_ymd_opt(year, 3, 1);
    let own = march(at.year()).ok_or_else(out_of_range)?;
    let model = MODEL_YEARS.filter_map(march).find(|model| model.weekday() == own.weekday());
    model.and_then(|model| at.checked_sub_signed(own - model)).ok_or_else(out_of_range)
}

fn ahead(offset: FixedOffset) -> i64 {
    i64::from(offset.local_minus_utc()) * SECOND
}
