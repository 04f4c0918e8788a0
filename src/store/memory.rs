//! A [`Disk`] in memory, for `:memory:`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::{Disk, DiskFile, LockMode, OpenMode, SharedPage};

#[derive(Default)]
pub(crate) struct MemoryDisk {
    files: Mutex<BTreeMap<String, Arc<Contents>>>,
}

#[derive(Default)]
struct Contents {
    bytes: RwLock<Vec<u8>>,
    lock: MemoryLock,
}

struct MemoryFile {
    contents: Arc<Contents>,
    locked: Mutex<Option<Arc<LockMode>>>,
}

/// A file lock within one process.
#[derive(Default)]
pub(crate) struct MemoryLock(Mutex<Weak<LockMode>>);

impl MemoryLock {
    /// The lock is held until the result is dropped. `None` if it is not free.
    pub fn try_take(&self, mode: LockMode) -> Option<Arc<LockMode>> {
        let mut holders = self.0.lock();
        match holders.upgrade() {
            Some(held) => {
                matches!((*held, mode), (LockMode::Shared, LockMode::Shared)).then_some(held)
            }
            None => {
                let held = Arc::new(mode);
                *holders = Arc::downgrade(&held);
                Some(held)
            }
        }
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        let mut files = self.files.lock();
        let contents = match mode {
            OpenMode::Create => files.entry(path.into()).or_default().clone(),
            _ => files.get(path).ok_or(ErrorKind::NotFound)?.clone(),
        };
        Ok(Box::new(MemoryFile { contents, locked: Mutex::default() }))
    }

    fn share(&self, _: &str) -> io::Result<SharedPage> {
        Err(ErrorKind::Unsupported.into())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.files.lock();
        if files.contains_key(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let file = files.remove(from).ok_or(ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.files.lock().remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        let prefix = if dir.is_empty() { String::new() } else { format!("{dir}/") };
        let files = self.files.lock();
        let inside =
            files.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        let names: BTreeSet<_> = inside.filter_map(|rest| rest.split('/').next()).collect();
        Ok(names.into_iter().map(String::from).collect())
    }

    fn create_dir(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync_dir(&self, _: &str) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents.bytes.read().len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        io::Read::read(
            &mut self.contents.bytes.read().get(offset as usize..).unwrap_or_default(),
            buffer,
        )
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut contents = self.contents.bytes.write();
        let mut cursor = io::Cursor::new(&mut *contents);
        cursor.set_position(offset);
        io::Write::write_all(&mut cursor, bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.contents.bytes.write().truncate(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        let mut locked = self.locked.lock();
        *locked = self.contents.lock.try_take(mode);
        Ok(locked.is_some())
    }
}
