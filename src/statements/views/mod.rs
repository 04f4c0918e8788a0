//! Creating views, and checking them again when what they read has changed.
//!
//! A plain view is only stored SQL, which the resolver expands wherever a query names it. An
//! append-only materialized view also has a *view log* that holds its rows: [`append_only`] defines
//! the log, and [`log_rows`] adds to it in each commit that writes the view's table.

mod append_only;
mod log_rows;

use std::sync::Arc;

use sqlparser::ast::{self, CreateTableOptions};

pub(crate) use self::log_rows::{derive_log_rows, set_initial_rows};
use super::context::Context;
use super::resolver::{FoundName, Resolver};
use super::stored::dependencies::{dependents, in_order};
use super::stored::editions;
use crate::catalog::name::TEMPORARY;
use crate::catalog::{Catalog, Object, ObjectId, QualifiedName, View, ViewSource};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::query::BoundQuery;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::refuse;
use crate::txn::Txn;
use crate::value::same_name;

pub(crate) fn create(cx: &Context<'_>, txn: &mut Txn, create: &ast::CreateView) -> Result<()> {
    let name = qualify(&create.name)?;
    let namespace = txn.catalog().schema_for(name).map_err(at_name(&create.name))?;
    let (id, triggers) = match txn.catalog().find(QualifiedName::new(&namespace, name.name)) {
        Some(_) if create.if_not_exists => return Ok(()),
        Some(Object::View(old)) if create.or_replace && old.log.is_none() => {
            (old.id, old.triggers.clone())
        }
        _ => (ObjectId(txn.allocate_id()?), Vec::new()),
    };
    let (mut view, plan) = define(cx, create, id)?;
    view.triggers = triggers;
    check_replacement(txn.catalog(), &view)?;
    if create.materialized {
        view.log = Some(append_only::spec(txn, &view, &plan, &create.options)?);
    }
    let view = Arc::new(view);
    txn.catalog_mut().put(Object::View(view.clone())).map_err(at_name(&create.name))?;
    log_rows::fill(cx, txn, &view)?;
    revalidate(cx, txn, id, BrokenViews::Refuse)
}

/// The view that `create` describes, and its query.
pub(crate) fn define(
    cx: &Context<'_>,
    create: &ast::CreateView,
    id: ObjectId,
) -> Result<(View, BoundQuery)> {
    refuse_other_clauses(cx, create)?;
    let name = qualify(&create.name)?;
    let namespace = cx.reader.catalog().schema_for(name).map_err(at_name(&create.name))?;
    refuse("a materialized view", &[(create.materialized && namespace == TEMPORARY, "TEMPORARY")])?;
    let resolver = Resolver { is_stored: true, ..Resolver::new(cx) };
    let plan = resolver.plan((*create.query).clone())?;
    if create.columns.len() > plan.columns().len() {
        return Err(Error::syntax(format!(
            "view \"{name}\" names more columns than its query has"
        )));
    }
    let listed = create.columns.iter().map(|column| column.name.value.clone());
    let columns: Vec<_> = listed
        .chain(plan.columns().iter().skip(create.columns.len()).map(|f| f.name.clone()))
        .collect();
    let view = View {
        log: None,
        triggers: Vec::new(),
        id,
        namespace,
        name: name.name.into(),
        sql: create.query.to_string(),
        edition: editions::needed_by(&*create.query),
        columns,
        sources: sources(&resolver, &plan)?,
    };
    Ok((view, plan))
}

fn refuse_other_clauses(cx: &Context<'_>, create: &ast::CreateView) -> Result<()> {
    let has_modifiers =
        create.or_alter || create.secure || create.copy_grants || create.with_no_schema_binding;
    let has_clauses = create.to.is_some()
        || create.params.is_some()
        || create.comment.is_some()
        || !create.cluster_by.is_empty();
    let is_more_than_a_name =
        |column: &ast::ViewColumnDef| column.data_type.is_some() || column.options.is_some();
    refuse(
        "CREATE VIEW",
        &[
            (create.materialized && create.or_replace, "OR REPLACE with MATERIALIZED"),
            (has_modifiers, "other databases' modifiers"),
            (has_clauses, "other databases' clauses"),
            (!create.materialized && create.options != CreateTableOptions::None, "options"),
            (create.columns.iter().any(is_more_than_a_name), "types or options on its columns"),
            (!cx.params.is_empty(), "parameters"),
        ],
    )
}

/// If `view` replaces another, fails if it reads itself, or renames columns that others rely on.
fn check_replacement(catalog: &Catalog, view: &View) -> Result<()> {
    let Some(Object::View(old)) = catalog.get(view.id) else { return Ok(()) };
    let readers = dependents(catalog, view.id);
    let leads_back = |source: &ViewSource| {
        source.object == view.id || readers.iter().any(|reader| reader.id == source.object)
    };
    if view.sources.iter().any(leads_back) {
        return Err(Error::invalid(format!("view \"{}\" would be made from itself", view.name)));
    }
    let keeps_columns = old.columns.iter().zip(&view.columns).all(|(old, new)| same_name(old, new));
    if let Some(trigger) = old.triggers.first().filter(|_| !keeps_columns) {
        return Err(Error::integrity(format!(
            "view \"{}\" must keep its columns, because it has the trigger \"{}\"",
            view.name, trigger.name
        )));
    }
    match readers.first() {
        Some(reader) if !keeps_columns => Err(Error::integrity(format!(
            "view \"{}\" must keep its columns ({}), because view \"{}\" reads it",
            view.name,
            old.columns.join(", "),
            reader.name
        ))),
        _ => Ok(()),
    }
}

/// What each name in a view's query means now, and which columns of each table it reads.
fn sources(resolver: &Resolver<'_>, plan: &BoundQuery) -> Result<Vec<ViewSource>> {
    let scanned = plan.scanned_columns();
    let mut sources: Vec<ViewSource> = Vec::new();
    for FoundName { qualifier, name, object, provider } in resolver.found.borrow().iter() {
        let fields =
            if let Object::Table(table) = object { table.columns().to_vec() } else { Vec::new() };
        let positions = scanned
            .iter()
            .filter(|(other, _)| Arc::ptr_eq(other, provider))
            .flat_map(|(_, positions)| positions);
        let used: Vec<_> = positions.filter_map(|&i| Some(fields.get(i)?.id)).collect();
        match sources
            .iter_mut()
            .find(|source| same_name(&source.name, name) && same_name(&source.qualifier, qualifier))
        {
            Some(source) => source.used.extend(used),
            None => sources.push(ViewSource {
                qualifier: qualifier.clone(),
                name: name.clone(),
                object: object.id(),
                fields,
                used,
            }),
        }
    }
    Ok(sources)
}

/// What a statement does about a view that its change has broken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BrokenViews {
    /// It fails, and has no `CASCADE` to offer.
    Refuse,
    /// It fails, but would not with `CASCADE`.
    SuggestCascade,
    Drop,
}

/// After a change to `object`, plans each view that reads it again.
pub(crate) fn revalidate(
    cx: &Context<'_>,
    txn: &mut Txn,
    object: ObjectId,
    broken: BrokenViews,
) -> Result<()> {
    check_each(cx, txn, dependents(txn.catalog(), object), broken)
}

/// After a change to a function that `object` calls, plans `object` again if it is a view, and each
/// view that reads it.
pub(crate) fn revalidate_caller(cx: &Context<'_>, txn: &mut Txn, object: ObjectId) -> Result<()> {
    let own = in_order(txn.catalog()).into_iter().filter(|view| view.id == object);
    let views = own.chain(dependents(txn.catalog(), object)).collect();
    check_each(cx, txn, views, BrokenViews::Refuse)
}

fn check_each(
    cx: &Context<'_>,
    txn: &mut Txn,
    views: Vec<Arc<View>>,
    broken: BrokenViews,
) -> Result<()> {
    for view in views {
        let now = cx.at(txn.reader());
        let plan = require_columns(txn.catalog(), &view)
            .and_then(|()| Resolver { is_stored: true, ..Resolver::new(&now) }.plan_view(&view));
        match plan.and_then(|plan| append_only::follow_types(txn, &view, &plan)) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(_) if broken == BrokenViews::Drop => txn.catalog_mut().remove(view.id),
            Err(error) => {
                return Err(Error::still_needed(format!(
                    "view \"{}\" would break ({error}); drop it first{}",
                    view.name,
                    if broken == BrokenViews::SuggestCascade { ", or use CASCADE" } else { "" }
                )));
            }
        }
    }
    Ok(())
}

/// Fails if a column that `view` reads has been dropped.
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
