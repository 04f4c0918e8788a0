//! The tables of the standard's `information_schema`, which show the catalog.

use super::{SystemTable, ValueRows, number, text};
use crate::catalog::name::{DATABASE, PUBLIC, SCHEMAS, TEMPORARY};
use crate::catalog::{Catalog, DefaultSource, Function, Object, QualifiedName, Table, Trigger};
use crate::error::{ErrorKind, Result};
use crate::statements::context::Context;
use crate::statements::inspect::ColumnFinder;
use crate::statements::inspect::definitions::domain_of;
use crate::statements::inspect::routines::result_sql;
use crate::statements::inspect::show::{self, yes_or_no};
use crate::statements::stored::indexes::column_of;
use crate::statements::stored::view_sql;
use crate::value::Type::{self, BigInt, Text};
use crate::value::{FieldId, Value};

pub(super) const TABLES: &[SystemTable] = &[
    SystemTable {
        name: "schemata",
        columns: || vec![("catalog_name", Text), ("schema_name", Text)],
        rows: |cx, _| Ok(schemata(cx)),
    },
    SystemTable {
        name: "tables",
        columns: || {
            vec![
                ("table_catalog", Text),
                ("table_schema", Text),
                ("table_name", Text),
                ("table_type", Text),
            ]
        },
        rows: |cx, _| tables(cx),
    },
    SystemTable {
        name: "columns",
        columns: || {
            vec![
                ("table_catalog", Text),
                ("table_schema", Text),
                ("table_name", Text),
                ("column_name", Text),
                ("ordinal_position", BigInt),
                ("column_default", Text),
                ("is_nullable", Text),
                ("data_type", Text),
                ("character_maximum_length", BigInt),
                ("numeric_precision", BigInt),
                ("numeric_scale", BigInt),
                ("domain_name", Text),
                ("is_generated", Text),
                ("generation_expression", Text),
                ("is_identity", Text),
                ("identity_generation", Text),
                ("identity_start", BigInt),
                ("identity_increment", BigInt),
                ("identity_minimum", BigInt),
                ("identity_maximum", BigInt),
            ]
        },
        rows: |cx, finder| columns(cx, finder),
    },
    SystemTable {
        name: "domains",
        columns: || {
            vec![
                ("domain_catalog", Text),
                ("domain_schema", Text),
                ("domain_name", Text),
                ("data_type", Text),
                ("domain_default", Text),
            ]
        },
        rows: |cx, _| Ok(domains(cx)),
    },
    SystemTable {
        name: "views",
        columns: || {
            vec![
                ("table_catalog", Text),
                ("table_schema", Text),
                ("table_name", Text),
                ("view_definition", Text),
            ]
        },
        rows: |cx, _| view_definitions(cx),
    },
    SystemTable {
        name: "table_constraints",
        columns: || {
            vec![
                ("table_catalog", Text),
                ("table_schema", Text),
                ("table_name", Text),
                ("constraint_name", Text),
                ("constraint_type", Text),
            ]
        },
        rows: |cx, _| constraints(cx),
    },
    SystemTable {
        name: "key_column_usage",
        columns: || {
            vec![
                ("table_catalog", Text),
                ("table_schema", Text),
                ("table_name", Text),
                ("constraint_name", Text),
                ("column_name", Text),
                ("ordinal_position", BigInt),
            ]
        },
        rows: |cx, _| key_columns(cx),
    },
    SystemTable {
        name: "triggers",
        columns: || {
            vec![
                ("trigger_catalog", Text),
                ("trigger_schema", Text),
                ("trigger_name", Text),
                ("event_manipulation", Text),
                ("event_object_schema", Text),
                ("event_object_table", Text),
                ("action_condition", Text),
                ("action_statement", Text),
                ("action_orientation", Text),
                ("action_timing", Text),
            ]
        },
        rows: |cx, _| Ok(cx.reader.catalog().triggers().map(trigger).collect()),
    },
    SystemTable {
        name: "routines",
        columns: || {
            vec![
                ("routine_catalog", Text),
                ("routine_schema", Text),
                ("routine_name", Text),
                ("routine_type", Text),
                ("data_type", Text),
                ("routine_body", Text),
                ("routine_definition", Text),
            ]
        },
        rows: |cx, _| Ok(cx.reader.catalog().functions.iter().map(routine).collect()),
    },
    SystemTable {
        name: "sequences",
        columns: || {
            vec![
                ("sequence_catalog", Text),
                ("sequence_schema", Text),
                ("sequence_name", Text),
                ("start_value", BigInt),
                ("increment", BigInt),
                ("minimum_value", BigInt),
                ("maximum_value", BigInt),
            ]
        },
        rows: |cx, _| sequences(cx),
    },
];

/// A row of `information_schema` about the object called `name`.
fn about(name: QualifiedName<'_>, rest: impl IntoIterator<Item = Value>) -> Vec<Value> {
    [text(DATABASE), text(name.schema.unwrap_or(PUBLIC)), text(name.name)]
        .into_iter()
        .chain(rest)
        .collect()
}

fn schemata(cx: &Context<'_>) -> ValueRows {
    let created = cx.reader.catalog().schemas.iter().map(String::as_str);
    let names = SCHEMAS.into_iter().chain(created).chain(cx.reader.temporary().map(|_| TEMPORARY));
    names.map(|name| vec![text(DATABASE), text(name)]).collect()
}

fn tables(cx: &Context<'_>) -> Result<ValueRows> {
    let row = |object: &Object| {
        let kind = match object.kind() {
            "table" | "view" if object.namespace() == TEMPORARY => "LOCAL TEMPORARY",
            "table" => "BASE TABLE",
            "view" => "VIEW",
            "materialized view" => "MATERIALIZED VIEW",
            _ => return None,
        };
        Some(about(object.qualified_name(), [text(kind)]))
    };
    Ok(cx.reader.catalog().objects().filter_map(row).collect())
}

fn columns(cx: &Context<'_>, finder: &dyn ColumnFinder) -> Result<ValueRows> {
    let mut rows = ValueRows::new();
    for object in cx.reader.catalog().objects() {
        let columns = match show::columns_of(cx, finder, object) {
            // A view may call a function whose body names something that does not exist yet. That
            // must not hide the columns of all other objects.
            Err(error)
                if matches!(object, Object::View(_)) && error.kind() == ErrorKind::NotFound =>
            {
                continue;
            }
            found => found.map_err(|error| error.context(object))?,
        };
        for (i, (field, default)) in columns.into_iter().enumerate() {
            let sizes = match field.ty {
                Type::Varchar(length) | Type::Char(Some(length)) | Type::NoCase(Some(length)) => {
                    [number(length), Value::Null, Value::Null]
                }
                Type::Decimal { precision, scale } => {
                    [Value::Null, number(precision), number(scale)]
                }
                _ => [Value::Null, Value::Null, Value::Null],
            };
            let default = default.map_or(Value::Null, text);
            let described = [
                text(&field.name),
                number(i + 1),
                default,
                yes_or_no(field.nullable),
                text(field.ty.to_string()),
            ];
            let table = if let Object::Table(table) = object { Some(table) } else { None };
            let domain = table.and_then(|table| domain_of(cx.reader.catalog(), table, &field));
            let sql = table.and_then(|table| table.generated.get(&field.id));
            let origin = [
                domain.map_or(Value::Null, |domain| text(&domain.name)),
                text(if sql.is_some() { "ALWAYS" } else { "NEVER" }),
                sql.map_or(Value::Null, text),
            ];
            let identity = identity(cx.reader.catalog(), table.map(AsRef::as_ref), field.id);
            rows.push(about(
                object.qualified_name(),
                described.into_iter().chain(sizes).chain(origin).chain(identity),
            ));
        }
    }
    Ok(rows)
}

/// Whether a column takes its values from a sequence that it owns, and if so, how.
fn identity(catalog: &Catalog, table: Option<&Table>, column: FieldId) -> [Value; 6] {
    let found = table.and_then(|table| {
        let default = table.defaults.get(&column)?;
        let DefaultSource::Sequence(id) = default.source else { return None };
        let Object::Sequence(sequence) = catalog.get(id)? else { return None };
        (sequence.owner == Some((table.id, column))).then_some((default.always, sequence))
    });
    let Some((always, sequence)) = found else {
        return [text("NO"), Value::Null, Value::Null, Value::Null, Value::Null, Value::Null];
    };
    let [start, increment, min, max] =
        [sequence.start, sequence.increment, sequence.min, sequence.max].map(Value::Integer);
    [text("YES"), text(if always { "ALWAYS" } else { "BY DEFAULT" }), start, increment, min, max]
}

fn domains(cx: &Context<'_>) -> ValueRows {
    let rows = cx.reader.catalog().user_types().filter_map(|ty| {
        let default = ty.domain.as_ref()?.default.as_ref().map_or(Value::Null, text);
        Some(about(ty.qualified_name(), [text(ty.ty.to_string()), default]))
    });
    rows.collect()
}

fn view_definitions(cx: &Context<'_>) -> Result<ValueRows> {
    let catalog = cx.reader.catalog();
    catalog
        .views()
        .map(|view| {
            Ok(about(
                QualifiedName::new(&view.namespace, &view.name),
                [text(view_sql::query_sql(catalog, view)?)],
            ))
        })
        .collect()
}

/// The name, kind and columns of each constraint. A check's columns are left out.
fn constraints_of(table: &Table) -> impl Iterator<Item = (&str, &'static str, Vec<FieldId>)> {
    let key = (!table.schema.has_row_id())
        .then(|| (table.key_name.as_str(), "PRIMARY KEY", table.schema.key_ids()));
    let unique = table
        .indexes
        .iter()
        .filter(|index| index.constraint)
        .map(|index| (index.name.as_str(), "UNIQUE", index.fields.clone()));
    let foreign =
        table.foreign_keys.iter().map(|key| (key.name.as_str(), "FOREIGN KEY", key.fields.clone()));
    key.into_iter()
        .chain(unique)
        .chain(foreign)
        .chain(table.checks.iter().map(|check| (check.name.as_str(), "CHECK", Vec::new())))
}

fn constraints(cx: &Context<'_>) -> Result<ValueRows> {
    let tables = cx.reader.catalog().tables();
    Ok(tables
        .flat_map(|table| {
            constraints_of(table)
                .map(|(name, kind, _)| about(table.qualified_name(), [text(name), text(kind)]))
        })
        .collect())
}

fn key_columns(cx: &Context<'_>) -> Result<ValueRows> {
    let mut rows = ValueRows::new();
    for table in cx.reader.catalog().tables() {
        for (name, _, ids) in constraints_of(table) {
            let fields = table.fields(&ids)?.into_iter().enumerate();
            rows.extend(fields.map(|(i, field)| {
                let column = column_of(table, field.id).unwrap_or(&field);
                about(table.qualified_name(), [text(name), text(&column.name), number(i + 1)])
            }));
        }
    }
    Ok(rows)
}

fn sequences(cx: &Context<'_>) -> Result<ValueRows> {
    Ok(cx
        .reader
        .catalog()
        .sequences()
        .map(|s| {
            about(
                QualifiedName::new(&s.namespace, &s.name),
                [s.start, s.increment, s.min, s.max].map(Value::Integer),
            )
        })
        .collect())
}

fn trigger((on, trigger): (&Object, &Trigger)) -> Vec<Value> {
    let described = [
        text(trigger.event().as_str_name()),
        text(on.namespace()),
        text(on.name()),
        trigger.condition.as_ref().map_or(Value::Null, text),
        text(trigger.body.join("; ")),
        text("ROW"),
        text(trigger.timing().as_str_name().replace('_', " ")),
    ];
    about(QualifiedName::new(on.namespace(), &trigger.name), described)
}

fn routine(function: &Function) -> Vec<Value> {
    let described =
        [text("FUNCTION"), text(result_sql(function)), text("SQL"), text(&function.body)];
    about(function.qualified_name(), described)
}
