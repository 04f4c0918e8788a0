//! Keeping the past from clean-up.
//!
//! An *image* is an earlier manifest, copied into the data folder and listed by the newest one.
//! Whatever it names stays. A snapshot is an image taken after a flush, so it needs no log. History
//! is a series of images, about one for each memtable's worth of log, and the log from the first on:
//!
//! ```text
//! images    v40          v95            v180     newest manifest
//! log       |============|==============|========|=====>
//!                 ^ now - history: v40 stays until this has passed v95
//! ```

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;

use super::Shard;
use super::claim::Writer;
use super::named::files_of;
use super::publish::{Chain, Edit};
use crate::catalog::{Catalog, StorageId, Version};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::proto::{Commit, History, Image, LoggedFile, Manifest};
use crate::table::{FileKind, FileRef, Files};
use crate::value::text;
use crate::wal::Position;

/// However little is written, history gets an image this often in each period, so that it can expire.
const IMAGES_PER_PERIOD: i64 = 4;

pub(crate) fn snapshot_exists(name: &str) -> Error {
    Error::invalid(format!("snapshot \"{name}\" already exists"))
}

/// A snapshot keeps only the home shard, so it is refused rather than made without some tables.
fn require_no_sharded_table(catalog: &Catalog) -> Result<()> {
    let refused = catalog.tables().try_for_each(|table| table.require_unsharded("snapshots"));
    refused.map_err(|error| error.context("cannot keep the whole database; use silt backup"))
}

/// A blob or a bulk write's file, with the commit that names it.
#[derive(Clone)]
pub(super) struct Logged {
    pub version: Version,
    pub storage: StorageId,
    pub hold: FileRef,
}

impl Logged {
    /// Blobs in rows aside, which the memtable finds.
    pub fn in_commit(files: &Arc<Files>, commit: &Commit) -> impl Iterator<Item = Self> {
        let bulk = commit.writes.iter().flat_map(|write| {
            let named = write.generation.iter().flat_map(|run| &run.files).flat_map(files_of);
            named.map(|(id, _)| (write.storage, id))
        });
        let views = commit
            .view_writes
            .iter()
            .filter_map(|write| Some((write.storage, write.segment.as_ref()?.object?)));
        bulk.chain(views).map(|(storage, id)| Self {
            version: Version(commit.version),
            storage: StorageId(storage),
            hold: files.hold(id),
        })
    }
}

impl Catalog {
    /// The stored period of history.
    pub(crate) fn history(&self) -> Result<Duration> {
        self.settings.get("history").map_or(Ok(Duration::ZERO), |period| text::duration(period))
    }
}

impl Shard {
    /// How long versions stay. The stored setting is read here, so that no writer can clean up
    /// before it has learnt of it.
    pub(super) fn history(&self, catalog: &Catalog) -> Result<Duration> {
        self.wanted_history().map_or_else(|| catalog.history(), Ok)
    }

    /// The period that this handle was given, for as long as no commit has stored it.
    pub fn wanted_history(&self) -> Option<Duration> {
        *self.wanted_history.lock()
    }

    /// Has the next commit store `period`, so that later writers keep to it too. It rides on that
    /// commit, because opening a database must not disturb its writer.
    pub fn want_history(&self, period: Option<Duration>) {
        *self.wanted_history.lock() = period;
    }

    /// What the next commit must make of `catalog` for that, if anything.
    pub(super) fn with_wanted_history(&self, catalog: &Catalog) -> Result<Option<Arc<Catalog>>> {
        let Some(wanted) = self.wanted_history() else { return Ok(None) };
        if wanted == self.last_catalog().history()? {
            self.want_history(None);
            return Ok(None);
        }
        let mut catalog = catalog.clone();
        catalog.settings.insert("history".into(), format!("{} microseconds", wanted.as_micros()));
        Ok(Some(Arc::new(catalog)))
    }

    /// Gives `next` the history that follows on that of `last`. The result holds a new image.
    pub(super) fn extend_history(
        &self,
        writer: &Writer,
        last: &Manifest,
        next: &mut Manifest,
        logged: &[Logged],
        period: Duration,
    ) -> Result<Option<FileRef>> {
        let period = i64::try_from(period.as_micros()).unwrap_or(i64::MAX);
        let expired = self.store.clock().now().saturating_sub(period);
        if period == 0 || next.time <= expired {
            next.history = (period > 0).then(History::default);
            return Ok(None);
        }
        let History { mut images, mut files } = last.history.clone().unwrap_or_default();
        let cost = |from: Option<_>| writer.log.cost_since(from.into());
        let is_due = images.last().is_none_or(|image| {
            let between = cost(image.replay).saturating_sub(cost(last.replay));
            image.version < last.version
                && (between >= self.tuning().replay_bytes()
                    || last.time.saturating_sub(image.time) >= period / IMAGES_PER_PERIOD)
        });
        let new = is_due.then(|| self.write_image(last.clone())).transpose()?;
        let replay = Position::from(last.replay).into();
        images.extend(new.iter().map(|(image, _)| Image { replay, ..image.clone() }));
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

    fn write_image(&self, manifest: Manifest) -> Result<(Image, FileRef)> {
        let manifest = Manifest { history: None, snapshots: Vec::new(), ..manifest };
        let (hold, extent) = self.files.create(FileKind::Image, manifest.encode_to_vec())?;
        let flushed = manifest.flushed_versions().map(|(_, version)| version);
        let image = Image {
            version: manifest.version,
            time: manifest.time,
            flushed_version: flushed.min().unwrap_or(manifest.version),
            file: Some(hold.id),
            extent: Some(extent),
            ..Image::default()
        };
        Ok((image, hold))
    }

    pub(super) fn read_image(&self, image: &Image) -> Result<Manifest> {
        let id = image.file.unwrap_or_default();
        let bytes = self.files.read_one(id, FileKind::Image, image.extent)?;
        let manifest = self.manifests.decode_image(&bytes).and_then(|manifest| {
            match manifest.version == image.version {
                true => Ok(Manifest { replay: image.replay, log_end: image.replay, ..manifest }),
                false => Err("it is of another version".into()),
            }
        });
        manifest.map_err(|problem| self.files.damaged(id, FileKind::Image, problem))
    }

    /// Holds the files of the newest manifest's images, and lets go of those of others.
    pub(super) fn hold_images(&self, chain: &mut Chain) -> Result<()> {
        let Chain { newest, named, images, .. } = chain;
        images.retain(|id, _| named.contains_key(id));
        for image in newest.images() {
            if let Entry::Vacant(slot) = images.entry(image.file.unwrap_or_default()) {
                let stuck = "no file can be removed until this image goes, with its snapshot or with history";
                let named = self.read_image(image).map_err(|error| error.context(stuck))?.files();
                slot.insert(named.into_iter().map(|(id, _)| self.files.hold(id)).collect());
            }
        }
        Ok(())
    }

    pub fn create_snapshot(self: &Arc<Self>, name: &str) -> Result<()> {
        require_no_sharded_table(&self.last_catalog())?;
        let writer = self.writer()?;
        let moment = self.flush_through(writer, true)?;
        require_no_sharded_table(&moment.state.catalog)?;
        // Under the chain, clean-up cannot take a bitmap or a part that background work replaces.
        let chain = interrupt::lock(&writer.chain)?;
        let mut manifest = moment.state.encode(moment.version, Manifest::clone(&chain.newest));
        let runs =
            manifest.storages.iter_mut().flat_map(|s| s.base.iter_mut().chain(&mut s.generations));
        for file in runs.flat_map(|run| &mut run.files) {
            file.dead.take_if(|dead| dead.mark > moment.version.0);
        }
        let _named: Vec<_> =
            manifest.files().into_iter().map(|(id, _)| self.files.hold(id)).collect();
        drop(chain);
        let (image, _hold) = self.write_image(manifest)?;
        let image = Image { name: name.into(), time: self.store.clock().now(), ..image };
        self.publish(writer, Edit::AddSnapshot(image))
    }

    pub fn drop_snapshot(self: &Arc<Self>, name: &str) -> Result<()> {
        self.publish(self.writer()?, Edit::DropSnapshot(name.into()))
    }
}
