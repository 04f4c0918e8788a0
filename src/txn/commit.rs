//! Committing: the first to commit wins, and the other gets a conflict.
//!
//! Under the gate, a transaction is compared with all that came after its snapshot, commits that
//! still wait for their sync included. It conflicts if another wrote one of its keys, changed a
//! table that it wrote to, or wrote rows that break a constraint together with its own.

use std::sync::Arc;

use super::constraints::ConstraintChecker;
use super::{SavepointState, Txn, describe};
use crate::catalog::{Catalog, ForeignKey, Index, ObjectId, StorageId, Table, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{Changes, Durability, Gate, Interrupt, Snapshot, Upper, Watch};
use crate::table::Layer;

const OTHER_PROCESS: &str = "another process wrote to the database after this transaction began";

fn conflict(reason: impl std::fmt::Display) -> Error {
    Error::conflict(format!("{reason}; the transaction was rolled back, and can be tried again"))
}

impl Txn {
    fn changed_catalog(&self) -> bool {
        !Arc::ptr_eq(&self.work.catalog, &self.snapshot.state.catalog)
    }

    /// Makes this handle the shard's writer. A lone statement that is bound to conflict, because
    /// another process wrote before that, starts again at once.
    pub fn claim(&self) -> Result<()> {
        self.shard.claim()?;
        match self.is_lone && self.shard.claimed_at() > Some(self.snapshot.version) {
            true => Err(conflict(OTHER_PROCESS)),
            false => Ok(()),
        }
    }

    /// Claims the shard that it has written, so that a busy one fails the statement, not the commit.
    pub fn claim_written(&self) -> Result<()> {
        if self.has_changes() {
            self.claim()?;
        }
        self.claim_members(self.members.iter().filter(|member| !member.work.writes.is_empty()))
    }

    pub fn commit(mut self, durability: Durability, interrupt: Interrupt<'_>) -> Result<()> {
        self.require_one_shard()?;
        if let Some(mut member) = self.take_written_members()?.pop() {
            member.meant_to_write = true;
            return member.commit(durability, interrupt);
        }
        if !self.seal(interrupt)? {
            // No commit will show whether the rows that it left alone were still the newest.
            let is_unproven = self.meant_to_write && self.snapshot.is_writers_own;
            return if is_unproven { self.shard.confirm_tenure() } else { Ok(()) };
        }
        let shard = self.shard.clone();
        shard.admit()?;
        let mut gate = shard.gate()?;
        let outcome = self
            .check_conflicts(&gate, interrupt)
            .and_then(|()| gate.commit(self.changes(), durability));
        // Also after a conflict, so that a retry's snapshot has the commit that won.
        outcome.and(gate.open())
    }

    /// Commits a transaction that has held `gate` since it began.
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
        self.shared.confirm_unwritten(&[])?;
        if self.seal(interrupt)? { gate.commit(self.changes(), durability) } else { Ok(()) }
    }

    /// Does the work that needs no gate. Says whether there is anything to commit.
    pub(super) fn seal(&mut self, interrupt: Interrupt<'_>) -> Result<bool> {
        let SavepointState { catalog, writes, view_rows, .. } = &mut self.work;
        view_rows.retain(|(storage, _)| catalog.view_log_in(*storage).is_some());
        writes.retain(|(storage, private)| {
            catalog.table_stored_in(*storage).is_some() && private.differs_from(None)
        });
        for (storage, private) in writes {
            catalog
                .table_stored_in(*storage)
                .map_or(Ok(()), |table| private.seal(&self.shard, table, interrupt))?;
        }
        let (nothing, were_off) =
            (SavepointState::nothing(self.work.catalog.clone()), self.foreign_keys.were_off);
        let is_due = |key: &ForeignKey| key.deferred || were_off;
        self.span(&nothing, interrupt).check(false, &is_due)?;
        if self.changed_catalog() {
            self.check_redefined_keys(&is_due, interrupt)?;
        }
        Ok(self.has_changes())
    }

    pub(super) fn has_changes(&self) -> bool {
        self.changed_catalog() || !self.work.writes.is_empty() || self.work.moved_counter
    }

    pub(super) fn changes(&self) -> Changes {
        Changes {
            catalog: self.changed_catalog().then(|| self.work.catalog.clone()),
            writes: self
                .work
                .writes
                .iter()
                .filter_map(|(id, private)| Some((*id, private.to_write()?)))
                .collect(),
            counters: self.work.counters.to_vec(),
            view_rows: self.work.view_rows.clone(),
        }
    }

    pub(super) fn check_conflicts(&self, gate: &Gate<'_>, interrupt: Interrupt<'_>) -> Result<()> {
        let head = gate.snapshot();
        if head.version == self.snapshot.version {
            return Ok(());
        }
        let Some(watch) =
            self.watch.as_ref().filter(|_| self.snapshot.version >= gate.claimed_at())
        else {
            return Err(conflict(OTHER_PROCESS));
        };
        let (mine, theirs) = (&self.work.catalog, &head.state.catalog);
        let they_changed_catalog = !theirs.same_as(&self.snapshot.state.catalog);
        if self.changed_catalog() && they_changed_catalog {
            return Err(conflict("another transaction changed the schema first"));
        }
        for &storage in &self.work.relied_on {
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
            self.work.writes.iter().filter_map(|(storage, _)| mine.table_stored_in(*storage))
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
        let span = ConstraintChecker {
            snapshot: &head,
            catalog,
            before: &SavepointState::nothing(catalog.clone()),
            after: &self.work,
            interrupt,
        };
        // Others have not checked their rows against a unique index that this one adds.
        let recheck = |(id, index): &(ObjectId, Index)| {
            let Ok(table) = catalog.table_by_id(*id) else { return Ok(()) };
            span.check_unique(table, index, &self.recent_layers(table.storage, &head, watch))
        };
        let checked = self.work.new_unique.iter().try_for_each(recheck);
        checked.and_then(|()| span.check(true, &|_| true)).map_err(|error| match error.kind() {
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
        watch: &Watch,
    ) -> Vec<(Layer, u32)> {
        let since: Version = self.snapshot.version;
        // A memtable that the snapshot holds went on growing, and still says what is recent after
        // its flush has mixed the rows. Later ones are in the head, or were flushed under watch.
        let mut memtables: Vec<_> = [&self.snapshot, head]
            .into_iter()
            .flat_map(|snapshot| snapshot.state.tables.get(&storage))
            .flat_map(|layers| &layers.upper)
            .filter_map(
                |layer| if let Upper::Memtable(memtable) = layer { Some(memtable) } else { None },
            )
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
            self.work.private(table.storage).and_then(|private| private.layers().first())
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
