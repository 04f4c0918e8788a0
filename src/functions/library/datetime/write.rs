//! `to_char` for timestamps and intervals.

use arrow::array::ArrayRef;
use chrono::{Datelike, NaiveDate};

use super::fields::{JULIAN_EPOCH, ordinal};
use super::template::{Field, Piece, ROMAN_MONTHS, with_template};
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::library::number_format::ordinal_suffix;
use crate::value::Value;
use crate::value::calendar::{self, DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS};

/// What a template can show.
struct Parts {
    /// `None` for an interval.
    date: Option<NaiveDate>,
    year: i64,
    month: i64,
    day: i64,
    micros: i64,
    /// For an instant, how far its zone is ahead of UTC, and what the zone is called.
    zone: Option<(i64, String)>,
}

pub(super) fn to_char(batch: &Batch) -> Result<ArrayRef> {
    let zone = batch.constant(2).map(|name| super::zone(&name.to_string())).transpose()?;
    with_template(batch, |value, pieces| {
        let Some(mut parts) = Parts::of(value).filter(|_| !pieces.is_empty()) else {
            return Ok(Value::Null);
        };
        if let (Value::TimestampTz(at), Some(zone)) = (value, zone) {
            let local = Parts::of(&Value::Timestamp(zone.local(*at)?))
                .ok_or_else(calendar::out_of_range)?;
            parts = Parts { zone: Some((zone.offset(*at)?, zone.abbreviation(*at)?)), ..local };
        }
        let mut out = String::new();
        for piece in pieces {
            match piece {
                Piece::Separator(c) | Piece::Literal(c) => out.push(*c),
                Piece::Field(field) => out.push_str(&parts.show(field).ok_or_else(|| {
                    Error::invalid(format!("an interval has no {} to show", field.pattern))
                })?),
            }
        }
        Ok(Value::Text(out))
    })
}

impl Parts {
    fn of(value: &Value) -> Option<Self> {
        Some(match *value {
            Value::Timestamp(at) | Value::TimestampTz(at) => {
                let date = calendar::date(calendar::day_of(at)).ok()?;
                Self {
                    date: Some(date),
                    year: date.year_ce().1.into(),
                    month: date.month().into(),
                    day: date.day().into(),
                    micros: at.rem_euclid(DAY),
                    zone: matches!(value, Value::TimestampTz(_)).then(|| (0, "UTC".into())),
                }
            }
            Value::Interval(v) => Self {
                date: None,
                year: (v.months / 12).into(),
                month: (v.months % 12).into(),
                day: v.days.into(),
                micros: v.micros,
                zone: None,
            },
            _ => return None,
        })
    }

    fn show(&self, field: &Field) -> Option<String> {
        if let Some((number, width)) = self.number(field.pattern) {
            let is_fraction =
                matches!(field.pattern, "MS" | "US") || field.pattern.starts_with("FF");
            let width =
                if field.padded || is_fraction { width + usize::from(number < 0) } else { 0 };
            let suffix = field.ordinal.map(|case| case.apply(ordinal_suffix(&number.to_string())));
            let digits = match field.pattern {
                "Y,YYY" => {
                    let (sign, size) = (if number < 0 { "-" } else { "" }, number.abs());
                    format!("{sign}{},{:03}", size / 1000, size % 1000)
                }
                _ => format!("{number:0width$}"),
            };
            return Some(digits + &suffix.unwrap_or_default());
        }
        if matches!(field.pattern, "TZ" | "OF" | "TZH" | "TZM") {
            return self.date.map(|_| self.zone_text(field));
        }
        let (word, width) = self.word(field.pattern)?;
        Some(format!("{:1$}", field.case.apply(word), if field.padded { width } else { 0 }))
    }

    fn zone_text(&self, field: &Field) -> String {
        let (offset, name) = self.zone.as_ref().map_or((0, ""), |(offset, name)| (*offset, name));
        let sign = if offset < 0 { '-' } else { '+' };
        let (hours, minutes) = (offset.abs() / HOUR, offset.abs() % HOUR / MINUTE);
        let width = if field.padded { 2 } else { 1 };
        match field.pattern {
            "TZ" => field.case.apply(name),
            "TZH" => format!("{sign}{hours:02}"),
            "TZM" => format!("{minutes:02}"),
            _ if minutes == 0 => format!("{sign}{hours:0width$}"),
            _ => format!("{sign}{hours:0width$}:{minutes:02}"),
        }
    }

    /// A numeric field and its usual width.
    fn number(&self, pattern: &str) -> Option<(i64, usize)> {
        let last_digits = |year: i64| match pattern.len() {
            4 => (year, 4),
            digits => (year % 10_i64.pow(digits as u32), digits),
        };
        let fraction =
            |digits: usize| (self.micros % SECOND / 10_i64.pow(6 - digits as u32), digits);
        let hour = self.micros / HOUR;
        Some(match pattern {
            "YYYY" | "YYY" | "YY" | "Y" => last_digits(self.year),
            "Y,YYY" => (self.year, 5),
            "MM" => (self.month, 2),
            "DD" => (self.day, 2),
            "HH24" => (hour, 2),
            "HH" | "HH12" => (if hour % 12 == 0 { 12 } else { hour % 12 }, 2),
            "MI" => (self.micros % HOUR / MINUTE, 2),
            "SS" => (self.micros % MINUTE / SECOND, 2),
            "SSSS" | "SSSSS" => (self.micros / SECOND, 1),
            "MS" => fraction(3),
            "US" => fraction(6),
            "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => fraction(pattern[2..].parse().ok()?),
            "CC" => match self.date {
                Some(date) => (ordinal(date.year(), 100).into(), 2),
                None => (self.year / 100, 2),
            },
            "Q" => ((self.month - 1) / 3 + 1, 1),
            "W" => ((self.day - 1) / 7 + 1, 1),
            "IYYY" | "IYY" | "IY" | "I" => {
                last_digits(ordinal(self.date?.iso_week().year(), 1).abs().into())
            }
            "DDD" => (self.date?.ordinal().into(), 3),
            "WW" => ((self.date?.ordinal0() / 7 + 1).into(), 2),
            "IW" => (self.date?.iso_week().week().into(), 2),
            "D" => (self.date?.weekday().number_from_sunday().into(), 1),
            "ID" => (self.date?.weekday().number_from_monday().into(), 1),
            "IDDD" => (
                (self.date?.iso_week().week0() * 7 + self.date?.weekday().number_from_monday())
                    .into(),
                3,
            ),
            "J" => (i64::from(self.date?.to_epoch_days()) + JULIAN_EPOCH, 1),
            _ => return None,
        })
    }

    /// A field that is a word, and the width that it is padded to.
    fn word(&self, pattern: &str) -> Option<(&'static str, usize)> {
        let month = || Some(self.date?.month0() as usize);
        let weekday = || Some(WEEKDAYS[self.date?.weekday().num_days_from_sunday() as usize]);
        let is_morning = self.micros % DAY < 12 * HOUR;
        Some(match pattern {
            "MONTH" => (MONTHS[month()?], 9),
            "MON" => (&MONTHS[month()?][..3], 0),
            "RM" => (ROMAN_MONTHS[month()?], 4),
            "DAY" => (weekday()?, 9),
            "DY" => (&weekday()?[..3], 0),
            "AM" | "PM" => (if is_morning { "AM" } else { "PM" }, 0),
            "A.M." | "P.M." => (if is_morning { "A.M." } else { "P.M." }, 0),
            "AD" | "BC" => (if self.date?.year() > 0 { "AD" } else { "BC" }, 0),
            "A.D." | "B.C." => (if self.date?.year() > 0 { "A.D." } else { "B.C." }, 0),
            "FX" => ("", 0),
            _ => return None,
        })
    }
}
