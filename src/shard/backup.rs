//! `backup`: a follower that writes what it reads to another store.
//!
//! It pins the newest manifest, logs the commits after it anew, since a disk's log and an object
//! store's differ, and copies the files that the two name. The marker comes last, after the copy has
//! been verified, so nothing less than a whole copy can be opened. Member shards come first, so that
//! none of them has a later definition of its table than the home shard has.

use std::collections::BTreeSet;
use std::sync::Arc;

use uuid::Uuid;

use super::follow::{Progress, Replay};
use super::roster::{self, Roster};
use super::{Shard, marker};
use crate::catalog::Version;
use crate::error::{Error, Result};
use crate::manifest::with_checksum;
use crate::proto::{Manifest, Member};
use crate::store::Store;
use crate::table::FileKind;
use crate::wal::{Claim, Epoch, Log, Position, Reader};

/// How much of the log is written at a time.
const BATCH_BYTES: usize = 8 << 20;

impl Shard {
    pub fn back_up(&self, destination: Store) -> Result<()> {
        self.check_open()?;
        if let Some(name) = marker::contents_of(&destination)?.iter().min() {
            return Err(Error::invalid(format!(
                "{} is not empty: it holds \"{name}\"; a backup needs a place of its own",
                destination.locate("")
            )));
        }
        // A log that has failed has still every commit that was promised to be durable.
        let members = self.open_members();
        let writers =
            members.iter().filter_map(|member| member.writer.get()).chain(self.writer.get());
        writers
            .filter(|writer| writer.log.check().is_ok())
            .try_for_each(|writer| writer.log.sync_all())?;
        let copy = Self::new(destination, self.id, true, self.tuning())?;
        let source = Self::new(self.store.clone(), self.id, true, self.tuning())?;
        let Roster { recorded, unrecorded } = self.roster()?;
        unrecorded.into_iter().try_for_each(|lost| Err(lost.error))?;
        for (storage, id) in recorded {
            let record = Member { follows_manifest: true, ..self.read_record(storage, id)? };
            if source.member_by_id(storage, id).copy_and_verify(&copy.member_by_id(storage, id))? {
                copy.store.create_dir(roster::DIR)?;
                copy.store.put(&roster::record_path(storage, id), with_checksum(&record).into())?;
            }
        }
        if source.copy_and_verify(&copy)? {
            copy.record_home()?;
        }
        copy.store.create_dir("")?;
        match copy.store.create(marker::PATH, marker::contents(self.id).into())? {
            true => Ok(()),
            false => Err(Error::io("create", copy.store.locate(marker::PATH), "it exists")),
        }
    }

    /// Says whether there was anything to copy.
    fn copy_and_verify(self: Arc<Self>, copy: &Self) -> Result<bool> {
        self.with_newest_pinned(|source, number| {
            if number == 0 {
                return source.require_never_written().map(|()| false);
            }
            let copied = source.copy_to(copy, number)?;
            let Some(in_copy) = copy.problems(copied)?.into_iter().next() else { return Ok(true) };
            Err(source.problems(number)?.into_iter().next().unwrap_or(in_copy))
        })
    }

    /// Gives the number of the copy's manifest.
    fn copy_to(&self, copy: &Self, number: u64) -> Result<u64> {
        copy.create_dirs()?;
        let mut progress = Progress::start(self, number)?;
        let mut manifest = Manifest::clone(&progress.replay.manifest);
        self.copy_log(copy, &mut progress.replay, &mut manifest)?;
        for path in self.needed_files(&progress.replay)? {
            let missing = || Error::corrupt(self.store.locate(&path), "it is missing");
            copy.store.put(&path, self.store.read(&path)?.ok_or_else(missing)?)?;
        }
        // The log may name files of writers since that manifest. The copy's own must come after.
        let epoch = progress.replay.epoch;
        let manifest = Manifest {
            number: number.max(epoch),
            epoch,
            writer: Uuid::new_v4().as_bytes().to_vec(),
            closed: true,
            permanent_manifests: Vec::new(),
            permanent_segments: Vec::new(),
            ..manifest
        };
        let path = copy.store.locate(&copy.manifests.path(manifest.number));
        match copy.manifests.create(&manifest)? {
            true => Ok(manifest.number),
            false => Err(Error::io("create", path, "it exists")),
        }
    }

    /// Replays the log into `replay` and into the copy's log, and moves the positions in
    /// `manifest` to that.
    fn copy_log(&self, copy: &Self, replay: &mut Replay, manifest: &mut Manifest) -> Result<()> {
        let claim = Claim { epoch: Epoch(manifest.epoch), writer: Uuid::new_v4() };
        let empty = Reader::new(copy.segments.clone(), Position::start_of(1));
        let log = Log::resume(&empty, claim, Version(0), self.tuning().segment_bytes())?;
        let mut reader = Reader::new(self.segments.clone(), manifest.log_start());
        let (replayed, known_end) = (Position::from(manifest.replay), manifest.log_end.into());
        let images = manifest.history.iter_mut().flat_map(|history| &mut history.images);
        let mut positions =
            images.map(|image| &mut image.replay).chain([&mut manifest.replay]).peekable();
        let (mut count, mut unsynced) = (Version(0), 0);
        reader.read_all(known_end, &mut |at, record| {
            if at >= replayed {
                replay.apply(self, at, record)?;
            }
            (count, unsynced) = (count.next(), unsynced + record.len());
            let copied = log.append(count, record, false)?;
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
    fn needed_files(&self, replay: &Replay) -> Result<BTreeSet<String>> {
        let mut named = replay.manifest.files();
        for image in replay.manifest.images() {
            named.extend(self.read_image(image)?.files());
        }
        let mut paths: BTreeSet<_> =
            named.into_iter().map(|(id, kind)| self.files.path(id, kind)).collect();
        // Of these only the ids are known. If one is missing, the copy does not verify.
        let logged =
            replay.logged.iter().map(|file| file.hold.id).chain(replay.manifest.logged_files());
        let present: BTreeSet<_> = self
            .store
            .list(&self.files.dir)?
            .into_iter()
            .map(|name| format!("{}/{name}", self.files.dir))
            .collect();
        let possible = logged.flat_map(|id| FileKind::ALL.map(|kind| self.files.path(id, kind)));
        paths.extend(possible.filter(|path| present.contains(path)));
        Ok(paths)
    }
}
