//! One shard's part in a commit over several. `shard/folder/decision.rs` describes the protocol.
//!
//! Between its prepared record and the decision, the shard's state is as it was before the commit.
//! The coordinator holds the gate meanwhile, so whoever else gets the gate and finds such a record
//! knows that its coordinator has died, given up, or been replaced.

use std::sync::atomic::Ordering;

use prost::Message;

use super::Writer;
use super::commit::{Gate, Unsynced};
use super::head::Head;
use super::tenure::LONG_PAUSE;
use crate::catalog::Version;
use crate::catalog::features::ATOMIC_COMMITS;
use crate::error::Result;
use crate::interrupt;
use crate::proto::{Commit, Prepared};
use crate::shard::background::Job;
use crate::shard::folder::Undecided;
use crate::shard::state::Changes;

impl Gate {
    /// Logs `changes` as this shard's part of the commit `prepared`, and makes that durable.
    /// [`conclude`](Self::conclude) must follow, whether or not this succeeds.
    pub fn prepare(&self, mut changes: Changes, prepared: &Prepared) -> Result<()> {
        let writer = Writer::new(&self.pending.shard, &self.pending.writer);
        writer.confirm_tenure_after(LONG_PAUSE)?;
        let mut head = writer.settled_head()?;
        writer.shard.check_open()?;
        let mut commit = writer.record_of(&head, &writer.shard.state(), &mut changes)?;
        commit.requires.push(ATOMIC_COMMITS.into());
        commit.prepared = Some(prepared.clone());
        let (version, began) = (Version(commit.version), writer.folder.store.clock().instant());
        writer.sharing.must_sync_through.raise(version.0);
        let at = writer.log.append(version, &commit.encode_to_vec())?;
        writer.is_coordinating.store(true, Ordering::SeqCst);
        writer.set_undecided(&mut head, Some(Undecided::new(at, commit)));
        drop(head);
        writer.log.sync(version).map(|()| writer.tenure.note_confirmed(began))
    }

    /// Tells the shard whether the commit has happened, or with `None` that this is unknown.
    pub fn conclude(&mut self, has_committed: Option<bool>) -> Result<()> {
        let Unsynced { shard, writer, version, must_sync_through, has_committed: has_own, .. } =
            &mut self.pending;
        let writer = Writer::new(shard, writer);
        let mut head = writer.head.lock();
        writer.is_coordinating.store(false, Ordering::SeqCst);
        let held = has_committed.and_then(|_| head.undecided.clone());
        let Some(held) = held else { return Ok(()) };
        if has_committed == Some(false) {
            writer.abort(&mut head)?;
            // Until the abort is stored, those who look at the shard take it for busy.
            (*version, *must_sync_through) = (Some(head.version), head.version);
            return Ok(());
        }
        writer.set_undecided(&mut head, None);
        writer.apply_commit(&mut head, held.at, held.into_commit())?;
        writer.make_visible(head.version);
        (*version, *must_sync_through, *has_own) = (Some(head.version), head.version, true);
        Ok(())
    }
}

impl Writer<'_> {
    /// Replaces the head's undecided record, and gives the previous one.
    pub(super) fn set_undecided(
        &self,
        head: &mut Head,
        record: Option<Undecided>,
    ) -> Option<Undecided> {
        self.shard.has_undecided.store(record.is_some(), Ordering::SeqCst);
        std::mem::replace(&mut head.undecided, record)
    }

    /// Applies another's prepared record, if there is one and it has committed. Says whether it did.
    pub(super) fn apply_if_committed(&self, head: &mut Head) -> Result<bool> {
        let is_own = self.is_coordinating.load(Ordering::SeqCst);
        let Some(held) = head.undecided.clone().filter(|_| !is_own) else { return Ok(false) };
        if !held.has_committed(&self.folder.store)? {
            return Ok(false);
        }
        self.set_undecided(head, None);
        self.apply_commit(head, held.at, held.into_commit())?;
        // Every prepared record of a commit is durable before its decision.
        self.make_visible(head.version);
        Ok(true)
    }

    /// Shows every commit over several shards that has happened, even if its coordinator has not
    /// come to telling this shard.
    pub fn see_decided_commits(&self) -> Result<()> {
        let mut head = interrupt::lock(&self.head)?;
        if self.sharing.has_had_peers() {
            let end = self.log.shared_end();
            self.read_log(&mut head, |_| self.log.end() >= end)?;
        }
        self.apply_if_committed(&mut head).map(drop)
    }

    /// For the holder of the turn, whose log ends with a prepared record.
    pub(super) fn decide_abandoned(&self, head: &mut Head) -> Result<()> {
        let prepared = head.undecided.as_ref().and_then(|held| held.commit.prepared.clone());
        let Some(prepared) = prepared else { return Ok(()) };
        if !self.apply_if_committed(head)? {
            // A writer that was replaced may lack a decision only because it has been deleted.
            self.confirm_tenure()?;
            if !(prepared.decide(&self.folder.store, false)? && self.apply_if_committed(head)?) {
                return self.abort(head);
            }
        }
        Ok(())
    }

    /// Logs that the prepared record does not count. Until that is durable, nothing says otherwise.
    fn abort(&self, head: &mut Head) -> Result<()> {
        let Some(held) = head.undecided.clone() else { return Ok(()) };
        let abort = Commit {
            version: held.commit.version + 1,
            epoch: self.claim.epoch.0,
            time: held.commit.time,
            requires: vec![ATOMIC_COMMITS.into()],
            aborts_previous: true,
            ..Commit::default()
        };
        let at = self.log.append(Version(abort.version), &abort.encode_to_vec())?;
        self.set_undecided(head, None);
        self.apply_commit(head, held.at, held.into_commit().aborted())?;
        self.apply_commit(head, at, abort)?;
        self.shard.wake(Job::Sync);
        Ok(())
    }
}
