//! `CREATE`, `ALTER` and `DROP` of enums and domains.
//!
//! A change to a type gives each table and view that uses it a new definition, even where nothing
//! in that differs. So what was compiled for the old type is compiled again, and a transaction that
//! has written under the old one conflicts.

mod domains;
mod drop;
mod enums;
mod names;
mod uses;

use std::sync::Arc;

use sqlparser::ast::ObjectName;

pub(super) use self::drop::{strip_table, types as remove};
use self::names::require_not_built_in;
pub(super) use self::names::{qualify_casts, relocate};
use super::DropBehavior;
use crate::catalog::{Catalog, Domain, Object, ObjectId, UserType};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{TypeChange, TypeKind, TypeStatement, refuse};
use crate::txn::Txn;
use crate::value::Type;

pub(super) fn run(cx: &Context<'_>, txn: &mut Txn, statement: &TypeStatement) -> Result<()> {
    refuse("a type", &[(!cx.params.is_empty(), "parameters")])?;
    match statement {
        TypeStatement::CreateEnum { name, labels } => {
            let blank = create(txn, name, Type::Text, None)?;
            enums::set_labels(txn, &blank, labels.clone())
        }
        TypeStatement::CreateDomain { name, base, options } => {
            let (ty, domain) = domains::made_from(txn.catalog(), base)?;
            let id = create(txn, name, ty, Some(domain))?.id;
            options.iter().try_for_each(|option| domains::add_option(cx, txn, id, option))
        }
        TypeStatement::Alter { kind, name, change } => {
            let found = find(txn.catalog(), *kind, name)?.clone();
            match change {
                TypeChange::Rename(to) => relocate(cx, txn, &found, &found.namespace, &to.value),
                TypeChange::AddValue { label, if_not_exists: true, .. }
                    if enums::definition(&found)?.has(label) =>
                {
                    Ok(())
                }
                TypeChange::AddValue { label, place, .. } => {
                    enums::add(cx, txn, &found, label, place)
                }
                TypeChange::RenameValue { old, new } => enums::relabel(cx, txn, &found, old, new),
                TypeChange::Domain(change) => domains::alter(cx, txn, found.id, change),
            }
        }
        TypeStatement::Drop { kind, names, if_exists, cascade } => {
            let catalog = txn.catalog().clone();
            let is_missing = |name| qualify(name).is_ok_and(|name| catalog.find(name).is_none());
            let names = names.iter().filter(|name| !(*if_exists && is_missing(name)));
            let ids = names.map(|name| Ok(find(&catalog, *kind, name)?.id));
            drop::types(cx, txn, &ids.collect::<Result<Vec<_>>>()?, DropBehavior::written(*cascade))
        }
    }
}

fn find<'a>(
    catalog: &'a Catalog,
    kind: TypeKind,
    written: &ObjectName,
) -> Result<&'a Arc<UserType>> {
    let (name, word) =
        (qualify(written)?, if kind == TypeKind::Domain { "domain" } else { "type" });
    match catalog.find(name) {
        Some(Object::Type(found)) if kind == TypeKind::Type || found.domain.is_some() => Ok(found),
        Some(other) => Err(Error::wrong_object_type(format!("{other} is not a {word}"))),
        None => {
            let known = catalog.user_types().map(|found| found.name.as_str());
            Err(Error::unknown_name(format!("{word} \"{name}\" not found"), name.name, known))
        }
    }
    .map_err(at_name(written))
}

fn create(
    txn: &mut Txn,
    written: &ObjectName,
    ty: Type,
    domain: Option<Domain>,
) -> Result<Arc<UserType>> {
    let name = qualify(written)?;
    require_not_built_in(name.name).map_err(at_name(written))?;
    let namespace = txn.catalog().schema_for(name).map_err(at_name(written))?;
    let (id, name) = (ObjectId(txn.allocate_id()?), name.name.into());
    let created = Arc::new(UserType { id, namespace, name, ty, domain });
    txn.catalog_mut().put(Object::Type(created.clone())).map_err(at_name(written))?;
    Ok(created)
}
