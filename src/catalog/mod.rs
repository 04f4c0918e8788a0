//! What a database's objects are, and how their rows and keys become bytes.
//!
//! A [`Catalog`] is a value: a transaction changes its own copy, and a commit logs the difference.
//! Objects refer to each other, and to columns, by id, so a rename changes one string.

mod comments;
mod directory;
mod encoding;
pub(crate) mod features;
pub(crate) mod key;
mod live;
pub(crate) mod name;
mod namespaces;
pub(crate) mod reconcile;
mod routine;
pub(crate) mod row;
mod schema;
pub(crate) mod sharding;
mod table;
mod user_type;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};

pub(crate) use comments::{Commented, Comments};
pub(crate) use encoding::{decode_field, decode_schema, encode_field, encode_schema};
pub(crate) use key::set::KeySet;
pub(crate) use live::Live;
pub(crate) use name::QualifiedName;
pub(crate) use namespaces::{Lifetime, SearchPath};
pub(crate) use routine::{DeclaredVolatility, Event, Function, Parameter, Timing, Trigger};
pub(crate) use schema::{MAX_COLUMNS, ROW_ID, Schema, require_shallow};
pub(crate) use table::{
    Action, Check, ColumnDefault, DefaultSource, Edition, ForeignKey, Index, Method, Metric,
    Search, SearchIndex, Table, ViewIndex,
};
pub(crate) use user_type::{Domain, UserType};

use self::directory::Directory;
use crate::error::{Error, Result};
use crate::value::{Field, FieldId, same_name};

/// The number of commits that a database had at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u64);

impl Version {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A table, view, sequence or type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId(pub u64);

/// The rows of a table or a view log. A table gets new storage when it is truncated or rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StorageId(pub u64);

#[derive(Clone, Debug)]
pub(crate) struct View {
    pub id: ObjectId,
    pub namespace: String,
    pub name: String,
    /// The query as it was written. `sources` says what its names meant then.
    pub sql: String,
    pub edition: Edition,
    pub columns: Vec<String>,
    pub sources: Vec<ViewSource>,
    /// Where an append-only materialized view keeps its rows.
    pub log: Option<ViewLogSpec>,
    pub triggers: Vec<Trigger>,
}

impl View {
    /// What `name` meant in its query.
    pub fn source(&self, name: QualifiedName<'_>) -> Option<&ViewSource> {
        let with = |qualifier: &str| {
            let mut named = self.sources.iter().filter(|source| same_name(&source.name, name.name));
            named.find(|source| same_name(&source.qualifier, qualifier))
        };
        name.schema.and_then(with).or_else(|| with(""))
    }
}

/// The query of a materialized view that is refreshed or live. Its rows are those of a table.
#[derive(Clone, Debug)]
pub(crate) struct StoredQuery {
    /// As it was created. [`Table::view`] gives it under its present names.
    pub view: View,
    pub is_populated: bool,
    pub live: Option<Live>,
}

#[derive(Clone, Debug)]
pub(crate) struct ViewLogSpec {
    pub storage: StorageId,
    pub fields: Vec<Field>,
    /// The position in `fields` of the column that holds each row's event time.
    pub event_time: Option<usize>,
    /// How long rows stay, in microseconds.
    pub retention: Option<i64>,
    /// Set if its table is sharded: after how long without a row, in microseconds, a shard no longer
    /// holds retention back.
    pub idle_timeout: Option<i64>,
}

impl ViewLogSpec {
    /// The earliest event time that the view shows, once it has seen `frontier`.
    pub fn horizon(&self, frontier: Option<i64>) -> Option<i64> {
        Some(frontier?.saturating_sub(self.retention?))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ViewSource {
    /// The schema written before the name, or empty if the name alone meant the same.
    pub qualifier: String,
    pub name: String,
    pub object: ObjectId,
    /// A table's columns under the names they had, and which of them the view reads.
    pub fields: Vec<Field>,
    pub used: Vec<FieldId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Sequence {
    pub id: ObjectId,
    pub namespace: String,
    pub name: String,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub owner: Option<(ObjectId, FieldId)>,
}

impl Sequence {
    /// The value that follows `last`, or the first one.
    pub fn after(&self, last: Option<i64>) -> Result<i64> {
        let started = last
            .filter(|&last| self.increment < 0 || last >= self.min.saturating_sub(self.increment));
        let next = started.map_or(Some(self.start), |last| last.checked_add(self.increment));
        let exhausted = || Error::limit(format!("sequence \"{}\" has no value left", self.name));
        next.filter(|next| (self.min..=self.max).contains(next)).ok_or_else(exhausted)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Object {
    Table(Arc<Table>),
    View(Arc<View>),
    Sequence(Arc<Sequence>),
    Type(Arc<UserType>),
}

impl Object {
    pub fn id(&self) -> ObjectId {
        match self {
            Self::Table(table) => table.id,
            Self::View(view) => view.id,
            Self::Sequence(sequence) => sequence.id,
            Self::Type(ty) => ty.id,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
            Self::Sequence(sequence) => &sequence.name,
            Self::Type(ty) => &ty.name,
        }
    }

    pub fn namespace(&self) -> &str {
        match self {
            Self::Table(table) => &table.namespace,
            Self::View(view) => &view.namespace,
            Self::Sequence(sequence) => &sequence.namespace,
            Self::Type(ty) => &ty.namespace,
        }
    }

    pub fn qualified_name(&self) -> QualifiedName<'_> {
        QualifiedName::new(self.namespace(), self.name())
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Table(table) if table.query.is_some() => "materialized view",
            Self::Table(_) => "table",
            Self::View(view) if view.log.is_some() => "materialized view",
            Self::View(_) => "view",
            Self::Sequence(_) => "sequence",
            Self::Type(ty) if ty.domain.is_some() => "domain",
            Self::Type(_) => "type",
        }
    }

    /// Whether both share one allocation. Equal copies do not count.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Table(a), Self::Table(b)) => Arc::ptr_eq(a, b),
            (Self::View(a), Self::View(b)) => Arc::ptr_eq(a, b),
            (Self::Sequence(a), Self::Sequence(b)) => Arc::ptr_eq(a, b),
            (Self::Type(a), Self::Type(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind(), self.qualified_name())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    objects: BTreeMap<ObjectId, Object>,
    /// The objects that have each name, which is in lower case. Each is in another schema.
    names: HashMap<String, Vec<ObjectId>>,
    /// Made from the objects when it is first needed, and forgotten when they change.
    directory: OnceLock<Arc<Directory>>,
    pub comments: Comments,
    /// The schemas that users have created.
    pub schemas: Vec<String>,
    /// Oldest first.
    pub functions: Arc<Vec<Function>>,
    /// Set only in the catalog that a connection [sees](Self::combined).
    pub search_path: SearchPath,
    /// The next id to give out, which is above every object and storage id ever used.
    pub next_id: u64,
    /// The defaults that `ALTER DATABASE SET` stored.
    pub settings: BTreeMap<String, String>,
    /// In a member shard: the version of the home shard that its one table was copied from.
    pub home_version: Version,
}

impl Catalog {
    fn directory(&self) -> &Directory {
        self.directory.get_or_init(|| Arc::new(Directory::of(self)))
    }

    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.objects.get(&id)
    }

    pub fn find(&self, name: QualifiedName<'_>) -> Option<&Object> {
        self.find_along(name, &self.search_path)
    }

    pub fn find_along(&self, name: QualifiedName<'_>, path: &SearchPath) -> Option<&Object> {
        let ids =
            self.names.get(name.name).or_else(|| self.names.get(&name.name.to_lowercase()))?;
        let ranked = |id: &ObjectId| {
            let object = self.get(*id)?;
            Some((self.rank(name, path, object.namespace())?, object))
        };
        ids.iter().filter_map(ranked).min_by_key(|(rank, _)| *rank).map(|(_, object)| object)
    }

    /// The object called `name`. `kind` is what the error calls it.
    pub fn require(&self, kind: &str, name: QualifiedName<'_>) -> Result<&Object> {
        self.find(name).ok_or_else(|| {
            let known: Vec<_> = self.objects().map(|o| o.qualified_name().to_string()).collect();
            let elsewhere = self.objects().find(|object| same_name(object.name(), name.name));
            if let Some(other) = elsewhere {
                let schema = other.namespace();
                return Error::no_such_table(format!(
                    "{kind} \"{name}\" not found; the schema \"{schema}\" has one"
                ));
            }
            let known = known.iter().map(String::as_str);
            Error::unknown_table(format!("{kind} \"{name}\" not found"), name.name, known)
        })
    }

    pub fn table(&self, name: QualifiedName<'_>) -> Result<&Arc<Table>> {
        match self.require("table", name)? {
            Object::Table(table) => Ok(table),
            other => Err(Error::wrong_object_type(format!("{other} is not a table"))),
        }
    }

    pub fn sequence(&self, name: QualifiedName<'_>) -> Result<&Arc<Sequence>> {
        match self.require("sequence", name)? {
            Object::Sequence(sequence) => Ok(sequence),
            other => Err(Error::wrong_object_type(format!("{other} is not a sequence"))),
        }
    }

    pub fn table_by_id(&self, id: ObjectId) -> Result<&Arc<Table>> {
        match self.get(id) {
            Some(Object::Table(table)) => Ok(table),
            _ => Err(Error::no_such_table(format!("table {} no longer exists", id.0))),
        }
    }

    pub fn sequence_by_id(&self, id: ObjectId) -> Result<&Arc<Sequence>> {
        match self.get(id) {
            Some(Object::Sequence(sequence)) => Ok(sequence),
            _ => Err(Error::no_such_table(format!("sequence {} no longer exists", id.0))),
        }
    }

    /// Whether both are the same catalog, even if a follower has decoded it twice.
    pub fn same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.changes_since(&Self::default()) == other.changes_since(&Self::default())
    }

    /// Whether it has changed or dropped a function of `before`, or an object other than a table or
    /// a sequence.
    pub fn redefines_more_than_tables(&self, before: &Self) -> bool {
        let mut others =
            before.objects().filter(|old| !matches!(old, Object::Table(_) | Object::Sequence(_)));
        others.any(|old| !self.get(old.id()).is_some_and(|new| new.is(old)))
            || before.functions.iter().any(|old| !self.functions.contains(old))
    }

    /// Oldest first.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.objects().filter_map(|o| if let Object::Table(t) = o { Some(t) } else { None })
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.objects().filter_map(|o| if let Object::View(v) = o { Some(v) } else { None })
    }

    /// The append-only materialized views.
    pub fn view_logs(&self) -> impl Iterator<Item = (&Arc<View>, &ViewLogSpec)> {
        self.directory().view_logs.iter().filter_map(|view| Some((view, view.log.as_ref()?)))
    }

    /// The append-only views that are made from `table`.
    pub fn view_logs_of(
        &self,
        table: ObjectId,
    ) -> impl Iterator<Item = (&Arc<View>, &ViewLogSpec)> {
        self.view_logs().filter(move |(view, _)| view.sources.iter().any(|s| s.object == table))
    }

    pub fn view_log_in(&self, storage: StorageId) -> Option<&ViewLogSpec> {
        self.view_logs().map(|(_, log)| log).find(|log| log.storage == storage)
    }

    pub fn sequences(&self) -> impl Iterator<Item = &Arc<Sequence>> {
        self.objects().filter_map(|o| if let Object::Sequence(s) = o { Some(s) } else { None })
    }

    pub fn table_stored_in(&self, storage: StorageId) -> Option<&Arc<Table>> {
        self.directory().by_storage.get(&storage)
    }

    pub fn has_sharded_tables(&self) -> bool {
        self.directory().has_sharded_tables
    }

    pub fn table_with_index(&self, name: QualifiedName<'_>) -> Option<&Arc<Table>> {
        let has_it = |table: &&Arc<Table>| {
            table.indexes.iter().any(|index| same_name(&index.name, name.name))
        };
        let ranked = self.tables().filter(has_it).filter_map(|table| {
            Some((self.rank(name, &self.search_path, &table.namespace)?, table))
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, table)| table)
    }

    /// The foreign keys that point at `parent`, each with its table.
    pub fn references_to(
        &self,
        parent: ObjectId,
    ) -> impl Iterator<Item = (&Arc<Table>, &ForeignKey)> {
        let children = self.directory().children.get(&parent).into_iter().flatten();
        let all = children.flat_map(|t| t.foreign_keys.iter().map(move |key| (t, key)));
        all.filter(move |(_, key)| key.parent == parent)
    }

    /// Adds `object`, or replaces the one with its id.
    pub fn put(&mut self, object: Object) -> Result<()> {
        if let Some(other) =
            self.find(object.qualified_name()).filter(|other| other.id() != object.id())
        {
            return Err(Error::duplicate_object(format!("{other} already exists")));
        }
        self.insert(object);
        Ok(())
    }

    fn insert(&mut self, object: Object) {
        self.remove(object.id());
        self.names.entry(object.name().to_lowercase()).or_default().push(object.id());
        self.objects.insert(object.id(), object);
        self.directory.take();
    }

    pub fn put_table(&mut self, table: Table) -> Result<Arc<Table>> {
        let table = Arc::new(table);
        self.put(Object::Table(table.clone())).map(|()| table)
    }

    pub fn remove(&mut self, id: ObjectId) {
        let Some(object) = self.objects.remove(&id) else { return };
        self.directory.take();
        let name = object.name().to_lowercase();
        let others = self.names.remove(&name).into_iter().flatten().filter(|other| *other != id);
        let others: Vec<_> = others.collect();
        if !others.is_empty() {
            self.names.insert(name, others);
        }
    }
}
