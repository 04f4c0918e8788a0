//! Updating live views after a change of the catalog.
//!
//! A view whose query has come to mean something else, as after a column was widened, gets new and
//! empty tables, which are then filled. A rename leaves it alone. Either way it gets the indexes
//! that it needs now, and loses those that it does not.

use std::sync::Arc;

use sqlparser::ast::CreateTableOptions;

use super::compiled::{self, BindFor, CompiledStage, has_types};
use super::{context, in_view, is_populated};
use crate::catalog::{Catalog, Object, ObjectId, Schema, StorageId, Table, ViewIndex};
use crate::error::{Error, Result};
use crate::interrupt::Interrupter;
use crate::plan::live;
use crate::statements::context::{ConnectionState, Context};
use crate::statements::settings;
use crate::statements::stored::dependencies::in_order;
use crate::syntax::parse::at;
use crate::syntax::tree;
use crate::txn::Txn;
use crate::value::calendar::Zone;
use crate::value::{Field, FieldId};

/// The time zone of a materialized view with these `options`, or `None` if it is not live.
pub(crate) fn zone_of(cx: &Context<'_>, options: &CreateTableOptions) -> Result<Option<String>> {
    let (mut is_live, mut zone) = (false, None);
    for (name, value) in tree::options("CREATE MATERIALIZED VIEW", options)? {
        let invalid = |error: Error| at(name)(error.context(format!("invalid value for {name}")));
        match name.value.to_lowercase().as_str() {
            "live" => is_live = settings::boolean(&value).map_err(invalid)?,
            "timezone" => zone = Some(Zone::of_setting(&value).map(|_| value).map_err(invalid)?),
            _ => {
                let problem = format!("a live view has no option {name}; it has timezone");
                return Err(at(name)(Error::unsupported(problem)));
            }
        }
    }
    match (is_live, zone) {
        (false, None) => Ok(None),
        (false, Some(_)) => Err(Error::invalid("timezone needs live = true")),
        (true, zone) => zone.map_or_else(|| cx.settings().get("timezone"), Ok).map(Some),
    }
}

/// Fails, with the reason, unless the query of `view` can be kept live.
pub(crate) fn require_keepable(cx: &Context<'_>, view: &Arc<Table>) -> Result<()> {
    let query = compiled::bind(cx, view, BindFor::Checking)?;
    let mut unstored = |columns| Ok(hidden_table(view, StorageId(u64::MAX), columns));
    let stages = live::stages(&query, view, &cx.reader, &mut unstored)?;
    stages.into_iter().try_for_each(|stage| CompiledStage::new(cx, stage).map(drop))
}

fn hidden_table(view: &Table, storage: StorageId, columns: Vec<Field>) -> Arc<Table> {
    let mut schema = Schema::of_live_view();
    for mut column in columns {
        schema.assign_ids(&mut column);
        schema.fields.push(column);
    }
    Arc::new(Table::new(ObjectId(storage.0), view.name.clone(), storage, schema))
}

/// `before` is the catalog that the views last followed.
pub(super) fn follow(
    connection: &ConnectionState,
    txn: &mut Txn,
    before: &Arc<Catalog>,
    stop: &Interrupter,
) -> Result<()> {
    if txn.catalog().live_views().next().is_some() {
        for definition in in_order(txn.catalog()) {
            let view = txn.catalog().table_by_id(definition.id).ok().cloned();
            if let Some(view) = view.filter(|view| is_affected(view, before, txn.catalog())) {
                let followed =
                    follow_one(&context(connection, txn, stop), txn, before, view.clone());
                followed.map_err(|error| error.without_position().context(in_view(&view)))?;
            }
        }
    }
    let catalog = txn.catalog().clone();
    let is_kept = |id| catalog.table_by_id(id).is_ok_and(|view| is_populated(view));
    for table in catalog.tables() {
        let needed = table.view_indexes.iter().filter(|index| is_kept(index.view));
        set_indexes(txn, table, needed.cloned().collect())?;
    }
    Ok(())
}

fn is_affected(view: &Table, before: &Catalog, now: &Catalog) -> bool {
    let Some(live) = view.live() else { return false };
    let has_changed = |id: &ObjectId| {
        !before.get(*id).zip(now.get(*id)).is_some_and(|(old, new): (_, &Object)| new.is(old))
    };
    live.sources.iter().chain([&view.id]).any(has_changed)
        || before.functions != now.functions
        || now.redefines_more_than_tables(before)
}

fn follow_one(
    cx: &Context<'_>,
    txn: &mut Txn,
    before: &Arc<Catalog>,
    mut view: Arc<Table>,
) -> Result<()> {
    if view.indexes.iter().any(|index| index.unique) {
        return Err(Error::unsupported(
            "an index cannot be UNIQUE, since the query decides the rows",
        ));
    }
    if !is_populated(&view) {
        return edit_live(txn, &view, Vec::new(), Vec::new());
    }
    if !means_the_same(cx, before, &view)? {
        view = with_new_tables(cx, txn, &view)?;
    }
    let stages = compiled::stored_stages(cx, &view)?.into_iter().map(|s| CompiledStage::new(cx, s));
    let stages = stages.collect::<Result<Vec<_>>>()?;
    let mut needed: Vec<_> =
        stages.iter().flat_map(|s| &s.changes.missing_indexes).cloned().collect();
    needed.extend(stages.last().and_then(index_on_groups).map(|fields| (view.clone(), fields)));
    let indexes_of = |table: &Table| {
        let own = needed.iter().filter(|(on, _)| on.id == table.id);
        let mut own: Vec<_> = own.map(|(_, fields)| fields.clone()).collect();
        own.sort_unstable();
        own.dedup();
        let others = table.view_indexes.iter().filter(|index| index.view != view.id).cloned();
        let mut all: Vec<_> = others.collect();
        all.extend(own.into_iter().map(|fields| ViewIndex { view: view.id, fields }));
        all.sort_by_key(|index| index.view);
        all
    };
    let indexed =
        |table: &Arc<Table>| Table { view_indexes: indexes_of(table), ..Table::clone(table) };
    let hidden = view.with_hidden().skip(1).map(indexed).map(Arc::new).collect();
    let mut sources: Vec<_> =
        stages.iter().flat_map(CompiledStage::sources).map(|t| t.id).collect();
    sources.retain(|id| txn.catalog().get(*id).is_some());
    sources.sort_unstable();
    sources.dedup();
    edit_live(txn, &view, sources, hidden)?;
    let catalog = txn.catalog().clone();
    catalog.tables().try_for_each(|table| set_indexes(txn, table, indexes_of(table)))
}

fn edit_live(
    txn: &mut Txn,
    view: &Table,
    sources: Vec<ObjectId>,
    tables: Vec<Arc<Table>>,
) -> Result<()> {
    let depth_of = |id: &ObjectId| Some(txn.catalog().table_by_id(*id).ok()?.live()?.depth + 1);
    let (depth, mut view) = (sources.iter().filter_map(depth_of).max().unwrap_or(0), view.clone());
    if let Some(live) = view.live_mut() {
        (live.sources, live.depth, live.tables) = (sources, depth, tables);
    }
    txn.catalog_mut().put_table(view).map(drop)
}

fn set_indexes(txn: &mut Txn, table: &Table, view_indexes: Vec<ViewIndex>) -> Result<()> {
    if table.view_indexes != view_indexes {
        txn.catalog_mut().put_table(Table { view_indexes, ..table.clone() })?;
    }
    Ok(())
}

/// The columns by which a reader finds one group, unless an index of the user's starts with them.
fn index_on_groups(last: &CompiledStage) -> Option<Vec<FieldId>> {
    let (grouping, _) = last.grouping.as_ref().filter(|(own, _)| !own.calls.is_empty())?;
    let shown = grouping.shown_keys.iter().map(|&column| &last.table.columns()[column]);
    let ids: Vec<_> = shown.filter(|field| field.ty.is_key()).map(|field| field.id).collect();
    let is_served = last.table.declared_indexes().any(|declared| declared.starts_with(&ids));
    (!ids.is_empty() && !is_served).then_some(ids)
}

/// Whether `view` has the rows that it had under `before`, and its query has the plan that it had.
fn means_the_same(cx: &Context<'_>, before: &Arc<Catalog>, view: &Table) -> Result<bool> {
    let Some(old) = before.table_stored_in(view.storage) else { return Ok(false) };
    let then = compiled::bind(
        &cx.at(cx.reader.clone().with(before.clone(), None)),
        old,
        BindFor::Checking,
    )?;
    let now = compiled::bind(cx, view, BindFor::Checking)?;
    Ok(now.logical.height.run(|| now.logical.tree == then.logical.tree))
}

/// `view` with empty tables, whose types are those that its query has now.
fn with_new_tables(cx: &Context<'_>, txn: &mut Txn, view: &Arc<Table>) -> Result<Arc<Table>> {
    let mut schema = Schema { version: view.schema.version + 1, ..Schema::clone(&view.schema) };
    for (position, now) in
        view.schema.visible().zip(compiled::bind(cx, view, BindFor::Checking)?.columns())
    {
        let old = schema.fields[position].clone();
        if has_types(std::slice::from_ref(&old), std::slice::from_ref(now)) {
            continue;
        }
        if view.schema.hidden > 0
            || view.indexes.iter().any(|index| index.fields.contains(&old.id)) && !now.ty.is_key()
        {
            return Err(Error::still_needed(format!(
                "its column \"{}\" would become {}; drop its indexes first",
                old.name, now.ty
            )));
        }
        let mut field = Field { ty: now.ty.clone(), ..old };
        field.ty.children_mut().iter_mut().for_each(|child| schema.assign_ids(child));
        schema.fields[position] = field;
    }
    let storage = StorageId(txn.allocate_id()?);
    let renewed = Arc::new(Table { storage, schema: Arc::new(schema), ..Table::clone(view) });
    let mut tables = Vec::new();
    compiled::stages(cx, &renewed, &mut |columns| {
        let table = hidden_table(view, StorageId(txn.allocate_id()?), columns);
        Ok(tables.push_mut(table).clone())
    })?;
    let mut renewed = Arc::unwrap_or_clone(renewed);
    if let Some(live) = renewed.live_mut() {
        live.tables = tables;
    }
    Ok(Arc::new(renewed))
}
