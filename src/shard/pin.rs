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

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::Shard;
use super::follow::REFRESH;
use crate::error::{ErrorKind, Result};
use crate::interrupt;
use crate::proto::FileId;
use crate::store::{DiskFolder, LockMode, OpenFile, OpenMode, Store};

const LEASE_MICROS: i64 = 120_000_000;
/// A lease costs two requests, so it is kept through pauses between statements.
const IDLE_LEASE: Duration = Duration::from_secs(10);
/// How long deleting a lease may take. One that stays expires by itself.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps the log from a manifest on, and every file that it names.
pub(super) struct LogPin {
    pub manifest: u64,
    /// `None` for the writer's own readers, whom its chain knows.
    pin: Option<Arc<Pin>>,
}

impl LogPin {
    pub fn own(manifest: u64) -> Arc<Self> {
        Arc::new(Self { manifest, pin: None })
    }

    /// What a snapshot keeps, once it has all that it needs from the log.
    pub fn files(&self) -> Option<Arc<Pin>> {
        self.pin.clone()
    }
}

/// Keeps the files of the snapshots that were taken under it.
pub(super) struct Pin {
    manifest: u64,
    store: Store,
    dir: String,
    held: Mutex<Held>,
}

/// How a pin is known to the writer. It is not, if this is the default.
#[derive(Default)]
struct Held {
    lock: Option<OpenFile>,
    /// The path in `pins/`, and its expiry.
    lease: Option<(String, i64)>,
    last_file: Option<FileId>,
}

fn pin_dir(shard: &Shard) -> String {
    format!("{}/pins", shard.dir)
}

impl Pin {
    /// `None` if the manifest is being cleaned up, or there is none yet.
    fn take(shard: &Shard, manifest: u64) -> Result<Option<Self>> {
        let store = shard.store.clone();
        let pin = Self { manifest, store, dir: pin_dir(shard), held: Mutex::default() };
        let held = match &shard.store {
            Store::Disk(folder) => {
                match folder.open(&shard.manifests.path(manifest), OpenMode::Read)? {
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
    fn tend(&self, shard: &Shard, reads_log: bool) -> Result<()> {
        let mut held = self.held.lock();
        let last_file = held.last_file.or_else(|| (!reads_log).then(|| shard.files.last_held()));
        match (&self.store, &held.lease) {
            (Store::Object(_), Some((_, expiry)))
                if expiry - self.store.clock().now() <= LEASE_MICROS / 4 * 3 =>
            {
                // The old lease is left to expire: a listing under way could miss both.
                *held = self.put_lease(last_file)?;
            }
            (Store::Disk(folder), None)
                if !reads_log && shard.manifests.newest_number()? > self.manifest =>
            {
                match self.lock_narrowly(folder, last_file) {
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
    fn lock_narrowly(
        &self,
        folder: &DiskFolder,
        last_file: Option<FileId>,
    ) -> Result<Option<Held>> {
        let path = self.path(0, last_file);
        self.store.create_dir(&self.dir)?;
        let file = folder.require(&path, OpenMode::Create)?;
        let is_held =
            file.try_lock(LockMode::Shared)? && folder.open(&path, OpenMode::Read)?.is_some();
        Ok(is_held.then_some(Held { lock: Some(file), lease: Some((path, 0)), last_file }))
    }

    fn release(&self) {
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

/// A follower's pins: the one for its next statement, and those that snapshots still hold.
#[derive(Default)]
pub(super) struct Pins {
    current: Option<Arc<LogPin>>,
    taken: Vec<(Weak<Pin>, Weak<LogPin>)>,
}

impl Pins {
    pub fn current(&self) -> Option<Arc<LogPin>> {
        self.current.clone()
    }

    /// Gives the number of the newest manifest, having pinned it or an older one if it can.
    pub fn pin_newest(&mut self, shard: &Shard) -> Result<u64> {
        let mut number = shard.manifests.newest_number()?;
        while self.current.as_ref().is_none_or(|pin| pin.manifest != number) {
            self.pin(shard, number)?;
            // Clean-up may have been there first, but not for what is the newest after the pin.
            let pinned = std::mem::replace(&mut number, shard.manifests.newest_number()?);
            // A lease covers later manifests too. A lock does only if its file was not deleted.
            if number == pinned || (pinned > 0 && shard.store.is_object_store()) {
                break;
            }
        }
        Ok(number)
    }

    fn pin(&mut self, shard: &Shard, manifest: u64) -> Result<()> {
        let pin = match Pin::take(shard, manifest) {
            Err(error) if shard.store.is_object_store() && error.kind() == ErrorKind::Io => {
                tracing::debug!(%error, "reading without a pin, as with read-only credentials");
                None
            }
            pin => pin?.map(Arc::new),
        };
        self.current = pin.map(|pin| {
            let wide = Arc::new(LogPin { manifest, pin: Some(pin.clone()) });
            self.taken.push((Arc::downgrade(&pin), Arc::downgrade(&wide)));
            wide
        });
        Ok(())
    }

    /// For a follower that has become the writer. Its own clean-up knows which files are in use, so
    /// it needs only the pins of those who read the log.
    pub fn hand_over(&mut self) -> Vec<Weak<LogPin>> {
        self.current = None;
        let (pins, wide): (Vec<_>, _) = std::mem::take(&mut self.taken).into_iter().unzip();
        pins.iter().filter_map(Weak::upgrade).for_each(|pin| pin.release());
        wide
    }
}

/// What followers keep from clean-up.
#[derive(Default)]
pub(super) struct Pinned {
    /// The oldest manifest from which somebody reads the log.
    pub log: Option<u64>,
    /// The narrow pins: each one's manifest and last file.
    files: Vec<(u64, FileId)>,
}

impl Pinned {
    pub fn add_log(&mut self, manifest: Option<u64>) {
        self.log = self.log.into_iter().chain(manifest).min();
    }

    /// Whether somebody may need a file, or with `None` a segment, that no manifest from number
    /// `since` on needs.
    pub fn keeps(&self, file: Option<FileId>, since: u64) -> bool {
        let is_within = |last: &FileId| file.is_some_and(|id| id.sequence() <= last.sequence());
        self.log.is_some_and(|pinned| pinned < since)
            || self.files.iter().any(|(pinned, last)| *pinned < since && is_within(last))
    }

    /// Whether any pin is older than manifest `number`.
    pub fn is_before(&self, number: u64) -> bool {
        self.keeps(Some(FileId::default()), number)
    }
}

impl Shard {
    /// Lets go of an idle follower's pin, and tends those in use. Says when to look again.
    pub(super) fn tend_pins(&self) -> Result<Option<Duration>> {
        let patience = if self.store.is_object_store() { IDLE_LEASE } else { REFRESH };
        let live: Vec<_> = {
            let mut follower = interrupt::lock(&self.follower)?;
            let Some(follower) = &mut *follower else { return Ok(None) };
            if follower.is_idle(self, patience) {
                follower.pins.current = None;
            }
            follower.pins.taken.retain(|(pin, _)| pin.strong_count() > 0);
            let live = |(pin, wide): &(Weak<Pin>, Weak<LogPin>)| {
                Some((pin.upgrade()?, wide.strong_count() > 0))
            };
            follower.pins.taken.iter().filter_map(live).collect()
        };
        live.iter().try_for_each(|(pin, reads_log)| pin.tend(self, *reads_log))?;
        Ok((!live.is_empty()).then_some(REFRESH / 2))
    }

    /// Deletes the manifests in `outdated`, as far as the first from which a follower reads the log.
    pub(super) fn delete_unpinned(&self, outdated: &[u64]) -> Result<Pinned> {
        let Store::Disk(folder) = &self.store else {
            let pinned = self.listed_pins()?;
            let unpinned = outdated.iter().filter(|&&number| pinned.log.is_none_or(|n| number < n));
            let paths: Vec<_> = unpinned.map(|&number| self.manifests.path(number)).collect();
            return self.store.delete_all(&paths).map(|()| pinned);
        };
        let mut locked = None;
        for &number in outdated {
            if !delete_unless_locked(folder, &self.manifests.path(number))? {
                locked = Some(number);
                break;
            }
        }
        // The listing comes second, because a narrow pin is taken before its manifest is unlocked.
        let mut pinned = self.listed_pins()?;
        pinned.add_log(locked);
        Ok(pinned)
    }

    /// The pins in `pins/`. Deletes those that have expired, or whose process has died.
    fn listed_pins(&self) -> Result<Pinned> {
        let (dir, mut pinned, mut expired) = (pin_dir(self), Pinned::default(), Vec::new());
        for name in self.store.list(&dir)? {
            let numbers: Vec<_> = name.split('-').map(|part| part.parse::<u64>().ok()).collect();
            let [Some(manifest), Some(expiry), _, ref bound @ ..] = numbers[..] else { continue };
            let path = format!("{dir}/{name}");
            match &self.store {
                Store::Disk(folder) if delete_unless_locked(folder, &path)? => {}
                Store::Object(_) if expiry as i64 <= self.store.clock().now() => expired.push(path),
                _ => match *bound {
                    [Some(epoch), Some(number)] => {
                        pinned.files.push((manifest, FileId { epoch, number }));
                    }
                    _ => pinned.add_log(Some(manifest)),
                },
            }
        }
        self.store.delete_all(&expired).map(|()| pinned)
    }
}

/// Says whether the file is gone.
fn delete_unless_locked(folder: &DiskFolder, path: &str) -> Result<bool> {
    match folder.open(path, OpenMode::Read)? {
        Some(file) if !file.try_lock(LockMode::Exclusive)? => Ok(false),
        Some(_locked) => folder.delete(path).map(|()| true),
        None => Ok(true),
    }
}
