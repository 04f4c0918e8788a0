//! The settings that a shard runs by, and the sizes that follow from them.
//!
//! The memory limit is shared out once: a quarter to memtables, a quarter to the block cache and
//! three eighths to queries. The rest is for the files that flushes and merges build.

use std::time::Duration;

use crate::table::BLOCK_BYTES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tuning {
    pub memory_limit: u64,
    pub memtable_size: u64,
    pub auto_compact: bool,
    pub busy_timeout: Duration,
    pub threads: usize,
    /// How many shards share the memtables' quarter.
    pub writers: u64,
}

impl Tuning {
    pub fn cache_bytes(&self) -> u64 {
        self.memory_limit / 4
    }

    pub fn memtable_budget(&self) -> usize {
        (self.memory_limit / 4 / self.writers) as usize
    }

    pub fn query_bytes(&self) -> usize {
        (self.memory_limit / 8 * 3) as usize
    }

    /// The most bytes that one call of a function may produce. Each thread may hold a few such
    /// results.
    pub fn function_bytes(&self) -> usize {
        (self.memory_limit / 16) as usize
    }

    /// The size at which a memtable is flushed, and a transaction spills. The budget holds two.
    pub fn flush_bytes(&self) -> usize {
        (self.memtable_size as usize).min(self.memtable_budget() / 2)
    }

    /// How much log a quiet table may hold back, and history may have between two images.
    pub fn replay_bytes(&self) -> u64 {
        (self.flush_bytes() as u64).max(64 << 10)
    }

    /// How many rows a bulk write sorts at a time, in bytes.
    pub fn sort_bytes(&self) -> usize {
        (self.flush_bytes() * 16).min(self.memtable_budget() / 2)
    }

    /// How many threads a bulk write may use, if each holds a file and a block of so many `runs`.
    /// The blocks take at most the memtables' share, which the write's own rows do not use.
    pub fn bulk_threads(&self, runs: usize) -> usize {
        (2 * self.sort_bytes() / (runs * BLOCK_BYTES)).clamp(1, self.threads.min(4))
    }

    /// The size at which a data file ends. Tiny memtables give tiny files, so tests see many.
    pub fn file_bytes(&self) -> usize {
        self.flush_bytes().min((self.memory_limit / 32) as usize).min(64 << 20)
    }

    pub fn segment_bytes(&self) -> u64 {
        let flush = self.flush_bytes() as u64;
        (flush / 4).clamp(flush.min(16 << 10), 16 << 20)
    }
}
