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
#[derive(Clone, Copy, Debug, PartialEq)]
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
            _ => return Self::place(name),
        };
        Ok(Self::Fixed(hours * HOUR))
    }

    fn place(name: &str) -> Result<Self> {
        let any_case = || TZ_VARIANTS.into_iter().find(|tz| tz.name().eq_ignore_ascii_case(name));
        name.parse().ok().or_else(any_case).map(Self::Place).ok_or_else(|| {
            Error::invalid(format!(
                "time zone \"{name}\" not recognized; use a name such as 'Europe/Paris'"
            ))
        })
    }

    /// The zone that the setting `timezone` means: an IANA name, a number of hours ahead of UTC, or an
    /// offset in POSIX's style, where `UTC+3` and `+03:00` lie three hours *behind* UTC.
    pub fn of_setting(value: &str) -> Result<Self> {
        let behind = || {
            let offset =
                value.rsplit('>').next()?.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            let digits = offset.strip_prefix(['+', '-']).unwrap_or(offset);
            let parts =
                digits.split(':').map(|part| part.parse::<u8>().ok().filter(|number| *number < 60));
            let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() <= 3)?;
            let micros: i64 = parts
                .into_iter()
                .zip([HOUR, MINUTE, SECOND])
                .map(|(count, unit)| i64::from(count) * unit)
                .sum();
            Some(if offset.starts_with('-') { micros } else { -micros })
        };
        let ahead = value
            .parse::<f64>()
            .ok()
            .filter(|hours| hours.abs() < 24.0)
            .map(|hours| (hours * 3600.0).round() as i64 * SECOND);
        Self::place(value).or_else(|unknown| {
            ahead
                .or_else(behind)
                .filter(|offset| offset.abs() < DAY)
                .map(Self::Fixed)
                .ok_or(unknown)
        })
    }

    pub fn unless_utc(self) -> Option<Self> {
        let is_utc = matches!(self, Self::Fixed(0) | Self::Place(Tz::UTC | Tz::Etc__UTC));
        (!is_utc).then_some(self)
    }

    /// How far the zone is ahead of UTC at an instant.
    pub fn offset(self, instant: i64) -> Result<i64> {
        Ok(self.local(instant)? - instant)
    }

    /// What the zone is called at an instant, such as `CEST`.
    pub fn abbreviation(self, instant: i64) -> Result<String> {
        Ok(match self {
            Self::Fixed(offset) => offset_text(offset),
            Self::Place(tz) => tz.offset_from_utc_datetime(&within_tables(instant)?).to_string(),
        })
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

/// As [`Zone::of_setting`] reads it.
impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Fixed(offset) => write!(f, "<{}>{}", offset_text(offset), offset_text(-offset)),
            Self::Place(tz) => f.write_str(tz.name()),
        }
    }
}

/// An offset as `+09`, `+05:30` or `-00:44:30`.
pub(crate) fn offset_text(offset: i64) -> String {
    let (sign, seconds) = (if offset < 0 { '-' } else { '+' }, offset.abs() / SECOND);
    match [seconds / 3600, seconds / 60 % 60, seconds % 60] {
        [hours, 0, 0] => format!("{sign}{hours:02}"),
        [hours, minutes, 0] => format!("{sign}{hours:02}:{minutes:02}"),
        [hours, minutes, seconds] => format!("{sign}{hours:02}:{minutes:02}:{seconds:02}"),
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
    /// 1 March falls on every weekday in these years, and no zone has a one-off change that late.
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
