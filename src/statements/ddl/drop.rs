//! `DROP` and `TRUNCATE`, and what stands in their way.

use sqlparser::ast::{self, ObjectType};

use super::{DropBehavior, TableEditor, edit_table};
use crate::catalog::{ColumnDefault, DefaultSource, Event, Index, Object, ObjectId, StorageId};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::stored::dependencies::dependents;
use crate::statements::write::delete_all;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::refuse;
use crate::txn::Txn;
use crate::value::same_name;

pub(super) fn objects(cx: &Context<'_>, txn: &mut Txn, statement: &ast::Statement) -> Result<()> {
    let ast::Statement::Drop {
        object_type,
        if_exists,
        names,
        cascade,
        purge,
        temporary,
        table,
        ..
    } = statement
    else {
        return Err(Error::internal("not a DROP"));
    };
    refuse("DROP", &[(*purge, "PURGE"), (*temporary, "TEMPORARY"), (table.is_some(), "ON")])?;
    let kind = object_type.to_string().to_lowercase();
    if !matches!(
        object_type,
        ObjectType::Table
            | ObjectType::View
            | ObjectType::MaterializedView
            | ObjectType::Sequence
            | ObjectType::Index
    ) {
        return Err(Error::unsupported(format!("DROP {object_type} is not supported")));
    }
    let (behavior, mut doomed) = (DropBehavior::written(*cascade), Vec::new());
    for written in names {
        let name = qualify(written)?;
        if *object_type == ObjectType::Index {
            match txn.catalog().table_with_index(name).map(|table| table.id) {
                Some(table) => TableEditor::new(cx, txn, table)?.drop_index(written, behavior)?,
                None if *if_exists => {}
                None => {
                    let missing = Error::not_found(format!("index \"{name}\" not found"));
                    return Err(at_name(written)(missing));
                }
            }
            continue;
        }
        match txn.catalog().require(&kind, name) {
            Ok(object) if object.kind() == kind => doomed.push(object.clone()),
            Ok(other) => {
                return Err(at_name(written)(Error::wrong_object_type(format!(
                    "{other} is not a {kind}"
                ))));
            }
            Err(_) if *if_exists => {}
            Err(missing) => return Err(at_name(written)(missing)),
        }
    }
    remove(txn, &doomed, behavior)
}

impl TableEditor<'_> {
    fn drop_index(&mut self, written: &ast::ObjectName, behavior: DropBehavior) -> Result<()> {
        let name = qualify(written)?.name;
        let is_constraint = |index: &Index| index.constraint && same_name(&index.name, name);
        if self.table.indexes.iter().any(is_constraint) {
            return Err(at_name(written)(Error::still_needed(format!(
                "\"{name}\" is a constraint of \"{}\"; use ALTER TABLE … DROP CONSTRAINT",
                self.table.name
            ))));
        }
        self.drop_plain_index(name, behavior)
    }
}

/// Removes `objects` and the sequences that they own.
pub(super) fn remove(txn: &mut Txn, objects: &[Object], behavior: DropBehavior) -> Result<()> {
    let catalog = txn.catalog().clone();
    let listed = |id: ObjectId| objects.iter().any(|object| object.id() == id);
    let owned = catalog
        .sequences()
        .filter(|sequence| sequence.owner.is_some_and(|(table, _)| listed(table)));
    for object in objects.iter().cloned().chain(owned.cloned().map(Object::Sequence)) {
        let id = object.id();
        let allow = |what: String| match behavior {
            DropBehavior::Cascade => Ok(()),
            DropBehavior::Restrict => Err(Error::still_needed(format!(
                "cannot drop {object}: {what} needs it; drop that first, or use CASCADE"
            ))),
        };
        for view in dependents(&catalog, id).iter().filter(|view| !listed(view.id)) {
            allow(format!("view \"{}\"", view.name))?;
            txn.catalog_mut().remove(view.id);
        }
        for table in catalog.tables().filter(|table| !listed(table.id)) {
            if let Some(key) = table.foreign_keys.iter().find(|key| key.parent == id) {
                allow(format!("foreign key \"{}\" of \"{}\"", key.name, table.name))?;
                edit_table(txn, table.id, |table| {
                    table.foreign_keys.retain(|key| key.parent != id)
                })?;
            }
            let draws_from_it =
                |default: &ColumnDefault| default.source == DefaultSource::Sequence(id);
            if table.defaults.values().any(draws_from_it) {
                allow(format!("a default of \"{}\"", table.name))?;
                edit_table(txn, table.id, |table| {
                    table.defaults.retain(|_, default| !draws_from_it(default))
                })?;
            }
        }
        if let Object::Table(table) = &object {
            txn.home.rely_on(table);
        }
        txn.catalog_mut().remove(id);
    }
    Ok(())
}

/// Gives each table new, empty storage. No tombstone is written, unless triggers must see the rows go.
pub(super) fn truncate(cx: &Context<'_>, txn: &mut Txn, truncate: &ast::Truncate) -> Result<()> {
    refuse(
        "TRUNCATE",
        &[
            (truncate.partitions.is_some() || truncate.on_cluster.is_some(), "partitions"),
            (
                truncate.identity == Some(ast::TruncateIdentityOption::Restart),
                "RESTART IDENTITY: a key is never given twice",
            ),
        ],
    )?;
    let (catalog, mut tables) = (txn.catalog().clone(), Vec::new());
    for target in &truncate.table_names {
        let name = qualify(&target.name)?;
        if !(truncate.if_exists && catalog.find(name).is_none()) {
            tables.push(catalog.table(name).map_err(at_name(&target.name))?);
        }
    }
    let mut next = 0;
    while let Some(&parent) = tables.get(next) {
        for (child, key) in catalog.references_to(parent.id) {
            if tables.iter().any(|table| table.id == child.id) {
                continue;
            }
            if truncate.cascade != Some(ast::CascadeOption::Cascade) {
                let problem = format!(
                    "cannot truncate \"{}\": foreign key \"{}\" of \"{}\" refers to it",
                    parent.name, key.name, child.name
                );
                return Err(Error::integrity(format!("{problem}; truncate both, or use CASCADE")));
            }
            tables.push(child);
        }
        parent.require_no_query("be truncated")?;
        next += 1;
    }
    let mut triggers = tables.iter().flat_map(|table| &table.triggers);
    // A sharded table's shards also hold the rows of its append-only views, which must stay.
    let keeps_shards = tables
        .iter()
        .any(|table| table.sharding.is_some() && catalog.view_logs_of(table.id).next().is_some());
    if keeps_shards || triggers.any(|trigger| trigger.event() == Event::Delete) {
        // Children come first, so that no foreign key has anything to do.
        tables.reverse();
        return delete_all(cx, txn, &tables);
    }
    for table in tables {
        txn.home.rely_on(table);
        let storage = StorageId(txn.allocate_id()?);
        edit_table(txn, table.id, |table| table.storage = storage)?;
    }
    Ok(())
}
