//! Choosing a column's type from all of its values, so that reading it loses nothing.
//!
//! A [`ColumnProfile`] notes which readings each value rules out. Profiles of chunks add up in any
//! order.

use chrono::NaiveTime;

use crate::error::{Error, Result};
use crate::files::Options;
use crate::files::spelling::dates::{self, Spelling};
use crate::files::spelling::numbers::{self, DecimalMark, Locale, Number};
use crate::files::text::cells::CellKind;
use crate::value::Type;
use crate::value::cast::parse_text;

/// What the values of a column have in common.
#[derive(Clone, Copy, Default)]
pub(crate) struct ColumnProfile {
    /// Facts that hold for at least one value.
    seen: u32,
    with_point: Digits,
    with_comma: Digits,
}

const BOOLEAN: u32 = 1;
const NUMBER: u32 = 1 << 1;
const DATE: u32 = 1 << 2;
const TIME: u32 = 1 << 3;
const TEXT: u32 = 1 << 4;
const NESTED: u32 = 1 << 5;
/// The facts above, which give a value's category. Those below refine them.
const CATEGORIES: u32 = (1 << 6) - 1;
/// An exponent, NaN or an infinity.
const FLOAT: u32 = 1 << 6;
const FINITE: u32 = 1 << 7;
const NOT_POINT: u32 = 1 << 8;
const NOT_COMMA: u32 = 1 << 9;
/// A number that reads both ways and has no presumed mark.
const OPEN_MARK: u32 = 1 << 10;
const TIME_OF_DAY: u32 = 1 << 11;
const ZONE: u32 = 1 << 12;
const NO_ZONE: u32 = 1 << 13;
const NOT_DAY_FIRST: u32 = 1 << 14;
const NOT_MONTH_FIRST: u32 = 1 << 15;
const OPEN_ORDER: u32 = 1 << 16;
/// Digits in groups that might as well be a telephone number or an address.
const ODD_GROUPS: u32 = 1 << 17;
const FRACTION: u32 = 1 << 18;
/// Digits on both sides of an `E` and nothing else, as in `1E3`, which may as well be a code.
const BARE_EXPONENT: u32 = 1 << 19;
/// A float that no code looks like: `1.5e3`, `1e-3` or `NaN`.
const PLAIN_FLOAT: u32 = 1 << 20;

/// The most digits seen on each side of the mark, and in one value.
#[derive(Clone, Copy, Default)]
struct Digits {
    whole: usize,
    fraction: usize,
    significant: usize,
}

impl Digits {
    fn widen(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.fraction = self.fraction.max(other.fraction);
        self.significant = self.significant.max(other.significant);
    }

    fn of(number: &Number) -> Self {
        let digits = number.whole_digits().chain(number.fraction.chars());
        Self {
            whole: number.whole_digits().count(),
            fraction: number.fraction.len(),
            significant: digits.skip_while(|digit| *digit == '0').count(),
        }
    }
}

impl ColumnProfile {
    pub fn of<'a>(
        cells: impl Iterator<Item = (&'a str, CellKind)>,
        options: &Options,
        locale: Locale,
    ) -> Self {
        let mut profile = Self::default();
        let is_plain =
            !(options.all_text || options.has_date_pattern()) && options.decimal_mark.is_none();
        for (cell, kind) in cells {
            if kind == CellKind::Free
                && (profile.seen & TEXT != 0 || is_plain && profile.add_usual(cell))
            {
                continue;
            }
            let trimmed = cell.trim();
            profile.seen |= match kind {
                CellKind::Null => 0,
                CellKind::Nested => NESTED,
                _ if options.all_text || profile.seen & TEXT != 0 => TEXT,
                CellKind::Text => TEXT,
                CellKind::String => date_or_time(cell, options).unwrap_or(TEXT),
                _ if trimmed.is_empty() => 0,
                _ if is_any(trimmed, &["true", "false"]) => BOOLEAN,
                CellKind::Exact | CellKind::Float => {
                    let number = profile.number(cell, Some(DecimalMark::Point), Locale::Unknown);
                    let facts = PLAIN_FLOAT | flag(kind == CellKind::Float, FLOAT);
                    let number = number.map(|number| number | facts);
                    number.or_else(|| date_or_time(cell, options)).unwrap_or(TEXT)
                }
                CellKind::Free => {
                    let has_pattern = options.date_format.is_some();
                    let date = || date_or_time(trimmed, options);
                    (has_pattern.then(date).flatten())
                        .or_else(|| profile.number(trimmed, options.decimal_mark, locale))
                        .or_else(date)
                        .unwrap_or(TEXT)
                }
            };
        }
        profile
    }

    /// The fast path for the usual spellings, which notes the same facts as the general one. False
    /// if the cell is not one of them.
    fn add_usual(&mut self, cell: &str) -> bool {
        if let Some((digits, places)) = numbers::simple(cell) {
            let (unsigned, fraction) = (cell.trim_start_matches('-'), places.unwrap_or(0) as usize);
            let whole = unsigned.len() - places.map_or(0, |_| fraction + 1);
            // Three places may be thousands, and a leading zero makes a code.
            if fraction == 3 || (whole > 1 && unsigned.starts_with('0')) {
                return false;
            }
            let significant =
                digits.unsigned_abs().checked_ilog10().map_or(0, |log| log as usize + 1);
            let digits = Digits { whole, fraction, significant };
            self.with_point.widen(digits);
            self.with_comma.widen(if places.is_none() { digits } else { Digits::default() });
            self.seen |= NUMBER | FINITE | flag(places.is_some(), NOT_COMMA | FRACTION);
        } else if dates::simple(cell).is_some() {
            self.seen |= DATE | NO_ZONE;
        } else if let Some((_, is_utc)) = dates::simple_time(cell) {
            self.seen |= DATE | TIME_OF_DAY | if is_utc { ZONE } else { NO_ZONE };
        } else {
            return false;
        }
        true
    }

    fn number(&mut self, cell: &str, given: Option<DecimalMark>, locale: Locale) -> Option<u32> {
        if is_any(cell, &["nan", "infinity", "-infinity", "inf", "-inf"]) {
            return Some(NUMBER | FLOAT | PLAIN_FLOAT);
        }
        let read = |mark| Number::read(cell, mark).filter(|_| given.is_none_or(|g| g == mark));
        let (point, comma) = (read(DecimalMark::Point), read(DecimalMark::Comma));
        let number = point.or(comma)?;
        if has_code_digits(cell, &number) {
            return None;
        }
        let mut facts = NUMBER | FINITE;
        if !number.exponent.is_empty() {
            // Out of a double's range it is more likely a hash, such as `12e4567`.
            parse_text(&number.plain(), &Type::Double).ok()?;
            let is_bare = cell.bytes().all(|byte| byte.is_ascii_alphanumeric());
            facts |= FLOAT | if is_bare { BARE_EXPONENT } else { PLAIN_FLOAT };
        }
        let open = numbers::has_mark(cell) && numbers::presumed_mark(cell, locale).is_none();
        let usual = |c: char| {
            c == ',' || (c == '.' && locale == Locale::MaybeDecimalComma) || given.is_some()
        };
        facts |= flag(point.is_none(), NOT_POINT)
            | flag(comma.is_none(), NOT_COMMA)
            | flag(point.is_some() && comma.is_some() && open, OPEN_MARK)
            | flag(!number.grouping.is_none_or(usual), ODD_GROUPS)
            | flag(point.is_some() != comma.is_some() && !number.fraction.is_empty(), FRACTION);
        self.with_point.widen(point.as_ref().map(Digits::of).unwrap_or_default());
        self.with_comma.widen(comma.as_ref().map(Digits::of).unwrap_or_default());
        Some(facts)
    }

    pub fn add(&mut self, other: Self) {
        self.seen |= other.seen;
        self.with_point.widen(other.with_point);
        self.with_comma.widen(other.with_comma);
    }

    /// Whether some cell can be nothing but text.
    pub fn has_text(&self) -> bool {
        self.seen & TEXT != 0
    }

    /// If the column holds values that do not agree on one reading, why, and what settles it.
    pub fn ambiguity(&self) -> Option<&'static str> {
        let has = |facts: u32| self.seen & facts == facts;
        let unsettled = |one: u32, other: u32, open: u32| {
            has(one | other) || (has(open) && !has(one) && !has(other))
        };
        match self.seen & CATEGORIES {
            NUMBER if unsettled(NOT_POINT, NOT_COMMA, OPEN_MARK) => {
                Some("its numbers do not settle their decimal mark; give DECIMAL_SEPARATOR")
            }
            NUMBER if has(BARE_EXPONENT) && !has(PLAIN_FLOAT) && !has(FRACTION) => {
                Some("a value such as 1E3 may be a code; cast it to DOUBLE if it is a number")
            }
            DATE if unsettled(NOT_DAY_FIRST, NOT_MONTH_FIRST, OPEN_ORDER) => {
                Some("its dates do not settle the order of day and month; give DATEFORMAT")
            }
            categories if categories.count_ones() > 1 && categories & (TEXT | NESTED) == 0 => {
                Some("it has more than one of numbers, dates, times and booleans")
            }
            _ => None,
        }
    }

    pub fn infer(&self) -> InferredType {
        let has = |facts: u32| self.seen & facts == facts;
        InferredType(match self.seen & CATEGORIES {
            0 => Category::Empty,
            _ if self.ambiguity().is_some() => Category::Cells(Type::Text),
            categories if categories & NESTED != 0 => Category::Cells(Type::Json),
            BOOLEAN => Category::Cells(Type::Boolean),
            TIME => Category::Cells(Type::Time),
            NUMBER if has(FINITE) && (has(FRACTION) || !has(ODD_GROUPS)) => {
                let digits = if has(NOT_POINT) { self.with_comma } else { self.with_point };
                Category::Number { digits, float: has(FLOAT) }
            }
            DATE => Category::Cells(match (has(TIME_OF_DAY), has(ZONE), has(NO_ZONE)) {
                (false, ..) => Type::Date,
                (true, false, _) => Type::Timestamp,
                (true, true, false) => Type::TimestampTz,
                (true, true, true) => Type::Text,
            }),
            _ => Category::Cells(Type::Text),
        })
    }
}

/// Whether `cell`, which reads as `number`, has a sign or a zero that a number would lose.
fn has_code_digits(cell: &str, number: &Number) -> bool {
    cell.starts_with('+')
        || cell.ends_with(['.', ','])
        || (number.whole.len() > 1 && number.whole.starts_with('0'))
}

/// Whether `cell` is digits that are no number, as `007` and `+4930123` are.
pub(super) fn is_code(cell: &str) -> bool {
    Number::read(cell, DecimalMark::Point).is_some_and(|number| has_code_digits(cell, &number))
}

/// Whether `cell` is a number, a boolean, a date or a time.
pub(super) fn is_value(cell: &str, options: &Options) -> bool {
    is_number(cell)
        || is_any(cell, &["true", "false", "nan"])
        || date_or_time(cell, options).is_some()
}

/// Whether `cell` is a number with either decimal mark.
fn is_number(cell: &str) -> bool {
    Number::read(cell, DecimalMark::Point).is_some()
        || Number::read(cell, DecimalMark::Comma).is_some()
}

fn flag(holds: bool, fact: u32) -> u32 {
    if holds { fact } else { 0 }
}

fn is_any(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

fn date_or_time(cell: &str, options: &Options) -> Option<u32> {
    let mut patterns = options.timestamp_format.iter().chain(&options.date_format).peekable();
    let has_pattern = patterns.peek().is_some();
    let respelled = patterns.find_map(|pattern| dates::by_pattern(cell, pattern));
    let cell = respelled.as_deref().unwrap_or(cell);
    if dates::simple(cell).is_some() {
        return Some(DATE | NO_ZONE);
    }
    let Some((spelling, rest)) = Spelling::read(cell) else {
        let is_time = NaiveTime::parse_from_str(cell, "%H:%M:%S%.f").is_ok()
            && fits_microseconds(cell)
            && parse_text(cell, &Type::Time).is_ok();
        return is_time.then_some(TIME);
    };
    if has_pattern && cell.get(..10).and_then(dates::simple).is_none() {
        return None;
    }
    let (date, facts) = match spelling {
        Spelling::ShortYear => return None,
        // `2024.1.5` is a version more often than a date.
        Spelling::Clear(_) if cell.find('.') == Some(4) => return None,
        Spelling::Clear(date) => (date, DATE),
        Spelling::Ordered { day_first, month_first } => {
            let facts = flag(day_first.is_none(), NOT_DAY_FIRST)
                | flag(month_first.is_none(), NOT_MONTH_FIRST)
                | flag(day_first != month_first, OPEN_ORDER);
            (day_first.or(month_first)?, DATE | facts)
        }
    };
    if rest.is_empty() {
        return Some(facts | NO_ZONE);
    }
    let time = rest.strip_prefix([' ', 'T']).filter(|t| t.contains(':') && fits_microseconds(t))?;
    parse_text(&format!("{date}{rest}"), &Type::TimestampTz).ok()?;
    let after_clock = time.trim_start_matches(|c: char| c.is_ascii_digit() || ":. ".contains(c));
    Some(facts | TIME_OF_DAY | if is_any(after_clock, &["", "am", "pm"]) { NO_ZONE } else { ZONE })
}

fn fits_microseconds(time: &str) -> bool {
    let fraction = time.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(6).all(|digit| digit == b'0')
}

/// Whether a cell is more likely a value than a column's name.
pub(crate) fn looks_typed(cell: &str) -> bool {
    is_number(cell) || is_any(cell, &["true", "false"]) || Spelling::read(cell).is_some()
}

/// A column's place, name and type.
pub(crate) type InferredColumn = (usize, String, InferredType);

/// A column's type, in a form that can still be united with that of another file.
#[derive(Clone)]
pub(crate) struct InferredType(Category);

#[derive(Clone)]
enum Category {
    Empty,
    Number {
        digits: Digits,
        float: bool,
    },
    /// Inferred from text, so text can always hold it.
    Cells(Type),
    /// Stated by the file.
    Declared(Type),
}

impl InferredType {
    pub fn declared(ty: Type) -> Self {
        Self(Category::Declared(ty))
    }

    /// The type of the value in a folder's name, which a program wrote.
    pub fn of_folder(value: Option<&str>) -> Self {
        let is_integer = |text: &str| text.parse().is_ok_and(|n: i64| n.to_string() == text);
        Self(match value {
            None => Category::Empty,
            Some(text) if is_integer(text) => Category::Cells(Type::BigInt),
            Some(text) if dates::simple(text).is_some() => Category::Cells(Type::Date),
            Some(_) => Category::Cells(Type::Text),
        })
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.0, Category::Empty)
    }

    pub fn unite(&mut self, other: Self) -> Result<()> {
        let (own, theirs) = (self.ty(), other.ty());
        match (&mut self.0, other.0) {
            (_, Category::Empty) => {}
            (Category::Empty, other) => self.0 = other,
            (
                Category::Number { digits, float },
                Category::Number { digits: more, float: also },
            ) => {
                digits.widen(more);
                *float |= also;
            }
            _ if own == theirs => {}
            _ if own.is_integer() && theirs.is_integer() => {
                self.0 = Category::Declared(Type::BigInt)
            }
            (Category::Declared(_), _) | (_, Category::Declared(_)) => {
                return Err(Error::invalid(format!(
                    "it is {theirs}, but {own} in an earlier file"
                )));
            }
            _ => {
                self.0 = Category::Cells(match (own, theirs) {
                    (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => {
                        Type::Timestamp
                    }
                    _ => Type::Text,
                });
            }
        }
        Ok(())
    }

    pub fn ty(&self) -> Type {
        let (Digits { whole, fraction, significant }, float) = match &self.0 {
            Category::Empty => return Type::Text,
            Category::Cells(ty) | Category::Declared(ty) => return ty.clone(),
            Category::Number { digits, float } => (*digits, *float),
        };
        let scale = fraction as u8;
        match whole + fraction {
            // Programs print doubles with up to 17 digits, but integers past 15 would be rounded.
            _ if float && significant <= 17 && whole <= 15 => Type::Double,
            _ if float => Type::Text,
            ..=18 if scale == 0 => Type::BigInt,
            ..=18 => Type::Decimal { precision: 18, scale },
            19..=38 => Type::Decimal { precision: 38, scale },
            _ => Type::Text,
        }
    }
}
