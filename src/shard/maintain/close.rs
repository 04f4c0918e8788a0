//! The last work of a writer that is closing.

use std::sync::atomic::Ordering;

use super::Maintenance;
use crate::error::{Error, ErrorKind, Result};
use crate::shard::sharing::Duty;
use crate::shard::writer::Edit;
use crate::store::{LockMode, Store};

/// Closing compacts no more than this, so that a short-lived process stays quick.
const CLOSING_BYTES: u64 = 8 << 20;

impl Maintenance<'_> {
    /// Leaves the shard so that the next open is quick, and says so in a last manifest.
    pub fn close(&self) -> Result<()> {
        // A commit under way finishes first. Later ones see that the shard is closed.
        drop(self.writer.head.lock());
        let outcome = self.writer.log.sync_all().and_then(|()| {
            if self.writer.log.check().is_err() {
                // Every commit that was acknowledged is durable, and nothing more can be written.
                return Ok(());
            }
            let is_last = self.other_writers()?.is_empty();
            // The remaining writers go on with flushes and merges, so only the last one to close
            // does the final flush and compaction.
            let tidied = if is_last { self.tidy_for_close() } else { self.writer.store_history() };
            let last_edit = if is_last { Edit::Close } else { Edit::Nothing };
            self.writer.publish(last_edit).and(tidied).and_then(|()| self.clean_up().map(drop))
        });
        // Under the chain, so that no manifest of this writer follows the next epoch's first.
        let _chain = self.writer.chain.lock();
        self.writer.log.refuse_writes(Error::new(ErrorKind::Cancelled, "the database is closed"));
        if let Err(error) = self.leave() {
            tracing::warn!(%error, "a writer's files stay until the next one opens the database");
        }
        outcome.or_else(|error| {
            if error.kind() == ErrorKind::Fenced && self.writer.log.sync_all().is_ok() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// Lets go of its locks. The last writer deletes what they all shared.
    fn leave(&self) -> Result<()> {
        let lock = self.writer.lock.lock().take();
        self.writer.sharing.leave()?;
        match (lock, &self.writer.sharing.peers) {
            (Some(lock), Some(peers)) if lock.try_lock(LockMode::Exclusive)? => {
                peers.folder.clear()
            }
            _ => Ok(()),
        }
    }

    /// Flushes only if the next open would otherwise have much to replay, or the log alone would
    /// keep many large values.
    fn tidy_for_close(&self) -> Result<()> {
        let tolerable = match &self.folder.store {
            Store::Disk(folder) if folder.is_memory() => return Ok(()),
            Store::Disk(_) => 1 << 20,
            Store::Object(_) => 8 << 20,
        };
        self.writer.store_history()?;
        self.writer.see_visible_commits()?;
        for layers in self.shard.state().tables.values() {
            let oldest = layers.memtables().next().and_then(|memtable| memtable.logged_at);
            let blobs: usize = layers.memtables().map(|memtable| memtable.blob_bytes()).sum();
            if oldest.is_some_and(|at| self.writer.log.cost_since(at) > tolerable)
                || blobs as u64 > CLOSING_BYTES
            {
                layers.freeze();
            }
        }
        let is_costly = |(_, at)| self.writer.log.cost_since(at) > tolerable;
        if self.shard.state().view_logs.values().filter_map(|log| log.oldest()).any(is_costly) {
            self.writer.views_due.store(true, Ordering::SeqCst);
        }
        let compact = || self.on_duty(Duty::Merging, || self.compact_what_is_due(CLOSING_BYTES));
        match self.flush_frozen().and_then(|()| compact()) {
            // A writer that has just joined is doing it.
            Err(error)
                if error.kind() == ErrorKind::Cancelled && self.writer.sharing.has_had_peers() =>
            {
                Ok(())
            }
            // Whoever reads that table gets the error. This handle's commits are safe all the same.
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::error!(%error, "a table was left uncompacted");
                Ok(())
            }
            outcome => outcome,
        }
    }
}
