//! Comparison keys: values rewritten so that Arrow's order and equality are SQL's.
//!
//! Arrow compares floats by their bits, so -0.0 is below 0.0 and a NaN with its sign set is below
//! everything. It compares intervals part by part, so 40 days is less than a month. It compares
//! JSON as text, and knows nothing of `NOCASE`. Values that SQL calls equal have identical keys. A
//! key has the Arrow type of its value.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{Float32Type, Float64Type};
use datafusion::logical_expr::Expr;

use super::overload::{Overload, Param, Returns};
use super::scalar::Function;
use crate::error::Result;
use crate::value::array::{build, values};
use crate::value::calendar::DAY;
use crate::value::jsonb::Tree;
use crate::value::{Interval, Type, Value};

pub(super) const NAME: &str = "comparison_key";

/// Which end of the order a function such as `min` or `greatest` looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extremum {
    Least,
    Greatest,
}

/// The value that `expr` is the key of, or `expr` itself.
pub(crate) fn without_key(expr: &Expr) -> &Expr {
    match expr {
        Expr::ScalarFunction(call) if call.name() == NAME => &call.args[0],
        _ => expr,
    }
}

/// Whether values of `ty` can differ from their keys.
pub(crate) fn needs_key(ty: &Type) -> bool {
    matches!(ty, Type::Real | Type::Double | Type::Interval | Type::Vector(_) | Type::NoCase(_))
        || ty.is_json()
        || ty.children().iter().any(|field| needs_key(&field.ty))
}

fn key_type(ty: &Type) -> Type {
    let mut key = ty.unmarked().clone();
    for field in key.children_mut() {
        field.ty = key_type(&field.ty);
    }
    key
}

pub(super) fn function() -> Function {
    let returns = Returns::Derived(|args| Ok(args[0].ty.as_ref().map_or(Type::Text, key_type)));
    let form = Overload::batch(&[Param::Any], returns, |batch| {
        keys(&batch.array(0)?, &batch.operands[0].ty)
    });
    Function::new(NAME, [form])
}

pub(super) fn keys(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    Ok(match ty {
        Type::Real => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(real)),
        Type::Double => {
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(double))
        }
        Type::NoCase(_) => without_case(array),
        _ if needs_key(ty) => {
            build(&key_type(ty), &values(array, ty).iter().map(key).collect::<Result<Vec<_>>>()?)?
        }
        _ => array.clone(),
    })
}

/// `texts` with their ASCII letters in lower case.
pub(super) fn without_case(texts: &ArrayRef) -> ArrayRef {
    let folded = texts.as_string_view().iter().map(|text| text.map(str::to_ascii_lowercase));
    Arc::new(folded.collect::<StringViewArray>())
}

pub(super) fn key(value: &Value) -> Result<Value> {
    Ok(match value {
        Value::Real(v) => Value::Real(real(*v)),
        Value::Double(v) => Value::Double(double(*v)),
        Value::Interval(v) => Value::Interval(interval(*v)),
        Value::Json(text) => Value::Text(Tree::parse(text)?.sort_key()),
        Value::List(items) => Value::List(items.iter().map(key).collect::<Result<_>>()?),
        Value::Struct(fields) => {
            let fields = fields.iter().map(|(name, value)| Ok((name.clone(), key(value)?)));
            Value::Struct(fields.collect::<Result<_>>()?)
        }
        Value::Map(entries) => {
            Value::Map(entries.iter().map(|(k, v)| Ok((key(k)?, key(v)?))).collect::<Result<_>>()?)
        }
        other => other.clone(),
    })
}

/// Adding zero turns -0.0 into 0.0 and changes nothing else.
pub(super) fn double(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float + 0.0 }
}

fn real(float: f32) -> f32 {
    if float.is_nan() { f32::NAN } else { float + 0.0 }
}

/// The same length, with as many months as fit, and then as many days.
fn interval(interval: Interval) -> Interval {
    let mut rest = interval.length_in_micros();
    let mut take = |unit: i128| {
        let count = rest.div_euclid(unit).clamp(i32::MIN.into(), i32::MAX.into());
        rest -= count * unit;
        count as i32
    };
    let (months, days) = (take(30 * i128::from(DAY)), take(DAY.into()));
    Interval { months, days, micros: rest as i64 }
}
