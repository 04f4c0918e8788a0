//! A sum of floats with no rounding, from which a number can be taken out again without a trace.
//!
//! It is a list of floats whose bits do not overlap, smallest first (Shewchuk, 1997). Only reading
//! it rounds, so the result does not depend on the order in which the numbers came and went.

use crate::error::{Error, Result};
use crate::value::Value;
use crate::value::order::as_float;

/// The numbers that are counted, and not added.
const SPECIAL: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

#[derive(Default)]
pub(super) struct FloatSum {
    special: [i64; 3],
    parts: Vec<f64>,
}

/// The rounded sum, and what rounding lost.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
    let sum = large + small;
    (sum, small - (sum - large))
}

impl FloatSum {
    /// Adds `number` as often as `weight` says, or takes it out if that is negative.
    pub fn add(&mut self, number: f64, weight: i64) -> Result<()> {
        if !number.is_finite() {
            self.special[if number.is_nan() { 0 } else { 1 + usize::from(number < 0.0) }] += weight;
            return Ok(());
        }
        (0..weight.abs()).try_for_each(|_| self.add_finite(number * weight.signum() as f64))
    }

    fn add_finite(&mut self, mut number: f64) -> Result<()> {
        self.parts.retain_mut(|part| {
            (number, *part) = two_sum(number, *part);
            *part != 0.0
        });
        if number != 0.0 {
            self.parts.push(number);
        }
        match number.is_finite() {
            true => Ok(()),
            false => Err(Error::out_of_range("a sum is out of range for type DOUBLE")),
        }
    }

    pub fn add_sum(&mut self, other: &Self) -> Result<()> {
        self.special.iter_mut().zip(other.special).for_each(|(own, count)| *own += count);
        other.parts.iter().try_for_each(|part| self.add_finite(*part))
    }

    /// The float that is nearest to the sum.
    pub fn rounded(&self) -> f64 {
        let mut special = SPECIAL.into_iter().zip(self.special).filter(|(_, count)| *count > 0);
        if let Some((first, _)) = special.next() {
            return special.fold(first, |sum, (other, _)| sum + other);
        }
        let (mut parts, mut sum, mut lost) = (self.parts.iter().rev(), 0.0, 0.0);
        while let Some(part) = (lost == 0.0).then(|| parts.next()).flatten() {
            (sum, lost) = two_sum(sum, *part);
        }
        // If `lost` is half of the last place, the smaller parts decide the tie.
        let beyond = sum + 2.0 * lost;
        let leans = parts.next().is_some_and(|next| next.signum() == lost.signum());
        if leans && beyond - sum == 2.0 * lost { beyond } else { sum }
    }

    /// As a list: the counts of the special numbers, and then the parts.
    pub fn to_value(&self) -> Value {
        let counts = self.special.iter().map(|&count| count as f64);
        Value::List(counts.chain(self.parts.iter().copied()).map(Value::Double).collect())
    }

    pub fn from_list(items: &[Value]) -> Self {
        let mut numbers = items.iter().filter_map(as_float);
        let special = SPECIAL.map(|_| numbers.next().map_or(0, |count| count as i64));
        Self { special, parts: numbers.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_is_that_of_integers_rounded_once_whatever_came_and_went() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut draw = || i128::from(random.i32(-9..9)) << random.u32(..110);
            let (kept, gone) = ([(); 5].map(|()| draw()), [(); 5].map(|()| draw()));
            let mut sum = FloatSum::default();
            for (kept, gone) in kept.iter().zip(&gone) {
                sum.add(*gone as f64, 1).unwrap();
                sum.add(*kept as f64, 1).unwrap();
            }
            gone.iter().for_each(|gone| sum.add(*gone as f64, -1).unwrap());
            assert_eq!(sum.rounded(), kept.iter().sum::<i128>() as f64, "{kept:?} {gone:?}");
        }
    }
}
