//! The table option `shard_by`, and what a sharded table cannot have.

use sqlparser::ast::Expr;

use super::TableEditor;
use crate::catalog::DefaultSource;
use crate::catalog::sharding::MAX_SHARDS;
use crate::error::{Error, Result};
use crate::proto::{ShardField, ShardSpec};
use crate::syntax::parse;
use crate::syntax::tree::{literal, plain_call};
use crate::value::{FieldId, Value};

fn malformed() -> Error {
    Error::syntax("shard_by takes bucket(n, column) and identity(column), with commas between")
}

impl TableEditor<'_> {
    pub fn set_sharding(&mut self, value: Option<&str>) -> Result<()> {
        let Some(value) = value.filter(|_| self.is_new) else {
            return Err(Error::unsupported("shard_by can be given only when the table is created"));
        };
        let text = format!("shard_by({value})");
        let list = parse::whole_expression(&text).map_err(|_| malformed())?;
        let (mut fields, mut shards) = (Vec::<ShardField>::new(), 1_i64);
        for transform in plain_call(&list).ok_or_else(malformed)?.1 {
            let (name, args) = plain_call(transform).ok_or_else(malformed)?;
            let (buckets, column) = match (name.as_str(), &args[..]) {
                ("identity", [Expr::Identifier(column)]) => (0, column),
                ("bucket", [count, Expr::Identifier(column)])
                    if let Some(Value::Integer(count @ 1..)) = literal(count) =>
                {
                    (count, column)
                }
                _ => return Err(malformed().context(format!("cannot shard by {transform}"))),
            };
            shards = shards.saturating_mul(buckets.max(1));
            if shards > MAX_SHARDS as i64 {
                return Err(Error::limit("a table may have at most 1,024 shards"));
            }
            let field = &self.table.schema.fields[self.table.column(&column.value)?];
            let by = ShardField { field: field.id.0, buckets: buckets as u32 };
            if !by.suits(&field.ty) {
                return Err(Error::unsupported(format!(
                    "shard_by does not support {transform}: the column is {}",
                    field.ty
                )));
            }
            if fields.iter().any(|other| other.field == by.field) {
                return Err(Error::syntax(format!(
                    "shard_by names column \"{}\" twice",
                    field.name
                )));
            }
            fields.push(by);
        }
        if fields.is_empty() {
            return Err(malformed());
        }
        // A transaction that never commits may leave shards behind, and its table's storage id may be
        // given out again. This tells those shards from the new table's.
        let now = self.txn.home.shard.folder.store.clock().now();
        let id = crc32c::crc32c(format!("{now} {value}").as_bytes());
        self.edit(|table| table.sharding = Some(ShardSpec { id, fields }))
    }

    /// Fails if the table is sharded and has what one shard cannot keep by itself.
    pub fn check_sharding(&self) -> Result<()> {
        let table = &self.table;
        let unique = table.indexes.iter().filter(|index| index.unique);
        let unique = unique
            .map(|index| (format!("unique constraint \"{}\"", index.name), index.fields.clone()));
        for (what, ids) in
            [("the primary key".into(), table.schema.key_ids())].into_iter().chain(unique)
        {
            if let Some((_, position)) =
                table.shard_fields().find(|(by, _)| !ids.contains(&FieldId(by.field)))
            {
                let column = &table.schema.fields[position].name;
                return Err(Error::unsupported(format!(
                    "shard column \"{column}\" must be part of {what} of \"{}\"",
                    table.name
                )));
            }
        }
        if !table.foreign_keys.is_empty() {
            table.require_unsharded("foreign keys")?;
        }
        match table
            .defaults
            .values()
            .any(|default| matches!(default.source, DefaultSource::Sequence(_)))
        {
            true => table.require_unsharded("sequences or generated keys"),
            false => Ok(()),
        }
    }
}
