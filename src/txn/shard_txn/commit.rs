//! Committing in one shard: first the work that needs no gate, then the check for conflicts and the
//! log's record under it.

use std::sync::Arc;

use super::ShardTxn;
use super::conflicts::{OTHER_PROCESS, conflict};
use super::uncommitted::Uncommitted;
use crate::catalog::ForeignKey;
use crate::error::Result;
use crate::shard::{Changes, Durability, Interrupt};

impl ShardTxn {
    /// Makes this handle the shard's writer. A lone statement that is bound to conflict, because
    /// another process wrote before that, starts again at once.
    pub fn claim(&self) -> Result<()> {
        self.shard.claim()?;
        match self.is_lone && self.shard.claimed_at() > Some(self.snapshot.version) {
            true => Err(conflict(OTHER_PROCESS)),
            false => Ok(()),
        }
    }

    pub(super) fn changed_catalog(&self) -> bool {
        !Arc::ptr_eq(&self.uncommitted.catalog, &self.snapshot.state.catalog)
    }

    pub fn has_changes(&self) -> bool {
        self.changed_catalog()
            || !self.uncommitted.writes.is_empty()
            || self.uncommitted.moved_counter
    }

    /// Does the work that needs no gate. Says whether there is anything to commit.
    pub fn seal(&mut self, interrupt: Interrupt<'_>) -> Result<bool> {
        let Uncommitted { catalog, writes, view_rows, .. } = &mut self.uncommitted;
        view_rows.retain(|(storage, _)| catalog.view_log_in(*storage).is_some());
        writes.retain(|(storage, own)| {
            catalog.table_stored_in(*storage).is_some() && own.differs_from(None)
        });
        for (storage, own) in writes {
            if let Some(table) = catalog.table_stored_in(*storage) {
                own.seal(&self.shard, table, interrupt)?;
            }
        }
        let (were_off, were_set) =
            (self.foreign_keys.were_off, !self.uncommitted.deferrals.is_empty());
        let is_due = |key: &ForeignKey| key.deferred || were_off || key.deferrable && were_set;
        self.check_postponed(&is_due, interrupt)?;
        Ok(self.has_changes())
    }

    /// Takes the gate, and commits what is [sealed](Self::seal) unless it conflicts.
    pub fn commit(&self, durability: Durability, interrupt: Interrupt<'_>) -> Result<()> {
        self.shard.admit()?;
        let mut gate = self.shard.gate()?;
        let outcome = self
            .check_conflicts(&gate, interrupt)
            .and_then(|()| gate.commit(self.changes(), durability));
        // Also after a conflict, so that a retry's snapshot has the commit that won.
        outcome.and(gate.open())
    }

    pub fn changes(&self) -> Changes {
        Changes {
            catalog: self.changed_catalog().then(|| self.uncommitted.catalog.clone()),
            writes: self
                .uncommitted
                .writes
                .iter()
                .filter_map(|(id, own)| Some((*id, own.to_write()?)))
                .collect(),
            counters: self.uncommitted.counters.to_vec(),
            view_rows: self.uncommitted.view_rows.clone(),
        }
    }
}
