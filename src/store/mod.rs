//! The seam between Silt and whatever holds its bytes. No other module does database I/O.
//!
//! A [`Store`] is a folder of files that never change, on a [`Disk`] or on an object store. Paths
//! are relative to the database and are built from numbers and UUIDs, never from users' text.
//! Every call blocks, and a file is durable when the call that creates it returns.

pub(crate) mod clock;
mod disk;
mod memory;
mod object;
mod os;
mod parallel;
pub(crate) mod s3;
mod scratch;
mod shared;
mod transport;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use clock::Clock;
pub(crate) use disk::{Disk, DiskFile, DiskFolder, LockMode, OpenFile, OpenMode, is_temporary};
pub(crate) use memory::MemoryDisk;
#[cfg(test)]
pub(crate) use memory::MemoryLock;
pub(crate) use object::{ObjectFolder, block_on};
pub(crate) use os::fork::{Origin, ProcessBound, hold_off_forks};
pub(crate) use parallel::in_parallel;
pub(crate) use scratch::{Scratch, ScratchFile};
pub(crate) use shared::{PAGE_WORDS, PageLayout, SharedBytes, SharedPage, Word};

use crate::error::Result;

const MEMORY: &str = ":memory:";

#[derive(Clone)]
pub(crate) enum Store {
    Disk(DiskFolder),
    Object(ObjectFolder),
}

impl Store {
    /// The store at a folder's path, an `s3://` URL or `:memory:`. Nothing is read or created yet.
    pub fn at(location: &std::path::Path) -> Result<Self> {
        Ok(match location.to_str() {
            Some(MEMORY) => Self::memory(),
            Some(url) if url.contains("://") => {
                let (objects, prefix) = s3::open(url)?;
                Self::Object(ObjectFolder::new(objects, prefix, url))
            }
            _ => {
                let disk = Arc::new(os::OsDisk::new(location)?);
                Self::Disk(DiskFolder::new(disk, location.display().to_string()))
            }
        })
    }

    pub fn memory() -> Self {
        Self::Disk(DiskFolder::new(Arc::new(MemoryDisk::default()), MEMORY.into()))
    }

    pub fn clock(&self) -> &dyn Clock {
        match self {
            Self::Disk(folder) => &*folder.clock,
            Self::Object(folder) => &*folder.clock,
        }
    }

    pub fn is_object_store(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    /// The folder, if it is one that several processes can write at the same time.
    pub fn shared_disk(&self) -> Option<&DiskFolder> {
        match self {
            Self::Disk(folder) if !folder.is_memory() => Some(folder),
            _ => None,
        }
    }

    /// [`in_parallel`], for work that waits for this store. Where the clock stands still there are
    /// no threads, so that a simulated run can be repeated.
    pub fn for_each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        match self.clock().is_running() {
            true => in_parallel(items, work),
            false => items.iter().map(work).collect(),
        }
    }

    /// `path` as a user would find it, for messages.
    pub fn locate(&self, path: &str) -> String {
        match self {
            Self::Disk(folder) => folder.locate(path),
            Self::Object(folder) => folder.locate(path),
        }
    }

    /// The whole file, or `None` if there is none.
    pub fn read(&self, path: &str) -> Result<Option<Bytes>> {
        match self {
            Self::Disk(folder) => folder.read(path),
            Self::Object(folder) => folder.read(path),
        }
    }

    /// As much of `range` as the file has, or `None` if there is no such file.
    pub fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        match self {
            Self::Disk(folder) => folder.read_range(path, range),
            Self::Object(folder) => folder.read_range(path, range),
        }
    }

    /// Creates the file, whole or not at all, unless another has. Says whether this call did.
    ///
    /// `bytes` must differ from what any other writer would put there.
    pub fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        match self {
            Self::Disk(folder) => folder.create(path, &bytes),
            Self::Object(folder) => folder.create(path, bytes),
        }
    }

    /// Creates a file, of any size, under a name that only the caller uses.
    pub fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        match self {
            Self::Disk(folder) if folder.create(path, &bytes)? => Ok(()),
            Self::Disk(_) => Err(crate::error::Error::io("create", self.locate(path), "it exists")),
            Self::Object(folder) => folder.put(path, bytes),
        }
    }

    /// The names in `dir`, in no order, without what file managers leave. A missing folder is empty.
    pub fn list(&self, dir: &str) -> Result<Vec<String>> {
        let mut names = match self {
            Self::Disk(folder) => folder.list(dir)?,
            Self::Object(folder) => folder.list(dir)?,
        };
        names.retain(|name| !is_clutter(name));
        Ok(names)
    }

    /// The numbers from `first` on of the files in `dir` that [`numbered`] named, ascending.
    pub fn list_numbered(&self, dir: &str, extension: &str, first: u64) -> Result<Vec<u64>> {
        let names = match (self, first.checked_sub(1)) {
            (Self::Object(folder), Some(before)) => {
                folder.list_after(dir, &numbered(dir, before, extension))?
            }
            _ => self.list(dir)?,
        };
        let number = |name: &String| name.strip_suffix(extension)?.strip_suffix('.')?.parse().ok();
        let mut numbers: Vec<u64> = names.iter().filter_map(number).collect();
        numbers.retain(|&number| number >= first);
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Deletes the file if it exists. The deletion may not survive a crash.
    pub fn delete(&self, path: &str) -> Result<()> {
        self.delete_all(&[path.into()])
    }

    /// Like [`delete`](Self::delete) for each of `paths`, in any order.
    pub fn delete_all(&self, paths: &[String]) -> Result<()> {
        match self {
            Self::Disk(folder) => paths.iter().try_for_each(|path| folder.delete(path)),
            Self::Object(folder) => folder.delete_all(paths),
        }
    }

    /// Deletes `dir` if it exists and is empty.
    pub fn delete_dir(&self, dir: &str) -> Result<()> {
        match self {
            Self::Disk(folder) => folder.delete_dir(dir),
            Self::Object(_) => Ok(()),
        }
    }

    /// Makes `dir` and its parents exist, durably.
    pub fn create_dir(&self, dir: &str) -> Result<()> {
        match self {
            Self::Disk(folder) => folder.create_dir(dir),
            Self::Object(_) => Ok(()),
        }
    }
}

/// Whether `name` is one of the files that file managers and consoles put into any folder.
fn is_clutter(name: &str) -> bool {
    const NAMES: [&str; 6] =
        [".DS_Store", ".directory", ".gitkeep", ".keep", "Thumbs.db", "desktop.ini"];
    NAMES.contains(&name) || name.starts_with("._") || name.ends_with("_$folder$")
}

/// The path of a file in a numbered series. Such names sort in the order of their numbers.
pub(crate) fn numbered(dir: &str, number: u64, extension: &str) -> String {
    format!("{dir}/{number:020}.{extension}")
}
