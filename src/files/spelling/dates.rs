//! Dates as people write them: `2024-03-04`, `04.03.2024`, `3/4/2024`, `4 March 2024`.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate};

use crate::value::Type;

/// Whether the values of `ty` start with a date.
pub(crate) fn has_date(ty: &Type) -> bool {
    matches!(ty.base(), Type::Date | Type::Timestamp | Type::TimestampTz)
}

/// Which comes first in a date like `03/04/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    DayFirst,
    MonthFirst,
}

const WITH_MONTH_NAME: [&str; 5] = ["%d %B %Y", "%d-%B-%Y", "%d. %B %Y", "%B %d, %Y", "%B %d %Y"];

/// The date at the start of a cell.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Spelling {
    /// There is one way to read it.
    Clear(NaiveDate),
    /// It ends with the year. Each order gives the date that it would mean, if that exists.
    Ordered { day_first: Option<NaiveDate>, month_first: Option<NaiveDate> },
    /// Three numbers, none of which is a whole year.
    ShortYear,
}

impl Spelling {
    /// Returns the rest of the text too, which may be a time of day.
    pub fn read(text: &str) -> Option<(Self, &str)> {
        let Some(([a, b, c], separator, rest)) = three_numbers(text) else {
            let has_name = text.bytes().take(5).any(|byte| byte.is_ascii_alphabetic());
            let mut patterns = WITH_MONTH_NAME.iter().filter(|_| has_name);
            let (date, rest) =
                patterns.find_map(|p| NaiveDate::parse_and_remainder(text, p).ok())?;
            return (date.year() >= 1000).then_some((Self::Clear(date), rest));
        };
        let date = |year: &str, month: &str, day: &str| {
            NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)
                .filter(|date| date.year() > 0)
        };
        let spelling = match (a.len(), b.len(), c.len()) {
            (4, 1..=2, 1..=2) => Self::Clear(date(a, b, c)?),
            (1..=2, 1..=2, 4) if separator == '.' => Self::Clear(date(c, b, a)?),
            (1..=2, 1..=2, 4) => {
                Self::Ordered { day_first: date(c, b, a), month_first: date(c, a, b) }
            }
            (1..=2, 1..=2, 1..=3) => Self::ShortYear,
            _ => return None,
        };
        Some((spelling, rest))
    }

    /// The only order in which this is a date, if just one will do.
    pub fn proven_order(self) -> Option<Order> {
        match self {
            Self::Ordered { day_first: Some(_), month_first: None } => Some(Order::DayFirst),
            Self::Ordered { day_first: None, month_first: Some(_) } => Some(Order::MonthFirst),
            _ => None,
        }
    }
}

fn three_numbers(text: &str) -> Option<([&str; 3], char, &str)> {
    fn digits(text: &str) -> (&str, &str) {
        text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
    }
    let (first, rest) = digits(text);
    let separator = rest.chars().next().filter(|c| matches!(c, '-' | '/' | '.'))?;
    let (second, rest) = digits(&rest[1..]);
    let (third, rest) = digits(rest.strip_prefix(separator)?);
    Some(([first, second, third], separator, rest))
}

/// Respells `text` in ISO's way, if it follows the user's `pattern`.
pub(crate) fn by_pattern(text: &str, pattern: &str) -> Option<String> {
    let mut parsed = Parsed::new();
    let rest = chrono::format::parse_and_remainder(&mut parsed, text, StrftimeItems::new(pattern));
    let rest = rest.ok().filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))?;
    // `%Y` also takes two digits, and would put `3/4/24` in the first century.
    let date = parsed.to_naive_date().ok().filter(|date| date.year() >= 100)?;
    let has_time = parsed.hour_mod_12().is_some();
    let time = if has_time { format!(" {}", parsed.to_naive_time().ok()?) } else { String::new() };
    let offset = parsed.to_fixed_offset().map(|offset| offset.to_string()).unwrap_or_default();
    Some(format!("{date}{time}{offset}{rest}"))
}

/// The fast path for `YYYY-MM-DD`, in days since 1970.
#[inline]
pub(crate) fn simple(text: &str) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text.as_bytes() else { return None };
    let year = number(&[y1, y2, y3, y4]).filter(|year| *year > 0)?;
    let date = NaiveDate::from_ymd_opt(year as i32, number(&[m1, m2])?, number(&[d1, d2])?)?;
    Some(date.to_epoch_days())
}

/// The fast path for `YYYY-MM-DD HH:MM:SS.ffffff`, in microseconds since 1970. Also says whether
/// it is marked as UTC.
#[inline]
pub(crate) fn simple_time(text: &str) -> Option<(i64, bool)> {
    let (date, time) = text.split_at_checked(10)?;
    let utc = ["Z", "+00", "+00:00"].iter().find_map(|zone| time.strip_suffix(zone));
    let &[b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] =
        utc.unwrap_or(time).as_bytes()
    else {
        return None;
    };
    let micros = match rest {
        [] => 0,
        [b'.', digits @ ..] if (1..=6).contains(&digits.len()) => {
            number(digits)? * 10u32.pow(6 - digits.len() as u32)
        }
        _ => return None,
    };
    let part = |digits: [u8; 2], limit| number(&digits).filter(|n| *n < limit).map(i64::from);
    let hours = i64::from(simple(date)?) * 24 + part([h1, h2], 24)?;
    let seconds = (hours * 60 + part([m1, m2], 60)?) * 60 + part([s1, s2], 60)?;
    Some((seconds * 1_000_000 + i64::from(micros), utc.is_some()))
}

#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |n, d| d.is_ascii_digit().then(|| n * 10 + u32::from(d - b'0')))
}
