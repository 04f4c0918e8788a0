//! Reading and writing sharded tables.
//!
//! A transaction takes each member shard's snapshot when it first needs it, and keeps that. To
//! write one it starts a transaction within, on that snapshot, which works as any other does. So
//! each shard is consistent in itself, and no moment is common to all of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{KeyMoves, Reader, SavepointState, Txn, check_not_null};
use crate::catalog::key::{Key, KeyKind};
use crate::catalog::sharding::{MAX_SHARDS, too_many_shards};
use crate::catalog::{Schema, Table, Version, reconcile};
use crate::error::{Error, Result};
use crate::shard::{Durability, Gate, Interrupt, Shard, Snapshot, Unsynced, Watch};
use crate::store::in_parallel;
use crate::table::{Condition, LayerStack, data_bytes};
use crate::value::array::value_at;
use crate::value::{Field, FieldId, Value};

/// What a transaction, those within it, and their readers have in common.
pub(super) struct Shared {
    pub home: Arc<Shard>,
    seen: Mutex<BTreeMap<Uuid, Seen>>,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Any,
    /// It is about to write, and a follower's last look is not recent enough for that.
    Writing,
    Past,
}

#[derive(Clone)]
struct Seen {
    shard: Arc<Shard>,
    snapshot: Snapshot,
    /// `None` if the shard's gate is held.
    watch: Option<Arc<Watch>>,
}

impl Shared {
    pub fn new(home: &Arc<Shard>) -> Self {
        Self { home: home.clone(), seen: Mutex::default(), purpose: Purpose::Any }
    }

    pub fn past(home: &Arc<Shard>) -> Self {
        Self { purpose: Purpose::Past, ..Self::new(home) }
    }

    pub fn for_writing(home: &Arc<Shard>) -> Self {
        Self { purpose: Purpose::Writing, ..Self::new(home) }
    }

    fn see(&self, member: &Arc<Shard>) -> Result<Seen> {
        if let Some(seen) = self.seen.lock().get(&member.id) {
            return Ok(seen.clone());
        }
        if self.purpose == Purpose::Writing {
            member.expire()?;
        }
        let (snapshot, watch) = member.watched_snapshot()?;
        let seen = Seen { shard: member.clone(), snapshot, watch: Some(watch) };
        Ok(self.seen.lock().entry(member.id).or_insert(seen).clone())
    }

    /// Fails if a member was read as its writer's own state, and that writer has been replaced.
    /// Those that are `written` find out by their commits.
    pub fn confirm_unwritten(&self, written: &[Txn]) -> Result<()> {
        let seen = self.seen.lock();
        if seen.is_empty() || !self.home.files.store.is_object_store() {
            return Ok(());
        }
        let is_written = |id| written.iter().any(|member| member.shard.id == id);
        let unproven =
            seen.values().filter(|s| s.snapshot.is_writers_own && !is_written(s.shard.id));
        let unproven: Vec<_> = unproven.map(|seen| seen.shard.clone()).collect();
        drop(seen);
        in_parallel(&unproven, |shard| shard.confirm_tenure()).map(drop)
    }
}

/// A table's rows in one shard.
pub(crate) struct ShardStack {
    pub shard: Arc<Shard>,
    pub rows: LayerStack,
}

/// Whether rows that were stored under `later` can be read under `earlier`.
fn still_has(later: &Schema, earlier: &Schema) -> bool {
    fn has_all(later: &[Field], earlier: &[Field]) -> bool {
        earlier.iter().all(|old| {
            later.iter().find(|new| new.id == old.id).is_some_and(|new| match old.ty.children() {
                [] => reconcile::widens(&new.ty, &old.ty),
                children => has_all(new.ty.children(), children),
            })
        })
    }
    later.version <= earlier.version || has_all(&later.fields, &earlier.fields)
}

impl Reader {
    /// The table's rows in each shard that may hold some that meet `conditions`.
    pub fn shard_stacks(
        &self,
        table: &Table,
        conditions: &[(FieldId, Condition)],
    ) -> Result<Vec<ShardStack>> {
        let home = &self.shared.home;
        if table.sharding.is_none() {
            return Ok(vec![ShardStack { shard: home.clone(), rows: self.stack(table) }]);
        }
        if self.shared.purpose == Purpose::Past {
            table.require_unsharded("AT")?;
        }
        let members = home.members_of(table, conditions)?;
        if home.files.store.is_object_store() {
            let followed: Vec<_> = members.iter().filter(|member| !member.is_writer()).collect();
            in_parallel(&followed, |member| self.shared.see(member))?;
        }
        let view = |shard: Arc<Shard>| {
            let snapshot = self.shared.see(&shard)?.snapshot;
            if !snapshot.state.catalog.tables().all(|own| still_has(&own.schema, &table.schema)) {
                home.expire()?;
                return Err(table.changed_elsewhere());
            }
            let rows = match self.savepoint.members.iter().find(|(id, _)| *id == shard.id) {
                Some((_, work)) => work.stack(&snapshot, table.storage),
                None => snapshot.table(table.storage),
            };
            Ok(ShardStack { shard, rows })
        };
        members.into_iter().map(view).collect()
    }
}

fn two_shards() -> Error {
    Error::unsupported(
        "a transaction can write only one shard, and definitions and unsharded tables are in the home shard",
    )
}

impl Txn {
    /// The transaction that writes `row`, of which only the key's columns need values.
    pub fn for_row(&mut self, table: &Arc<Table>, row: &[Value]) -> Result<&mut Self> {
        if table.sharding.is_none() {
            return Ok(self);
        }
        for (_, position) in table.shard_fields() {
            check_not_null(table, &table.schema.fields[position], &row[position])?;
        }
        self.for_shard(table, table.shard_values(|position| &row[position]))
    }

    fn for_shard(&mut self, table: &Arc<Table>, values: Vec<Value>) -> Result<&mut Self> {
        let is_it = |shard: &Shard| {
            shard
                .membership
                .as_ref()
                .is_some_and(|m| m.storage == table.storage && m.values == values)
        };
        if let Some(at) = self.members.iter().position(|member| is_it(&member.shard)) {
            return Ok(&mut self.members[at]);
        }
        if self.has_changes() || (!self.spans_shards && self.written_members() > 0) {
            return Err(two_shards());
        }
        if self.members.len() >= MAX_SHARDS && self.spans_shards {
            return Err(too_many_shards());
        }
        let shard = self.shard.member(table, values)?;
        // With a gate in hand it must not wait out a stall, whose end may wait for that gate.
        let holds_gate = self.shared.seen.lock().values().any(|seen| seen.watch.is_none());
        if holds_gate {
            shard.check_writable()?
        } else {
            shard.admit()?
        }
        let Seen { snapshot, watch, .. } = self.shared.see(&shard)?;
        let (shared, is_lone) = (self.shared.clone(), self.is_lone);
        let mut member = Self { shared, is_lone, ..Self::on(&shard, snapshot, watch) };
        if let Some(catalog) = member.catalog().following(Some(table), self.snapshot.version)? {
            member.work.catalog = Arc::new(catalog);
        }
        Ok(self.members.push_mut(member))
    }

    /// [`put_batches`](Self::put_batches), with each row going to its shard.
    pub(super) fn spread_batches(
        &mut self,
        table: &Table,
        next: &mut dyn FnMut(&mut Self) -> Result<Option<Vec<ArrayRef>>>,
    ) -> Result<()> {
        let table = self.catalog().table_by_id(table.id)?.clone();
        let room = (self.shard.tuning().memory_limit / 8).min(256 << 20) as usize;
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
                // Rows that go to files claim their shards, and each claim leaves a shard behind.
                let shards =
                    waiting.values().map(|(values, _)| self.shard.member(&table, values.clone()));
                let shards = shards.collect::<Result<Vec<_>>>()?;
                self.require_room(shards.iter().chain(self.members.iter().map(|m| &m.shard)))?;
                for (values, batches) in std::mem::take(&mut waiting).into_values() {
                    let mut batches = batches.into_iter();
                    self.for_shard(&table, values)?
                        .put_batches(&table, &mut |_| Ok(batches.next()))?;
                }
                bytes = 0;
            }
            if columns.is_none() {
                return Ok(());
            }
        }
    }

    /// Fails if writing all of `shards` would give a table too many.
    fn require_room<'a>(&self, shards: impl Iterator<Item = &'a Arc<Shard>>) -> Result<()> {
        let (mut tables, mut has_new) = (HashMap::<_, HashSet<_>>::new(), false);
        for shard in shards {
            let Some(membership) = &shard.membership else { continue };
            tables.entry(membership.storage).or_default().insert(shard.id);
            has_new |= shard.last_snapshot().version == Version(0);
        }
        tables.retain(|_, _| has_new);
        tables.iter().try_for_each(|(&storage, wanted)| self.shard.require_room(storage, wanted))
    }

    pub(super) fn claim_members<'a>(
        &self,
        mut members: impl Iterator<Item = &'a Self> + Clone,
    ) -> Result<()> {
        self.require_room(members.clone().map(|member| &member.shard))?;
        members.try_for_each(Self::claim)
    }

    fn written_members(&self) -> usize {
        self.members.iter().filter(|member| !member.work.writes.is_empty()).count()
    }

    /// Fails if it has written a member shard, and so may not write the home shard.
    pub fn require_no_member(&self) -> Result<()> {
        if self.written_members() > 0 { Err(two_shards()) } else { Ok(()) }
    }

    pub fn require_one_shard(&self) -> Result<()> {
        match self.written_members() {
            0 => Ok(()),
            count if self.has_changes() || (count > 1 && !self.spans_shards) => Err(two_shards()),
            _ => Ok(()),
        }
    }

    /// Checks `UNIQUE` in each member, for a statement that began at `start`.
    pub(super) fn finish_members(
        &mut self,
        start: &SavepointState,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        for (i, member) in self.members.iter_mut().enumerate() {
            let nothing = SavepointState::nothing(member.catalog().clone());
            let start = start.members.get(i).map_or(&nothing, |(_, work)| work);
            member.finish_statement(start, KeyMoves::new(), &|_, _, _| Ok(()), interrupt)?;
        }
        Ok(())
    }

    /// The transactions within that have rows to commit, in the order in which gates are taken.
    pub(super) fn take_written_members(&mut self) -> Result<Vec<Self>> {
        let mut members = std::mem::take(&mut self.members);
        members.retain(|member| !member.work.writes.is_empty());
        members.sort_by_key(|member| member.shard.id);
        if self.meant_to_write || self.spans_shards {
            self.shared.confirm_unwritten(&members)?;
        }
        if !members.is_empty() {
            // Another process may have changed the table since the transaction began. A lone
            // statement has asked as it began, and asks again only if that was a while ago.
            if !self.spans_shards {
                self.shard.look_for_commits()?;
            }
            self.shard.snapshot()?;
        }
        for table in members.iter().flat_map(|member| member.catalog().tables()) {
            if !self
                .shard
                .last_catalog()
                .table_by_id(table.id)
                .is_ok_and(|now| now.takes_rows_of(table))
            {
                return Err(table.changed_elsewhere());
            }
        }
        Ok(members)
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
        shards
            .entry(KeyKind::Primary.encode(&values))
            .or_insert((values, Vec::new()))
            .1
            .push(row as u32);
    }
    Ok(shards)
}

/// The member shards that earlier attempts at a statement wrote, in the order of their gates.
pub(crate) type ContestedShards = BTreeMap<Uuid, Arc<Shard>>;

/// Runs a statement on a sharded table once, outside a transaction, without claiming the home shard.
///
/// It takes the gates of all the shards that it wrote, and commits in none if it conflicts in one.
/// It adds those to `contested`, whose gates the next attempt holds from the start.
pub(crate) fn attempt_in_members<T>(
    home: &Arc<Shard>,
    contested: &mut ContestedShards,
    durability: Durability,
    interrupt: Interrupt<'_>,
    statement: &dyn Fn(&mut Txn) -> Result<T>,
) -> Result<T> {
    let (held, mut written): (Vec<_>, Vec<Arc<Shard>>) =
        (contested.values().cloned().collect(), Vec::new());
    // Rows that went to a table which was truncated or dropped earlier would be lost.
    home.look_for_commits()?;
    held.iter().try_for_each(|shard| shard.admit())?;
    let mut gates = held.iter().map(Shard::gate).collect::<Result<Vec<_>>>()?;
    let seen = held.iter().zip(&gates).map(|(shard, gate)| {
        (shard.id, Seen { shard: shard.clone(), snapshot: gate.snapshot(), watch: None })
    });
    let shared = Shared { seen: Mutex::new(seen.collect()), ..Shared::for_writing(home) };
    let prepared = Txn::read_only(home).and_then(|txn| {
        let mut txn = Txn { shared: Arc::new(shared), spans_shards: true, is_lone: true, ..txn };
        let output = statement(&mut txn)?;
        if txn.has_changes() {
            return Err(two_shards());
        }
        let mut members = txn.take_written_members()?;
        members.iter_mut().try_for_each(|member| member.seal(interrupt).map(drop))?;
        txn.require_room(members.iter().map(|member| &member.shard))?;
        members.iter().try_for_each(|member| member.shard.claim())?;
        written.extend(members.iter().map(|member| member.shard.clone()));
        Ok((output, members))
    });
    contested.extend(written.iter().map(|shard| (shard.id, shard.clone())));
    let shards = if held.is_empty() { &written } else { &held };
    if held.is_empty() {
        gates = written.iter().map(Shard::gate).collect::<Result<_>>()?;
    }
    let outcome = prepared.and_then(|(output, members)| {
        let gate_of = |member: &Txn| shards.iter().position(|shard| shard.id == member.shard.id);
        // One more gate now would be taken out of order.
        let places = members.iter().map(gate_of).collect::<Option<Vec<_>>>();
        let places =
            places.ok_or_else(|| Error::conflict("the statement keeps meeting other writers"))?;
        for (member, &at) in members.iter().zip(&places) {
            member.check_conflicts(&gates[at], interrupt)?;
        }
        for (member, &at) in
            members.iter().zip(&places).filter(|(member, _)| !member.work.writes.is_empty())
        {
            gates[at].commit(member.changes(), durability)?;
        }
        Ok(output)
    });
    let unsynced: Vec<_> = gates.into_iter().map(Gate::release).collect();
    in_parallel(&unsynced, Unsynced::wait).and(outcome)
}
