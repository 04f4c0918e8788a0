//! Keeping a transaction's live views right when it moves on top of others' commits.

use super::{Baseline, Reader, Txn};
use crate::error::Result;
use crate::shard::Interrupt;

/// Brings the live views of a transaction up to date, after it has left a moment for a later
/// snapshot. That takes their queries, which this layer cannot run.
pub(crate) type KeepViews<'a> = &'a dyn Fn(&mut Txn, &Baseline) -> Result<()>;

impl Txn {
    /// What keeping live views reads. It is in no read set, and knows of no temporary table.
    pub fn reader_for_views(&self) -> Reader {
        Reader {
            snapshot: self.home.snapshot.clone(),
            savepoint: self.savepoint(),
            reads: None,
            member_snapshots: self.member_snapshots.clone(),
            combined: None,
        }
    }

    /// Works out its live views again, if a commit before the gate that it holds has outdated them.
    pub(super) fn renew_views(
        &mut self,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let Some(gate) = &self.gate else { return Ok(()) };
        let Some(left) = self.home.leave_outdated_views(gate)? else { return Ok(()) };
        keep(self, &left)?;
        self.home.reads().iter().try_for_each(|reads| self.home.check_view_reads(reads, &left))?;
        self.home.seal_write_sets(interrupt)?;
        self.home.note_views_kept();
        Ok(())
    }
}
