//! A transaction's side of append-only views: which of its rows are new to them, and theirs.

use std::sync::Arc;

use super::{Reader, Txn};
use crate::catalog::{StorageId, Table, ViewLogSpec};
use crate::error::{Error, Result};
use crate::table::LayerStack;
use crate::table::view_log::Segment;

fn rewrite_and_write(table: &Table) -> Error {
    Error::unsupported(format!(
        "\"{}\" has an append-only view, so one transaction cannot both rewrite it and write to it",
        table.name
    ))
}

impl Txn {
    fn has_written(&self, storage: StorageId) -> bool {
        let rewritten = self.work.rewritten.iter().rfind(|(id, _)| *id == storage);
        self.work
            .private(storage)
            .is_some_and(|own| own.differs_from(rewritten.map(|(_, rows)| rows)))
    }

    /// Notes that the rows of `new` so far are only those of `old`, copied.
    pub fn note_rewrite(&mut self, old: &Table, new: &Table) -> Result<()> {
        if self.catalog().view_logs_of(old.id).next().is_none() {
            return Ok(());
        }
        if self.has_written(old.storage) {
            return Err(rewrite_and_write(old));
        }
        let rows = self.work.private(new.storage).cloned().unwrap_or_default();
        self.work.rewritten.push((new.storage, rows));
        Ok(())
    }

    /// Each key's last upsert to `table` in this transaction, if it has written there.
    pub fn upserts(&self, table: &Table) -> Result<Option<LayerStack>> {
        let Some(own) =
            self.work.private(table.storage).filter(|_| self.has_written(table.storage))
        else {
            return Ok(None);
        };
        match self.work.rewritten.iter().any(|(id, _)| *id == table.storage) {
            true => Err(rewrite_and_write(table)),
            false => Ok(Some(LayerStack::uncommitted(own.layers().to_vec()))),
        }
    }

    /// Makes `segments` all that the commit adds to the view log in `storage`.
    pub fn set_view_rows(&mut self, storage: StorageId, segments: Vec<Arc<Segment>>) {
        self.work.view_rows.retain(|(id, _)| *id != storage);
        self.work.view_rows.extend(segments.into_iter().map(|segment| (storage, segment)));
    }
}

impl Reader {
    /// The segments of a view log, oldest first, and its frontier.
    pub fn view_log(&self, spec: &ViewLogSpec) -> (Vec<Arc<Segment>>, Option<i64>) {
        let log = self.snapshot.state.view_logs.get(&spec.storage);
        let mut segments = log.map_or(Vec::new(), |log| log.segments(self.snapshot.version));
        let own = self.savepoint.view_rows.iter().filter(|(id, _)| *id == spec.storage);
        segments.extend(own.map(|(_, segment)| segment.clone()));
        let newest = segments.iter().filter_map(|segment| segment.info.max_time).max();
        (segments, newest.max(log.and_then(|log| log.frontier)))
    }
}
