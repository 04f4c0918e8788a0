//! `backup`: a follower that writes what it reads to another store.
//!
//! It pins the newest manifest, logs the commits after it anew, since a disk's log and an object
//! store's differ, and copies the files that the two name. The marker comes last, after the copy has
//! been verified, so nothing less than a whole copy can be opened. Member shards come first, so that
//! none of them has a later definition of its table than the home shard has.

use std::collections::BTreeSet;
use std::sync::Arc;

use uuid::Uuid;

use super::roster::Roster;
use super::verify::{problems_of, with_newest_pinned};
use super::{DatabaseHandle, marker};
use crate::catalog::Version;
use crate::error::{Error, Result};
use crate::manifest::with_checksum;
use crate::proto::{Manifest, Member};
use crate::shard::folder::{RECORD_DIR, record_path};
use crate::shard::follower::{LogTail, Replay};
use crate::shard::{Permission, Shard};
use crate::store::{SharedPage, Store};
use crate::table::FileKind;
use crate::wal::{Claim, Epoch, Log, Position, Reader, SharedLog};

/// How much of the log is written at a time.
const BATCH_BYTES: usize = 8 << 20;

impl DatabaseHandle {
    pub fn back_up(&self, destination: Store) -> Result<()> {
        self.home.check_open()?;
        if let Some(name) = marker::contents_of(&destination)?.iter().min() {
            return Err(Error::invalid(format!(
                "{} is not empty: it holds \"{name}\"; a backup needs a place of its own",
                destination.locate("")
            )));
        }
        self.open_members()
            .iter()
            .chain([&self.home])
            .try_for_each(|shard| shard.sync_buffered())?;
        let (home, tuning) = (self.home.id(), self.home.tuning());
        let copy = Self::unread(destination, home, Permission::ReadOnly, tuning)?;
        let source = Self::unread(self.store().clone(), home, Permission::ReadOnly, tuning)?;
        let Roster { recorded, unrecorded } = self.roster()?;
        unrecorded.into_iter().try_for_each(|lost| Err(lost.error))?;
        for (storage, id) in recorded {
            let record =
                Member { follows_manifest: true, ..self.home.folder.read_record(storage, id)? };
            if copy_and_verify(&source.member_by_id(storage, id), &copy.member_by_id(storage, id))?
            {
                copy.store().create_dir(RECORD_DIR)?;
                copy.store().put(&record_path(storage, id), with_checksum(&record).into())?;
            }
        }
        if copy_and_verify(&source.home, &copy.home)? {
            copy.home.folder.record_home()?;
        }
        copy.store().create_dir("")?;
        match copy.store().create(marker::PATH, marker::contents(home).into())? {
            true => Ok(()),
            false => Err(Error::io("create", copy.store().locate(marker::PATH), "it exists")),
        }
    }
}

/// Copies one shard, and closes `source`. Says whether there was anything to copy.
fn copy_and_verify(source: &Arc<Shard>, copy: &Shard) -> Result<bool> {
    with_newest_pinned(source, |source, number| {
        if number == 0 {
            return source.folder.require_never_written().map(|()| false);
        }
        let copied = copy_to(source, copy, number)?;
        let Some(in_copy) = problems_of(copy, copied)?.into_iter().next() else { return Ok(true) };
        Err(problems_of(source, number)?.into_iter().next().unwrap_or(in_copy))
    })
}

/// Copies manifest `number`, its log and its files. Gives the number of the copy's manifest.
fn copy_to(source: &Shard, copy: &Shard, number: u64) -> Result<u64> {
    copy.folder.create_dirs()?;
    let mut tail = LogTail::start(source, number)?;
    let mut manifest = Manifest::clone(&tail.replay.manifest);
    copy_log(source, copy, &mut tail.replay, &mut manifest)?;
    for path in needed_files(source, &tail.replay)? {
        let missing = || Error::corrupt(source.folder.store.locate(&path), "it is missing");
        copy.folder.store.put(&path, source.folder.store.read(&path)?.ok_or_else(missing)?)?;
    }
    // The log may name files of writers since that manifest. The copy's own must come after.
    let epoch = tail.replay.epoch;
    let manifest = Manifest {
        number: number.max(epoch),
        epoch,
        writer: Uuid::new_v4().as_bytes().to_vec(),
        closed: true,
        permanent_manifests: Vec::new(),
        permanent_segments: Vec::new(),
        ..manifest
    };
    let path = copy.folder.store.locate(&copy.folder.manifests.path(manifest.number));
    match copy.folder.manifests.create(&manifest)? {
        true => Ok(manifest.number),
        false => Err(Error::io("create", path, "it exists")),
    }
}

/// Replays the log into `replay` and into the copy's log, and moves the positions in
/// `manifest` to the copy's log.
fn copy_log(
    source: &Shard,
    copy: &Shard,
    replay: &mut Replay,
    manifest: &mut Manifest,
) -> Result<()> {
    let claim = Claim { epoch: Epoch(manifest.epoch), writer: Uuid::new_v4() };
    let empty = Reader::new(copy.folder.segments.clone(), Position::start_of(1));
    let unshared = SharedLog::new(&mut SharedPage::private().layout());
    let log = Log::resume(&empty, claim, Version(0), source.tuning().segment_bytes(), unshared)?;
    let mut reader = Reader::new(source.folder.segments.clone(), manifest.log_start());
    let (replayed, known_end) = (Position::from(manifest.replay), manifest.log_end.into());
    let images = manifest.history.iter_mut().flat_map(|history| &mut history.images);
    let mut positions =
        images.map(|image| &mut image.replay).chain([&mut manifest.replay]).peekable();
    let (mut count, mut unsynced) = (Version(0), 0);
    reader.read_all(known_end, &mut |at, record| {
        if at >= replayed {
            replay.apply(source, at, record)?;
        }
        (count, unsynced) = (count.next(), unsynced + record.len());
        let copied = log.append(count, record)?;
        while let Some(position) = positions.next_if(|old| Position::from(**old) <= at) {
            *position = copied.into();
        }
        if unsynced >= BATCH_BYTES {
            unsynced = 0;
            log.sync_all()?;
        }
        Ok(())
    })?;
    log.sync_all()?;
    positions.for_each(|position| *position = log.synced_end().into());
    manifest.log_end = log.synced_end().into();
    Ok(())
}

/// The paths of the files that the manifest, its images and the commits name.
fn needed_files(source: &Shard, replay: &Replay) -> Result<BTreeSet<String>> {
    let mut named = replay.manifest.files();
    for image in replay.manifest.images() {
        named.extend(source.folder.read_image(image)?.files());
    }
    let mut paths: BTreeSet<_> =
        named.into_iter().map(|(id, kind)| source.folder.files.path(id, kind)).collect();
    // Of logged files only the ids are known, not the kinds. If one is missing, the copy does not
    // verify.
    let logged =
        replay.logged.iter().map(|file| file.hold.id).chain(replay.manifest.logged_files());
    let present: BTreeSet<_> = source
        .folder
        .store
        .list(&source.folder.files.dir)?
        .into_iter()
        .map(|name| format!("{}/{name}", source.folder.files.dir))
        .collect();
    let possible =
        logged.flat_map(|id| FileKind::ALL.map(|kind| source.folder.files.path(id, kind)));
    paths.extend(possible.filter(|path| present.contains(path)));
    Ok(paths)
}
