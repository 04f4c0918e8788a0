//! A transaction in one shard: a snapshot, with uncommitted layers on top of it.
//!
//! ```text
//! uncommitted   a write set for each table    seen by this transaction only
//! committed     the snapshot's layers         seen by all, and never changed
//! ```
//!
//! It is optimistic unless its transaction holds the turn: nothing is locked until the [`commit`],
//! where the first to arrive wins ([`conflicts`]). If it is serializable, what it has read
//! ([`read_set`]) must be unchanged too.
//!
//! It claims its shard only once it needs to: to commit, to write a file, or to draw from a counter.
//! So a statement that fails early, or changes nothing, leaves another process's writer alone.

mod bulk;
mod commit;
mod conflicts;
mod constraints;
mod counters;
mod deferral;
mod later_commits;
mod live_views;
mod read_set;
mod repeats;
mod uncommitted;
mod view_logs;
mod write;
mod write_set;

use std::sync::Arc;

pub(crate) use bulk::{BulkWrite, OnKey};
pub(crate) use constraints::{ConstraintChecker, ForeignKeyCheck, describe, duplicate, find_equal};
pub(crate) use live_views::{Baseline, TableChange};
pub(crate) use read_set::ReadSet;
pub(crate) use uncommitted::Uncommitted;
pub(crate) use write::{check_not_null, key_of};
pub(crate) use write_set::{UndoneRows, WriteSet};

use crate::catalog::key::{Key, KeyRange};
use crate::catalog::{Catalog, StorageId, Table, Version};
use crate::error::Result;
use crate::shard::{GenerationWatch, Shard, Snapshot};
use crate::table::{Layer, LayerStack};

/// A rollback of more rows counts as having read their whole table.
const MAX_UNDONE_KEYS: u64 = 4096;

pub(crate) struct ShardTxn {
    pub shard: Arc<Shard>,
    pub snapshot: Snapshot,
    /// `None` if it never commits, or runs under the gate, where no other commit can come between.
    watch: Option<Arc<GenerationWatch>>,
    /// Savepoints and readers share it, and so the next change copies it.
    pub(super) uncommitted: Arc<Uncommitted>,
    /// What the whole transaction has read, if its commit must check that.
    pub(super) reads: Option<Arc<ReadSet>>,
    /// Whether the program can act on a statement's outcome before the commit. If not, it is enough
    /// that the commit checks the constraints again.
    pub is_interactive: bool,
    pub(super) foreign_keys: ForeignKeys,
}

/// What `PRAGMA foreign_keys` has said during a transaction.
#[derive(Clone, Copy, Default)]
pub(super) struct ForeignKeys {
    /// They take no actions, and are not checked by each statement.
    pub are_off: bool,
    /// The commit must check them all.
    pub were_off: bool,
}

impl ShardTxn {
    pub(super) fn new(
        shard: &Arc<Shard>,
        snapshot: Snapshot,
        watch: Option<Arc<GenerationWatch>>,
    ) -> Self {
        Self {
            shard: shard.clone(),
            uncommitted: Arc::new(Uncommitted::empty(snapshot.state.catalog.clone())),
            snapshot,
            watch,
            reads: None,
            is_interactive: false,
            foreign_keys: ForeignKeys::default(),
        }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.uncommitted.catalog
    }

    pub(super) fn uncommitted_mut(&mut self) -> &mut Uncommitted {
        Arc::make_mut(&mut self.uncommitted)
    }

    /// The table's rows in this shard as they are now. Later writes do not show in the result.
    pub fn stack(&self, table: &Table) -> LayerStack {
        self.uncommitted.stack(&self.snapshot, table.storage)
    }

    /// The table's rows, for a change of definition that must see them all, which is called `what`.
    /// The commit fails if another has written to the table since the snapshot.
    pub fn all_rows(&mut self, table: &Table, what: &str) -> Result<LayerStack> {
        table.require_unsharded(what)?;
        self.rely_on(table);
        Ok(self.stack(table))
    }

    /// Notes that the row with `key` was looked for, and that the outcome matters though the
    /// transaction may not write that key.
    pub fn note_lookup(&self, table: &Table, key: Key) {
        if let Some(reads) = &self.reads {
            reads.note(table.storage, None, &[KeyRange::point(key)]);
        }
    }

    /// Where the lookups of constraints are noted, if anywhere.
    fn reads_of_checks(&self) -> Option<&ReadSet> {
        self.reads.as_deref().filter(|_| self.is_interactive)
    }

    pub fn reads(&self) -> Option<&ReadSet> {
        self.reads.as_deref()
    }

    /// The write sets, without the provisional ones of live views.
    fn own_writes(&self) -> impl Iterator<Item = &(StorageId, WriteSet)> {
        self.uncommitted.writes.iter().filter(|(storage, _)| !self.catalog().is_derived(*storage))
    }

    /// Notes the keys written since `earlier` as read, since their writes have shown whether they
    /// were taken, and are about to be undone.
    pub(super) fn note_undone_keys(&self, earlier: Option<&Uncommitted>) -> Result<()> {
        let Some(reads) = self.reads_of_checks() else { return Ok(()) };
        for (storage, own) in self.own_writes() {
            let before = earlier.and_then(|earlier| earlier.write_set(*storage));
            let rows = |own: &WriteSet| own.layers().iter().map(Layer::rows).sum::<u64>();
            if rows(own).abs_diff(before.map_or(0, rows)) > MAX_UNDONE_KEYS {
                reads.note_table(*storage);
            } else {
                for (layer, from) in own.layers_since(before) {
                    layer.visit_keys(from, &mut |key| {
                        reads.note(*storage, None, &[KeyRange::point(Key::from_slice(key))]);
                        Ok(())
                    })?;
                }
            }
        }
        Ok(())
    }

    /// A transaction in another `shard`, which has read what this one has and writes nothing.
    pub(super) fn reading(
        &self,
        shard: &Arc<Shard>,
        snapshot: Snapshot,
        watch: Option<Arc<GenerationWatch>>,
    ) -> Self {
        Self { reads: self.reads.clone(), ..Self::new(shard, snapshot, watch) }
    }

    pub(super) fn as_reading(&self) -> Self {
        self.reading(&self.shard, self.snapshot.clone(), self.watch.clone())
    }

    /// Whether a member takes part in the commit: it has rows, or a change of definition relies on it.
    pub(super) fn is_written(&self) -> bool {
        self.has_written_rows() || !self.uncommitted.relied_on.is_empty()
    }

    /// Records that the definitions which this member has copied are the home shard's at `version`.
    pub(super) fn set_definitions_version(&mut self, version: Version) {
        if self.changed_catalog() {
            Arc::make_mut(&mut self.uncommitted_mut().catalog).home_version = version;
        }
    }

    /// Whether it is a member of `table`.
    pub(super) fn holds(&self, table: &Table) -> bool {
        self.shard.folder.membership.as_ref().is_some_and(|own| own.storage == table.storage)
    }

    /// Copies this member's definitions from `home`, which is the home shard's catalog at `version`.
    pub(super) fn follow(&mut self, home: &Catalog, version: Version) -> Result<()> {
        let Some(membership) = &self.shard.folder.membership else { return Ok(()) };
        if let Some(catalog) = self.catalog().following(home, membership.storage, version)? {
            self.uncommitted_mut().catalog = Arc::new(catalog);
        }
        Ok(())
    }

    /// Goes on from `later`, which has the same catalog and no commit that conflicts.
    pub(super) fn move_to(&mut self, later: Snapshot) {
        (self.snapshot, self.watch, self.reads) = (later, None, None);
    }

    /// Makes the commit fail if another has written to `table` since the snapshot.
    pub fn rely_on(&mut self, table: &Table) {
        self.uncommitted_mut().relied_on.push(table.storage);
    }

    pub(super) fn has_written_rows(&self) -> bool {
        !self.uncommitted.writes.is_empty()
    }

    /// Forgets all that was done since the copy `earlier` was made.
    pub(super) fn roll_back_to(
        &mut self,
        earlier: &Arc<Uncommitted>,
        rows: UndoneRows,
    ) -> Result<()> {
        self.note_undone_keys(Some(earlier))?;
        self.uncommitted = earlier.clone();
        let mut writes = Arc::make_mut(&mut self.uncommitted).writes.iter_mut();
        writes.try_for_each(|(_, own)| own.forget_later_rows(&self.shard, rows))
    }
}
