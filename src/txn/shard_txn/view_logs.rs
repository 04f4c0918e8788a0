//! A transaction's side of append-only views: which of its rows are new to them, and their new rows.

use std::sync::Arc;

use super::ShardTxn;
use crate::catalog::{StorageId, Table};
use crate::error::{Error, Result};
use crate::table::LayerStack;
use crate::table::view_log::Segment;

fn rewrite_and_write(table: &Table) -> Error {
    Error::unsupported(format!(
        "\"{}\" has an append-only view, so one transaction cannot both rewrite it and write to it",
        table.name
    ))
}

impl ShardTxn {
    fn has_written(&self, storage: StorageId) -> bool {
        let rewritten = self.uncommitted.rewritten.iter().rfind(|(id, _)| *id == storage);
        self.uncommitted
            .write_set(storage)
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
        let rows = self.uncommitted.write_set(new.storage).cloned().unwrap_or_default();
        self.uncommitted_mut().rewritten.push((new.storage, rows));
        Ok(())
    }

    /// Each key's last upsert to `table` in this transaction, if it has written there.
    pub fn upserts(&self, table: &Table) -> Result<Option<LayerStack>> {
        let Some(own) =
            self.uncommitted.write_set(table.storage).filter(|_| self.has_written(table.storage))
        else {
            return Ok(None);
        };
        match self.uncommitted.rewritten.iter().any(|(id, _)| *id == table.storage) {
            true => Err(rewrite_and_write(table)),
            false => Ok(Some(LayerStack::uncommitted(own.layers().to_vec()))),
        }
    }

    /// Notes that the rows which have been set for the view log in `storage` are final.
    pub fn keep_view_rows(&mut self, storage: StorageId) {
        self.uncommitted_mut().given_views.push(storage);
    }

    pub fn keeps_view_rows(&self, storage: StorageId) -> bool {
        self.uncommitted.given_views.contains(&storage)
    }

    /// What the commit adds to the view log in `storage`.
    pub fn view_segments(&self, storage: StorageId) -> impl Iterator<Item = &Arc<Segment>> {
        self.uncommitted.view_rows.iter().filter(move |(id, _)| *id == storage).map(|(_, own)| own)
    }

    /// Makes `segments` all that the commit adds to the view log in `storage`.
    pub fn set_view_rows(&mut self, storage: StorageId, segments: Vec<Arc<Segment>>) {
        self.uncommitted_mut().view_rows.retain(|(id, _)| *id != storage);
        self.uncommitted_mut()
            .view_rows
            .extend(segments.into_iter().map(|segment| (storage, segment)));
    }
}
