//! What `COMMENT ON` stores. Comments are kept apart from objects, and change no definition.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Catalog, Lifetime, Object, ObjectId};
use crate::error::{Error, Result};
use crate::proto::{self, comment::Kind};
use crate::value::FieldId;

/// What a comment is on. Each name is spelled as the catalog has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Commented {
    Schema(String),
    /// A function, by its [signature](super::Function::signature).
    Function(String),
    Object(ObjectId),
    /// A view's columns count from 1.
    Column(ObjectId, FieldId),
    Constraint(ObjectId, String),
    Index(ObjectId, String),
    Trigger(ObjectId, String),
}

impl Commented {
    /// The object that it is, or is part of.
    pub fn object(&self) -> Option<ObjectId> {
        match self {
            Self::Schema(_) | Self::Function(_) => None,
            Self::Object(id)
            | Self::Column(id, _)
            | Self::Constraint(id, _)
            | Self::Index(id, _)
            | Self::Trigger(id, _) => Some(*id),
        }
    }

    fn encode(&self, text: &str) -> proto::Comment {
        let (kind, field, name) = match self {
            Self::Schema(name) => (Kind::Schema, 0, &**name),
            Self::Function(signature) => (Kind::Function, 0, &**signature),
            Self::Object(_) => (Kind::Object, 0, ""),
            Self::Column(_, field) => (Kind::Column, field.0, ""),
            Self::Constraint(_, name) => (Kind::Constraint, 0, &**name),
            Self::Index(_, name) => (Kind::Index, 0, &**name),
            Self::Trigger(_, name) => (Kind::Trigger, 0, &**name),
        };
        let object = self.object().map_or(0, |id| id.0);
        proto::Comment { kind: kind.into(), object, field, name: name.into(), text: text.into() }
    }

    fn decode(stored: &proto::Comment) -> Result<Self> {
        let (id, name) = (ObjectId(stored.object), stored.name.clone());
        let kind = Kind::try_from(stored.kind);
        Ok(match kind.map_err(|_| Error::invalid("a comment is on an unknown kind of object"))? {
            Kind::Schema => Self::Schema(name),
            Kind::Function => Self::Function(name),
            Kind::Object => Self::Object(id),
            Kind::Column => Self::Column(id, FieldId(stored.field)),
            Kind::Constraint => Self::Constraint(id, name),
            Kind::Index => Self::Index(id, name),
            Kind::Trigger => Self::Trigger(id, name),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Comments(Arc<BTreeMap<Commented, Arc<str>>>);

impl Comments {
    pub fn iter(&self) -> impl Iterator<Item = (&Commented, &str)> {
        self.0.iter().map(|(on, text)| (on, &**text))
    }

    pub fn get(&self, on: &Commented) -> Option<&str> {
        self.0.get(on).map(|text| &**text)
    }

    /// An empty `text` removes the comment.
    pub fn set(&mut self, on: Commented, text: &str) {
        if !text.is_empty() {
            Arc::make_mut(&mut self.0).insert(on, text.into());
        } else if self.0.contains_key(&on) {
            Arc::make_mut(&mut self.0).remove(&on);
        }
    }

    /// Moves the comment on `old`, if there is one, to `new`.
    pub fn rename(&mut self, old: Commented, new: Commented) {
        if let Some(text) = self.0.get(&old).cloned() {
            self.set(old, "");
            self.set(new, &text);
        }
    }

    /// The comments on the objects that have this `lifetime`.
    pub(super) fn part(&self, lifetime: Lifetime) -> Self {
        let is_own =
            |on: &Commented| on.object().map_or(Lifetime::Permanent, Lifetime::of) == lifetime;
        let mut part = self.clone();
        self.0.keys().filter(|on| !is_own(on)).for_each(|on| part.set(on.clone(), ""));
        part
    }

    pub(super) fn changes_since(&self, before: &Self) -> Vec<proto::Comment> {
        if Arc::ptr_eq(&self.0, &before.0) {
            return Vec::new();
        }
        let removed = before.0.keys().filter(|on| self.get(on).is_none()).map(|on| (on, ""));
        let changed = self.iter().filter(|(on, text)| before.get(on) != Some(text));
        removed.chain(changed).map(|(on, text)| on.encode(text)).collect()
    }

    pub(super) fn apply(&mut self, changes: &[proto::Comment]) -> Result<()> {
        for change in changes {
            self.set(Commented::decode(change)?, &change.text);
        }
        Ok(())
    }
}

impl Object {
    /// The id and the name of each column of a table or a view.
    pub fn column_names(&self) -> Vec<(FieldId, &str)> {
        match self {
            Self::Table(table) => table.columns().iter().map(|f| (f.id, &*f.name)).collect(),
            Self::View(view) => (1..).map(FieldId).zip(view.columns.iter().map(|c| &**c)).collect(),
            _ => Vec::new(),
        }
    }

    /// The names of the constraints of a table or a domain.
    pub fn constraint_names(&self) -> Vec<&str> {
        match self {
            Self::Table(table) => table.constraint_names().collect(),
            Self::Type(ty) => ty.domain.iter().flat_map(|d| &d.checks).map(|c| &*c.name).collect(),
            _ => Vec::new(),
        }
    }
}

impl Catalog {
    /// Whether `on` still exists.
    pub fn has(&self, on: &Commented) -> bool {
        let object = on.object().and_then(|id| self.get(id));
        match (on, object) {
            (Commented::Schema(name), _) => self.schema(name) == Some(name),
            (Commented::Function(signature), _) => {
                self.functions.iter().any(|function| function.signature() == *signature)
            }
            (_, None) => false,
            (Commented::Object(_), _) => true,
            (Commented::Column(_, id), Some(Object::Table(table))) => {
                table.schema.position(*id).is_some()
            }
            (Commented::Column(_, id), Some(object)) => {
                object.column_names().iter().any(|(own, _)| own == id)
            }
            (Commented::Constraint(_, name) | Commented::Index(_, name), Some(object)) => {
                object.constraint_names().contains(&name.as_str())
            }
            (Commented::Trigger(_, name), Some(object)) => {
                object.triggers().iter().any(|trigger| trigger.name == *name)
            }
        }
    }
}
