//! Committing in one shard: first the work that needs no gate, then the check for conflicts and the
//! log's record under it.

use std::sync::Arc;

use super::ShardTxn;
use super::uncommitted::Uncommitted;
use crate::catalog::ForeignKey;
use crate::error::Result;
use crate::shard::{Changes, Interrupt};

impl ShardTxn {
    pub fn changed_catalog(&self) -> bool {
        !Arc::ptr_eq(&self.uncommitted.catalog, &self.snapshot.state.catalog)
    }

    pub fn has_changes(&self) -> bool {
        self.changed_catalog()
            || !self.uncommitted.writes.is_empty()
            || self.uncommitted.moved_counter
    }

    /// Does the work that needs no gate. Says whether there is anything to commit.
    pub fn seal(&mut self, interrupt: Interrupt<'_>) -> Result<bool> {
        let Uncommitted { catalog, writes, view_rows, .. } = self.uncommitted_mut();
        view_rows.retain(|(storage, _)| catalog.view_log_in(*storage).is_some());
        writes.retain(|(storage, own)| {
            catalog.table_stored_in(*storage).is_some() && own.differs_from(None)
        });
        self.seal_write_sets(interrupt)?;
        let (were_off, were_set) =
            (self.foreign_keys.were_off, !self.uncommitted.deferrals.is_empty());
        let is_due = |key: &ForeignKey| key.deferred || were_off || key.deferrable && were_set;
        self.check_postponed(&is_due, interrupt)?;
        Ok(self.has_changes())
    }

    pub fn seal_write_sets(&mut self, interrupt: Interrupt<'_>) -> Result<()> {
        let Uncommitted { catalog, writes, .. } = Arc::make_mut(&mut self.uncommitted);
        for (storage, own) in writes {
            if let Some(table) = catalog.table_stored_in(*storage) {
                own.seal(&self.shard, table, interrupt)?;
            }
        }
        Ok(())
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
            participants: Vec::new(),
        }
    }
}
