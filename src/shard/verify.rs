//! `verify`: a follower that reads everything, and goes on after each problem.

use std::collections::HashSet;
use std::sync::Arc;

use super::background::Job;
use super::follow::{Progress, Replay};
use super::pin::LogPin;
use super::roster::Roster;
use super::{Shard, Snapshot, Tuning, marker};
use crate::catalog::Version;
use crate::error::{Error, ErrorKind, Result};
use crate::proto::{FileId, Manifest};
use crate::store::Store;
use crate::table::verify;
use crate::wal::{Position, Reader};

impl Shard {
    /// Every problem of the database in `store`.
    pub fn verify(store: Store, tuning: Tuning) -> Result<Vec<Error>> {
        match marker::home_shard(&store, false) {
            Ok(id) => {
                let home = Self::new(store, id, true, tuning)?;
                let mut problems = Vec::new();
                let Roster { recorded, unrecorded } = home.roster()?;
                problems.extend(unrecorded.into_iter().map(|lost| lost.error));
                for (storage, id) in recorded {
                    problems.extend(home.read_record(storage, id).err());
                    problems
                        .extend(home.member_by_id(storage, id).with_newest_pinned(Self::problems)?);
                }
                Ok([home.with_newest_pinned(Self::problems)?, problems].concat())
            }
            Err(error) if error.kind() == ErrorKind::Corrupt => Ok(vec![error]),
            Err(error) => Err(error),
        }
    }

    /// Runs `work` on the number of the newest manifest, whose files stay meanwhile. Then closes.
    pub(super) fn with_newest_pinned<T>(
        self: Arc<Self>,
        work: impl FnOnce(&Self, u64) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.pin_newest().and_then(|(number, _pin)| work(&self, number));
        self.close().and(outcome)
    }

    fn pin_newest(self: &Arc<Self>) -> Result<(u64, Option<Arc<LogPin>>)> {
        let mut follower = self.follower.lock();
        let pins = &mut follower.get_or_insert_default().pins;
        let number = pins.pin_newest(self)?;
        self.wake(Job::Pins);
        Ok((number, pins.current()))
    }

    /// Those of manifest `number`, the log after it, and the files that either names.
    pub(super) fn problems(&self, number: u64) -> Result<Vec<Error>> {
        let mut problems = Vec::new();
        match Progress::start(self, number) {
            Ok(_) if number == 0 => {}
            Ok(mut progress) => {
                if let Err(problem) = progress.read_to(self, progress.reader.position()) {
                    problems.push(problem);
                    self.check_segments(progress.reader.position().segment + 1, &mut problems)?;
                }
                let (Replay { state, manifest, .. }, mut known) =
                    (&progress.replay, HashSet::new());
                let present = Snapshot::unpinned(state.clone(), progress.replay.version());
                self.check_state(&present, &mut known, &mut problems);
                self.check_past(manifest, &mut known, &mut problems);
            }
            // Only the manifest says which data files count, and what they should hold.
            Err(problem) => {
                problems.push(problem);
                self.check_segments(0, &mut problems)?;
            }
        }
        // One file's damage shows wherever it is read.
        let mut seen = HashSet::new();
        problems.retain(|problem| seen.insert(problem.to_string()));
        Ok(problems)
    }

    /// Checks the tables and view logs of `moment`, without the files that are `known` already.
    fn check_state(
        &self,
        moment: &Snapshot,
        known: &mut HashSet<FileId>,
        problems: &mut Vec<Error>,
    ) {
        let (state, version) = (&moment.state, moment.version);
        let log = self.store.locate(&self.segments.dir);
        for table in state.catalog.tables() {
            verify::check(table, &state.stack(table.storage, version), &log, known, problems);
        }
        for (_, spec) in state.catalog.view_logs() {
            let segments = state.view_logs.get(&spec.storage).map(|log| log.segments(version));
            problems
                .extend(segments.iter().flatten().filter_map(|segment| segment.verify(spec).err()));
        }
    }

    /// Checks each image, and each of history's with the commits up to the next.
    fn check_past(
        &self,
        manifest: &Manifest,
        known: &mut HashSet<FileId>,
        problems: &mut Vec<Error>,
    ) {
        let ends = manifest.history_images().iter().skip(1).map(|image| image.version);
        let ends = ends.chain([manifest.version]).map(|end| Some((Version(end), i64::MAX)));
        let history = manifest.history_images().iter().zip(ends);
        for (image, until) in history.chain(manifest.snapshots.iter().map(|image| (image, None))) {
            match self.read_image(image).and_then(|start| self.replay(start, until, &|| Ok(()))) {
                Ok(past) => self.check_state(&past, known, problems),
                Err(problem) => problems.push(problem),
            }
        }
    }

    /// Checks the frames of the segments from number `first` on, which replay cannot reach.
    fn check_segments(&self, mut first: u64, problems: &mut Vec<Error>) -> Result<()> {
        let numbers = self.segments.numbers()?;
        while let Some(&number) = numbers.iter().find(|&&number| number >= first) {
            let start = Position::start_of(number);
            let mut reader = Reader::new(self.segments.clone(), start);
            let Err(problem) = reader.read_all(start, &mut |_, _| Ok(())) else { break };
            problems.push(problem);
            first = reader.position().segment.saturating_add(1);
        }
        Ok(())
    }
}
