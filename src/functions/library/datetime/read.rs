//! `to_date` and `to_timestamp`: text read by a template.
//!
//! As in PostgreSQL, any separator in the template stands for any separator in the text, and spaces
//! around fields do not count, unless `FX` came before. This file takes the fields from the text,
//! and [`ParsedFields`] makes a moment of them.

use arrow::array::ArrayRef;

use super::parsed::{Calendar, ParsedFields};
use super::template::{Field, Piece, ROMAN_MONTHS, with_template};
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::value::calendar::{HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::value::text::excerpt;
use crate::value::{Type, Value};

/// The patterns that do not start with a digit.
const WORDS: [&str; 17] = [
    "MONTH", "MON", "RM", "DAY", "DY", "AM", "PM", "A.M.", "P.M.", "AD", "BC", "A.D.", "B.C.",
    "FX", "TZ", "TZH", "OF",
];
/// The most digits that a number may have, so that no sum of fields overflows.
const MAX_DIGITS: usize = 9;

pub(super) fn to_timestamp(batch: &Batch) -> Result<ArrayRef> {
    with_template(batch, |text, pieces| {
        let text = text.to_string();
        let in_text = |error: Error| error.context(format!("\"{}\"", excerpt(&text)));
        let found = Reader::read(&text, pieces).map_err(in_text)?;
        let local = found.local().map_err(in_text)?;
        let offset =
            if batch.result == Type::Date { 0 } else { found.offset().map_err(in_text)? };
        Ok(Value::Timestamp(local - offset))
    })
}

/// Why a field could not be taken.
enum Problem {
    Unreadable,
    Contradiction,
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    found: ParsedFields,
    /// From `FX`: each character of the template stands for exactly one of the text.
    is_exact: bool,
    /// How many more characters were skipped since the last field than the template has there.
    surplus: i32,
    /// Whether the last of them was a `-`.
    follows_dash: bool,
    /// Whether the number being read has its usual width, because another touches it. Otherwise it
    /// takes all the digits.
    is_fixed: bool,
}

impl<'a> Reader<'a> {
    fn read(text: &'a str, pieces: &[Piece]) -> Result<ParsedFields> {
        let mut reader = Self { rest: text, ..Self::default() };
        for (i, piece) in pieces.iter().enumerate() {
            if reader.rest.is_empty() {
                break;
            }
            match piece {
                Piece::Field(field) if field.pattern == "FX" => reader.is_exact = true,
                Piece::Field(field) => reader.field(field, pieces.get(i + 1))?,
                Piece::Separator(_) | Piece::Literal(_) => {
                    if i == 0 {
                        reader.skip_spaces();
                    }
                    reader.pass(piece);
                }
            }
        }
        Ok(reader.found)
    }

    fn skip_spaces(&mut self) {
        while !self.is_exact && self.rest.starts_with(|c: char| c.is_ascii_whitespace()) {
            self.skip_one();
            self.surplus += 1;
        }
    }

    fn skip_one(&mut self) {
        let mut chars = self.rest.chars();
        self.follows_dash = chars.next() == Some('-');
        self.rest = chars.as_str();
    }

    /// Skips the text that a piece of the template stands for, when that piece is not a field.
    fn pass(&mut self, piece: &Piece) {
        let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric();
        let skips = match piece {
            _ if self.is_exact => true,
            Piece::Separator(_) => self.rest.starts_with(is_separator),
            _ => self.surplus <= 0,
        };
        if skips { self.skip_one() } else { self.surplus -= 1 }
    }

    fn field(&mut self, field: &Field, next: Option<&Piece>) -> Result<()> {
        self.skip_spaces();
        let touches_number = match next {
            Some(Piece::Field(next)) => !WORDS.contains(&next.pattern),
            Some(Piece::Literal(c)) => c.is_ascii_digit(),
            _ => false,
        };
        self.is_fixed = touches_number && field.padded && field.ordinal.is_none();
        self.found.count_by(Calendar::of(field.pattern))?;
        let (pattern, start) = (field.pattern, self.rest);
        let mut taken = self.take(pattern);
        if field.ordinal.is_some() && !WORDS.contains(&pattern) && !self.rest.is_empty() {
            taken = taken.and_then(|()| self.word(["st", "nd", "rd", "th"]).map(drop));
        }
        taken.map_err(|problem| {
            Error::invalid(match problem {
                Problem::Unreadable => format!("cannot read {pattern} at \"{}\"", excerpt(start)),
                Problem::Contradiction => format!("{pattern} contradicts an earlier field"),
            })
        })?;
        (self.surplus, self.follows_dash) = (0, false);
        self.skip_spaces();
        Ok(())
    }

    fn take(&mut self, pattern: &str) -> Result<(), Problem> {
        let value = self.value(pattern)?;
        let found = &mut self.found;
        found.has_short_year |= matches!(pattern, "YY" | "Y" | "IY" | "I");
        found.has_twelve_hours |= matches!(pattern, "HH" | "HH12" | "AM" | "PM" | "A.M." | "P.M.");
        let slot = match pattern {
            "Y,YYY" | "YYYY" | "YYY" | "YY" | "Y" | "IYYY" | "IYY" | "IY" | "I" => &mut found.year,
            "CC" => &mut found.century,
            "AD" | "BC" | "A.D." | "B.C." => &mut found.before_christ,
            "MM" | "MON" | "MONTH" | "RM" => &mut found.month,
            "DD" => &mut found.day,
            "DDD" | "IDDD" => &mut found.day_of_year,
            "WW" | "IW" => &mut found.week,
            "W" => &mut found.week_of_month,
            "D" | "ID" | "DY" | "DAY" => &mut found.weekday,
            "Q" => &mut found.quarter,
            "J" => &mut found.julian,
            "HH" | "HH12" | "HH24" => &mut found.hour,
            "AM" | "PM" | "A.M." | "P.M." => &mut found.afternoon,
            "MI" => &mut found.minute,
            "SS" => &mut found.second,
            "SSSS" | "SSSSS" => &mut found.second_of_day,
            "MS" => &mut found.millis,
            "TZH" | "OF" => &mut found.offset,
            "TZM" => &mut found.offset_minutes,
            _ => &mut found.micros,
        };
        if *slot.get_or_insert(value) == value { Ok(()) } else { Err(Problem::Contradiction) }
    }

    /// The field's value, as [`ParsedFields`] holds it.
    fn value(&mut self, pattern: &str) -> Result<i64, Problem> {
        Ok(match pattern {
            "YYYY" | "IYYY" => self.signed(4)?.0,
            "Y,YYY" => {
                self.is_fixed = false;
                let thousands = self.number(1)?.0;
                self.word([","])?;
                self.is_fixed = true;
                thousands * 1000 + self.number(3)?.0
            }
            "YYY" | "YY" | "Y" | "IYY" | "IY" | "I" => match self.number(pattern.len())? {
                (year, 4..) => year,
                // The year with these last digits that lies nearest to 2020.
                (year @ (0..70 | 100..520), _) => year + 2000,
                (year @ 70..100, _) => year + 1900,
                (year, _) => year + 1000,
            },
            "CC" => self.signed(2)?.0,
            "MM" | "DD" | "WW" | "IW" | "HH" | "HH12" | "HH24" | "MI" | "SS" | "TZM" => {
                self.number(2)?.0
            }
            "DDD" | "IDDD" => self.number(3)?.0,
            "W" | "Q" | "ID" => self.number(1)?.0,
            "D" => iso_weekday(self.number(1)?.0),
            "J" => self.number(7)?.0,
            "SSSS" | "SSSSS" => self.number(5)?.0,
            "MS" => self.fraction(3)?,
            "US" => self.fraction(6)?,
            "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                let places = pattern.as_bytes()[2] - b'0';
                let unit = 10_i64.pow(u32::from(6 - places));
                (self.fraction(places.into())? + unit / 2) / unit * unit
            }
            "TZH" | "OF" => self.offset(pattern)?,
            "MONTH" => self.word(MONTHS)? + 1,
            "MON" => self.word(MONTHS.map(|name| &name[..3]))? + 1,
            "RM" => self.word(ROMAN_MONTHS)? + 1,
            "DAY" => iso_weekday(self.word(WEEKDAYS)? + 1),
            "DY" => iso_weekday(self.word(WEEKDAYS.map(|name| &name[..3]))? + 1),
            "AM" | "PM" | "A.M." | "P.M." => self.word(["AM", "A.M.", "PM", "P.M."])? / 2,
            "AD" | "BC" | "A.D." | "B.C." => self.word(["AD", "A.D.", "BC", "B.C."])? / 2,
            _ => return Err(Problem::Unreadable),
        })
    }

    /// A number, and how many digits it had.
    fn number(&mut self, width: usize) -> Result<(i64, usize), Problem> {
        self.rest = self.rest.trim_ascii_start();
        let present = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let digits = if self.is_fixed { width } else { present };
        if digits > present.min(MAX_DIGITS) {
            return Err(Problem::Unreadable);
        }
        let value = self.rest[..digits].parse().map_err(|_| Problem::Unreadable)?;
        self.rest = &self.rest[digits..];
        Ok((value, digits))
    }

    /// A minus, which counts towards the width, means BC.
    fn signed(&mut self, width: usize) -> Result<(i64, usize), Problem> {
        match self.word(["-"]) {
            Ok(_) => self.number(width - 1).map(|(value, digits)| (-value, digits)),
            Err(_) => self.number(width),
        }
    }

    /// The digits after a second's point, in microseconds.
    fn fraction(&mut self, width: usize) -> Result<i64, Problem> {
        let (value, digits) = self.number(width)?;
        let scale = 10_i64.pow(digits as u32);
        Ok((value * SECOND + scale / 2) / scale)
    }

    /// The size of a zone's offset, in microseconds. Its sign is noted apart, for `-00:30`.
    fn offset(&mut self, pattern: &str) -> Result<i64, Problem> {
        self.found.is_west = match self.word(["-", "+"]) {
            Ok(sign) => sign == 0,
            // The template's separator has taken the sign, where the text has none of its own.
            Err(_) => self.follows_dash && self.surplus > 0,
        };
        let hours = self.number(2)?.0;
        let has_minutes = pattern == "OF" && self.word([":"]).is_ok();
        let minutes = if has_minutes { self.number(2)?.0 } else { 0 };
        let is_valid = hours <= 15 && minutes <= 59;
        is_valid.then(|| hours * HOUR + minutes * MINUTE).ok_or(Problem::Unreadable)
    }

    /// Takes the longest of `words` that fits, in any case, and says which.
    fn word<const N: usize>(&mut self, words: [&str; N]) -> Result<i64, Problem> {
        let fits =
            |word: &str| self.rest.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word));
        let fitting = (0..).zip(words).filter(|(_, word)| fits(word));
        let (which, word) =
            fitting.max_by_key(|(_, word)| word.len()).ok_or(Problem::Unreadable)?;
        self.rest = &self.rest[word.len()..];
        Ok(which)
    }
}

/// Converts a weekday's number from counting Sunday as 1 to counting Monday as 1.
fn iso_weekday(from_sunday: i64) -> i64 {
    if from_sunday == 1 { 7 } else { from_sunday - 1 }
}
