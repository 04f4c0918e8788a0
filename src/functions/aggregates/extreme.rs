//! `min` and `max` of floats, where NaN is greatest, of intervals, which compare by length, and of
//! lists and structs, which compare as they sort.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, make_comparator, new_null_array};
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Field as ArrowField, Float32Type, Float64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

use crate::functions::key::{Extremum, keys};
use crate::functions::operand::{Operand, only_value};
use crate::value::Interval;

pub(crate) fn function(wanted: Extremum) -> Arc<AggregateUDF> {
    Arc::new(Extreme { wanted, signature: Signature::any(1, Volatility::Immutable) }.into())
}

trait Ranked: ArrowPrimitiveType + Debug + Send + Sync {
    const LEAST: Self::Native;
    const GREATEST: Self::Native;

    fn below(a: Self::Native, b: Self::Native) -> bool;

    fn pick(wanted: Extremum, best: Self::Native, other: Self::Native) -> Self::Native {
        let keeps = match wanted {
            Extremum::Greatest => Self::below(other, best),
            Extremum::Least => Self::below(best, other),
        };
        if keeps { best } else { other }
    }
}

impl Ranked for Float32Type {
    const LEAST: f32 = f32::NEG_INFINITY;
    const GREATEST: f32 = f32::NAN;

    fn below(a: f32, b: f32) -> bool {
        Float64Type::below(a.into(), b.into())
    }
}

impl Ranked for Float64Type {
    const LEAST: f64 = f64::NEG_INFINITY;
    const GREATEST: f64 = f64::NAN;

    fn below(a: f64, b: f64) -> bool {
        a < b || b.is_nan() && !a.is_nan()
    }
}

impl Ranked for IntervalMonthDayNanoType {
    const LEAST: IntervalMonthDayNano = IntervalMonthDayNano::MIN;
    const GREATEST: IntervalMonthDayNano = IntervalMonthDayNano::MAX;

    fn below(a: IntervalMonthDayNano, b: IntervalMonthDayNano) -> bool {
        let length = |v: IntervalMonthDayNano| {
            Interval { months: v.months, days: v.days, micros: v.nanoseconds / 1000 }
                .length_in_micros()
        };
        length(a) < length(b)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme {
    wanted: Extremum,
    signature: Signature,
}

impl Extreme {
    fn single<T: Ranked>(&self) -> Box<dyn Accumulator> {
        Box::new(Best::<T> { wanted: self.wanted, best: None })
    }

    fn grouped<T: Ranked>(&self) -> Box<dyn GroupsAccumulator> {
        let wanted = self.wanted;
        let update = move |best: &mut T::Native, value| *best = T::pick(wanted, *best, value);
        let groups = PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, update);
        Box::new(groups.with_starting_value(match wanted {
            Extremum::Greatest => T::LEAST,
            Extremum::Least => T::GREATEST,
        }))
    }
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        match self.wanted {
            Extremum::Greatest => "max_by_key",
            Extremum::Least => "min_by_key",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match args.return_type() {
            DataType::Float32 => self.single::<Float32Type>(),
            DataType::Float64 => self.single::<Float64Type>(),
            DataType::Interval(_) => self.single::<IntervalMonthDayNanoType>(),
            nested => Box::new(BestNested { wanted: self.wanted, best: new_null_array(nested, 1) }),
        })
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.return_type().is_nested()
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match args.return_type() {
            DataType::Float32 => self.grouped::<Float32Type>(),
            DataType::Float64 => self.grouped::<Float64Type>(),
            _ => self.grouped::<IntervalMonthDayNanoType>(),
        })
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct Best<T: Ranked> {
    wanted: Extremum,
    best: Option<T::Native>,
}

impl<T: Ranked> Accumulator for Best<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = self.best.into_iter().chain(values[0].as_primitive::<T>().iter().flatten());
        self.best = values.reduce(|best, value| T::pick(self.wanted, best, value));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::new_primitive::<T>(self.best, &T::DATA_TYPE)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

#[derive(Debug)]
struct BestNested {
    wanted: Extremum,
    /// The best value so far, as an array of one row. It is null until there was a value.
    best: ArrayRef,
}

impl Accumulator for BestNested {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let all = concat(&[&self.best, &values[0]])?;
        let field = ArrowField::new("", all.data_type().clone(), true);
        let Operand { array, ty, .. } = Operand::column(Arc::clone(&all), &field)?;
        let keys = keys(&array, &ty)?;
        let ascending = SortOptions { descending: false, nulls_first: false };
        let compare = make_comparator(&keys, &keys, ascending)?;
        let rows = (0..all.len()).filter(|row| all.is_valid(*row));
        let best = match self.wanted {
            Extremum::Greatest => rows.max_by(|a, b| compare(*a, *b)),
            Extremum::Least => rows.min_by(|a, b| compare(*a, *b)),
        };
        if let Some(row) = best {
            let best = take(&all, &UInt64Array::from(vec![row as u64]), None)?;
            // Text would otherwise keep hold of every batch that it came through.
            self.best = only_value(&best)?.compacted().to_array()?;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        only_value(&self.best).map_err(Into::into)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.best.get_array_memory_size()
    }
}
