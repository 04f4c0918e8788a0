//! `SHOW` and `DESCRIBE`.

use sqlparser::ast::ObjectName;

use super::ColumnFinder;
use super::definitions::{default_of, sequence_sql, table_sql, type_sql, view_sql};
use crate::catalog::Object;
use crate::error::Result;
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::syntax::names::{at_name, qualify};
use crate::value::{Field, Type, Value};

pub(crate) fn text_columns(names: &[&str]) -> Vec<Field> {
    names.iter().map(|name| Field::new(*name, Type::Text)).collect()
}

pub(crate) fn yes_or_no(holds: bool) -> Value {
    Value::Text(if holds { "YES" } else { "NO" }.into())
}

pub(crate) fn setting(cx: &Context<'_>, name: &str) -> Result<Output> {
    Ok(Output::rows(text_columns(&[name]), vec![vec![Value::Text(cx.settings().get(name)?)]]))
}

pub(crate) fn tables(cx: &Context<'_>) -> Output {
    cx.reader.note_catalog();
    let relations = cx
        .reader
        .catalog()
        .objects()
        .filter(|object| matches!(object, Object::Table(_) | Object::View(_)));
    let mut names: Vec<_> = relations.map(|object| object.qualified_name().to_string()).collect();
    names.sort_unstable();
    Output::rows(
        text_columns(&["name"]),
        names.into_iter().map(|name| vec![Value::Text(name)]).collect(),
    )
}

fn object<'a>(cx: &'a Context<'_>, name: &ObjectName) -> Result<&'a Object> {
    cx.reader.note_catalog();
    cx.reader.catalog().require("table", qualify(name)?).map_err(at_name(name))
}

/// The columns of a table or a view, each with its default as SQL.
pub(crate) fn columns_of(
    cx: &Context<'_>,
    finder: &dyn ColumnFinder,
    object: &Object,
) -> Result<Vec<(Field, Option<String>)>> {
    Ok(match object {
        Object::Table(table) => table
            .columns()
            .iter()
            .map(|field| (field.clone(), default_of(cx.reader.catalog(), table, field)))
            .collect(),
        Object::View(view) if let Some(log) = &view.log => {
            log.fields.iter().map(|field| (field.clone(), None)).collect()
        }
        Object::View(view) => {
            finder.view_columns(view)?.into_iter().map(|field| (field, None)).collect()
        }
        Object::Sequence(_) | Object::Type(_) => Vec::new(),
    })
}

pub(crate) fn describe(
    cx: &Context<'_>,
    finder: &dyn ColumnFinder,
    name: &ObjectName,
) -> Result<Output> {
    let (described, key) = match object(cx, name) {
        Ok(object @ Object::Table(table)) => {
            (columns_of(cx, finder, object)?, table.schema.key_ids())
        }
        Ok(object) => (columns_of(cx, finder, object)?, Vec::new()),
        Err(missing) => {
            let fields = finder.file_columns(qualify(name)?.name)?.ok_or(missing)?;
            (fields.into_iter().map(|field| (field, None)).collect(), Vec::new())
        }
    };
    let row = |(field, default): (Field, Option<String>)| {
        let (name, ty) = (Value::Text(field.name), Value::Text(field.ty.to_string()));
        vec![
            name,
            ty,
            yes_or_no(field.nullable),
            yes_or_no(key.contains(&field.id)),
            default.map_or(Value::Null, Value::Text),
        ]
    };
    let columns =
        text_columns(&["column_name", "data_type", "is_nullable", "is_key", "column_default"]);
    Ok(Output::rows(columns, described.into_iter().map(row).collect()))
}

pub(crate) fn create(cx: &Context<'_>, name: &ObjectName) -> Result<Output> {
    let (object, catalog) = (object(cx, name)?, cx.reader.catalog());
    let sql = match object {
        Object::Table(table) if let Some(view) = table.view() => view_sql(catalog, &view)?,
        Object::Table(table) => table_sql(catalog, table, &table.foreign_keys)?,
        Object::View(view) => view_sql(catalog, view)?,
        Object::Sequence(sequence) => sequence_sql(sequence),
        Object::Type(ty) => type_sql(catalog, ty)?,
    };
    Ok(Output::rows(
        text_columns(&["name", "sql"]),
        vec![vec![Value::Text(object.name().into()), Value::Text(sql)]],
    ))
}
