//! The catalog to and from its stored form. Callers add the file's name to an error.

use std::sync::Arc;

use super::name::PUBLIC;
use super::{
    Catalog, ColumnDefault, DefaultSource, ForeignKey, Index, Live, Object, ObjectId, Schema,
    Sequence, StorageId, StoredQuery, Table, UserType, Version, View, ViewIndex, ViewLogSpec,
    ViewSource, row,
};
use crate::error::{Error, Result};
use crate::proto::{self, Narrowing, TypeName, column_default::Source};
use crate::value::{EnumType, Field, FieldId, Type};

const PLAIN_TYPES: [(TypeName, Type); 16] = [
    (TypeName::Boolean, Type::Boolean),
    (TypeName::TinyInt, Type::TinyInt),
    (TypeName::SmallInt, Type::SmallInt),
    (TypeName::Integer, Type::Integer),
    (TypeName::BigInt, Type::BigInt),
    (TypeName::Real, Type::Real),
    (TypeName::Double, Type::Double),
    (TypeName::Text, Type::Text),
    (TypeName::Bytes, Type::Bytes),
    (TypeName::Date, Type::Date),
    (TypeName::Time, Type::Time),
    (TypeName::Timestamp, Type::Timestamp),
    (TypeName::TimestampTz, Type::TimestampTz),
    (TypeName::Interval, Type::Interval),
    (TypeName::Uuid, Type::Uuid),
    (TypeName::Json, Type::Json),
];

impl Catalog {
    /// What turns `before` into this catalog.
    pub fn changes_since(&self, before: &Self) -> proto::Catalog {
        let dropped = before.objects.keys().filter(|id| !self.objects.contains_key(id));
        let setting = |(name, value): (&String, &String)| proto::Setting {
            name: name.clone(),
            value: value.clone(),
        };
        let mut changes = proto::Catalog {
            next_id: self.next_id,
            home_version: self.home_version.0,
            dropped: dropped.map(|id| id.0).collect(),
            settings: self.settings.iter().map(setting).collect(),
            schemas: self.schemas.clone(),
            comments: self.comments.changes_since(&before.comments),
            functions: self.functions.to_vec(),
            ..Default::default()
        };
        for object in self.objects().filter(|o| !before.get(o.id()).is_some_and(|old| old.is(o))) {
            match object {
                Object::Table(table) => changes.tables.push(encode_table(table)),
                Object::View(view) => changes.views.push(encode_view(view)),
                Object::Sequence(sequence) => changes.sequences.push(encode_sequence(sequence)),
                Object::Type(ty) => changes.types.push(encode_user_type(ty)),
            }
        }
        changes
    }

    pub fn with_changes(&self, changes: &proto::Catalog) -> Result<Self> {
        let tables = changes.tables.iter().map(|table| decode_table(table).map(Object::Table));
        let views = changes.views.iter().map(|view| Ok(Object::View(Arc::new(decode_view(view)?))));
        let sequences = changes.sequences.iter().map(|s| Ok(decode_sequence(s)));
        let types = changes.types.iter().map(decode_user_type);
        let objects =
            tables.chain(views).chain(sequences).chain(types).collect::<Result<Vec<_>>>()?;

        let mut catalog = self.clone();
        catalog.next_id = changes.next_id;
        catalog.schemas.clone_from(&changes.schemas);
        catalog.functions = Arc::new(changes.functions.clone());
        catalog.comments.apply(&changes.comments)?;
        catalog.home_version = Version(changes.home_version);
        catalog.settings =
            changes.settings.iter().map(|s| (s.name.clone(), s.value.clone())).collect();
        // All the old names go first, since two objects may have swapped theirs.
        let outdated = changes.dropped.iter().map(|&id| ObjectId(id));
        outdated.chain(objects.iter().map(Object::id)).for_each(|id| catalog.remove(id));
        objects.into_iter().try_for_each(|object| catalog.put(object))?;
        Ok(catalog)
    }
}

impl Table {
    /// Whether both have the same definition.
    pub fn same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || encode_table(self) == encode_table(other)
    }

    /// Whether rows that were written for `other` are valid in this table. An index that is not
    /// unique makes no difference, since it refuses no row and can be built at any time.
    pub fn takes_rows_of(&self, other: &Self) -> bool {
        let without_plain_indexes = |table| {
            let mut table = encode_table(table);
            table.indexes.retain(|index| index.unique);
            table.view_indexes.clear();
            table
        };
        std::ptr::eq(self, other) || without_plain_indexes(self) == without_plain_indexes(other)
    }
}

impl View {
    pub fn same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || encode_view(self) == encode_view(other)
    }
}

/// `public` is stored as an empty string, so a catalog from before schemas reads as all `public`.
fn encode_namespace(namespace: &str) -> String {
    if namespace == PUBLIC { String::new() } else { namespace.into() }
}

fn decode_namespace(stored: &str) -> String {
    if stored.is_empty() { PUBLIC } else { stored }.into()
}

fn numbers(ids: &[FieldId]) -> Vec<u32> {
    ids.iter().map(|id| id.0).collect()
}

fn ids(numbers: &[u32]) -> Vec<FieldId> {
    numbers.iter().copied().map(FieldId).collect()
}

pub(crate) fn encode_field(field: &Field) -> proto::Field {
    let (name, size, scale) = match field.ty.base() {
        _ if let Type::Char(Some(limit)) | Type::NoCase(Some(limit)) = field.ty => {
            (TypeName::Varchar, limit, 0)
        }
        Type::Decimal { precision, scale } => (TypeName::Decimal, (*precision).into(), *scale),
        Type::Varchar(limit) => (TypeName::Varchar, *limit, 0),
        Type::Vector(length) => (TypeName::Vector, *length, 0),
        Type::List(_) => (TypeName::List, 0, 0),
        Type::Map(_) => (TypeName::Map, 0, 0),
        Type::Struct(_) => (TypeName::Struct, 0, 0),
        plain => {
            let found = PLAIN_TYPES.iter().find(|(_, ty)| ty == plain).map(|(name, _)| *name);
            (found.unwrap_or_default(), 0, 0)
        }
    };
    let (narrowing, places) = match field.ty {
        Type::Char(_) => (Narrowing::Char, None),
        Type::Numeric => (Narrowing::Numeric, None),
        Type::Jsonb => (Narrowing::Jsonb, None),
        Type::Enum(_) => (Narrowing::Enum, None),
        Type::Inet => (Narrowing::Inet, None),
        Type::Cidr => (Narrowing::Cidr, None),
        Type::TsVector => (Narrowing::TsVector, None),
        Type::NoCase(_) => (Narrowing::NoCase, None),
        Type::Rounded(_, places) => (Narrowing::Plain, Some(places.into())),
        _ => (Narrowing::Plain, None),
    };
    let labels = match &field.ty {
        Type::Enum(definition) => {
            let EnumType { id, name, labels } = EnumType::clone(definition);
            Some(proto::EnumLabels { id, name, labels })
        }
        _ => None,
    };
    let mut initial = Vec::new();
    row::encode_value(&field.initial, &mut initial);
    proto::Field {
        id: field.id.0,
        name: field.name.clone(),
        r#type: name.into(),
        size,
        scale: scale.into(),
        children: field.ty.children().iter().map(encode_field).collect(),
        nullable: field.nullable,
        initial,
        narrowing: narrowing.into(),
        places,
        labels,
    }
}

/// The type of `field`, given the one that its values are stored as.
fn narrowed(stored: Type, field: &proto::Field) -> Option<Type> {
    Some(match (Narrowing::try_from(field.narrowing).ok()?, field.places, stored) {
        (Narrowing::Plain, None, plain) => plain,
        (
            Narrowing::Plain,
            Some(places @ 0..=5),
            clock @ (Type::Time | Type::Timestamp | Type::TimestampTz),
        ) => Type::Rounded(Box::new(clock), places as u8),
        (Narrowing::Char, None, Type::Text) => Type::Char(None),
        (Narrowing::Char, None, Type::Varchar(limit)) => Type::Char(Some(limit)),
        (Narrowing::Numeric, None, decimal) if decimal == *Type::Numeric.base() => Type::Numeric,
        (Narrowing::Jsonb, None, Type::Json) => Type::Jsonb,
        (Narrowing::Enum, None, Type::Text) => {
            let proto::EnumLabels { id, name, labels } = field.labels.clone()?;
            Type::Enum(Arc::new(EnumType { id, name, labels }))
        }
        (Narrowing::Inet, None, Type::Text) => Type::Inet,
        (Narrowing::Cidr, None, Type::Text) => Type::Cidr,
        (Narrowing::TsVector, None, Type::Text) => Type::TsVector,
        (Narrowing::NoCase, None, Type::Text) => Type::NoCase(None),
        (Narrowing::NoCase, None, Type::Varchar(limit)) => Type::NoCase(Some(limit)),
        _ => return None,
    })
}

pub(crate) fn decode_field(field: &proto::Field) -> Result<Field> {
    let invalid = || Error::invalid(format!("field \"{}\" has no valid type", field.name));
    let mut children = field.children.iter().map(decode_field).collect::<Result<Vec<_>>>()?;
    let ty = match field.r#type() {
        TypeName::Decimal if (1..=38).contains(&field.size) && field.scale <= field.size => {
            Type::Decimal { precision: field.size as u8, scale: field.scale as u8 }
        }
        TypeName::Varchar => Type::Varchar(field.size),
        TypeName::Vector if (1..=i32::MAX as u32).contains(&field.size) => Type::Vector(field.size),
        TypeName::List => Type::List(Box::new(children.pop().ok_or_else(invalid)?)),
        TypeName::Map => Type::Map(children.try_into().map_err(|_| invalid())?),
        TypeName::Struct if !children.is_empty() => Type::Struct(children),
        plain => PLAIN_TYPES.into_iter().find(|(name, _)| *name == plain).ok_or_else(invalid)?.1,
    };
    let ty = narrowed(ty, field).ok_or_else(invalid)?;
    let initial = row::decode_value(&mut &field.initial[..], &ty)?;
    Ok(Field {
        id: FieldId(field.id),
        name: field.name.clone(),
        ty,
        nullable: field.nullable,
        initial,
    })
}

pub(crate) fn encode_schema(schema: &Schema) -> proto::Schema {
    proto::Schema {
        version: schema.version,
        fields: schema.fields.iter().map(encode_field).collect(),
        key: numbers(&schema.key_ids()),
        next_field: schema.next_field,
        hidden: schema.hidden as u32,
    }
}

pub(crate) fn decode_schema(stored: Option<&proto::Schema>) -> Result<Schema> {
    let stored = stored.ok_or_else(|| Error::invalid("a schema is missing"))?;
    let fields = stored.fields.iter().map(decode_field).collect::<Result<Vec<_>>>()?;
    let position = |id: &u32| fields.iter().position(|f| f.id.0 == *id && f.ty.is_scalar());
    let hidden = stored.hidden as usize;
    match stored.key.iter().map(position).collect::<Option<Vec<_>>>() {
        Some(key) if key.iter().max().is_some_and(|last| last + hidden < fields.len()) => {
            Ok(Schema {
                version: stored.version,
                fields,
                key,
                next_field: stored.next_field,
                hidden,
            })
        }
        _ => Err(Error::invalid("a schema lacks a key column")),
    }
}

fn encode_table(table: &Table) -> proto::Table {
    let default = |(field, default): (&FieldId, &ColumnDefault)| proto::ColumnDefault {
        field: field.0,
        source: Some(match &default.source {
            DefaultSource::Sql(sql) => Source::Sql(sql.clone()),
            DefaultSource::Sequence(id) => Source::Sequence(id.0),
        }),
        always: default.always,
        edition: default.edition.into(),
    };
    let index = |index: &Index| proto::Index {
        name: index.name.clone(),
        fields: numbers(&index.fields),
        partial: index.partial,
        nulls_are_equal: index.nulls_are_equal,
        included: numbers(&index.included),
        unique: index.unique,
        constraint: index.constraint,
        search: index.search.clone(),
    };
    let foreign_key = |key: &ForeignKey| proto::ForeignKey {
        name: key.name.clone(),
        fields: numbers(&key.fields),
        parent: key.parent.0,
        parent_fields: numbers(&key.parent_fields),
        on_delete: key.on_delete.into(),
        on_update: key.on_update.into(),
        deferred: key.deferred,
        deferrable: key.deferrable && !key.deferred,
        match_full: key.match_full,
        not_valid: key.not_valid,
    };
    let generated = |(field, sql): (&FieldId, &String)| proto::GeneratedColumn {
        field: field.0,
        sql: sql.clone(),
    };
    let domain = |(field, domain): (&FieldId, &ObjectId)| proto::ColumnDomain {
        field: field.0,
        domain: domain.0,
    };
    let view_index =
        |index: &ViewIndex| proto::ViewIndex { view: index.view.0, fields: numbers(&index.fields) };
    proto::Table {
        id: table.id.0,
        namespace: encode_namespace(&table.namespace),
        name: table.name.clone(),
        storage: table.storage.0,
        schema: Some(encode_schema(&table.schema)),
        key_name: table.key_name.clone(),
        defaults: table.defaults.iter().map(default).collect(),
        generated: table.generated.iter().map(generated).collect(),
        domains: table.domains.iter().map(domain).collect(),
        checks: table.checks.clone(),
        indexes: table.indexes.iter().map(index).collect(),
        foreign_keys: table.foreign_keys.iter().map(foreign_key).collect(),
        replaces: table.replaces,
        sharding: table.sharding.clone(),
        triggers: table.triggers.clone(),
        query: table.query.as_ref().map(|query| proto::StoredQuery {
            view: Some(encode_view(&query.view)),
            is_populated: query.is_populated,
            live: query.live.as_ref().map(|live| proto::Live {
                zone: live.zone.clone(),
                sources: live.sources.iter().map(|id| id.0).collect(),
                depth: live.depth,
                tables: live.tables.iter().map(|table| encode_table(table)).collect(),
            }),
        }),
        view_indexes: table.view_indexes.iter().map(view_index).collect(),
    }
}

fn decode_table(table: &proto::Table) -> Result<Arc<Table>> {
    let view_index = |index: &proto::ViewIndex| ViewIndex {
        view: ObjectId(index.view),
        fields: ids(&index.fields),
    };
    let default = |default: &proto::ColumnDefault| {
        let source = match &default.source {
            Some(Source::Sql(sql)) => DefaultSource::Sql(sql.clone()),
            Some(Source::Sequence(id)) => DefaultSource::Sequence(ObjectId(*id)),
            None => return Err(Error::invalid("a default has no source")),
        };
        let (always, edition) = (default.always, default.edition());
        Ok((FieldId(default.field), ColumnDefault { source, always, edition }))
    };
    let index = |index: &proto::Index| Index {
        name: index.name.clone(),
        fields: ids(&index.fields),
        partial: index.partial,
        nulls_are_equal: index.nulls_are_equal,
        included: ids(&index.included),
        unique: index.unique,
        constraint: index.constraint,
        search: index.search.clone(),
    };
    let foreign_key = |key: &proto::ForeignKey| ForeignKey {
        name: key.name.clone(),
        fields: ids(&key.fields),
        parent: ObjectId(key.parent),
        parent_fields: ids(&key.parent_fields),
        on_delete: key.on_delete(),
        on_update: key.on_update(),
        deferred: key.deferred,
        deferrable: key.deferrable || key.deferred,
        match_full: key.match_full,
        not_valid: key.not_valid,
    };
    let table = Table {
        id: ObjectId(table.id),
        namespace: decode_namespace(&table.namespace),
        name: table.name.clone(),
        storage: StorageId(table.storage),
        schema: Arc::new(decode_schema(table.schema.as_ref())?),
        key_name: table.key_name.clone(),
        defaults: table.defaults.iter().map(default).collect::<Result<_>>()?,
        generated: table.generated.iter().map(|g| (FieldId(g.field), g.sql.clone())).collect(),
        domains: table.domains.iter().map(|d| (FieldId(d.field), ObjectId(d.domain))).collect(),
        checks: table.checks.clone(),
        indexes: table.indexes.iter().map(index).collect(),
        foreign_keys: table.foreign_keys.iter().map(foreign_key).collect(),
        replaces: table.replaces,
        sharding: table.sharding.clone(),
        triggers: table.triggers.clone(),
        query: table.query.as_ref().map(decode_query).transpose()?,
        view_indexes: table.view_indexes.iter().map(view_index).collect(),
    };
    let key = table.schema.key_ids();
    let mut shard_fields = table.sharding.iter().flat_map(|spec| &spec.fields);
    if !shard_fields.all(|by| key.contains(&FieldId(by.field))) {
        return Err(Error::invalid("a shard column is not in its table's key"));
    }
    table.search_indexes().try_for_each(|index| index.search.require_suits(&index.field))?;
    Ok(Arc::new(table))
}

fn encode_view(view: &View) -> proto::View {
    let source = |source: &ViewSource| proto::ViewSource {
        name: source.name.clone(),
        object: source.object.0,
        qualifier: source.qualifier.clone(),
        fields: source.fields.iter().map(encode_field).collect(),
        used: numbers(&source.used),
    };
    proto::View {
        id: view.id.0,
        namespace: encode_namespace(&view.namespace),
        name: view.name.clone(),
        sql: view.sql.clone(),
        edition: view.edition.into(),
        triggers: view.triggers.clone(),
        columns: view.columns.clone(),
        sources: view.sources.iter().map(source).collect(),
        log: view.log.as_ref().map(|log| proto::ViewLogSpec {
            storage: log.storage.0,
            fields: log.fields.iter().map(encode_field).collect(),
            event_time: log.event_time.map(|position| position as u32),
            retention: log.retention,
            idle_timeout: log.idle_timeout,
        }),
    }
}

fn decode_query(query: &proto::StoredQuery) -> Result<StoredQuery> {
    let view = query.view.as_ref().ok_or_else(|| Error::invalid("a stored query has no view"))?;
    let live = |live: &proto::Live| {
        Result::<_>::Ok(Live {
            zone: live.zone.clone(),
            sources: live.sources.iter().copied().map(ObjectId).collect(),
            depth: live.depth,
            tables: live.tables.iter().map(decode_table).collect::<Result<_>>()?,
        })
    };
    let live = query.live.as_ref().map(live).transpose()?;
    Ok(StoredQuery { view: decode_view(view)?, is_populated: query.is_populated, live })
}

fn decode_view(view: &proto::View) -> Result<View> {
    let source = |source: &proto::ViewSource| {
        Ok(ViewSource {
            name: source.name.clone(),
            object: ObjectId(source.object),
            qualifier: source.qualifier.clone(),
            fields: source.fields.iter().map(decode_field).collect::<Result<_>>()?,
            used: ids(&source.used),
        })
    };
    Ok(View {
        triggers: view.triggers.clone(),
        id: ObjectId(view.id),
        namespace: decode_namespace(&view.namespace),
        name: view.name.clone(),
        sql: view.sql.clone(),
        edition: view.edition(),
        columns: view.columns.clone(),
        sources: view.sources.iter().map(source).collect::<Result<_>>()?,
        log: view.log.as_ref().map(decode_view_log).transpose()?,
    })
}

fn decode_view_log(log: &proto::ViewLogSpec) -> Result<ViewLogSpec> {
    let event_time = log.event_time.map(|position| position as usize);
    if log.fields.len() <= event_time.unwrap_or(0) {
        return Err(Error::invalid("a view log lacks a column"));
    }
    let fields = log.fields.iter().map(decode_field).collect::<Result<_>>()?;
    Ok(ViewLogSpec {
        storage: StorageId(log.storage),
        fields,
        event_time,
        retention: log.retention,
        idle_timeout: log.idle_timeout,
    })
}

fn encode_sequence(sequence: &Sequence) -> proto::Sequence {
    let &Sequence { id, start, increment, min, max, owner, .. } = sequence;
    let (owner, owner_field) = owner.map_or((None, 0), |(table, field)| (Some(table.0), field.0));
    let (namespace, name) = (encode_namespace(&sequence.namespace), sequence.name.clone());
    proto::Sequence { id: id.0, namespace, name, start, increment, min, max, owner, owner_field }
}

fn decode_sequence(stored: &proto::Sequence) -> Object {
    let &proto::Sequence { id, start, increment, min, max, owner, owner_field, .. } = stored;
    let owner = owner.map(|table| (ObjectId(table), FieldId(owner_field)));
    let (id, name) = (ObjectId(id), stored.name.clone());
    let namespace = decode_namespace(&stored.namespace);
    Object::Sequence(Arc::new(Sequence { id, namespace, name, start, increment, min, max, owner }))
}

fn encode_user_type(ty: &UserType) -> proto::UserType {
    proto::UserType {
        id: ty.id.0,
        namespace: encode_namespace(&ty.namespace),
        name: ty.name.clone(),
        values: Some(encode_field(&Field::new("", ty.ty.clone()))),
        domain: ty.domain.clone(),
    }
}

fn decode_user_type(stored: &proto::UserType) -> Result<Object> {
    let values = stored.values.as_ref().ok_or_else(|| Error::invalid("a type has no values"))?;
    Ok(Object::Type(Arc::new(UserType {
        id: ObjectId(stored.id),
        namespace: decode_namespace(&stored.namespace),
        name: stored.name.clone(),
        ty: decode_field(values)?.ty,
        domain: stored.domain.clone(),
    })))
}
