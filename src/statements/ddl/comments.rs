//! `COMMENT ON`, and dropping comments with what they are on.

use sqlparser::ast::{Ident, ObjectName};

use super::routines::functions;
use crate::catalog::{Catalog, Commented, Object};
use crate::error::{Error, Result};
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{Comment, CommentOn, at};
use crate::syntax::types::user_type;
use crate::txn::Txn;
use crate::value::same_name;

pub(super) fn set(txn: &mut Txn, comment: &Comment) -> Result<()> {
    let on = find(txn.catalog(), &comment.on)?;
    txn.catalog_mut().comments.set(on, &comment.text);
    Ok(())
}

/// Removes the comments on what no longer exists.
pub(super) fn drop_orphans(txn: &mut Txn) {
    let catalog = txn.catalog().clone();
    for (on, _) in catalog.comments.iter().filter(|(on, _)| !catalog.has(on)) {
        txn.catalog_mut().comments.set(on.clone(), "");
    }
}

/// The one of `names` that `wanted` means. `kind` is what the error calls it.
fn spelled<'a>(
    kind: &str,
    wanted: &Ident,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<String> {
    let found = names.into_iter().find(|name| same_name(name, &wanted.value));
    let missing = || Error::not_found(format!("{kind} \"{}\" not found", wanted.value));
    found.map(String::from).ok_or_else(|| at(wanted)(missing()))
}

fn find(catalog: &Catalog, on: &CommentOn) -> Result<Commented> {
    let object = |kind, name: &ObjectName| -> Result<&Object> {
        catalog.require(kind, qualify(name)?).map_err(at_name(name))
    };
    let ty = |name: &ObjectName| {
        let missing = Error::not_found(format!("type \"{}\" not found", qualify(name)?));
        let found = user_type(catalog, name).and_then(|ty| catalog.get(ty.id));
        found.ok_or_else(|| at_name(name)(missing))
    };
    let constraint = |of: &Object, name| {
        Ok(Commented::Constraint(of.id(), spelled("constraint", name, of.constraint_names())?))
    };
    match on {
        CommentOn::Schema(name) => {
            Ok(Commented::Schema(catalog.require_schema(&name.value).map_err(at(name))?.into()))
        }
        CommentOn::Function(name) => {
            Ok(Commented::Function(functions::require(catalog, name)?.signature()))
        }
        CommentOn::Relation(kind, name) => match object(kind, name)? {
            found if found.kind() == *kind => Ok(Commented::Object(found.id())),
            other => Err(Error::wrong_object_type(format!("{other} is not a {kind}"))),
        },
        CommentOn::Type(name) => Ok(Commented::Object(ty(name)?.id())),
        CommentOn::Index(written) => {
            let name = qualify(written)?;
            // A primary key is an index too, to PostgreSQL.
            let has_key = || {
                let mut tables = catalog.tables().filter(|t| same_name(&t.key_name, name.name));
                tables.find(|t| catalog.rank(name, &catalog.search_path, &t.namespace).is_some())
            };
            let missing = || Error::not_found(format!("index \"{name}\" not found"));
            let table = catalog.table_with_index(name).or_else(has_key).ok_or_else(missing)?;
            let name = spelled("index", &Ident::new(name.name), table.constraint_names())?;
            Ok(Commented::Index(table.id, name))
        }
        CommentOn::Column { table, name } => {
            let (table, wanted) = (object("table", table)?, &name.value);
            let columns = table.column_names();
            match columns.iter().find(|(_, own)| same_name(own, wanted)) {
                Some((id, _)) => Ok(Commented::Column(table.id(), *id)),
                None => Err(at(name)(Error::unknown_column(
                    format!("column \"{wanted}\" not found in \"{}\"", table.name()),
                    wanted,
                    columns.iter().map(|(_, own)| *own),
                ))),
            }
        }
        CommentOn::Constraint { table, name } => constraint(object("table", table)?, name),
        CommentOn::DomainConstraint { domain, name } => constraint(ty(domain)?, name),
        CommentOn::Trigger { table, name } => {
            let table = object("table", table)?;
            let names = table.triggers().iter().map(|trigger| trigger.name.as_str());
            Ok(Commented::Trigger(table.id(), spelled("trigger", name, names)?))
        }
    }
}
