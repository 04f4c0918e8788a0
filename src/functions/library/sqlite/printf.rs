//! SQLite's `printf`, for integers, floats in fixed and exponent form, and text.

use std::sync::LazyLock;

use regex::Regex;

use super::numbers::Digits;
use crate::error::{Error, Result};
use crate::functions::library::check_length;
use crate::functions::overload::{Overload, Param};
use crate::functions::scalar::Function;
use crate::value::{Type, Value};

/// SQLite writes zeros after this many digits of a float.
const FLOAT_DIGITS: i32 = 16;

/// What a conversion takes.
#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Integer,
    Real,
    Text,
}

/// One `%` of a format, with the text before it.
struct Conversion<'a> {
    before: String,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    letter: &'a str,
}

pub(super) fn function() -> Function {
    let form = Overload::row(&[Param::Text, Param::Any], Type::Text, printf);
    Function::new("sqlite_printf", [form.variadic().taking_nulls()])
}

/// The arguments that `format` takes. Fails for a conversion that is not implemented.
pub(crate) fn arguments(format: &str) -> Result<Vec<Argument>> {
    let argument = |conversion: &Conversion<'_>| match conversion.letter {
        "s" => Argument::Text,
        "f" | "e" | "E" => Argument::Real,
        _ => Argument::Integer,
    };
    Ok(parse(format)?.0.iter().map(argument).collect())
}

/// The conversions of `format`, and the text after the last.
fn parse(mut format: &str) -> Result<(Vec<Conversion<'_>>, String)> {
    static CONVERSION: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r"^([-+ 0,]*)([0-9]{0,4})(?:\.([0-9]{1,3}))?l{0,2}([dixXofeEs])")
    });
    let pattern = CONVERSION.as_ref().map_err(Error::internal)?;
    let (mut conversions, mut plain) = (Vec::new(), String::new());
    while let Some((before, rest)) = format.split_once('%') {
        plain.push_str(before);
        if let Some(rest) = rest.strip_prefix('%') {
            plain.push('%');
            format = rest;
            continue;
        }
        let found = pattern.captures(rest).ok_or_else(|| {
            let start: String = rest.chars().take(4).collect();
            Error::unsupported(format!("SQLite's printf has no translation for '%{start}'"))
        })?;
        let part = |at| found.get(at).map_or("", |part| part.as_str());
        conversions.push(Conversion {
            before: std::mem::take(&mut plain),
            flags: part(1),
            width: part(2).parse().unwrap_or(0),
            precision: part(3).parse().ok(),
            letter: part(4),
        });
        format = &rest[part(0).len()..];
    }
    Ok((conversions, plain + format))
}

fn printf(args: &[Value]) -> Result<Value> {
    let [Value::Text(format), values @ ..] = args else { return Ok(Value::Null) };
    let ((conversions, end), mut written) = (parse(format)?, String::new());
    for (at, conversion) in conversions.iter().enumerate() {
        written += &conversion.before;
        written += &conversion.write(values.get(at).unwrap_or(&Value::Null));
        check_length(written.len())?;
    }
    Ok(Value::Text(written + &end))
}

impl Conversion<'_> {
    /// A null is written as zero or as no text.
    fn write(&self, value: &Value) -> String {
        let written = match (self.letter, value) {
            // The precision and the width count bytes.
            ("s", Value::Text(text)) => {
                text[..text.floor_char_boundary(self.precision.unwrap_or(text.len()))].to_owned()
            }
            ("s", _) => String::new(),
            ("f" | "e" | "E", Value::Double(float)) => self.float(*float),
            ("f" | "e" | "E", _) => self.float(0.0),
            (_, Value::Integer(whole)) => self.integer(*whole),
            _ => self.integer(0),
        };
        let padding = " ".repeat(self.width.saturating_sub(written.len()));
        if self.flags.contains('-') { written + &padding } else { padding + &written }
    }

    fn positive_sign(&self) -> &str {
        self.flags.rmatches(['+', ' ']).next().unwrap_or_default()
    }

    fn integer(&self, whole: i64) -> String {
        let (sign, digits) = match self.letter {
            "x" => ("", format!("{whole:x}")),
            "X" => ("", format!("{whole:X}")),
            "o" => ("", format!("{whole:o}")),
            _ if whole < 0 => ("-", whole.unsigned_abs().to_string()),
            _ => (self.positive_sign(), whole.to_string()),
        };
        let filled = if self.flags.contains('0') { self.width } else { 0 };
        let length = self.precision.unwrap_or(0).max(filled.saturating_sub(sign.len()));
        let digits = format!("{digits:0>length$}");
        let is_decimal = matches!(self.letter, "d" | "i");
        format!("{sign}{}", if is_decimal { self.grouped(digits) } else { digits })
    }

    fn float(&self, float: f64) -> String {
        let sign = if float < 0.0 { "-" } else { self.positive_sign() };
        if !float.is_finite() {
            return format!("{sign}Inf");
        }
        let (digits, places) = (Digits::of(float), self.precision.unwrap_or(6));
        let written = if self.letter == "f" {
            let count = digits.point + places as i32;
            let digits = digits.rounded(count.min(FLOAT_DIGITS));
            self.grouped(digits.write(digits.point, places))
        } else {
            let digits = digits.rounded((1 + places as i32).min(FLOAT_DIGITS));
            format!("{}{}{:+03}", digits.write(1, places), self.letter, digits.point - 1)
        };
        let is_filled = self.flags.contains('0') && !self.flags.contains('-');
        let length = if is_filled { self.width.saturating_sub(sign.len()) } else { 0 };
        format!("{sign}{written:0>length$}")
    }

    /// With commas between thousands, if the flags ask for them.
    fn grouped(&self, mut number: String) -> String {
        let mut at = number.find('.').unwrap_or(number.len());
        while self.flags.contains(',') && at > 3 {
            at -= 3;
            number.insert(at, ',');
        }
        number
    }
}
