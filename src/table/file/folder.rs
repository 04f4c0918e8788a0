//! A shard's data folder: naming files, reading them with their checksums, and knowing which of
//! them this process still needs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;

use super::cache::{BlockCache, Owner};
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::Manifests;
use crate::proto::{Extent, FileId};
use crate::store::{OpenFile, OpenMode, Store, Word};
use crate::wal::{Epoch, fenced};

#[derive(Clone, Copy)]
pub(crate) enum FileKind {
    Parquet,
    Companion,
    Blob,
    DeadRows,
    SearchPart,
    ViewSegments,
    Image,
}

impl FileKind {
    pub const ALL: [Self; 7] = [
        Self::Parquet,
        Self::Companion,
        Self::Blob,
        Self::DeadRows,
        Self::SearchPart,
        Self::ViewSegments,
        Self::Image,
    ];
}

impl FileId {
    /// Orders files by when their names were reserved.
    pub fn sequence(&self) -> (u64, u64) {
        (self.epoch, self.number)
    }
}

pub(crate) struct Files {
    pub store: Store,
    pub dir: String,
    pub cache: Arc<BlockCache>,
    /// What the cache knows this shard by.
    number: u64,
    /// How many [`FileRef`]s each file has.
    held: Mutex<HashMap<FileId, usize>>,
    writer: OnceLock<Naming>,
}

/// How a writer names new files.
struct Naming {
    epoch: Epoch,
    /// The last number that any writer of the epoch has given to a file.
    last_number: Word,
    /// The shard's manifests, which tell whether a later epoch has begun.
    manifests: Manifests,
}

/// Keeps clean-up away from a file, from before it is written until its last reader is done.
pub(crate) struct FileRef {
    pub id: FileId,
    pub files: Arc<Files>,
}

impl Clone for FileRef {
    fn clone(&self) -> Self {
        self.files.hold(self.id)
    }
}

impl Drop for FileRef {
    fn drop(&mut self) {
        let mut held = self.files.held.lock();
        match held.get_mut(&self.id) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(held.remove(&self.id)),
        }
    }
}

/// A file's handle, kept from its first small read on, since opening costs more than such a read.
#[derive(Default)]
pub(crate) struct KeptOpen(OnceLock<OpenFile>);

/// How many handles the process keeps. Some systems allow it only 256 in all.
static KEPT_OPEN: AtomicUsize = AtomicUsize::new(0);
const MOST_KEPT_OPEN: usize = 64;

impl KeptOpen {
    fn offer(&self, file: OpenFile) {
        if KEPT_OPEN.fetch_add(1, Ordering::Relaxed) >= MOST_KEPT_OPEN || self.0.set(file).is_err()
        {
            KEPT_OPEN.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Drop for KeptOpen {
    fn drop(&mut self) {
        if self.0.get().is_some() {
            KEPT_OPEN.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Files {
    pub fn new(store: Store, shard_dir: &str, cache: Arc<BlockCache>) -> Arc<Self> {
        Arc::new(Self {
            store,
            dir: format!("{shard_dir}/data"),
            number: cache.next_number(),
            cache,
            held: Mutex::default(),
            writer: OnceLock::new(),
        })
    }

    /// A claimed folder of its own.
    #[cfg(test)]
    pub fn in_memory(cache_bytes: u64) -> Arc<Self> {
        let files = Self::new(Store::memory(), "shard", BlockCache::new(cache_bytes).unwrap());
        files.store.create_dir(&files.dir).unwrap();
        let manifests = Manifests::new(files.store.clone(), uuid::Uuid::nil(), "shard");
        files.begin_epoch(Epoch(1), crate::store::SharedPage::private().word(0), manifests);
        files
    }

    pub fn begin_epoch(&self, epoch: Epoch, last_number: Word, manifests: Manifests) {
        self.writer.get_or_init(|| Naming { epoch, last_number, manifests });
    }

    pub fn hold(self: &Arc<Self>, id: FileId) -> FileRef {
        *self.held.lock().entry(id).or_default() += 1;
        FileRef { id, files: self.clone() }
    }

    pub fn is_held(&self, id: FileId) -> bool {
        self.held.lock().contains_key(&id)
    }

    /// The greatest id that is held. Ids grow with time, so no later file is in use here.
    pub fn last_held(&self) -> FileId {
        self.held.lock().keys().copied().max_by_key(FileId::sequence).unwrap_or_default()
    }

    /// The files that are held, and the last number so far. All that is reserved later is above it.
    pub fn holdings(&self) -> (Vec<FileId>, u64) {
        let held = self.held.lock();
        (
            held.keys().copied().collect(),
            self.writer.get().map_or(0, |naming| naming.last_number.get()),
        )
    }

    /// A name for a new file.
    pub fn reserve(self: &Arc<Self>) -> Result<FileRef> {
        let Some(naming) = self.writer.get() else {
            return Err(Error::internal("a file was written before the shard was claimed"));
        };
        // Under the lock, so that `holdings` never counts a number that is not yet held.
        let mut held = self.held.lock();
        let id = FileId { epoch: naming.epoch.0, number: naming.last_number.increment() + 1 };
        held.insert(id, 1);
        Ok(FileRef { id, files: self.clone() })
    }

    /// A name in the cache for something that only memory holds.
    pub fn memory_owner(&self) -> Owner {
        Owner::Memory(self.cache.next_number())
    }

    pub fn owner(&self, id: FileId) -> Owner {
        Owner::File(self.number, id)
    }

    pub fn owner_of_pages(&self, id: FileId) -> Owner {
        Owner::Pages(self.number, id)
    }

    pub fn path(&self, id: FileId, kind: FileKind) -> String {
        let extension = match kind {
            FileKind::Parquet => "parquet",
            FileKind::Companion => "companion",
            FileKind::Blob => "blob",
            FileKind::DeadRows => "dead",
            FileKind::SearchPart => "index",
            FileKind::ViewSegments => "segments",
            FileKind::Image => "image",
        };
        format!("{}/{}-{}.{extension}", self.dir, id.epoch, id.number)
    }

    /// The id in the name of a file in the data folder, finished or temporary.
    pub fn id_in_name(name: &str) -> Option<FileId> {
        let (epoch, number) = name.split_once('.')?.0.split_once('-')?;
        Some(FileId { epoch: epoch.parse().ok()?, number: number.parse().ok()? })
    }

    pub fn damaged(&self, id: FileId, kind: FileKind, problem: impl std::fmt::Display) -> Error {
        Error::corrupt(self.store.locate(&self.path(id, kind)), problem)
    }

    /// On an object store, a follower that could not pin its manifest may find that the writer has
    /// cleaned up. So may a writer that another has replaced.
    fn missing(&self, id: FileId, kind: FileKind) -> Error {
        if let Some(Naming { epoch, manifests, .. }) = self.writer.get() {
            return match manifests.is_epoch_over(epoch.0, 0) {
                Ok(true) => fenced(),
                Ok(false) => self.damaged(id, kind, "it is missing"),
                Err(error) => error,
            };
        }
        if !self.store.is_object_store() {
            return self.damaged(id, kind, "it is missing");
        }
        let name = self.store.locate(&self.path(id, kind));
        Error::new(
            ErrorKind::Busy,
            format!("{name} is missing; if a writer has just replaced it, try again"),
        )
    }

    pub fn write(&self, id: FileId, kind: FileKind, bytes: Bytes) -> Result<()> {
        self.store.put(&self.path(id, kind), bytes)
    }

    /// Stores `bytes` as a new file, to be read whole with [`read_one`](Self::read_one).
    pub fn create(self: &Arc<Self>, kind: FileKind, bytes: Vec<u8>) -> Result<(FileRef, Extent)> {
        let (hold, whole) = (self.reserve()?, extent(&bytes, 0..bytes.len()));
        self.write(hold.id, kind, bytes.into()).map(|()| (hold, whole))
    }

    /// All of `range`. The caller checks it.
    pub fn read_range(&self, id: FileId, kind: FileKind, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.store.read_range(&self.path(id, kind), range.clone())?;
        match bytes.ok_or_else(|| self.missing(id, kind))? {
            bytes if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            _ => Err(self.damaged(id, kind, "it is cut short")),
        }
    }

    /// The whole file. The caller checks it.
    pub fn read_unchecked(&self, id: FileId, kind: FileKind) -> Result<Bytes> {
        self.store.read(&self.path(id, kind))?.ok_or_else(|| self.missing(id, kind))
    }

    /// The bytes of each of `extents`, checked. Neighbours are fetched together.
    pub fn read(&self, id: FileId, kind: FileKind, extents: &[Extent]) -> Result<Vec<Bytes>> {
        let gap = if self.store.is_object_store() { 1 << 20 } else { 4 << 10 };
        let end = |extent: &Extent| extent.offset.saturating_add(extent.length);
        let mut pieces = Vec::with_capacity(extents.len());
        for group in extents.chunk_by(|a, b| b.offset.checked_sub(end(a)).is_some_and(|d| d <= gap))
        {
            let range = group[0].offset..end(&group[group.len() - 1]);
            let bytes = self.read_range(id, kind, range.clone())?;
            for extent in group {
                let piece = bytes.slice(
                    (extent.offset - range.start) as usize..(end(extent) - range.start) as usize,
                );
                self.check(id, kind, *extent, &piece)?;
                pieces.push(piece);
            }
        }
        Ok(pieces)
    }

    fn check(&self, id: FileId, kind: FileKind, extent: Extent, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 != extent.length {
            return Err(self.damaged(id, kind, "it is cut short"));
        }
        if crc32c::crc32c(bytes) != extent.crc32c {
            return Err(self.damaged(id, kind, format!("bad checksum at byte {}", extent.offset)));
        }
        Ok(())
    }

    /// The bytes of `extent`, checked, from a file that will see many such reads.
    pub fn read_small(
        &self,
        id: FileId,
        kind: FileKind,
        extent: Extent,
        kept: &KeptOpen,
    ) -> Result<Vec<u8>> {
        let read = |file: &OpenFile| file.read(extent.offset, extent.length as usize);
        let bytes = match (kept.0.get(), &self.store) {
            (Some(file), _) => read(file)?,
            (None, Store::Disk(folder)) => {
                let file = folder.open(&self.path(id, kind), OpenMode::Read)?;
                let file = file.ok_or_else(|| self.missing(id, kind))?;
                read(&file).inspect(|_| kept.offer(file))?
            }
            (None, Store::Object(_)) => return Ok(self.read_one(id, kind, Some(extent))?.into()),
        };
        self.check(id, kind, extent, &bytes).map(|()| bytes)
    }

    pub fn read_one(&self, id: FileId, kind: FileKind, extent: Option<Extent>) -> Result<Bytes> {
        Ok(self.read(id, kind, &[extent.unwrap_or_default()])?.remove(0))
    }
}

/// The place and checksum of `range` in `file`.
pub(crate) fn extent(file: &[u8], range: Range<usize>) -> Extent {
    Extent {
        offset: range.start as u64,
        length: range.len() as u64,
        crc32c: crc32c::crc32c(&file[range]),
    }
}
