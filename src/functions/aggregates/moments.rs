//! Variance, covariance, correlation and regression.
//!
//! DataFusion's lose digits when values are close to each other and far from zero, and give one NaN
//! a variance of zero. Here all are computed from the same sums, by Youngs and Cramer's update, as
//! in PostgreSQL. Values are measured from the first one, so equal values vary by exactly zero.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{Result as DfResult, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

use super::collect::Collector;
use crate::error::{Error, Result};
use crate::functions::operand::{field_of, value_of};
use crate::value::array::build;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Type, Value};

const COUNT: &str = "regr_count";

/// Computes a statistic from the moments of one point or more. `None` if it is undefined for them.
type Formula = fn(&Moments) -> Option<f64>;

pub(super) fn functions() -> Vec<AggregateUDF> {
    let of_x: [(&[&str], Formula); 4] = [
        (&["var_samp", "var", "var_sample", "variance"], |m| m.per_sample(m.x.squares)),
        (&["var_pop", "var_population"], |m| Some(m.x.squares / m.count)),
        (&["stddev", "stddev_samp"], |m| m.per_sample(m.x.squares).map(f64::sqrt)),
        (&["stddev_pop"], |m| Some((m.x.squares / m.count).sqrt())),
    ];
    let of_y_and_x: [(&[&str], Formula); 12] = [
        (&["covar_samp", "covar"], |m| m.per_sample(m.products)),
        (&["covar_pop"], |m| Some(m.products / m.count)),
        (&["corr"], Moments::correlation),
        (&[COUNT], |m| Some(m.count)),
        (&["regr_avgx"], |m| Some(m.x.total(m.count) / m.count)),
        (&["regr_avgy"], |m| Some(m.y.total(m.count) / m.count)),
        (&["regr_sxx"], |m| Some(m.x.squares)),
        (&["regr_syy"], |m| Some(m.y.squares)),
        (&["regr_sxy"], |m| Some(m.products)),
        (&["regr_slope"], Moments::slope),
        (&["regr_intercept"], |m| {
            Some((m.y.total(m.count) - m.x.total(m.count) * m.slope()?) / m.count)
        }),
        (&["regr_r2"], Moments::fit),
    ];
    let function = |(names, formula): (&[&'static str], Formula), arguments| {
        AggregateUDF::from(Statistic {
            name: names[0],
            aliases: names[1..].iter().map(ToString::to_string).collect(),
            formula,
            signature: Signature::exact(vec![DataType::Float64; arguments], Volatility::Immutable),
        })
    };
    let of_x = of_x.into_iter().map(|statistic| function(statistic, 1));
    of_x.chain(of_y_and_x.into_iter().map(|statistic| function(statistic, 2))).collect()
}

/// The sums over some points.
#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: f64,
    x: Axis,
    y: Axis,
    /// The sum of the products of each point's two distances from the mean.
    products: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Axis {
    origin: f64,
    /// The sum of the distances from `origin`.
    sum: f64,
    /// The sum of the squared distances from the mean. NaN if a value is not finite.
    squares: f64,
}

impl Axis {
    fn of(value: f64) -> Self {
        match value.is_finite() {
            true => Self { origin: value, sum: 0.0, squares: 0.0 },
            false => Self { origin: 0.0, sum: value, squares: f64::NAN },
        }
    }

    fn total(&self, count: f64) -> f64 {
        self.origin * count + self.sum
    }

    /// Takes in `other`, and gives the distance between the two means, times both `counts`.
    fn merge(&mut self, other: Self, counts: (f64, f64), divisor: f64) -> f64 {
        let added = other.sum + counts.1 * (other.origin - self.origin);
        let distance = counts.0 * added - counts.1 * self.sum;
        self.sum += added;
        self.squares += other.squares + distance * distance / divisor;
        distance
    }
}

impl Moments {
    const PARTS: usize = 8;

    fn of(x: f64, y: f64) -> Self {
        let (x, y) = (Axis::of(x), Axis::of(y));
        Self { count: 1.0, x, y, products: x.squares + y.squares }
    }

    fn parts(&self) -> [f64; Self::PARTS] {
        let Self { count, x, y, products } = *self;
        [count, products, x.origin, x.sum, x.squares, y.origin, y.sum, y.squares]
    }

    fn from_parts(parts: [f64; Self::PARTS]) -> Self {
        let axis =
            |at: usize| Axis { origin: parts[at], sum: parts[at + 1], squares: parts[at + 2] };
        Self { count: parts[0], products: parts[1], x: axis(2), y: axis(5) }
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        if self.count == 0.0 {
            *self = other;
        } else if other.count > 0.0 {
            let counts = (self.count, other.count);
            self.count += other.count;
            let divisor = counts.0 * counts.1 * self.count;
            let distances =
                self.x.merge(other.x, counts, divisor) * self.y.merge(other.y, counts, divisor);
            self.products += other.products + distances / divisor;
        }
        if self.x.squares.is_infinite() || self.y.squares.is_infinite() {
            return Err(Error::out_of_range("a sum of squares is out of range for type DOUBLE"));
        }
        Ok(())
    }

    fn per_sample(&self, sum: f64) -> Option<f64> {
        (self.count > 1.0).then(|| sum / (self.count - 1.0))
    }

    fn slope(&self) -> Option<f64> {
        (self.x.squares != 0.0).then(|| self.products / self.x.squares)
    }

    fn correlation(&self) -> Option<f64> {
        let (x, y) = (self.x.squares, self.y.squares);
        let spread = if (x * y).is_normal() { (x * y).sqrt() } else { x.sqrt() * y.sqrt() };
        (x != 0.0 && y != 0.0).then(|| (self.products / spread).clamp(-1.0, 1.0))
    }

    /// The share of y's variance that the line explains. A level line explains it all.
    fn fit(&self) -> Option<f64> {
        let (slope, both) = (self.slope()?, self.x.squares * self.y.squares);
        if self.y.squares == 0.0 {
            return Some(1.0);
        }
        let fit = match both.is_normal() {
            true => self.products * self.products / both,
            false => slope * (self.products / self.y.squares),
        };
        Some(fit.clamp(0.0, 1.0))
    }
}

#[derive(Debug)]
struct Statistic {
    name: &'static str,
    aliases: Vec<String>,
    formula: Formula,
    signature: Signature,
}

impl Statistic {
    fn groups(&self) -> Groups {
        Groups { formula: self.formula, counts: self.name == COUNT, moments: Vec::new() }
    }
}

impl PartialEq for Statistic {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Statistic {}

impl Hash for Statistic {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Statistic {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        Ok(if self.name == COUNT { DataType::Int64 } else { DataType::Float64 })
    }

    fn default_value(&self, _: &DataType) -> DfResult<ScalarValue> {
        Accumulator::evaluate(&mut OneGroup(self.groups()))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DfResult<Vec<FieldRef>> {
        if args.is_distinct || !args.ordering_fields.is_empty() {
            let fields = args.input_fields.iter().chain(args.ordering_fields);
            return Ok(Collector::state_fields(args.name, fields)?);
        }
        let part = |i| field_of(&format!("{}[{i}]", args.name), &Type::Double);
        Ok((0..Moments::PARTS).map(part).collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> DfResult<Box<dyn Accumulator>> {
        if self.groups_accumulator_supported(args.clone()) {
            return Ok(Box::new(OneGroup(self.groups())));
        }
        let (empty, arguments) = (self.groups(), args.exprs.len());
        let compute = move |rows: &[Vec<Value>]| {
            let column = |i: usize| build(&Type::Double, rows.iter().map(|row| &row[i]));
            let mut group = OneGroup(empty.clone());
            group.update_batch(&(0..arguments).map(column).collect::<Result<Vec<_>>>()?)?;
            value_of(&group.evaluate()?)
        };
        let of_none = compute(&[])?;
        Ok(Box::new(Collector::new(&args, Box::new(compute))?.or_if_empty(of_none)))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct && args.order_bys.is_empty()
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> DfResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.groups()))
    }

    /// Each group is sorted by its [`Collector`].
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> DfResult<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }
}

#[derive(Clone, Debug)]
struct Groups {
    formula: Formula,
    /// Whether the result is a count, which is an integer and never null.
    counts: bool,
    moments: Vec<Moments>,
}

impl Groups {
    fn results(&self, moments: &[Moments]) -> Result<ArrayRef> {
        let result = |m: &Moments| (self.counts || m.count > 0.0).then(|| (self.formula)(m))?;
        let results: ArrayRef = Arc::new(moments.iter().map(result).collect::<Float64Array>());
        if self.counts { cast_array(&results, &Type::BigInt, Cast::Explicit) } else { Ok(results) }
    }
}

/// The moments of each row alone. `values` are x, or y and x.
fn points<'a>(
    values: &'a [ArrayRef],
    filter: Option<&'a BooleanArray>,
) -> impl Iterator<Item = Moments> + 'a {
    let [y, x] = [0, values.len() - 1].map(|i| values[i].as_primitive::<Float64Type>());
    x.iter().zip(y).enumerate().map(move |(row, point)| match point {
        (Some(x), Some(y)) if filter.is_none_or(|f| f.is_valid(row) && f.value(row)) => {
            Moments::of(x, y)
        }
        _ => Moments::default(),
    })
}

fn to_state(moments: &[Moments]) -> Vec<ArrayRef> {
    let part = |i| Float64Array::from_iter_values(moments.iter().map(|m| m.parts()[i]));
    (0..Moments::PARTS).map(|i| Arc::new(part(i)) as ArrayRef).collect()
}

fn from_state(state: &[ArrayRef]) -> impl Iterator<Item = Moments> {
    let parts: [_; Moments::PARTS] =
        std::array::from_fn(|i| state[i].as_primitive::<Float64Type>());
    (0..state[0].len()).map(move |row| Moments::from_parts(parts.map(|part| part.value(row))))
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DfResult<()> {
        self.moments.resize(group_count, Moments::default());
        for (group, point) in groups.iter().zip(points(values, filter)) {
            self.moments[*group].merge(point)?;
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> DfResult<()> {
        self.moments.resize(group_count, Moments::default());
        for (group, moments) in groups.iter().zip(from_state(states)) {
            self.moments[*group].merge(moments)?;
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> DfResult<Vec<ArrayRef>> {
        Ok(to_state(&points(values, filter).collect::<Vec<_>>()))
    }

    fn state(&mut self, emit: EmitTo) -> DfResult<Vec<ArrayRef>> {
        Ok(to_state(&emit.take_needed(&mut self.moments)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> DfResult<ArrayRef> {
        let moments = emit.take_needed(&mut self.moments);
        Ok(self.results(&moments)?)
    }

    fn size(&self) -> usize {
        self.moments.capacity() * size_of::<Moments>()
    }
}

#[derive(Debug)]
struct OneGroup(Groups);

impl OneGroup {
    fn moments(&mut self) -> &mut Moments {
        self.0.moments.resize(1, Moments::default());
        &mut self.0.moments[0]
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DfResult<()> {
        let moments = self.moments();
        Ok(points(values, None).try_for_each(|point| moments.merge(point))?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DfResult<()> {
        let moments = self.moments();
        Ok(from_state(states).try_for_each(|other| moments.merge(other))?)
    }

    fn state(&mut self) -> DfResult<Vec<ScalarValue>> {
        Ok(self.moments().parts().map(ScalarValue::from).into())
    }

    fn evaluate(&mut self) -> DfResult<ScalarValue> {
        let moments = *self.moments();
        ScalarValue::try_from_array(&self.0.results(&[moments])?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + size_of::<Moments>()
    }
}
