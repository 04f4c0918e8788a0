//! Sending each written row to the transaction of its shard.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};

use super::Txn;
use super::member_snapshots::MemberSnapshot;
use super::shard_txn::{BulkWrite, OnKey, ShardTxn, check_not_null};
use crate::catalog::key::{Key, KeyKind};
use crate::catalog::sharding::{MAX_SHARDS, too_many_shards};
use crate::catalog::{Table, Version};
use crate::error::Result;
use crate::shard::Shard;
use crate::table::data_bytes;
use crate::value::Value;
use crate::value::array::value_at;

impl Txn {
    /// The transaction that writes `row`, of which only the key's columns need values.
    pub fn for_row(&mut self, table: &Arc<Table>, row: &[Value]) -> Result<&mut ShardTxn> {
        if table.sharding.is_none() {
            return Ok(&mut self.home);
        }
        for (_, position) in table.shard_fields() {
            check_not_null(table, &table.schema.fields[position], &row[position])?;
        }
        self.for_shard(table, table.shard_values(|position| &row[position]))
    }

    pub(super) fn for_shard(
        &mut self,
        table: &Arc<Table>,
        values: Vec<Value>,
    ) -> Result<&mut ShardTxn> {
        let is_it = |shard: &Shard| {
            let membership = shard.folder.membership.as_ref();
            membership.is_some_and(|m| m.storage == table.storage && m.values == values)
        };
        let at = match self.members.iter().position(|member| is_it(&member.shard)) {
            Some(at) if !self.home.changed_catalog() => return Ok(&mut self.members[at]),
            Some(at) => at,
            None => self.add_member(table, values)?,
        };
        self.members[at].follow(self.home.catalog(), self.home.snapshot.version)?;
        Ok(&mut self.members[at])
    }

    /// Begins a transaction in the shard with these `values`, and gives its position in `members`.
    fn add_member(&mut self, table: &Table, values: Vec<Value>) -> Result<usize> {
        if self.members.iter().filter(|member| member.holds(table)).count() >= MAX_SHARDS {
            return Err(too_many_shards());
        }
        let shard = self.database().member(table, values)?;
        // A statement that holds a gate must not wait out a stall, whose end may need that gate.
        if self.member_gates.is_empty() {
            shard.admit()?
        } else {
            shard.check_writable()?
        }
        for MemberSnapshot { shard, snapshot, watch } in
            self.member_snapshots.of(&self.home.snapshot, &[shard])?
        {
            let mut member = ShardTxn::new(&shard, snapshot, watch);
            (member.reads, member.is_interactive) =
                (self.home.reads.clone(), self.home.is_interactive);
            self.members.push(member);
        }
        Ok(self.members.len() - 1)
    }

    /// Takes the snapshots of the shards that the rows with these shard `values` go to, side by side.
    /// It first checks the limit on shards, since a shard that files were written to stays even if
    /// the statement fails.
    pub fn expect_shards(
        &self,
        table: &Table,
        values: impl Iterator<Item = Vec<Value>>,
    ) -> Result<()> {
        let mut shards = values
            .map(|values| self.database().member(table, values))
            .collect::<Result<Vec<_>>>()?;
        shards.sort_by_key(|shard| shard.id());
        shards.dedup_by_key(|shard| shard.id());
        self.require_room(shards.iter().chain(self.members.iter().map(|member| &member.shard)))?;
        self.member_snapshots.of(&self.home.snapshot, &shards).map(drop)
    }

    /// Writes many rows, given as batches with a column of the right type for each field.
    pub fn put_batches(
        &mut self,
        table: &Table,
        on_key: OnKey,
        next: &mut dyn FnMut(&mut Self) -> Result<Option<Vec<ArrayRef>>>,
    ) -> Result<()> {
        if table.sharding.is_some() {
            return self.spread_batches(table, on_key, next);
        }
        let mut bulk = BulkWrite::new(&self.home, table, on_key);
        while let Some(columns) = next(self)? {
            bulk.push(&mut self.home, columns)?;
        }
        bulk.flush(&mut self.home)
    }

    /// [`put_batches`](Self::put_batches), with each row going to its shard.
    fn spread_batches(
        &mut self,
        table: &Table,
        on_key: OnKey,
        next: &mut dyn FnMut(&mut Self) -> Result<Option<Vec<ArrayRef>>>,
    ) -> Result<()> {
        let table = self.catalog().table_by_id(table.id)?.clone();
        let room = (self.home.shard.tuning().memory_limit / 8).min(256 << 20) as usize;
        let (mut waiting, mut bytes) = (BTreeMap::<Key, (Vec<Value>, Vec<_>)>::new(), 0);
        loop {
            let columns = next(self)?;
            let routed = columns.as_ref().map(|columns| split(&table, columns)).transpose()?;
            for (key, (values, rows)) in routed.unwrap_or_default() {
                let rows = UInt32Array::from(rows);
                let own = columns
                    .iter()
                    .flatten()
                    .map(|column| Ok(arrow::compute::take(column, &rows, None)?));
                let own = own.collect::<Result<Vec<_>>>()?;
                bytes += own.iter().map(|column| data_bytes(column)).sum::<Result<usize>>()?;
                waiting.entry(key).or_insert((values, Vec::new())).1.push(own);
            }
            if waiting.len() > MAX_SHARDS {
                return Err(too_many_shards());
            }
            if columns.is_none() || bytes >= room {
                self.expect_shards(&table, waiting.values().map(|(values, _)| values.clone()))?;
                for (values, batches) in std::mem::take(&mut waiting).into_values() {
                    let member = self.for_shard(&table, values)?;
                    let mut bulk = BulkWrite::new(member, &table, on_key);
                    batches.into_iter().try_for_each(|columns| bulk.push(member, columns))?;
                    bulk.flush(member)?;
                }
                bytes = 0;
            }
            if columns.is_none() {
                return Ok(());
            }
        }
    }

    /// Fails if writing all of `shards` would give a table too many.
    pub(super) fn require_room<'a>(
        &self,
        shards: impl Iterator<Item = &'a Arc<Shard>>,
    ) -> Result<()> {
        let (mut tables, mut has_new) = (HashMap::<_, HashSet<_>>::new(), false);
        for shard in shards {
            let Some(membership) = &shard.folder.membership else { continue };
            tables.entry(membership.storage).or_default().insert(shard.id());
            has_new |= shard.last_snapshot().version == Version(0);
        }
        if !has_new {
            return Ok(());
        }
        tables
            .iter()
            .try_for_each(|(&storage, wanted)| self.database().require_room(storage, wanted))
    }
}

type Routed = BTreeMap<Key, (Vec<Value>, Vec<u32>)>;

/// The shard values among the rows of `columns`, each with its rows.
fn split(table: &Table, columns: &[ArrayRef]) -> Result<Routed> {
    let mut shards = Routed::new();
    for row in 0..columns[0].len() {
        let values = table.shard_fields().map(|(by, position)| {
            let field = &table.schema.fields[position];
            let value = value_at(&columns[position], row, &field.ty);
            check_not_null(table, field, &value).map(|()| by.apply(&value))
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        let key = KeyKind::Primary.encode(&values);
        let (_, rows) = shards.entry(key).or_insert((values, Vec::new()));
        rows.push(row as u32);
    }
    Ok(shards)
}
