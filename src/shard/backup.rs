//! `backup`: a follower that writes what it reads to another store.
//!
//! It pins the newest manifest, logs the commits after it anew, since a disk's log and an object
//! store's differ, and copies the files that the two name. The marker comes last, after the copy has
//! been verified, so nothing less than a whole copy can be opened.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::follow::{Progress, Replay};
use super::{Shard, marker};
use crate::catalog::Version;
use crate::proto::Manifest;
use crate::store::Store;
use crate::table::verify::{files_in, files_of};
use crate::wal::{Claim, Epoch, Log, Position, Reader};
use crate::{Error, Result};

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
        if let Some(writer) = self.writer.get().filter(|writer| writer.log.check().is_ok()) {
            writer.log.sync_all()?;
        }
        let copy = Self::new(destination, self.id, true, self.tuning())?;
        let source = Self::new(self.store.clone(), self.id, true, self.tuning())?;
        source.with_newest_pinned(|source, number| {
            let copied = if number == 0 { 0 } else { source.copy_to(&copy, number)? };
            let Some(in_copy) = copy.problems(copied)?.into_iter().next() else { return Ok(()) };
            Err(source.problems(number)?.into_iter().next().unwrap_or(in_copy))
        })?;
        copy.store.create_dir("")?;
        match copy.store.create(marker::PATH, marker::contents(self.id).into())? {
            true => Ok(()),
            false => Err(Error::io("create", copy.store.locate(marker::PATH), "it exists")),
        }
    }

    /// Gives the number of the copy's manifest.
    fn copy_to(&self, copy: &Self, number: u64) -> Result<u64> {
        copy.create_dirs()?;
        let mut progress = Progress::start(self, number)?;
        let log_end = self.copy_log(copy, &mut progress)?;
        for path in self.needed_files(&progress.replay)? {
            let missing = || Error::corrupt(self.store.locate(&path), "it is missing");
            copy.store.put(&path, self.store.read(&path)?.ok_or_else(missing)?)?;
        }
        // The log may name files of writers since that manifest. The copy's own must come after.
        let epoch = progress.replay.epoch;
        let manifest = Manifest {
            number: number.max(epoch),
            epoch,
            closed: true,
            replay: Position::start_of(1).into(),
            log_end: log_end.into(),
            permanent_manifests: Vec::new(),
            permanent_segments: Vec::new(),
            ..progress.replay.manifest
        };
        let path = copy.store.locate(&copy.manifests.path(manifest.number));
        match copy.manifests.create(&manifest)? {
            true => Ok(manifest.number),
            false => Err(Error::io("create", path, "it exists")),
        }
    }

    /// Replays the log into `progress` and into the copy's log. Gives the end of that.
    fn copy_log(
        &self,
        copy: &Self,
        Progress { reader, replay }: &mut Progress,
    ) -> Result<Position> {
        let claim = Claim { epoch: Epoch(replay.manifest.epoch), writer: Uuid::new_v4() };
        let empty = Reader::new(copy.segments.clone(), Position::start_of(1));
        let log = Log::resume(&empty, claim, Version(0), self.tuning().segment_bytes())?;
        let (mut count, mut unsynced) = (Version(0), 0);
        reader.read_all(replay.manifest.log_end.into(), &mut |at, record| {
            replay.apply(self, at, record)?;
            (count, unsynced) = (count.next(), unsynced + record.len());
            log.append(count, record, false)?;
            if unsynced >= BATCH_BYTES {
                unsynced = 0;
                log.sync_all()?;
            }
            Ok(())
        })?;
        log.sync_all().map(|()| log.synced_end())
    }

    /// The paths of the files that the manifest names, and that the commits after it have added.
    fn needed_files(&self, replay: &Replay) -> Result<BTreeSet<String>> {
        let storages = replay.manifest.storages.iter();
        let runs = storages.flat_map(|storage| storage.base.iter().chain(&storage.generations));
        let mut needed: Vec<_> = runs.flat_map(|run| &run.files).flat_map(files_of).collect();
        for &storage in replay.state.tables.keys() {
            for layer in &replay.state.view(storage, replay.version()).layers {
                needed.extend(files_in(layer)?);
            }
        }
        Ok(needed.into_iter().map(|(id, kind)| self.files.path(id, kind)).collect())
    }
}
