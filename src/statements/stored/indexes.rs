//! The definition of an ordered index as SQL, from its fields.

use crate::catalog::{Index, Table};
use crate::error::Result;
use crate::syntax::tree::quote;
use crate::value::{Field, FieldId};

/// The SQL of a hidden field ends in this if the field holds its text in lower case.
pub(crate) const NOCASE: &str = " COLLATE NOCASE";

/// For each of `ids`, the name of its column, or the expression of its hidden field.
pub(crate) fn parts_sql(table: &Table, ids: &[FieldId]) -> Result<Vec<String>> {
    let part = |field: &Field| match table.generated.get(&field.id) {
        Some(sql) if table.schema.is_hidden(field.id) => sql.clone(),
        _ => quote(&field.name),
    };
    Ok(table.fields(ids)?.iter().map(part).collect())
}

pub(crate) fn condition_sql<'a>(table: &'a Table, index: &Index) -> Option<&'a String> {
    table.generated.get(&index.condition()?)
}

/// The column that a field of an index stands for: the field itself, or the column whose text it
/// holds without case. An expression has none.
pub(crate) fn column_of(table: &Table, id: FieldId) -> Option<&Field> {
    let folds = |column: &Field| table.generated.get(&id) == Some(&(quote(&column.name) + NOCASE));
    table
        .columns()
        .iter()
        .find(|column| column.id == id || table.schema.is_hidden(id) && folds(column))
}
