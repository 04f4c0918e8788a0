//! Learning which pins followers hold, and deleting the manifests and pins that none does.

use std::collections::HashSet;

use crate::error::Result;
use crate::proto::{FileId, WriterPin};
use crate::shard::folder::ShardFolder;
use crate::store::{DiskFolder, LockMode, OpenMode, Store};
use crate::wal::Epoch;

/// What followers and other writers keep from clean-up.
#[derive(Default)]
pub(super) struct Pinned {
    /// The oldest manifest from which somebody reads the log.
    pub log: Option<u64>,
    /// The narrow pins: each one's manifest and last file.
    files: Vec<(u64, FileId)>,
    /// The files that other writers' pins name.
    held: HashSet<FileId>,
    /// Another writer may have begun any file with a later id since it last wrote its pin.
    held_after: Option<(u64, u64)>,
    has_old_snapshots: bool,
}

impl Pinned {
    pub fn add_log(&mut self, manifest: Option<u64>) {
        self.log = self.log.into_iter().chain(manifest).min();
    }

    pub fn add_writer(&mut self, epoch: Epoch, pin: WriterPin) {
        self.add_log(Some(pin.manifest));
        self.held.extend(pin.files);
        self.held_after = self.held_after.into_iter().chain([(epoch.0, pin.last_file)]).min();
        self.has_old_snapshots |= pin.has_old_snapshots;
    }

    /// Whether somebody may need a file, or with `None` a segment, that no manifest from number
    /// `since` on needs.
    pub fn keeps(&self, file: Option<FileId>, since: u64) -> bool {
        let is_within = |last: &FileId| file.is_some_and(|id| id.sequence() <= last.sequence());
        self.log.is_some_and(|pinned| pinned < since)
            || self.files.iter().any(|(pinned, last)| *pinned < since && is_within(last))
    }

    /// Whether another writer holds the file, and so may yet commit or publish it.
    pub fn is_held(&self, id: FileId) -> bool {
        self.held.contains(&id) || self.held_after.is_some_and(|last| id.sequence() > last)
    }

    /// Whether anybody may still read what was there before manifest `number`.
    pub fn is_before(&self, number: u64) -> bool {
        self.has_old_snapshots || self.keeps(Some(FileId::default()), number)
    }
}

/// Deletes the manifests in `outdated`, as far as the first from which a follower reads the log.
pub(super) fn delete_unpinned(folder: &ShardFolder, outdated: &[u64]) -> Result<Pinned> {
    let Store::Disk(disk) = &folder.store else {
        let pinned = listed_pins(folder)?;
        let unpinned = outdated.iter().filter(|&&number| pinned.log.is_none_or(|n| number < n));
        let paths: Vec<_> = unpinned.map(|&number| folder.manifests.path(number)).collect();
        return folder.store.delete_all(&paths).map(|()| pinned);
    };
    let mut locked = None;
    for &number in outdated {
        if !delete_unless_locked(disk, &folder.manifests.path(number))? {
            locked = Some(number);
            break;
        }
    }
    // The listing comes second, because a narrow pin is taken before its manifest is unlocked.
    let mut pinned = listed_pins(folder)?;
    pinned.add_log(locked);
    Ok(pinned)
}

/// The pins in `pins/`. Deletes those that have expired, or whose process has died.
fn listed_pins(folder: &ShardFolder) -> Result<Pinned> {
    let (dir, mut pinned, mut expired) = (folder.pin_dir(), Pinned::default(), Vec::new());
    for name in folder.store.list(&dir)? {
        let numbers: Vec<_> = name.split('-').map(|part| part.parse::<u64>().ok()).collect();
        let [Some(manifest), Some(expiry), _, ref bound @ ..] = numbers[..] else { continue };
        let path = format!("{dir}/{name}");
        match &folder.store {
            Store::Disk(disk) if delete_unless_locked(disk, &path)? => {}
            Store::Object(_) if expiry as i64 <= folder.store.clock().now() => expired.push(path),
            _ => match *bound {
                [Some(epoch), Some(number)] => {
                    pinned.files.push((manifest, FileId { epoch, number }));
                }
                _ => pinned.add_log(Some(manifest)),
            },
        }
    }
    folder.store.delete_all(&expired).map(|()| pinned)
}

/// Says whether the file is gone.
fn delete_unless_locked(disk: &DiskFolder, path: &str) -> Result<bool> {
    match disk.open(path, OpenMode::Read)? {
        Some(file) if !file.try_lock(LockMode::Exclusive)? => Ok(false),
        Some(_locked) => disk.delete(path).map(|()| true),
        None => Ok(true),
    }
}
