//! The record by which a shard is known to exist, so that none can go missing unnoticed.
//!
//! A shard that has had a commit leaves two traces, and either one gives away the loss of the other:
//!
//! ```text
//! shards/<id>/manifests/…          its first manifest, which comes first
//! members/<storage>-<id>.shard     its record, by which scans find it; members/home for the home shard
//! ```
//!
//! Both are durable before the shard's first commit.

use uuid::Uuid;

use super::ShardFolder;
use crate::catalog::{StorageId, row};
use crate::error::{Error, Result};
use crate::manifest::{checked, with_checksum};
use crate::proto::{Manifest, Member};
use crate::store::Store;
use crate::value::Value;

pub(crate) const RECORD_DIR: &str = "members";

const HOME_RECORD: &str = "members/home";

pub(crate) fn record_path(storage: StorageId, id: Uuid) -> String {
    format!("{RECORD_DIR}/{}-{id}.shard", storage.0)
}

/// Which rows of which sharded table a member shard holds.
pub(crate) struct Membership {
    pub storage: StorageId,
    /// The id of the table's `SHARD BY` definition.
    pub spec: u32,
    /// The shard values. Empty if the member was opened by its id alone.
    pub values: Vec<Value>,
}

impl ShardFolder {
    /// For a shard that has no manifest: fails if anything shows that it had one.
    pub fn require_never_written(&self) -> Result<()> {
        let place = || self.store.locate(&self.manifests.dir);
        let is_recorded = match &self.membership {
            None => !self.store.list(RECORD_DIR)?.is_empty(),
            Some(membership) => match self.find_record(membership.storage, self.id)? {
                None => false,
                Some(record) if record.follows_manifest => true,
                // Silt 0.1 made the record first, and its writer may have died after that.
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

    pub fn read_record(&self, storage: StorageId, id: Uuid) -> Result<Member> {
        let missing =
            || Error::corrupt(self.store.locate(&record_path(storage, id)), "it is missing");
        self.find_record(storage, id)?.ok_or_else(missing)
    }

    /// Notes that the home shard has a manifest.
    pub fn record_home(&self) -> Result<()> {
        if self.store.read(HOME_RECORD)?.is_none() {
            self.store.create_dir(RECORD_DIR)?;
            self.store.create(HOME_RECORD, format!("{}\n", self.id).into())?;
        }
        Ok(())
    }

    /// Creates this member's record if there is none, and gives its path.
    pub fn register(&self, membership: &Membership) -> Result<String> {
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
            self.store.create_dir(RECORD_DIR)?;
            self.store.create(&path, with_checksum(&record).into())?;
        }
        self.sync_names(RECORD_DIR).map(|()| path)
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
    pub fn sync_names(&self, dir: &str) -> Result<()> {
        if let Store::Disk(folder) = &self.store { folder.sync_dir(dir) } else { Ok(()) }
    }

    /// Whether this member was closed with no table and no files.
    pub fn is_emptied(&self) -> Result<bool> {
        let manifest = self.newest_manifest()?;
        let has_table = manifest.catalog.is_some_and(|catalog| !catalog.tables.is_empty());
        Ok(manifest.closed && !has_table && self.store.list(&self.files.dir)?.is_empty())
    }

    /// Deletes all that is left of an emptied member, unless it was taken over from a writer that
    /// may still be alive, whose next manifest and log segment must find their slots taken.
    pub fn delete_if_emptied(&self, storage: StorageId) -> Result<()> {
        if !(self.is_emptied()? && self.newest_manifest()?.permanent_manifests.is_empty()) {
            return Ok(());
        }
        // The record goes first, and the newest manifest, which says that none is needed, goes last.
        self.store.delete(&record_path(storage, self.id))?;
        self.sync_names(RECORD_DIR)?;
        let newest = self.manifests.path(self.manifests.newest_number()?);
        let (pins, writers) = (self.pin_dir(), self.writers_dir());
        let dirs = [&self.segments.dir, &self.manifests.dir, &self.files.dir, &pins, &writers];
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
