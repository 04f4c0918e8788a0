//! Exact decimal numbers of up to 38 digits: rescaling, and the way to and from floats.

use super::Decimal;

/// The most digits that a decimal holds.
pub(crate) const MAX_PRECISION: u8 = 38;
/// The places of a `NUMERIC` with no precision. They leave room for any `BIGINT`.
pub(crate) const NUMERIC_SCALE: u8 = 18;

const POWERS_OF_TEN: [i128; MAX_PRECISION as usize + 1] = {
    let mut powers = [1; MAX_PRECISION as usize + 1];
    let mut i = 1;
    while i < powers.len() {
        powers[i] = powers[i - 1] * 10;
        i += 1;
    }
    powers
};

/// 10<sup>`exponent`</sup>, or a number above every decimal's digits if that does not fit.
#[inline]
pub(crate) fn power_of_ten(exponent: u8) -> i128 {
    POWERS_OF_TEN.get(usize::from(exponent)).copied().unwrap_or(i128::MAX)
}

/// `dividend / divisor` with a half rounded away from zero. The divisor must not be zero.
#[inline]
pub(crate) fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let (a, b) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    // A 64-bit division is one instruction and a 128-bit one is a library call.
    let quotient = match (u64::try_from(a), u64::try_from(b)) {
        (Ok(a), Ok(b)) => u128::from(a / b),
        _ => a / b,
    };
    let remainder = a - quotient * b;
    let rounded = (quotient + u128::from(remainder >= b - remainder)) as i128;
    if (dividend < 0) == (divisor < 0) { rounded } else { rounded.wrapping_neg() }
}

impl Decimal {
    /// The fewest digits that a type needs to hold this value at its scale.
    pub(crate) fn precision(self) -> u8 {
        let digits = self.digits.unsigned_abs().checked_ilog10().map_or(1, |log| log + 1);
        (digits as u8).max(self.scale)
    }

    /// The digits of the nearest value of `DECIMAL(precision, scale)`, unless it is too large.
    #[inline]
    pub(crate) fn digits_as(self, precision: u8, scale: u8) -> Option<i128> {
        let digits = match scale.cmp(&self.scale) {
            std::cmp::Ordering::Equal => self.digits,
            std::cmp::Ordering::Less => {
                divide_rounding(self.digits, power_of_ten(self.scale - scale))
            }
            std::cmp::Ordering::Greater => {
                self.digits.checked_mul(power_of_ten(scale - self.scale))?
            }
        };
        (digits.unsigned_abs() < power_of_ten(precision).unsigned_abs()).then_some(digits)
    }

    /// The same number without zeros at the end of its fraction.
    pub(crate) fn trimmed(mut self) -> Self {
        while self.scale > 0 && self.digits % 10 == 0 {
            self = Self { digits: self.digits / 10, scale: self.scale - 1 };
        }
        self
    }

    /// The nearest double.
    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        // Within these bounds both operands are exact, so the division rounds only once.
        if self.digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && self.scale <= 18 {
            return self.digits as i64 as f64 / power_of_ten(self.scale) as i64 as f64;
        }
        format!("{}e-{}", self.digits, self.scale).parse().unwrap_or(f64::NAN)
    }
}

impl From<i64> for Decimal {
    fn from(integer: i64) -> Self {
        Self { digits: integer.into(), scale: 0 }
    }
}
