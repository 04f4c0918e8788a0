//! Materialized views that hold the result of any query, until they are refreshed.
//!
//! Each is a table that has its query. So it is read, indexed and kept in the history like any
//! table, and `REFRESH` fills new storage that one commit puts in place. A live view's new storage
//! is filled once the statement has ended, by the code that [keeps it](crate::statements::live).

use std::sync::Arc;

use sqlparser::ast::{self, ObjectName};

use super::{TableEditor, edit_table};
use crate::catalog::{Live, Object, ObjectId, Schema, StorageId, StoredQuery, Table};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::resolver::Resolver;
use crate::statements::write::Writer;
use crate::statements::{live, views};
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{Contents, MaterializedStatement};
use crate::txn::{OnKey, Txn};
use crate::value::Field;

pub(super) fn run(
    cx: &Context<'_>,
    txn: &mut Txn,
    statement: &MaterializedStatement,
) -> Result<Output> {
    let (id, contents) = match statement {
        MaterializedStatement::Create(view, _)
            if view.if_not_exists && super::is_taken(txn, &view.name)? =>
        {
            return Ok(Output::default());
        }
        MaterializedStatement::Create(view, contents) => (create(cx, txn, view)?, contents),
        MaterializedStatement::Refresh(name, contents) => (find(cx, name)?, contents),
    };
    refresh(cx, txn, id, *contents)
}

fn find(cx: &Context<'_>, name: &ObjectName) -> Result<ObjectId> {
    let found = cx.reader.catalog().require("materialized view", qualify(name)?);
    match found.map_err(at_name(name))? {
        Object::Table(table) if table.query.is_some() => Ok(table.id),
        other => Err(at_name(name)(Error::wrong_object_type(format!(
            "{other} is not a materialized view that takes REFRESH"
        )))),
    }
}

fn create(cx: &Context<'_>, txn: &mut Txn, create: &ast::CreateView) -> Result<ObjectId> {
    let id = ObjectId(txn.allocate_id()?);
    let (view, plan) = views::define(cx, create, id)?;
    let live = live::zone_of(cx, &create.options)?.map(|zone| Live { zone, ..Live::default() });
    let schema = if live.is_some() { Schema::of_live_view() } else { Schema::keyless() };
    let table = Table::new(id, view.name.clone(), StorageId(txn.allocate_id()?), schema);
    let table = Table { namespace: view.namespace.clone(), ..table };
    txn.catalog_mut().put_table(table).map_err(at_name(&create.name))?;
    let mut editor = TableEditor { is_new: true, ..TableEditor::new(cx, txn, id)? };
    for (name, column) in view.columns.iter().zip(plan.columns()) {
        editor.add_field(&[], Field::new(name, column.ty.clone()))?;
    }
    editor.edit(|table| table.query = Some(StoredQuery { view, is_populated: false, live }))?;
    if editor.table.live().is_some() {
        live::require_keepable(&editor.now(), &editor.table)?;
    }
    Ok(id)
}

fn refresh(cx: &Context<'_>, txn: &mut Txn, id: ObjectId, contents: Contents) -> Result<Output> {
    let storage = StorageId(txn.allocate_id()?);
    let table = edit_table(txn, id, |table| {
        table.storage = storage;
        if let Some(query) = &mut table.query {
            query.is_populated = contents == Contents::WithData;
        }
    })?;
    let Some(view) =
        table.view().filter(|_| contents == Contents::WithData && table.live().is_none())
    else {
        return Ok(Output::default());
    };
    let mut batches = cx.start(Resolver::new(cx).plan_view(&view)?)?;
    let writable = Arc::new(Table { query: None, ..Table::clone(&table) });
    let mut writer = Writer::new(cx, txn, &writable)?;
    writer.insert_batches(&table.given_columns(), OnKey::Fail, &mut || {
        Ok(batches.next().transpose()?.map(|batch| batch.columns().to_vec()))
    })?;
    writer.finish().map(Output::changed)
}
