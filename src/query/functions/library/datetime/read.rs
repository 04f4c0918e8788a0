//! `to_date` and `to_timestamp`: text read by a template.
//!
//! As in PostgreSQL, any separator in the template stands for any separator in the text, and a
//! field that is missing takes its first value. A date that does not exist is an error.

use arrow::array::ArrayRef;
use chrono::{NaiveDate, Weekday};

use super::fields::JULIAN_EPOCH;
use super::template::{Field, Piece, with_template};
use crate::query::functions::scalar::Batch;
use crate::value::calendar::{self, DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::value::text::excerpt;
use crate::value::{Type, Value};
use crate::{Error, Result};

const WORDS: [&str; 12] =
    ["MONTH", "MON", "DAY", "DY", "AM", "PM", "A.M.", "P.M.", "AD", "BC", "A.D.", "B.C."];

pub(super) fn to_timestamp(batch: &Batch) -> Result<ArrayRef> {
    with_template(batch, |text, pieces| {
        let text = text.to_string();
        let found =
            Found::read(&text, pieces).map_err(|e| e.context(format!("\"{}\"", excerpt(&text))))?;
        let local = found.local().ok_or_else(|| {
            Error::invalid(format!("\"{}\" has a date or time field out of range", excerpt(&text)))
        })?;
        Ok(Value::Timestamp(if batch.result == Type::Date { local } else { local - found.offset }))
    })
}

#[derive(Default)]
struct Found {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    iso_week: Option<i64>,
    iso_day: Option<i64>,
    julian: Option<i64>,
    before_christ: bool,
    hour: i64,
    /// Whether it is after noon, if the clock has twelve hours.
    afternoon: Option<bool>,
    minute: i64,
    second: i64,
    /// Further microseconds.
    micros: i64,
    offset: i64,
    offset_is_negative: bool,
}

impl Found {
    fn read(mut text: &str, pieces: &[Piece]) -> Result<Self> {
        let mut found = Self::default();
        for (i, piece) in pieces.iter().enumerate() {
            let next = match pieces.get(i + 1) {
                Some(Piece::Field(next)) => Some(next.pattern),
                _ => None,
            };
            match piece {
                Piece::Literal(c) => {
                    let is_sign = |t: char| matches!(next, Some("TZH" | "OF")) && "+-".contains(t);
                    let skips =
                        |t: char| c.is_alphanumeric() || !t.is_alphanumeric() && !is_sign(t);
                    text = text.strip_prefix(skips).unwrap_or(text);
                }
                Piece::Field(_) if text.trim_ascii().is_empty() => break,
                Piece::Field(field) => {
                    text = text.trim_ascii_start();
                    let touches_number =
                        next.is_some_and(|next| !WORDS.contains(&next) && next != "TZH");
                    found.read_field(&mut text, field, touches_number && field.padded).ok_or_else(
                        || {
                            Error::invalid(format!(
                                "cannot read {} at \"{}\"",
                                field.pattern,
                                excerpt(text)
                            ))
                        },
                    )?;
                }
            }
        }
        Ok(found)
    }

    /// A number that another touches has its usual width. Otherwise it takes all the digits.
    fn read_field(&mut self, text: &mut &str, field: &Field, fixed: bool) -> Option<()> {
        let pattern = field.pattern;
        let number = |text: &mut &str, width: usize| {
            let digits = text
                .bytes()
                .take_while(u8::is_ascii_digit)
                .take(if fixed { width } else { 9 })
                .count();
            let value: i64 = text[..digits].parse().ok()?;
            *text = &text[digits..];
            Some((value, digits as u32))
        };
        match pattern {
            "YYYY" | "IYYY" => self.year = Some(number(text, 4)?.0),
            "YYY" | "YY" | "Y" | "IYY" | "IY" | "I" => {
                self.year = Some(match number(text, pattern.len())? {
                    (year, 4..) => year,
                    // The year with these last digits that lies nearest to 2020.
                    (year @ (0..70 | 100..520), _) => year + 2000,
                    (year @ 70..100, _) => year + 1900,
                    (year, _) => year + 1000,
                });
            }
            "MM" => self.month = Some(number(text, 2)?.0),
            "DD" => self.day = Some(number(text, 2)?.0),
            "DDD" => self.day_of_year = Some(number(text, 3)?.0),
            "WW" => self.day_of_year = Some(number(text, 2)?.0 * 7 - 6),
            "IW" => self.iso_week = Some(number(text, 2)?.0),
            "ID" => self.iso_day = Some(number(text, 1)?.0),
            "J" => self.julian = Some(number(text, 7)?.0),
            "HH24" => self.hour = number(text, 2)?.0,
            "HH" | "HH12" => {
                self.hour = number(text, 2)?.0;
                self.afternoon.get_or_insert(false);
            }
            "MI" => self.minute = number(text, 2)?.0,
            "SS" => self.second = number(text, 2)?.0,
            "SSSS" | "SSSSS" => self.micros += number(text, 5)?.0 * SECOND,
            "MS" | "US" | "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                let (fraction, digits) = number(text, if pattern == "MS" { 3 } else { 6 })?;
                self.micros += fraction * SECOND / 10_i64.pow(digits);
            }
            "TZH" | "OF" => {
                self.offset_is_negative = text.starts_with('-');
                *text = text.trim_start_matches(['+', '-']);
                self.add_offset(number(text, 2)?.0, 15, HOUR)?;
                if pattern == "OF"
                    && let Some(minutes) = text.strip_prefix(':')
                {
                    *text = minutes;
                    self.add_offset(number(text, 2)?.0, 59, MINUTE)?;
                }
            }
            "TZM" => self.add_offset(number(text, 2)?.0, 59, MINUTE)?,
            "MONTH" => self.month = Some(word(text, MONTHS)? + 1),
            "MON" => self.month = Some(word(text, MONTHS.map(|name| &name[..3]))? + 1),
            "AM" | "PM" | "A.M." | "P.M." => {
                self.afternoon = Some(word(text, ["AM", "A.M.", "PM", "P.M."])? > 1)
            }
            "AD" | "BC" | "A.D." | "B.C." => {
                self.before_christ = word(text, ["AD", "A.D.", "BC", "B.C."])? > 1
            }
            // These say nothing that the other fields do not.
            "DAY" => _ = word(text, WEEKDAYS)?,
            "DY" => _ = word(text, WEEKDAYS.map(|name| &name[..3]))?,
            "D" | "Q" => _ = number(text, 1)?,
            "FX" => {}
            _ => return None,
        }
        if field.ordinal.is_some() {
            word(text, ["st", "nd", "rd", "th"])?;
        }
        Some(())
    }

    fn add_offset(&mut self, count: i64, most: i64, unit: i64) -> Option<()> {
        (count <= most)
            .then(|| self.offset += count * if self.offset_is_negative { -unit } else { unit })
    }

    fn local(&self) -> Option<i64> {
        let year = i32::try_from(self.year.unwrap_or(0)).ok()?;
        let year = if self.before_christ { 1 - year } else { year };
        let [month, day, iso_day] =
            [self.month, self.day, self.iso_day].map(|n| n.unwrap_or(1) as u32);
        let date = match (self.julian, self.iso_week, self.day_of_year) {
            (Some(julian), ..) => {
                NaiveDate::from_epoch_days((julian - JULIAN_EPOCH).try_into().ok()?)
            }
            (_, Some(week), _) => {
                let weekday =
                    Weekday::try_from(u8::try_from(iso_day.checked_sub(1)?).ok()?).ok()?;
                NaiveDate::from_isoywd_opt(year, week as u32, weekday)
            }
            (.., Some(day)) => NaiveDate::from_yo_opt(year, day.try_into().ok()?),
            _ => NaiveDate::from_ymd_opt(year, month, day),
        }?;
        let hour = match self.afternoon {
            Some(afternoon) => {
                (self.hour <= 12).then_some(self.hour % 12 + 12 * i64::from(afternoon))?
            }
            None => self.hour,
        };
        (hour < 24 && self.minute < 60 && self.second < 60 && self.micros < DAY).then_some(())?;
        let time = hour * HOUR + self.minute * MINUTE + self.second * SECOND + self.micros;
        Some(calendar::midnight(date.to_epoch_days())? + time)
    }
}

/// Takes one of `words`, in any case, and says which.
fn word<const N: usize>(text: &mut &str, words: [&str; N]) -> Option<i64> {
    let starts = |word: &&str| text.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word));
    let which = words.iter().position(starts)?;
    *text = &text[words[which].len()..];
    Some(which as i64)
}
