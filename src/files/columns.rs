//! Matching a file's columns to a table's. A column's *place* is its position in the file.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::Options;
use crate::error::{Error, Result};
use crate::value::{Field, Value, array, same_name};

/// The fields to produce, each with where its values come from.
pub(super) type Projection = Arc<[(Origin, Field)]>;

#[derive(Clone)]
pub(super) enum Origin {
    Place(usize),
    /// One value for the whole file: that of a folder's name, or else null.
    Constant(Value),
}

impl Origin {
    pub fn place(&self) -> Option<usize> {
        match self {
            Self::Place(place) => Some(*place),
            Self::Constant(_) => None,
        }
    }
}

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
        let columns = wanted.iter().map(|(origin, field)| match origin {
            Origin::Place(place) => column(*place, field),
            Origin::Constant(value) => array::repeat(&field.ty, value, rows),
        });
        Ok(Self { rows, columns: columns.collect::<Result<_>>()? })
    }
}

/// The place among `names` of each of the table's columns. Empty names are passed over.
pub(super) fn match_names(
    names: &[String],
    table: &[Field],
    options: &Options,
) -> Result<Vec<Option<usize>>> {
    let mut places = vec![None; table.len()];
    let names_any = names.iter().any(|name| column_named(name, table).is_some());
    for (place, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let index = match column_named(name, table) {
            Some(index) => index,
            None if names_any && options.ignore_extra_columns => continue,
            None if names_any => return Err(unknown_column(name, table)),
            None => {
                return Err(Error::invalid(format!(
                    "the table has no column \"{name}\", nor any other of the file's; \
                     to go by position, use INSERT INTO … SELECT * FROM the file"
                )));
            }
        };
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
    let problem =
        format!("the table has no column \"{name}\" (IGNORE_EXTRA_COLUMNS leaves it out)");
    Error::unknown_column(problem, name, known)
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
