//! Schemas, the search path, and the catalog as one connection sees it.
//!
//! An object's schema is called its *namespace* in the code, where a *schema* is a table's fields.
//!
//! A connection's temporary objects are in a catalog of their own. Its statements see one catalog
//! that has them all, and the search path too. What they change in that is taken apart again:
//!
//! ```text
//! the database's catalog --+                               +--> permanent part
//! the temporary catalog  --+--> combined --> a statement --+
//! the search path        --+                               +--> temporary part
//! ```

use std::sync::Arc;

use super::name::{PUBLIC, QualifiedName, TEMPORARY, find_schema};
use super::{Catalog, DefaultSource, Object, ObjectId, Sequence, Table, UserType, View};
use crate::error::{Error, Result};
use crate::value::same_name;

/// Temporary objects count from here, so that no id means one thing in each catalog.
const FIRST_TEMPORARY_ID: u64 = 1 << 48;

/// The schemas in which names are looked up, as they were written. `None` is `public` alone.
pub(crate) type SearchPath = Option<Arc<[String]>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Permanent,
    /// Until the connection ends.
    Temporary,
}

impl Lifetime {
    pub fn of(id: ObjectId) -> Self {
        if id.0 >= FIRST_TEMPORARY_ID { Self::Temporary } else { Self::Permanent }
    }

    /// The least id that such an object has.
    pub fn first_id(self) -> u64 {
        match self {
            Self::Permanent => 0,
            Self::Temporary => FIRST_TEMPORARY_ID,
        }
    }
}

impl Object {
    /// The same object in the schema `namespace`.
    pub fn moved_to(&self, namespace: &str) -> Self {
        let namespace = namespace.to_owned();
        match self {
            Self::Table(table) => Self::Table(Arc::new(Table { namespace, ..Table::clone(table) })),
            Self::View(view) => Self::View(Arc::new(View { namespace, ..View::clone(view) })),
            Self::Sequence(sequence) => {
                Self::Sequence(Arc::new(Sequence { namespace, ..Sequence::clone(sequence) }))
            }
            Self::Type(ty) => Self::Type(Arc::new(UserType { namespace, ..UserType::clone(ty) })),
        }
    }

    /// The objects that it refers to by id.
    fn needs(&self) -> Vec<ObjectId> {
        match self {
            Self::Table(table) => {
                let sequences =
                    table.defaults.values().filter_map(|default| match default.source {
                        DefaultSource::Sequence(id) => Some(id),
                        _ => None,
                    });
                let read = table.query.iter().flat_map(|query| &query.view.sources);
                let parents = table.foreign_keys.iter().map(|key| key.parent);
                parents.chain(read.map(|source| source.object)).chain(sequences).collect()
            }
            Self::View(view) => view.sources.iter().map(|source| source.object).collect(),
            Self::Sequence(sequence) => sequence.owner.map_or(Vec::new(), |(table, _)| vec![table]),
            Self::Type(_) => Vec::new(),
        }
    }

    fn is_plain_view(&self) -> bool {
        matches!(self, Self::View(view) if view.log.is_none())
    }
}

impl Catalog {
    /// The schema for users' objects that `written` stands for, as it was created.
    pub fn schema(&self, written: &str) -> Option<&str> {
        match find_schema(written) {
            Some(schema) => Some(schema).filter(|schema| matches!(*schema, PUBLIC | TEMPORARY)),
            None => {
                let created = self.schemas.iter().find(|schema| same_name(schema, written));
                // `temp` is SQLite's name for the temporary schema.
                created.map(String::as_str).or(same_name(written, "temp").then_some(TEMPORARY))
            }
        }
    }

    pub fn require_schema(&self, written: &str) -> Result<&str> {
        self.schema(written)
            .ok_or_else(|| Error::no_such_schema(format!("schema \"{written}\" not found")))
    }

    /// The schema that a new object goes to if its name has none.
    pub fn current_schema(&self) -> Option<&str> {
        let Some(path) = &self.search_path else { return Some(PUBLIC) };
        let mut existing = path.iter().filter_map(|written| self.schema(written));
        existing.find(|schema| *schema != TEMPORARY)
    }

    /// The schema of a new object called `name`.
    pub fn schema_for(&self, name: QualifiedName<'_>) -> Result<String> {
        let schema = match name.schema {
            Some(written) => self.require_schema(written)?,
            None => self.current_schema().ok_or_else(|| {
                Error::no_such_schema(format!("search_path has no schema to create \"{name}\" in"))
            })?,
        };
        Ok(schema.to_owned())
    }

    /// How early the lookup of `name` comes to `namespace`, if it ever does.
    pub fn rank(
        &self,
        name: QualifiedName<'_>,
        path: &SearchPath,
        namespace: &str,
    ) -> Option<usize> {
        let is_it = |written: &str| self.schema(written) == Some(namespace);
        match (name.schema, path) {
            (Some(written), _) => is_it(written).then_some(0),
            (None, _) if namespace == TEMPORARY => Some(0),
            (None, None) => (namespace == PUBLIC).then_some(1),
            (None, Some(path)) => path.iter().position(|written| is_it(written)).map(|at| at + 1),
        }
    }

    /// What `text` means as the name of a table in the API, where nothing is quoted: that very
    /// name if an object has it, and else a schema and a name with a dot between.
    pub fn spelled<'a>(&self, text: &'a str) -> QualifiedName<'a> {
        let whole = QualifiedName::unqualified(text);
        match text.split_once('.') {
            Some((schema, name)) if self.find(whole).is_none() && self.schema(schema).is_some() => {
                QualifiedName::new(schema, name)
            }
            _ => whole,
        }
    }

    /// This catalog with a connection's objects and its search path. A temporary view is gone once
    /// something that it reads is.
    pub fn combined(&self, temporary: Option<&Self>, path: &SearchPath) -> Self {
        let mut combined = Self { search_path: path.clone(), ..self.clone() };
        let objects = || temporary.into_iter().flat_map(Self::objects);
        let has_types = self.user_types().next().is_some();
        for object in objects() {
            combined.insert(if has_types {
                self.with_present_types(object)
            } else {
                object.clone()
            });
        }
        while let Some(broken) = objects().find(|object| {
            combined.get(object.id()).is_some()
                && object.needs().iter().any(|id| combined.get(*id).is_none())
        }) {
            combined.remove(broken.id());
        }
        for (on, text) in temporary.into_iter().flat_map(|catalog| catalog.comments.iter()) {
            combined.comments.set(on.clone(), text);
        }
        combined
    }

    /// The objects with this `lifetime`, after a statement has changed the combined catalog `before`
    /// into this one. Fails if the statement also changed objects of the other lifetime, or made
    /// one kind depend on the other.
    pub fn part(&self, lifetime: Lifetime, before: &Self) -> Result<Self> {
        let is_own = |object: &&Object| Lifetime::of(object.id()) == lifetime;
        let is_new = |object: &&Object| !before.get(object.id()).is_some_and(|old| old.is(object));
        let is_lost = |old: &&Object| {
            self.get(old.id()).is_none()
                && !(lifetime == Lifetime::Permanent && old.is_plain_view())
        };
        let mut changed = self.objects().filter(is_new).chain(before.objects().filter(is_lost));
        if let Some(other) = changed.find(|object| !is_own(object)) {
            return Err(Error::unsupported(format!(
                "one statement cannot change both temporary and permanent objects, such as {other}"
            )));
        }
        for object in self.objects().filter(is_new) {
            let may_read_any = lifetime == Lifetime::Temporary && object.is_plain_view();
            let needs = object.needs();
            let mut others = needs.iter().filter_map(|id| self.get(*id)).filter(|o| !is_own(o));
            if let Some(other) = others.next().filter(|_| !may_read_any) {
                return Err(Error::unsupported(format!(
                    "{object} cannot refer to {other}, since only one of them is temporary"
                )));
            }
            if (object.namespace() == TEMPORARY) != (lifetime == Lifetime::Temporary) {
                return Err(Error::unsupported(format!(
                    "{object} cannot move into or out of the temporary schema"
                )));
            }
        }
        let mut part = match lifetime {
            Lifetime::Permanent => Self { search_path: None, ..self.clone() },
            Lifetime::Temporary => Self { next_id: self.next_id, ..Self::default() },
        };
        for object in self.objects() {
            match (is_own(&object), lifetime) {
                (true, Lifetime::Temporary) => part.insert(object.clone()),
                (false, Lifetime::Permanent) => part.remove(object.id()),
                _ => {}
            }
        }
        Ok(Self { comments: self.comments.part(lifetime), ..part })
    }
}
