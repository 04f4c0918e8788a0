//! Distances between vectors. For each of them, smaller is nearer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::Float32Type;

use crate::catalog::Metric;
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::operand::Operand;
use crate::functions::overload::{Overload, Param};
use crate::functions::scalar::Function;
use crate::value::Type;

pub(super) fn functions() -> Vec<Function> {
    let distance = |metric: Metric, body| {
        Function::new(metric.function(), [Overload::batch(&[Param::Any; 2], Type::Double, body)])
    };
    vec![
        distance(Metric::L2, |batch| each_pair(batch, Metric::L2)),
        distance(Metric::Cosine, |batch| each_pair(batch, Metric::Cosine)),
        distance(Metric::Dot, |batch| each_pair(batch, Metric::Dot)),
    ]
}

fn each_pair(batch: &Batch, metric: Metric) -> Result<ArrayRef> {
    let (left, right) = (as_floats(&batch.operands[0])?, as_floats(&batch.operands[1])?);
    // A constant is checked once.
    let (first_left, first_right) = (vector(&left, 0)?, vector(&right, 0)?);
    let pair = |row| {
        let a = if left.constant { first_left } else { vector(&left, row)? };
        Result::<_>::Ok((a, if right.constant { first_right } else { vector(&right, row)? }))
    };
    let distances = (0..batch.rows).map(|row| match pair(row)? {
        (Some(a), Some(b)) if a.len() == b.len() => Ok(Some(metric.distance(a, b))),
        (Some(a), Some(b)) => Err(Error::invalid(format!(
            "vectors of {} and {} numbers have no distance",
            a.len(),
            b.len()
        ))),
        _ => Ok(None),
    });
    Ok(Arc::new(distances.collect::<Result<Float64Array>>()?))
}

fn as_floats(operand: &Operand) -> Result<Operand> {
    match operand.ty {
        Type::Vector(_) => Ok(operand.clone()),
        _ => operand.clone().cast(&Type::list(Type::Real)),
    }
}

fn vector(operand: &Operand, row: usize) -> Result<Option<&[f32]>> {
    if operand.array.is_null(row) {
        return Ok(None);
    }
    if let Some(vectors) = operand.array.as_fixed_size_list_opt() {
        let length = vectors.value_length() as usize;
        return Ok(Some(
            &vectors.values().as_primitive::<Float32Type>().values()[row * length..][..length],
        ));
    }
    let lists = operand.array.as_list::<i32>();
    let items = lists.values().as_primitive::<Float32Type>();
    let range = lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
    if range.clone().any(|i| items.is_null(i) || !items.value(i).is_finite()) {
        return Err(Error::invalid("a vector cannot hold NULL, NaN or an infinity"));
    }
    Ok(Some(&items.values()[range]))
}
