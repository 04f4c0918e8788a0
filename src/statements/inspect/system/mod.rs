//! The tables of `information_schema`, which show the catalog, and of `silt`, which show the engine.

mod engine;
mod information_schema;

use super::ColumnFinder;
use crate::catalog::name::{ENGINE_SCHEMA, INFORMATION_SCHEMA, QualifiedName};
use crate::error::{Error, Result};
use crate::statements::context::{Context, Provider, table_of};
use crate::value::{Field, Type, Value};

type ValueRows = Vec<Vec<Value>>;

struct SystemTable {
    name: &'static str,
    columns: &'static [(&'static str, Type)],
    /// Makes its rows, each with a value for each of `columns`.
    rows: fn(&Context<'_>, &dyn ColumnFinder) -> Result<ValueRows>,
}

const SCHEMAS: [(&str, &[SystemTable]); 2] =
    [(ENGINE_SCHEMA, engine::TABLES), (INFORMATION_SCHEMA, information_schema::TABLES)];

/// The present rows of the system table called `name`.
pub(crate) fn table(
    cx: &Context<'_>,
    finder: &dyn ColumnFinder,
    name: QualifiedName<'_>,
) -> Result<Provider> {
    let wanted = name.to_string().to_lowercase();
    let mut known = Vec::new();
    for (schema, tables) in SCHEMAS {
        known.extend(tables.iter().map(|table| (format!("{schema}.{}", table.name), table)));
    }
    let Some((_, table)) = known.iter().find(|(name, _)| *name == wanted) else {
        let names = known.iter().map(|(name, _)| name.as_str());
        return Err(Error::unknown_table(format!("table \"{wanted}\" not found"), &wanted, names));
    };
    let columns: Vec<_> =
        table.columns.iter().map(|(name, ty)| Field::new(*name, ty.clone())).collect();
    table_of(&columns, &(table.rows)(cx, finder)?)
}

fn text(text: impl Into<String>) -> Value {
    Value::Text(text.into())
}

fn number(number: impl TryInto<i64>) -> Value {
    number.try_into().map_or(Value::Null, Value::Integer)
}
