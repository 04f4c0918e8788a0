//! Numbers as people write them: `1234.5`, `1,234.50`, `1.234,50`, `1 234,5`.

use std::borrow::Cow;

/// The character before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn symbol(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }
}

/// A number taken apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number<'a> {
    pub negative: bool,
    /// The digits before the mark, with whatever groups them.
    pub whole: &'a str,
    pub grouping: Option<char>,
    pub fraction: &'a str,
    /// Empty, or `e` and what follows.
    pub exponent: &'a str,
}

impl<'a> Number<'a> {
    /// Reads `text` on the assumption that its decimal mark is `mark`.
    pub fn read(text: &'a str, mark: DecimalMark) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '−']);
        let negative = unsigned.is_some();
        let text = unsigned.or_else(|| text.strip_prefix('+')).unwrap_or(text);
        let position = |text: &str, wanted: u8| text.bytes().position(|b| b | 0x20 == wanted);
        let (digits, exponent) = text.split_at(position(text, b'e').unwrap_or(text.len()));
        let (whole, fraction) = digits.split_once(mark.symbol()).unwrap_or((digits, ""));
        let power = exponent.get(1..).map(|power| power.strip_prefix(['+', '-']).unwrap_or(power));
        let grouping = whole.chars().find(|c| !c.is_ascii_digit());
        let valid = !(whole.is_empty() && fraction.is_empty())
            && all_digits(fraction)
            && power.is_none_or(|power| !power.is_empty() && all_digits(power))
            && grouping.is_none_or(|separator| is_grouped(whole, separator));
        valid.then_some(Self { negative, whole, grouping, fraction, exponent })
    }

    pub fn whole_digits(&self) -> impl Iterator<Item = char> {
        self.whole.chars().filter(char::is_ascii_digit)
    }

    /// The number as SQL spells it.
    pub fn plain(&self) -> String {
        let mut plain = String::from(if self.negative { "-" } else { "" });
        plain.push_str(if self.whole.is_empty() { "0" } else { "" });
        plain.extend(self.whole_digits());
        plain.push_str(if self.fraction.is_empty() { "" } else { "." });
        plain + self.fraction + self.exponent
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouped(whole: &str, separator: char) -> bool {
    let mut groups = whole.split(separator);
    let first = groups.next().unwrap_or_default();
    matches!(separator, ',' | '.' | ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}')
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && all_digits(first)
        && groups.all(|group| group.len() == 3 && all_digits(group))
}

/// `text` without the currency sign at its start or its end, and that sign.
pub(crate) fn without_currency(text: &str) -> (Cow<'_, str>, Option<char>) {
    let is_sign = |c: &char| matches!(c, '$' | '£' | '¥' | '฿' | '\u{20a0}'..='\u{20cf}' | '￥');
    let unsigned = text.strip_prefix(['-', '−']).unwrap_or(text);
    if let Some(sign) = unsigned.chars().next().filter(is_sign) {
        let minus = &text[..text.len() - unsigned.len()];
        let number = unsigned[sign.len_utf8()..].trim_start();
        return (format!("{minus}{number}").into(), Some(sign));
    }
    match text.chars().next_back().filter(is_sign) {
        Some(sign) => (text[..text.len() - sign.len_utf8()].trim_end().into(), Some(sign)),
        None => (text.into(), None),
    }
}

/// Whether the way `text` reads depends on the decimal mark.
pub(crate) fn has_mark(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'.' | b','))
}

/// The only mark with which `text` is a number, if just one will do.
pub(crate) fn proven_mark(text: &str) -> Option<DecimalMark> {
    if !has_mark(text) {
        return None;
    }
    match (Number::read(text, DecimalMark::Point), Number::read(text, DecimalMark::Comma)) {
        (Some(_), None) => Some(DecimalMark::Point),
        (None, Some(_)) => Some(DecimalMark::Comma),
        _ => None,
    }
}

/// What a file's delimiter suggests about its decimal mark.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Locale {
    Unknown,
    /// It has semicolons, as is usual in countries where `1.234` means 1234.
    MaybeDecimalComma,
}

/// The mark for `text` when no value in its column proves one. The point in `1.234` is taken for a
/// decimal mark, unless the locale casts doubt on it.
pub(crate) fn presumed_mark(text: &str, locale: Locale) -> Option<DecimalMark> {
    (locale == Locale::Unknown && !text.contains(',')).then_some(DecimalMark::Point)
}

/// The fast path for the usual number: up to 18 digits, with a minus and a point at most.
/// Gives the digits as an integer, and how many follow the point if there is one.
#[inline]
pub(crate) fn simple(text: &str) -> Option<(i64, Option<u32>)> {
    let (sign, digits) = match text.as_bytes() {
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if digits.len() > 18 || !digits.last()?.is_ascii_digit() {
        return None;
    }
    let (mut number, mut scale) = (0, None);
    for (index, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => number = number * 10 + i64::from(byte - b'0'),
            b'.' if scale.is_none() => scale = Some((digits.len() - index - 1) as u32),
            _ => return None,
        }
    }
    Some((sign * number, scale))
}
