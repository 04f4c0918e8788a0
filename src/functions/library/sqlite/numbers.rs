//! SQLite's conversions between text and numbers. None fails: `'12 kg'` is 12, and `'kg'` is 0.

use crate::error::{Error, Result};
use crate::functions::overload::row;
use crate::functions::scalar::Function;
use crate::value::{Type, Value};

/// Up to here a float holds every integer.
pub(crate) const EXACT_IN_FLOAT: u64 = 1 << 53;

pub(super) fn functions() -> Vec<Function> {
    let is_integer = row!([Text(s)], Type::Boolean, {
        Ok(Value::Boolean(matches!(prefix(s), Value::Integer(_))))
    });
    let is_number = row!([Text(s)], Type::Boolean, Ok(Value::Boolean(whole(s).is_some())));
    let integer = [
        row!([Text(s)], Type::BigInt, Ok(Value::Integer(integer_prefix(s)))),
        row!([Double(x)], Type::BigInt, Ok(Value::Integer(*x as i64))),
    ];
    let round = row!([Double(x), Integer(n)], Type::Double, Ok(Value::Double(round(*x, *n))));
    vec![
        Function::new("sqlite_text", [row!([Double(x)], Type::Text, Ok(Value::Text(text(*x))))]),
        Function::new("sqlite_integer", integer),
        Function::new("sqlite_real", [row!([Text(s)], Type::Double, Ok(Value::Double(real(s))))]),
        Function::new("sqlite_number", [row!([Text(s)], Type::Double, operand(s))]),
        Function::new("sqlite_is_integer", [is_integer]),
        Function::new("sqlite_is_number", [is_number]),
        Function::new("sqlite_round", [round]),
    ]
}

fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}

/// Cuts `text` after the number that it starts with, which may be empty.
fn split_number(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(is_space);
    let is_at = |at: usize, any: &[u8]| text.as_bytes().get(at).is_some_and(|b| any.contains(b));
    let digits = |from: usize| text.bytes().skip(from).take_while(u8::is_ascii_digit).count();
    let mut end = usize::from(is_at(0, b"+-"));
    let mut count = digits(end);
    end += count;
    if is_at(end, b".") {
        count += digits(end + 1);
        end += 1 + digits(end + 1);
    }
    if is_at(end, b"eE") {
        let exponent = end + 1 + usize::from(is_at(end + 1, b"+-"));
        if digits(exponent) > 0 {
            end = exponent + digits(exponent);
        }
    }
    text.split_at(if count == 0 { 0 } else { end })
}

/// The integer or float that `text` starts with, or 0.
pub(crate) fn prefix(text: &str) -> Value {
    let (number, _) = split_number(text);
    let float = |_| number.parse().map_or(Value::Integer(0), Value::Double);
    number.parse().map_or_else(float, Value::Integer)
}

/// The number that all of `text` is, but for spaces around it.
pub(crate) fn whole(text: &str) -> Option<Value> {
    let (number, rest) = split_number(text);
    (!number.is_empty() && rest.chars().all(is_space)).then(|| prefix(number))
}

fn real(text: &str) -> f64 {
    split_number(text).0.parse().unwrap_or(0.0)
}

/// Text in arithmetic. SQLite would keep all digits of an integer, so a float must hold them.
fn operand(text: &str) -> Result<Value> {
    match prefix(text) {
        Value::Integer(whole) if whole.unsigned_abs() > EXACT_IN_FLOAT => Err(Error::out_of_range(
            format!("the text '{whole}' is too large for arithmetic; cast it to INTEGER"),
        )),
        _ => Ok(Value::Double(real(text))),
    }
}

/// A cast to `INTEGER` stops at a point or an exponent, and at the ends of the range.
fn integer_prefix(text: &str) -> i64 {
    let digits = split_number(text).0.split(['.', 'e', 'E']).next().unwrap_or_default();
    digits.parse().unwrap_or_else(|_| real(digits) as i64)
}

/// The first decimal digits of `float`, and how many of them come before the point.
pub(super) struct Digits {
    digits: Vec<u8>,
    pub point: i32,
}

impl Digits {
    pub fn of(float: f64) -> Self {
        let written = format!("{:.30e}", float.abs());
        let (digits, exponent) = written.split_once('e').unwrap_or((&written, "0"));
        let digits = digits.bytes().filter(u8::is_ascii_digit).collect();
        Self { digits, point: exponent.parse().unwrap_or(0) + 1 }
    }

    /// Keeps `count` digits. A half rounds away from zero, where Rust would round it to even.
    pub fn rounded(mut self, count: i32) -> Self {
        let Ok(count) = usize::try_from(count) else { return Self::of(0.0) };
        let goes_up = self.digits.get(count).is_some_and(|next| *next >= b'5');
        self.digits.truncate(count);
        if goes_up {
            while self.digits.pop_if(|last| *last == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => (self.digits, self.point) = (vec![b'1'], self.point + 1),
            }
        }
        self
    }

    /// With `places` digits after a point that follows the first `point` digits.
    pub fn write(&self, point: i32, places: usize) -> String {
        let digit = |at: i32| {
            let found = usize::try_from(at).ok().and_then(|at| self.digits.get(at));
            char::from(*found.unwrap_or(&b'0'))
        };
        let mut written: String = (point.min(1) - 1..point).map(digit).collect();
        if places > 0 {
            written.push('.');
            written.extend((point..).take(places).map(digit));
        }
        written
    }
}

/// A float as text: 15 digits, and always a point.
pub(crate) fn text(float: f64) -> String {
    let sign = if float < 0.0 { "-" } else { "" };
    if !float.is_finite() {
        return format!("{sign}Inf");
    }
    let digits = Digits::of(float).rounded(15);
    let (point, exponent) = match digits.point {
        -3..=15 => (digits.point, String::new()),
        _ => (1, format!("e{:+03}", digits.point - 1)),
    };
    let written = digits.write(point, 20);
    let written = written.trim_end_matches('0');
    format!("{sign}{written}{}{exponent}", if written.ends_with('.') { "0" } else { "" })
}

fn round(float: f64, places: i64) -> f64 {
    if !float.is_finite() {
        return float;
    }
    let (digits, places) = (Digits::of(float), places.clamp(0, 30) as i32);
    let count = digits.point + places;
    let digits = digits.rounded(count);
    let size: f64 = digits.write(digits.point, places as usize).parse().unwrap_or(float.abs());
    size.copysign(float) + 0.0
}
