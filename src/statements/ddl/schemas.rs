//! Creating, renaming and dropping schemas, and moving objects between them.

use sqlparser::ast::{Ident, ObjectName};

use super::routines::functions;
use super::{DropBehavior, types};
use crate::catalog::name::{PUBLIC, TEMPORARY, find_schema};
use crate::catalog::{Catalog, Commented, Object, ObjectId, QualifiedName};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{SchemaStatement, at};
use crate::txn::Txn;
use crate::value::same_name;

pub(super) fn run(cx: &Context<'_>, txn: &mut Txn, statement: &SchemaStatement) -> Result<()> {
    match statement {
        SchemaStatement::Create { name, if_not_exists: true } if exists(txn.catalog(), name) => {
            Ok(())
        }
        // Scripts that start afresh drop `public` and create it again. Here it only gets emptied.
        SchemaStatement::Create { name, .. }
            if same_name(&name.value, PUBLIC) && objects_in(txn.catalog(), PUBLIC).is_empty() =>
        {
            Ok(())
        }
        SchemaStatement::Create { name, .. } => create(txn, name).map_err(at(name)),
        SchemaStatement::Rename { name, to } => rename(cx, txn, name, to),
        SchemaStatement::Drop { names, if_exists, cascade } => {
            names.iter().try_for_each(|name| match exists(txn.catalog(), name) {
                false if *if_exists => Ok(()),
                _ => drop(cx, txn, name, DropBehavior::written(*cascade)).map_err(at(name)),
            })
        }
        SchemaStatement::Move { object, if_exists: true, .. } if !super::exists(txn, object)? => {
            Ok(())
        }
        SchemaStatement::Move { object, to, .. } => move_object(cx, txn, object, to),
    }
}

fn exists(catalog: &Catalog, name: &Ident) -> bool {
    find_schema(&name.value).is_some()
        || catalog.schemas.iter().any(|schema| same_name(schema, &name.value))
}

fn objects_in(catalog: &Catalog, schema: &str) -> Vec<Object> {
    catalog.objects().filter(|object| object.namespace() == schema).cloned().collect()
}

/// The schema called `name`, which is to be changed or to get an object.
fn permanent(catalog: &Catalog, name: &Ident) -> Result<String> {
    match catalog.require_schema(&name.value).map_err(at(name))? {
        TEMPORARY => Err(at(name)(Error::unsupported(
            "only CREATE TEMPORARY and DROP change the temporary schema",
        ))),
        schema => Ok(schema.to_owned()),
    }
}

fn create(txn: &mut Txn, name: &Ident) -> Result<()> {
    if exists(txn.catalog(), name) {
        return Err(Error::duplicate_schema(format!("schema \"{}\" already exists", name.value)));
    }
    if name.value.is_empty()
        || name.value.to_lowercase().starts_with("pg_")
        || name.value.contains([',', '"'])
    {
        return Err(Error::invalid(
            "a schema's name cannot be empty, start with pg_, or hold a comma or a double quote",
        ));
    }
    txn.catalog_mut().schemas.push(name.value.clone());
    Ok(())
}

fn rename(cx: &Context<'_>, txn: &mut Txn, name: &Ident, to: &Ident) -> Result<()> {
    let schema = permanent(txn.catalog(), name)?;
    if schema == PUBLIC {
        return Err(at(name)(Error::unsupported("the schema \"public\" cannot be renamed")));
    }
    create(txn, to).map_err(at(to))?;
    let (old, new) = (Commented::Schema(schema.clone()), Commented::Schema(to.value.clone()));
    txn.catalog_mut().comments.rename(old, new);
    for object in objects_in(txn.catalog(), &schema) {
        put_in(cx, txn, object.id(), &to.value)?;
    }
    functions::move_all(txn, &schema, &to.value);
    txn.catalog_mut().schemas.retain(|other| *other != schema);
    Ok(())
}

fn drop(cx: &Context<'_>, txn: &mut Txn, name: &Ident, behavior: DropBehavior) -> Result<()> {
    let schema = permanent(txn.catalog(), name)?;
    let objects = objects_in(txn.catalog(), &schema);
    let own = txn.catalog().functions.iter().filter(|function| function.namespace == schema);
    let own: Vec<_> = own.cloned().collect();
    let function = own.first().map(|function| format!("function \"{}\"", function.name));
    if let (Some(object), DropBehavior::Restrict) =
        (objects.first().map(Object::to_string).or(function), behavior)
    {
        return Err(Error::still_needed(format!(
            "cannot drop schema \"{schema}\": {object} is in it; drop that first, or use CASCADE"
        )));
    }
    let (defined, others): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| matches!(object, Object::Type(_)));
    super::drop::remove(txn, &others, behavior)?;
    functions::remove(cx, txn, &own, behavior)?;
    types::remove(cx, txn, &Vec::from_iter(defined.iter().map(Object::id)), behavior)?;
    txn.catalog_mut().schemas.retain(|other| *other != schema);
    Ok(())
}

/// A table takes along its indexes and the sequences that it owns.
fn move_object(cx: &Context<'_>, txn: &mut Txn, name: &ObjectName, to: &Ident) -> Result<()> {
    let catalog = txn.catalog().clone();
    let (object, schema) = (
        catalog.require("table", qualify(name)?).map_err(at_name(name))?,
        permanent(&catalog, to)?,
    );
    if let Object::Table(table) = object
        && table.namespace != schema
    {
        let is_taken =
            |name: &&String| catalog.table_with_index(QualifiedName::new(&schema, name)).is_some();
        if let Some(index) = table.indexes.iter().map(|index| &index.name).find(is_taken) {
            return Err(Error::duplicate_object(format!(
                "index \"{index}\" already exists in \"{schema}\""
            )));
        }
    }
    let owned =
        catalog.sequences().filter(|s| s.owner.is_some_and(|(table, _)| table == object.id()));
    for object in owned.cloned().map(Object::Sequence).chain([object.clone()]) {
        put_in(cx, txn, object.id(), &schema)?;
    }
    Ok(())
}

fn put_in(cx: &Context<'_>, txn: &mut Txn, object: ObjectId, schema: &str) -> Result<()> {
    match txn.catalog().get(object).cloned() {
        Some(Object::Type(ty)) => types::relocate(cx, txn, &ty, schema, &ty.name),
        Some(other) => txn.catalog_mut().put(other.moved_to(schema)),
        None => Ok(()),
    }
}
