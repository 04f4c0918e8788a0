//! The *member* shards, which hold the rows of sharded tables.
//!
//! A member's id follows from its table and its shard values, so every process finds it without
//! asking the home shard's writer. Its first writer creates a record, `members/<storage>-<id>.shard`,
//! by which scans learn that it exists. Its own catalog holds a copy of that one table, which is all
//! that flushes, merges and replay need, and which each commit brings up to date.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Changes, Durability, Interrupt, Shard};
use crate::catalog::key::KeyKind;
use crate::catalog::sharding::{MAX_SHARDS, too_many_shards};
use crate::catalog::{Catalog, Object, StorageId, Table, Version, row};
use crate::manifest::{checked, with_checksum};
use crate::proto::Member;
use crate::store::{Store, in_parallel};
use crate::table::Condition;
use crate::value::{FieldId, Value};
use crate::{Error, Result};

pub(super) const DIR: &str = "members";

pub(crate) struct Membership {
    pub(super) home: Uuid,
    pub storage: StorageId,
    spec: u32,
    /// Empty if it was opened by its id alone.
    pub values: Vec<Value>,
}

pub(super) fn record_path(storage: StorageId, id: Uuid) -> String {
    format!("{DIR}/{}-{id}.shard", storage.0)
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

    /// The members that have a record, of any table, dropped ones too.
    pub(super) fn recorded_members(&self) -> Result<Vec<(StorageId, Uuid)>> {
        let parse = |name: &String| {
            let (storage, id) = name.strip_suffix(".shard")?.split_once('-')?;
            Some((StorageId(storage.parse().ok()?), id.parse().ok()?))
        };
        let mut members: Vec<_> = self.store.list(DIR)?.iter().filter_map(parse).collect();
        members.sort_unstable();
        Ok(members)
    }

    /// An error for each member that holds a table, but that no scan can find.
    pub(super) fn unrecorded_members(&self) -> Result<Vec<Error>> {
        // The folders come first: a member has its record before it has one.
        let (folders, recorded) = (self.store.list("shards")?, self.recorded_members()?);
        let mut problems = Vec::new();
        for id in folders.iter().filter_map(|name| name.parse::<Uuid>().ok()) {
            if id == self.id || recorded.iter().any(|(_, other)| *other == id) {
                continue;
            }
            let member = self.member_by_id(StorageId(0), id);
            let manifest =
                member.manifests.read(member.manifests.newest_number()?)?.unwrap_or_default();
            let catalog = Catalog::default().with_changes(&manifest.catalog.unwrap_or_default())?;
            let was_emptied = manifest.version > 0 && catalog.tables().next().is_none();
            if manifest.number > 0 && !was_emptied {
                let folder = self.store.locate(&member.dir);
                problems.push(Error::corrupt(folder, format!("its record in {DIR}/ is missing")));
            }
        }
        Ok(problems)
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
        let mut recorded = self.recorded_members()?;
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

    pub(super) fn read_record(&self, storage: StorageId, id: Uuid) -> Result<Member> {
        let path = record_path(storage, id);
        let record = self
            .store
            .read(&path)?
            .ok_or("it is missing".into())
            .and_then(|b| checked::<Member>(&b));
        let own = |record: Member| match record.shard == id.as_bytes() {
            true => Ok(record),
            false => Err("it belongs to another shard".into()),
        };
        record.and_then(own).map_err(|problem| Error::corrupt(self.store.locate(&path), problem))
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

    /// Creates this member's record if there is none, and gives its path.
    pub(super) fn register(&self, membership: &Membership) -> Result<String> {
        let (path, recorded) = (record_path(membership.storage, self.id), self.recorded_members()?);
        if !recorded.contains(&(membership.storage, self.id)) {
            if recorded.iter().filter(|(storage, _)| *storage == membership.storage).count()
                >= MAX_SHARDS
            {
                return Err(too_many_shards());
            }
            let mut record = Member {
                shard: self.id.as_bytes().to_vec(),
                spec: membership.spec,
                values: Vec::new(),
                creator: Uuid::new_v4().as_bytes().to_vec(),
            };
            membership.values.iter().for_each(|value| row::encode_value(value, &mut record.values));
            self.store.create_dir(DIR)?;
            self.store.create(&path, with_checksum(&record).into())?;
        }
        // Whoever made it may have died before syncing its name.
        if let Store::Disk(folder) = &self.store {
            folder.sync_dir(DIR)?;
        }
        Ok(path)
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
            Err(error) if error.kind() != crate::ErrorKind::Conflict => Err(error),
            _ => Ok(()),
        };
        gate.open().and(outcome)
    }

    /// Deletes the members of tables that were dropped or truncated, unless a reader still needs them.
    pub fn remove_dead_members(self: &Arc<Self>, interrupt: Interrupt<'_>) -> Result<()> {
        // The listing comes first: a table is in the catalog before it has a member.
        let (recorded, now) = (self.recorded_members()?, self.snapshot()?);
        // A writer that has been replaced does not know the tables of its successor.
        let catalog = &now.state.catalog;
        let is_dead = |(storage, _): &(StorageId, Uuid)| {
            storage.0 < catalog.next_id && catalog.table_stored_in(*storage).is_none()
        };
        let dead: Vec<_> = recorded.into_iter().filter(is_dead).collect();
        // A reader from before the drop finds its shards by their records.
        if dead.is_empty() || self.clean_up(self.writer()?)? {
            return Ok(());
        }
        for (storage, id) in dead {
            let open = self.members.lock().remove(&id);
            let member = open.unwrap_or_else(|| self.member_by_id(storage, id));
            let emptied =
                member.take_table(None, now.version).and_then(|()| member.vacuum(interrupt));
            member.close().and(emptied)?;
            if self.store.list(&member.files.dir)?.is_empty() {
                // The record goes first, since nothing looks at a member that has none.
                self.store.delete(&record_path(storage, id))?;
                for dir in [&member.segments.dir, &member.manifests.dir] {
                    let names = self.store.list(dir)?;
                    names
                        .iter()
                        .try_for_each(|name| self.store.delete(&format!("{dir}/{name}")))?;
                }
                self.store.delete(&format!("{}/writer.pid", member.dir))?;
            }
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
