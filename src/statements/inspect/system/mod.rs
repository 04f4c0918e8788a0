//! The tables of `information_schema`, which show the catalog, and of `silt`, which show the engine.

mod engine;

use super::definitions;
use super::show::{self, yes_or_no};
use crate::catalog::{Object, Table};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::scope::{Provider, table_of};
use crate::statements::views;
use crate::value::{Field, FieldId, Type, Value};

type Rows = Vec<Vec<Value>>;
type Source = fn(&Context<'_>) -> Result<Rows>;

/// Each with its columns, which are text unless they end in `#` (an integer), `?` (a boolean)
/// or `@` (a time).
const TABLES: [(&str, &str, Source); 15] = [
    (
        "silt.layers",
        "table_name kind generation# path rows# dead_rows# bytes# shard",
        engine::layers,
    ),
    ("silt.shards", "shard table_name shard_values version# is_writer? epoch#", engine::shards),
    (
        "silt.indexes",
        "index_name table_name kind columns is_unique? files# files_indexed# indexed_through# files_outdated#",
        engine::indexes,
    ),
    (
        "silt.view_logs",
        "view_name rows# segments# bytes# objects# unflushed_rows# frontier@",
        engine::view_logs,
    ),
    ("silt.snapshots", "name version# created_at@", engine::snapshots),
    ("silt.settings", "name value", engine::settings),
    ("silt.metrics", "name value#", engine::metrics),
    ("silt.objects", "kind name table_name sql", definitions::objects),
    ("information_schema.schemata", "catalog_name schema_name", schemata),
    ("information_schema.tables", "table_catalog table_schema table_name table_type", tables),
    (
        "information_schema.columns",
        "table_catalog table_schema table_name column_name ordinal_position# column_default is_nullable data_type \
         character_maximum_length# numeric_precision# numeric_scale#",
        columns,
    ),
    (
        "information_schema.views",
        "table_catalog table_schema table_name view_definition",
        view_definitions,
    ),
    (
        "information_schema.table_constraints",
        "table_catalog table_schema table_name constraint_name constraint_type",
        constraints,
    ),
    (
        "information_schema.key_column_usage",
        "table_catalog table_schema table_name constraint_name column_name ordinal_position#",
        key_columns,
    ),
    (
        "information_schema.sequences",
        "sequence_catalog sequence_schema sequence_name start_value# increment# minimum_value# maximum_value#",
        sequences,
    ),
];

pub(crate) fn table(cx: &Context<'_>, schema: &str, name: &str) -> Result<Provider> {
    let name = format!("{schema}.{name}");
    let Some((_, columns, rows)) = TABLES.iter().find(|(known, ..)| *known == name) else {
        return Err(Error::unknown_name(
            format!("table \"{name}\" not found"),
            &name,
            TABLES.iter().map(|(known, ..)| *known),
        ));
    };
    let column = |spec: &str| match spec.split_at(spec.len() - 1) {
        (name, "#") => Field::new(name, Type::BigInt),
        (name, "@") => Field::new(name, Type::TimestampTz),
        (name, "?") => Field::new(name, Type::Boolean),
        _ => Field::new(spec, Type::Text),
    };
    table_of(&columns.split(' ').map(column).collect::<Vec<_>>(), &rows(cx)?)
}

fn text(text: impl Into<String>) -> Value {
    Value::Text(text.into())
}

fn number(number: impl TryInto<i64>) -> Value {
    number.try_into().map_or(Value::Null, Value::Integer)
}

/// A row of `information_schema` about the object called `name`.
fn about(name: &str, rest: impl IntoIterator<Item = Value>) -> Vec<Value> {
    [text("silt"), text("public"), text(name)].into_iter().chain(rest).collect()
}

fn schemata(_: &Context<'_>) -> Result<Rows> {
    Ok(["information_schema", "public", "silt"]
        .into_iter()
        .map(|name| vec![text("silt"), text(name)])
        .collect())
}

fn tables(cx: &Context<'_>) -> Result<Rows> {
    let row = |object: &Object| match object {
        Object::Table(table) => Some(about(&table.name, [text("BASE TABLE")])),
        Object::View(view) if view.log.is_some() => {
            Some(about(&view.name, [text("MATERIALIZED VIEW")]))
        }
        Object::View(view) => Some(about(&view.name, [text("VIEW")])),
        Object::Sequence(_) => None,
    };
    Ok(cx.reader.catalog().objects().filter_map(row).collect())
}

fn columns(cx: &Context<'_>) -> Result<Rows> {
    let mut rows = Rows::new();
    for object in cx.reader.catalog().objects() {
        let columns = show::columns_of(cx, object).map_err(|error| error.context(object))?;
        for (i, (field, default)) in columns.into_iter().enumerate() {
            let sizes = match field.ty {
                Type::Varchar(length) | Type::Char(Some(length)) => {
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
            rows.push(about(object.name(), described.into_iter().chain(sizes)));
        }
    }
    Ok(rows)
}

fn view_definitions(cx: &Context<'_>) -> Result<Rows> {
    let catalog = cx.reader.catalog();
    catalog
        .views()
        .map(|view| Ok(about(&view.name, [text(views::definition(catalog, view)?)])))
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

fn constraints(cx: &Context<'_>) -> Result<Rows> {
    let tables = cx.reader.catalog().tables();
    Ok(tables
        .flat_map(|table| {
            constraints_of(table)
                .map(|(name, kind, _)| about(&table.name, [text(name), text(kind)]))
        })
        .collect())
}

fn key_columns(cx: &Context<'_>) -> Result<Rows> {
    let mut rows = Rows::new();
    for table in cx.reader.catalog().tables() {
        for (name, _, ids) in constraints_of(table) {
            let fields = table.fields(&ids)?.into_iter().enumerate();
            rows.extend(fields.map(|(i, field)| {
                about(&table.name, [text(name), text(field.name), number(i + 1)])
            }));
        }
    }
    Ok(rows)
}

fn sequences(cx: &Context<'_>) -> Result<Rows> {
    Ok(cx
        .reader
        .catalog()
        .sequences()
        .map(|s| about(&s.name, [s.start, s.increment, s.min, s.max].map(Value::Integer)))
        .collect())
}
