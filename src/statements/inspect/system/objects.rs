//! `silt.objects`: the SQL that would create everything in the catalog, in an order in which it can run.

use super::{ValueRows, text};
use crate::catalog::{Catalog, Object, ObjectId, Sequence, Table};
use crate::error::Result;
use crate::statements::context::Context;
use crate::statements::inspect::definitions::{
    column_list, foreign_key_sql, index_sql, sequence_sql, table_sql, view_sql,
};
use crate::statements::stored::dependencies;
use crate::syntax::tree::quote;
use crate::value::{Field, FieldId, Value};

pub(super) fn rows(cx: &Context<'_>) -> Result<ValueRows> {
    let (catalog, mut rows) = (cx.reader.catalog(), ValueRows::new());
    for sequence in catalog.sequences() {
        let mut sql = sequence_sql(sequence);
        if let Some(last) = last_drawn(cx, sequence.id)?.filter(|&last| last != i64::MIN) {
            sql += &format!(" RESTART WITH {}", sequence.after(Some(last)).unwrap_or(last));
        }
        let table = owner(catalog, sequence).map_or(Value::Null, |(table, _)| text(&table.name));
        rows.push(vec![text("sequence"), text(&sequence.name), table, text(sql)]);
    }
    // Foreign keys come once all tables and indexes exist, since they may form a cycle.
    for table in catalog.tables() {
        rows.push(row("table", &table.name, &table.name, table_sql(catalog, table, &[])?));
    }
    for table in catalog.tables() {
        for index in table.indexes.iter().filter(|index| !index.constraint) {
            rows.push(row("index", &index.name, &table.name, index_sql(table, index)?));
        }
    }
    for table in catalog.tables() {
        add_constraints(catalog, table, &mut rows)?;
    }
    for sequence in catalog.sequences() {
        add_ownership(catalog, sequence, &mut rows)?;
    }
    for table in catalog.tables() {
        rows.extend(next_key(cx, table)?);
    }
    for view in dependencies::in_order(catalog) {
        let kind = Object::View(view.clone()).kind();
        rows.push(row(kind, &view.name, &view.name, view_sql(catalog, &view)?));
    }
    Ok(rows)
}

fn row(kind: &str, name: &str, table: &str, sql: String) -> Vec<Value> {
    vec![text(kind), text(name), text(table), text(sql)]
}

fn alter_table(kind: &str, name: &str, table: &Table, action: &str) -> Vec<Value> {
    row(kind, name, &table.name, format!("ALTER TABLE {} {action}", quote(&table.name)))
}

/// The last value that a sequence gave, or the greatest key that a table has held.
fn last_drawn(cx: &Context<'_>, object: ObjectId) -> Result<Option<i64>> {
    cx.connection.instance.database.home.counters.get(object)
}

fn owner<'a>(catalog: &'a Catalog, sequence: &Sequence) -> Option<(&'a Table, FieldId)> {
    let (table, field) = sequence.owner?;
    Some((catalog.table_by_id(table).ok()?, field))
}

/// The table's foreign keys, and `NOT NULL` for its nested fields, which a type cannot say.
fn add_constraints(catalog: &Catalog, table: &Table, rows: &mut ValueRows) -> Result<()> {
    for key in &table.foreign_keys {
        let action = format!("ADD {}", foreign_key_sql(catalog, table, key)?);
        rows.push(alter_table("foreign key", &key.name, table, &action));
    }
    for field in table.columns() {
        for path in not_null_inside(field, &quote(&field.name)) {
            let action = format!("ALTER COLUMN {path} SET NOT NULL");
            rows.push(alter_table("constraint", &field.name, table, &action));
        }
    }
    Ok(())
}

/// The paths of the fields inside `field`, which is at `path`, that are `NOT NULL`.
fn not_null_inside(field: &Field, path: &str) -> Vec<String> {
    let mut found = Vec::new();
    for child in field.ty.children() {
        let path = format!("{path}.{}", quote(&child.name));
        if !child.nullable {
            found.push(path.clone());
        }
        found.extend(not_null_inside(child, &path));
    }
    found
}

/// `OWNED BY`, and `GENERATED ALWAYS`, which a dump can add only after it has inserted the rows.
fn add_ownership(catalog: &Catalog, sequence: &Sequence, rows: &mut ValueRows) -> Result<()> {
    let Some((table, field)) = owner(catalog, sequence) else { return Ok(()) };
    let (name, column) = (quote(&sequence.name), column_list(table, &[field])?);
    let sql = format!("ALTER SEQUENCE {name} OWNED BY {}.{column}", quote(&table.name));
    rows.push(row("constraint", &sequence.name, &table.name, sql));
    if table.defaults.get(&field).is_some_and(|default| default.always) {
        let action = format!(
            "ALTER COLUMN {column} ADD GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME {name})"
        );
        rows.push(alter_table("constraint", &sequence.name, table, &action));
    }
    Ok(())
}

/// Keeps a table that generates its keys from generating one that it once held.
fn next_key(cx: &Context<'_>, table: &Table) -> Result<Option<Vec<Value>>> {
    let generates_keys = !table.schema.has_row_id() && table.schema.lone_integer_key().is_some();
    let last = last_drawn(cx, table.id)?.filter(|&last| generates_keys && last > 0);
    let row =
        |next| alter_table("counter", &table.name, table, &format!("AUTO_INCREMENT = {next}"));
    Ok(last.and_then(|last| last.checked_add(1)).map(row))
}
