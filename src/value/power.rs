//! Raising a decimal to a decimal power.
//!
//! The whole part of the exponent is done by squaring, with 38 significant digits, so a power that
//! needs no more digits is exact. A fraction `f` adds the factor `exp(f * ln(base))`, which is good
//! to 32 digits.

use arrow::datatypes::i256;

use super::Decimal;
use super::decimal::{MAX_PRECISION, divide_rounding, power_of_ten};

/// The places of the fixed-point numbers here. Any two up to 200 multiply within 256 bits.
const PLACES: u8 = 36;
const LN_10: i128 = 2_302_585_092_994_045_684_017_991_454_684_364_208;
/// The digits of an exponential that the errors of its steps have not reached.
const TRUSTED_DIGITS: u8 = 32;

/// `base` to the power of `exponent`, rounded to `scale` places. `None` if it has no value, or needs
/// more than 38 digits.
pub(crate) fn power(base: Decimal, exponent: Decimal, scale: u8) -> Option<Decimal> {
    let unit = power_of_ten(exponent.scale);
    let (whole, fraction) = (exponent.digits / unit, exponent.digits % unit);
    if base.digits == 0 && exponent.digits != 0 {
        return (exponent.digits > 0).then_some(Decimal { digits: 0, scale });
    }
    if base.digits < 0 && fraction != 0 {
        return None;
    }
    let magnitude = Scientific::new(i256::from_i128(base.digits.abs()), -i128::from(base.scale));
    let mut result = magnitude.raised(whole.unsigned_abs());
    if whole < 0 {
        result = result.inverse();
    }
    if fraction != 0 {
        let fraction = Decimal { digits: fraction, ..exponent }.digits_as(MAX_PRECISION, PLACES)?;
        result = result.times(exp(multiply(fraction, magnitude.ln())));
        result = result.rounded(TRUSTED_DIGITS);
    }
    let sign = if base.digits < 0 && whole % 2 != 0 { -1 } else { 1 };
    Some(Decimal { digits: sign * result.digits_at(scale)?, scale })
}

/// `digits` × 10<sup>`exponent`</sup>, where `digits` is not negative and at most 10<sup>38</sup>.
#[derive(Clone, Copy)]
struct Scientific {
    digits: i128,
    /// A power that is too large saturates, at a number far beyond any decimal.
    exponent: i128,
}

impl Scientific {
    /// The nearest to a number of up to 77 digits.
    fn new(digits: i256, exponent: i128) -> Self {
        let above = (digits / ten_to(MAX_PRECISION)).as_i128();
        let surplus = above.checked_ilog10().map_or(0, |log| log + 1) as u8;
        let unit = ten_to(surplus);
        let digits = ((digits + unit / i256::from_i128(2)) / unit).as_i128();
        Self { digits, exponent: exponent.saturating_add(surplus.into()) }
    }

    fn length(self) -> u8 {
        self.digits.checked_ilog10().map_or(0, |log| log + 1) as u8
    }

    fn times(self, other: Self) -> Self {
        let digits = i256::from_i128(self.digits) * i256::from_i128(other.digits);
        Self::new(digits, self.exponent.saturating_add(other.exponent))
    }

    fn raised(mut self, mut exponent: u128) -> Self {
        let mut result = Self { digits: 1, exponent: 0 };
        while exponent > 0 {
            if exponent % 2 == 1 {
                result = result.times(self);
            }
            (self, exponent) = (self.times(self), exponent / 2);
        }
        result
    }

    fn inverse(self) -> Self {
        let places = (self.length() + MAX_PRECISION).min(2 * MAX_PRECISION);
        let exponent = self.exponent.saturating_add(places.into()).saturating_neg();
        Self::new(ten_to(places) / i256::from_i128(self.digits), exponent)
    }

    fn rounded(self, length: u8) -> Self {
        let surplus = self.length().saturating_sub(length);
        let digits = divide_rounding(self.digits, power_of_ten(surplus));
        Self { digits, exponent: self.exponent.saturating_add(surplus.into()) }
    }

    /// The digits of the nearest decimal with `scale` places.
    fn digits_at(self, scale: u8) -> Option<i128> {
        let digits = match self.exponent.saturating_add(scale.into()) {
            ..-38 => 0,
            shift @ -38..0 => divide_rounding(self.digits, power_of_ten(-shift as u8)),
            shift @ 0..38 => self.digits.checked_mul(power_of_ten(shift as u8))?,
            _ => return None,
        };
        (digits < power_of_ten(MAX_PRECISION)).then_some(digits)
    }

    /// The natural logarithm of a decimal above zero, in fixed point.
    fn ln(self) -> i128 {
        let (one, places) = (power_of_ten(PLACES), self.length() - 1);
        let mantissa = (i256::from_i128(self.digits) * ten_to(PLACES) / ten_to(places)).as_i128();
        // A double's logarithm leaves a factor so near to 1 that two terms of its series suffice.
        let guess = ((mantissa as f64 / one as f64).ln() * one as f64) as i128;
        let rest = multiply(mantissa, exp_series(-guess)) - one;
        guess + rest - multiply(rest, rest) / 2 + (self.exponent + i128::from(places)) * LN_10
    }
}

fn ten_to(exponent: u8) -> i256 {
    let half = exponent / 2;
    i256::from_i128(power_of_ten(half)) * i256::from_i128(power_of_ten(exponent - half))
}

/// The product of two fixed-point numbers.
fn multiply(a: i128, b: i128) -> i128 {
    (i256::from_i128(a) * i256::from_i128(b) / ten_to(PLACES)).as_i128()
}

fn exp(x: i128) -> Scientific {
    let (tens, rest) = (x.div_euclid(LN_10), x.rem_euclid(LN_10));
    Scientific { digits: exp_series(rest), exponent: tens - i128::from(PLACES) }
}

/// The exponential of a small fixed-point number.
fn exp_series(x: i128) -> i128 {
    let (mut sum, mut term, mut n) = (0, power_of_ten(PLACES), 0);
    while term != 0 {
        (sum, n) = (sum + term, n + 1);
        term = multiply(term, x) / n;
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_is_near_that_of_doubles_or_out_of_range() {
        let most = power_of_ten(MAX_PRECISION) - 1;
        let digits = [0, 1, -1, 2, -3, 7, 10, 115, 99_999, 123_456_789_012, most, -most];
        let numbers = || {
            digits
                .into_iter()
                .flat_map(|digits| [0, 1, 5, 38].map(|scale| Decimal { digits, scale }))
        };
        for (base, exponent) in numbers().flat_map(|a| numbers().map(move |b| (a, b))) {
            let found = power(base, exponent, 18).map(Decimal::to_f64);
            // A double cannot tell such a number from its neighbours.
            if base.digits.abs() == most || exponent.digits.abs() == most {
                continue;
            }
            let expected = base.to_f64().powf(exponent.to_f64());
            let is_right = match found {
                Some(found) => (found - expected).abs() <= 1e-18 + 1e-9 * expected.abs(),
                None => expected.is_nan() || expected.abs() >= 0.999e20,
            };
            assert!(is_right, "{base} ^ {exponent} = {found:?}, not {expected}");
        }
    }
}
