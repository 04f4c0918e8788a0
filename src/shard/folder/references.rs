//! What a manifest names, and so keeps from clean-up: files, images and a stretch of the log.

use crate::error::{Error, Result};
use crate::proto::{DataFile, FileId, Image, Manifest};
use crate::table::FileKind;
use crate::value::same_name;
use crate::wal::Position;

/// The files that `file` stands for: itself, its companion, blobs, dead rows and index parts.
pub(crate) fn files_of(file: &DataFile) -> Vec<(FileId, FileKind)> {
    let own =
        file.id.into_iter().flat_map(|id| [(id, FileKind::Parquet), (id, FileKind::Companion)]);
    own.chain(file.blobs.iter().map(|&id| (id, FileKind::Blob)))
        .chain(file.dead.and_then(|dead| dead.file).map(|id| (id, FileKind::DeadRows)))
        .chain(file.search_parts.iter().filter_map(|part| Some((part.file?, FileKind::SearchPart))))
        .chain(file.parts.iter().flat_map(|part| &part.file).flat_map(files_of))
        .collect()
}

impl Manifest {
    pub fn history_images(&self) -> &[Image] {
        self.history.as_ref().map_or(&[], |history| &history.images)
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.history_images().iter().chain(&self.snapshots)
    }

    pub fn named_snapshot(&self, name: &str) -> Result<&Image> {
        self.snapshots.iter().find(|snapshot| same_name(&snapshot.name, name)).ok_or_else(|| {
            let known = self.snapshots.iter().map(|snapshot| snapshot.name.as_str());
            Error::unknown_name(format!("snapshot \"{name}\" not found"), name, known)
        })
    }

    /// Where the log that is still needed starts.
    pub fn log_start(&self) -> Position {
        self.history_images().first().map_or(self.replay, |image| image.replay).into()
    }

    pub fn flushed_versions(&self) -> impl Iterator<Item = (u64, u64)> {
        let tables = self.storages.iter().map(|storage| (storage.id, storage.flushed_version));
        tables.chain(self.view_logs.iter().map(|log| (log.storage, log.flushed_version)))
    }

    pub fn is_all_flushed(&self) -> bool {
        self.flushed_versions().all(|(_, version)| version == self.version)
    }

    /// The files that it names itself, not through an image or the log.
    pub fn files(&self) -> Vec<(FileId, FileKind)> {
        let runs = self.storages.iter().flat_map(|s| s.base.iter().chain(&s.generations));
        let views =
            self.view_objects.iter().filter_map(|o| Some((o.object?, FileKind::ViewSegments)));
        let images = self.images().filter_map(|image| Some((image.file?, FileKind::Image)));
        runs.flat_map(|run| &run.files).flat_map(files_of).chain(views).chain(images).collect()
    }

    pub fn logged_files(&self) -> impl Iterator<Item = FileId> {
        self.history.iter().flat_map(|history| &history.files).filter_map(|logged| logged.file)
    }
}
