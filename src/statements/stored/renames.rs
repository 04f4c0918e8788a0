//! Views follow renames without being rewritten.
//!
//! A view keeps its SQL as written, and what each name in it meant then: an object's id, and for a
//! table its fields. To plan it, each table is shown under the names that it had. Reconciliation
//! matches fields by id, so the scan needs nothing more.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Ident, SelectItem};

use super::editions;
use super::row_query::plain_select;
use crate::catalog::{Catalog, Object, View, ViewSource, reconcile};
use crate::error::Result;
use crate::syntax::parse::is_default_schema;
use crate::syntax::tree::quote;
use crate::syntax::{parse, walk};
use crate::value::{Field, Type, same_name};

/// Those of the columns of `then` that still exist, with today's types and the names of then.
pub(crate) fn as_it_was(then: &[Field], now: &[Field]) -> Vec<Field> {
    let restore = |old: &Field| with_names_of(old, now.iter().find(|field| field.id == old.id)?);
    then.iter().filter_map(restore).collect()
}

/// A nested field that is newer than the view shows too, but never under an older one's name.
fn with_names_of(old: &Field, current: &Field) -> Option<Field> {
    let mut field = Field { name: old.name.clone(), ..current.clone() };
    for child in field.ty.children_mut() {
        match old.ty.children().iter().find(|old| old.id == child.id) {
            Some(old) => *child = with_names_of(old, child)?,
            None if old.ty.children().iter().any(|old| same_name(&old.name, &child.name)) => {
                child.name = format!("{}_{}", child.name, child.id.0)
            }
            None => {}
        }
    }
    field.initial = reconcile::value(Some((current.initial.clone(), &current.ty)), &field).ok()?;
    Some(field)
}

/// `ty` with names that no cast will match, so that one goes by position.
fn nameless(ty: &Type) -> Type {
    let mut ty = ty.clone();
    for child in ty.children_mut() {
        (child.name, child.ty) = (format!("silt.{}", child.id.0), nameless(&child.ty));
    }
    ty
}

/// SQL that gives column `old` from a table whose columns are `now`.
fn column_as_it_was(old: &Field, now: &[Field]) -> Option<String> {
    let new = now.iter().find(|field| field.id == old.id)?;
    Some(match old.ty.to_string() == new.ty.to_string() {
        true => quote(&new.name).to_string(),
        false => format!("CAST(CAST({} AS {}) AS {})", quote(&new.name), nameless(&old.ty), old.ty),
    })
}

/// The query of an append-only view, which can have no `WITH`, in the names that `table` has now.
fn restated(view: &View, source: &ViewSource, table: &str, now: &[Field]) -> Result<String> {
    let (query, then) = (editions::query(view)?, as_it_was(&source.fields, now));
    let (select, alias) = plain_select(&query)?;
    let find = |name: &Ident| then.iter().find(|old| same_name(&old.name, &name.value));
    let restate = |expr: &Expr| -> Result<String> {
        let mut expr = expr.clone();
        let failed = walk::expressions_mut(&mut expr, |part| {
            let names = match &*part {
                Expr::Identifier(name) => std::slice::from_ref(name),
                Expr::CompoundIdentifier(names)
                    if same_name(&names[0].value, alias.unwrap_or(&source.name))
                        && find(&names[1]).is_some() =>
                {
                    &names[1..]
                }
                Expr::CompoundIdentifier(names) => names,
                _ => return ControlFlow::Continue(()),
            };
            let Some(column) = find(&names[0]).and_then(|old| column_as_it_was(old, now)) else {
                return ControlFlow::Continue(());
            };
            let steps: String = names[1..].iter().map(|name| format!(".{name}")).collect();
            let text = if steps.is_empty() { column } else { format!("({column}){steps}") };
            parse::expression(&text).map_or_else(ControlFlow::Break, |new| {
                *part = new;
                ControlFlow::Continue(())
            })
        });
        failed.break_value().map_or_else(|| Ok(expr.to_string()), Err)
    };
    let mut items = Vec::new();
    for item in &select.projection {
        match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                items.push(restate(expr)?)
            }
            _ => items.extend(then.iter().filter_map(|old| column_as_it_was(old, now))),
        }
    }
    let filter = select.selection.as_ref().map(restate).transpose()?;
    let filter = filter.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
    Ok(format!("SELECT {} FROM {}{filter}", items.join(", "), quote(table)))
}

/// A query that means today what the view's meant when it was written. Where a table has changed
/// since, a `WITH` shows it as it was.
pub(crate) fn definition(catalog: &Catalog, view: &View) -> Result<String> {
    parse::with_stack_for(&view.sql, || with_shims(catalog, view))
}

fn with_shims(catalog: &Catalog, view: &View) -> Result<String> {
    let mut shims = Vec::new();
    for source in &view.sources {
        let Some(object) = catalog.get(source.object) else { continue };
        let now = if let Object::Table(table) = object { table.columns() } else { &[] };
        let then = as_it_was(&source.fields, now);
        let looks_same = |(old, new): (&Field, &Field)| {
            old.name == new.name && old.ty.to_string() == new.ty.to_string()
        };
        if same_name(object.name(), &source.name)
            && then.len() == now.len()
            && then.iter().zip(now).all(looks_same)
        {
            continue;
        }
        if view.log.is_some() {
            return restated(view, source, object.name(), now);
        }
        let column =
            |old: &Field| Some(format!("{} AS {}", column_as_it_was(old, now)?, quote(&old.name)));
        let columns: Vec<_> = then.iter().filter_map(column).collect();
        let columns = if columns.is_empty() { "*".into() } else { columns.join(", ") };
        shims.push(format!(
            "{} AS (SELECT {columns} FROM public.{})",
            quote(&source.name),
            quote(object.name())
        ));
    }
    let mut query = editions::query(view)?;
    if shims.is_empty() {
        return Ok(query.to_string());
    }
    let _ = walk::parts_mut(&mut query, |part| {
        if let walk::PartMut::Relation(name) = part
            && name.0.len() == 2
            && name.0[0].as_ident().is_some_and(|schema| is_default_schema(&schema.value))
        {
            name.0.remove(0);
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(match query.with {
        None => format!("WITH {} {query}", shims.join(", ")),
        Some(_) => format!("WITH {} ({query})", shims.join(", ")),
    })
}
