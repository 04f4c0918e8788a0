//! Matching a file's columns to a table's. A column's *place* is its position in the file.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};

use crate::error::{Error, Result};
use crate::value::{Field, same_name};

/// The fields to produce, each with its place in the file. A field with no place is null.
pub(super) type Projection = Arc<[(Option<usize>, Field)]>;

pub(super) struct Batch {
    pub rows: usize,
    pub columns: Vec<ArrayRef>,
}

impl Batch {
    /// `column` gives the values at a place in the file.
    pub fn build(
        rows: usize,
        wanted: &Projection,
        column: impl Fn(usize, &Field) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let columns = wanted.iter().map(|(place, field)| match place {
            Some(place) => column(*place, field),
            None => Ok(new_null_array(&field.ty.to_arrow(), rows)),
        });
        Ok(Self { rows, columns: columns.collect::<Result<_>>()? })
    }
}

/// The place among `names` of each of the table's columns. Empty names are passed over.
pub(super) fn match_names(names: &[String], table: &[Field]) -> Result<Vec<Option<usize>>> {
    let mut places = vec![None; table.len()];
    for (place, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let index = column_named(name, table).ok_or_else(|| unknown_column(name, table))?;
        if places[index].replace(place).is_some() {
            return Err(Error::invalid(format!("column \"{name}\" appears twice")));
        }
    }
    Ok(places)
}

pub(super) fn column_named(name: &str, table: &[Field]) -> Option<usize> {
    let exact = table.iter().position(|field| same_name(&field.name, name));
    exact.or_else(|| table.iter().position(|field| same_name(field.name.trim(), name.trim())))
}

pub(super) fn unknown_column(name: &str, table: &[Field]) -> Error {
    let known = table.iter().map(|field| field.name.as_str());
    Error::unknown_column(format!("the table has no column \"{name}\""), name, known)
}

/// Names for a table made from a file: an empty one gets its position, a repeated one a suffix.
pub(super) fn distinct_names(names: &[String]) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let distinct = names.iter().enumerate().map(|(place, name)| {
        let stem = if name.is_empty() { format!("column{}", place + 1) } else { name.clone() };
        let mut name = stem.clone();
        for suffix in 2.. {
            if taken.insert(name.to_lowercase()) {
                break;
            }
            name = format!("{stem}_{suffix}");
        }
        name
    });
    distinct.collect()
}
