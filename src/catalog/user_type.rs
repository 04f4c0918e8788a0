//! The types that users define: enums and domains.
//!
//! A column of an enum has a copy of the labels in its type, so that rows can be read and cast with
//! no catalog at hand. A column of a domain has the type of the domain's values, and its table
//! names the domain, whose rules are applied when a row is written.

use std::sync::Arc;

use super::{Catalog, Object, ObjectId, QualifiedName};
pub(crate) use crate::proto::Domain;
use crate::value::{Field, Type};

#[derive(Clone, Debug)]
pub(crate) struct UserType {
    pub id: ObjectId,
    pub namespace: String,
    pub name: String,
    /// The type of its values.
    pub ty: Type,
    /// `None` for an enum.
    pub domain: Option<Domain>,
}

impl UserType {
    pub fn qualified_name(&self) -> QualifiedName<'_> {
        QualifiedName::new(&self.namespace, &self.name)
    }

    /// The domain that this one narrows.
    pub fn parent(&self) -> Option<ObjectId> {
        self.domain.as_ref()?.parent.map(ObjectId)
    }
}

impl Catalog {
    pub fn user_types(&self) -> impl Iterator<Item = &Arc<UserType>> {
        self.objects().filter_map(|o| if let Object::Type(t) = o { Some(t) } else { None })
    }

    pub fn user_type(&self, name: QualifiedName<'_>) -> Option<&Arc<UserType>> {
        if let Some(Object::Type(found)) = self.find(name) { Some(found) } else { None }
    }

    pub fn user_type_by_id(&self, id: ObjectId) -> Option<&Arc<UserType>> {
        if let Some(Object::Type(found)) = self.get(id) { Some(found) } else { None }
    }

    /// Gives each enum inside `ty` its present definition. One that the catalog does not have, as
    /// from the past or from a file, becomes text.
    pub fn refresh_enums(&self, ty: &mut Type) {
        ty.change_leaves(&mut |leaf| {
            if let Type::Enum(old) = leaf {
                let now = self.user_type_by_id(ObjectId(old.id)).filter(|now| now.domain.is_none());
                *leaf = now.map_or(Type::Text, |now| now.ty.clone());
            }
        });
    }

    /// A copy of `object` with the present definitions of its enums. What was compiled for the
    /// original does not serve the copy.
    pub fn with_present_types(&self, object: &Object) -> Object {
        let mut copy = object.clone();
        let refresh = |field: &mut Field| self.refresh_enums(&mut field.ty);
        match &mut copy {
            Object::Table(table) => {
                Arc::make_mut(&mut Arc::make_mut(table).schema).fields.iter_mut().for_each(refresh);
            }
            Object::View(view) => {
                if let Some(log) = &mut Arc::make_mut(view).log {
                    log.fields.iter_mut().for_each(refresh);
                }
            }
            Object::Type(ty) => self.refresh_enums(&mut Arc::make_mut(ty).ty),
            _ => {}
        }
        copy
    }

    /// The domain with `id`, and then each that it narrows.
    pub fn domains_from(&self, id: ObjectId) -> impl Iterator<Item = (&Arc<UserType>, &Domain)> {
        // A parent is older than its child, which also ends a cycle in a damaged catalog.
        let parent = |child: &&Arc<UserType>| {
            self.user_type_by_id(child.parent().filter(|parent| *parent < child.id)?)
        };
        let chain = std::iter::successors(self.user_type_by_id(id), parent);
        chain.filter_map(|found| Some((found, found.domain.as_ref()?)))
    }
}
