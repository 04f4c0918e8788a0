//! The *member* shards, which hold the rows of sharded tables.
//!
//! A member's id follows from its table and its shard values, so every process finds it without
//! asking the home shard's writer. Scans learn from the [`roster`](super::roster) that it exists.
//! Its own catalog holds a copy of that one table, which is all
//! that flushes, merges and replay need, and which each commit brings up to date.

use std::sync::{Arc, Weak};

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::roster::{Roster, record_path};
use super::{Changes, Durability, Shard};
use crate::catalog::key::KeyKind;
use crate::catalog::{Catalog, Object, StorageId, Table, Version, row};
use crate::error::{Error, Result};
use crate::store::in_parallel;
use crate::table::Condition;
use crate::value::{FieldId, Value};

pub(crate) struct Membership {
    pub(super) home: Uuid,
    pub storage: StorageId,
    pub(super) spec: u32,
    /// Empty if it was opened by its id alone.
    pub values: Vec<Value>,
}

impl Shard {
    pub fn member_id(&self, table: &Table, values: &[Value]) -> Uuid {
        let spec = table.sharding.as_ref().map_or(0, |spec| spec.id);
        let digest = Sha256::new()
            .chain_update(self.id)
            .chain_update(table.storage.0.to_le_bytes())
            .chain_update(spec.to_le_bytes())
            .chain_update(KeyKind::Primary.encode(values))
            .finalize();
        uuid::Builder::from_custom_bytes(digest.as_chunks().0[0]).into_uuid()
    }

    /// The member of `table` that takes the rows with these shard values, whether it exists or not.
    pub fn member(&self, table: &Table, values: Vec<Value>) -> Result<Arc<Self>> {
        let (id, spec) =
            (self.member_id(table, &values), table.sharding.as_ref().map_or(0, |spec| spec.id));
        let mut members = self.members.lock();
        self.check_open()?;
        let membership = Membership { home: self.id, storage: table.storage, spec, values };
        Ok(members.entry(id).or_insert_with(|| self.new_member(id, membership)).clone())
    }

    /// A handle of its own on a member, which the caller closes.
    pub fn member_by_id(&self, storage: StorageId, id: Uuid) -> Arc<Self> {
        self.new_member(id, Membership { home: self.id, storage, spec: 0, values: Vec::new() })
    }

    fn new_member(&self, id: Uuid, membership: Membership) -> Arc<Self> {
        let (tuning, cache) = (*self.tuning.lock(), self.files.cache.clone());
        Arc::new(Self {
            membership: Some(membership),
            metrics: self.metrics.clone(),
            writers: self.writers.clone(),
            ..Self::follower(self.store.clone(), id, self.read_only, tuning, cache)
        })
    }

    /// Those that this handle has used.
    pub fn open_members(&self) -> Vec<Arc<Self>> {
        self.members.lock().values().cloned().collect()
    }

    /// The members of `table` that may hold rows that meet `conditions`.
    pub fn members_of(
        &self,
        table: &Table,
        conditions: &[(FieldId, Condition)],
    ) -> Result<Vec<Arc<Self>>> {
        let on =
            |field: u32| conditions.iter().filter(move |(id, _)| id.0 == field).map(|(_, c)| c);
        let listed = |by: crate::proto::ShardField| {
            on(by.field).find_map(|condition| match condition {
                Condition::OneOf(values) => {
                    Some(values.iter().map(|v| by.apply(v)).collect::<Vec<_>>())
                }
                _ => None,
            })
        };
        let allowed: Vec<_> = table.shard_fields().map(|(by, _)| (by, listed(by))).collect();
        let only = |(_, values): &(_, Option<Vec<Value>>)| {
            let (first, rest) = values.as_ref()?.split_first()?;
            rest.iter().all(|value| value == first).then(|| first.clone())
        };
        if let Some(values) = allowed.iter().map(only).collect() {
            return Ok(vec![self.member(table, values)?]);
        }
        let Roster { mut recorded, mut unrecorded } = self.roster()?;
        unrecorded.retain(|lost| lost.storage.is_none_or(|storage| storage == table.storage));
        unrecorded.into_iter().try_for_each(|lost| Err(lost.error))?;
        recorded.retain(|(storage, _)| *storage == table.storage);
        let (mut members, mut unknown) = (Vec::new(), Vec::new());
        for (_, id) in recorded {
            match self.members.lock().get(&id) {
                Some(member) => members.push(member.clone()),
                None => unknown.push(id),
            }
        }
        members.extend(in_parallel(&unknown, |&id| self.open_recorded(table, id))?);
        members.sort_by_cached_key(|member| KeyKind::Primary.encode(member.shard_values()));
        members.retain(|member| {
            allowed.iter().zip(member.shard_values()).all(|((by, listed), value)| {
                match by.buckets {
                    0 => on(by.field).all(|condition| condition.allows(value)),
                    _ => listed.as_ref().is_none_or(|buckets| buckets.contains(value)),
                }
            })
        });
        Ok(members)
    }

    pub fn shard_values(&self) -> &[Value] {
        self.membership.as_ref().map_or(&[], |membership| &membership.values)
    }

    fn open_recorded(&self, table: &Table, id: Uuid) -> Result<Arc<Self>> {
        let record = self.read_record(table.storage, id)?;
        let mut rest = &record.values[..];
        let values = table.shard_fields().map(|(by, position)| {
            row::decode_value(&mut rest, by.value_type(&table.schema.fields[position]))
        });
        match values
            .collect::<Result<_>>()
            .ok()
            .map(|values| self.member(table, values))
            .transpose()?
        {
            Some(member) if member.id == id => Ok(member),
            _ => {
                let path = self.store.locate(&record_path(table.storage, id));
                Err(Error::corrupt(path, "its values are not those of its shard"))
            }
        }
    }

    /// Has a member take `table`, as the home shard has it at `version`, unless its own is newer.
    /// With no table, it lets go of all its rows.
    pub fn take_table(
        self: &Arc<Self>,
        table: Option<&Arc<Table>>,
        version: Version,
    ) -> Result<()> {
        let mut gate = self.gate()?;
        let outcome = match gate.snapshot().state.catalog.following(table, version) {
            Ok(Some(catalog)) => {
                let changes = Changes { catalog: Some(Arc::new(catalog)), ..Changes::default() };
                gate.commit(changes, Durability::Durable)
            }
            Err(error) if error.kind() != crate::error::ErrorKind::Conflict => Err(error),
            _ => Ok(()),
        };
        gate.open().and(outcome)
    }

    /// Deletes the members of tables that were dropped or truncated, unless a reader still needs them.
    pub fn remove_dead_members(self: &Arc<Self>) -> Result<()> {
        // The listing comes first: a table is in the catalog before it has a member.
        let (recorded, now) = (self.recorded_members()?, self.snapshot()?);
        // A writer that has been replaced does not know the tables of its successor.
        let catalog = &now.state.catalog;
        let earlier = self.current.lock().superseded.clone();
        let in_use: Vec<_> =
            earlier.iter().filter_map(Weak::upgrade).chain([now.state.clone()]).collect();
        let is_dead = |(storage, _): &(StorageId, Uuid)| {
            storage.0 < catalog.next_id
                && in_use.iter().all(|state| state.catalog.table_stored_in(*storage).is_none())
        };
        let dead: Vec<_> = recorded.into_iter().filter(is_dead).collect();
        // A reader from before the drop finds its shards by their records.
        if dead.is_empty() || self.clean_up(self.writer()?)? {
            return Ok(());
        }
        for (storage, id) in dead {
            let open = self.members.lock().remove(&id);
            let member = open.unwrap_or_else(|| self.member_by_id(storage, id));
            let emptied = member.is_emptied().and_then(|is_emptied| match is_emptied {
                true => Ok(()),
                false => member.take_table(None, now.version).and_then(|()| member.vacuum()),
            });
            member.close().and(emptied)?;
            member.delete_if_emptied(storage)?;
        }
        Ok(())
    }
}

impl Catalog {
    /// What a member's catalog must become to hold `table`, which is from the home shard at
    /// `version`. `None` if it holds that already, and a conflict if it holds a later definition.
    pub(crate) fn following(
        &self,
        table: Option<&Arc<Table>>,
        version: Version,
    ) -> Result<Option<Self>> {
        match (self.tables().next(), table) {
            (None, None) => return Ok(None),
            (Some(own), Some(table)) if own.same_as(table) => return Ok(None),
            (_, Some(table)) if self.home_version > version => {
                return Err(table.changed_elsewhere());
            }
            _ => {}
        }
        let mut catalog = Self::default();
        catalog.home_version = version;
        table.into_iter().try_for_each(|table| catalog.put(Object::Table(table.clone())))?;
        Ok(Some(catalog))
    }
}

impl Table {
    pub(crate) fn changed_elsewhere(&self) -> Error {
        Error::conflict(format!(
            "the sharded table \"{}\" was altered meanwhile; try again",
            self.name
        ))
    }
}
