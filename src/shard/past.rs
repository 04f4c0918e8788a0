//! Reading the past: a follower that starts from an image and stops early.

use std::sync::Arc;

use super::follow::{Progress, Replay, read_commit};
use super::pin::LogPin;
use super::{Interrupt, Shard, Snapshot};
use crate::catalog::Version;
use crate::error::{Error, Result};
use crate::proto::{Commit, Manifest};
use crate::value::Value;
use crate::wal::{Position, Reader};

pub(crate) enum Moment {
    NamedSnapshot(String),
    Version(i64),
    /// Microseconds since 1970.
    Time(i64),
}

/// The newest manifest. All that it keeps, and the log after it, stays for as long as this does.
pub(crate) struct RetainedHistory {
    pub manifest: Arc<Manifest>,
    pin: Option<Arc<LogPin>>,
}

impl RetainedHistory {
    /// The version and time of each manifest that replay can start from, oldest first.
    fn starts(&self) -> impl Iterator<Item = (u64, i64)> {
        let images = self.manifest.history_images().iter().map(|image| (image.version, image.time));
        images.chain([(self.manifest.version, self.manifest.time)])
    }

    /// The last of those whose version and time `fit`.
    pub(super) fn start(
        &self,
        shard: &Shard,
        fits: impl Fn(u64, i64) -> bool,
    ) -> Result<Option<Manifest>> {
        let count = self.starts().take_while(|&(version, time)| fits(version, time)).count();
        match count.checked_sub(1).map(|last| self.manifest.history_images().get(last)) {
            None => Ok(None),
            Some(Some(image)) => shard.read_image(image).map(Some),
            Some(None) => Ok(Some(Manifest::clone(&self.manifest))),
        }
    }
}

impl Shard {
    /// Also makes the log readable through `version`.
    pub fn retained(self: &Arc<Self>, version: Version) -> Result<RetainedHistory> {
        let followers_pin = self.snapshot_with(None)?.1;
        if let Some(writer) = self.active_writer() {
            writer.log.sync(version)?;
        }
        let current = self.current.lock();
        Ok(RetainedHistory {
            manifest: current.manifest.clone(),
            pin: current.pin.clone().or(followers_pin),
        })
    }

    /// The oldest version that can be read beside `present`.
    ///
    /// With no history the log may reach back a little too, until the next flush. Nobody should
    /// come to rely on that, so it is not offered.
    fn oldest_version(&self, retained: &RetainedHistory, present: &Snapshot) -> Result<Version> {
        let writer_keeps = !self.is_writer() && retained.manifest.history.is_some();
        let is_kept = writer_keeps || !self.history(&self.last_catalog())?.is_zero();
        let oldest = retained.starts().next().filter(|_| is_kept);
        Ok(oldest.map_or(present.version, |(version, _)| Version(version).min(present.version)))
    }

    /// `wanted`, if it is from the oldest version to `present`'s.
    pub(super) fn available(
        &self,
        retained: &RetainedHistory,
        present: &Snapshot,
        wanted: i64,
    ) -> Result<Version> {
        let oldest = self.oldest_version(retained, present)?;
        match u64::try_from(wanted).map(Version) {
            Ok(version) if version > present.version => {
                Err(out_of_range(format!("version {wanted} is yet to come"), oldest, present))
            }
            Ok(version) if version >= oldest => Ok(version),
            _ => Err(out_of_range(format!("version {wanted} is not kept"), oldest, present)),
        }
    }

    /// The database at `moment`, which is no later than `present` unless it is a snapshot.
    pub fn past(
        self: &Arc<Self>,
        present: &Snapshot,
        moment: &Moment,
        interrupt: Interrupt<'_>,
    ) -> Result<Snapshot> {
        self.expire()?;
        let retained = self.retained(present.version)?;
        let (last, time) = match *moment {
            Moment::NamedSnapshot(ref name) => {
                let image = retained.manifest.snapshot(name)?;
                let past = self.replay(self.read_image(image)?, None, interrupt)?;
                return Ok(past.pinned_by(retained.pin.as_deref()));
            }
            Moment::Version(wanted) => match self.available(&retained, present, wanted)? {
                version if version == present.version => return Ok(present.clone()),
                version => (version, i64::MAX),
            },
            Moment::Time(time) => (present.version, time),
        };
        let oldest = self.oldest_version(&retained, present)?;
        let refuse = |problem| {
            Err(out_of_range(format!("{} is {problem}", Value::TimestampTz(time)), oldest, present))
        };
        if matches!(moment, Moment::Time(_)) && time > self.store.clock().now() {
            return refuse("yet to come");
        }
        let start = retained.start(self, |version, at| version <= last.0 && at <= time)?;
        let past =
            start.map(|start| self.replay(start, Some((last, time)), interrupt)).transpose()?;
        match past.filter(|past| past.version >= oldest) {
            Some(past) => Ok(past.pinned_by(retained.pin.as_deref())),
            None => refuse("before the history that is kept"),
        }
    }

    /// The shard at `version`, from manifest `number`, which another process has pinned.
    #[cfg(feature = "distributed")]
    pub fn exactly(&self, number: u64, version: Version) -> Result<Snapshot> {
        self.replay(self.manifests.require(number)?, Some((version, i64::MAX)), &|| Ok(()))
    }

    /// `start`, and its log as far as a version or a time, whichever comes first.
    pub(super) fn replay(
        &self,
        start: Manifest,
        until: Option<(Version, i64)>,
        interrupt: Interrupt<'_>,
    ) -> Result<Snapshot> {
        let Progress { mut reader, mut replay } = self.progress_from(start)?;
        if let Some((last, time)) = until {
            // Commits that the manifest counts may still be in the log alone.
            let (start, mut is_late) = (&replay.manifest.clone(), false);
            let mut is_whole = start.is_all_flushed();
            if !(is_whole && start.version == last.0) {
                self.read_commits(&mut reader, &mut |at, commit| {
                    interrupt()?;
                    is_late = commit.version > last.0
                        || (commit.version > start.version && commit.time > time);
                    if !is_late {
                        let applied = replay.apply_commit(self, at, &commit);
                        applied.map_err(|problem| self.segments.damaged(at.segment, problem))?;
                        is_whole |= commit.version >= start.version;
                    }
                    Ok(!is_late)
                })?;
            }
            if !(is_whole && (is_late || replay.version() == last)) {
                return Err(self.log_ends_early(&reader));
            }
        }
        Ok(Snapshot::unpinned(replay.state.clone(), replay.version()))
    }

    fn progress_from(&self, start: Manifest) -> Result<Progress> {
        let (reader, version) =
            (Reader::new(self.segments.clone(), start.replay.into()), start.version);
        let damaged = |problem| Error::corrupt(format!("the image of version {version}"), problem);
        let mut replay = Replay::new(self, start).map_err(damaged)?;
        replay.is_past = true;
        Ok(Progress { reader, replay })
    }

    /// Visits commits until the log ends or `visit` says to stop. The next call gives that last
    /// commit again, and on an object store those that share its segment.
    pub(super) fn read_commits(
        &self,
        reader: &mut Reader,
        visit: &mut dyn FnMut(Position, Commit) -> Result<bool>,
    ) -> Result<()> {
        let mut stopped = false;
        let outcome = reader.read(&mut |at, record| {
            stopped = !visit(at, read_commit(self, at, record)?)?;
            if stopped { Err(Error::internal("reading was stopped")) } else { Ok(()) }
        });
        if stopped { Ok(()) } else { outcome }
    }

    pub(super) fn log_ends_early(&self, reader: &Reader) -> Error {
        self.segments.damaged(reader.position().segment, "commits are missing or unreadable")
    }
}

fn out_of_range(problem: String, oldest: Version, present: &Snapshot) -> Error {
    let advice =
        if oldest == present.version { "; the setting history keeps earlier ones" } else { "" };
    let (oldest, newest) = (oldest.0, present.version.0);
    Error::not_found(format!("{problem}: versions {oldest} to {newest} are available{advice}"))
}
