//! Taking on the flushes and merges that another process has published.
//!
//! Each process ends its memtables where it sees fit, so another's flush may hold only part of one:
//!
//! ```text
//! before      generation 1..40    memtable 41..95
//! manifest    generation 1..40    generation 41..90
//! after       generation 1..40    generation 41..90    memtable 91..95
//! ```

use std::collections::HashMap;
use std::sync::Arc;

use super::State;
use super::layers::{Layers, UpperLayer};
use crate::catalog::{StorageId, Version};
use crate::error::Result;
use crate::proto::{self, Manifest};
use crate::table::{DataFile, Files, Run};
use crate::wal::Position;

impl State {
    /// Takes the files of `manifest`, whose commits it has all applied, in place of its own.
    pub fn adopt(&mut self, files: &Arc<Files>, manifest: &Manifest) -> Result<()> {
        // A table that the state lacks was dropped after the manifest, and one that the manifest
        // lacks is newer than it.
        for stored in &manifest.storages {
            if let Some(layers) = self.tables.get_mut(&StorageId(stored.id)) {
                *layers = Arc::new(layers.adopt(files, stored, manifest.replay.into())?);
            }
        }
        for stored in &manifest.view_logs {
            if let Some(log) = self.view_logs.get_mut(&StorageId(stored.storage)) {
                *log = Arc::new(log.adopt(files, stored));
            }
        }
        Ok(())
    }
}

impl Layers {
    fn adopt(&self, files: &Arc<Files>, stored: &proto::Storage, replay: Position) -> Result<Self> {
        let flushed = Version(stored.flushed_version);
        // A file that stays keeps what has been read and worked out about it.
        let runs = self.generations().chain([&self.base]).filter(|run| run.last <= flushed);
        let mut known: HashMap<_, _> =
            runs.flat_map(|run| &run.files).map(|file| (file.id(), file)).collect();
        let mut file = |info: &proto::DataFile| match known.remove(&info.id.unwrap_or_default()) {
            Some(file) => {
                file.adopt(info);
                file.clone()
            }
            None => DataFile::new(files, info),
        };
        let mut run = |run: &proto::Run| {
            let (first, last) = (Version(run.first_version), Version(run.last_version));
            Arc::new(Run { first, last, files: run.files.iter().map(&mut file).collect() })
        };
        let base = stored.base.as_ref().map(&mut run).unwrap_or_default();
        let mut upper: Vec<_> =
            stored.generations.iter().map(run).map(UpperLayer::Generation).collect();
        known.values().for_each(|replaced| replaced.evict());

        let unflushed =
            &self.upper[self.upper.partition_point(|layer| layer.versions().1 <= flushed)..];
        let mut unflushed = unflushed.to_vec();
        if let [UpperLayer::Memtable(split), above @ ..] = &mut unflushed[..]
            && split.whole().versions().0 <= flushed
        {
            *split = split.after(flushed, replay)?;
            // Layers are flushed in order, so the rest must not hold up what is due above it.
            let takes_rows =
                |layer: &UpperLayer| matches!(layer, UpperLayer::Memtable(m) if !m.is_frozen());
            if !above.iter().all(takes_rows) {
                split.freeze();
            }
        }
        upper.extend(unflushed);
        Ok(Self { base, upper })
    }
}
