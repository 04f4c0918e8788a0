//! `.dump`: one snapshot of the database, as SQL that loads in one transaction.

use siltdb::{Column, Value};

use super::schema::{self, Object};
use crate::shell::failure::Result;
use crate::shell::session::Session;
use crate::shell::sql::{quote_name, quote_text};

/// An `INSERT` ends after this many rows or bytes.
const STATEMENT_ROWS: usize = 500;
const STATEMENT_BYTES: usize = 1 << 20;

const NO_DATA: &str = " WITH NO DATA";

const GENERATED: &str = "SELECT table_schema, table_name, column_name \
    FROM information_schema.columns WHERE is_generated = 'ALWAYS'";

pub fn write(session: &mut Session, patterns: &[&str]) -> Result<()> {
    if session.in_transaction() {
        return write_snapshot(session, patterns);
    }
    session.connection().execute("BEGIN READ ONLY", &[])?;
    let written = write_snapshot(session, patterns);
    session.connection().execute("ROLLBACK", &[])?;
    written
}

/// A dump that fails midway lacks its `COMMIT`, so loading it stores nothing.
fn write_snapshot(session: &mut Session, patterns: &[&str]) -> Result<()> {
    let mut objects = schema::named_objects(session, patterns)?;
    objects.retain(|object| object.schema != "pg_temp");
    let generated = session.fetch(GENERATED)?;
    let append_only = session.fetch("SELECT schema_name, view_name FROM silt.view_logs")?;
    let settings: Vec<_> = objects.extract_if(.., |object| object.kind == "setting").collect();
    session.output.line("BEGIN;")?;
    let mut refreshed = Vec::new();
    for object in objects {
        let is_append_only =
            append_only.contains(&vec![object.schema.clone(), object.name.clone()]);
        let is_computed = object.kind == "materialized view"
            && !(is_append_only || object.sql.ends_with(NO_DATA));
        if is_computed {
            refreshed.push(object.full_name(quote_name));
        }
        session.output.line(&format!(
            "{}{};",
            object.sql,
            if is_computed { NO_DATA } else { "" }
        ))?;
        match object.kind.as_str() {
            "table" => write_rows(session, &object, &object.full_name(quote_name), &generated)?,
            "materialized view" if is_append_only => {
                write_view_rows(session, &object)?;
            }
            _ => {}
        }
    }
    session.output.line("COMMIT;")?;
    // Views are filled after the commit, so that one whose query fails does not undo the load.
    refreshed
        .iter()
        .try_for_each(|view| session.output.line(&format!("REFRESH MATERIALIZED VIEW {view};")))?;
    // These take effect at once, and must not change how the rest loads.
    settings.iter().try_for_each(|setting| session.output.line(&format!("{};", setting.sql)))
}

/// The rows of an append-only view reach it through a table, since it cannot be written.
fn write_view_rows(session: &mut Session, view: &Object) -> Result<()> {
    let (taken, mut table) = (schema::objects(session, &[])?, String::from("view_rows"));
    while taken.iter().any(|object| schema::same_name(&object.name, &table)) {
        table.push('_');
    }
    let name = view.full_name(quote_name);
    session.output.line(&format!("CREATE TABLE {table} AS SELECT * FROM {name} LIMIT 0;"))?;
    write_rows(session, view, &table, &[])?;
    let give = format!("ALTER MATERIALIZED VIEW {name} SET (initial_rows = '{table}');");
    session.output.line(&give)?;
    session.output.line(&format!("DROP TABLE {table};"))
}

/// Writes the rows of `object` as `INSERT`s into `table`. `generated` has the schema, the table and
/// the name of each column that takes no value.
fn write_rows(
    session: &mut Session,
    object: &Object,
    table: &str,
    generated: &[Vec<String>],
) -> Result<()> {
    // A bare name could mean a temporary table, or one along the search path.
    let source = format!("{}.{}", quote_name(&object.schema), quote_name(&object.name));
    let (mut statement, mut rows) = (String::new(), 0);
    let found = session.connection().query(&format!("SELECT * FROM {source}"), &[])?;
    let is_generated = |column: &Column| {
        generated.iter().any(|other| *other == [&*object.schema, &*object.name, column.name()])
    };
    let are_generated: Vec<bool> = found.columns().iter().map(is_generated).collect();
    for row in found {
        session.watch.check()?;
        let cell = |(value, is_generated): (_, &bool)| {
            if *is_generated { "DEFAULT".into() } else { literal(value) }
        };
        let values: Vec<_> = row?.values().iter().zip(&are_generated).map(cell).collect();
        match rows {
            0 => statement = format!("INSERT INTO {table} VALUES"),
            _ => statement.push(','),
        }
        statement.extend(["\n  (", &values.join(", "), ")"]);
        rows += 1;
        if rows == STATEMENT_ROWS || statement.len() > STATEMENT_BYTES {
            session.output.line(&format!("{statement};"))?;
            rows = 0;
        }
    }
    if rows > 0 { session.output.line(&format!("{statement};")) } else { Ok(()) }
}

/// A quoted literal takes its column's type, and every value reads back from its text. Floats are
/// quoted too: bare, they would pass through a decimal, which has no -0 or NaN.
fn literal(value: &Value) -> String {
    match value {
        Value::Null | Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) => {
            value.to_string()
        }
        _ => quote_text(&value.to_string()),
    }
}
