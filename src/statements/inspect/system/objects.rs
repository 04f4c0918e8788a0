//! `silt.objects`: the SQL that would create everything in the catalog, in an order in which it can run.

use std::sync::Arc;

use super::{ValueRows, comments, text};
use crate::catalog::{
    Catalog, Function, Object, ObjectId, QualifiedName, Sequence, Table, UserType,
};
use crate::error::Result;
use crate::statements::context::Context;
use crate::statements::inspect::definitions::{
    check_sql, column_list, foreign_key_sql, index_sql, sequence_sql, table_sql, type_sql, view_sql,
};
use crate::statements::inspect::routines::{function_sql, trigger_sql};
use crate::statements::stored::dependencies;
use crate::syntax::tree::{quote, quote_qualified};
use crate::value::text::literal;
use crate::value::{Field, FieldId, Value};

pub(super) fn rows(cx: &Context<'_>) -> Result<ValueRows> {
    let (catalog, mut rows) = (cx.reader.catalog(), ValueRows::new());
    for schema in &catalog.schemas {
        let sql = format!("CREATE SCHEMA {}", quote(schema));
        rows.push(vec![text("schema"), text(schema), Value::Null, text(sql), text(schema)]);
    }
    for sequence in catalog.sequences() {
        let mut sql = sequence_sql(sequence);
        if let Some(last) = last_drawn(cx, sequence.id)?.filter(|&last| last != i64::MIN) {
            sql += &format!(" RESTART WITH {}", sequence.after(Some(last)).unwrap_or(last));
        }
        let table = owner(catalog, sequence).map_or(Value::Null, |(table, _)| text(&table.name));
        rows.push(vec![
            text("sequence"),
            text(&sequence.name),
            table,
            text(sql),
            text(&sequence.namespace),
        ]);
    }
    // An enum needs nothing, and the rules of a domain may cast to one that is younger.
    let (domains, enums): (Vec<_>, Vec<_>) =
        catalog.user_types().partition(|ty| ty.domain.is_some());
    // They may also call a function, whose parameters may be of another domain.
    let mut functions: Vec<_> = catalog.functions.iter().collect();
    for (number, ty) in enums.iter().chain(&domains).enumerate() {
        let later = enums.iter().chain(&domains).skip(number);
        let is_ready = |function: &mut &Function| !later.clone().any(|ty| names_type(function, ty));
        rows.extend(functions.extract_if(.., is_ready).map(function_row));
        let kind = Object::Type(Arc::clone(ty)).kind();
        let sql = type_sql(catalog, ty)?;
        rows.push(vec![text(kind), text(&ty.name), Value::Null, text(sql), text(&ty.namespace)]);
    }
    rows.extend(functions.into_iter().map(function_row));
    let tables = || catalog.tables().filter(|table| table.query.is_none());
    // Foreign keys come once all tables and indexes exist, since they may form a cycle.
    for table in tables() {
        rows.push(row(
            "table",
            &table.name,
            table.qualified_name(),
            table_sql(catalog, table, &[])?,
        ));
    }
    for table in tables() {
        add_indexes(table, &mut rows)?;
    }
    for table in tables() {
        add_constraints(catalog, table, &mut rows)?;
    }
    for ty in domains {
        let Some(domain) = &ty.domain else { continue };
        for check in domain.checks.iter().filter(|check| check.not_valid) {
            let name = quote_qualified(ty.qualified_name());
            let sql = format!("ALTER DOMAIN {name} ADD {} NOT VALID", check_sql(check)?);
            rows.push(row("constraint", &check.name, ty.qualified_name(), sql));
        }
    }
    for sequence in catalog.sequences() {
        add_ownership(catalog, sequence, &mut rows)?;
    }
    for table in catalog.tables() {
        rows.extend(next_key(cx, table)?);
    }
    for view in dependencies::in_order(catalog) {
        let kind = catalog.get(view.id).map_or("view", Object::kind);
        rows.push(row(
            kind,
            &view.name,
            QualifiedName::new(&view.namespace, &view.name),
            view_sql(catalog, &view)?,
        ));
        if let Ok(table) = catalog.table_by_id(view.id) {
            add_indexes(table, &mut rows)?;
        }
    }
    // Triggers come last, so that the rows of a dump set off none.
    for (on, trigger) in dependencies::triggers_in_order(catalog)? {
        rows.push(row("trigger", &trigger.name, on.qualified_name(), trigger_sql(on, trigger)?));
    }
    for comment in comments::all(catalog) {
        let on = QualifiedName::new(comment.schema, comment.object);
        rows.push(row("comment", comment.object, on, comment.sql()));
    }
    for (name, value) in &catalog.settings {
        let sql = format!("ALTER DATABASE SET {name} = {}", literal(&text(value)));
        rows.push(vec![text("setting"), text(name), Value::Null, text(sql), Value::Null]);
    }
    Ok(rows)
}

fn add_indexes(table: &Table, rows: &mut ValueRows) -> Result<()> {
    for index in table.indexes.iter().filter(|index| !index.constraint) {
        rows.push(row("index", &index.name, table.qualified_name(), index_sql(table, index)?));
    }
    Ok(())
}

fn function_row(function: &Function) -> Vec<Value> {
    let Function { name, namespace, .. } = function;
    vec![text("function"), text(name), Value::Null, text(function_sql(function)), text(namespace)]
}

/// Whether `function` may take or give values of `ty`.
fn names_type(function: &Function, ty: &UserType) -> bool {
    let name = format!("{}.{}", quote(&ty.namespace), quote(&ty.name));
    function.parameters.iter().chain(&function.columns).any(|own| own.r#type.contains(&name))
}

fn row(kind: &str, name: &str, table: QualifiedName<'_>, sql: String) -> Vec<Value> {
    vec![
        text(kind),
        text(name),
        text(table.name),
        text(sql),
        table.schema.map_or(Value::Null, text),
    ]
}

fn alter_table(kind: &str, name: &str, table: &Table, action: &str) -> Vec<Value> {
    let table = table.qualified_name();
    row(kind, name, table, format!("ALTER TABLE {} {action}", quote_qualified(table)))
}

/// The last value that a sequence gave, or the greatest key that a table has held.
fn last_drawn(cx: &Context<'_>, object: ObjectId) -> Result<Option<i64>> {
    cx.reader.holding(object).home().counters.get(object)
}

fn owner<'a>(catalog: &'a Catalog, sequence: &Sequence) -> Option<(&'a Table, FieldId)> {
    let (table, field) = sequence.owner?;
    Some((catalog.table_by_id(table).ok()?, field))
}

/// The table's foreign keys, the checks that some rows may break, and `NOT NULL` for its nested
/// fields, which a type cannot say.
fn add_constraints(catalog: &Catalog, table: &Table, rows: &mut ValueRows) -> Result<()> {
    for key in &table.foreign_keys {
        let validity = if key.not_valid { " NOT VALID" } else { "" };
        let action = format!("ADD {}{validity}", foreign_key_sql(catalog, table, key)?);
        rows.push(alter_table("foreign key", &key.name, table, &action));
    }
    for check in table.checks.iter().filter(|check| check.not_valid) {
        let action = format!("ADD {} NOT VALID", check_sql(check)?);
        rows.push(alter_table("constraint", &check.name, table, &action));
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
    let name = QualifiedName::new(&sequence.namespace, &sequence.name);
    let (name, column) = (quote_qualified(name), column_list(table, &[field])?);
    let sql = format!(
        "ALTER SEQUENCE {name} OWNED BY {}.{column}",
        quote_qualified(table.qualified_name())
    );
    rows.push(row("constraint", &sequence.name, table.qualified_name(), sql));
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
