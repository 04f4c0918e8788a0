//! Checked arithmetic over arrays.
//!
//! Each operator first runs without branches over every slot, nulls included, and only notes
//! whether any looked wrong. If one did, the rows that are not null are done again with care.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;

use super::{Operator, decimals};
use crate::error::{Error, Result};
use crate::functions::operand::Operand;
use crate::value::Type;
use crate::value::cast::{Cast, cast_array};

/// `left operator right` as a value of type `ty`.
pub(crate) fn apply(
    left: Operand,
    operator: Operator,
    right: Operand,
    ty: Type,
) -> Result<Operand> {
    let convert = |operand: Operand| match (operand.ty.base(), ty.base()) {
        (Type::Decimal { .. }, Type::Decimal { .. }) => Ok(operand),
        (_, Type::Decimal { .. }) => operand.cast(&Type::Decimal { precision: 19, scale: 0 }),
        _ => operand.cast(&ty),
    };
    let pair = Pair { left: convert(left)?, right: convert(right)?, operator, ty };

    macro_rules! integers {
        ($arrow:ty) => {
            match operator {
                Operator::Add => {
                    pair.run::<$arrow>(|a, b| a.overflowing_add(b), |a, b| a.checked_add(b))
                }
                Operator::Subtract => {
                    pair.run::<$arrow>(|a, b| a.overflowing_sub(b), |a, b| a.checked_sub(b))
                }
                Operator::Multiply => {
                    pair.run::<$arrow>(|a, b| a.overflowing_mul(b), |a, b| a.checked_mul(b))
                }
                Operator::Divide => pair.run_carefully::<$arrow>(|a, b| a.checked_div(b)),
                Operator::Remainder => {
                    pair.run_carefully::<$arrow>(|a, b| (b != 0).then(|| a.wrapping_rem(b)))
                }
            }
        };
    }
    macro_rules! floats {
        ($arrow:ty, $float:ty) => {{
            let noted = |r: $float, zero_is_right: bool| {
                (r, !r.is_finite() | ((r == 0.0) & !zero_is_right))
            };
            let careful = |a: $float, b: $float| {
                float(a.into(), operator, b.into(), |r| (r as $float).into()).map(|r| r as $float)
            };
            match operator {
                Operator::Add => pair.run::<$arrow>(|a, b| noted(a + b, true), careful),
                Operator::Subtract => pair.run::<$arrow>(|a, b| noted(a - b, true), careful),
                Operator::Multiply => {
                    pair.run::<$arrow>(|a, b| noted(a * b, (a == 0.0) | (b == 0.0)), careful)
                }
                Operator::Divide => pair.run::<$arrow>(|a, b| noted(a / b, a == 0.0), careful),
                Operator::Remainder => pair.run_carefully::<$arrow>(careful),
            }
        }};
    }
    let array = match pair.ty {
        Type::TinyInt => integers!(Int8Type),
        Type::SmallInt => integers!(Int16Type),
        Type::Integer => integers!(Int32Type),
        Type::BigInt => integers!(Int64Type),
        Type::Real => floats!(Float32Type, f32),
        Type::Double => floats!(Float64Type, f64),
        _ => decimals::run(&pair),
    }?;
    Ok(Operand { array, constant: pair.left.constant && pair.right.constant, ty: pair.ty })
}

/// `None` for a zero divisor, and for a result that `narrow` leaves infinite or zero though the
/// true one is neither.
fn float(a: f64, operator: Operator, b: f64, narrow: impl Fn(f64) -> f64) -> Option<f64> {
    let (result, may_be_zero) = match operator {
        Operator::Add => (a + b, true),
        Operator::Subtract => (a - b, true),
        Operator::Multiply => (a * b, a == 0.0 || b == 0.0),
        Operator::Divide | Operator::Remainder if b == 0.0 && !a.is_nan() => return None,
        Operator::Divide => (a / b, a == 0.0 || b.is_infinite()),
        Operator::Remainder => (a % b, true),
    };
    match narrow(result) {
        result if result.is_nan() => Some(f64::NAN),
        result if result.is_infinite() && a.is_finite() && b.is_finite() => None,
        result => (result != 0.0 || may_be_zero).then_some(result),
    }
}

/// `-operand`, for a number.
pub(crate) fn negate(operand: &Operand) -> Result<ArrayRef> {
    let negated = arrow::compute::kernels::numeric::neg(&operand.array)
        .map_err(|_| Error::invalid(format!("negation is out of range for type {}", operand.ty)))?;
    // The cast takes the sign off a NaN again.
    if operand.ty.is_float() {
        cast_array(&negated, &operand.ty, Cast::Explicit)
    } else {
        Ok(negated)
    }
}

/// Two operands that are held in the same Arrow primitive as their result.
pub(super) struct Pair {
    pub left: Operand,
    pub operator: Operator,
    pub right: Operand,
    pub ty: Type,
}

impl Pair {
    /// `quick` gives a result and whether to doubt it. `careful` gives `None` for an error.
    pub fn run<T: ArrowPrimitiveType>(
        &self,
        quick: impl Fn(T::Native, T::Native) -> (T::Native, bool),
        careful: impl Fn(T::Native, T::Native) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let mut doubtful = false;
        let mut note = |a, b| {
            let (result, doubt) = quick(a, b);
            doubtful |= doubt;
            result
        };
        let values = match self.values::<T>() {
            (&[a], right) => right.iter().map(|b| note(a, *b)).collect(),
            (left, &[b]) => left.iter().map(|a| note(*a, b)).collect(),
            (left, right) => left.iter().zip(right).map(|(a, b)| note(*a, *b)).collect(),
        };
        if doubtful { self.run_carefully::<T>(careful) } else { Ok(self.finish::<T>(values)) }
    }

    pub fn run_carefully<T: ArrowPrimitiveType>(
        &self,
        careful: impl Fn(T::Native, T::Native) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let (left, right) = self.values::<T>();
        let mut values = vec![T::default_value(); left.len().max(right.len())];
        if self.has_null_constant() {
            return Ok(self.finish::<T>(values));
        }
        let nulls = self.nulls();
        for (row, value) in values.iter_mut().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                let (a, b) = (left[row.min(left.len() - 1)], right[row.min(right.len() - 1)]);
                *value = careful(a, b)
                    .ok_or_else(|| self.error(row, b.is_zero() || b.neg_wrapping().is_zero()))?;
            }
        }
        Ok(self.finish::<T>(values))
    }

    fn values<T: ArrowPrimitiveType>(&self) -> (&[T::Native], &[T::Native]) {
        (
            self.left.array.as_primitive::<T>().values(),
            self.right.array.as_primitive::<T>().values(),
        )
    }

    fn has_null_constant(&self) -> bool {
        [&self.left, &self.right].iter().any(|side| side.constant && side.array.is_null(0))
    }

    fn nulls(&self) -> Option<NullBuffer> {
        let [left, right] =
            [&self.left, &self.right].map(|side| side.array.nulls().filter(|_| !side.constant));
        NullBuffer::union(left, right)
    }

    fn finish<T: ArrowPrimitiveType>(&self, values: Vec<T::Native>) -> ArrayRef {
        if self.has_null_constant() {
            return new_null_array(&self.ty.to_arrow(), values.len());
        }
        let array = PrimitiveArray::<T>::new(values.into(), self.nulls());
        Arc::new(array.with_data_type(self.ty.to_arrow()))
    }

    #[cold]
    fn error(&self, row: usize, right_is_zero: bool) -> Error {
        if right_is_zero && matches!(self.operator, Operator::Divide | Operator::Remainder) {
            return Error::invalid("division by zero");
        }
        let (a, b) = (self.left.value(row), self.right.value(row));
        Error::invalid(format!("{a} {} {b} is out of range for type {}", self.operator, self.ty))
    }
}
