//! The last work of a writer that is closing.

use std::sync::atomic::Ordering;

use super::Maintenance;
use crate::error::{Error, ErrorKind, Result};
use crate::shard::writer::Edit;
use crate::store::Store;

/// Closing compacts no more than this, so that a short-lived process stays quick.
const CLOSING_BYTES: u64 = 8 << 20;

impl Maintenance<'_> {
    /// Leaves the shard so that the next open is quick, and says so in a last manifest.
    pub fn resign(&self) -> Result<()> {
        // A commit under way finishes first. Later ones see that the shard is closed.
        drop(self.writer.head.lock());
        let outcome = self.writer.log.sync_all().and_then(|()| {
            if self.writer.log.check().is_err() {
                // Every commit that was acknowledged is durable, and nothing more can be written.
                return Ok(());
            }
            let tidied = self.tidy_for_close();
            self.writer.publish(Edit::Close).and(tidied).and_then(|()| self.clean_up().map(drop))
        });
        // Under the chain, so that no manifest of this writer follows the next one's claim.
        let _chain = self.writer.chain.lock();
        self.writer.log.refuse_writes(Error::new(ErrorKind::Cancelled, "the database is closed"));
        self.writer.lock.lock().take();
        outcome.or_else(|error| {
            if error.kind() == ErrorKind::Fenced && self.writer.log.sync_all().is_ok() {
                Ok(())
            } else {
                Err(error)
            }
        })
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
        self.flush_frozen()?;
        let _merging = self.begin_merging()?;
        match self.compact_what_is_due(CLOSING_BYTES) {
            // Whoever reads that table gets the error. This handle's commits are safe all the same.
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::error!(%error, "a table was left uncompacted");
                Ok(())
            }
            outcome => outcome,
        }
    }
}
