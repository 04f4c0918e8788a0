//! The names of types in stored SQL.
//!
//! Each is stored with its schema, so that it means the same under every search path, and is
//! rewritten when the type is renamed or moved.

use std::sync::Arc;

use sqlparser::ast::{DataType, Ident, ObjectName};

use super::uses::{redefine, sql_name};
use crate::catalog::{Catalog, Object, UserType};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::stored::texts::{texts_of, type_names};
use crate::syntax::parse;
use crate::syntax::tree::quote;
use crate::syntax::types::{sql_type, user_type};
use crate::txn::Txn;
use crate::value::{EnumType, Type};

/// Fails if `name` would hide a built-in type.
pub(super) fn require_not_built_in(name: &str) -> Result<()> {
    match sql_type(&DataType::Custom(Ident::new(name).into(), Vec::new())) {
        Ok(_) => Err(Error::duplicate_object(format!("\"{name}\" is a built-in type"))),
        Err(_) => Ok(()),
    }
}

/// Adds the schemas to the names of types in each object that has changed since `before`.
pub(crate) fn qualify_casts(txn: &mut Txn, before: &Catalog) -> Result<()> {
    let catalog = txn.catalog().clone();
    if catalog.user_types().next().is_none() {
        return Ok(());
    }
    let meant = |name: &ObjectName| user_type(&catalog, name).filter(|_| name.0.len() == 1);
    let is_new = |object: &&Object| !before.get(object.id()).is_some_and(|old| old.is(object));
    let mut changed = catalog.objects().filter(is_new);
    changed.try_for_each(|object| respell(txn, object, &|name| meant(name).map(|ty| &**ty)))
}

/// Renames the type or moves it to another schema, in the SQL that casts to it too.
pub(crate) fn relocate(
    cx: &Context<'_>,
    txn: &mut Txn,
    old: &UserType,
    namespace: &str,
    name: &str,
) -> Result<()> {
    require_not_built_in(name)?;
    let before = txn.catalog().clone();
    let is_it = |name: &ObjectName| user_type(&before, name).is_some_and(|ty| ty.id == old.id);
    let mut moved = UserType { namespace: namespace.into(), name: name.into(), ..old.clone() };
    for object in before.objects() {
        respell(txn, object, &|name| is_it(name).then_some(&moved))?;
    }
    let name = sql_name(&moved);
    if let (Type::Enum(definition), None) = (&mut moved.ty, &moved.domain) {
        *definition = Arc::new(EnumType { name, ..EnumType::clone(definition) });
    }
    redefine(cx, txn, moved)
}

/// In the SQL of `object`, writes the full name of the type that `meant` gives for a name.
fn respell<'a>(
    txn: &mut Txn,
    object: &Object,
    meant: &dyn Fn(&ObjectName) -> Option<&'a UserType>,
) -> Result<()> {
    let (mut object, mut has_changed) = (object.clone(), false);
    for text in texts_of(&mut object) {
        if !text.names_type(&|name| meant(name).is_some())? {
            continue;
        }
        let mut outcome = Ok(());
        let mut rename = |name: &mut ObjectName| {
            let Some(ty) = meant(name) else { return };
            match parse::name(&format!("{}.{}", quote(&ty.namespace), quote(&ty.name))) {
                Ok(full) => *name = full,
                Err(error) => outcome = Err(error),
            }
        };
        *text.sql = text.edited(&mut |part| type_names(part, &mut rename))?;
        outcome?;
        has_changed = true;
    }
    if has_changed { txn.catalog_mut().put(object) } else { Ok(()) }
}
