//! The commonest aggregates over all frames of a window at once.
//!
//! A frame differs little from the one before it, so each result is found from the last.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{
    ArrowNativeTypeOp, Decimal128Type, Field, Float64Type, Int64Type, IntervalMonthDayNanoType,
};

use super::sum::{AVG, SUM, Total, Types};
use crate::error::Result;
use crate::functions::key::{Extremum, keys, needs_key};
use crate::functions::operand::type_of;
use crate::interrupt::Pace;
use crate::value::Type;

/// The aggregate called `name` of `values` in each of `frames`, neither end of which ever moves back.
/// `None` if it is not one of those that are known here.
pub(crate) fn aggregate(
    name: &str,
    values: &ArrayRef,
    field: &Field,
    frames: &[Range<usize>],
) -> Result<Option<ArrayRef>> {
    Ok(Some(match name {
        "count" => Arc::new(counts(values, frames)),
        "min" | "max" | "min_by_key" | "max_by_key" => match type_of(field)? {
            Some(ty) if ty.is_scalar() => {
                let order = if needs_key(&ty) { keys(values, &ty)? } else { values.clone() };
                let wanted =
                    if name.starts_with("max") { Extremum::Greatest } else { Extremum::Least };
                take(values, &extremes(&order, wanted, frames)?, None)?
            }
            _ => return Ok(None),
        },
        SUM | AVG => {
            let types = Types::of(name == AVG, field)?;
            match types.total {
                Type::BigInt => sums::<Int64Type>(&types, values, frames)?,
                Type::Double => sums::<Float64Type>(&types, values, frames)?,
                Type::Interval => sums::<IntervalMonthDayNanoType>(&types, values, frames)?,
                _ => sums::<Decimal128Type>(&types, values, frames)?,
            }
        }
        _ => return Ok(None),
    }))
}

fn counts(values: &ArrayRef, frames: &[Range<usize>]) -> Int64Array {
    let Some(nulls) = values.logical_nulls() else {
        return frames.iter().map(|frame| frame.len() as i64).collect::<Vec<_>>().into();
    };
    let mut before = vec![0];
    nulls
        .iter()
        .enumerate()
        .for_each(|(row, is_valid)| before.push(before[row] + i64::from(is_valid)));
    Int64Array::from_iter_values(frames.iter().map(|frame| before[frame.end] - before[frame.start]))
}

/// The position of each frame's least or greatest value.
fn extremes(values: &ArrayRef, wanted: Extremum, frames: &[Range<usize>]) -> Result<UInt64Array> {
    let best_first = SortOptions { descending: wanted == Extremum::Greatest, nulls_first: false };
    let compare = make_comparator(values, values, best_first)?;
    // The rows of the frame that no later one beats. The first of them is the answer.
    let (mut unbeaten, mut end) = (VecDeque::new(), 0);
    let nulls = values.logical_nulls();
    let first = |frame: &Range<usize>| {
        for row in (end..frame.end).filter(|&row| nulls.as_ref().is_none_or(|n| n.is_valid(row))) {
            while unbeaten.pop_back_if(|earlier| compare(row, *earlier).is_lt()).is_some() {}
            unbeaten.push_back(row);
        }
        end = frame.end;
        while unbeaten.pop_front_if(|row| *row < frame.start).is_some() {}
        unbeaten.front().map(|&row| row as u64)
    };
    Ok(frames.iter().map(first).collect())
}

fn sums<T: Total>(types: &Types, values: &ArrayRef, frames: &[Range<usize>]) -> Result<ArrayRef> {
    let (counts, values) = (counts(values, frames), types.widen::<T>(values)?);
    // Subtracting a float again would leave its rounding error in the total.
    let can_subtract = types.total != Type::Double;
    let (mut total, mut summed, mut overflowed) = (T::Native::ZERO, 0..0, false);
    let (mut totals, mut pace) = (Vec::with_capacity(frames.len()), Pace::default());
    for frame in frames {
        if frame.start >= summed.end || (frame.start > summed.start && !can_subtract) {
            (total, summed) = (T::Native::ZERO, frame.start..frame.start);
        }
        let valid = |rows: Range<usize>| rows.filter(|&row| values.is_valid(row));
        let gone = valid(summed.start..frame.start).map(|row| values.value(row).neg_wrapping());
        for value in gone.chain(valid(summed.end..frame.end).map(|row| values.value(row))) {
            let overflow;
            (total, overflow) = T::add(total, value);
            overflowed |= overflow;
        }
        pace.step(frame.end - summed.end)?;
        summed = frame.clone();
        totals.push(total);
    }
    types.check(overflowed)?;
    let nulls = counts.values().iter().map(|&count| count > 0).collect();
    types.finish(&[types.totals::<T>(totals, Some(nulls)), Arc::new(counts)])
}
