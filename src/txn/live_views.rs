//! Keeping a transaction's live views right when it moves on top of others' commits.

use super::{Baseline, Reader, Txn};
use crate::error::Result;
use crate::shard::Interrupt;

/// Brings a transaction's live views up to date, after it has moved from a [`Baseline`] to a later
/// snapshot. It is a callback because it runs their queries, which this layer cannot do.
pub(crate) type KeepViews<'a> = &'a dyn Fn(&mut Txn, &Baseline) -> Result<()>;

impl Txn {
    /// The reader for maintaining live views. It notes no reads, and sees no temporary table.
    pub fn reader_for_views(&self) -> Reader {
        Reader {
            snapshot: self.home.snapshot.clone(),
            savepoint: self.savepoint(),
            reads: None,
            member_snapshots: self.member_snapshots.clone(),
            combined: None,
        }
    }

    /// Under the gate, recomputes the live views if a commit since the snapshot has outdated them.
    pub(super) fn renew_views(
        &mut self,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let Some(gate) = &self.gate else { return Ok(()) };
        let Some(left) = self.home.leave_outdated_views(gate)? else { return Ok(()) };
        keep(self, &left)?;
        if let Some(reads) = self.home.reads() {
            self.home.check_view_reads(reads, &left)?;
        }
        self.home.seal_write_sets(interrupt)?;
        self.home.note_views_kept();
        Ok(())
    }
}
