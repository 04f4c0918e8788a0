//! Running one operator over the rows of two operands.
//!
//! An operator first runs without branches over every slot, nulls included, and only notes whether
//! any looked wrong. If one did, the rows that are not null are done again with checks.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowNativeTypeOp, ArrowPrimitiveType};

use super::Operator;
use crate::error::{Error, Result};
use crate::functions::operand::Operand;
use crate::value::Type;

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
            return Error::division_by_zero();
        }
        let (a, b) = (self.left.value(row), self.right.value(row));
        Error::out_of_range(format!(
            "{a} {} {b} is out of range for type {}",
            self.operator, self.ty
        ))
    }
}
