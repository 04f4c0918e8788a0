//! Constraints, indexes and enums taken apart, for programs that reflect a schema.

use super::{SystemTable, ValueRows, text};
use crate::catalog::{Action, Catalog, Index, Table};
use crate::error::Result;
use crate::statements::inspect::definitions::search_options;
use crate::statements::stored::editions;
use crate::statements::stored::indexes::{column_of, condition_sql, parts_sql};
use crate::value::Type::{self, Boolean, Text};
use crate::value::{FieldId, Value};

pub(super) const TABLES: &[SystemTable] = &[
    SystemTable {
        name: "constraints",
        columns: || {
            vec![
                ("schema_name", Text),
                ("table_name", Text),
                ("constraint_name", Text),
                ("kind", Text),
                ("column_names", Type::list(Text)),
                ("condition", Text),
                ("nulls_not_distinct", Boolean),
                ("parent_schema", Text),
                ("parent_table", Text),
                ("parent_columns", Type::list(Text)),
                ("on_delete", Text),
                ("on_update", Text),
                ("match_full", Boolean),
                ("is_deferrable", Boolean),
                ("is_deferred", Boolean),
            ]
        },
        rows: |cx, _| constraints(cx.reader.catalog()),
    },
    SystemTable {
        name: "index_definitions",
        columns: || {
            vec![
                ("schema_name", Text),
                ("table_name", Text),
                ("index_name", Text),
                ("kind", Text),
                ("is_unique", Boolean),
                ("column_names", Type::list(Text)),
                ("expressions", Type::list(Text)),
                ("included", Type::list(Text)),
                ("condition", Text),
                ("nulls_not_distinct", Boolean),
                ("options", Type::list(Text)),
            ]
        },
        rows: |cx, _| indexes(cx.reader.catalog()),
    },
    SystemTable {
        name: "enums",
        columns: || {
            vec![
                ("schema_name", Text),
                ("type_name", Text),
                ("type_sql", Text),
                ("labels", Type::list(Text)),
            ]
        },
        rows: |cx, _| Ok(enums(cx.reader.catalog())),
    },
];

const CONSTRAINT_COLUMNS: usize = 15;

fn texts(items: impl IntoIterator<Item = impl Into<String>>) -> Value {
    Value::List(items.into_iter().map(text).collect())
}

/// The name of each of the fields' columns, or null for an expression.
fn column_names(table: &Table, ids: &[FieldId]) -> Value {
    let name = |id: &FieldId| column_of(table, *id).map_or(Value::Null, |field| text(&field.name));
    Value::List(ids.iter().map(name).collect())
}

fn constraints(catalog: &Catalog) -> Result<ValueRows> {
    let mut rows = ValueRows::new();
    for table in catalog.tables() {
        let mut add = |name: &str, kind: &str, ids: &[FieldId], details: Vec<Value>| {
            let mut row = [&table.namespace, &table.name, name, kind].map(text).to_vec();
            row.push(column_names(table, ids));
            row.extend(details);
            row.resize(CONSTRAINT_COLUMNS, Value::Null);
            rows.push(row);
        };
        if !table.schema.has_row_id() {
            add(&table.key_name, "PRIMARY KEY", &table.schema.key_ids(), Vec::new());
        }
        for check in &table.checks {
            let condition = editions::expression_sql(&check.sql, check.edition())?;
            add(&check.name, "CHECK", &[], vec![text(condition)]);
        }
        for index in table.indexes.iter().filter(|index| index.constraint) {
            let details = vec![Value::Null, Value::Boolean(index.nulls_are_equal)];
            add(&index.name, "UNIQUE", &index.fields, details);
        }
        for key in &table.foreign_keys {
            let parent = catalog.table_by_id(key.parent)?;
            let mut details =
                vec![Value::Null, Value::Null, text(&parent.namespace), text(&parent.name)];
            details.push(column_names(parent, &key.parent_fields));
            details.extend([key.on_delete, key.on_update].map(action_sql));
            details.extend([key.match_full, key.deferrable, key.deferred].map(Value::Boolean));
            add(&key.name, "FOREIGN KEY", &key.fields, details);
        }
    }
    Ok(rows)
}

fn action_sql(action: Action) -> Value {
    match action {
        Action::None => text("NO ACTION"),
        other => text(other.as_str_name().replace('_', " ")),
    }
}

/// The indexes that `CREATE INDEX` has made.
fn indexes(catalog: &Catalog) -> Result<ValueRows> {
    let row = |table: &Table, index: &Index| {
        Ok(vec![
            text(&table.namespace),
            text(&table.name),
            text(&index.name),
            text(index.kind()),
            Value::Boolean(index.unique),
            column_names(table, index.parts()),
            texts(parts_sql(table, index.parts())?),
            column_names(table, &index.included),
            condition_sql(table, index).map_or(Value::Null, text),
            Value::Boolean(index.nulls_are_equal),
            texts(index.search.as_ref().map(search_options).unwrap_or_default()),
        ])
    };
    let all = catalog.tables().flat_map(|table| table.indexes.iter().map(move |i| (table, i)));
    all.filter(|(_, index)| !index.constraint).map(|(table, index)| row(table, index)).collect()
}

fn enums(catalog: &Catalog) -> ValueRows {
    let rows = catalog.user_types().filter_map(|ty| match (&ty.ty, &ty.domain) {
        (Type::Enum(definition), None) => Some(vec![
            text(&ty.namespace),
            text(&ty.name),
            text(&definition.name),
            texts(&definition.labels),
        ]),
        _ => None,
    });
    rows.collect()
}
