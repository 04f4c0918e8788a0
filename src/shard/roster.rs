//! Which shards exist, kept so that none can go missing unnoticed.
//!
//! A shard that has had a commit leaves two traces, and either one gives away the loss of the other:
//!
//! ```text
//! shards/<id>/manifests/…          its first manifest, which comes first
//! members/<storage>-<id>.shard     its record, by which scans find it; members/home for the home shard
//! ```
//!
//! Both are durable before the shard's first commit.

use std::collections::HashSet;

use uuid::Uuid;

use super::Shard;
use super::members::Membership;
use crate::catalog::sharding::{MAX_SHARDS, too_many_shards};
use crate::catalog::{StorageId, Version, row};
use crate::error::{Error, Result};
use crate::manifest::{checked, with_checksum};
use crate::proto::{Manifest, Member};
use crate::store::Store;

pub(super) const DIR: &str = "members";
const HOME_RECORD: &str = "members/home";

pub(super) fn record_path(storage: StorageId, id: Uuid) -> String {
    format!("{DIR}/{}-{id}.shard", storage.0)
}

/// The member shards of all tables, dropped ones too.
pub(super) struct Roster {
    pub recorded: Vec<(StorageId, Uuid)>,
    pub unrecorded: Vec<Unrecorded>,
}

/// A member that may hold rows, and has lost its record.
pub(super) struct Unrecorded {
    id: Uuid,
    /// Its table's, if its manifest says.
    pub storage: Option<StorageId>,
    pub error: Error,
}

impl Shard {
    pub(super) fn roster(&self) -> Result<Roster> {
        let mut recorded = self.recorded_members()?;
        let known: HashSet<_> = recorded.iter().map(|(_, id)| *id).chain([self.id]).collect();
        let folders = self.store.list("shards")?;
        let mut unrecorded = Vec::new();
        for id in folders.iter().filter_map(|name| name.parse().ok()) {
            if !known.contains(&id) {
                unrecorded.extend(self.member_by_id(StorageId(0), id).as_unrecorded()?);
            }
        }
        if !unrecorded.is_empty() {
            // One that was made after the first listing has had its record since before its claim.
            recorded = self.recorded_members()?;
            unrecorded.retain(|lost| recorded.iter().all(|(_, id)| *id != lost.id));
        }
        Ok(Roster { recorded, unrecorded })
    }

    pub(super) fn recorded_members(&self) -> Result<Vec<(StorageId, Uuid)>> {
        let parse = |name: &String| {
            let (storage, id) = name.strip_suffix(".shard")?.split_once('-')?;
            Some((StorageId(storage.parse().ok()?), id.parse().ok()?))
        };
        let mut members: Vec<_> = self.store.list(DIR)?.iter().filter_map(parse).collect();
        members.sort_unstable();
        Ok(members)
    }

    /// `None` if this member needs no record, because it is still being made or is being removed.
    fn as_unrecorded(&self) -> Result<Option<Unrecorded>> {
        let manifest = self.newest_manifest()?;
        let table = manifest.catalog.as_ref().and_then(|catalog| catalog.tables.first());
        let holds_nothing = match manifest.number {
            0 => !self.has_files()?,
            _ => manifest.closed && table.is_none(),
        };
        let problem = format!("its record in {DIR}/ is missing");
        Ok((!holds_nothing).then(|| Unrecorded {
            id: self.id,
            storage: table.map(|table| StorageId(table.storage)),
            error: Error::corrupt(self.store.locate(&self.dir), problem),
        }))
    }

    /// With no pin, so one that clean-up takes meanwhile is looked for again.
    fn newest_manifest(&self) -> Result<Manifest> {
        loop {
            let number = self.manifests.newest_number()?;
            let manifest = self.manifests.require(number);
            if manifest.is_ok() || self.manifests.newest_number()? == number {
                return manifest;
            }
        }
    }

    fn has_files(&self) -> Result<bool> {
        Ok(!(self.segments.numbers()?.is_empty() && self.store.list(&self.files.dir)?.is_empty()))
    }

    /// For a shard that has no manifest: fails if anything shows that it had one.
    pub(super) fn require_never_written(&self) -> Result<()> {
        let place = || self.store.locate(&self.manifests.dir);
        let is_recorded = match &self.membership {
            None => !self.store.list(DIR)?.is_empty(),
            Some(membership) => match self.find_record(membership.storage, self.id)? {
                None => false,
                Some(record) if record.follows_manifest => true,
                // The first release made the record first, and its writer may have died after that.
                Some(_) if self.store.list(&self.dir)?.is_empty() => {
                    let record = self.store.locate(&record_path(membership.storage, self.id));
                    let advice = format!("if the shard never had a row, delete {record}");
                    return Err(Error::corrupt(place(), format!("it is missing; {advice}")));
                }
                Some(_) => false,
            },
        };
        match is_recorded || self.has_files()? {
            true => Err(Error::corrupt(place(), "it holds no manifest")),
            false => Ok(()),
        }
    }

    fn find_record(&self, storage: StorageId, id: Uuid) -> Result<Option<Member>> {
        let path = record_path(storage, id);
        let Some(bytes) = self.store.read(&path)? else { return Ok(None) };
        let damaged = |problem: &str| Error::corrupt(self.store.locate(&path), problem);
        match checked::<Member>(&bytes).map_err(|problem| damaged(&problem))? {
            record if record.shard == id.as_bytes() => Ok(Some(record)),
            _ => Err(damaged("it belongs to another shard")),
        }
    }

    pub(super) fn read_record(&self, storage: StorageId, id: Uuid) -> Result<Member> {
        let missing =
            || Error::corrupt(self.store.locate(&record_path(storage, id)), "it is missing");
        self.find_record(storage, id)?.ok_or_else(missing)
    }

    /// Notes that the home shard has a manifest.
    pub(super) fn record_home(&self) -> Result<()> {
        if self.store.read(HOME_RECORD)?.is_none() {
            self.store.create_dir(DIR)?;
            self.store.create(HOME_RECORD, format!("{}\n", self.id).into())?;
        }
        Ok(())
    }

    /// Creates this member's record if there is none, and gives its path.
    pub(super) fn register(&self, membership: &Membership) -> Result<String> {
        let path = record_path(membership.storage, self.id);
        if self.find_record(membership.storage, self.id)?.is_none() {
            self.create_first_manifest()?;
            let mut record = Member {
                shard: self.id.as_bytes().to_vec(),
                spec: membership.spec,
                values: Vec::new(),
                creator: Uuid::new_v4().as_bytes().to_vec(),
                follows_manifest: true,
            };
            membership.values.iter().for_each(|value| row::encode_value(value, &mut record.values));
            self.store.create_dir(DIR)?;
            self.store.create(&path, with_checksum(&record).into())?;
        }
        self.sync_names(DIR).map(|()| path)
    }

    /// Gives an empty shard a manifest that says so, unless it has one or a rival is faster.
    fn create_first_manifest(&self) -> Result<()> {
        if self.manifests.newest_number()? == 0 {
            let writer = Uuid::new_v4().as_bytes().to_vec();
            let first = Manifest { number: 1, epoch: 1, writer, ..self.manifests.require(0)? };
            let created = (self.require_never_written())
                .and_then(|()| self.create_dirs())
                .and_then(|()| self.manifests.create(&first));
            if created.is_err() && self.manifests.newest_number()? == 0 {
                return created.map(drop);
            }
        }
        self.sync_names(&self.manifests.dir)
    }

    /// Makes the names in `dir` durable. Whoever made one may have died before doing so.
    fn sync_names(&self, dir: &str) -> Result<()> {
        if let Store::Disk(folder) = &self.store { folder.sync_dir(dir) } else { Ok(()) }
    }

    /// Fails if writing the members in `wanted` would give their table too many shards. Those that
    /// a failed statement made, and that never had a commit, do not count.
    pub fn require_room(&self, storage: StorageId, wanted: &HashSet<Uuid>) -> Result<()> {
        let mut others = self.recorded_members()?;
        others.retain(|(table, id)| *table == storage && !wanted.contains(id));
        if wanted.len() + others.len() <= MAX_SHARDS {
            return Ok(());
        }
        let has_commits = |&(_, id): &(StorageId, Uuid)| {
            let open = self.members.lock().get(&id).cloned();
            Ok(match open.filter(|member| member.is_writer()) {
                Some(member) => member.last_snapshot().version > Version(0),
                None => {
                    let manifest = self.member_by_id(storage, id).newest_manifest()?;
                    manifest.version > 0 || !manifest.closed
                }
            })
        };
        let used = self.store.for_each(&others, has_commits)?.into_iter().filter(|&used| used);
        if wanted.len() + used.count() <= MAX_SHARDS { Ok(()) } else { Err(too_many_shards()) }
    }

    /// Whether this member was closed with no table and no files.
    pub(super) fn is_emptied(&self) -> Result<bool> {
        let manifest = self.newest_manifest()?;
        let has_table = manifest.catalog.is_some_and(|catalog| !catalog.tables.is_empty());
        Ok(manifest.closed && !has_table && self.store.list(&self.files.dir)?.is_empty())
    }

    /// Deletes all that is left of such a member, unless it was taken from a writer that may still
    /// be alive. That one's next slots must stay taken.
    pub(super) fn delete_if_emptied(&self, storage: StorageId) -> Result<()> {
        if !(self.is_emptied()? && self.newest_manifest()?.permanent_manifests.is_empty()) {
            return Ok(());
        }
        // The record goes first, and the newest manifest, which says that none is needed, goes last.
        self.store.delete(&record_path(storage, self.id))?;
        self.sync_names(DIR)?;
        let newest = self.manifests.path(self.manifests.newest_number()?);
        let pins = format!("{}/pins", self.dir);
        let dirs = [&self.segments.dir, &self.manifests.dir, &self.files.dir, &pins];
        let mut paths = vec![format!("{}/writer.pid", self.dir)];
        for dir in dirs {
            paths.extend(self.store.list(dir)?.iter().map(|name| format!("{dir}/{name}")));
        }
        paths.retain(|path| *path != newest);
        self.store.delete_all(&paths)?;
        self.sync_names(&self.segments.dir)?;
        self.sync_names(&self.manifests.dir)?;
        self.store.delete(&newest)?;
        dirs.into_iter().chain([&self.dir]).try_for_each(|dir| self.store.delete_dir(dir))
    }
}
