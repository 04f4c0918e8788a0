//! Finding the rows that were committed after a transaction's snapshot.

use std::sync::Arc;

use crate::catalog::{Table, Version};
use crate::error::{Error, Result};
use crate::shard::{GenerationWatch, Snapshot};
use crate::table::Layer;

pub(super) fn conflict(reason: impl std::fmt::Display) -> Error {
    Error::conflict(format!("{reason}; the transaction was rolled back, and can be tried again"))
}

/// All that lies between a `snapshot` and the `head`, commits that wait for their sync included.
pub(super) struct LaterCommits<'a> {
    pub snapshot: &'a Snapshot,
    pub head: Snapshot,
    pub watch: &'a GenerationWatch,
    /// Whether some came while this handle was a follower, which watches no flushes.
    pub was_following: bool,
    pub changed_catalog: bool,
}

impl LaterCommits<'_> {
    /// Fails if rows of `table` no longer mean what they did.
    pub fn require_unaltered(&self, table: &Table) -> Result<()> {
        let now = || self.head.state.catalog.table_by_id(table.id);
        if !self.changed_catalog || now().is_ok_and(|now| now.takes_rows_of(table)) {
            return Ok(());
        }
        Err(conflict(format!(
            "another transaction altered, truncated or dropped \"{}\"",
            table.name
        )))
    }

    /// The layers with all of the table's later rows, each with the position where those start. After
    /// a flush there may be a few earlier rows among them.
    pub fn recent_layers(&self, table: &Table) -> Result<Vec<(Layer, u32)>> {
        let since = self.snapshot.version;
        let [then, now] = [self.snapshot, &self.head].map(|at| at.state.tables.get(&table.storage));
        // A memtable that the snapshot holds went on growing, and still says what is recent after
        // its flush has mixed the rows. Later ones are in the head, or were flushed under watch.
        let mut memtables: Vec<_> =
            then.into_iter().chain(now).flat_map(|layers| layers.memtables()).collect();
        memtables.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let held = then.into_iter().flat_map(|layers| layers.memtables());
        let covered = held.map(|memtable| memtable.whole().versions().1).fold(since, Version::max);

        let watched = self.watch.0.lock();
        let mut runs: Vec<_> =
            watched.iter().filter(|(id, _)| *id == table.storage).map(|(_, run)| run).collect();
        if let Some(now) = now.filter(|_| self.was_following) {
            // The base keeps no tombstones, so it cannot tell which rows were deleted.
            if now.base.last > covered {
                return Err(conflict(format!(
                    "another process wrote to \"{}\", and has merged it since",
                    table.name
                )));
            }
            runs.extend(now.generations());
        }
        runs.retain(|run| run.last > covered);
        let memtables =
            memtables.into_iter().map(|m| (Layer::Memtable(m.whole()), m.len_at(since)));
        let all = memtables.chain(runs.into_iter().map(|run| (Layer::Run(run.clone()), 0)));
        Ok(all.filter(|(layer, from)| layer.rows() > u64::from(*from)).collect())
    }
}
