//! `verify`: a follower that reads everything, and goes on after each problem.

use std::collections::HashSet;
use std::sync::Arc;

use super::roster::Roster;
use super::{DatabaseHandle, marker};
use crate::catalog::Version;
use crate::error::{Error, ErrorKind, Result};
use crate::proto::{FileId, Manifest};
use crate::shard::follower::{LogTail, Replay, pin_newest};
use crate::shard::history::replay_from;
use crate::shard::{Permission, Shard, Snapshot, Tuning};
use crate::store::Store;
use crate::table::verify as tables;
use crate::wal::{Position, Reader};

/// Every problem of the database in `store`.
pub(crate) fn verify(store: Store, tuning: Tuning) -> Result<Vec<Error>> {
    let home = match marker::home_shard(&store, Permission::ReadOnly) {
        Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(vec![error]),
        home => home?,
    };
    let database = DatabaseHandle::unread(store, home, Permission::ReadOnly, tuning)?;
    let Roster { recorded, unrecorded } = database.roster()?;
    let mut problems: Vec<_> = unrecorded.into_iter().map(|lost| lost.error).collect();
    for (storage, id) in recorded {
        problems.extend(database.home.folder.read_record(storage, id).err());
        problems.extend(with_newest_pinned(&database.member_by_id(storage, id), problems_of)?);
    }
    Ok([with_newest_pinned(&database.home, problems_of)?, problems].concat())
}

/// Runs `work` on the number of the newest manifest, whose files stay meanwhile. Then closes `shard`.
fn with_newest_pinned<T>(
    shard: &Arc<Shard>,
    work: impl FnOnce(&Shard, u64) -> Result<T>,
) -> Result<T> {
    let outcome = pin_newest(shard).and_then(|(number, _pin)| work(shard, number));
    shard.close().and(outcome)
}

/// The problems of manifest `number`, the log after it, and the files that either names.
pub(super) fn problems_of(shard: &Shard, number: u64) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    match LogTail::start(shard, number) {
        Ok(_) if number == 0 => {}
        Ok(mut tail) => {
            if let Err(problem) = tail.read_to(shard, tail.reader.position()) {
                problems.push(problem);
                check_segments(shard, tail.reader.position().segment + 1, &mut problems)?;
            }
            let (Replay { state, manifest, .. }, mut known) = (&tail.replay, HashSet::new());
            let present = Snapshot::unpinned(state.clone(), tail.replay.version());
            check_state(shard, &present, &mut known, &mut problems);
            check_past(shard, manifest, &mut known, &mut problems);
        }
        // Only the manifest says which data files count, and what they should hold.
        Err(problem) => {
            problems.push(problem);
            check_segments(shard, 0, &mut problems)?;
        }
    }
    // One file's damage shows wherever it is read.
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.to_string()));
    Ok(problems)
}

/// Checks the tables and view logs of `moment`, without the files that are `known` already.
fn check_state(
    shard: &Shard,
    moment: &Snapshot,
    known: &mut HashSet<FileId>,
    problems: &mut Vec<Error>,
) {
    let (state, version) = (&moment.state, moment.version);
    let log = shard.folder.store.locate(&shard.folder.segments.dir);
    for table in state.catalog.stored_tables() {
        tables::check(table, &state.stack(table.storage, version), &log, known, problems);
    }
    for (_, spec) in state.catalog.view_logs() {
        let segments = state.view_logs.get(&spec.storage).map(|log| log.segments(version));
        problems.extend(segments.iter().flatten().filter_map(|segment| segment.verify(spec).err()));
    }
}

/// Checks each image, and for those of history also the commits up to the next one.
fn check_past(
    shard: &Shard,
    manifest: &Manifest,
    known: &mut HashSet<FileId>,
    problems: &mut Vec<Error>,
) {
    let ends = manifest.history_images().iter().skip(1).map(|image| image.version);
    let ends = ends.chain([manifest.version]).map(|end| Some((Version(end), i64::MAX)));
    let history = manifest.history_images().iter().zip(ends);
    for (image, until) in history.chain(manifest.snapshots.iter().map(|image| (image, None))) {
        match shard
            .folder
            .read_image(image)
            .and_then(|start| replay_from(shard, start, until, &|| Ok(())))
        {
            Ok(past) => check_state(shard, &past, known, problems),
            Err(problem) => problems.push(problem),
        }
    }
}

/// Checks the frames of the segments from number `first` on, which replay cannot reach.
fn check_segments(shard: &Shard, mut first: u64, problems: &mut Vec<Error>) -> Result<()> {
    let numbers = shard.folder.segments.numbers()?;
    while let Some(&number) = numbers.iter().find(|&&number| number >= first) {
        let start = Position::start_of(number);
        let mut reader = Reader::new(shard.folder.segments.clone(), start);
        let Err(problem) = reader.read_all(start, &mut |_, _| Ok(())) else { break };
        problems.push(problem);
        first = reader.position().segment.saturating_add(1);
    }
    Ok(())
}
