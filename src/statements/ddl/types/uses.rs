//! Which objects use a type, and giving them its new definition.

use std::sync::Arc;

use sqlparser::ast::ObjectName;

use crate::catalog::{Catalog, Lifetime, Object, ObjectId, Schema, UserType};
use crate::error::Result;
use crate::statements::context::Context;
use crate::statements::ddl::TableEditor;
use crate::statements::stored::texts::texts_of;
use crate::syntax::tree::quote_qualified;
use crate::syntax::types::user_type;
use crate::txn::Txn;
use crate::value::{Field, Type};

/// The name of the type, as SQL writes it.
pub(super) fn sql_name(ty: &UserType) -> String {
    quote_qualified(ty.qualified_name())
}

/// Whether `ty` is one of the enums with these `ids`, or has one inside it.
pub(super) fn has_enum(ty: &Type, ids: &[ObjectId]) -> bool {
    ty.contains(&|part| matches!(part, Type::Enum(found) if ids.contains(&ObjectId(found.id))))
}

/// Whether `name` is that of one of the types with these `ids`.
pub(super) fn is_among(catalog: &Catalog, name: &ObjectName, ids: &[ObjectId]) -> bool {
    user_type(catalog, name).is_some_and(|found| ids.contains(&found.id))
}

/// Whether `object` holds values of one of the types with these `ids`.
pub(super) fn holds(object: &Object, ids: &[ObjectId]) -> bool {
    let any_has = |fields: &[Field]| fields.iter().any(|field| has_enum(&field.ty, ids));
    match object {
        Object::Table(table) => {
            any_has(&table.schema.fields) || table.domains.values().any(|id| ids.contains(id))
        }
        Object::View(view) => view.log.as_ref().is_some_and(|log| any_has(&log.fields)),
        Object::Type(ty) => {
            has_enum(&ty.ty, ids) || ty.parent().is_some_and(|id| ids.contains(&id))
        }
        Object::Sequence(_) => false,
    }
}

/// Whether `object` holds values of one of those types, or has SQL that casts to one.
pub(super) fn uses(catalog: &Catalog, object: &Object, ids: &[ObjectId]) -> Result<bool> {
    for text in texts_of(&mut object.clone()) {
        if text.names_type(&|name| is_among(catalog, name, ids))? {
            return Ok(true);
        }
    }
    Ok(holds(object, ids))
}

/// The type `id`, and the domains that use it, directly or not.
pub(super) fn with_users(catalog: &Catalog, id: ObjectId) -> Result<Vec<ObjectId>> {
    let (mut found, mut known) = (vec![id], 0);
    while known < found.len() {
        known = found.len();
        for ty in catalog.user_types() {
            if !found.contains(&ty.id) && uses(catalog, &Object::Type(ty.clone()), &found)? {
                found.push(ty.id);
            }
        }
    }
    Ok(found)
}

/// Stores `ty` in the place of the type with its id, and renews each object that uses it. A
/// temporary one is renewed when its connection next looks at the catalog.
pub(super) fn redefine(cx: &Context<'_>, txn: &mut Txn, ty: UserType) -> Result<()> {
    let id = ty.id;
    txn.catalog_mut().put(Object::Type(Arc::new(ty)))?;
    let catalog = txn.catalog().clone();
    let ids = with_users(&catalog, id)?;
    for object in catalog.objects().filter(|object| object.id() != id) {
        if Lifetime::of(object.id()) == Lifetime::Temporary || !uses(&catalog, object, &ids)? {
            continue;
        }
        match catalog.with_present_types(object) {
            Object::Table(table) => {
                TableEditor::new(cx, txn, table.id)?.set_schema(Schema::clone(&table.schema))?;
            }
            renewed => txn.catalog_mut().put(renewed)?,
        }
    }
    Ok(())
}
