//! Dates, times and timestamps as text.
//!
//! Output is ISO 8601. Input may also be `2021/1/31`, `1/31/2021` (month first), `20210131`,
//! `Jan 31, 2021` or `31-Jan-2021`, followed by a time, `AM` or `PM`, a zone and `BC`.

use std::fmt;

use chrono::{Datelike, NaiveDate};

use crate::value::calendar::{self, DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS, Zone};

pub(super) fn write_date(f: &mut fmt::Formatter<'_>, days: i32) -> fmt::Result {
    write_day(f, days, |_| Ok(()))
}

pub(super) fn write_timestamp(f: &mut fmt::Formatter<'_>, micros: i64, zone: &str) -> fmt::Result {
    write_day(f, calendar::day_of(micros), |f| {
        f.write_str(" ")?;
        write_clock(f, micros.rem_euclid(DAY).unsigned_abs())?;
        f.write_str(zone)
    })
}

fn write_day(
    f: &mut fmt::Formatter<'_>,
    days: i32,
    write_time: impl FnOnce(&mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let Some(date) = NaiveDate::from_epoch_days(days) else {
        return f.write_str(if days < 0 { "-infinity" } else { "infinity" });
    };
    let (common_era, year) = date.year_ce();
    write!(f, "{year:04}-{:02}-{:02}", date.month(), date.day())?;
    write_time(f)?;
    f.write_str(if common_era { "" } else { " BC" })
}

/// `HH:MM:SS`, and the fraction of a second if there is one.
pub(super) fn write_clock(f: &mut fmt::Formatter<'_>, micros: u64) -> fmt::Result {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction > 0 {
        f.write_str(format!(".{fraction:06}").trim_end_matches('0'))?;
    }
    Ok(())
}

pub(crate) fn date(text: &str) -> Option<i32> {
    special(text).map(calendar::day_of).or_else(|| Parts::parse(text)?.days())
}

pub(crate) fn time(text: &str) -> Option<i64> {
    let parts = Parts::parse(text)?;
    if parts.count > 0 {
        parts.days()?;
    }
    parts.time
}

/// A zone in the text is ignored, as in PostgreSQL.
pub(crate) fn timestamp(text: &str) -> Option<i64> {
    special(text).or_else(|| Parts::parse(text)?.local())
}

/// A text without a zone is in `default_zone`.
pub(crate) fn instant(text: &str, default_zone: Zone) -> Option<i64> {
    special(text).or_else(|| {
        let parts = Parts::parse(text)?;
        parts.zone.unwrap_or(default_zone).instant(parts.local()?).ok()
    })
}

fn special(text: &str) -> Option<i64> {
    let words = [("epoch", 0), ("infinity", i64::MAX), ("-infinity", i64::MIN)];
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, micros)| *micros)
}

/// What a text says, before the numbers of its date are given their roles.
#[derive(Default)]
struct Parts<'a> {
    numbers: [&'a str; 3],
    count: usize,
    month_name: Option<u32>,
    before_christ: bool,
    time: Option<i64>,
    zone: Option<Zone>,
}

impl<'a> Parts<'a> {
    fn parse(mut text: &'a str) -> Option<Self> {
        let mut parts = Self::default();
        while let Some(first) = text.bytes().next() {
            match first {
                b'0'..=b'9' => parts.read_number(&mut text)?,
                b'+' | b'-' if parts.time.is_some() || parts.has_date() => {
                    let offset = Zone::Fixed(read_offset(&mut text)?);
                    parts.zone.replace(offset).is_none().then_some(())?;
                }
                // PostgreSQL reads `01.03.2024` month first, which nobody who writes it means.
                b'.' if parts.count == 2
                    && parts.numbers[0].len() <= 2
                    && parts.month_name.is_none() =>
                {
                    return None;
                }
                b'-' | b'/' | b'.' if parts.count > 0 || parts.month_name.is_some() => {
                    text = &text[1..];
                }
                b' ' | b'\t' | b',' => text = &text[1..],
                _ => parts.read_word(&mut text)?,
            }
        }
        Some(parts)
    }

    fn has_date(&self) -> bool {
        self.count + usize::from(self.month_name.is_some()) >= 3
    }

    fn read_number(&mut self, text: &mut &'a str) -> Option<()> {
        let digits = take_digits(text);
        let compact_time = digits.len() == 6 && self.has_date();
        if text.starts_with(':') || compact_time {
            let (hours, minutes, seconds) = if compact_time {
                (&digits[..2], &digits[2..4], &digits[4..])
            } else {
                (digits, take_after(text, ':')?, take_after(text, ':').unwrap_or("0"))
            };
            let fraction = take_after(text, '.').map_or(0, micros_of_fraction);
            let time = bounded(hours, 24)? * HOUR
                + bounded(minutes, 59)? * MINUTE
                + bounded(seconds, 60)? * SECOND
                + fraction;
            return (time <= DAY && self.time.replace(time).is_none()).then_some(());
        }
        if digits.len() == 8 && self.count == 0 {
            (self.numbers, self.count) = ([&digits[..4], &digits[4..6], &digits[6..]], 3);
        } else {
            *self.numbers.get_mut(self.count)? = digits;
            self.count += 1;
        }
        Some(())
    }

    fn read_word(&mut self, text: &mut &'a str) -> Option<()> {
        let end = text.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(text.len());
        let (word, mut rest) = text.split_at(end);
        let is = |other: &str| word.eq_ignore_ascii_case(other);
        let names = |name: &&str| is(name) || is(&name[..3]) || is("sept") && *name == "September";
        if (is("t") && self.has_date() && !rest.is_empty()) || is("ad") {
            // Neither says anything new.
        } else if is("bc") {
            self.before_christ = true;
        } else if is("am") || is("pm") {
            let time = self.time.filter(|time| *time < 13 * HOUR)?;
            self.time = Some(time % (12 * HOUR) + if is("pm") { 12 * HOUR } else { 0 });
        } else if let Some(month) = MONTHS.iter().position(names) {
            self.month_name.replace(month as u32 + 1).is_none().then_some(())?;
        } else if !WEEKDAYS.iter().any(names) {
            let name;
            (name, rest) = text.split_once(' ').unwrap_or((text, ""));
            self.zone.replace(Zone::named(name).ok()?).is_none().then_some(())?;
        }
        *text = rest;
        Some(())
    }

    fn days(&self) -> Option<i32> {
        let [a, b, c] = self.numbers;
        let (year, month, day) = match (self.count, self.month_name) {
            (3, None) if a.len() > 2 => (a, b.parse().ok()?, c),
            (3, None) => (c, a.parse().ok()?, b),
            (2, Some(month)) if a.len() > 2 => (a, month, b),
            (2, Some(month)) => (b, month, a),
            _ => return None,
        };
        let year = match year.parse::<i32>().ok()? {
            short if year.len() <= 2 && !self.before_christ => (short + 30) % 100 + 1970,
            0 => return None,
            year if self.before_christ => 1 - year,
            year => year,
        };
        Some(NaiveDate::from_ymd_opt(year, month, day.parse().ok()?)?.to_epoch_days())
    }

    fn local(&self) -> Option<i64> {
        Some(calendar::midnight(self.days()?)? + self.time.unwrap_or(0))
    }
}

/// Reads `+HH`, `+HHMM`, `+HH:MM` or `+HH:MM:SS`.
fn read_offset(text: &mut &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    *text = text.strip_prefix(['+', '-'])?;
    let digits = take_digits(text);
    let (hours, minutes) = match digits.len() {
        3 | 4 => digits.split_at(digits.len() - 2),
        _ => (digits, take_after(text, ':').unwrap_or("0")),
    };
    let seconds = bounded(take_after(text, ':').unwrap_or("0"), 59)?;
    Some(sign * (bounded(hours, 15)? * HOUR + bounded(minutes, 59)? * MINUTE + seconds * SECOND))
}

fn bounded(digits: &str, most: i64) -> Option<i64> {
    digits.parse().ok().filter(|number| *number <= most)
}

pub(super) fn take_digits<'a>(text: &mut &'a str) -> &'a str {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits
}

/// Takes `mark` and the digits after it.
pub(super) fn take_after<'a>(text: &mut &'a str, mark: char) -> Option<&'a str> {
    *text = text.strip_prefix(mark)?;
    Some(take_digits(text))
}

/// The digits after a second's decimal point, rounded to microseconds.
pub(super) fn micros_of_fraction(digits: &str) -> i64 {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(7);
    (padded.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')) + 5) / 10
}
