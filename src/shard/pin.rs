//! How a follower keeps the writer's clean-up away from what it reads.
//!
//! It pins a manifest, and clean-up then spares all that was needed at that manifest or since. On a
//! disk the pin is a shared lock on the manifest, which ends with the process. On an object store
//! it is a lease: an object named `<manifest>-<expiry>-<uuid>`, renewed while it is in use.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::Shard;
use super::follow::REFRESH;
use crate::Result;
use crate::store::{LockMode, OpenFile, OpenMode, Store};

const LEASE_MICROS: i64 = 120_000_000;
/// A lease costs two requests, so it is kept through pauses between statements.
const IDLE_LEASE: Duration = Duration::from_secs(10);

pub(super) struct Pin {
    pub manifest: u64,
    held: Held,
}

enum Held {
    /// By the writer's own readers of the log. Its chain knows them.
    Own,
    Lock {
        _file: OpenFile,
    },
    Lease {
        store: Store,
        dir: String,
        current: Mutex<(String, i64)>,
    },
}

fn lease_dir(shard: &Shard) -> String {
    format!("{}/pins", shard.dir)
}

fn put_lease(store: &Store, dir: &str, manifest: u64) -> Result<(String, i64)> {
    let expiry = store.clock().now() + LEASE_MICROS;
    let path = format!("{dir}/{manifest}-{expiry}-{}", uuid::Uuid::new_v4().simple());
    store.put(&path, "pin".into()).map(|()| (path, expiry))
}

impl Pin {
    pub fn own(manifest: u64) -> Arc<Self> {
        Arc::new(Self { manifest, held: Held::Own })
    }

    /// `None` if the manifest is being cleaned up, or there is none yet.
    fn take(shard: &Shard, manifest: u64) -> Result<Option<Self>> {
        let held = match &shard.store {
            Store::Disk(folder) => {
                match folder.open(&shard.manifests.path(manifest), OpenMode::Read)? {
                    Some(file) if file.try_lock(LockMode::Shared)? => Held::Lock { _file: file },
                    _ => return Ok(None),
                }
            }
            Store::Object(_) if manifest == 0 => return Ok(None),
            store => {
                let dir = lease_dir(shard);
                Held::Lease {
                    current: Mutex::new(put_lease(store, &dir, manifest)?),
                    store: store.clone(),
                    dir,
                }
            }
        };
        Ok(Some(Self { manifest, held }))
    }

    fn renew(&self) -> Result<()> {
        let Held::Lease { store, dir, current } = &self.held else { return Ok(()) };
        let mut current = current.lock();
        if current.1 - store.clock().now() > LEASE_MICROS / 4 * 3 {
            return Ok(());
        }
        // The old lease is left to expire: a listing under way could miss both.
        *current = put_lease(store, dir, self.manifest)?;
        Ok(())
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Held::Lease { store, current, .. } = &mut self.held
            && let Err(error) = store.delete(&current.get_mut().0)
        {
            tracing::warn!(%error, "a lease stays until it expires");
        }
    }
}

/// A follower's pins: the one for its next statement, and those that snapshots still hold.
#[derive(Default)]
pub(super) struct Pins {
    current: Option<Arc<Pin>>,
    taken: Vec<Weak<Pin>>,
}

impl Pins {
    pub fn current(&self) -> Option<Arc<Pin>> {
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
            if number == pinned || (pinned > 0 && matches!(shard.store, Store::Object(_))) {
                break;
            }
        }
        Ok(number)
    }

    fn pin(&mut self, shard: &Shard, manifest: u64) -> Result<()> {
        self.current = match (Pin::take(shard, manifest), &shard.store) {
            (Err(error), Store::Object(_)) => {
                tracing::debug!(%error, "reading without a pin, as with read-only credentials");
                None
            }
            (pin, _) => pin?.map(Arc::new),
        };
        self.taken.extend(self.current.as_ref().map(Arc::downgrade));
        Ok(())
    }
}

impl Shard {
    /// Lets go of an idle follower's pin and renews leases. Says when to look again.
    pub(super) fn tend_pins(&self) -> Result<Option<Duration>> {
        let patience = if matches!(self.store, Store::Disk(_)) { REFRESH } else { IDLE_LEASE };
        let live: Vec<_> = {
            let mut follower = self.follower.lock();
            let Some(follower) = &mut *follower else { return Ok(None) };
            if follower.is_idle(self, patience) {
                follower.pins.current = None;
            }
            follower.pins.taken.retain(|pin| pin.strong_count() > 0);
            follower.pins.taken.iter().filter_map(Weak::upgrade).collect()
        };
        live.iter().try_for_each(|pin| pin.renew())?;
        Ok((!live.is_empty()).then_some(REFRESH / 2))
    }

    /// Deletes the manifests in `outdated`, oldest first, as far as the first that a follower has
    /// pinned. Gives the number of the oldest pinned one.
    pub(super) fn delete_unpinned(&self, outdated: &[u64]) -> Result<Option<u64>> {
        let Store::Disk(folder) = &self.store else {
            let oldest = self.oldest_lease()?;
            let mut unpinned =
                outdated.iter().filter(|&&number| oldest.is_none_or(|pinned| number < pinned));
            return unpinned
                .try_for_each(|&number| self.store.delete(&self.manifests.path(number)))
                .map(|()| oldest);
        };
        for &number in outdated {
            let path = self.manifests.path(number);
            if let Some(file) = folder.open(&path, OpenMode::Read)? {
                if !file.try_lock(LockMode::Exclusive)? {
                    return Ok(Some(number));
                }
                folder.delete(&path)?;
            }
        }
        Ok(None)
    }

    fn oldest_lease(&self) -> Result<Option<u64>> {
        let (dir, mut pinned) = (lease_dir(self), Vec::new());
        for name in self.store.list(&dir)? {
            let mut numbers = name.split('-').map(str::parse::<u64>);
            let (Some(Ok(manifest)), Some(Ok(expiry))) = (numbers.next(), numbers.next()) else {
                continue;
            };
            if expiry as i64 > self.store.clock().now() {
                pinned.push(manifest);
            } else {
                self.store.delete(&format!("{dir}/{name}"))?;
            }
        }
        Ok(pinned.into_iter().min())
    }
}
