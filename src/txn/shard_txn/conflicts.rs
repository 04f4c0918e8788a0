//! The first to commit wins, and the other gets a conflict.
//!
//! Under the gate, a transaction is compared with all that came after its snapshot, commits that
//! still wait for their sync included. It conflicts if another wrote one of its keys, changed a
//! table that it wrote to, or wrote rows that break a constraint together with its own. A serializable
//! one also conflicts if another changed what it read. It then has the effect of running alone at the
//! moment of its commit, and one that only reads, at the moment of its snapshot.

use super::ShardTxn;
use super::constraints::{ConstraintChecker, describe};
use super::later_commits::{LaterCommits, conflict};
use super::read_set::ReadSet;
use super::uncommitted::Uncommitted;
use crate::catalog::{Catalog, Index, ObjectId, Table};
use crate::error::{ErrorKind, Result};
use crate::shard::{Gate, Interrupt};
use crate::table::Layer;

impl ShardTxn {
    pub fn check_conflicts(&self, gate: &Gate, interrupt: Interrupt<'_>) -> Result<()> {
        let Some(later) = self.later_commits(gate)? else { return Ok(()) };
        self.check_writes(&later)?;
        if let Some(reads) = &self.reads {
            self.check_reads(reads, &later, interrupt)?;
        }
        self.check_constraints(&later, interrupt)
    }

    /// For a transaction that goes on: fails if `reads`, or what it has written, is out of date.
    pub fn check_rows(&self, reads: &ReadSet, gate: &Gate, interrupt: Interrupt<'_>) -> Result<()> {
        let Some(later) = self.later_commits(gate)? else { return Ok(()) };
        self.check_writes(&later)?;
        self.check_reads(reads, &later, interrupt)
    }

    /// For a shard that it has only read, and whose gate it does not hold: fails if what it read is
    /// out of date, or may be about to be.
    pub fn check_reads_without_gate(&self, interrupt: Interrupt<'_>) -> Result<()> {
        self.shard.sync_buffered()?;
        self.shard.look_for_decisions()?;
        let (head, was_undecided) = (self.shard.snapshot()?, self.shard.may_be_committing()?);
        // A record that was undecided may have committed just after the snapshot was taken.
        if was_undecided || self.shard.last_snapshot().version > head.version {
            return Err(conflict(
                "another transaction is committing to a shard that this one read",
            ));
        }
        let Some(reads) = self.reads.as_ref().filter(|_| head.version != self.snapshot.version)
        else {
            return Ok(());
        };
        let watch =
            self.watch.as_deref().ok_or_else(|| conflict("another transaction committed first"))?;
        let changed_catalog = !head.state.catalog.same_as(&self.snapshot.state.catalog);
        let later = LaterCommits {
            snapshot: &self.snapshot,
            watch,
            was_following: true,
            changed_catalog,
            head,
        };
        self.check_reads(reads, &later, interrupt)
    }

    /// `None` if there has been no commit since the snapshot.
    pub(super) fn later_commits(&self, gate: &Gate) -> Result<Option<LaterCommits<'_>>> {
        let head = gate.snapshot();
        if head.version == self.snapshot.version {
            return Ok(None);
        }
        let watch =
            self.watch.as_deref().ok_or_else(|| conflict("another transaction committed first"))?;
        Ok(Some(LaterCommits {
            snapshot: &self.snapshot,
            watch,
            was_following: self.snapshot.version < gate.claimed_at(),
            changed_catalog: !head.state.catalog.same_as(&self.snapshot.state.catalog),
            head,
        }))
    }

    fn check_reads(
        &self,
        reads: &ReadSet,
        later: &LaterCommits<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let theirs = &later.head.state.catalog;
        // A cached plan does not say which views it was made from, so any may have been read.
        if later.changed_catalog
            && self.shard.folder.membership.is_none()
            && (reads.has_read_catalog()
                || theirs.redefines_more_than_tables(&self.snapshot.state.catalog))
        {
            return Err(conflict(
                "another transaction changed definitions that this one may have read",
            ));
        }
        reads.try_for_each(|reads| {
            if let Some(table) = self.snapshot.state.catalog.table_stored_in(reads.storage) {
                later.require_unaltered(table)?;
            }
            let Some(table) = theirs.table_stored_in(reads.storage) else { return Ok(()) };
            let recent = later.recent_layers(table)?;
            if recent.is_empty()
                || !reads.are_changed_by(&recent, &self.snapshot.table(table.storage), interrupt)?
            {
                return Ok(());
            }
            Err(conflict(format!(
                "another transaction changed rows of \"{}\" that this one read",
                table.name
            )))
        })
    }

    fn check_writes(&self, later: &LaterCommits<'_>) -> Result<()> {
        let (mine, theirs) = (&self.uncommitted.catalog, &later.head.state.catalog);
        if self.changed_catalog() && later.changed_catalog {
            return Err(conflict("another transaction changed the schema first"));
        }
        for &storage in &self.uncommitted.relied_on {
            if let Some(table) = self.snapshot.state.catalog.table_stored_in(storage)
                && !later.recent_layers(table)?.is_empty()
            {
                return Err(conflict(format!(
                    "another transaction wrote to \"{}\" while it was being changed",
                    table.name
                )));
            }
        }
        for table in self.own_writes().filter_map(|(storage, _)| mine.table_stored_in(*storage)) {
            later.require_unaltered(table)?;
            let logs = |catalog: &Catalog| {
                Vec::from_iter(catalog.view_logs_of(table.id).map(|(_, log)| log.storage))
            };
            if later.changed_catalog && logs(mine) != logs(theirs) {
                return Err(conflict(format!(
                    "another transaction changed the views of \"{}\"",
                    table.name
                )));
            }
            self.check_keys(table, &later.recent_layers(table)?)?;
        }
        Ok(())
    }

    fn check_constraints(&self, later: &LaterCommits<'_>, interrupt: Interrupt<'_>) -> Result<()> {
        let catalog = if later.changed_catalog {
            &later.head.state.catalog
        } else {
            &self.uncommitted.catalog
        };
        let checker = ConstraintChecker {
            snapshot: &later.head,
            catalog,
            before: &Uncommitted::empty(catalog.clone()),
            after: &self.uncommitted,
            reads: None,
            memory_bytes: self.shard.tuning().sort_bytes(),
            interrupt,
        };
        // Other transactions have not checked their rows against a unique index that this one adds.
        let recheck = |(id, index): &(ObjectId, Index)| {
            let Ok(table) = catalog.table_by_id(*id) else { return Ok(()) };
            checker.check_unique(table, index, &later.recent_layers(table)?)
        };
        let checked = self.uncommitted.new_unique.iter().try_for_each(recheck);
        checked.and_then(|()| checker.check_all(&|_| true)).map_err(|error| match error.kind() {
            ErrorKind::Constraint => {
                conflict(format!("after another transaction's commit, {error}"))
            }
            _ => error,
        })
    }

    /// Fails if `recent` has a key that this transaction wrote to `table`.
    fn check_keys(&self, table: &Table, recent: &[(Layer, u32)]) -> Result<()> {
        let own = self.uncommitted.write_set(table.storage).map_or(&[][..], |own| own.layers());
        for (own, (layer, from)) in
            own.iter().flat_map(|own| recent.iter().map(move |recent| (own, recent)))
        {
            let mut check = |key: &[u8]| {
                let is_recent = layer.find(key)?.is_some_and(|(row, _)| row.position() >= *from);
                let Some((row, _)) = is_recent.then(|| own.find(key)).transpose()?.flatten() else {
                    return Ok(());
                };
                if matches!(layer, Layer::Run(run) if run.first <= self.snapshot.version) {
                    return Err(conflict(format!(
                        "another process wrote to \"{}\", and has flushed it since",
                        table.name
                    )));
                }
                let fields: Vec<_> = table.schema.key_fields().cloned().collect();
                let row = if table.schema.has_row_id() {
                    "a row".into()
                } else {
                    describe(&fields, &row.values(&fields)?)
                };
                Err(conflict(format!(
                    "another transaction wrote {row} in \"{}\" first",
                    table.name
                )))
            };
            // Whichever side is smaller is walked, and the other one searched.
            match own.rows() <= layer.rows() - u64::from(*from) {
                true => own.visit_keys(0, &mut check)?,
                false => layer.visit_keys(*from, &mut check)?,
            }
        }
        Ok(())
    }
}
