//! The databases that this process has open, which its connections share.
//!
//! One handle for many connections means one cache and one set of memtables. On S3 it also means one
//! writer, where two would take over from each other.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pyo3::prelude::*;
use siltdb::blocking::Database;

use crate::call;

/// Names, each with its value.
pub type Settings = Vec<(String, String)>;

/// The settings that belong to a handle rather than to one connection.
pub const SHARED_SETTINGS: [&str; 6] =
    ["access", "auto_compact", "busy_timeout", "memory_limit", "memtable_size", "threads"];

pub struct Handle {
    pub database: Database,
    /// Set once it may never write again, so that new connections open the database anew.
    is_retired: AtomicBool,
    process: u32,
}

impl Handle {
    /// Closes the database, unless that is left to the process that this one was forked from.
    pub fn close(self) -> siltdb::Result<()> {
        if self.process == std::process::id() { self.database.close() } else { Ok(()) }
    }

    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }
}

#[derive(PartialEq)]
enum Place {
    /// A folder's device and inode, which stay the same under any spelling of its path.
    Folder(u64, u64),
    Bucket(PathBuf),
}

#[derive(PartialEq)]
struct Key {
    /// A forked child cannot use its parent's handles.
    process: u32,
    place: Place,
    settings: Settings,
}

/// It is locked only while the GIL is held, and so never during a `fork`.
static OPEN: Mutex<Vec<(Key, Weak<Handle>)>> = Mutex::new(Vec::new());

/// `None` for a database in memory, or in a folder that is not there yet.
fn key_of(location: &Path, settings: &Settings) -> Option<Key> {
    let place = match location.to_str() {
        Some(":memory:") => return None,
        Some(url) if url.contains("://") => Place::Bucket(location.into()),
        _ => location.metadata().ok().map(|folder| Place::Folder(folder.dev(), folder.ino()))?,
    };
    Some(Key { process: std::process::id(), place, settings: settings.clone() })
}

fn find(key: &Key) -> Option<Arc<Handle>> {
    let mut open = OPEN.lock();
    open.retain(|(_, handle)| handle.strong_count() > 0);
    let mut same =
        open.iter().filter(|(own, _)| own == key).filter_map(|(_, handle)| handle.upgrade());
    same.find(|handle| !handle.is_retired.load(Ordering::Relaxed))
}

/// The handle of the database at `location` that has `settings`, which are sorted.
pub fn open(py: Python<'_>, location: &Path, settings: &Settings) -> PyResult<Arc<Handle>> {
    if let Some(handle) = key_of(location, settings).and_then(|key| find(&key)) {
        return Ok(handle);
    }
    let builder = siltdb_adbc::with_driver_defaults(Database::builder());
    let builder = settings.iter().fold(builder, |builder, (name, value)| builder.set(name, value));
    let database = call::engine(py, || builder.open(location))?;
    let handle = Arc::new(Handle {
        database,
        is_retired: AtomicBool::new(false),
        process: std::process::id(),
    });
    let Some(key) = key_of(location, settings) else { return Ok(handle) };
    // Another thread may have opened it meanwhile.
    if let Some(earlier) = find(&key) {
        call::release(handle);
        return Ok(earlier);
    }
    OPEN.lock().push((key, Arc::downgrade(&handle)));
    Ok(handle)
}
