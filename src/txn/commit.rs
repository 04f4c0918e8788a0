//! Committing a transaction that has written at most one shard.

use super::shard_txn::ShardTxn;
use super::{KeepViews, Txn};
use crate::error::Result;
use crate::shard::{Durability, HeldFor, Interrupt};

impl Txn {
    /// Claims the shards that it has written, so that a busy one fails the statement, not the commit.
    pub fn claim_written(&self) -> Result<()> {
        if self.home.has_changes() {
            self.home.shard.claim()?;
        }
        let written = || self.members.iter().filter(|member| member.has_written_rows());
        self.require_room(written().map(|member| &member.shard))?;
        written().try_for_each(|member| member.shard.claim())
    }

    /// Commits, and gives up the turn. After an error that says `Busy`, nothing was written.
    pub fn commit(
        &mut self,
        durability: Durability,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let outcome = self.log_commit(durability, keep, interrupt);
        // Also after a conflict, so that a retry's snapshot has the commit that won.
        outcome.and(self.give_up_turn())
    }

    fn log_commit(
        &mut self,
        durability: Durability,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.require_one_shard()?;
        self.check_written_members()?;
        if let Some(member) = self.members.iter_mut().find(|member| member.has_written_rows()) {
            // No member is left out this time, so the one that is written is confirmed as well.
            self.member_snapshots.confirm_unwritten(&[])?;
            if !member.seal(interrupt)? {
                return Ok(());
            }
            member.shard.admit()?;
            let mut gate = member.shard.gate(HeldFor::Statement)?;
            let checked = member.check_conflicts(&gate, interrupt);
            return checked
                .and_then(|()| gate.commit(member.changes(), durability))
                .and(gate.open());
        }
        if !self.home.seal(interrupt)? {
            // No commit will show whether the rows that it left alone were still the newest.
            let is_unproven =
                self.meant_to_write && self.home.snapshot.is_writers_own && !self.has_turn();
            return if is_unproven { self.home.shard.confirm_tenure() } else { Ok(()) };
        }
        let gate = match &mut self.gate {
            Some(gate) => gate,
            none => {
                self.home.shard.admit()?;
                none.insert(self.home.shard.gate(HeldFor::Statement)?)
            }
        };
        self.home.check_conflicts(gate, interrupt)?;
        self.renew_views(keep, interrupt)?;
        self.gate.iter_mut().try_for_each(|gate| gate.commit(self.home.changes(), durability))
    }

    /// The members' transactions that have rows to commit, in the order in which gates are taken.
    pub(super) fn take_written_members(&mut self) -> Result<Vec<ShardTxn>> {
        self.check_written_members()?;
        let mut members = std::mem::take(&mut self.members);
        members.retain(|member| member.has_written_rows());
        members.sort_by_key(|member| member.shard.id());
        Ok(members)
    }

    /// Fails if a table has changed since rows were written for it in a member.
    fn check_written_members(&self) -> Result<()> {
        let members: Vec<_> =
            self.members.iter().filter(|member| member.has_written_rows()).collect();
        if self.meant_to_write || self.spans_shards {
            self.member_snapshots.confirm_unwritten(&members)?;
        }
        if !members.is_empty() {
            // Another process may have changed the table since the transaction began. A lone
            // statement has asked as it began, and asks again only if that was a while ago.
            if !self.spans_shards {
                self.home.shard.look_for_commits()?;
            }
            self.home.shard.snapshot()?;
        }
        for table in members.iter().flat_map(|member| member.catalog().tables()) {
            let catalog = self.home.shard.last_catalog();
            if !catalog.table_by_id(table.id).is_ok_and(|now| now.takes_rows_of(table)) {
                return Err(table.changed_elsewhere());
            }
        }
        Ok(())
    }
}
