//! The query of a view as it must be written today, for `SHOW CREATE` and dumps.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, SelectItem};

use super::editions;
use super::renames::{Renaming, WholeValues, as_it_was, remove_qualifiers};
use super::row_query::plain_select;
use crate::catalog::{Catalog, Object, View, ViewSource};
use crate::error::Result;
use crate::syntax::names::qualify;
use crate::syntax::tree::quote;
use crate::syntax::{parse, walk};
use crate::value::{Field, same_name};

/// A query that means today what the query of `view` meant when it was written.
///
/// Only the binder can tell which table a name in an arbitrary query belongs to. So the text stays,
/// and a `WITH` before it shows each table that has changed as it was.
pub(crate) fn query_sql(catalog: &Catalog, view: &View) -> Result<String> {
    parse::with_stack_for(&view.sql, || {
        let mut old_tables = Vec::new();
        for source in &view.sources {
            let Some(object) = catalog.get(source.object) else { continue };
            let now = if let Object::Table(table) = object { table.columns() } else { &[] };
            let renaming = Renaming { then: &as_it_was(&source.fields, now), now };
            if same_name(object.name(), &source.name) && renaming.changes_nothing() {
                continue;
            }
            if view.log.is_some() {
                return append_only_sql(view, source, object, renaming);
            }
            old_tables.push(old_table_sql(source, object, renaming));
        }
        under_with(view, &old_tables)
    })
}

/// An item of a `WITH` that shows `object` under its old names.
fn old_table_sql(source: &ViewSource, object: &Object, renaming: Renaming<'_>) -> String {
    let column =
        |old: &Field| Some(format!("{} AS {}", renaming.column_sql(old)?, quote(&old.name)));
    let columns: Vec<_> = renaming.then.iter().filter_map(column).collect();
    let columns = if columns.is_empty() { "*".into() } else { columns.join(", ") };
    let now = object.qualified_name();
    format!("{} AS (SELECT {columns} FROM {}.{})", quote(&source.name), now.schema, quote(now.name))
}

fn under_with(view: &View, old_tables: &[String]) -> Result<String> {
    let mut query = editions::query(view)?;
    if old_tables.is_empty() {
        return Ok(query.to_string());
    }
    // A name with a schema would pass the `WITH` by.
    let _ = walk::parts_mut(&mut query, |part| {
        if let walk::PartMut::Relation(name) = part
            && qualify(name).is_ok()
        {
            name.0.drain(..name.0.len() - 1);
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(match query.with {
        None => format!("WITH {} {query}", old_tables.join(", ")),
        Some(_) => format!("WITH {} ({query})", old_tables.join(", ")),
    })
}

/// An append-only view can have no `WITH`. It reads one table, so its expressions are restated.
fn append_only_sql(
    view: &View,
    source: &ViewSource,
    table: &Object,
    renaming: Renaming<'_>,
) -> Result<String> {
    let query = editions::query(view)?;
    let (select, alias) = plain_select(&query)?;
    let restate = |expr: &Expr| {
        let mut expr = expr.clone();
        remove_qualifiers(&mut expr, alias.unwrap_or(&source.name), renaming.then);
        renaming.restate(&mut expr, WholeValues::KeepOldNames).map(|()| expr.to_string())
    };
    let mut items = Vec::new();
    for item in &select.projection {
        match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                items.push(restate(expr)?)
            }
            _ => items.extend(renaming.then.iter().filter_map(|old| renaming.column_sql(old))),
        }
    }
    let mut sql = format!("SELECT {} FROM {}", items.join(", "), quote(table.name()));
    if let Some(condition) = &select.selection {
        sql += &format!(" WHERE {}", restate(condition)?);
    }
    Ok(sql)
}
