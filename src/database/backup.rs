//! `backup`: a follower that writes what it reads to another store.
//!
//! It pins each shard's newest manifest, and chooses versions after those that split no commit. Then it
//! logs each shard's commits anew, since a disk's log and an object store's differ, and copies the
//! files that they and the manifest name. The marker comes last, after the copy has been verified, so
//! nothing less than a whole copy can be opened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use prost::Message;
use uuid::Uuid;

use super::roster::Roster;
use super::verify::problems_of;
use super::{Candidate, DatabaseHandle, agree, marker};
use crate::catalog::Version;
use crate::error::{Error, Result};
use crate::manifest::with_checksum;
use crate::proto::{Manifest, Member};
use crate::shard::folder::{LogPin, Membership, RECORD_DIR, ShardFolder, record_path};
use crate::shard::follower::{LogTail, Replay, pin_newest};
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
        let mut shards = BTreeMap::new();
        let copied = source.pin_all(&mut shards).and_then(|()| source.copy_all(&shards, &copy));
        shards.values().map(|pinned| pinned.shard.close()).fold(copied, Result::and)?;
        copy.store().create_dir("")?;
        match copy.store().create(marker::PATH, marker::contents(home).into())? {
            true => Ok(()),
            false => Err(Error::io("create", copy.store().locate(marker::PATH), "it exists")),
        }
    }

    /// Pins the newest manifest of every shard. A commit in any of them has its other shards among them.
    fn pin_all(&self, shards: &mut BTreeMap<Uuid, Pinned>) -> Result<()> {
        let mut new = vec![self.home.clone()];
        while !new.is_empty() {
            for shard in new {
                let pinned = pin_newest(&shard);
                let (manifest, _pin) = pinned.as_ref().cloned().unwrap_or_default();
                shards.insert(shard.id(), Pinned { shard, manifest, _pin });
                pinned?;
            }
            let Roster { mut recorded, unrecorded } = self.roster()?;
            if let Some(lost) = unrecorded.into_iter().next() {
                return Err(lost.error);
            }
            recorded.retain(|(_, id)| !shards.contains_key(id));
            new =
                recorded.into_iter().map(|(storage, id)| self.member_by_id(storage, id)).collect();
        }
        Ok(())
    }

    fn copy_all(&self, shards: &BTreeMap<Uuid, Pinned>, copy: &Self) -> Result<()> {
        let versions = agreed_versions(shards, self.home.id())?;
        for (id, Pinned { shard, manifest, .. }) in
            shards.iter().filter(|(_, own)| own.manifest > 0)
        {
            let Some(Membership { storage, .. }) = shard.folder.membership else {
                copy_and_verify(shard, &copy.home, *manifest, versions[id])?;
                copy.home.folder.record_home()?;
                continue;
            };
            let record =
                Member { follows_manifest: true, ..self.home.folder.read_record(storage, *id)? };
            copy_and_verify(shard, &copy.member_by_id(storage, *id), *manifest, versions[id])?;
            copy.store().create_dir(RECORD_DIR)?;
            copy.store().put(&record_path(storage, *id), with_checksum(&record).into())?;
        }
        Ok(())
    }
}

struct Pinned {
    shard: Arc<Shard>,
    manifest: u64,
    _pin: Option<Arc<LogPin>>,
}

/// The latest versions that split no commit. Every manifest was pinned before any log is read, so
/// no manifest is later than the version that is chosen for its shard.
fn agreed_versions(shards: &BTreeMap<Uuid, Pinned>, home: Uuid) -> Result<BTreeMap<Uuid, Version>> {
    let mut candidates = BTreeMap::new();
    // The home shard comes last, so that no member has a later definition of its table.
    let members = shards.iter().filter(|(id, _)| **id != home);
    for (id, Pinned { shard, manifest, .. }) in members.chain(shards.get_key_value(&home)) {
        let tail = LogTail::start(shard, *manifest)?;
        let replay = if *manifest == 0 { tail.replay } else { tail.read_all(shard)?.replay };
        let (links, version) = (replay.state.links.clone(), replay.version());
        candidates.insert(*id, Candidate { links, version, is_fixed: false });
    }
    // A shard that was made meanwhile is left out, and so must be each commit that it shares.
    let mut unknown = BTreeSet::new();
    for own in candidates.values() {
        own.links.visit(own.version, |id, _, _| unknown.extend([id]));
    }
    for id in unknown.into_iter().filter(|id| !shards.contains_key(id)) {
        let manifest =
            ShardFolder::new(&shards[&home].shard.resources, id, None).newest_manifest()?;
        let is_emptied =
            manifest.closed && manifest.catalog.is_none_or(|own| own.tables.is_empty());
        if manifest.number > 0 && !is_emptied {
            let links = Arc::default();
            candidates.insert(id, Candidate { links, version: Version(0), is_fixed: true });
        }
    }
    match agree(&mut candidates) {
        true => Ok(candidates.into_iter().map(|(id, own)| (id, own.version)).collect()),
        false => {
            Err(Error::conflict("too many commits came while the shards were read; try again"))
        }
    }
}

/// Copies one shard as it was at a version, from the manifest with that `number`.
fn copy_and_verify(source: &Shard, copy: &Shard, number: u64, version: Version) -> Result<()> {
    let copied = copy_to(source, copy, number, version)?;
    let Some(in_copy) = problems_of(copy, copied)?.into_iter().next() else { return Ok(()) };
    Err(problems_of(source, number)?.into_iter().next().unwrap_or(in_copy))
}

/// Copies manifest `number`, its log and its files. Gives the number of the copy's manifest.
fn copy_to(source: &Shard, copy: &Shard, number: u64, version: Version) -> Result<u64> {
    copy.folder.create_dirs()?;
    let mut tail = LogTail::start(source, number)?;
    let mut manifest = Manifest::clone(&tail.replay.manifest);
    copy_log(source, copy, &mut tail.replay, &mut manifest, version)?;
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

/// Replays the log through `last` into `replay` and into the copy's log, and moves the positions in
/// `manifest` to the copy's log.
fn copy_log(
    source: &Shard,
    copy: &Shard,
    replay: &mut Replay,
    manifest: &mut Manifest,
    last: Version,
) -> Result<()> {
    let claim = Claim { epoch: Epoch(manifest.epoch), writer: Uuid::new_v4() };
    let empty = Reader::new(copy.folder.segments.clone(), Position::start_of(1));
    let unshared = SharedLog::new(&mut SharedPage::private().layout());
    let log = Log::resume(&empty, claim, Version(0), source.tuning().segment_bytes(), unshared)?;
    let mut reader = Reader::new(source.folder.segments.clone(), manifest.log_start());
    let replayed = Position::from(manifest.replay);
    let images = manifest.history.iter_mut().flat_map(|history| &mut history.images);
    let mut positions =
        images.map(|image| &mut image.replay).chain([&mut manifest.replay]).peekable();
    let (mut count, mut unsynced) = (Version(0), 0);
    source.folder.read_commits(&mut reader, &mut |at, mut commit| {
        if commit.version > last.0 {
            return Ok(false);
        }
        // The copy has no decision files, so the record itself must say that it was committed.
        if let Some(prepared) = &mut commit.prepared {
            prepared.is_committed = true;
        }
        commit.aborts_previous = false;
        let record = &commit.encode_to_vec();
        if at >= replayed {
            let applied = replay.apply_commit(source, at, commit);
            applied.map_err(|problem| source.folder.segments.damaged(at.segment, problem))?;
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
        Ok(true)
    })?;
    if replay.version() != last {
        return Err(source.folder.log_ends_early(&reader));
    }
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
