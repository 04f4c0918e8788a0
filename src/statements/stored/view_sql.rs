//! The query of a view as it must be written today, for `SHOW CREATE` and dumps.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, SelectItem, TableFactor};

use super::editions;
use super::renames::{Renaming, WholeValues, as_it_was, remove_qualifiers};
use super::row_query::plain_select;
use crate::catalog::name::PUBLIC;
use crate::catalog::{Catalog, Object, View, ViewSource};
use crate::error::Result;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::tree::quote;
use crate::syntax::{parse, tree, walk};
use crate::value::{Field, same_name};

/// A query that means today what the query of `view` meant when it was written.
///
/// Only the binder can tell which table a name in an arbitrary query belongs to. So the text stays,
/// and a `WITH` before it shows each table that has changed as it was.
pub(crate) fn query_sql(catalog: &Catalog, view: &View) -> Result<String> {
    parse::with_stack_for(&view.sql, || {
        let mut query = editions::query(view)?;
        let shadowing = tree::with_names(&mut query);
        let (mut old_tables, mut present) = (Vec::new(), Vec::new());
        for source in &view.sources {
            let Some(object) = catalog.get(source.object) else { continue };
            let now = if let Object::Table(table) = object { table.columns() } else { &[] };
            let renaming = Renaming { then: &as_it_was(&source.fields, now), now };
            // Where a `WITH` query has its name, that name cannot just be given a schema.
            let may_be_shadowed = object.namespace() != PUBLIC
                && shadowing.iter().any(|name| same_name(name, &source.name));
            if same_name(object.name(), &source.name)
                && renaming.changes_nothing()
                && !may_be_shadowed
            {
                present.push(object);
            } else if view.log.is_some() {
                return append_only_sql(view, source, object, renaming);
            } else {
                old_tables.push(old_table_sql(source, object, renaming));
            }
        }
        respell_tables(&mut query, view, &present);
        Ok(match (&old_tables[..], &query.with) {
            ([], _) => query.to_string(),
            (_, None) => format!("WITH {} {query}", old_tables.join(", ")),
            (_, Some(_)) => format!("WITH {} ({query})", old_tables.join(", ")),
        })
    })
}

/// What the `WITH` calls `source`.
fn old_name(source: &ViewSource) -> String {
    match source.qualifier.as_str() {
        "" => source.name.clone(),
        schema => format!("{schema}.{}", source.name),
    }
}

/// An item of a `WITH` that shows `object` under its old names.
fn old_table_sql(source: &ViewSource, object: &Object, renaming: Renaming<'_>) -> String {
    let column =
        |old: &Field| Some(format!("{} AS {}", renaming.column_sql(old)?, quote(&old.name)));
    let columns: Vec<_> = renaming.then.iter().filter_map(column).collect();
    let columns = if columns.is_empty() { "*".into() } else { columns.join(", ") };
    let (schema, name) = (
        if object.namespace() == PUBLIC { PUBLIC.into() } else { quote(object.namespace()) },
        quote(object.name()),
    );
    format!("{} AS (SELECT {columns} FROM {schema}.{name})", quote(&old_name(source)))
}

/// Gives each table that is `present` as it was the schema that it is in now. Has the name of any
/// other mean its item of the `WITH`, which a name with a schema would pass by.
fn respell_tables(query: &mut Query, view: &View, present: &[&Object]) {
    let _ = walk::parts_mut(query, |part| {
        if let walk::PartMut::Table(TableFactor::Table { name, alias, args: None, .. }) = part
            && let Ok(written) = qualify(name)
            && let Some(source) = view.source(written)
            && let Some(own) = last_part(name).cloned()
        {
            match present.iter().find(|object| object.id() == source.object) {
                Some(object) if same_name(object.namespace(), written.schema.unwrap_or(PUBLIC)) => {
                }
                Some(object) => *name = vec![tree::ident(object.namespace()), own].into(),
                None if source.qualifier.is_empty() => *name = own.into(),
                None => {
                    *name = tree::ident(&old_name(source)).into();
                    alias.get_or_insert(tree::alias(own));
                }
            }
        }
        ControlFlow::<()>::Continue(())
    });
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
    let mut sql = format!(
        "SELECT {} FROM {}",
        items.join(", "),
        tree::quote_qualified(table.qualified_name())
    );
    if let Some(condition) = &select.selection {
        sql += &format!(" WHERE {}", restate(condition)?);
    }
    Ok(sql)
}
