//! A transaction's side of live views: what has changed since they were last brought up to date.
//!
//! Their rows are in write sets like any table's, so reads and savepoints need nothing special. But
//! those write sets are provisional, and never conflict. If another commit has changed a view's
//! sources by the time that this one commits, they are thrown away and computed again, under the
//! gate and from the newest rows.

use std::sync::Arc;

use super::ShardTxn;
use super::later_commits::{LaterCommits, conflict};
use super::read_set::ReadSet;
use super::uncommitted::Uncommitted;
use super::write::key_of;
use super::write_set::WriteSet;
use crate::catalog::row::{Row, size_of_value};
use crate::catalog::{Catalog, StorageId, Table, Version};
use crate::error::Result;
use crate::shard::{Gate, Shard, Snapshot};
use crate::table::{BLOB_BYTES, Layer, LayerStack};
use crate::value::Value;

/// Layers, each with the position from which its rows count.
type Written = Vec<(Layer, u32)>;

/// A moment of a transaction at which the live views that it had then agreed with their sources.
pub(crate) struct Baseline {
    snapshot: Snapshot,
    /// `None` if the transaction had done nothing yet.
    uncommitted: Option<Arc<Uncommitted>>,
    /// What others have committed between `snapshot` and the one that the transaction has now.
    later: Vec<(StorageId, Written)>,
}

/// How a table has changed since a [`Baseline`].
pub(crate) struct TableChange {
    pub before: LayerStack,
    pub after: LayerStack,
    /// These have each key whose row differs, and maybe others.
    pub written: Written,
    /// Whether `written` are the top layers of `after`, and so have the newest row of each key.
    pub is_on_top: bool,
}

impl TableChange {
    pub fn written_rows(&self) -> u64 {
        self.written.iter().map(|(layer, from)| layer.rows() - u64::from(*from)).sum()
    }
}

impl Baseline {
    pub fn catalog(&self) -> &Arc<Catalog> {
        self.uncommitted.as_ref().map_or(&self.snapshot.state.catalog, |own| &own.catalog)
    }

    /// Whether `table` had its present storage.
    pub fn has(&self, table: &Table) -> bool {
        self.catalog().table_stored_in(table.storage).is_some()
    }

    fn write_set(&self, table: &Table) -> Option<&WriteSet> {
        self.uncommitted.as_ref()?.write_set(table.storage)
    }

    fn stack(&self, table: &Table) -> LayerStack {
        match &self.uncommitted {
            Some(own) => own.stack(&self.snapshot, table.storage),
            None => self.snapshot.table(table.storage),
        }
    }

    fn later(&self, table: &Table) -> &[(Layer, u32)] {
        self.later.iter().find(|(id, _)| *id == table.storage).map_or(&[], |(_, layers)| layers)
    }

    pub fn has_changed(&self, now: &ShardTxn, table: &Table) -> bool {
        let (then, own) = (self.write_set(table), now.uncommitted.write_set(table.storage));
        !self.later(table).is_empty() || own.map_or(then.is_some(), |own| own.differs_from(then))
    }

    pub fn change(&self, now: &ShardTxn, table: &Table) -> TableChange {
        let (then, own) = (self.write_set(table), now.uncommitted.write_set(table.storage));
        let mut written = own.map_or(Vec::new(), |own| own.layers_since(then));
        let has_moved = self.snapshot.version != now.snapshot.version;
        if has_moved {
            written.extend_from_slice(self.later(table));
            written.extend(then.into_iter().flat_map(|then| then.layers_since(own)));
        }
        let (before, after) = (self.stack(table), now.stack(table));
        TableChange { before, after, written, is_on_top: !has_moved }
    }
}

impl ShardTxn {
    /// A transaction in which every table is empty, and which never commits. Rows that outgrow
    /// memory go to files of `shard`.
    pub fn scratch(shard: &Arc<Shard>) -> Self {
        Self::new(shard, Snapshot::unpinned(Arc::default(), Version(0)), None)
    }

    pub fn write_set_of(&self, table: &Table) -> Option<&WriteSet> {
        self.uncommitted.write_set(table.storage)
    }

    /// Takes over all rows that `scratch` has for `table`, which has none here.
    pub fn adopt_rows(&mut self, scratch: &Self, table: &Table) {
        if let Some(rows) = scratch.uncommitted.write_set(table.storage) {
            *self.uncommitted_mut().write_set_mut(table.storage) = rows.clone();
        }
    }

    /// Writes a tombstone that keeps the values of `row`, so that the change feed shows what went.
    pub fn delete_showing(&mut self, table: &Table, mut row: Vec<Value>) -> Result<()> {
        let too_large = row.iter_mut().filter(|value| size_of_value(value) > BLOB_BYTES);
        too_large.for_each(|value| *value = Value::Null);
        let key = key_of(table, &row);
        let mut encoded = Vec::with_capacity(64);
        Row::encode(&key, true, None, &row, &mut encoded);
        self.put_encoded(table, &encoded)
    }

    /// When its live views were last brought up to date.
    pub fn baseline(&self) -> Baseline {
        let uncommitted = self.uncommitted.views_kept_at.clone();
        Baseline { snapshot: self.snapshot.clone(), uncommitted, later: Vec::new() }
    }

    /// This moment, from which [`Baseline::change`] will tell what is written later.
    pub fn mark(&self) -> Baseline {
        let now = Uncommitted { views_kept_at: None, ..Uncommitted::clone(&self.uncommitted) };
        Baseline { uncommitted: Some(Arc::new(now)), ..self.baseline() }
    }

    pub fn note_views_kept(&mut self) {
        self.uncommitted_mut().views_kept_at = self.mark().uncommitted;
    }

    /// If commits since the snapshot have outdated the live views, moves to the newest commit and
    /// drops the provisional rows of the views that were committed before. Conflicts must have been
    /// checked already. Gives the moment that it left, from which the views that this transaction
    /// filled itself can catch up.
    pub(in crate::txn) fn leave_outdated_views(&mut self, gate: &Gate) -> Result<Option<Baseline>> {
        let Some(later) = self.later_commits(gate)? else { return Ok(None) };
        let Some(recent) = self.recent_in_sources(&later)? else { return Ok(None) };
        let (head, left) = (later.head, Baseline { later: recent, ..self.mark() });
        let known = &left.snapshot.state.catalog;
        if !self.changed_catalog() {
            self.uncommitted_mut().catalog = head.state.catalog.clone();
        }
        self.uncommitted_mut().writes.retain(|(storage, _)| !known.is_derived(*storage));
        self.uncommitted_mut().views_kept_at = None;
        (self.snapshot, self.watch) = (head, None);
        Ok(Some(left))
    }

    /// What `later` has written to the sources of live views. `None` if no view is affected.
    fn recent_in_sources(
        &self,
        later: &LaterCommits<'_>,
    ) -> Result<Option<Vec<(StorageId, Written)>>> {
        let catalog = self.catalog();
        if later.changed_catalog {
            let mut views = later.head.state.catalog.live_views().chain(catalog.live_views());
            return Ok(views.next().map(|_| Vec::new()));
        }
        let mut recent = Vec::new();
        for source in catalog.live_views().flat_map(|(_, live)| &live.sources) {
            let table = catalog.table_by_id(*source)?;
            if recent.iter().all(|(storage, _)| *storage != table.storage) {
                recent.push((table.storage, later.recent_layers(table)?));
            }
        }
        recent.retain(|(_, layers)| !layers.is_empty());
        Ok(Some(recent).filter(|recent| !recent.is_empty()))
    }

    /// Fails if a view that was read has come out differently than it had at `left`, where it was
    /// read. A join can do that though the other commit wrote none of the view's rows.
    pub(in crate::txn) fn check_view_reads(&self, reads: &ReadSet, left: &Baseline) -> Result<()> {
        reads.try_for_each(|reads| {
            let table = self.catalog().table_stored_in(reads.storage);
            let Some(view) = table.filter(|table| table.live().is_some()) else { return Ok(()) };
            let TableChange { before, after, written, .. } = left.change(self, view);
            match reads.differ(&written, (&before, &after), view.columns())? {
                false => Ok(()),
                true => Err(conflict(format!(
                    "another transaction changed rows of \"{}\" that this one read",
                    view.name
                ))),
            }
        })
    }
}
