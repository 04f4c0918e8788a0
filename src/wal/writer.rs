//! Group commit: of the threads that wait for the log, one syncs for all.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::disk::DiskAppender;
use super::object::ObjectAppender;
use super::{Claim, Position, Reader};
use crate::catalog::Version;
use crate::store::Store;
use crate::{Error, Result};

/// Frame lengths and offsets are 32 bits.
const MAX_RECORD_BYTES: usize = 1 << 31;

/// How long a sync gives way to threads that may join it.
const PATIENCE: Duration = Duration::from_micros(100);

/// Makes what was appended before it durable, and says how far that is. Runs with no lock held.
pub(super) type SyncJob = Box<dyn FnOnce() -> Result<Position> + Send>;

pub(super) trait Appender: Send {
    fn append(&mut self, payload: &[u8]) -> Result<()>;
    /// Lets what was appended survive the death of the process, where that is cheap.
    fn hand_over(&mut self) -> Result<()>;
    fn begin_sync(&mut self) -> Result<SyncJob>;
    fn finish_sync(&mut self, synced: Position) -> Result<()>;
    /// A position at or before that of the next record.
    fn end(&self) -> Position;
    /// The work of replaying from `from`, in bytes.
    fn cost_since(&self, from: Position) -> u64;
    fn set_capacity(&mut self, capacity: u64);
}

/// The writer's end of the log.
pub(crate) struct Log {
    tail: Mutex<Tail>,
    sync_ended: Condvar,
}

struct Tail {
    appender: Box<dyn Appender>,
    appended: Version,
    synced: Version,
    synced_end: Position,
    syncing: bool,
    syncs: u64,
    /// How many commits were under way at the end of the last sync, its own included.
    crowd: u64,
    /// Set for good by the first failure: a second `fsync` can report success for lost bytes.
    failure: Option<Error>,
}

impl Tail {
    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn record<T>(&mut self, outcome: Result<T>) -> Result<T> {
        if let (Err(error), None) = (&outcome, &self.failure) {
            self.failure =
                Some(error.clone().context("writes are refused until the database is reopened"));
        }
        outcome
    }
}

impl Log {
    /// Takes over from a `reader` that has found the end of the log, at `version`.
    pub fn resume(
        reader: &Reader,
        claim: Claim,
        version: Version,
        segment_bytes: u64,
    ) -> Result<Self> {
        let appender: Box<dyn Appender> = match &reader.segments.store {
            Store::Disk(folder) => {
                Box::new(DiskAppender::resume(folder.clone(), reader, claim, segment_bytes)?)
            }
            Store::Object(_) => Box::new(ObjectAppender::resume(reader, claim)),
        };
        let synced_end = appender.end();
        let (appended, synced) = (version, version);
        let tail = Tail {
            appender,
            appended,
            synced,
            synced_end,
            syncing: false,
            syncs: 0,
            crowd: 0,
            failure: None,
        };
        Ok(Self { tail: Mutex::new(tail), sync_ended: Condvar::new() })
    }

    /// Appends the commit of `version`, and says from where replay would find it.
    /// Without `hand_over`, it stays in this process until the next sync.
    pub fn append(&self, version: Version, record: &[u8], hand_over: bool) -> Result<Position> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Error::limit("a commit may log at most 2 GB; lower memtable_size"));
        }
        let mut tail = self.tail.lock();
        tail.check()?;
        let position = tail.appender.end();
        let mut outcome = tail.appender.append(record);
        if hand_over {
            outcome = outcome.and_then(|()| tail.appender.hand_over());
        }
        tail.record(outcome)?;
        tail.appended = version;
        Ok(position)
    }

    /// Returns once the commits through `version` are durable.
    pub fn sync(&self, version: Version) -> Result<()> {
        let mut tail = self.tail.lock();
        while tail.synced < version {
            tail.check()?;
            if tail.syncing {
                self.sync_ended.wait(&mut tail);
                continue;
            }
            tail.syncing = true;
            let outcome = Self::lead_sync(&mut tail);
            tail.syncing = false;
            self.sync_ended.notify_all();
            // The commits are safe if only the note after the sync failed. Later ones are refused.
            if let Err(error) = tail.record(outcome)
                && tail.synced < version
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn lead_sync(tail: &mut MutexGuard<'_, Tail>) -> Result<()> {
        // Those whom the last sync released are probably about to commit again, and can share this one.
        let started = Instant::now();
        while tail.appended.0 - tail.synced.0 < tail.crowd && started.elapsed() < PATIENCE {
            MutexGuard::unlocked(tail, std::thread::yield_now);
        }
        tail.check()?;
        let (version, job) = (tail.appended, tail.appender.begin_sync()?);
        let end = MutexGuard::unlocked(tail, job)?;
        // A sync by `append` may have failed meanwhile, and taken this one's error with it.
        tail.check()?;
        tail.crowd = tail.appended.0 - tail.synced.0;
        (tail.synced, tail.synced_end) = (version, end);
        tail.syncs += 1;
        tail.appender.finish_sync(end)
    }

    /// Makes every commit so far durable.
    pub fn sync_all(&self) -> Result<()> {
        let appended = self.tail.lock().appended;
        self.sync(appended)
    }

    /// A position at or before that of every commit still to come.
    pub fn end(&self) -> Position {
        self.tail.lock().appender.end()
    }

    /// How far the log is durable.
    pub fn synced_end(&self) -> Position {
        self.tail.lock().synced_end
    }

    /// The work of replaying from `from`, in bytes.
    pub fn cost_since(&self, from: Position) -> u64 {
        self.tail.lock().appender.cost_since(from)
    }

    pub fn set_segment_bytes(&self, bytes: u64) {
        self.tail.lock().appender.set_capacity(bytes);
    }

    pub fn syncs(&self) -> u64 {
        self.tail.lock().syncs
    }

    /// Fails if the log refuses writes.
    pub fn check(&self) -> Result<()> {
        self.tail.lock().check()
    }

    /// Refuses all further writes, because of `error`, which is handed back.
    pub fn fail<T>(&self, error: Error) -> Result<T> {
        self.tail.lock().record(Err(error))
    }
}
