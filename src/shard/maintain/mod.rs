//! The writer's work between commits, in the background or when a statement asks for it.
//!
//! ```text
//! flush       memtables    ->  generations
//! compact     generations  ->  one generation, or the base
//! indexing    a file       ->  the index parts that it lacks
//! clean_up    deletes the files, log segments and manifests that nothing needs any more
//! ```
//!
//! Each step writes new files and leaves the old ones alone. It takes effect when the writer
//! publishes a manifest, so a crash at any point loses only the step itself.

mod clean_up;
mod close;
mod compact;
mod flush;
mod indexing;
mod pinned;
mod policy;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use flush::FlushScope;

use super::Shard;
use super::folder::ShardFolder;
use super::writer::{Writer, claim_writer};
use crate::error::Result;

/// How long clean-up waits before it looks again at what it had to leave.
const CLEAN_UP_DELAY: Duration = Duration::from_secs(2);

pub(crate) struct Maintenance<'a> {
    writer: Writer<'a>,
    shard: &'a Arc<Shard>,
    folder: &'a ShardFolder,
}

impl<'a> Maintenance<'a> {
    /// Claims `shard`, if this handle has not yet.
    pub fn of(shard: &'a Arc<Shard>) -> Result<Self> {
        claim_writer(shard).map(Self::by)
    }

    pub(super) fn by(writer: Writer<'a>) -> Self {
        Self { writer, shard: writer.shard, folder: &writer.shard.folder }
    }

    /// One run of the merging thread. Says when it wants to run again unasked.
    pub(super) fn merge_and_clean_up(&self) -> Result<Option<Duration>> {
        self.merge_in_background()?;
        Ok(self.clean_up()?.then_some(CLEAN_UP_DELAY))
    }
}
