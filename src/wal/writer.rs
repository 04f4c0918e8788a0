//! Group commit: of the threads that wait for the log, one syncs for all.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::appender::Appender;
use super::disk::DiskAppender;
use super::object::ObjectAppender;
use super::{Claim, Position, Reader};
use crate::catalog::Version;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::{self, POLL_PERIOD};
use crate::store::Store;

/// Frame lengths and offsets are 32 bits.
const MAX_RECORD_BYTES: usize = 1 << 31;

/// How long a sync gives way to threads that may join it.
const PATIENCE: Duration = Duration::from_micros(100);

/// When an appended record leaves this process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivery {
    /// At once where that is cheap, so that a buffered commit survives the death of the process.
    AtOnce,
    WithSync,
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
    /// The last commit of a sync that failed and must be repeated.
    in_doubt: Option<Version>,
    /// How often the store has failed a sync that can be repeated, and with what error last.
    setbacks: (u64, Option<Error>),
    /// Why writes are refused. Any failure that cannot be repeated sets this for good, because a
    /// second `fsync` can report success for lost bytes.
    failure: Option<Error>,
}

impl Tail {
    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn record<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.refuse_writes(error))
    }

    fn refuse_writes(&mut self, cause: &Error) {
        self.failure.get_or_insert_with(|| {
            cause.clone().context("writes are refused until the database is reopened")
        });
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
            in_doubt: None,
            setbacks: (0, None),
            failure: None,
        };
        Ok(Self { tail: Mutex::new(tail), sync_ended: Condvar::new() })
    }

    /// Appends the commit of `version`, and says from where replay would find it.
    pub fn append(&self, version: Version, record: &[u8], delivery: Delivery) -> Result<Position> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Error::limit("a commit may log at most 2 GB; lower memtable_size"));
        }
        let mut tail = self.tail.lock();
        tail.check()?;
        let position = tail.appender.end();
        let mut outcome = tail.appender.append(record);
        if delivery == Delivery::AtOnce {
            outcome = outcome.and_then(|()| tail.appender.hand_over());
        }
        tail.record(outcome)?;
        tail.appended = version;
        Ok(position)
    }

    /// Returns once the commits through `version` are durable.
    ///
    /// On an object store they stay in the log if this fails, and a later call may succeed.
    pub fn sync(&self, version: Version) -> Result<()> {
        let mut tail = self.tail.lock();
        let setbacks = tail.setbacks.0;
        while tail.synced < version {
            tail.check()?;
            // The leader has retried for long enough. Those who waited for it do not each start over.
            if let (count, Some(error)) = &tail.setbacks
                && *count > setbacks
            {
                return Err(error.clone());
            }
            if tail.syncing {
                self.wait_for_leader(&mut tail)?;
                continue;
            }
            tail.syncing = true;
            let outcome = Self::lead_sync(&mut tail);
            tail.syncing = false;
            self.sync_ended.notify_all();
            // The commits are safe if only the note after the sync failed. Later ones are refused.
            if let Err(error) = outcome
                && tail.synced < version
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn wait_for_leader(&self, tail: &mut MutexGuard<'_, Tail>) -> Result<()> {
        if !tail.appender.can_repeat_sync() {
            self.sync_ended.wait(tail);
        } else if self.sync_ended.wait_for(tail, POLL_PERIOD).timed_out() {
            interrupt::check_after_grace()?;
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
        let version = tail.in_doubt.unwrap_or(tail.appended);
        let outcome = tail.appender.begin_sync().and_then(|job| MutexGuard::unlocked(tail, job));
        if let Err(error) = &outcome
            && tail.appender.can_repeat_sync()
            && matches!(error.kind(), ErrorKind::Io | ErrorKind::Cancelled)
        {
            tail.in_doubt = Some(version);
            if error.kind() == ErrorKind::Io {
                tail.setbacks = (tail.setbacks.0 + 1, Some(error.clone()));
            }
            return Err(error.clone());
        }
        let end = tail.record(outcome)?;
        // A sync by `append` may have failed meanwhile, and taken this one's error with it.
        tail.check()?;
        tail.crowd = tail.appended.0 - tail.synced.0;
        (tail.synced, tail.synced_end, tail.in_doubt) = (version, end, None);
        tail.syncs += 1;
        let noted = tail.appender.finish_sync(end);
        tail.record(noted)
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

    /// Refuses all further writes, because of `error` unless there is an earlier reason.
    pub fn refuse_writes(&self, error: Error) {
        self.tail.lock().refuse_writes(&error);
    }
}
