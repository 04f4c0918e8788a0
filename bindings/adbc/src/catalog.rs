//! The database's schemas, tables, columns and constraints, in the nested form of `GetObjects`.

use std::collections::HashMap;
use std::sync::Arc;

use adbc_core::error::Status;
use adbc_core::options::ObjectDepth;
use adbc_core::schemas::{GET_OBJECTS_SCHEMA, GET_TABLE_TYPES_SCHEMA};
use arrow::array::{RecordBatch, StringArray};
use arrow::json::ReaderBuilder;
use siltdb::blocking::Connection;
use siltdb::serde_json::{Value as Json, json};
use siltdb::{Result, Row, params};

use crate::error::error;

/// The name of the only catalog.
pub const DATABASE: &str = "silt";
const TABLE_TYPES: [&str; 4] = ["BASE TABLE", "LOCAL TEMPORARY", "MATERIALIZED VIEW", "VIEW"];

pub fn require(catalog: Option<&str>) -> adbc_core::error::Result<()> {
    match catalog {
        None | Some("" | DATABASE) => Ok(()),
        Some(other) => Err(error(Status::NotFound, format!("catalog \"{other}\" not found"))),
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn qualified(schema: Option<&str>, name: &str) -> String {
    match schema {
        None | Some("") => quoted(name),
        Some(schema) => format!("{}.{}", quoted(schema), quoted(name)),
    }
}

pub fn current_schema(connection: &Connection) -> Result<String> {
    connection.query_row("SELECT current_schema()", &[])?.get(0)
}

pub fn table_types() -> Result<RecordBatch> {
    let names = Arc::new(StringArray::from_iter_values(TABLE_TYPES));
    Ok(RecordBatch::try_new(GET_TABLE_TYPES_SCHEMA.clone(), vec![names])?)
}

/// What `GetObjects` is asked for. Each name is a pattern of `LIKE`.
pub struct Filter<'a> {
    pub depth: ObjectDepth,
    pub catalog: Option<&'a str>,
    pub schema: Option<&'a str>,
    pub table: Option<&'a str>,
    pub table_types: Option<Vec<&'a str>>,
    pub column: Option<&'a str>,
}

/// Descriptions, by the schema and the name of their table.
type ByTable = HashMap<(String, String), Vec<Json>>;

pub fn objects(connection: &Connection, filter: &Filter<'_>) -> Result<RecordBatch> {
    let is_wanted = params![DATABASE, filter.catalog.unwrap_or("%")];
    let mut catalogs = Vec::new();
    if connection.query_row("SELECT ? ILIKE ?", is_wanted)?.get(0)? {
        let schemas = (filter.depth != ObjectDepth::Catalogs).then(|| schemas(connection, filter));
        catalogs
            .push(json!({"catalog_name": DATABASE, "catalog_db_schemas": schemas.transpose()?}));
    }
    let mut decoder = ReaderBuilder::new(GET_OBJECTS_SCHEMA.clone()).build_decoder()?;
    decoder.serialize(&catalogs)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(GET_OBJECTS_SCHEMA.clone())))
}

fn schemas(connection: &Connection, filter: &Filter<'_>) -> Result<Vec<Json>> {
    let tables = (filter.depth != ObjectDepth::Schemas).then(|| tables(connection, filter));
    let mut tables = tables.transpose()?;
    let sql =
        "SELECT schema_name FROM information_schema.schemata WHERE schema_name ILIKE ? ORDER BY 1";
    let describe = |row: Result<Row>| {
        let name: String = row?.get(0)?;
        let own = tables.as_mut().map(|tables| tables.remove(&name).unwrap_or_default());
        Ok(json!({"db_schema_name": name, "db_schema_tables": own}))
    };
    connection.query(sql, params![filter.schema.unwrap_or("%")])?.map(describe).collect()
}

/// The tables of each schema.
fn tables(connection: &Connection, filter: &Filter<'_>) -> Result<HashMap<String, Vec<Json>>> {
    let (mut columns, mut constraints) = match filter.depth {
        ObjectDepth::Tables => (None, None),
        _ => (Some(columns(connection, filter)?), Some(constraints(connection)?)),
    };
    let sql = "SELECT table_schema, table_name, table_type FROM information_schema.tables
               WHERE table_name ILIKE ? ORDER BY 1, 2";
    let mut tables = HashMap::<_, Vec<_>>::new();
    for row in connection.query(sql, params![filter.table.unwrap_or("%")])? {
        let row = row?;
        let (table, kind): ((String, String), String) = ((row.get(0)?, row.get(1)?), row.get(2)?);
        if filter.table_types.as_ref().is_some_and(|wanted| !wanted.contains(&kind.as_str())) {
            continue;
        }
        let own = |all: &mut ByTable| all.remove(&table).unwrap_or_default();
        let description = json!({
            "table_name": table.1,
            "table_type": kind,
            "table_columns": columns.as_mut().map(own),
            "table_constraints": constraints.as_mut().map(own),
        });
        tables.entry(table.0).or_default().push(description);
    }
    Ok(tables)
}

/// Describes each of `rows`, whose first two columns name a table.
fn by_table(
    rows: impl Iterator<Item = Result<Row>>,
    describe: impl Fn(&Row) -> Result<Json>,
) -> Result<ByTable> {
    let mut found = ByTable::new();
    for row in rows {
        let row = row?;
        found.entry((row.get(0)?, row.get(1)?)).or_default().push(describe(&row)?);
    }
    Ok(found)
}

fn columns(connection: &Connection, filter: &Filter<'_>) -> Result<ByTable> {
    let sql = "SELECT table_schema, table_name, json_build_object(
                   'column_name', column_name,
                   'ordinal_position', ordinal_position,
                   'xdbc_type_name', data_type,
                   'xdbc_column_size', coalesce(character_maximum_length, numeric_precision),
                   'xdbc_decimal_digits', numeric_scale,
                   'xdbc_nullable', (is_nullable = 'YES')::INTEGER,
                   'xdbc_is_nullable', is_nullable,
                   'xdbc_column_def', column_default,
                   'xdbc_is_autoincrement', is_identity = 'YES',
                   'xdbc_is_generatedcolumn', is_generated = 'ALWAYS')
               FROM information_schema.columns WHERE column_name ILIKE ? ORDER BY ordinal_position";
    by_table(connection.query(sql, params![filter.column.unwrap_or("%")])?, |row| row.get(2))
}

fn constraints(connection: &Connection) -> Result<ByTable> {
    let sql = "SELECT schema_name, table_name, constraint_name, kind, column_names,
                      parent_schema, parent_table, parent_columns FROM silt.constraints";
    by_table(connection.query(sql, &[])?, |row| {
        let name = |column: &str| row.get::<Option<String>>(column);
        let names = |column: &str| row.get::<Option<Vec<String>>>(column);
        let (schema, table) = (name("parent_schema")?, name("parent_table")?);
        let usage = names("parent_columns")?.into_iter().flatten().map(|column| {
            json!({"fk_catalog": DATABASE, "fk_db_schema": schema, "fk_table": table, "fk_column_name": column})
        });
        Ok(json!({
            "constraint_name": name("constraint_name")?,
            "constraint_type": name("kind")?,
            "constraint_column_names": names("column_names")?,
            "constraint_column_usage": usage.collect::<Vec<_>>(),
        }))
    })
}
