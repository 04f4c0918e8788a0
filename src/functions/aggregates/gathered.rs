//! Aggregates that need all of a group's rows at once: joined text, JSON, and ordered sets.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result as DfResult, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};

use super::collect::Collector;
use super::grouped_rows::GroupedRows;
use crate::error::{Error, Result};
use crate::functions::key::{Extremum, key};
use crate::functions::library::datetime::interval_between;
use crate::functions::library::json::{extreme_json, json_array, json_members};
use crate::functions::operand::{field_of, type_of};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value};

type GroupRows<'a> = &'a [Vec<Value>];

pub(super) fn functions() -> Vec<AggregateUDF> {
    let of = |name, arguments, result, finish| Gathered {
        name,
        arguments,
        result,
        finish,
        signature: Signature::variadic_any(Volatility::Immutable),
    };
    let (text, json) = (|| Some(Type::Text), || Some(Type::Json));
    let functions = [
        of("string_agg", 2..=2, text(), join as fn(GroupRows, usize) -> Result<Value>),
        of("group_concat", 1..=2, text(), join),
        of("json_agg", 1..=1, json(), |rows, _| Ok(Value::Json(array(rows)))),
        of("jsonb_agg", 1..=1, Some(Type::Jsonb), |rows, _| Ok(Value::Json(array(rows)))),
        of("json_object_agg", 2..=2, json(), |rows, _| object(rows).map(Value::Json)),
        of("jsonb_object_agg", 2..=2, Some(Type::Jsonb), |rows, _| object(rows).map(Value::Json)),
        of("mode", 1..=1, None, |rows, _| mode(rows)),
        of("percentile_disc", 2..=2, None, |rows, _| percentiles(rows, discrete)),
    ];
    functions.map(AggregateUDF::from).into()
}

/// `percentile_cont` of intervals, or of doubles for a list of fractions.
pub(crate) fn continuous_percentiles() -> Arc<AggregateUDF> {
    let percentiles = Gathered {
        name: "percentiles_cont",
        arguments: 2..=2,
        result: None,
        finish: |rows, _| percentiles(rows, continuous),
        signature: Signature::any(2, Volatility::Immutable),
    };
    Arc::new(percentiles.into())
}

/// `max` or `min` of JSON values, as text.
pub(crate) fn json_extreme(wanted: Extremum) -> Arc<AggregateUDF> {
    let (name, finish): (_, fn(GroupRows, usize) -> Result<Value>) = match wanted {
        Extremum::Greatest => {
            ("max_json", |rows, _| extreme_json(rows.iter().map(|row| &row[0]), Extremum::Greatest))
        }
        Extremum::Least => {
            ("min_json", |rows, _| extreme_json(rows.iter().map(|row| &row[0]), Extremum::Least))
        }
    };
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(
        Gathered { name, arguments: 1..=1, result: Some(Type::Text), finish, signature }.into(),
    )
}

/// `array_agg` of JSON values, as a list of text. DataFusion's tells them apart by their text.
pub(crate) fn json_list() -> Arc<AggregateUDF> {
    let list = Gathered {
        name: "array_agg_json",
        arguments: 1..=1,
        result: Some(Type::list(Type::Text)),
        finish: |rows, _| Ok(Value::List(rows.iter().map(|row| row[0].clone()).collect())),
        signature: Signature::any(1, Volatility::Immutable),
    };
    Arc::new(list.into())
}

/// Each value but the first follows its own row's separator.
fn join(rows: GroupRows, arguments: usize) -> Result<Value> {
    let mut joined: Option<String> = None;
    for row in rows.iter().filter(|row| !row[0].is_null()) {
        match (&mut joined, &row[..arguments]) {
            (None, _) | (_, [_, Value::Null]) => {}
            (Some(text), [_, separator]) => text.push_str(&separator.to_string()),
            (Some(text), _) => text.push(','),
        }
        joined.get_or_insert_default().push_str(&row[0].to_string());
    }
    Ok(joined.map_or(Value::Null, Value::Text))
}

fn array(rows: GroupRows) -> String {
    json_array(rows.iter().map(|row| &row[0]))
}

fn object(rows: GroupRows) -> Result<String> {
    Ok(format!("{{ {} }}", json_members(rows.iter().map(|row| (&row[0], &row[1])))?))
}

/// The first of the commonest values.
fn mode(rows: GroupRows) -> Result<Value> {
    let values = rows.iter().map(|row| &row[0]).filter(|value| !value.is_null());
    let keyed =
        values.map(|value| Ok((key(value)?.to_string(), value))).collect::<Result<Vec<_>>>()?;
    let longest = keyed.chunk_by(|a, b| a.0 == b.0).rev().max_by_key(|run| run.len());
    Ok(longest.map_or(Value::Null, |run| run[0].1.clone()))
}

/// Gives the percentile for a fraction of some values, of which there is one at least.
type Percentile = fn(&[&Value], f64) -> Result<Value>;

/// The percentile for the second argument, which is a fraction or a list of them.
fn percentiles(rows: GroupRows, percentile: Percentile) -> Result<Value> {
    let values: Vec<_> = rows.iter().map(|row| &row[0]).filter(|value| !value.is_null()).collect();
    let of = |fraction: &Value| match cast_value(fraction.clone(), &Type::Double, Cast::Explicit)? {
        Value::Double(fraction) if !(0.0..=1.0).contains(&fraction) => {
            Err(Error::invalid(format!("percentile {fraction} is not between 0 and 1")))
        }
        Value::Double(fraction) if !values.is_empty() => percentile(&values, fraction),
        _ => Ok(Value::Null),
    };
    match &rows[0][1] {
        Value::List(_) if values.is_empty() => Ok(Value::Null),
        Value::List(fractions) => fractions.iter().map(of).collect::<Result<_>>().map(Value::List),
        fraction => of(fraction),
    }
}

/// The first value at or beyond the fraction.
fn discrete(values: &[&Value], fraction: f64) -> Result<Value> {
    let position = (fraction * values.len() as f64).ceil() as usize;
    Ok(values[position.saturating_sub(1)].clone())
}

fn continuous(values: &[&Value], fraction: f64) -> Result<Value> {
    let position = fraction * (values.len() - 1) as f64;
    let part = position.fract();
    match &values[position as usize..] {
        [Value::Double(a), Value::Double(b), ..] if part > 0.0 => {
            Ok(Value::Double(a + part * (b - a)))
        }
        [Value::Interval(a), Value::Interval(b), ..] if part > 0.0 => {
            interval_between(*a, *b, part)
        }
        rest => Ok(rest[0].clone()),
    }
}

#[derive(Debug)]
struct Gathered {
    name: &'static str,
    arguments: RangeInclusive<usize>,
    /// `None` for an ordered-set aggregate, which picks one of the values that it sorts.
    result: Option<Type>,
    /// Takes the rows and the number of arguments.
    finish: fn(GroupRows, usize) -> Result<Value>,
    signature: Signature,
}

impl Gathered {
    fn collector(&self, args: &AccumulatorArgs) -> Result<Collector> {
        if self.supports_within_group_clause() && args.order_bys.is_empty() {
            return Err(Error::syntax(format!("{} needs WITHIN GROUP (ORDER BY ...)", self.name)));
        }
        let (finish, arguments) = (self.finish, args.exprs.len());
        Collector::new(args, Box::new(move |rows| finish(rows, arguments)))
    }
}

impl PartialEq for Gathered {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Gathered {}

impl Hash for Gathered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Gathered {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        internal_err!("the type of {} depends on its arguments' fields", self.name)
    }

    fn return_field(&self, fields: &[FieldRef]) -> DfResult<FieldRef> {
        if !self.arguments.contains(&fields.len()) {
            let (name, given) = (self.name, fields.len());
            return Err(Error::invalid(format!("{name} cannot take {given} argument(s)")).into());
        }
        let first = type_of(&fields[0])?.unwrap_or(Type::Text);
        if first == Type::Bytes && self.result == Some(Type::Text) {
            let problem = format!("{} does not take BYTEA; use encode() first", self.name);
            return Err(Error::unsupported(problem).into());
        }
        let has_fractions =
            fields.get(1).is_some_and(|f| matches!(f.data_type(), DataType::List(_)));
        let picked = if has_fractions { Type::list(first) } else { first };
        Ok(field_of(self.name, self.result.as_ref().unwrap_or(&picked)))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DfResult<Vec<FieldRef>> {
        Ok(Collector::state_fields(
            args.name,
            args.input_fields.iter().chain(args.ordering_fields),
        )?)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> DfResult<Box<dyn Accumulator>> {
        Ok(Box::new(self.collector(&args)?))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> DfResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(GroupedRows::new(self.collector(&args)?)?))
    }

    fn supports_within_group_clause(&self) -> bool {
        self.result.is_none()
    }

    /// Each group is sorted here, so one query can have aggregates in different orders.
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
