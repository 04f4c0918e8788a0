//! `verify`: a follower that reads everything, and goes on after each problem.

use std::collections::HashSet;
use std::sync::Arc;

use super::background::Job;
use super::follow::Progress;
use super::pin::Pin;
use super::{Shard, Tuning, marker};
use crate::store::Store;
use crate::table::verify;
use crate::wal::{Position, Reader};
use crate::{Error, ErrorKind, Result};

impl Shard {
    /// Every problem of the database in `store`.
    pub fn verify(store: Store, tuning: Tuning) -> Result<Vec<Error>> {
        match marker::home_shard(&store, false) {
            Ok(id) => Self::new(store, id, true, tuning)?.with_newest_pinned(Self::problems),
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

    fn pin_newest(self: &Arc<Self>) -> Result<(u64, Option<Arc<Pin>>)> {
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
                let (state, version) = (&progress.replay.state, progress.replay.version());
                let log = self.store.locate(&self.segments.dir);
                for table in state.catalog.tables() {
                    verify::check(table, &state.view(table.storage, version), &log, &mut problems);
                }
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
