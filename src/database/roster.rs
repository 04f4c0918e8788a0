//! Which member shards exist.
//!
//! A member has a record and a folder. The records say which members a scan must read, and a folder
//! with rows but no record shows that one was lost, which must be an error and never fewer rows.

use std::collections::HashSet;

use uuid::Uuid;

use super::DatabaseHandle;
use crate::catalog::sharding::{MAX_SHARDS, too_many_shards};
use crate::catalog::{StorageId, Version};
use crate::error::{Error, Result};
use crate::shard::folder::{RECORD_DIR, ShardFolder};

/// The member shards of all tables, dropped ones too.
pub(super) struct Roster {
    pub recorded: Vec<(StorageId, Uuid)>,
    pub unrecorded: Vec<Unrecorded>,
}

/// A member that may hold rows, and has lost its record.
pub(super) struct Unrecorded {
    id: Uuid,
    /// The storage of its table, if its manifest names one.
    pub storage: Option<StorageId>,
    pub error: Error,
}

impl DatabaseHandle {
    pub(super) fn roster(&self) -> Result<Roster> {
        let mut recorded = self.recorded_members()?;
        let known: HashSet<_> =
            recorded.iter().map(|(_, id)| *id).chain([self.home.id()]).collect();
        let folders = self.store().list("shards")?;
        let mut unrecorded = Vec::new();
        for id in folders.iter().filter_map(|name| name.parse().ok()) {
            if !known.contains(&id) {
                unrecorded.extend(as_unrecorded(&self.member_by_id(StorageId(0), id).folder)?);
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
        let mut members: Vec<_> = self.store().list(RECORD_DIR)?.iter().filter_map(parse).collect();
        members.sort_unstable();
        Ok(members)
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
                Some(member) => member.snapshot()?.version > Version(0),
                None => {
                    let manifest = self.member_by_id(storage, id).folder.newest_manifest()?;
                    manifest.version > 0 || !manifest.closed
                }
            })
        };
        let used = self.store().for_each(&others, has_commits)?.into_iter().filter(|&used| used);
        if wanted.len() + used.count() <= MAX_SHARDS { Ok(()) } else { Err(too_many_shards()) }
    }
}

/// Describes a member that has no record. `None` if it needs none, because it is still being made
/// or is being removed.
fn as_unrecorded(folder: &ShardFolder) -> Result<Option<Unrecorded>> {
    let manifest = folder.newest_manifest()?;
    let table = manifest.catalog.as_ref().and_then(|catalog| catalog.tables.first());
    let holds_nothing = match manifest.number {
        0 => !folder.has_files()?,
        _ => manifest.closed && table.is_none(),
    };
    let problem = format!("its record in {RECORD_DIR}/ is missing");
    Ok((!holds_nothing).then(|| Unrecorded {
        id: folder.id,
        storage: table.map(|table| StorageId(table.storage)),
        error: Error::corrupt(folder.store.locate(&folder.dir), problem),
    }))
}
