//! Open files that need not each have a descriptor.
//!
//! A shard keeps a few files open for as long as it is in use, and a thousand shards would pass the
//! usual limit on descriptors. So beyond a share of that limit, the files that were opened first are
//! *parked*: synced, and closed until they are next used.
//!
//! On Linux a lock belongs to the open file, which lives on in a mapping after its descriptor is
//! closed. So a file with a lock is mapped before it is parked. Elsewhere it keeps its descriptor.

use std::collections::BTreeMap;
use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use memmap2::MmapRaw;
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use super::fork;
use crate::store::disk::{DiskFile, LockMode, OpenMode};

pub(super) fn identity(metadata: Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The files of one database that have a descriptor, in the order in which they got it.
pub(super) struct OpenFiles {
    files: Mutex<BTreeMap<u64, Weak<Shared>>>,
    count: AtomicU64,
    most: usize,
}

pub(super) struct OsFile(Arc<Shared>);

struct Shared {
    path: PathBuf,
    is_writable: bool,
    state: RwLock<State>,
    has_unsynced: AtomicBool,
    open_files: Arc<OpenFiles>,
}

#[derive(Default)]
struct State {
    /// The open file and its place among the [`OpenFiles`]. `None` while the file is parked.
    descriptor: Option<(File, u64)>,
    /// Whether the descriptor may hold a lock.
    is_locking: bool,
    /// What holds the lock of a descriptor that has been closed.
    lock: Option<MmapRaw>,
    /// Which file it was, once it has been parked.
    identity: Option<(u64, u64)>,
    /// A sync that failed as it was parked. Every later sync reports this error.
    failure: Option<io::ErrorKind>,
}

impl OpenFiles {
    pub fn new() -> Self {
        // SAFETY: it only reads a limit. It gives -1 if there is none, which becomes the greatest size.
        let most = unsafe { libc::sysconf(libc::_SC_OPEN_MAX) } as usize / 4;
        Self { files: Mutex::default(), count: AtomicU64::new(0), most: most.max(16) }
    }

    /// Notes that `file` has got a descriptor, and parks others if there are too many.
    fn add(&self, file: &Arc<Shared>) -> u64 {
        let mut files = self.files.lock();
        let excess = (files.len() + 1).saturating_sub(self.most);
        let oldest = files.values().take(2 * excess).filter_map(Weak::upgrade);
        let (oldest, place) = (Vec::from_iter(oldest), self.count.fetch_add(1, Ordering::Relaxed));
        files.insert(place, Arc::downgrade(file));
        drop(files);
        oldest.iter().for_each(|file| file.park());
        place
    }
}

impl Shared {
    /// Syncs the file and closes its descriptor. A file that is in use, or whose lock could not be
    /// kept, stays as it is.
    fn park(&self) {
        let Some(mut state) = self.state.try_write() else { return };
        let State { descriptor: Some((file, place)), is_locking, lock, identity: own, failure } =
            &mut *state
        else {
            return;
        };
        let Ok(metadata) = file.metadata() else { return };
        // A file that has been deleted could not be opened again, so it only leaves the queue.
        if metadata.nlink() == 0 || (*is_locking && !cfg!(target_os = "linux")) {
            self.open_files.files.lock().remove(place);
            return;
        }
        if *is_locking {
            let Ok(mapping) = fork::map_for_this_process(file) else { return };
            fork::stop_withholding(file.as_raw_fd());
            (*lock, *is_locking) = (Some(mapping), false);
        }
        // An error in writing back would be lost with the descriptor.
        if self.has_unsynced.swap(false, Ordering::SeqCst) {
            *failure = failure.or(file.sync_data().err().map(|error| error.kind()));
        }
        self.open_files.files.lock().remove(place);
        (*own, state.descriptor) = (Some(identity(metadata)), None);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        let Some((file, place)) = &state.descriptor else { return };
        self.open_files.files.lock().remove(place);
        if state.is_locking {
            // Closing is not enough while a child that is being started has the file open too.
            if let Err(error) = file.unlock() {
                tracing::debug!(%error, "a lock ends only as its file is closed");
            }
            fork::stop_withholding(file.as_raw_fd());
        }
    }
}

impl OsFile {
    pub fn open(path: PathBuf, mode: OpenMode, open_files: &Arc<OpenFiles>) -> io::Result<Self> {
        let is_writable = mode != OpenMode::Read;
        let file = File::options()
            .read(true)
            .write(is_writable)
            .create(mode == OpenMode::Create)
            .open(&path)?;
        let (state, has_unsynced) = Default::default();
        let shared = Arc::new(Shared {
            path,
            is_writable,
            state,
            has_unsynced,
            open_files: open_files.clone(),
        });
        let mut state = shared.state.write();
        state.descriptor = Some((file, open_files.add(&shared)));
        drop(state);
        Ok(Self(shared))
    }

    /// The file's state, after opening the file again if it was parked.
    fn unparked(&self) -> io::Result<RwLockWriteGuard<'_, State>> {
        let mut state = self.0.state.write();
        if state.descriptor.is_none() {
            let file = File::options().read(true).write(self.0.is_writable).open(&self.0.path)?;
            if Some(identity(file.metadata()?)) != state.identity {
                return Err(io::Error::other("it was replaced while it was in use"));
            }
            state.descriptor = Some((file, self.0.open_files.add(&self.0)));
        }
        Ok(state)
    }

    fn with<T>(&self, call: impl FnOnce(&File, &State) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.0.state.read();
        if state.descriptor.is_none() {
            drop(state);
            state = RwLockWriteGuard::downgrade(self.unparked()?);
        }
        call(&state.descriptor.as_ref().ok_or(io::ErrorKind::NotFound)?.0, &state)
    }

    fn change(&self, call: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        self.with(|file, _| {
            let outcome = call(file);
            self.0.has_unsynced.store(true, Ordering::SeqCst);
            outcome
        })
    }
}

impl DiskFile for OsFile {
    fn size(&self) -> io::Result<u64> {
        self.with(|file, _| Ok(file.metadata()?.len()))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.with(|file, _| file.read_at(buffer, offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.change(|file| file.write_all_at(bytes, offset))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.change(|file| file.set_len(size))
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self) {
        // Without a flag that waits, the call leaves a failed write for the next sync to report.
        let _reported_by_sync = self.with(|file, _| {
            // SAFETY: the call takes no pointer, and the descriptor stays open until it returns.
            Ok(unsafe {
                libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
            })
        });
    }

    fn sync(&self) -> io::Result<()> {
        self.with(|file, state| {
            self.0.has_unsynced.store(false, Ordering::SeqCst);
            state.failure.map_or_else(|| file.sync_data(), |kind| Err(kind.into()))
        })
    }

    fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        let mut state = self.unparked()?;
        (state.lock, state.is_locking) = (None, true);
        let (file, _) = state.descriptor.as_ref().ok_or(io::ErrorKind::NotFound)?;
        fork::withhold(file.as_raw_fd());
        let locked = match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        };
        match locked {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_parked_file_keeps_its_bytes_and_its_lock() {
        let folder = tempfile::tempdir().unwrap();
        let open_files = Arc::new(OpenFiles { most: 2, ..OpenFiles::new() });
        let open = |name: &str| {
            OsFile::open(folder.path().join(name), OpenMode::Create, &open_files).unwrap()
        };
        let first = open("first");
        assert!(first.try_lock(LockMode::Exclusive).unwrap());
        first.write_at(b"silt", 0).unwrap();
        let _others = ["a", "b", "c"].map(open);
        assert!(first.0.state.read().descriptor.is_none());

        assert!(!open("first").try_lock(LockMode::Shared).unwrap());
        assert_eq!(first.size().unwrap(), 4);
        assert!(!open("first").try_lock(LockMode::Shared).unwrap());
        drop(first);
        assert!(open("first").try_lock(LockMode::Shared).unwrap());
    }
}
