//! The first to commit wins, and the other gets a conflict.
//!
//! Under the gate, a transaction is compared with all that came after its snapshot, commits that
//! still wait for their sync included. It conflicts if another wrote one of its keys, changed a
//! table that it wrote to, or wrote rows that break a constraint together with its own.

use std::sync::Arc;

use super::ShardTxn;
use super::constraints::{ConstraintChecker, describe};
use super::uncommitted::Uncommitted;
use crate::catalog::{Catalog, Index, ObjectId, StorageId, Table, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{Gate, GenerationWatch, Interrupt, Snapshot, UpperLayer};
use crate::table::Layer;

pub(super) const OTHER_PROCESS: &str =
    "another process wrote to the database after this transaction began";

pub(super) fn conflict(reason: impl std::fmt::Display) -> Error {
    Error::conflict(format!("{reason}; the transaction was rolled back, and can be tried again"))
}

impl ShardTxn {
    pub fn check_conflicts(&self, gate: &Gate<'_>, interrupt: Interrupt<'_>) -> Result<()> {
        let head = gate.snapshot();
        if head.version == self.snapshot.version {
            return Ok(());
        }
        let Some(watch) =
            self.watch.as_ref().filter(|_| self.snapshot.version >= gate.claimed_at())
        else {
            return Err(conflict(OTHER_PROCESS));
        };
        let (mine, theirs) = (&self.uncommitted.catalog, &head.state.catalog);
        let they_changed_catalog = !theirs.same_as(&self.snapshot.state.catalog);
        if self.changed_catalog() && they_changed_catalog {
            return Err(conflict("another transaction changed the schema first"));
        }
        for &storage in &self.uncommitted.relied_on {
            if let Some(table) = self.snapshot.state.catalog.table_stored_in(storage)
                && !self.recent_layers(storage, &head, watch).is_empty()
            {
                return Err(conflict(format!(
                    "another transaction wrote to \"{}\" while it was being changed",
                    table.name
                )));
            }
        }
        for table in
            self.uncommitted.writes.iter().filter_map(|(storage, _)| mine.table_stored_in(*storage))
        {
            if they_changed_catalog
                && !theirs.table_by_id(table.id).is_ok_and(|now| now.takes_rows_of(table))
            {
                return Err(conflict(format!(
                    "another transaction altered, truncated or dropped \"{}\"",
                    table.name
                )));
            }
            let logs = |catalog: &Catalog| {
                Vec::from_iter(catalog.view_logs_of(table.id).map(|(_, log)| log.storage))
            };
            if they_changed_catalog && logs(mine) != logs(theirs) {
                return Err(conflict(format!(
                    "another transaction changed the views of \"{}\"",
                    table.name
                )));
            }
            self.check_keys(table, &self.recent_layers(table.storage, &head, watch))?;
        }
        let catalog = if they_changed_catalog { theirs } else { mine };
        let checker = ConstraintChecker {
            snapshot: &head,
            catalog,
            before: &Uncommitted::empty(catalog.clone()),
            after: &self.uncommitted,
            interrupt,
        };
        // Other transactions have not checked their rows against a unique index that this one adds.
        let recheck = |(id, index): &(ObjectId, Index)| {
            let Ok(table) = catalog.table_by_id(*id) else { return Ok(()) };
            checker.check_unique(table, index, &self.recent_layers(table.storage, &head, watch))
        };
        let checked = self.uncommitted.new_unique.iter().try_for_each(recheck);
        checked.and_then(|()| checker.check_all(&|_| true)).map_err(|error| match error.kind() {
            ErrorKind::Constraint => {
                conflict(format!("after another transaction's commit, {error}"))
            }
            _ => error,
        })
    }

    /// The layers with rows from after the snapshot, each with the position where those start.
    fn recent_layers(
        &self,
        storage: StorageId,
        head: &Snapshot,
        watch: &GenerationWatch,
    ) -> Vec<(Layer, u32)> {
        let since: Version = self.snapshot.version;
        // A memtable that the snapshot holds went on growing, and still says what is recent after
        // its flush has mixed the rows. Later ones are in the head, or were flushed under watch.
        let mut memtables: Vec<_> = [&self.snapshot, head]
            .into_iter()
            .flat_map(|snapshot| snapshot.state.tables.get(&storage))
            .flat_map(|layers| &layers.upper)
            .filter_map(|layer| {
                if let UpperLayer::Memtable(memtable) = layer { Some(memtable) } else { None }
            })
            .collect();
        memtables.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let memtables =
            memtables.into_iter().map(|m| (Layer::Memtable(m.whole()), m.len_at(since)));
        // A claim may replay the snapshot's rows into another memtable, so a run can span `since`.
        let held = self.snapshot.state.tables.get(&storage).into_iter().flat_map(|l| l.memtables());
        let covered = held.map(|m| m.whole().versions().1).fold(since, Version::max);
        let runs = watch.0.lock();
        let runs = runs.iter().filter(|(id, run)| *id == storage && run.last > covered);
        let all = memtables.chain(runs.map(|(_, run)| (Layer::Run(run.clone()), 0)));
        all.filter(|(layer, from)| layer.rows() > u64::from(*from)).collect()
    }

    /// Fails if `recent` has a key that this transaction wrote to `table`.
    fn check_keys(&self, table: &Table, recent: &[(Layer, u32)]) -> Result<()> {
        let Some(own) =
            self.uncommitted.write_set(table.storage).and_then(|own| own.layers().first())
        else {
            return Ok(());
        };
        for (layer, from) in recent {
            let mut check = |key: &[u8]| {
                let is_recent = layer.find(key)?.is_some_and(|(row, _)| row.position() >= *from);
                let Some((row, _)) = is_recent.then(|| own.find(key)).transpose()?.flatten() else {
                    return Ok(());
                };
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
