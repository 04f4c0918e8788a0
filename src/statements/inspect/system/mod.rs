//! The tables of `information_schema`, which show the catalog, and of `silt`, which show the engine.

mod comments;
mod engine;
mod information_schema;
mod objects;
mod structure;

use super::ColumnFinder;
use crate::catalog::name::{ENGINE_SCHEMA, INFORMATION_SCHEMA, QualifiedName};
use crate::error::{Error, Result};
use crate::statements::context::{Context, Provider, table_of};
use crate::value::{Field, Type, Value};

type ValueRows = Vec<Vec<Value>>;

struct SystemTable {
    name: &'static str,
    columns: fn() -> Vec<(&'static str, Type)>,
    /// Makes its rows, each with a value for each of `columns`.
    rows: fn(&Context<'_>, &dyn ColumnFinder) -> Result<ValueRows>,
}

impl SystemTable {
    fn fields(&self) -> Vec<Field> {
        (self.columns)().into_iter().map(|(name, ty)| Field::new(name, ty)).collect()
    }
}

const SCHEMAS: [(&str, &[SystemTable]); 3] = [
    (ENGINE_SCHEMA, engine::TABLES),
    (ENGINE_SCHEMA, structure::TABLES),
    (INFORMATION_SCHEMA, information_schema::TABLES),
];

/// The present rows of the system table called `name`.
pub(crate) fn table(
    cx: &Context<'_>,
    finder: &dyn ColumnFinder,
    name: QualifiedName<'_>,
) -> Result<Provider> {
    let table = find(name)?;
    cx.reader.note_catalog();
    table_of(&table.fields(), &(table.rows)(cx, finder)?)
}

/// A table with the same columns and no rows.
pub(crate) fn empty_table(name: QualifiedName<'_>) -> Result<Provider> {
    table_of(&find(name)?.fields(), &[])
}

fn find(name: QualifiedName<'_>) -> Result<&'static SystemTable> {
    let wanted = name.to_string().to_lowercase();
    let mut known = Vec::new();
    for (schema, tables) in SCHEMAS {
        known.extend(tables.iter().map(|table| (format!("{schema}.{}", table.name), table)));
    }
    let Some((_, table)) = known.iter().find(|(name, _)| *name == wanted) else {
        let names = known.iter().map(|(name, _)| name.as_str());
        return Err(Error::unknown_table(format!("table \"{wanted}\" not found"), &wanted, names));
    };
    Ok(table)
}

fn text(text: impl Into<String>) -> Value {
    Value::Text(text.into())
}

fn number(number: impl TryInto<i64>) -> Value {
    number.try_into().map_or(Value::Null, Value::Integer)
}
