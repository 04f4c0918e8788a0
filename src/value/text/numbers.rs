//! Integers, floats and decimals as text.

use std::fmt;
use std::str::FromStr;

use super::{excerpt, invalid_input, out_of_range};
use crate::error::{Error, Result};
use crate::value::decimal::{MAX_PRECISION, NUMERIC_SCALE, power_of_ten};
use crate::value::{Decimal, Type, Value};

/// A numeric SQL literal: an integer if it fits 64 bits, else an exact decimal, else a double.
pub(crate) fn number(digits: &str) -> Result<Value> {
    if let Ok(integer) = digits.parse() {
        return Ok(Value::Integer(integer));
    }
    if digits.contains('_') {
        return number(&digits.replace('_', ""));
    }
    let written = Written::parse(digits)
        .ok_or_else(|| Error::syntax(format!("invalid number \"{}\"", excerpt(digits))))?;
    let scale = u8::try_from(written.scale().max(0)).ok().filter(|scale| *scale <= MAX_PRECISION);
    let exact = scale.and_then(|scale| {
        Some(Decimal { digits: written.digits_as(MAX_PRECISION, scale)?, scale })
    });
    match exact {
        Some(decimal) => Ok(Value::Decimal(decimal)),
        None => float(digits, &Type::Double).map(Value::Double),
    }
}

/// The digits of the `DECIMAL(precision, scale)` nearest to `text`, if it is a number that fits.
pub(crate) fn decimal_digits(text: &str, precision: u8, scale: u8) -> Option<i128> {
    Written::parse(text)?.digits_as(precision, scale)
}

pub(crate) fn float<F: FromStr + Into<f64> + Copy>(text: &str, ty: &Type) -> Result<F> {
    let text = if text.eq_ignore_ascii_case("-nan") { "nan" } else { text };
    let float: F = text.parse().map_err(|_| invalid_input(text, ty))?;
    let wide: f64 = float.into();
    let lost = wide.is_infinite() || wide == 0.0;
    if lost && Written::parse(text).is_some_and(|written| written.digits().any(|d| d != 0)) {
        return Err(out_of_range(text, ty));
    }
    Ok(float)
}

pub(crate) fn decimal(text: &str, precision: u8, scale: u8) -> Result<Value> {
    let ty = Type::Decimal { precision, scale };
    let written = Written::parse(text).ok_or_else(|| invalid_input(text, &ty))?;
    let digits = written.digits_as(precision, scale).ok_or_else(|| out_of_range(text, &ty))?;
    Ok(Value::Decimal(Decimal { digits, scale }))
}

/// A `NUMERIC` with no precision, which is never rounded.
pub(crate) fn numeric(text: &str) -> Result<Value> {
    let (ty, scale) = (Type::Numeric, NUMERIC_SCALE);
    let written = Written::parse(text).ok_or_else(|| invalid_input(text, &ty))?;
    let kept = usize::try_from(written.point() + i64::from(scale)).unwrap_or(0);
    if written.digits().skip(kept).any(|digit| digit != 0) {
        return Err(Error::invalid(format!(
            "{} has more than the {scale} places of {ty}; round it, or use a DECIMAL(p,s) that holds it",
            excerpt(text)
        )));
    }
    let digits = written.digits_as(MAX_PRECISION, scale).ok_or_else(|| out_of_range(text, &ty))?;
    Ok(Value::Decimal(Decimal { digits, scale }))
}

/// A number as it was written, of any length.
pub(crate) struct Written<'a> {
    pub negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit());
        let valid = all_digits && whole.len() + fraction.len() > 0;
        valid.then_some(Self { negative, whole, fraction, exponent })
    }

    pub fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|byte| byte - b'0')
    }

    /// How many of the digits come before the point, once the exponent has moved it.
    pub fn point(&self) -> i64 {
        self.whole.len() as i64 + i64::from(self.exponent)
    }

    pub fn scale(&self) -> i64 {
        self.fraction.len() as i64 - i64::from(self.exponent)
    }

    fn digits_as(&self, precision: u8, scale: u8) -> Option<i128> {
        let kept = self.point() + i64::from(scale);
        let Ok(kept) = usize::try_from(kept) else { return Some(0) };
        let mut digits = self.digits();
        let mut sum = 0_i128;
        for digit in digits.by_ref().take(kept) {
            sum = sum.checked_mul(10)?.checked_add(digit.into())?;
        }
        let zeros = kept.saturating_sub(self.whole.len() + self.fraction.len());
        sum = sum.checked_mul(power_of_ten(u8::try_from(zeros).unwrap_or(u8::MAX)))?;
        sum = sum.checked_add(digits.next().is_some_and(|digit| digit >= 5).into())?;
        (sum < power_of_ten(precision)).then_some(if self.negative { -sum } else { sum })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.scale == 0 {
            return write!(f, "{}", self.digits);
        }
        let sign = if self.digits < 0 { "-" } else { "" };
        let (digits, one) = (self.digits.unsigned_abs(), power_of_ten(self.scale).unsigned_abs());
        write!(f, "{sign}{}.{:0places$}", digits / one, digits % one, places = self.scale.into())
    }
}

/// The shortest digits that read back as `float`, with an exponent below 0.0001 and from
/// 10<sup>`plain_digits`</sup> on.
pub(super) fn write_float<F>(f: &mut fmt::Formatter<'_>, float: F, plain_digits: u32) -> fmt::Result
where
    F: fmt::Display + fmt::LowerExp + Into<f64> + Copy,
{
    let wide: f64 = float.into();
    if wide.is_infinite() {
        return f.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    }
    let scientific = format!("{float:e}");
    let parts = scientific.split_once('e').and_then(|(m, e)| Some((m, e.parse::<i32>().ok()?)));
    match parts {
        Some((mantissa, exponent)) if !(-4..plain_digits as i32).contains(&exponent) => {
            write!(f, "{mantissa}e{exponent:+03}")
        }
        _ => write!(f, "{float}"),
    }
}
