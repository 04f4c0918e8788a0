//! Deleting what nothing needs any more.
//!
//! In this process, whatever needs a file holds it: the newest manifest, the current state, a
//! snapshot, a job that is writing it. Followers are in other processes, so a file that nothing
//! holds is first noted as an *orphan* of the newest manifest, and is deleted once no follower pins
//! an older one. Log segments before the replay position, and before history, go the same way.
//!
//! `VACUUM` also erases what cannot be deleted: the replayed part of the segment that is being written,
//! and the manifests that stay to keep their slots taken.

use std::collections::{HashMap, HashSet};

use super::Shard;
use super::claim::Writer;
use super::publish::Chain;
use super::tenure::LONG_PAUSE;
use crate::error::Result;
use crate::interrupt;
use crate::store::is_temporary;
use crate::table::Files;

/// Paths, each with the number of a manifest from which on nobody needs it.
#[derive(Default)]
pub(super) struct Orphans(HashMap<String, u64>);

impl Shard {
    /// Says whether anything had to be left for later.
    pub(super) fn clean_up(&self, writer: &Writer) -> Result<bool> {
        let mut chain = interrupt::lock(&writer.chain)?;
        // A draft's snapshot may need files that nothing holds.
        if chain.has_draft() {
            return Ok(true);
        }
        self.confirm_tenure_after(writer, LONG_PAUSE)?;
        self.hold_images(&mut chain)?;
        let in_images: HashSet<_> = chain.images.values().flatten().map(|hold| hold.id).collect();
        let newest = chain.newest.clone();
        let (mut unneeded, mut left) = (Vec::new(), false);

        // The listing comes first: a file is held from before it exists.
        for name in self.store.list(&self.files.dir)? {
            // Files of a later epoch belong to a writer that has taken over.
            let Some(id) = Files::id_in_name(&name).filter(|id| id.epoch <= writer.claim.epoch.0)
            else {
                continue;
            };
            match self.files.is_held(id) {
                true => left |= !chain.named.contains_key(&id) && !in_images.contains(&id),
                false => unneeded.push((format!("{}/{name}", self.files.dir), Some(id))),
            }
        }
        let replay = newest.log_start().segment;
        let replayed = self.segments.numbers()?.into_iter().take_while(|&segment| segment < replay);
        unneeded.extend(
            replayed
                .filter(|s| !newest.permanent_segments.contains(s))
                .map(|s| (self.segments.path(s), None)),
        );
        // A commit whose outcome is unknown has let go of files that the log may name.
        writer.log.check()?;

        chain.pins.retain(|pin| pin.strong_count() > 0);
        let own_pin = chain.pins.iter().filter_map(|pin| Some(pin.upgrade()?.manifest)).min();
        let mut outdated = self.manifests.numbers()?;
        outdated.retain(|number| {
            *number < own_pin.unwrap_or(newest.number)
                && !newest.permanent_manifests.contains(number)
        });
        let mut pinned = self.delete_unpinned(&outdated)?;
        pinned.add_log(own_pin);

        let (number, known) = (newest.number, std::mem::take(&mut chain.orphans.0));
        let mut doomed = Vec::new();
        for (path, id) in unneeded {
            let since = known.get(&path).copied().unwrap_or(number);
            if pinned.keeps(id, since) {
                chain.orphans.0.insert(path, since);
            } else {
                doomed.push(path);
            }
        }
        self.store.delete_all(&doomed)?;
        if chain.erases && !pinned.keeps(None, number) {
            self.erase_leftovers(writer, &mut chain)?;
        }
        Ok(left || pinned.is_before(number))
    }

    fn erase_leftovers(&self, writer: &Writer, chain: &mut Chain) -> Result<()> {
        let newest = &chain.newest;
        // A failed sync of the segment may have lost commits that were waiting for theirs.
        self.segments.erase_before(newest.log_start()).or_else(|error| writer.log.fail(error))?;
        let mut superseded = newest.permanent_manifests.clone();
        superseded.retain(|&number| number < newest.number);
        self.manifests.blank(&superseded)?;
        chain.erases = false;
        Ok(())
    }

    /// Deletes the half-made manifests and segments of writers that died. Only while no other is made.
    pub(super) fn delete_temporaries(&self) -> Result<()> {
        for dir in [&self.manifests.dir, &self.segments.dir] {
            let names = self.store.list(dir)?;
            names
                .iter()
                .filter(|name| is_temporary(name))
                .try_for_each(|name| self.store.delete(&format!("{dir}/{name}")))?;
        }
        Ok(())
    }
}
