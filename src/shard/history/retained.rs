//! Which past versions can be read, and keeping them from clean-up while they are.

use std::sync::Arc;

use crate::catalog::Version;
use crate::error::{Error, Result};
use crate::proto::Manifest;
use crate::shard::Shard;
use crate::shard::folder::LogPin;
use crate::shard::state::Snapshot;
use crate::shard::writer::Writer;

/// A pin on the newest manifest. Its images, their files and the log stay for as long as this does.
pub(crate) struct RetainedHistory {
    pub manifest: Arc<Manifest>,
    pub(super) pin: Option<Arc<LogPin>>,
}

impl RetainedHistory {
    /// Pins the newest manifest of `shard`, and makes its log readable through `version`.
    pub fn pin(shard: &Arc<Shard>, version: Version) -> Result<Self> {
        let followers_pin = shard.snapshot_with(None)?.1;
        if let Some(writer) = Writer::active(shard) {
            writer.see_published_manifests()?;
            writer.log.sync(version)?;
        }
        let current = shard.current.lock();
        Ok(Self { manifest: current.manifest.clone(), pin: current.pin.clone().or(followers_pin) })
    }

    /// The version and time of each manifest that replay can start from, oldest first.
    fn starts(&self) -> impl Iterator<Item = (u64, i64)> {
        let images = self.manifest.history_images().iter().map(|image| (image.version, image.time));
        images.chain([(self.manifest.version, self.manifest.time)])
    }

    /// The last manifest that replay can start from whose version and time `fit`.
    pub fn start(
        &self,
        shard: &Shard,
        fits: impl Fn(u64, i64) -> bool,
    ) -> Result<Option<Manifest>> {
        let count = self.starts().take_while(|&(version, time)| fits(version, time)).count();
        match count.checked_sub(1).map(|last| self.manifest.history_images().get(last)) {
            None => Ok(None),
            Some(Some(image)) => shard.folder.read_image(image).map(Some),
            Some(None) => Ok(Some(Manifest::clone(&self.manifest))),
        }
    }

    /// The oldest version that can be read beside `present`.
    ///
    /// With no history the log may reach back a little too, until the next flush. Nobody should
    /// come to rely on that, so it is not offered.
    pub(super) fn oldest_version(&self, shard: &Shard, present: &Snapshot) -> Result<Version> {
        let writer_keeps = !shard.is_writer() && self.manifest.history.is_some();
        let is_kept =
            writer_keeps || !shard.history_period.in_force(&shard.last_catalog())?.is_zero();
        let oldest = self.starts().next().filter(|_| is_kept);
        Ok(oldest.map_or(present.version, |(version, _)| Version(version).min(present.version)))
    }

    /// `wanted`, if it is from the oldest version to `present`'s.
    pub fn available(&self, shard: &Shard, present: &Snapshot, wanted: i64) -> Result<Version> {
        let oldest = self.oldest_version(shard, present)?;
        match u64::try_from(wanted).map(Version) {
            Ok(version) if version > present.version => {
                Err(out_of_range(format!("version {wanted} is yet to come"), oldest, present))
            }
            Ok(version) if version >= oldest => Ok(version),
            _ => Err(out_of_range(format!("version {wanted} is not kept"), oldest, present)),
        }
    }
}

pub(super) fn out_of_range(problem: String, oldest: Version, present: &Snapshot) -> Error {
    let advice =
        if oldest == present.version { "; the setting history keeps earlier ones" } else { "" };
    let (oldest, newest) = (oldest.0, present.version.0);
    Error::not_found(format!("{problem}: versions {oldest} to {newest} are available{advice}"))
}
