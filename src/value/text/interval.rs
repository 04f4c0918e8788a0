//! Intervals as text: `1 year 2 mons 3 days 04:05:06`, and on input also SQL's `1-2 3 4:05:06`
//! and ISO 8601's `P1Y2M3DT4H5M6S`.

use std::fmt;

use smallvec::{SmallVec, smallvec};

use super::datetime::{micros_of_fraction, take_after, take_digits, write_clock};
use crate::value::Interval;
use crate::value::calendar::{DAY, HOUR, MINUTE, SECOND};

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut gap = "";
        // A positive part after a negative one shows its sign.
        let mut plus = "";
        let parts = [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")];
        for (count, unit) in parts.into_iter().filter(|(count, _)| *count != 0) {
            let sign = if count > 0 { plus } else { "" };
            write!(f, "{gap}{sign}{count} {unit}{}", if count == 1 { "" } else { "s" })?;
            (gap, plus) = (" ", if count < 0 { "+" } else { "" });
        }
        if self.micros != 0 || gap.is_empty() {
            write!(f, "{gap}{}", if self.micros < 0 { "-" } else { plus })?;
            write_clock(f, self.micros.unsigned_abs())?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Unit {
    fn named(word: &str) -> Option<Self> {
        Some(match word {
            "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Self::Micros(1),
            "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Self::Micros(1000),
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Micros(SECOND),
            "m" | "min" | "mins" | "minute" | "minutes" => Self::Micros(MINUTE),
            "h" | "hr" | "hrs" | "hour" | "hours" => Self::Micros(HOUR),
            "d" | "day" | "days" => Self::Days(1),
            "w" | "week" | "weeks" => Self::Days(7),
            "mon" | "mons" | "month" | "months" => Self::Months(1),
            "quarter" | "quarters" => Self::Months(3),
            "y" | "yr" | "yrs" | "year" | "years" => Self::Months(12),
            "decade" | "decades" => Self::Months(120),
            "century" | "centuries" => Self::Months(1200),
            "millennium" | "millennia" | "millenniums" => Self::Months(12000),
            _ => return None,
        })
    }
}

/// A signed number. The whole part is kept apart so that it stays exact.
#[derive(Clone, Copy)]
struct Amount {
    sign: i64,
    whole: i64,
    fraction: f64,
}

impl Amount {
    fn read(text: &mut &str) -> Option<Self> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        *text = text.strip_prefix(['+', '-']).unwrap_or(text).trim_ascii_start();
        let (whole, fraction) = (take_digits(text), take_after(text, '.').unwrap_or(""));
        (whole.len() + fraction.len() > 0).then_some(Self {
            sign,
            whole: if whole.is_empty() { 0 } else { whole.parse().ok()? },
            fraction: format!("0.{fraction}").parse().ok()?,
        })
    }
}

/// Parts added up so far, too wide to overflow.
#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
}

impl Sum {
    /// A fraction spills into the smaller parts, except that one of a year becomes whole months.
    fn add(&mut self, amount: Amount, unit: Unit) {
        let (part, size) = match unit {
            Unit::Months(size) => (&mut self.months, size),
            Unit::Days(size) => (&mut self.days, size),
            Unit::Micros(size) => (&mut self.micros, size),
        };
        *part += i128::from(amount.sign * amount.whole) * i128::from(size);
        let fraction = amount.fraction * (amount.sign * size) as f64;
        let days = match unit {
            Unit::Months(1) => fraction * 30.0,
            Unit::Days(_) => fraction,
            Unit::Months(_) | Unit::Micros(_) => return *part += fraction.round() as i128,
        };
        self.days += days as i128;
        self.micros += (days.fract() * DAY as f64).round() as i128;
    }

    fn finish(self, sign: i128) -> Option<Interval> {
        // Arrow holds the time in nanoseconds.
        i64::try_from(self.micros.checked_mul(1000)?).ok()?;
        Some(Interval {
            months: (sign * self.months).try_into().ok()?,
            days: (sign * self.days).try_into().ok()?,
            micros: (sign * self.micros).try_into().ok()?,
        })
    }
}

pub(crate) fn parse(text: &str) -> Option<Interval> {
    let text = text.to_ascii_lowercase();
    if let Some(designators) = text.strip_prefix('p') {
        return iso(designators);
    }
    let text = text.strip_prefix('@').unwrap_or(&text);
    let (mut text, sign) = text.strip_suffix("ago").map_or((text, 1), |text| (text, -1));
    let (mut sum, mut seen) = (Sum::default(), SmallVec::<[Unit; 8]>::new());
    loop {
        text = text.trim_ascii_start();
        // A unit that comes twice is more likely a slip than a sum.
        for unit in read_part(&mut text, &mut sum)? {
            if seen.contains(&unit) {
                return None;
            }
            seen.push(unit);
        }
        text = text.trim_start_matches([' ', ',']);
        if text.is_empty() {
            return sum.finish(sign);
        }
    }
}

/// Adds the next part to `sum`, and gives the units that it covers.
fn read_part(text: &mut &str, sum: &mut Sum) -> Option<SmallVec<[Unit; 5]>> {
    let amount = Amount::read(text)?;
    let below = |digits: &str, limit: i64| digits.parse::<i64>().ok().filter(|n| *n < limit);
    let is_whole = amount.fraction == 0.0;
    if is_whole && let Some(minutes) = take_after(text, ':') {
        let seconds = take_after(text, ':');
        let fraction = take_after(text, '.').map(micros_of_fraction);
        // `1:30.5` is minutes and seconds, while `1:30` is hours and minutes.
        let unit = if seconds.is_none() && fraction.is_some() { MINUTE } else { HOUR };
        let rest = below(minutes, 60)? * (unit / 60) + below(seconds.unwrap_or("0"), 61)? * SECOND;
        sum.add(amount, Unit::Micros(unit));
        sum.micros += i128::from(amount.sign * (rest + fraction.unwrap_or(0)));
        return Some([HOUR, MINUTE, SECOND, 1000, 1].map(Unit::Micros).into());
    }
    if is_whole && let Some(months) = take_after(text, '-') {
        sum.add(amount, Unit::Months(12));
        sum.months += i128::from(amount.sign * below(months, 12)?);
        return Some(smallvec![Unit::Months(1)]);
    }
    *text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
    let unit = match word {
        "" if rest.is_empty() => Unit::Micros(SECOND),
        "" if !rest.starts_with(':') && rest.split(' ').next()?.contains(':') => Unit::Days(1),
        _ => Unit::named(word)?,
    };
    sum.add(amount, unit);
    *text = rest;
    Some(match unit {
        Unit::Micros(SECOND) if !is_whole => smallvec![unit, Unit::Micros(1000), Unit::Micros(1)],
        _ => smallvec![unit],
    })
}

fn iso(text: &str) -> Option<Interval> {
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    let mut sum = Sum::default();
    for (mut part, designators) in [(date, "ymwd"), (time, "hms")] {
        while !part.is_empty() {
            let amount = Amount::read(&mut part)?;
            let (letter, rest) = part.split_at_checked(1)?;
            let name = if letter == "m" && designators == "ymwd" { "mon" } else { letter };
            sum.add(amount, Unit::named(name).filter(|_| designators.contains(letter))?);
            part = rest;
        }
    }
    sum.finish(1).filter(|_| !text.is_empty())
}
