//! `sum` and `avg`.
//!
//! DataFusion's `sum` wraps on overflow, and its `avg` gives a double for integers and four more
//! places for decimals. Here a sum is wider than its input, and an error if that is not enough.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Field as ArrowField, FieldRef,
    Float64Type, Int64Type, IntervalMonthDayNanoType,
};
use datafusion::common::{Result as DfResult, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility,
};
use datafusion::physical_expr::NullState;
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::accumulate::accumulate_indices;

use super::collect::Collector;
use crate::error::{Error, Result};
use crate::functions::arithmetic::{self, Operator, QUOTIENT_SCALE};
use crate::functions::library::datetime::scale_interval;
use crate::functions::operand::{Operand, field_of, type_of};
use crate::interrupt;
use crate::value::array::{build, value_at, values};
use crate::value::cast::{Cast, cast_array};
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Type, Value};

/// Not `sum`: DataFusion's optimizer takes a function of that name to keep its type when it is
/// applied to its own results.
pub(crate) const SUM: &str = "checked_sum";
pub(crate) const AVG: &str = "avg";

pub(super) fn functions() -> [AggregateUDF; 2] {
    let signature = Signature::any(1, Volatility::Immutable);
    [(false, "sum"), (true, "mean")].map(|(average, alias)| {
        AggregateUDF::from(Sum { average, aliases: [alias.into()], signature: signature.clone() })
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum {
    average: bool,
    aliases: [String; 1],
    signature: Signature,
}

/// The types of one call.
#[derive(Clone, Debug)]
pub(super) struct Types {
    average: bool,
    /// What is added up.
    pub total: Type,
    result: Type,
}

impl Sum {
    fn types(&self, input: &ArrowField) -> Result<Types> {
        Types::of(self.average, input)
    }
}

impl Types {
    pub fn of(average: bool, input: &ArrowField) -> Result<Self> {
        let decimal = |whole: u8, scale: u8| Type::Decimal {
            precision: (whole + scale).min(MAX_PRECISION),
            scale,
        };
        let exact = |whole: u8, scale: u8| {
            let mean = decimal(whole, scale.max(QUOTIENT_SCALE));
            (decimal(MAX_PRECISION, scale), decimal(whole + 12, scale), mean)
        };
        let (total, sum, mean) = match type_of(input)?.unwrap_or(Type::Integer) {
            Type::TinyInt | Type::SmallInt | Type::Integer => {
                (Type::BigInt, Type::BigInt, decimal(10, QUOTIENT_SCALE))
            }
            Type::BigInt => exact(19, 0),
            Type::Decimal { precision, scale } => exact(precision.saturating_sub(scale), scale),
            Type::Numeric => (Type::Numeric.base().clone(), Type::Numeric, Type::Numeric),
            float @ (Type::Real | Type::Double) => (Type::Double, float, Type::Double),
            Type::Interval => (Type::Interval, Type::Interval, Type::Interval),
            other => {
                let name = if average { AVG } else { "sum" };
                return Err(Error::invalid(format!(
                    "{name} takes numbers or intervals, not {other}"
                )));
            }
        };
        Ok(Self { average, total, result: if average { mean } else { sum } })
    }

    /// Whether a group's rows are kept until all are known. The order of additions shows only in
    /// how floats are rounded.
    fn collects(&self, is_distinct: bool, is_ordered: bool) -> bool {
        is_distinct || (is_ordered && self.total == Type::Double)
    }

    pub fn widen<T: Total>(&self, input: &ArrayRef) -> Result<PrimitiveArray<T>> {
        Ok(match input.as_primitive_opt::<T>() {
            Some(array) => array.clone(),
            None => cast_array(input, &self.total, Cast::Explicit)?.as_primitive().clone(),
        })
    }

    pub fn totals<T: Total>(&self, totals: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(
            PrimitiveArray::<T>::new(totals.into(), nulls).with_data_type(self.total.to_arrow()),
        )
    }

    /// The results for a state: totals, and for an average their counts.
    pub fn finish(&self, state: &[ArrayRef]) -> Result<ArrayRef> {
        let operand = |i: usize, ty: &Type| Operand {
            array: state[i].clone(),
            ty: ty.clone(),
            constant: false,
        };
        if !self.average {
            return cast_array(&state[0], &self.result, Cast::Explicit);
        }
        if self.total != Type::Interval {
            let (totals, counts) = (operand(0, &self.total), operand(1, &Type::BigInt));
            return Ok(
                arithmetic::apply(totals, Operator::Divide, counts, self.result.clone())?.array
            );
        }
        let counts = state[1].as_primitive::<Int64Type>().values();
        let means = values(&state[0], &self.total).into_iter().zip(counts).map(|pair| match pair {
            (Value::Interval(total), n) => scale_interval(total, |part| part / *n as f64),
            _ => Ok(Value::Null),
        });
        build(&self.result, &means.collect::<Result<Vec<_>>>()?)
    }

    pub fn check(&self, overflowed: bool) -> DfResult<()> {
        if overflowed {
            return Err(Error::out_of_range(format!(
                "a sum is out of range for type {}",
                self.total
            ))
            .into());
        }
        Ok(())
    }
}

/// Builds an accumulator for the Arrow type of the total.
macro_rules! for_total {
    ($types:expr, $accumulator:ident) => {
        match $types.total {
            Type::BigInt => Box::new($accumulator::<Int64Type>::new($types)),
            Type::Double => Box::new($accumulator::<Float64Type>::new($types)),
            Type::Interval => Box::new($accumulator::<IntervalMonthDayNanoType>::new($types)),
            _ => Box::new($accumulator::<Decimal128Type>::new($types)),
        }
    };
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        if self.average { AVG } else { SUM }
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> DfResult<DataType> {
        Ok(self.types(&ArrowField::new("", types[0].clone(), true))?.result.to_arrow())
    }

    fn return_field(&self, fields: &[FieldRef]) -> DfResult<FieldRef> {
        Ok(field_of(self.name(), &self.types(&fields[0])?.result))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DfResult<Vec<FieldRef>> {
        let types = self.types(&args.input_fields[0])?;
        if types.collects(args.is_distinct, !args.ordering_fields.is_empty()) {
            let fields = args.input_fields.iter().chain(args.ordering_fields);
            return Ok(Collector::state_fields(args.name, fields)?);
        }
        let total = field_of(&format!("{}[total]", args.name), &types.total);
        let count = self.average.then(|| field_of(&format!("{}[count]", args.name), &Type::BigInt));
        Ok([total].into_iter().chain(count).collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> DfResult<Box<dyn Accumulator>> {
        let types = self.types(&args.expr_fields[0])?;
        if !types.collects(args.is_distinct, !args.order_bys.is_empty()) {
            return Ok(for_total!(types, RunningTotal));
        }
        let input = type_of(&args.expr_fields[0])?.unwrap_or(Type::Text);
        let add_up = move |rows: &[Vec<Value>]| {
            let mut running: Box<dyn Accumulator> = for_total!(types.clone(), RunningTotal);
            running.update_batch(&[build(&input, rows.iter().map(|row| &row[0]))?])?;
            Ok(value_at(&running.evaluate()?.to_array()?, 0, &types.result))
        };
        Ok(Box::new(Collector::new(&args, Box::new(add_up))?))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        let types = self.types(&args.expr_fields[0]);
        types.is_ok_and(|types| !types.collects(args.is_distinct, !args.order_bys.is_empty()))
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> DfResult<Box<dyn GroupsAccumulator>> {
        let types = self.types(&args.expr_fields[0])?;
        Ok(for_total!(types, GroupedTotals))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> DfResult<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

pub(super) trait Total: ArrowPrimitiveType + Debug + Send + Sync {
    /// The sum, and whether it overflowed.
    fn add(a: Self::Native, b: Self::Native) -> (Self::Native, bool);
}

impl Total for Int64Type {
    fn add(a: i64, b: i64) -> (i64, bool) {
        a.overflowing_add(b)
    }
}

impl Total for Decimal128Type {
    fn add(a: i128, b: i128) -> (i128, bool) {
        a.overflowing_add(b)
    }
}

impl Total for Float64Type {
    fn add(a: f64, b: f64) -> (f64, bool) {
        let sum = a + b;
        (sum, sum.is_infinite() && a.is_finite() && b.is_finite())
    }
}

impl Total for IntervalMonthDayNanoType {
    fn add(a: Self::Native, b: Self::Native) -> (Self::Native, bool) {
        a.checked_add(b).map_or((a, true), |sum| (sum, false))
    }
}

/// The total of one group, or of a window frame.
#[derive(Debug)]
struct RunningTotal<T: Total> {
    types: Types,
    total: T::Native,
    count: i64,
}

impl<T: Total> RunningTotal<T> {
    fn new(types: Types) -> Self {
        Self { types, total: T::Native::ZERO, count: 0 }
    }

    /// Adds `sign` of each value, and returns how many there were.
    fn add(&mut self, array: &ArrayRef, sign: impl Fn(T::Native) -> T::Native) -> DfResult<i64> {
        let array = self.types.widen::<T>(array)?;
        let step = |(total, overflowed), value| {
            let (total, overflow) = T::add(total, sign(value));
            (total, overflowed | overflow)
        };
        let overflowed;
        (self.total, overflowed) = match array.null_count() {
            0 => array.values().iter().copied().fold((self.total, false), step),
            _ => array.iter().flatten().fold((self.total, false), step),
        };
        self.types.check(overflowed)?;
        Ok((array.len() - array.null_count()) as i64)
    }

    fn arrays(&self) -> Vec<ArrayRef> {
        let nulls = (self.count == 0).then(|| NullBuffer::new_null(1));
        let count = self.types.average.then(|| Arc::new(Int64Array::from(vec![self.count])) as _);
        [self.types.totals::<T>(vec![self.total], nulls)].into_iter().chain(count).collect()
    }
}

impl<T: Total> Accumulator for RunningTotal<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DfResult<()> {
        self.count += self.add(&values[0], |value| value)?;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> DfResult<()> {
        self.count -= self.add(&values[0], |value| value.neg_wrapping())?;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DfResult<()> {
        let totals = self.add(&states[0], |value| value)?;
        self.count += match states.get(1) {
            Some(counts) => counts.as_primitive::<Int64Type>().iter().flatten().sum(),
            None => totals,
        };
        Ok(())
    }

    fn state(&mut self) -> DfResult<Vec<ScalarValue>> {
        self.arrays().iter().map(|array| ScalarValue::try_from_array(array, 0)).collect()
    }

    fn evaluate(&mut self) -> DfResult<ScalarValue> {
        // A window computes all rows of a partition in one call.
        interrupt::check()?;
        ScalarValue::try_from_array(&self.types.finish(&self.arrays())?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

/// The totals of many groups.
struct GroupedTotals<T: Total> {
    types: Types,
    totals: Vec<T::Native>,
    seen: NullState,
    /// How many values each group has. Only an average needs that, so it is empty for a sum.
    counts: Vec<i64>,
}

impl<T: Total> GroupedTotals<T> {
    fn new(types: Types) -> Self {
        Self { types, totals: Vec::new(), seen: NullState::new(), counts: Vec::new() }
    }

    fn add(
        &mut self,
        array: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DfResult<()> {
        self.totals.resize(group_count, T::Native::ZERO);
        self.counts.resize(if self.types.average { group_count } else { 0 }, 0);
        let (totals, mut overflowed) = (self.totals.as_mut_slice(), false);
        let array = self.types.widen::<T>(array)?;
        self.seen.accumulate(groups, &array, filter, group_count, |group, value| {
            let (total, overflow) = T::add(totals[group], value);
            totals[group] = total;
            if overflow {
                overflowed = true;
            }
        });
        self.types.check(overflowed)
    }
}

impl<T: Total> GroupsAccumulator for GroupedTotals<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DfResult<()> {
        self.add(&values[0], groups, filter, group_count)?;
        if self.types.average {
            let (counts, nulls) = (self.counts.as_mut_slice(), values[0].logical_nulls());
            accumulate_indices(groups, nulls.as_ref(), filter, |group| counts[group] += 1);
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> DfResult<()> {
        self.add(&states[0], groups, None, group_count)?;
        if let Some(counts) = states.get(1) {
            for (group, count) in groups.iter().zip(counts.as_primitive::<Int64Type>()) {
                self.counts[*group] += count.unwrap_or(0);
            }
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> DfResult<Vec<ArrayRef>> {
        let (_, totals, nulls) = self.types.widen::<T>(&values[0])?.into_parts();
        let passed = filter.map(|f| NullBuffer::new(f.iter().map(|v| v == Some(true)).collect()));
        let nulls = NullBuffer::union(nulls.as_ref(), passed.as_ref());
        let ones = || Arc::new(Int64Array::new(vec![1; totals.len()].into(), nulls.clone())) as _;
        let counts = self.types.average.then(ones);
        let totals =
            PrimitiveArray::<T>::new(totals, nulls).with_data_type(self.types.total.to_arrow());
        Ok([Arc::new(totals) as ArrayRef].into_iter().chain(counts).collect())
    }

    fn state(&mut self, emit: EmitTo) -> DfResult<Vec<ArrayRef>> {
        let totals =
            self.types.totals::<T>(emit.take_needed(&mut self.totals), self.seen.build(emit));
        let counts = || Arc::new(Int64Array::from(emit.take_needed(&mut self.counts))) as _;
        Ok([totals].into_iter().chain(self.types.average.then(counts)).collect())
    }

    fn evaluate(&mut self, emit: EmitTo) -> DfResult<ArrayRef> {
        let state = self.state(emit)?;
        Ok(self.types.finish(&state)?)
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T::Native>()
            + self.counts.capacity() * size_of::<i64>()
            + self.seen.size()
    }
}
