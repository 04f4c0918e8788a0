//! Turning memtables into generations, and storing the view logs' new rows with them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Maintenance;
use super::policy::batches;
use crate::catalog::{StorageId, Table};
use crate::error::Result;
use crate::interrupt;
use crate::shard::sharing::Duty;
use crate::shard::state::Snapshot;
use crate::shard::writer::{Edit, Rewrite, RewriteKind};
use crate::table::merge::{Merge, Tombstones};
use crate::table::{Layer, MemtablePrefix, Run, view_log};

/// Which memtables a flush takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FlushScope {
    Frozen,
    /// Those of one table too.
    Table(StorageId),
    All,
}

impl Maintenance<'_> {
    /// `FLUSH`, of one table or all.
    pub fn flush(&self, only: Option<StorageId>) -> Result<()> {
        self.writer.confirm_tenure()?;
        self.writer.store_history()?;
        self.flush_through(only.map_or(FlushScope::All, FlushScope::Table)).map(drop)
    }

    pub fn flush_frozen(&self) -> Result<()> {
        self.flush_through(FlushScope::Frozen).map(drop)
    }

    /// Turns the memtables in `scope` into generations, and flushes the view logs with them.
    /// Gives the shard as it was when the flush began, but with those rows in their files.
    pub fn flush_through(&self, scope: FlushScope) -> Result<Snapshot> {
        self.on_duty(Duty::Flushing, || self.flush_once(scope))
    }

    fn flush_once(&self, scope: FlushScope) -> Result<Snapshot> {
        // With the head locked, since a commit may be adding to a memtable that has just been frozen.
        let head = self.writer.settled_head()?;
        let (mut state, version, mut due) = (self.shard.state(), head.version, Vec::new());
        for table in state.catalog.stored_tables() {
            let Some(layers) = state.tables.get(&table.storage) else { continue };
            if scope == FlushScope::All || scope == FlushScope::Table(table.storage) {
                layers.freeze();
            }
            let frozen = layers.memtables().take_while(|memtable| memtable.is_frozen());
            due.extend(frozen.map(|memtable| (table.clone(), memtable.whole())));
        }
        let with_views = self.writer.views_due.load(Ordering::SeqCst)
            || scope != FlushScope::Frozen
            || !due.is_empty();
        drop(head);

        let size = self.shard.tuning().flush_bytes() as u64 / 2;
        for batch in batches(due, size, |(_, prefix)| prefix.memtable.bytes() as u64) {
            let flush = |(table, prefix): &(Arc<Table>, _)| self.write_generation(table, prefix);
            let edit = Edit::Layers(self.folder.store.for_each(&batch, flush)?);
            edit.apply(&mut state);
            self.writer.publish(edit)?;
        }
        let logs = state.view_logs.iter().filter(|_| with_views).map(|(&id, log)| (id, &**log));
        let flushes = view_log::flush(&self.folder.files, logs, version)?;
        if with_views {
            // The review that follows the manifest sets the flag again if more rows have come.
            self.writer.views_due.store(false, Ordering::SeqCst);
        }
        if !flushes.is_empty() {
            let edit = Edit::FlushViews(flushes);
            edit.apply(&mut state);
            self.writer.publish(edit)?;
        }
        let wants_manifest = interrupt::lock(&self.writer.head)?.wants_manifest.is_some();
        if wants_manifest {
            self.writer.publish(Edit::Nothing)?;
        }
        Ok(Snapshot::unpinned(state, version))
    }

    fn write_generation(&self, table: &Table, prefix: &MemtablePrefix) -> Result<Rewrite> {
        interrupt::check()?;
        let (first, last) = prefix.versions();
        let merge =
            Merge::new(&[Layer::Memtable(prefix.clone())], &table.schema, Tombstones::Keep)?;
        let files = merge.write(self.shard.run_writer(table)?, &interrupt::check)?;
        let run = Arc::new(Run { first, last, files });
        Ok(Rewrite { kind: RewriteKind::Flush, storage: table.storage, run, inputs: Vec::new() })
    }
}
