//! `to_char` and `to_number` for numbers, with templates such as `FM9,999.00`.

use crate::error::{Error, Result};
use crate::functions::overload::Argument;
use crate::value::decimal::MAX_PRECISION;
use crate::value::text::{decimal_digits, excerpt, number};
use crate::value::{Type, Value};

const MAX_TEMPLATE_BYTES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    /// `9`, or `0` if it is shown even when it leads.
    Digit {
        zero: bool,
    },
    Point,
    Group,
    /// What stands here for a positive and for a negative number.
    Sign([&'static str; 2]),
    /// `S`, a sign that stays next to the digits.
    AnchoredSign,
    Ordinal {
        upper: bool,
    },
    Literal(char),
}

#[derive(Default)]
struct Template {
    marks: Vec<Mark>,
    /// `FM`: no padding.
    trim: bool,
    /// `PR`: a negative number stands in angle brackets.
    brackets: bool,
}

impl Template {
    fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_TEMPLATE_BYTES {
            return Err(Error::limit(format!(
                "a template for a number may have at most {MAX_TEMPLATE_BYTES} bytes"
            )));
        }
        let (mut template, mut rest, mut quoted) = (Self::default(), text, false);
        while let Some(c) = rest.chars().next() {
            let pair = rest.get(..2).map(str::to_ascii_uppercase).unwrap_or_default();
            let (mark, length) = match (pair.as_str(), c.to_ascii_uppercase()) {
                (_, '"') => (None, 1),
                _ if quoted => (Some(Mark::Literal(c)), c.len_utf8()),
                ("FM" | "PR", _) => (None, 2),
                ("MI", _) => (Some(Mark::Sign([" ", "-"])), 2),
                ("PL", _) => (Some(Mark::Sign(["+", " "])), 2),
                ("SG", _) => (Some(Mark::Sign(["+", "-"])), 2),
                ("TH", _) => (Some(Mark::Ordinal { upper: c == 'T' }), 2),
                ("RN" | "EE", _) | (_, 'V') => {
                    return Err(Error::unsupported("to_char does not support RN, EEEE or V"));
                }
                (_, '9' | '0') => (Some(Mark::Digit { zero: c == '0' }), 1),
                (_, '.' | 'D') => (Some(Mark::Point), 1),
                (_, ',' | 'G') => (Some(Mark::Group), 1),
                (_, 'S') => (Some(Mark::AnchoredSign), 1),
                (_, 'L') => (Some(Mark::Literal(' ')), 1),
                _ => (Some(Mark::Literal(c)), c.len_utf8()),
            };
            template.trim |= !quoted && pair == "FM";
            template.brackets |= !quoted && pair == "PR";
            quoted ^= c == '"';
            template.marks.extend(mark);
            rest = &rest[length..];
        }
        Ok(template)
    }

    /// For each digit before the point and after it, whether it is a `0`.
    fn digits(&self) -> [Vec<bool>; 2] {
        let point = self.marks.iter().position(|mark| *mark == Mark::Point);
        let (whole, fraction) = self.marks.split_at(point.unwrap_or(self.marks.len()));
        let zero = |mark: &Mark| if let Mark::Digit { zero } = mark { Some(*zero) } else { None };
        [whole, fraction].map(|marks| marks.iter().filter_map(zero).collect())
    }

    /// What each digit shows, if anything, and whether the number is negative.
    fn fill(&self, value: &Value) -> (Vec<Option<char>>, bool) {
        let [whole, fraction] = self.digits();
        let scale = fraction.len().min(MAX_PRECISION.into());
        let rounded = match value {
            Value::Double(float) => format!("{float:.scale$}"),
            _ => value.to_string(),
        };
        let digits = decimal_digits(&rounded, MAX_PRECISION, scale as u8);
        let text = digits
            .map(|digits| digits.unsigned_abs().to_string() + &"0".repeat(fraction.len() - scale));
        let (is_negative, width) =
            (digits.is_some_and(|digits| digits < 0), whole.len() + fraction.len());
        let Some(text) = text.filter(|text| text.len() <= width) else {
            return (vec![Some('#'); width], is_negative);
        };
        let text: Vec<char> = format!("{text:0>width$}").chars().collect();
        let matters =
            |i: &usize| text[*i] != '0' || whole.iter().chain(&fraction).nth(*i) == Some(&true);
        let first = (0..whole.len())
            .find(matters)
            .unwrap_or(whole.len() - usize::from(fraction.is_empty()));
        let mut end = width;
        if self.trim {
            end = (whole.len()..width).rfind(matters).map_or(whole.len(), |last| last + 1);
        }
        // Zero keeps one digit even when everything else is trimmed.
        let first = if first == end { first.saturating_sub(1) } else { first };
        (
            text.into_iter()
                .enumerate()
                .map(|(i, c)| (first..end).contains(&i).then_some(c))
                .collect(),
            is_negative,
        )
    }

    fn write(&self, value: &Value) -> String {
        let (digits, is_negative) = self.fill(value);
        let blank = if self.trim { "" } else { " " };
        let last_digit = self.marks.iter().rposition(|mark| matches!(mark, Mark::Digit { .. }));
        let anchored = self.marks.iter().position(|mark| *mark == Mark::AnchoredSign);
        let has_own_sign = self.marks.iter().any(|mark| matches!(mark, Mark::Sign([_, "-"])));
        let sign = if is_negative { "-" } else { "+" };
        let mut leading = Some(match anchored {
            Some(_) if anchored < last_digit => sign,
            Some(_) => "",
            None if has_own_sign => "",
            None if is_negative => {
                if self.brackets {
                    "<"
                } else {
                    "-"
                }
            }
            None => blank,
        });
        let (mut out, mut digits) = (String::new(), digits.into_iter());
        for (i, mark) in self.marks.iter().enumerate() {
            let shown = match mark {
                Mark::Digit { .. } => digits.next().flatten(),
                Mark::Point if Some(i) < last_digit => Some('.'),
                _ => None,
            };
            match (mark, shown) {
                (_, Some(c)) => out.extend(leading.take().unwrap_or("").chars().chain([c])),
                (Mark::Point, _) => {}
                (Mark::Group, _) if leading.is_none() => out.push(','),
                (Mark::Sign(signs), _) => {
                    out.push_str(&signs[usize::from(is_negative)].replace(' ', blank))
                }
                (Mark::AnchoredSign, _) => {
                    out.push_str(if Some(i) > last_digit { sign } else { "" })
                }
                (Mark::Ordinal { .. }, _) if is_negative || self.marks.contains(&Mark::Point) => {}
                (Mark::Ordinal { upper: true }, _) => {
                    out.push_str(&ordinal_suffix(&out).to_uppercase())
                }
                (Mark::Ordinal { .. }, _) => out.push_str(ordinal_suffix(&out)),
                (Mark::Literal(c), _) => out.push(*c),
                _ => out.push_str(blank),
            }
            if self.brackets && Some(i) == last_digit {
                out.push_str(if is_negative { ">" } else { blank });
            }
        }
        out
    }
}

pub(super) fn to_char(args: &[Value]) -> Result<Value> {
    Ok(Value::Text(Template::parse(&args[1].to_string())?.write(&args[0])))
}

/// The type of `to_number`, which has as many places as its template.
pub(super) fn number_type(args: &[Argument]) -> Result<Type> {
    let scale = match &args[1].constant {
        Some(Value::Text(template)) => Template::parse(template)?.digits()[1].len().min(18) as u8,
        _ => 18,
    };
    Ok(Type::Decimal { precision: MAX_PRECISION, scale })
}

/// The number that the digits, point and sign of `text` spell, whatever stands between them.
/// Places that the template lacks are cut off.
pub(super) fn to_number(text: &str, template: &str) -> Result<Value> {
    let [whole_digits, places] = Template::parse(template)?.digits().map(|digits| digits.len());
    let sign = if text.contains(['-', '<']) { "-" } else { "" };
    let digits: String = text.chars().filter(|c| c.is_ascii_digit() || *c == '.').collect();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let read = number(&format!("{sign}{whole}.{fraction:.places$}")).ok();
    read.filter(|_| whole.len() <= whole_digits).ok_or_else(|| {
        Error::invalid(format!("\"{}\" is not a number of the form {template}", excerpt(text)))
    })
}

/// `st`, `nd`, `rd` or `th`, for text that ends in a number.
pub(super) fn ordinal_suffix(number: &str) -> &'static str {
    match number.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}
