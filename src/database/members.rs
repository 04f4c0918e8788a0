//! The *member* shards, which hold the rows of sharded tables.
//!
//! A member's id follows from its table and its shard values, so every process finds it without
//! asking the home shard's writer. Scans learn from the [`roster`](super::roster) that it exists.
//! Its own catalog holds a copy of that one table and of its append-only views, which is all
//! that flushes, merges and replay need, and which each commit brings up to date.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::DatabaseHandle;
use super::roster::Roster;
use crate::catalog::key::KeyKind;
use crate::catalog::{StorageId, Table, row};
use crate::error::{Error, ErrorKind, Result};
use crate::proto::ShardField;
use crate::shard::folder::{Membership, record_path};
use crate::shard::{Changes, Durability, HeldFor, Maintenance, Shard, Snapshot};
use crate::table::Condition;
use crate::value::{FieldId, Value};

impl DatabaseHandle {
    pub fn member_id(&self, table: &Table, values: &[Value]) -> Uuid {
        let spec = table.sharding.as_ref().map_or(0, |spec| spec.id);
        let digest = Sha256::new()
            .chain_update(self.home.id())
            .chain_update(table.storage.0.to_le_bytes())
            .chain_update(spec.to_le_bytes())
            .chain_update(KeyKind::Primary.encode(values))
            .finalize();
        uuid::Builder::from_custom_bytes(digest.as_chunks().0[0]).into_uuid()
    }

    /// The member of `table` that takes the rows with these shard values, whether it exists or not.
    pub fn member(&self, table: &Table, values: Vec<Value>) -> Result<Arc<Shard>> {
        let (id, spec) =
            (self.member_id(table, &values), table.sharding.as_ref().map_or(0, |spec| spec.id));
        let mut members = self.members.lock();
        self.home.check_open()?;
        let membership = Membership { storage: table.storage, spec, values };
        Ok(members.entry(id).or_insert_with(|| self.new_member(id, membership)).clone())
    }

    /// A new follower of a member, which is not among the open members and which the caller closes.
    pub fn member_by_id(&self, storage: StorageId, id: Uuid) -> Arc<Shard> {
        self.new_member(id, Membership { storage, spec: 0, values: Vec::new() })
    }

    fn new_member(&self, id: Uuid, membership: Membership) -> Arc<Shard> {
        Shard::new(&self.home.resources, id, Some(membership), self.home.tuning())
    }

    /// The members that this handle has used.
    pub fn open_members(&self) -> Vec<Arc<Shard>> {
        self.members.lock().values().cloned().collect()
    }

    pub fn open_members_of(&self, table: &Table) -> Vec<Arc<Shard>> {
        let spec = table.sharding.as_ref().map(|spec| (table.storage, spec.id));
        let mut members = self.open_members();
        members.retain(|m| m.folder.membership.as_ref().map(|own| (own.storage, own.spec)) == spec);
        members
    }

    pub fn open_member(&self, id: Uuid) -> Option<Arc<Shard>> {
        self.members.lock().get(&id).cloned()
    }

    /// The shard values of the one member of `table` that `conditions` allow, if they allow only one.
    pub fn only_shard(table: &Table, conditions: &[(FieldId, Condition)]) -> Option<Vec<Value>> {
        let only = |(by, _)| {
            let values = listed_values(by, conditions)?;
            let (first, rest) = values.split_first()?;
            rest.iter().all(|value| value == first).then(|| first.clone())
        };
        table.shard_fields().map(only).collect()
    }

    /// The members of `table` that may hold rows that meet `conditions`.
    pub fn members_of(
        &self,
        table: &Table,
        conditions: &[(FieldId, Condition)],
    ) -> Result<Vec<Arc<Shard>>> {
        if let Some(values) = Self::only_shard(table, conditions) {
            return Ok(vec![self.member(table, values)?]);
        }
        if self.knows_every_shard(table) {
            return Ok(self.known_members_of(table, conditions));
        }
        let Roster { mut recorded, mut unrecorded } = self.roster()?;
        unrecorded.retain(|lost| lost.storage.is_none_or(|storage| storage == table.storage));
        if let Some(lost) = unrecorded.into_iter().next() {
            return Err(lost.error);
        }
        recorded.retain(|(storage, _)| *storage == table.storage);
        let (mut members, mut unknown) = (Vec::new(), Vec::new());
        for (_, id) in recorded {
            match self.members.lock().get(&id) {
                Some(member) => members.push(member.clone()),
                None => unknown.push(id),
            }
        }
        let spec = table.sharding.as_ref().map_or(0, |spec| spec.id);
        unknown.retain(|id| !self.strays.lock().contains(&(spec, *id)));
        let opened = self.store().for_each(&unknown, |&id| self.open_recorded(table, id))?;
        members.extend(opened.into_iter().flatten());
        members
            .retain(|member| member.folder.membership.as_ref().is_some_and(|own| own.spec == spec));
        Ok(allowed_by(table, members, conditions))
    }

    /// Whether `table` has only buckets, and this handle has seen that each of them exists.
    pub fn knows_every_shard(&self, table: &Table) -> bool {
        let all = table.shard_fields().map(|(by, _)| by.buckets as usize).product::<usize>();
        all > 0
            && self.open_members_of(table).iter().filter(|member| member.exists()).count() == all
    }

    /// Like [`members_of`](Self::members_of), but only those that this handle has seen to exist.
    pub fn known_members_of(
        &self,
        table: &Table,
        conditions: &[(FieldId, Condition)],
    ) -> Vec<Arc<Shard>> {
        let mut members = self.open_members_of(table);
        members.retain(|member| member.exists());
        allowed_by(table, members, conditions)
    }

    /// Opens a member that the roster lists, with the shard values in its record. `None` if it was
    /// made for another table, which had the same storage id and was never committed.
    fn open_recorded(&self, table: &Table, id: Uuid) -> Result<Option<Arc<Shard>>> {
        let record = self.home.folder.read_record(table.storage, id)?;
        if let Some(spec) = table.sharding.as_ref().filter(|spec| spec.id != record.spec) {
            self.strays.lock().insert((spec.id, id));
            return Ok(None);
        }
        let mut rest = &record.values[..];
        let values = table.shard_fields().map(|(by, position)| {
            row::decode_value(&mut rest, by.value_type(&table.schema.fields[position]))
        });
        let values = values.collect::<Result<_>>().ok();
        match values.map(|values| self.member(table, values)).transpose()? {
            Some(member) if member.id() == id => Ok(Some(member)),
            _ => {
                let path = self.store().locate(&record_path(table.storage, id));
                Err(Error::corrupt(path, "its values are not those of its shard"))
            }
        }
    }

    /// Deletes the members of tables that were dropped or truncated, unless a reader still needs them.
    pub fn remove_dead_members(&self) -> Result<()> {
        // The listing comes first: a table is in the catalog before it has a member.
        let (recorded, now) = (self.recorded_members()?, self.home.snapshot()?);
        // A writer that has been replaced does not know the tables of its successor.
        let catalog = &now.state.catalog;
        let mut in_use = self.home.superseded_states();
        in_use.push(now.state.clone());
        let is_dead = |(storage, _): &(StorageId, Uuid)| {
            storage.0 < catalog.next_id
                && in_use.iter().all(|state| state.catalog.table_stored_in(*storage).is_none())
        };
        let kept = self.members_in_snapshots()?;
        let dead: Vec<_> =
            recorded.into_iter().filter(|m| is_dead(m) && !kept.contains(&m.1)).collect();
        // A reader from before the drop finds its shards by their records.
        if dead.is_empty() || Maintenance::of(&self.home)?.clean_up()? {
            return Ok(());
        }
        for (storage, id) in dead {
            let open = self.members.lock().remove(&id);
            let member = open.unwrap_or_else(|| self.member_by_id(storage, id));
            let emptied = member.folder.is_emptied().and_then(|is_emptied| match is_emptied {
                true => Ok(()),
                false => adopt_table(&member, &now)
                    .and_then(|()| self.drop_stray_parts(&member))
                    .and_then(|()| Maintenance::of(&member)?.vacuum()),
            });
            member.close().and(emptied)?;
            member.folder.delete_if_emptied(storage)?;
        }
        Ok(())
    }
}

/// The shard values that `conditions` list for one field of a spec, if they list any.
fn listed_values(by: ShardField, conditions: &[(FieldId, Condition)]) -> Option<Vec<Value>> {
    conditions.iter().find_map(|(id, condition)| match condition {
        Condition::OneOf(values) if id.0 == by.field => {
            Some(values.iter().map(|value| by.apply(value)).collect())
        }
        _ => None,
    })
}

/// Those of `members` that may hold rows that meet `conditions`, in the order of their values.
pub(crate) fn allowed_by(
    table: &Table,
    mut members: Vec<Arc<Shard>>,
    conditions: &[(FieldId, Condition)],
) -> Vec<Arc<Shard>> {
    members.sort_by_cached_key(|member| KeyKind::Primary.encode(member.shard_values()));
    for (position, (by, _)) in table.shard_fields().enumerate() {
        let listed = listed_values(by, conditions);
        members.retain(|member| {
            let (value, mut own) = (&member.shard_values()[position], conditions.iter());
            match by.buckets {
                0 => own.all(|(id, condition)| id.0 != by.field || condition.allows(value)),
                _ => listed.as_ref().is_none_or(|buckets| buckets.contains(value)),
            }
        });
    }
    members
}

/// Has a member take its table as `home` has it, unless its own is newer. If the table is gone, the
/// member drops all its rows.
pub(crate) fn adopt_table(member: &Arc<Shard>, home: &Snapshot) -> Result<()> {
    let storage = member.folder.membership.as_ref().map_or(StorageId(0), |own| own.storage);
    let mut gate = member.gate(HeldFor::Statement)?;
    let outcome =
        match gate.snapshot().state.catalog.following(&home.state.catalog, storage, home.version) {
            Ok(Some(catalog)) => {
                let changes = Changes { catalog: Some(Arc::new(catalog)), ..Changes::default() };
                gate.commit(changes, Durability::Durable)
            }
            Err(error) if error.kind() != ErrorKind::Conflict => Err(error),
            _ => Ok(()),
        };
    gate.open().and(outcome)
}
