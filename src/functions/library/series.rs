//! `generate_series`, as a list that the planner turns into rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, ListArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Field as ArrowField, Int64Type};

use super::datetime::add_interval;
use super::lists::length;
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::overload::{Argument, Overload, Param, Returns, row};
use crate::functions::scalar::Function;
use crate::interrupt::Pace;
use crate::value::cast::{Cast, cast_array};
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Decimal, Interval, Type, Value};

/// A list is built whole, so its length needs a bound.
const MAX_INTEGERS: usize = 200_000_000;
const MAX_OTHERS: usize = 20_000_000;

pub(super) fn functions() -> Vec<Function> {
    const NUMBERS: Returns = Returns::Derived(|args| Ok(Type::list(number_type(args))));
    const MOMENTS: Returns = Returns::Derived(|args| {
        let has = |ty: Type| args.iter().any(|arg| arg.ty.as_ref() == Some(&ty));
        let is_local = has(Type::Timestamp) && !has(Type::TimestampTz);
        Ok(Type::list(if is_local { Type::Timestamp } else { Type::TimestampTz }))
    });
    let series = [
        Overload::batch(&[Param::Integer; 2], NUMBERS, integers),
        Overload::batch(&[Param::Integer; 3], NUMBERS, integers),
        row!([Decimal(first), Decimal(last)], NUMBERS, decimals(*first, *last, 1.into())),
        row!(
            [Decimal(first), Decimal(last), Decimal(step)],
            NUMBERS,
            decimals(*first, *last, *step)
        ),
        row!(
            [Timestamp(first), Timestamp(last), Interval(step)],
            MOMENTS,
            moments(*first, *last, *step)
        ),
    ];
    let subscripts = row!([List(items), Integer(depth)], Type::list(Type::Integer), {
        let last = if let Value::Integer(last) = length(items, *depth)? { last } else { 0 };
        Ok(Value::List((1..=last).map(Value::Integer).collect()))
    });
    vec![
        Function::new("generate_series", series),
        Function::new("generate_subscripts", [subscripts]),
    ]
}

fn number_type(args: &[Argument]) -> Type {
    let types = || args.iter().filter_map(|arg| arg.ty.as_ref());
    let scales = types().filter_map(|ty| match ty {
        Type::Decimal { scale, .. } => Some(*scale),
        _ => None,
    });
    match scales.max() {
        _ if types().any(|ty| *ty == Type::Numeric) => Type::Numeric,
        Some(scale) => Type::Decimal { precision: MAX_PRECISION, scale },
        None if types().any(|ty| *ty == Type::BigInt) => Type::BigInt,
        None => Type::Integer,
    }
}

/// How many values a series has, which must be at most `most`.
fn steps(first: i128, last: i128, step: i128, most: usize) -> Result<usize> {
    if step == 0 {
        return Err(Error::invalid("the step of a series cannot be zero"));
    }
    if first != last && (first < last) != (step > 0) {
        return Ok(0);
    }
    let steps = usize::try_from(last.abs_diff(first) / step.unsigned_abs() + 1).ok();
    steps.filter(|steps| *steps <= most).ok_or_else(too_long)
}

fn too_long() -> Error {
    Error::limit(format!(
        "a series is limited to {MAX_INTEGERS} integers or {MAX_OTHERS} other values"
    ))
}

fn integers(batch: &Batch) -> Result<ArrayRef> {
    let args = (0..batch.operands.len()).map(|i| batch.array(i)).collect::<Result<Vec<_>>>()?;
    let nulls = args.iter().fold(None, |nulls, arg| NullBuffer::union(nulls.as_ref(), arg.nulls()));
    let (mut items, mut lengths) = (Vec::new(), vec![0; batch.rows]);
    let mut pace = Pace::default();
    for (row, length) in lengths.iter_mut().enumerate() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            let [first, last, step] = [0, 1, 2]
                .map(|i| args.get(i).map_or(1, |arg| arg.as_primitive::<Int64Type>().value(row)));
            *length = steps(first.into(), last.into(), step.into(), MAX_INTEGERS - items.len())?;
            for i in 0..*length as i64 {
                pace.step(0)?;
                items.push(first.wrapping_add(i.wrapping_mul(step)));
            }
        }
    }
    let element = &batch.result.children()[0].ty;
    let items =
        cast_array(&(Arc::new(Int64Array::from(items)) as ArrayRef), element, Cast::Explicit)?;
    let field = Arc::new(ArrowField::new_list_field(element.to_arrow(), true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, nulls)?))
}

fn decimals(first: Decimal, last: Decimal, step: Decimal) -> Result<Value> {
    let scale = first.scale.max(last.scale).max(step.scale);
    let digits = |x: Decimal| {
        x.digits_as(MAX_PRECISION - 1, scale)
            .ok_or_else(|| Error::invalid(format!("{x} is out of range")))
    };
    let (first, step) = (digits(first)?, digits(step)?);
    let positions = 0..steps(first, digits(last)?, step, MAX_OTHERS)? as i128;
    Ok(Value::List(
        positions.map(|i| Value::Decimal(Decimal { digits: first + i * step, scale })).collect(),
    ))
}

/// Each value is the one before it plus the step, so a series of months from the 31st drifts.
fn moments(first: i64, last: i64, step: Interval) -> Result<Value> {
    let length = step.length_in_micros();
    steps(first.into(), last.into(), length, MAX_OTHERS)?;
    let (mut items, mut next, mut pace) = (Vec::new(), first, Pace::default());
    while if length > 0 { next <= last } else { next >= last } {
        if items.len() == MAX_OTHERS {
            return Err(too_long());
        }
        pace.step(0)?;
        items.push(Value::Timestamp(next));
        next = add_interval(next, step)?;
    }
    Ok(Value::List(items))
}
