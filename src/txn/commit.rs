//! Committing a transaction. One that has used only the home shard takes the short way here.

use super::{KeepViews, Txn};
use crate::error::Result;
use crate::shard::{Durability, Gate, HeldFor, Interrupt};

impl Txn {
    /// Claims the shards that it has written, so that a busy one fails the statement, not the commit.
    pub fn claim_written(&self) -> Result<()> {
        if self.home.has_changes() {
            self.home.shard.claim()?;
        }
        if self.members.is_empty() {
            return Ok(());
        }
        let written = self.members.iter().filter(|member| member.has_written_rows());
        self.claim_all(&written.map(|member| member.shard.clone()).collect::<Vec<_>>())
    }

    /// Commits, and gives up the turn. After an error that says `Busy`, nothing was written.
    pub fn commit(
        &mut self,
        durability: Durability,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let outcome = match self.member_snapshots.is_empty() {
            true => self.commit_at_home(durability, keep, interrupt),
            false => self.commit_across_shards(durability, keep, interrupt),
        };
        // Also after a conflict, so that a retry's snapshot has the commit that won.
        outcome.and(self.give_up_turn())
    }

    fn commit_at_home(
        &mut self,
        durability: Durability,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        if !self.home.seal(interrupt)? {
            return self.confirm_unchanged();
        }
        let gate = self.take_home_gate()?;
        self.home.check_conflicts(self.gate.insert(gate), interrupt)?;
        self.renew_views(keep, interrupt)?;
        self.log_home_commit(durability)
    }

    /// Logs the home shard's changes under its gate, if the transaction holds that.
    pub(super) fn log_home_commit(&mut self, durability: Durability) -> Result<()> {
        let Some(gate) = &mut self.gate else { return Ok(()) };
        gate.commit(self.home.changes(), durability)
    }

    /// Moves the home shard's gate out of the transaction, or waits for it if it is not held.
    pub(super) fn take_home_gate(&mut self) -> Result<Gate> {
        self.gate.take().map_or_else(
            || self.home.shard.admit().and_then(|()| self.home.shard.gate(HeldFor::Statement)),
            Ok,
        )
    }

    /// For a write that found nothing to change: fails if another writer has taken over, since the
    /// rows that it read may then be stale. A write that does commit learns that from the log.
    pub(super) fn confirm_unchanged(&self) -> Result<()> {
        let is_unproven =
            self.meant_to_write && self.home.snapshot.is_writers_own && !self.has_turn();
        if is_unproven { self.home.shard.confirm_tenure() } else { Ok(()) }
    }
}
