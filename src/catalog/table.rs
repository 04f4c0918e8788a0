//! A table's definition: its schema, defaults, constraints and indexes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::name::{PUBLIC, QualifiedName};
use super::{ObjectId, Schema, StorageId, StoredQuery, Timing, Trigger, View};
use crate::error::{Error, Result};
use crate::proto::ShardSpec;
pub(crate) use crate::proto::{Action, Check, Edition, Method, Metric, Search};
use crate::value::{Field, FieldId, Type};

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub id: ObjectId,
    pub namespace: String,
    pub name: String,
    pub storage: StorageId,
    pub schema: Arc<Schema>,
    /// The primary key constraint's name; empty if the key is the hidden row id.
    pub key_name: String,
    pub defaults: BTreeMap<FieldId, ColumnDefault>,
    /// The SQL that computes each generated column, and each hidden field.
    pub generated: BTreeMap<FieldId, String>,
    /// The domain of each column that has one. The column's own type is that of its values.
    pub domains: BTreeMap<FieldId, ObjectId>,
    pub checks: Vec<Check>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The table's own `on_conflict`: whether `INSERT` replaces a row that has its key.
    pub replaces: Option<bool>,
    /// `None` if its rows are in the home shard.
    pub sharding: Option<ShardSpec>,
    /// Oldest first.
    pub triggers: Vec<Trigger>,
    /// Set if it holds the rows of a materialized view.
    pub query: Option<StoredQuery>,
    pub view_indexes: Vec<ViewIndex>,
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnDefault {
    pub source: DefaultSource,
    /// `GENERATED ALWAYS`: statements may not give a value.
    pub always: bool,
    pub edition: Edition,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DefaultSource {
    Sql(String),
    Sequence(ObjectId),
}

/// An index is on fields. For each expression of its definition the table has a hidden field, and
/// one more for its condition, which is true or null. Null entries never clash, so a unique index
/// that starts with that field binds only the rows that meet the condition:
///
/// ```text
/// UNIQUE (lower(email)) WHERE NOT gone      email  gone    hidden  hidden
///                                           A@x    false   true    a@x
///                                           a@x    true    NULL    NULL
/// ```
#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    pub name: String,
    pub fields: Vec<FieldId>,
    pub unique: bool,
    /// Declared as a `UNIQUE` constraint, not by `CREATE INDEX`.
    pub constraint: bool,
    /// `None` for an ordered index.
    pub search: Option<Search>,
    /// Whether the first of `fields` is the hidden one for its condition.
    pub partial: bool,
    /// `NULLS NOT DISTINCT`.
    pub nulls_are_equal: bool,
    /// The columns of `INCLUDE`. An entry leads straight to its row, so it holds no copy of them.
    pub included: Vec<FieldId>,
}

impl Index {
    /// `ordered`, or its method of search.
    pub fn kind(&self) -> String {
        self.search.as_ref().map_or("ordered".into(), |search| search.method().name())
    }

    /// The field for its condition, if it is partial.
    pub fn condition(&self) -> Option<FieldId> {
        self.fields.first().copied().filter(|_| self.partial)
    }

    /// The fields for the columns and expressions of its definition.
    pub fn parts(&self) -> &[FieldId] {
        self.fields.get(usize::from(self.partial)..).unwrap_or_default()
    }
}

/// A full-text or vector index, with its one column.
#[derive(Clone, Debug)]
pub(crate) struct SearchIndex {
    pub name: String,
    pub field: Field,
    pub search: Search,
}

#[derive(Clone, Debug)]
pub(crate) struct ForeignKey {
    pub name: String,
    pub fields: Vec<FieldId>,
    pub parent: ObjectId,
    /// The parent's key or one of its unique indexes, in that order.
    pub parent_fields: Vec<FieldId>,
    pub on_delete: Action,
    pub on_update: Action,
    pub deferred: bool,
    /// Whether `SET CONSTRAINTS` may change when it is checked.
    pub deferrable: bool,
    /// `MATCH FULL`: its columns are all null, or none is.
    pub match_full: bool,
    /// `NOT VALID`: rows older than the constraint may violate it.
    pub not_valid: bool,
}

/// An ordered index that a live view needs, on a table that it joins or on itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ViewIndex {
    pub view: ObjectId,
    pub fields: Vec<FieldId>,
}

impl Table {
    pub fn new(id: ObjectId, name: String, storage: StorageId, schema: Schema) -> Self {
        Self {
            id,
            namespace: PUBLIC.into(),
            name,
            storage,
            schema: Arc::new(schema),
            key_name: String::new(),
            defaults: BTreeMap::new(),
            generated: BTreeMap::new(),
            domains: BTreeMap::new(),
            checks: Vec::new(),
            indexes: Vec::new(),
            foreign_keys: Vec::new(),
            replaces: None,
            sharding: None,
            triggers: Vec::new(),
            query: None,
            view_indexes: Vec::new(),
        }
    }

    /// `name` in the table's schema, where its indexes and its own sequences are.
    pub fn sibling<'a>(&'a self, name: &'a str) -> QualifiedName<'a> {
        QualifiedName::new(&self.namespace, name)
    }

    pub fn qualified_name(&self) -> QualifiedName<'_> {
        self.sibling(&self.name)
    }

    /// The definition of the materialized view whose rows it holds, if it does.
    pub fn view(&self) -> Option<View> {
        Some(View {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            columns: self.columns().iter().map(|field| field.name.clone()).collect(),
            ..self.query.as_ref()?.view.clone()
        })
    }

    /// Fails if it is a materialized view, which cannot do `what`.
    pub fn require_no_query(&self, what: &str) -> Result<()> {
        match self.query {
            None => Ok(()),
            Some(_) => Err(Error::wrong_object_type(format!(
                "\"{}\" is a materialized view, so it cannot {what}",
                self.name
            ))),
        }
    }

    /// Whether it only stands in for a view, in a write that `INSTEAD OF` triggers carry out.
    pub fn is_view(&self) -> bool {
        self.triggers.first().is_some_and(|trigger| trigger.timing() == Timing::InsteadOf)
    }

    /// The position of the column called `name`.
    pub fn column(&self, name: &str) -> Result<usize> {
        self.schema.find(name).ok_or_else(|| {
            let known = self.columns().iter().map(|field| field.name.as_str());
            Error::unknown_column(
                format!("column \"{name}\" not found in \"{}\"", self.name),
                name,
                known,
            )
        })
    }

    /// The columns that users see.
    pub fn columns(&self) -> &[Field] {
        &self.schema.fields[self.schema.visible()]
    }

    /// Whether the field at `position` is computed from the others.
    pub fn is_generated(&self, position: usize) -> bool {
        self.generated.contains_key(&self.schema.fields[position].id)
    }

    /// The positions of the columns that users give values.
    pub fn given_columns(&self) -> Vec<usize> {
        self.schema.visible().filter(|&position| !self.is_generated(position)).collect()
    }

    pub fn positions(&self, ids: &[FieldId]) -> Result<Vec<usize>> {
        let missing =
            |id: FieldId| Error::internal(format!("\"{}\" has no field {}", self.name, id.0));
        ids.iter().map(|&id| self.schema.position(id).ok_or_else(|| missing(id))).collect()
    }

    pub fn fields(&self, ids: &[FieldId]) -> Result<Vec<Field>> {
        Ok(self.positions(ids)?.into_iter().map(|i| self.schema.fields[i].clone()).collect())
    }

    /// Whether the primary key starts with `ids`, so that rows are sorted by them.
    pub fn key_starts_with(&self, ids: &[FieldId]) -> bool {
        self.schema.key_fields().map(|field| &field.id).take(ids.len()).eq(ids)
    }

    /// The column lists of ordered indexes, and of foreign keys so that a parent finds its children.
    pub fn declared_indexes(&self) -> impl Iterator<Item = &[FieldId]> {
        let ordered = self.indexes.iter().filter(|index| index.search.is_none());
        let indexes = ordered.map(|index| &index.fields[..]);
        indexes.chain(self.foreign_keys.iter().map(|key| &key.fields[..]))
    }

    /// The column lists that need ordered parts. Equal lists share their parts.
    pub fn indexed(&self) -> Vec<&[FieldId]> {
        // Live views follow a statement once it has ended. Until then a column may be gone.
        let can_be_indexed = |id: &FieldId| {
            self.schema.position(*id).is_some_and(|at| self.schema.fields[at].ty.is_key())
        };
        let of_views = self.view_indexes.iter().map(|index| &index.fields[..]);
        let of_views = of_views.filter(|fields| fields.iter().all(can_be_indexed));
        let mut lists: Vec<_> = self.declared_indexes().chain(of_views).collect();
        lists.retain(|fields| !self.key_starts_with(fields));
        lists.sort_unstable();
        lists.dedup();
        lists
    }

    /// The columns of each list of [`indexed`](Self::indexed).
    pub fn indexed_fields(&self) -> Result<Vec<Vec<Field>>> {
        self.indexed().into_iter().map(|ids| self.fields(ids)).collect()
    }

    pub fn search_indexes(&self) -> impl Iterator<Item = SearchIndex> {
        self.indexes.iter().filter_map(|index| {
            let search = index.search.clone()?;
            let field = self.schema.fields[self.schema.position(*index.fields.first()?)?].clone();
            Some(SearchIndex { name: index.name.clone(), field, search })
        })
    }

    /// The full-text index that says how a column's words are read.
    pub fn text_index(&self, column: FieldId) -> Option<SearchIndex> {
        self.search_indexes()
            .find(|index| index.field.id == column && index.search.method() == Method::Fts)
    }

    /// Fails if the table is sharded, and so cannot do `what`.
    pub fn require_unsharded(&self, what: &str) -> Result<()> {
        match self.sharding {
            None => Ok(()),
            Some(_) => Err(Error::unsupported(format!(
                "\"{}\" is sharded, so it does not support {what}",
                self.name
            ))),
        }
    }

    /// The names of the key, the constraints and the indexes.
    pub fn constraint_names(&self) -> impl Iterator<Item = &str> {
        let checks = self.checks.iter().map(|check| &check.name);
        let indexes = self.indexes.iter().map(|index| &index.name);
        let keys = self.foreign_keys.iter().map(|key| &key.name).chain([&self.key_name]);
        checks.chain(indexes).chain(keys).map(String::as_str).filter(|name| !name.is_empty())
    }
}

impl Method {
    pub(crate) fn name(self) -> String {
        self.as_str_name().to_lowercase()
    }

    /// The options that an index of this kind takes.
    pub fn options(self) -> &'static [&'static str] {
        match self {
            Self::Fts => &["stemmer"],
            Self::Hnsw => &["metric", "m", "ef_construction"],
            Self::IvfPq => &["metric", "lists", "subvectors"],
        }
    }
}

impl Search {
    /// Fails unless an index of this kind can be on `field`.
    pub(crate) fn require_suits(&self, field: &Field) -> Result<()> {
        let needed = match (self.method(), &field.ty) {
            (Method::Fts, ty) if ty.is_text() => return Ok(()),
            (Method::Fts, _) => "a text column",
            (_, Type::Vector(length)) if self.subvectors <= *length => return Ok(()),
            (_, Type::Vector(_)) => "at least as many numbers as subvectors",
            _ => "a vector column, such as FLOAT[128]",
        };
        Err(Error::invalid(format!(
            "{} needs {needed}, but \"{}\" is {}",
            self.method().name(),
            field.name,
            field.ty
        )))
    }
}
