//! How a follower keeps the writer's clean-up away from what it reads.
//!
//! It pins a manifest, and clean-up then spares the log and every file that was needed at that
//! manifest or since. On a disk the pin is a shared lock on the manifest, which ends with the process.
//! On an object store it is a lease: an object in `pins/`, renewed while it is in use.
//!
//! A long transaction needs nothing that is written after its snapshot. So a pin through which
//! nobody reads the log any more is *narrowed* to the files that existed by then:
//!
//! ```text
//! pins/<manifest>-<expiry>-<uuid>                      the log, and all files from that manifest on
//! pins/<manifest>-<expiry>-<uuid>-<epoch>-<number>     of those files, the ones up to this id
//! ```
//!
//! On a disk a narrow pin is a shared lock on an empty file of that name, and its expiry is 0.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::ShardFolder;
use crate::error::Result;
use crate::interrupt;
use crate::proto::FileId;
use crate::store::{DiskFolder, LockMode, OpenFile, OpenMode, Store};

const LEASE_MICROS: i64 = 120_000_000;

/// How long deleting a lease may take. One that stays expires by itself.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps the log from a manifest on, and every file that it names.
pub(crate) struct LogPin {
    pub manifest: u64,
    /// `None` for the writer's own readers, since its clean-up knows of them directly.
    pin: Option<Arc<Pin>>,
}

impl LogPin {
    pub fn new(pin: Arc<Pin>) -> Arc<Self> {
        Arc::new(Self { manifest: pin.manifest, pin: Some(pin) })
    }

    /// A pin for readers in the writer's own process.
    pub fn own(manifest: u64) -> Arc<Self> {
        Arc::new(Self { manifest, pin: None })
    }

    /// What a snapshot keeps, once it has all that it needs from the log.
    pub fn files(&self) -> Option<Arc<Pin>> {
        self.pin.clone()
    }
}

/// Keeps the files of the snapshots that were taken under it.
pub(crate) struct Pin {
    manifest: u64,
    store: Store,
    dir: String,
    held: Mutex<Held>,
}

/// What a pin is still needed for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PinUse {
    LogAndFiles,
    Files,
}

/// The lock or lease by which the writer knows of a pin. A released pin has neither.
#[derive(Default)]
struct Held {
    lock: Option<OpenFile>,
    /// The path in `pins/`, and its expiry.
    lease: Option<(String, i64)>,
    last_file: Option<FileId>,
}

impl Pin {
    /// `None` if the manifest is being cleaned up, or there is none yet.
    pub fn take(folder: &ShardFolder, manifest: u64) -> Result<Option<Self>> {
        let store = folder.store.clone();
        let pin = Self { manifest, store, dir: folder.pin_dir(), held: Mutex::default() };
        let held = match &folder.store {
            Store::Disk(disk) => {
                match disk.open(&folder.manifests.path(manifest), OpenMode::Read)? {
                    Some(file) if file.try_lock(LockMode::Shared)? => {
                        Held { lock: Some(file), ..Held::default() }
                    }
                    _ => return Ok(None),
                }
            }
            Store::Object(_) if manifest == 0 => return Ok(None),
            Store::Object(_) => pin.put_lease(None)?,
        };
        *pin.held.lock() = held;
        Ok(Some(pin))
    }

    fn path(&self, expiry: i64, last_file: Option<FileId>) -> String {
        let (dir, manifest, id) = (&self.dir, self.manifest, uuid::Uuid::new_v4().simple());
        let bound =
            last_file.map_or(String::new(), |file| format!("-{}-{}", file.epoch, file.number));
        format!("{dir}/{manifest}-{expiry}-{id}{bound}")
    }

    fn put_lease(&self, last_file: Option<FileId>) -> Result<Held> {
        let expiry = self.store.clock().now() + LEASE_MICROS;
        let path = self.path(expiry, last_file);
        self.store.put(&path, "pin".into())?;
        Ok(Held { lock: None, lease: Some((path, expiry)), last_file })
    }

    /// Renews a lease that is due. Narrows the pin if it can be, because the log is not read.
    pub fn tend(&self, folder: &ShardFolder, usage: PinUse) -> Result<()> {
        let reads_log = usage == PinUse::LogAndFiles;
        let mut held = self.held.lock();
        let last_file = held.last_file.or_else(|| (!reads_log).then(|| folder.files.last_held()));
        match (&self.store, &held.lease) {
            (Store::Object(_), Some((_, expiry)))
                if expiry - self.store.clock().now() <= LEASE_MICROS / 4 * 3 =>
            {
                // The old lease is left to expire: a listing under way could miss both.
                *held = self.put_lease(last_file)?;
            }
            (Store::Disk(disk), None)
                if !reads_log && folder.manifests.newest_number()? > self.manifest =>
            {
                match self.lock_narrowly(disk, last_file) {
                    Ok(Some(narrow)) => *held = narrow,
                    Ok(None) => {}
                    Err(error) => {
                        tracing::debug!(%error, "a pin stays wide, as in a read-only folder")
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// `None` if clean-up took the file for a dead process's before it was locked.
    fn lock_narrowly(&self, disk: &DiskFolder, last_file: Option<FileId>) -> Result<Option<Held>> {
        let path = self.path(0, last_file);
        self.store.create_dir(&self.dir)?;
        let file = disk.require(&path, OpenMode::Create)?;
        let is_held =
            file.try_lock(LockMode::Shared)? && disk.open(&path, OpenMode::Read)?.is_some();
        Ok(is_held.then_some(Held { lock: Some(file), lease: Some((path, 0)), last_file }))
    }

    pub fn release(&self) {
        let Held { lock, lease, .. } = std::mem::take(&mut *self.held.lock());
        if let Some((path, _)) = lease
            && let Err(error) = interrupt::within(RELEASE_TIMEOUT, || self.store.delete(&path))
        {
            tracing::warn!(%error, "a pin stays until it expires");
        }
        drop(lock);
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.release();
    }
}
