//! Creating views, and checking them again when what they read has changed.
//!
//! A plain view is only stored SQL, which the resolver expands wherever a query names it. An
//! append-only materialized view also has a *view log* that holds its rows: [`append_only`] defines
//! the log, and [`log_rows`] adds to it in each commit that writes the view's table.

mod append_only;
mod log_rows;

use std::sync::Arc;

use sqlparser::ast::{self, CreateTableOptions};

pub(crate) use self::log_rows::derive_log_rows;
use super::context::Context;
use super::resolver::Resolver;
use super::stored::dependencies::dependents;
use super::stored::editions;
use crate::catalog::{Catalog, Object, ObjectId, View, ViewSource};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::query::BoundQuery;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::refuse;
use crate::txn::Txn;
use crate::value::same_name;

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
    let name = qualify(&create.name)?;
    let id = match txn.catalog().find(name) {
        Some(_) if create.if_not_exists => return Ok(()),
        Some(Object::View(old)) if create.or_replace && old.log.is_none() => old.id,
        _ => ObjectId(txn.allocate_id()),
    };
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
    let mut view = View {
        log: None,
        id,
        name: name.name.into(),
        sql: create.query.to_string(),
        edition: editions::needed_by(&*create.query),
        columns,
        sources: sources(&resolver, &plan)?,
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
        return Err(Error::integrity(format!(
            "view \"{}\" must keep its columns ({}), because view \"{}\" reads it",
            view.name,
            old.columns.join(", "),
            dependent.name
        )));
    }
    if create.materialized {
        view.log = Some(append_only::spec(txn, &view, &plan, &create.options)?);
    }
    let view = Arc::new(view);
    txn.catalog_mut().put(Object::View(view.clone())).map_err(at_name(&create.name))?;
    log_rows::fill(cx, txn, &view)?;
    revalidate(cx, txn, id, None)
}

fn sources(resolver: &Resolver<'_>, plan: &BoundQuery) -> Result<Vec<ViewSource>> {
    let scanned = plan.scanned_columns();
    let mut sources: Vec<ViewSource> = Vec::new();
    for (name, object, provider) in resolver.found.borrow().iter() {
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
        let plan = require_columns(txn.catalog(), &view)
            .and_then(|()| Resolver::new(&now).plan_view(&view));
        match plan.and_then(|plan| append_only::follow_types(txn, &view, &plan)) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(_) if cascade == Some(true) => txn.catalog_mut().remove(view.id),
            Err(error) => {
                return Err(Error::still_needed(format!(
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
