//! Views, which follow renames without being rewritten.
//!
//! A view keeps its SQL as written, and what each name in it meant then: an object's id, and for a
//! table its fields. To plan it, each table is shown under the names that it had. Reconciliation
//! matches fields by id, so the scan needs nothing more.

use std::ops::ControlFlow;
use std::sync::Arc;

use sqlparser::ast::{self, CreateTableOptions, Expr, Ident, SelectItem};

use super::context::Context;
use super::scope::Scope;
use super::{editions, view_logs};
use crate::catalog::{Catalog, Object, ObjectId, View, ViewSource, reconcile};
use crate::error::{Error, ErrorKind, Result};
use crate::execute::batches::plan::Plan;
use crate::syntax::parse::{at, is_default_schema, object_name, refuse};
use crate::syntax::tree::quote;
use crate::syntax::{parse, walk};
use crate::txn::Txn;
use crate::value::{Field, Type, same_name};

const MAX_DEPTH: usize = 100;

pub(crate) fn plan(cx: &Context<'_>, view: &View, depth: usize) -> Result<Plan> {
    if depth > MAX_DEPTH {
        return Err(Error::limit(format!("views may be nested at most {MAX_DEPTH} deep")));
    }
    let plan = parse::with_stack_for(&view.sql, || {
        cx.plan(&Scope { view: Some(view), depth, ..Scope::new(cx) }, editions::query(view)?)
    })?;
    match plan.columns().len() == view.columns.len() {
        true => Ok(plan),
        false => Err(Error::invalid(format!(
            "view \"{}\" no longer has its {} columns",
            view.name,
            view.columns.len()
        ))),
    }
}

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

pub(crate) fn create(cx: &Context<'_>, txn: &mut Txn, create: &ast::CreateView) -> Result<()> {
    refuse(
        "CREATE VIEW",
        &[
            (create.materialized && create.or_replace, "OR REPLACE with MATERIALIZED"),
            (create.temporary, "TEMPORARY"),
            (
                create.or_alter
                    || create.secure
                    || create.copy_grants
                    || create.with_no_schema_binding,
                "other databases' modifiers",
            ),
            (
                create.to.is_some()
                    || create.params.is_some()
                    || create.comment.is_some()
                    || !create.cluster_by.is_empty(),
                "other databases' clauses",
            ),
            (!create.materialized && create.options != CreateTableOptions::None, "options"),
            (
                create
                    .columns
                    .iter()
                    .any(|column| column.data_type.is_some() || column.options.is_some()),
                "types or options on its columns",
            ),
            (!cx.params.is_empty(), "parameters"),
        ],
    )?;
    let name = object_name(&create.name)?;
    let id = match txn.catalog().find(&name.value) {
        Some(_) if create.if_not_exists => return Ok(()),
        Some(Object::View(old)) if create.or_replace && old.log.is_none() => old.id,
        _ => ObjectId(txn.allocate_id()),
    };
    let scope = Scope { is_stored: true, ..Scope::new(cx) };
    let plan = cx.plan(&scope, (*create.query).clone())?;
    if create.columns.len() > plan.columns().len() {
        return Err(Error::syntax(format!(
            "view \"{}\" names more columns than its query has",
            name.value
        )));
    }
    let listed = create.columns.iter().map(|column| column.name.value.clone());
    let columns: Vec<_> = listed
        .chain(plan.columns().iter().skip(create.columns.len()).map(|f| f.name.clone()))
        .collect();
    let mut view = View {
        log: None,
        id,
        name: name.value.clone(),
        sql: create.query.to_string(),
        edition: editions::needed_by(&*create.query),
        columns,
        sources: sources(&scope, &plan)?,
    };
    if view.sources.iter().any(|source| {
        source.object == id || dependents(txn.catalog(), id).iter().any(|v| v.id == source.object)
    }) {
        return Err(Error::invalid(format!("view \"{}\" would be made from itself", view.name)));
    }
    if let (Some(Object::View(old)), [dependent, ..]) =
        (txn.catalog().get(id), &dependents(txn.catalog(), id)[..])
        && !old.columns.iter().zip(&view.columns).all(|(old, new)| same_name(old, new))
    {
        return Err(Error::constraint(format!(
            "view \"{}\" must keep its columns ({}), because view \"{}\" reads it",
            view.name,
            old.columns.join(", "),
            dependent.name
        )));
    }
    if create.materialized {
        view.log = Some(view_logs::spec(txn, &view, &plan, &create.options)?);
    }
    let view = Arc::new(view);
    txn.catalog_mut().put(Object::View(view.clone())).map_err(at(name))?;
    view_logs::fill(cx, txn, &view)?;
    revalidate(cx, txn, id, None)
}

fn sources(scope: &Scope<'_>, plan: &Plan) -> Result<Vec<ViewSource>> {
    let scanned = plan.scanned_columns();
    let mut sources: Vec<ViewSource> = Vec::new();
    for (name, object, provider) in scope.found.borrow().iter() {
        let fields =
            if let Object::Table(table) = object { table.columns().to_vec() } else { Vec::new() };
        let positions = scanned
            .iter()
            .filter(|(other, _)| Arc::ptr_eq(other, provider))
            .flat_map(|(_, positions)| positions);
        let used: Vec<_> = positions.filter_map(|&i| Some(fields.get(i)?.id)).collect();
        match sources.iter_mut().find(|source| same_name(&source.name, name)) {
            Some(source) => source.used.extend(used),
            None => {
                sources.push(ViewSource { name: name.clone(), object: object.id(), fields, used })
            }
        }
    }
    Ok(sources)
}

/// The views that read `object`, directly or not. Each comes after those that it reads.
pub(crate) fn dependents(catalog: &Catalog, object: ObjectId) -> Vec<Arc<View>> {
    let mut found: Vec<Arc<View>> = Vec::new();
    for view in in_order(catalog) {
        if view
            .sources
            .iter()
            .any(|source| source.object == object || found.iter().any(|v| v.id == source.object))
        {
            found.push(view);
        }
    }
    found
}

/// All views, each after those that it reads.
pub(crate) fn in_order(catalog: &Catalog) -> Vec<Arc<View>> {
    let (mut ordered, mut waiting): (Vec<Arc<View>>, Vec<_>) =
        (Vec::new(), catalog.views().cloned().collect());
    let is_ready = |view: &Arc<View>, waiting: &[Arc<View>]| {
        !view.sources.iter().any(|s| waiting.iter().any(|w| w.id == s.object))
    };
    while let Some(next) = waiting.iter().position(|view| is_ready(view, &waiting)) {
        ordered.push(waiting.remove(next));
    }
    ordered
}

/// After a change to `object`, checks the views that read it. With `cascade`, drops those that
/// broke. It is `None` for a statement that takes no `CASCADE`.
pub(crate) fn revalidate(
    cx: &Context<'_>,
    txn: &mut Txn,
    object: ObjectId,
    cascade: Option<bool>,
) -> Result<()> {
    for view in dependents(txn.catalog(), object) {
        let now = cx.at(txn.reader());
        let plan = require_columns(txn.catalog(), &view).and_then(|()| plan(&now, &view, 0));
        match plan.and_then(|plan| view_logs::follow_types(txn, &view, &plan)) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(_) if cascade == Some(true) => txn.catalog_mut().remove(view.id),
            Err(error) => {
                return Err(Error::constraint(format!(
                    "view \"{}\" would break ({error}); drop it first{}",
                    view.name,
                    cascade.map_or("", |_| ", or use CASCADE")
                )));
            }
        }
    }
    Ok(())
}

fn require_columns(catalog: &Catalog, view: &View) -> Result<()> {
    for source in &view.sources {
        let Some(Object::Table(table)) = catalog.get(source.object) else { continue };
        let mut needed = source.fields.iter().filter(|field| source.used.contains(&field.id));
        if let Some(gone) = needed.find(|field| table.schema.position(field.id).is_none()) {
            return Err(Error::not_found(format!("it needs column \"{}\"", gone.name)));
        }
    }
    Ok(())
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
    let (select, alias) = view_logs::plain_select(&query)?;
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
