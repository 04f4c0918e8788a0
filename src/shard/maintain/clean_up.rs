//! Deleting what nothing needs any more.
//!
//! In this process, whatever needs a file holds it: the newest manifest, the current state, a
//! snapshot, a job that is writing it. Followers are in other processes, so a file that nothing
//! holds is first noted as an *orphan* of the newest manifest, and is deleted once no follower pins
//! an older one. Log segments before the replay position, and before history, go the same way.
//! Other writers on a disk pin a manifest likewise, and list what else they hold.
//!
//! `VACUUM` also erases what cannot be deleted: the replayed part of the segment that is being
//! written, and the manifests that stay to keep their slots taken.

use std::collections::HashSet;
use std::collections::hash_map::Entry;

use super::Maintenance;
use super::pinned::delete_unpinned;
use crate::error::Result;
use crate::interrupt;
use crate::proto::WriterPin;
use crate::shard::writer::{LONG_PAUSE, ManifestChain};
use crate::table::Files;

impl Maintenance<'_> {
    /// Deletes what nothing needs. Says whether anything had to be left for later.
    pub fn clean_up(&self) -> Result<bool> {
        let mut chain = interrupt::lock(&self.writer.chain)?;
        // A named snapshot in a draft manifest may need files that nothing holds.
        if chain.has_draft() {
            return Ok(true);
        }
        self.writer.confirm_tenure_after(LONG_PAUSE)?;
        // The listing comes first: a file is held from before it exists. Catching up comes last: by
        // then, what another writer no longer pins is either in the log or of no use.
        let names = self.folder.store.list(&self.folder.files.dir)?;
        let mut writers = self.other_writers()?;
        self.writer.catch_up_fully(&mut chain)?;
        // One that has joined meanwhile may be at an earlier manifest than this writer has reached.
        writers.extend(self.other_writers()?);
        self.writer.move_pin(&chain)?;
        // Nothing may hold the files that a prepared record names.
        if interrupt::lock(&self.writer.head)?.undecided.is_some() {
            return Ok(true);
        }
        self.hold_images(&mut chain)?;
        let in_images: HashSet<_> = chain.images.values().flatten().map(|hold| hold.id).collect();
        let newest = chain.newest.clone();
        let (mut unneeded, mut left) = (Vec::new(), false);
        for name in names {
            // Files of a later epoch belong to a writer that has taken over.
            let Some(id) =
                Files::id_in_name(&name).filter(|id| id.epoch <= self.writer.claim.epoch.0)
            else {
                continue;
            };
            match self.folder.files.is_held(id) {
                true => left |= !chain.named.contains_key(&id) && !in_images.contains(&id),
                false => unneeded.push((format!("{}/{name}", self.folder.files.dir), Some(id))),
            }
        }
        let replay = newest.log_start().segment;
        let replayed =
            self.folder.segments.numbers()?.into_iter().take_while(|&segment| segment < replay);
        unneeded.extend(
            replayed
                .filter(|s| !newest.permanent_segments.contains(s))
                .map(|s| (self.folder.segments.path(s), None)),
        );
        // A commit whose outcome is unknown has let go of files that the log may name.
        self.writer.log.check()?;

        chain.pins.retain(|pin| pin.strong_count() > 0);
        let own_pin = chain.oldest_pin();
        // A writer must never find the slot after its newest manifest free again.
        let oldest = writers.iter().map(|pin| pin.manifest).chain(own_pin).min();
        let mut outdated = self.folder.manifests.numbers()?;
        outdated.retain(|number| {
            *number < oldest.unwrap_or(newest.number).min(newest.number)
                && !newest.permanent_manifests.contains(number)
        });
        let mut pinned = delete_unpinned(self.folder, &outdated)?;
        pinned.add_log(own_pin);
        // A follower that becomes a writer takes the new pin before it lets go of the old.
        for pin in writers.into_iter().chain(self.other_writers()?) {
            pinned.add_writer(self.writer.claim.epoch, pin);
        }

        let (number, known) = (newest.number, std::mem::take(&mut chain.orphans));
        let mut deletable = Vec::new();
        for (path, id) in unneeded {
            let since = known.get(&path).copied().unwrap_or(number);
            if id.is_some_and(|id| pinned.is_held(id)) {
                // It is no orphan yet: a later manifest may name it, and readers then need it.
                left = true;
            } else if pinned.keeps(id, since) {
                chain.orphans.insert(path, since);
            } else {
                deletable.push(path);
            }
        }
        self.folder.store.delete_all(&deletable)?;
        if chain.erases && !pinned.keeps(None, number) {
            self.erase_leftovers(&mut chain)?;
        }
        Ok(left || pinned.is_before(number) || !chain.orphans.is_empty())
    }

    /// The pins of the other processes that write the shard.
    pub(super) fn other_writers(&self) -> Result<Vec<WriterPin>> {
        let sharing = &self.writer.sharing;
        sharing
            .peers
            .as_ref()
            .filter(|_| sharing.has_had_peers())
            .map_or(Ok(Vec::new()), |peers| peers.pins())
    }

    fn erase_leftovers(&self, chain: &mut ManifestChain) -> Result<()> {
        let newest = &chain.newest;
        // A failed sync of the segment may have lost commits that were waiting for theirs.
        self.folder
            .segments
            .erase_before(newest.log_start())
            .or_else(|error| self.writer.log.fail(error))?;
        let mut superseded = newest.permanent_manifests.clone();
        superseded.retain(|&number| number < newest.number);
        self.folder.manifests.blank(&superseded)?;
        chain.erases = false;
        Ok(())
    }

    /// Holds the files of the newest manifest's images, and lets go of those of others.
    fn hold_images(&self, chain: &mut ManifestChain) -> Result<()> {
        let ManifestChain { newest, named, images, .. } = chain;
        images.retain(|id, _| named.contains_key(id));
        for image in newest.images() {
            if let Entry::Vacant(slot) = images.entry(image.file.unwrap_or_default()) {
                let stuck = "no file can be removed until this image goes, with its snapshot or with history";
                let named =
                    self.folder.read_image(image).map_err(|error| error.context(stuck))?.files();
                slot.insert(named.into_iter().map(|(id, _)| self.folder.files.hold(id)).collect());
            }
        }
        Ok(())
    }
}
