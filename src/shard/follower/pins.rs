//! The pins that one follower has taken.

use std::sync::{Arc, Weak};

use crate::error::{ErrorKind, Result};
use crate::shard::folder::{LogPin, Pin, PinUse, ShardFolder};

/// A follower's pins: the one for its next statement, and those that snapshots still hold.
#[derive(Default)]
pub(crate) struct Pins {
    current: Option<Arc<LogPin>>,
    taken: Vec<(Weak<Pin>, Weak<LogPin>)>,
}

impl Pins {
    pub fn current(&self) -> Option<Arc<LogPin>> {
        self.current.clone()
    }

    /// Gives the number of the newest manifest, having pinned it or an older one if it can.
    pub fn pin_newest(&mut self, folder: &ShardFolder) -> Result<u64> {
        let mut number = folder.manifests.newest_number()?;
        while self.current.as_ref().is_none_or(|pin| pin.manifest != number) {
            self.pin(folder, number)?;
            // Clean-up may have run before the pin was taken, but it cannot have touched the
            // manifest that is the newest afterwards.
            let pinned = std::mem::replace(&mut number, folder.manifests.newest_number()?);
            // A lease covers later manifests too. A lock does only if its file was not deleted.
            if number == pinned || (pinned > 0 && folder.store.is_object_store()) {
                break;
            }
        }
        Ok(number)
    }

    fn pin(&mut self, folder: &ShardFolder, manifest: u64) -> Result<()> {
        let pin = match Pin::take(folder, manifest) {
            Err(error) if folder.store.is_object_store() && error.kind() == ErrorKind::Io => {
                tracing::debug!(%error, "reading without a pin, as with read-only credentials");
                None
            }
            pin => pin?.map(Arc::new),
        };
        self.current = pin.map(|pin| {
            let wide = LogPin::new(pin.clone());
            self.taken.push((Arc::downgrade(&pin), Arc::downgrade(&wide)));
            wide
        });
        Ok(())
    }

    pub fn drop_current(&mut self) {
        self.current = None;
    }

    /// The pins that somebody still holds, each with what for.
    pub fn in_use(&mut self) -> Vec<(Arc<Pin>, PinUse)> {
        self.taken.retain(|(pin, _)| pin.strong_count() > 0);
        let with_usage = |(pin, wide): &(Weak<Pin>, Weak<LogPin>)| {
            let pin = pin.upgrade()?;
            Some((pin, if wide.strong_count() > 0 { PinUse::LogAndFiles } else { PinUse::Files }))
        };
        self.taken.iter().filter_map(with_usage).collect()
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
