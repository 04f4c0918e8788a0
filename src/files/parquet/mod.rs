//! Users' Parquet files.
//!
//! Parquet has no type that holds a SQL interval, so intervals are written as text, and a note on
//! the column says which of its parts to read back as intervals.

pub(super) mod reader;
mod types;
pub(super) mod writer;

use crate::value::Type;

/// Field metadata: for each scalar part of the column in order, `1` if it is an interval.
const INTERVALS_KEY: &str = "silt.intervals";

fn for_each_scalar(ty: &mut Type, visit: &mut impl FnMut(&mut Type)) {
    if ty.is_scalar() {
        visit(ty);
    }
    for child in ty.children_mut() {
        for_each_scalar(&mut child.ty, visit);
    }
}
