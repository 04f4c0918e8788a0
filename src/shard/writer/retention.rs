//! Choosing the images that each manifest lists, so that history stays for its period.
//!
//! History is a series of images, about one for each memtable's worth of log, and the log from the
//! first on:
//!
//! ```text
//! images    v40          v95            v180     newest manifest
//! log       |============|==============|========|=====>
//!                 ^ now - history: v40 stays until this has passed v95
//! ```

use std::time::Duration;

use super::Writer;
use crate::error::Result;
use crate::proto::{History, Image, LoggedFile, Manifest};
use crate::shard::state::LoggedRef;
use crate::table::FileRef;
use crate::wal::Position;

/// However little is written, history gets an image this often in each period, so that it can expire.
const IMAGES_PER_PERIOD: i64 = 4;

impl Writer<'_> {
    /// Gives `next` the history that follows on that of `last`. If that takes a new image, the
    /// result keeps its file from clean-up.
    pub fn extend_history(
        &self,
        last: &Manifest,
        next: &mut Manifest,
        logged: &[LoggedRef],
        period: Duration,
    ) -> Result<Option<FileRef>> {
        let period = i64::try_from(period.as_micros()).unwrap_or(i64::MAX);
        let expired = self.folder.store.clock().now().saturating_sub(period);
        if period == 0 || next.time <= expired {
            next.history = (period > 0).then(History::default);
            return Ok(None);
        }
        let History { mut images, mut files } = last.history.clone().unwrap_or_default();
        let cost = |from: Option<_>| self.log.cost_since(from.into());
        let is_due = images.last().is_none_or(|image| {
            let between = cost(image.replay).saturating_sub(cost(last.replay));
            image.version < last.version
                && (between >= self.shard.tuning().replay_bytes()
                    || last.time.saturating_sub(image.time) >= period / IMAGES_PER_PERIOD)
        });
        let new = is_due.then(|| self.folder.write_image(last.clone())).transpose()?;
        let replay = Position::from(last.replay).into();
        if let Some((image, _)) = &new {
            images.push(Image { replay, ..image.clone() });
        }
        let superseded = images.iter().skip(1).take_while(|image| image.time <= expired).count();
        images.drain(..superseded);

        files.extend(
            logged
                .iter()
                .map(|file| LoggedFile { version: file.version.0, file: Some(file.hold.id) }),
        );
        files.retain(|file| file.version > images[0].flushed_version);
        files.sort_unstable_by_key(|logged| (logged.version, logged.file.map(|id| id.sequence())));
        files.dedup();
        next.history = Some(History { images, files });
        Ok(new.map(|(_, hold)| hold))
    }
}
