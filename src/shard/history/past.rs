//! Reading the past: a follower that starts from an image and stops early.

use std::sync::Arc;

use super::retained::{RetainedHistory, out_of_range};
use crate::catalog::Version;
use crate::error::{Error, Result};
use crate::proto::Manifest;
use crate::shard::follower::{LogTail, Replay};
use crate::shard::state::Snapshot;
use crate::shard::{Interrupt, Shard};
use crate::value::Value;
use crate::wal::Reader;

pub(crate) enum Moment {
    NamedSnapshot(String),
    Version(i64),
    /// Microseconds since 1970.
    Time(i64),
}

/// The database at `moment`, which is no later than `present` unless it is a named snapshot.
pub(crate) fn read_past(
    shard: &Arc<Shard>,
    present: &Snapshot,
    moment: &Moment,
    interrupt: Interrupt<'_>,
) -> Result<Snapshot> {
    shard.expire()?;
    let retained = RetainedHistory::pin(shard, present.version)?;
    let (last, time) = match *moment {
        Moment::NamedSnapshot(ref name) => {
            let image = retained.manifest.named_snapshot(name)?;
            let past = replay_from(shard, shard.folder.read_image(image)?, None, interrupt)?;
            return Ok(past.pinned_by(retained.pin.as_deref()));
        }
        Moment::Version(wanted) => match retained.available(shard, present, wanted)? {
            version if version == present.version => return Ok(present.clone()),
            version => (version, i64::MAX),
        },
        Moment::Time(time) => (present.version, time),
    };
    let oldest = retained.oldest_version(shard, present)?;
    let refuse = |problem| {
        Err(out_of_range(format!("{} is {problem}", Value::TimestampTz(time)), oldest, present))
    };
    if matches!(moment, Moment::Time(_)) && time > shard.folder.store.clock().now() {
        return refuse("yet to come");
    }
    let start = retained.start(shard, |version, at| version <= last.0 && at <= time)?;
    let past =
        start.map(|start| replay_from(shard, start, Some((last, time)), interrupt)).transpose()?;
    match past.filter(|past| past.version >= oldest) {
        Some(past) => Ok(past.pinned_by(retained.pin.as_deref())),
        None => refuse("before the history that is kept"),
    }
}

/// The shard at `version`, from manifest `number`, which another process has pinned.
#[cfg(feature = "distributed")]
pub(crate) fn read_exactly(shard: &Shard, number: u64, version: Version) -> Result<Snapshot> {
    replay_from(shard, shard.folder.manifests.require(number)?, Some((version, i64::MAX)), &|| {
        Ok(())
    })
}

/// `start`, and its log as far as a version or a time, whichever comes first.
pub(crate) fn replay_from(
    shard: &Shard,
    start: Manifest,
    until: Option<(Version, i64)>,
    interrupt: Interrupt<'_>,
) -> Result<Snapshot> {
    let LogTail { mut reader, mut replay } = tail_from(shard, start)?;
    if let Some((last, time)) = until {
        // Commits that the manifest counts may still be in the log alone.
        let (start, mut is_late) = (&replay.manifest.clone(), false);
        let mut is_whole = start.is_all_flushed();
        if !(is_whole && start.version == last.0) {
            shard.folder.read_commits(&mut reader, &mut |at, commit| {
                interrupt()?;
                is_late = commit.version > last.0
                    || (commit.version > start.version && commit.time > time);
                if !is_late {
                    is_whole |= commit.version >= start.version;
                    let applied = replay.apply_commit(shard, at, commit);
                    applied
                        .map_err(|problem| shard.folder.segments.damaged(at.segment, problem))?;
                }
                Ok(!is_late)
            })?;
        }
        if !(is_whole && (is_late || replay.version() == last)) {
            return Err(shard.folder.log_ends_early(&reader));
        }
    }
    Ok(Snapshot::unpinned(replay.state.clone(), replay.version()))
}

fn tail_from(shard: &Shard, start: Manifest) -> Result<LogTail> {
    let (reader, version) =
        (Reader::new(shard.folder.segments.clone(), start.replay.into()), start.version);
    let damaged = |problem| Error::corrupt(format!("the image of version {version}"), problem);
    let mut replay = Replay::new(shard, start).map_err(damaged)?;
    replay.is_past = true;
    Ok(LogTail { reader, replay })
}
