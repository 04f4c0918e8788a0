//! Committing a transaction that has written at most one shard.

use super::Txn;
use super::shard_txn::ShardTxn;
use crate::error::Result;
use crate::shard::{Durability, Gate, Interrupt};

impl Txn {
    /// Claims the shards that it has written, so that a busy one fails the statement, not the commit.
    pub fn claim_written(&self) -> Result<()> {
        if self.home.has_changes() {
            self.home.claim()?;
        }
        let written = || self.members.iter().filter(|member| member.has_written_rows());
        self.require_room(written().map(|member| &member.shard))?;
        written().try_for_each(ShardTxn::claim)
    }

    pub fn commit(mut self, durability: Durability, interrupt: Interrupt<'_>) -> Result<()> {
        self.require_one_shard()?;
        let mut member = self.take_written_members()?.pop();
        if member.is_some() {
            // No member is left out this time, so the one that is written is confirmed as well.
            self.member_snapshots.confirm_unwritten(&[])?;
        }
        let meant_to_write = self.meant_to_write || member.is_some();
        let txn = member.as_mut().unwrap_or(&mut self.home);
        if txn.seal(interrupt)? {
            return txn.commit(durability, interrupt);
        }
        // No commit will show whether the rows that it left alone were still the newest.
        let is_unproven = meant_to_write && txn.snapshot.is_writers_own;
        if is_unproven { txn.shard.confirm_tenure() } else { Ok(()) }
    }

    /// Commits a transaction that has held the home shard's `gate` since it began.
    pub fn commit_exclusive(
        mut self,
        gate: &mut Gate<'_>,
        durability: Durability,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        if let Some(member) = self.members.first() {
            let mut tables = member.catalog().tables();
            return tables.try_for_each(|table| Err(table.changed_elsewhere()));
        }
        self.member_snapshots.confirm_unwritten(&[])?;
        if self.home.seal(interrupt)? {
            gate.commit(self.home.changes(), durability)
        } else {
            Ok(())
        }
    }

    /// The members' transactions that have rows to commit, in the order in which gates are taken.
    pub(super) fn take_written_members(&mut self) -> Result<Vec<ShardTxn>> {
        let mut members = std::mem::take(&mut self.members);
        members.retain(|member| member.has_written_rows());
        members.sort_by_key(|member| member.shard.id());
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
        Ok(members)
    }
}
