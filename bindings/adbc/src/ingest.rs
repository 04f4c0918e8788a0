//! Bulk ingestion: an Arrow stream into a table, which may be created for it.

use adbc_core::options::IngestMode;
use arrow::datatypes::Schema;
use siltdb::blocking::{BatchWrite, Connection};
use siltdb::{Result, Type};

use crate::catalog::{current_schema, qualified, quoted};
use crate::results::Reader;

/// The options of a statement that ingests.
pub struct Ingest {
    pub table: Option<String>,
    pub schema: Option<String>,
    pub is_temporary: bool,
    pub mode: IngestMode,
}

impl Default for Ingest {
    fn default() -> Self {
        Self { table: None, schema: None, is_temporary: false, mode: IngestMode::Create }
    }
}

impl Ingest {
    /// Gives the number of rows. If it fails, it has not created or replaced the table either.
    pub fn run(&self, connection: &Connection, table: &str, rows: Reader) -> Result<u64> {
        let schema = match &self.schema {
            _ if self.is_temporary => "pg_temp".into(),
            Some(schema) if !schema.is_empty() => schema.clone(),
            _ => current_schema(connection)?,
        };
        let (name, columns) = (qualified(Some(&schema), table), columns_sql(&rows.schema())?);
        let insert =
            || connection.write_stream(&format!("{schema}.{table}"), BatchWrite::Insert, rows);
        let definition = match self.mode {
            IngestMode::Append => return insert(),
            IngestMode::Create => format!("CREATE TABLE {name} ({columns})"),
            IngestMode::CreateAppend => format!("CREATE TABLE IF NOT EXISTS {name} ({columns})"),
            IngestMode::Replace => {
                format!("DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
            }
        };
        connection.atomically(|| connection.execute_batch(&definition).and_then(|()| insert()))
    }
}

fn columns_sql(schema: &Schema) -> Result<String> {
    let mut columns = Vec::new();
    for field in schema.fields() {
        columns.push(format!(
            "{} {}",
            quoted(field.name()),
            without_enums(Type::from_arrow(field)?)
        ));
    }
    Ok(columns.join(", "))
}

/// An enum's name comes from the stream's metadata. This database need not have it, and it must not
/// become SQL.
fn without_enums(ty: Type) -> Type {
    let inner = |ty: Box<Type>| Box::new(without_enums(*ty));
    match ty {
        Type::Enum { .. } => Type::Text,
        Type::List(element) => Type::List(inner(element)),
        Type::Map(key, value) => Type::Map(inner(key), inner(value)),
        Type::Struct(fields) => {
            Type::Struct(fields.into_iter().map(|(name, ty)| (name, without_enums(ty))).collect())
        }
        other => other,
    }
}
