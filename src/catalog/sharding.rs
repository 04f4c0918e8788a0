//! Which shard of a table a row belongs to.
//!
//! Each field of the spec turns one key column into a *shard value*, and rows with the same values
//! share a shard:
//!
//! ```text
//! identity(region), bucket(4, id)        ('eu', 34, …)  ->  ('eu', 3)
//! ```
//!
//! `bucket` is Apache Iceberg's transform, so that programs elsewhere can route rows too.

use super::{Catalog, Object, StorageId, Table, Version};
use crate::error::{Error, Result};
use crate::proto::ShardField;
use crate::value::{Field, FieldId, Type, Value};

pub(crate) const MAX_SHARDS: usize = 1024;

pub(crate) fn too_many_shards() -> Error {
    Error::limit("a table may have at most 1,024 shards")
}

impl Table {
    /// The fields of its spec, each with the position of its column. Empty if it is not sharded.
    pub fn shard_fields(&self) -> impl Iterator<Item = (ShardField, usize)> {
        let fields = self.sharding.iter().flat_map(|spec| &spec.fields);
        fields.filter_map(|by| Some((*by, self.schema.position(FieldId(by.field))?)))
    }

    /// The shard values of the row that has `column(i)` at position `i`.
    pub fn shard_values<'a>(&self, column: impl Fn(usize) -> &'a Value) -> Vec<Value> {
        self.shard_fields().map(|(by, position)| by.apply(column(position))).collect()
    }

    pub fn changed_elsewhere(&self) -> Error {
        Error::conflict(format!(
            "the sharded table \"{}\" was altered meanwhile; try again",
            self.name
        ))
    }
}

impl ShardField {
    pub fn apply(self, value: &Value) -> Value {
        match self.buckets {
            0 => value.clone(),
            buckets => Value::Integer(((hash(value) & i32::MAX as u32) % buckets).into()),
        }
    }

    /// Whether equal keys of type `ty` always give it the same value, and Iceberg defines that.
    pub fn suits(self, ty: &Type) -> bool {
        match ty.base() {
            Type::Real | Type::Double | Type::Interval | Type::Json => false,
            Type::Boolean => self.buckets == 0,
            _ => ty.is_scalar(),
        }
    }

    /// The type of its values, where `column` is its column.
    pub fn value_type(self, column: &Field) -> &Type {
        if self.buckets == 0 { &column.ty } else { &Type::Integer }
    }

    /// This field of the spec, as the option `shard_by` spells it.
    pub fn describe(self, column: &str) -> String {
        match self.buckets {
            0 => format!("identity({column})"),
            buckets => format!("bucket({buckets}, {column})"),
        }
    }
}

fn hash(value: &Value) -> u32 {
    // Reading from a slice cannot fail.
    let of = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).unwrap_or_default();
    match value {
        Value::Integer(v) | Value::Time(v) | Value::Timestamp(v) | Value::TimestampTz(v) => {
            of(&v.to_le_bytes())
        }
        Value::Date(days) => of(&i64::from(*days).to_le_bytes()),
        Value::Decimal(decimal) => {
            // Two's complement in as few bytes as hold the sign.
            let spare_bits = (decimal.digits ^ (decimal.digits >> 127)).leading_zeros() - 1;
            of(&decimal.digits.to_be_bytes()[spare_bits as usize / 8..])
        }
        Value::Text(text) => of(text.as_bytes()),
        Value::Bytes(bytes) => of(bytes),
        Value::Uuid(uuid) => of(uuid.as_bytes()),
        _ => 0,
    }
}

impl Catalog {
    /// What a member shard's catalog must become to match `home`, the home shard's at `version`. A
    /// member holds only the table in `storage`, its append-only views and the `history` setting.
    /// `None` if it matches already, and a conflict if it was copied from a later version.
    pub fn following(
        &self,
        home: &Self,
        storage: StorageId,
        version: Version,
    ) -> Result<Option<Self>> {
        let table = home.table_stored_in(storage);
        let views = |of: &Self| -> Vec<_> {
            let views = table.into_iter().flat_map(|table| of.view_logs_of(table.id));
            views.map(|(view, _)| view.clone()).collect()
        };
        let history = table.and(home.settings.get("history"));
        let is_same_table = match (self.tables().next(), table) {
            (Some(own), Some(table)) => own.same_as(table),
            (own, table) => own.is_none() && table.is_none(),
        };
        let (own_views, views) = (views(self), views(home));
        let has_same_views = own_views.len() == views.len()
            && own_views.iter().zip(&views).all(|(own, view)| own.same_as(view));
        if is_same_table && has_same_views && self.settings.get("history") == history {
            return Ok(None);
        }
        if let Some(table) = table.filter(|_| self.home_version > version) {
            return Err(table.changed_elsewhere());
        }
        let mut catalog = Self { home_version: version, ..Self::default() };
        catalog.settings.extend(history.map(|period| ("history".into(), period.clone())));
        let objects = table.cloned().map(Object::Table).into_iter();
        objects.chain(views.into_iter().map(Object::View)).try_for_each(|o| catalog.put(o))?;
        Ok(Some(catalog))
    }
}
