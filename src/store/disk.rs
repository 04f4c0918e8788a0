//! Durable files on top of the few calls that a file system offers.
//!
//! [`Disk`] promises nothing until `sync` and `sync_dir` are called. All the care about when to
//! call them is in [`DiskFolder`] and the log, so a test can put a disk that forgets under both.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::clock::{Clock, SystemClock};
use super::shared::SharedPage;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OpenMode {
    Read,
    Write,
    /// For writing, created empty if missing.
    Create,
}

#[derive(Clone, Copy)]
pub(crate) enum LockMode {
    Shared,
    Exclusive,
}

/// A file system, rooted at the database's folder, which is `""`. The folder around it is `".."`.
pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>>;
    /// The memory that all who name `path` share. It is a file, which is created if it is missing.
    fn share(&self, path: &str) -> io::Result<SharedPage>;
    /// Fails with `AlreadyExists` rather than replace `to`.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, path: &str) -> io::Result<()>;
    fn list(&self, dir: &str) -> io::Result<Vec<String>>;
    /// Creates `dir`, if missing, in a parent that exists. For the root, missing parents are
    /// created too.
    fn create_dir(&self, dir: &str) -> io::Result<()>;
    fn sync_dir(&self, dir: &str) -> io::Result<()>;
    /// Removes an empty folder.
    fn remove_dir(&self, dir: &str) -> io::Result<()> {
        self.remove(dir)
    }
    /// Has every later call fail once `path` no longer names the file that it names now.
    fn anchor(&self, _path: &str) -> io::Result<()> {
        Ok(())
    }
    /// Fails if the [`anchor`](Self::anchor) has been moved or replaced.
    fn check_anchor(&self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Reads some bytes; none only at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Asks the device to begin on what was written. It is only a hint: the next sync does whatever
    /// this could not, and reports any failure.
    fn start_writeback(&self) {}
    fn sync(&self) -> io::Result<()>;
    /// Says whether the lock was free. It is held until the file is dropped or locked again. A change
    /// of mode lets go first, so another may come between.
    fn try_lock(&self, mode: LockMode) -> io::Result<bool>;
}

/// Whether `name` is a file that was being created, now or when a process died.
pub(crate) fn is_temporary(name: &str) -> bool {
    name.ends_with(".tmp")
}

#[derive(Clone)]
pub(crate) struct DiskFolder {
    disk: Arc<dyn Disk>,
    name: Arc<str>,
    pub clock: Arc<dyn Clock>,
}

impl DiskFolder {
    pub fn new(disk: Arc<dyn Disk>, name: String) -> Self {
        Self { disk, name: name.into(), clock: Arc::new(SystemClock) }
    }

    pub fn locate(&self, path: &str) -> String {
        format!("{}/{path}", self.name.trim_end_matches('/')).trim_end_matches('/').into()
    }

    /// Whether the database is only in memory, and so ends with its handle.
    pub fn is_memory(&self) -> bool {
        &*self.name == super::MEMORY
    }

    /// The open file, or `None` if there is none.
    pub fn open(&self, path: &str, mode: OpenMode) -> Result<Option<OpenFile>> {
        match self.disk.open(path, mode) {
            Ok(file) => Ok(Some(OpenFile { file, name: self.locate(path) })),
            Err(e) if e.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(e) => Err(Error::io("open", self.locate(path), e)),
        }
    }

    /// The open file, which must exist unless `mode` creates it.
    pub fn require(&self, path: &str, mode: OpenMode) -> Result<OpenFile> {
        self.open(path, mode)?.ok_or_else(|| Error::io("open", self.locate(path), "it is missing"))
    }

    pub fn share(&self, path: &str) -> Result<SharedPage> {
        self.disk.share(path).map_err(|e| Error::io("map", self.locate(path), e))
    }

    pub fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.read_range(path, 0..u64::MAX)
    }

    pub(super) fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let Some(file) = self.open(path, OpenMode::Read)? else { return Ok(None) };
        let length = range.end.min(file.size()?).saturating_sub(range.start);
        Ok(Some(file.read(range.start, length as usize)?.into()))
    }

    pub fn create(&self, path: &str, bytes: &[u8]) -> Result<bool> {
        let temporary = format!("{path}.{}.tmp", uuid::Uuid::new_v4().simple());
        let created = self.create_through(&temporary, path, bytes);
        if !matches!(created, Ok(true))
            && let Err(error) = self.delete(&temporary)
        {
            tracing::warn!(%error, "a temporary file stays until the next clean-up");
        }
        created
    }

    fn create_through(&self, temporary: &str, path: &str, bytes: &[u8]) -> Result<bool> {
        let file = self.require(temporary, OpenMode::Create)?;
        file.write(bytes, 0)?;
        file.sync()?;
        match self.disk.rename(temporary, path) {
            Ok(()) => self.sync_dir(parent(path)).map(|()| true),
            Err(e) if e.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(e) => Err(Error::io("create", self.locate(path), e)),
        }
    }

    pub fn list(&self, dir: &str) -> Result<Vec<String>> {
        match self.disk.list(dir) {
            Err(e) if e.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.map_err(|e| Error::io("list", self.locate(dir), e)),
        }
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        match self.disk.remove(path) {
            Err(e) if e.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(|e| Error::io("delete", self.locate(path), e)),
        }
    }

    pub(super) fn delete_dir(&self, dir: &str) -> Result<()> {
        use io::ErrorKind::{DirectoryNotEmpty, NotFound};
        match self.disk.remove_dir(dir) {
            Err(e) if matches!(e.kind(), NotFound | DirectoryNotEmpty) => Ok(()),
            removed => removed.map_err(|e| Error::io("delete", self.locate(dir), e)),
        }
    }

    /// Ties this handle to the folder that holds `path` now. Files are found by their paths, so a
    /// handle whose folder was replaced, as by a restored backup, would otherwise write into that.
    pub fn anchor(&self, path: &str) -> Result<()> {
        self.disk.anchor(path).map_err(|e| Error::io("open", self.locate(path), e))
    }

    /// Fails if the folder was moved or replaced. Calls that take a path check this themselves.
    pub fn check_anchor(&self) -> Result<()> {
        self.disk.check_anchor().map_err(|e| Error::io("use", self.locate(""), e))
    }

    pub(super) fn create_dir(&self, dir: &str) -> Result<()> {
        if !dir.is_empty() {
            self.create_dir(parent(dir))?;
        }
        self.disk.create_dir(dir).map_err(|e| Error::io("create", self.locate(dir), e))?;
        self.sync_dir(if dir.is_empty() { ".." } else { parent(dir) })
    }

    pub fn sync_dir(&self, dir: &str) -> Result<()> {
        self.disk.sync_dir(dir).map_err(|e| Error::io("sync", self.locate(dir), e))
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(dir, _)| dir)
}

/// A [`DiskFile`] whose errors name it.
pub(crate) struct OpenFile {
    file: Box<dyn DiskFile>,
    pub name: String,
}

impl OpenFile {
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|e| Error::io("read", &self.name, e))
    }

    /// `length` bytes, or fewer where the file ends.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let mut filled = 0;
        while filled < length {
            match self.file.read_at(&mut bytes[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(e) if e.kind() == io::ErrorKind::Interrupted => {}
                Err(e) => return Err(Error::io("read", &self.name, e)),
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_at(bytes, offset).map_err(|e| Error::io("write", &self.name, e))
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.file.truncate(size).map_err(|e| Error::io("truncate", &self.name, e))
    }

    pub fn start_writeback(&self) {
        self.file.start_writeback();
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(|e| Error::io("sync", &self.name, e))
    }

    pub fn try_lock(&self, mode: LockMode) -> Result<bool> {
        self.file.try_lock(mode).map_err(|e| Error::io("lock", &self.name, e))
    }
}
