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
//! publishes a manifest, so a crash at any point loses only the step itself. Of several writers on a
//! disk, any may do a step, and a lease keeps the others from doing it too.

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
use super::sharing::Duty;
use super::writer::{Writer, claim_writer};
use crate::error::{ErrorKind, Result};
use crate::interrupt;

/// How long clean-up waits before it looks again at what it had to leave.
const CLEAN_UP_DELAY: Duration = Duration::from_secs(2);

/// How often a thread looks whether another process has finished a duty.
const LEASE_POLL: Duration = Duration::from_millis(20);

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

    /// Does `work` as the one thread that has `duty`, from the newest layers. It is done again if
    /// another process has taken the duty over and was faster.
    fn on_duty<T>(&self, duty: Duty, work: impl Fn() -> Result<T>) -> Result<T> {
        let _in_this_process = interrupt::lock(&self.writer.duties[duty as usize])?;
        let clock = self.folder.store.clock();
        loop {
            let lease = self.writer.sharing.try_lease(duty, clock)?;
            self.writer.settle_manifest()?;
            self.writer.see_visible_commits()?;
            if lease.is_none() {
                interrupt::check().and_then(|()| self.shard.check_open())?;
                clock.sleep(LEASE_POLL);
                continue;
            }
            match work() {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                outcome => return outcome,
            }
        }
    }

    /// One run of the merging thread. Says when it wants to run again unasked.
    pub(super) fn merge_and_clean_up(&self) -> Result<Option<Duration>> {
        self.on_duty(Duty::Merging, || self.merge_in_background())?;
        Ok(self.clean_up()?.then_some(CLEAN_UP_DELAY))
    }
}
