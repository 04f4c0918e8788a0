//! Distances between vectors. For each of them, smaller is nearer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::Float32Type;

use crate::query::functions::operand::Operand;
use crate::query::functions::overload::{Overload, Param};
use crate::query::functions::scalar::{Batch, Function};
use crate::value::Type;
use crate::{Error, Result};

/// Sums are kept apart in this many lanes, so that the compiler can vectorise them.
const LANES: usize = 8;

pub(super) fn functions() -> Vec<Function> {
    let distance =
        |name, body| Function::new(name, [Overload::batch(&[Param::Any; 2], Type::Double, body)]);
    vec![
        distance("l2_distance", |batch| {
            each_pair(batch, |a, b| sum(a, b, |x, y| (x - y) * (x - y)).sqrt())
        }),
        distance("cosine_distance", |batch| each_pair(batch, cosine)),
        distance("dot_distance", |batch| each_pair(batch, |a, b| 0.0 - dot(a, b))),
    ]
}

fn sum(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    let mut add = |a: &[f32], b: &[f32]| {
        for (lane, (x, y)) in lanes.iter_mut().zip(a.iter().zip(b)) {
            *lane += term((*x).into(), (*y).into());
        }
    };
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    lanes.iter().sum()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    sum(a, b, |x, y| x * y)
}

/// A zero vector has no direction. Its distance is NaN, which sorts last.
fn cosine(a: &[f32], b: &[f32]) -> f64 {
    match (dot(a, a) * dot(b, b)).sqrt() {
        0.0 => f64::NAN,
        norms => 1.0 - (dot(a, b) / norms).clamp(-1.0, 1.0),
    }
}

fn each_pair(batch: &Batch, distance: impl Fn(&[f32], &[f32]) -> f64) -> Result<ArrayRef> {
    let (left, right) = (as_floats(&batch.operands[0])?, as_floats(&batch.operands[1])?);
    let distances = (0..batch.rows).map(|row| match (vector(&left, row)?, vector(&right, row)?) {
        (Some(a), Some(b)) if a.len() == b.len() => Ok(Some(distance(a, b))),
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
    let row = if operand.constant { 0 } else { row };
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
