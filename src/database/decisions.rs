//! Deleting the decisions that no shard needs any more.
//!
//! A *decision* is the file that says whether a commit over several shards took place. A shard has
//! *passed* that commit once it has a later durable record.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use super::DatabaseHandle;
use crate::error::Result;
use crate::proto::{Decision, Participant, Prepared};
use crate::shard::folder::{DECISION_DIR, read_decision};
use crate::store::is_temporary;

/// A handle deletes its old decisions each time it has this many more.
const DECISIONS_PER_SWEEP: usize = 256;

impl DatabaseHandle {
    /// Must come before this handle prepares a commit.
    pub fn expect_decisions(&self) -> Result<()> {
        if !self.has_decision_dir.load(Ordering::SeqCst) {
            self.store().create_dir(DECISION_DIR)?;
            self.has_decision_dir.store(true, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Notes that this handle has committed `prepared`.
    pub fn note_decision(&self, prepared: Prepared) {
        let mut own = self.decisions.lock();
        own.push(prepared);
        if own.len().is_multiple_of(DECISIONS_PER_SWEEP) {
            let passed = own.extract_if(.., |own| self.have_passed(&own.participants, &|_| false));
            let paths: Vec<_> = passed.map(|own| own.path()).collect();
            drop(own);
            if let Err(error) = self.store().delete_all(&paths) {
                tracing::warn!(%error, "old decisions stay until the next clean-up");
            }
        }
    }

    /// Whether each shard that a commit wrote is known to have a later record, or `is_gone`.
    fn have_passed(
        &self,
        participants: &[Participant],
        is_gone: &dyn Fn(&Participant) -> bool,
    ) -> bool {
        participants.iter().filter(|part| !part.is_read).all(|part| {
            let shard = self.members.lock().get(&part.id()).cloned();
            let shard = shard.or_else(|| (part.id() == self.home.id()).then(|| self.home.clone()));
            shard.map_or_else(|| is_gone(part), |shard| shard.durable_version().0 > part.version)
        })
    }

    /// Deletes each decision, of any process, that the shards which this handle knows have passed.
    pub fn delete_old_decisions(&self) -> Result<()> {
        let mut names = self.store().list(DECISION_DIR)?;
        names.retain(|name| !is_temporary(name));
        if names.is_empty() {
            return Ok(());
        }
        let own = std::mem::take(&mut *self.decisions.lock());
        let own: BTreeMap<_, _> =
            own.into_iter().map(|own| (own.path(), own.participants)).collect();
        // A shard is recorded before it prepares, so one that is not has been deleted since.
        let recorded = self.recorded_members()?;
        let is_gone = |part: &Participant| recorded.iter().all(|(_, id)| *id != part.id());
        let doomed = self.store().for_each(&names, |name| {
            let path = format!("{DECISION_DIR}/{name}");
            let participants = match own.get(&path) {
                Some(participants) => participants.clone(),
                None => match read_decision(self.store(), &path)? {
                    // On an object store its coordinator may only be paused, and must find it there.
                    Some(Decision { is_committed, participants, .. })
                        if is_committed || !self.store().is_object_store() =>
                    {
                        participants
                    }
                    _ => return Ok(None),
                },
            };
            Ok(self.have_passed(&participants, &is_gone).then_some(path))
        })?;
        self.store().delete_all(&doomed.into_iter().flatten().collect::<Vec<_>>())
    }
}
