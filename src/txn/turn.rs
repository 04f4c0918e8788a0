//! Taking the turn in the middle of a transaction, and giving it up.

use std::sync::Arc;

use super::member_snapshots::{MemberSnapshots, Purpose};
use super::{Isolation, KeepViews, ReadSet, Txn};
use crate::error::{ErrorKind, Result};
use crate::shard::{Gate, Interrupt};

impl Txn {
    pub fn has_turn(&self) -> bool {
        self.gate.is_some()
    }

    /// Holds the turn from now on, and keeps its snapshot.
    pub fn hold(&mut self, gate: Gate) {
        self.gate = Some(gate);
    }

    /// Moves its work on top of every commit before `gate`, and holds that from now on. If the work
    /// might have come out differently there, it is thrown away instead. Says whether it was kept.
    pub fn move_behind(
        &mut self,
        gate: Gate,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<bool> {
        let head = gate.snapshot();
        let is_valid = Arc::ptr_eq(&head.state.catalog, &self.home.snapshot.state.catalog)
            && match self.home.check_conflicts(&gate, interrupt) {
                Err(error) if error.kind() == ErrorKind::Conflict => false,
                checked => checked.map(|()| true)?,
            };
        if is_valid {
            self.hold(gate);
            self.renew_views(keep, interrupt)?;
            self.home.move_to(head);
            self.forget_members();
        } else {
            *self =
                Self::exclusive(&self.member_snapshots.database, gate, Isolation::ReadCommitted);
        }
        Ok(is_valid)
    }

    /// Makes the next read take new snapshots of the members, which agree with the home shard's.
    fn forget_members(&mut self) {
        if self.members.is_empty() && !self.member_snapshots.is_empty() {
            let new = MemberSnapshots::new(&self.member_snapshots.database, Purpose::Writing);
            self.member_snapshots = Arc::new(new);
        }
    }

    /// Runs a statement with `FOR UPDATE`, under the turn. It fails with a conflict if the rows that it
    /// read have changed since the snapshot.
    pub fn lock_rows<T>(
        &mut self,
        interrupt: Interrupt<'_>,
        statement: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let locked = Arc::new(ReadSet::default());
        let earlier = self.home.reads.replace(locked.clone());
        let outcome = statement(self);
        if let Some(reads) = &earlier {
            reads.note_all(&locked);
        }
        self.home.reads = earlier;
        let output = outcome?;
        locked.try_for_each(|reads| {
            let table = self.catalog().table_stored_in(reads.storage);
            table.map_or(Ok(()), |table| table.require_unsharded("FOR UPDATE"))
        })?;
        if let Some(gate) = &self.gate {
            self.home.check_rows(self.home.reads.as_ref().unwrap_or(&locked), gate, interrupt)?;
        }
        Ok(output)
    }

    /// Lets the next writer in, if it has the turn, and waits until all that it saw is durable.
    pub fn give_up_turn(&mut self) -> Result<()> {
        let members = std::mem::take(&mut self.member_gates).open();
        let Some(gate) = self.gate.take() else { return members };
        let has_committed = gate.has_committed();
        members.and(gate.open())?;
        // Without a commit, nothing has shown that the state it ran on was still the newest.
        if has_committed { Ok(()) } else { self.home.shard.confirm_tenure() }
    }
}
