//! Group commit: of the threads that wait for the log, one syncs for all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use super::appender::Appender;
use super::disk_appender::DiskAppender;
use super::latch::Latch;
use super::object::ObjectAppender;
use super::shared::SharedLog;
use super::{Claim, Position, Reader};
use crate::catalog::Version;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::{self, POLL_PERIOD};
use crate::store::{DiskFolder, Store, Word};

/// Frame lengths and offsets are 32 bits.
const MAX_RECORD_BYTES: usize = 1 << 31;

/// How long a sync waits for each further commit of its group.
const GROUP_COMMIT_DELAY: Duration = Duration::from_micros(100);
/// How long it waits for all of them.
const LONGEST_GROUP_COMMIT_DELAY: Duration = Duration::from_millis(1);

/// One process's end of the log.
pub(crate) struct Log {
    tail: Mutex<Tail>,
    shared: SharedLog,
}

struct Tail {
    appender: Box<dyn Appender>,
    appended: Version,
    /// How far its own syncs have reached.
    synced_end: Position,
    syncing: bool,
    /// Opens when that sync ends. The first thread to wait for it makes this.
    sync_ended: Option<Arc<Latch>>,
    syncs: u64,
    /// How many threads have come to wait since this process last began a sync. It does not count
    /// commits, or a stream of buffered ones would hold up every sync.
    waiting: u64,
    /// How many threads the next sync waits for: those that the last sync served, and those that
    /// came while it ran.
    expected_group: u64,
    /// The last commit of a sync that failed and must be repeated.
    in_doubt: Option<Version>,
    /// How many syncs have failed in a way that allows a retry, and the last such error.
    failed_syncs: (u64, Option<Error>),
    /// Why writes are refused. Any failure that cannot be repeated sets this for good, because a
    /// second `fsync` can report success for lost bytes.
    failure: Option<Error>,
    /// Where other processes learn of a failure.
    failures: Word,
}

impl Tail {
    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn record<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            self.failures.increment();
            self.refuse_writes(error);
        })
    }

    fn refuse_writes(&mut self, cause: &Error) {
        // A later failure may come after closing, when the file is no longer this writer's.
        if self.failure.is_some() {
            return;
        }
        self.failure =
            Some(cause.clone().context("writes are refused until the database is reopened"));
        // A caller who is told that its commit is in doubt will look for it in the file.
        if let Err(error) = self.appender.write_held_back() {
            tracing::warn!(%error, "commits stay in doubt until this handle is closed");
        }
    }
}

impl Log {
    /// For a writer that is alone. It takes over from a `reader` that has found the end of the log,
    /// at `version`, and makes all before that durable.
    pub fn resume(
        reader: &Reader,
        claim: Claim,
        version: Version,
        segment_bytes: u64,
        shared: SharedLog,
    ) -> Result<Self> {
        let appender: Box<dyn Appender> = match &reader.segments.store {
            Store::Disk(folder) => {
                let mut appender = DiskAppender::open(
                    folder.clone(),
                    reader,
                    claim,
                    segment_bytes,
                    shared.clone(),
                )?;
                appender.repair()?;
                shared.marked.raise(appender.end());
                shared.synced_end.raise(appender.end());
                Box::new(appender)
            }
            Store::Object(_) => Box::new(ObjectAppender::resume(reader, claim)),
        };
        shared.synced.raise(version.0);
        Ok(Self::new(appender.end(), appender, version, shared))
    }

    /// For a writer that joins others on a disk, at the place and `version` that `reader` has reached.
    pub fn join(
        folder: &DiskFolder,
        reader: &Reader,
        claim: Claim,
        (version, segment_bytes): (Version, u64),
        shared: SharedLog,
    ) -> Result<Self> {
        let appender =
            DiskAppender::open(folder.clone(), reader, claim, segment_bytes, shared.clone())?;
        Ok(Self::new(shared.synced_end.get(), Box::new(appender), version, shared))
    }

    fn new(
        synced_end: Position,
        appender: Box<dyn Appender>,
        appended: Version,
        shared: SharedLog,
    ) -> Self {
        let tail = Tail {
            appender,
            appended,
            synced_end,
            syncing: false,
            sync_ended: None,
            syncs: 0,
            waiting: 0,
            expected_group: 0,
            in_doubt: None,
            failed_syncs: (0, None),
            failure: None,
            failures: shared.failures.clone(),
        };
        Self { tail: Mutex::new(tail), shared }
    }

    /// Whether another process has appended what this one has not read, or is in the middle of that.
    pub fn is_behind(&self) -> bool {
        let tail = self.tail.lock();
        self.shared.appending.get() != 0 || tail.appender.end() < self.shared.end.get()
    }

    /// The next record that another process has appended, which is the commit of `version` unless it
    /// is empty. It may not be durable yet.
    pub fn read_next(&self, version: Version) -> Result<Option<(Position, Bytes)>> {
        let mut tail = self.tail.lock();
        let next = tail.appender.read_next()?;
        if next.as_ref().is_some_and(|(_, record)| !record.is_empty()) {
            tail.appended = version;
        }
        Ok(next)
    }

    /// For a new holder of the turn that has read every record: repairs what the last one left.
    pub fn take_over_end(&self) -> Result<()> {
        let mut tail = self.tail.lock();
        tail.check()?;
        let outcome = tail.appender.take_over_end();
        tail.record(outcome)
    }

    /// Appends the commit of `version`, and says from where replay would find it. The caller holds
    /// the turn.
    pub fn append(&self, version: Version, record: &[u8]) -> Result<Position> {
        self.append_by(version, record, |tail| tail.appender.append(record))
    }

    /// A quicker [`append`](Self::append), for a writer that has had no peers and a commit that
    /// counts only once it is durable.
    pub fn append_alone(&self, version: Version, record: &[u8]) -> Result<Position> {
        self.append_by(version, record, |tail| {
            if tail.syncing || tail.expected_group > 1 {
                return tail.appender.hold_back(record);
            }
            // With no group to wait for, the device can work while the rows go to the memtable.
            tail.appender.append(record).inspect(|()| tail.appender.start_writeback())
        })
    }

    fn append_by(
        &self,
        version: Version,
        record: &[u8],
        append: impl FnOnce(&mut Tail) -> Result<()>,
    ) -> Result<Position> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Error::limit("a commit may log at most 2 GB; lower memtable_size"));
        }
        let mut tail = self.tail.lock();
        tail.check()?;
        let position = tail.appender.end();
        let outcome = append(&mut tail);
        tail.record(outcome)?;
        tail.appended = version;
        Ok(position)
    }

    /// Whether the log on a disk is durable further than any frame says.
    pub fn is_mark_due(&self) -> bool {
        self.shared.synced_end.get() > self.shared.marked.get()
    }

    /// Appends a frame that only says how far the log is durable. The caller holds the turn.
    pub fn mark(&self) -> Result<()> {
        let mut tail = self.tail.lock();
        tail.check()?;
        let outcome = tail.appender.append(&[]);
        tail.record(outcome)
    }

    /// Returns once the commits through `version` are durable.
    ///
    /// On an object store they stay in the log if this fails, and a later call may succeed.
    pub fn sync(&self, version: Version) -> Result<()> {
        if self.synced_version() >= version {
            return Ok(());
        }
        let mut tail = self.tail.lock();
        let failed_syncs = tail.failed_syncs.0;
        tail.waiting += 1;
        while self.synced_version() < version {
            tail.check()?;
            // The leader has retried for long enough. Those who waited for it do not each start over.
            if let (count, Some(error)) = &tail.failed_syncs
                && *count > failed_syncs
            {
                return Err(error.clone());
            }
            if tail.syncing { wait_for_leader(tail) } else { self.lead(tail) }?;
            // The threads of a group wake together, and would all queue for the lock.
            if self.synced_version() >= version {
                break;
            }
            tail = self.tail.lock();
        }
        Ok(())
    }

    /// Syncs for all who wait, and wakes them.
    fn lead(&self, mut tail: MutexGuard<'_, Tail>) -> Result<()> {
        tail.syncing = true;
        let outcome = self.sync_group(&mut tail);
        tail.syncing = false;
        if let Some(ended) = tail.sync_ended.take() {
            drop(tail);
            ended.open();
        }
        outcome
    }

    fn sync_group(&self, tail: &mut MutexGuard<'_, Tail>) -> Result<()> {
        gather_group(tail);
        tail.check()?;
        let version = tail.in_doubt.unwrap_or(tail.appended);
        let (covered, failures) = (std::mem::take(&mut tail.waiting), self.shared.failures.get());
        let outcome = tail.appender.begin_sync().and_then(|job| MutexGuard::unlocked(tail, job));
        if let Err(error) = &outcome
            && tail.appender.can_repeat_sync()
            && matches!(error.kind(), ErrorKind::Io | ErrorKind::Cancelled)
        {
            tail.in_doubt = Some(version);
            if error.kind() == ErrorKind::Io {
                tail.failed_syncs = (tail.failed_syncs.0 + 1, Some(error.clone()));
            }
            return Err(error.clone());
        }
        let end = tail.record(outcome)?;
        // A sync by `append` may have failed meanwhile, and taken this one's error with it.
        tail.check()?;
        (tail.expected_group, tail.syncs) = (covered + tail.waiting, tail.syncs + 1);
        // Another process's sync may have failed too. Then this sync proves nothing, and the caller
        // begins another.
        if self.shared.failures.get() == failures {
            (tail.synced_end, tail.in_doubt) = (end, None);
            tail.appender.finish_sync(end);
            self.shared.synced.raise(version.0);
        }
        Ok(())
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

    /// The end of the last append that any process has finished.
    pub fn shared_end(&self) -> Position {
        self.shared.end.get()
    }

    /// The last commit that any process has made durable.
    pub fn synced_version(&self) -> Version {
        Version(self.shared.synced.get())
    }

    /// How far the log is durable.
    pub fn synced_end(&self) -> Position {
        self.tail.lock().synced_end.max(self.shared.synced_end.get())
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

/// Waits for the sync that is under way. Only on an object store may the wait be cut short.
fn wait_for_leader(mut tail: MutexGuard<'_, Tail>) -> Result<()> {
    let ended = tail.sync_ended.get_or_insert_default().clone();
    let may_give_up = tail.appender.can_repeat_sync();
    drop(tail);
    if !may_give_up {
        ended.wait();
    } else if !ended.wait_for(POLL_PERIOD) {
        interrupt::check_after_grace()?;
    }
    Ok(())
}

/// Waits while threads keep joining the group. Those whom the last sync released are probably about
/// to commit again, and can share the next.
fn gather_group(tail: &mut MutexGuard<'_, Tail>) {
    let started = Instant::now();
    let (mut joined, mut patience) = (tail.waiting, GROUP_COMMIT_DELAY);
    while joined < tail.expected_group && started.elapsed() < patience {
        MutexGuard::unlocked(tail, std::thread::yield_now);
        if tail.waiting > joined {
            joined = tail.waiting;
            patience = LONGEST_GROUP_COMMIT_DELAY.min(started.elapsed() + GROUP_COMMIT_DELAY);
        }
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::store::SharedPage;
    use crate::wal::{Epoch, Segments};

    #[test]
    fn no_sync_waits_for_buffered_commits_to_come_again() {
        let segments = Segments::new(Store::memory(), Uuid::nil(), "shard");
        let reader = Reader::new(segments, Position::start_of(1));
        let claim = Claim { epoch: Epoch(1), writer: Uuid::nil() };
        let shared = SharedLog::new(&mut SharedPage::private().layout());
        let log = Log::resume(&reader, claim, Version(0), 1 << 20, shared).unwrap();
        for version in 1..=100 {
            log.append(Version(version), b"a commit").unwrap();
        }
        log.sync_all().unwrap();
        assert_eq!(log.synced_version(), Version(100));
        assert_eq!(log.tail.lock().expected_group, 1);
    }
}
