//! Becoming a shard's one writer, and ceasing to be.
//!
//! On a disk, a file lock keeps other writers out. An object store has no locks, so a new writer
//! takes over: it (1) creates the next manifest with a higher epoch, (2) puts a fence at the log's
//! tip, (3) goes on only if its manifest is still the newest, and (4) replays. The old writer's
//! next manifest and next log segment then find their slots taken.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

use super::background::Job;
use super::commit::{Head, Unsettled};
use super::follow::{Follower, Progress};
use super::publish::{Chain, Edit};
use super::tenure::Tenure;
use super::{Shard, marker};
use crate::catalog::Version;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::proto::Manifest;
use crate::store::{LockMode, OpenFile, OpenMode, Store};
use crate::wal::{Claim, Epoch, Log};

pub(super) struct Writer {
    pub claim: Claim,
    /// The version that the claim's replay reached.
    pub claimed_at: Version,
    pub log: Log,
    pub head: Mutex<Head>,
    pub chain: Mutex<Chain>,
    /// One flush, and one compaction or merge, runs at a time.
    pub flushing: Mutex<()>,
    pub merging: Mutex<()>,
    pub indexing: Mutex<()>,
    /// Whether the next flush must take the view logs, even if no memtable is due.
    pub views_due: AtomicBool,
    /// Whether background work has fallen so far behind that writes must wait.
    pub stalled: AtomicBool,
    pub unsettled: Unsettled,
    pub tenure: Tenure,
    lock: Mutex<Option<OpenFile>>,
}

impl Shard {
    /// Makes this handle the writer, if it is not yet.
    pub fn claim(self: &Arc<Self>) -> Result<()> {
        self.writer().map(drop)
    }

    /// The version at which this handle became the writer, if it has.
    pub fn claimed_at(&self) -> Option<Version> {
        self.writer.get().map(|writer| writer.claimed_at)
    }

    /// Fails if it is known that no write can succeed. It claims nothing.
    pub fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        if self.read_only {
            return Err(Error::new(ErrorKind::ReadOnly, "the database was opened read-only"));
        }
        self.writer.get().map_or(Ok(()), |writer| writer.log.check())
    }

    pub(super) fn writer(self: &Arc<Self>) -> Result<&Writer> {
        self.check_open()?;
        if let Some(writer) = self.writer.get() {
            return Ok(writer);
        }
        self.check_writable()?;
        let clock = self.store.clock();
        let deadline = clock.instant().checked_add(self.tuning().busy_timeout);
        loop {
            let mut slot = interrupt::lock(&self.follower)?;
            self.check_open()?;
            let follower = match (self.writer.get(), &mut *slot) {
                (Some(writer), _) => return Ok(writer),
                (None, Some(follower)) => follower,
                (None, None) => return Err(Error::internal("neither writer nor follower")),
            };
            match self.try_claim(follower) {
                Ok(mut writer) => {
                    follower.show(self);
                    let chain = writer.chain.get_mut();
                    chain.pins = follower.pins.hand_over();
                    chain.show(self);
                    let writer = self.writer.get_or_init(|| writer);
                    *slot = None;
                    self.writers.fetch_add(1, Ordering::Relaxed);
                    self.review(writer);
                    self.wake(Job::Merge);
                    self.wake_indexing();
                    return Ok(writer);
                }
                Err(error)
                    if error.kind() == ErrorKind::Busy
                        && deadline.is_none_or(|at| clock.instant() < at) =>
                {
                    drop(slot);
                    interrupt::check()?;
                    clock.sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn try_claim(&self, follower: &mut Follower) -> Result<Writer> {
        let lock = self.lock_folder()?;
        let progress = follower.catch_up(self, false)?;
        let before = &progress.replay.manifest;
        let claim = Claim { epoch: Epoch(before.epoch + 1), writer: Uuid::new_v4() };
        // A writer that did not close may only be paused, so its next slots must stay taken.
        let permanent = !before.closed && lock.is_none();
        let mut manifest = Manifest {
            number: before.number + 1,
            epoch: claim.epoch.0,
            writer: claim.writer.as_bytes().to_vec(),
            closed: false,
            ..Manifest::clone(before)
        };
        manifest.permanent_manifests.extend(permanent.then_some(manifest.number));

        let rival = || Error::new(ErrorKind::Busy, "another writer is claiming the database");
        if !self.manifests.create(&manifest)? {
            return Err(rival());
        }
        let fence = self.segments.fence(progress.reader.position(), claim, permanent)?;
        let tenure = Tenure::since(self.store.clock().instant());
        if self.manifests.newest_number()? != manifest.number {
            return Err(rival());
        }
        if let Err(error) = progress.read_to(self, fence) {
            follower.progress = None;
            let overtaken = self.manifests.newest_number()? != manifest.number;
            return Err(if overtaken { rival() } else { error });
        }
        let Progress { reader, replay } = progress;
        if reader.epoch > claim.epoch {
            return Err(rival());
        }
        manifest.permanent_segments.extend(&reader.fences);
        manifest.permanent_segments.sort_unstable();
        manifest.permanent_segments.dedup();

        if self.membership.is_none() {
            self.record_home()?;
        }
        let log = Log::resume(reader, claim, replay.version(), self.tuning().segment_bytes())?;
        self.files.begin_epoch(claim.epoch, self.manifests.clone());
        Ok(Writer {
            claim,
            claimed_at: replay.version(),
            log,
            head: Mutex::new(Head::new(replay)),
            chain: Mutex::new(Chain::new(&self.files, manifest)),
            flushing: Mutex::new(()),
            merging: Mutex::new(()),
            indexing: Mutex::new(()),
            views_due: AtomicBool::new(false),
            stalled: AtomicBool::new(false),
            unsettled: Unsettled::default(),
            tenure,
            lock: Mutex::new(lock),
        })
    }

    /// On a disk, takes the writer's lock. On an object store, checks that fencing can work.
    fn lock_folder(&self) -> Result<Option<OpenFile>> {
        let (home, locked) = match &self.membership {
            None => (self.id, marker::PATH.into()),
            Some(membership) => (membership.home, self.register(membership)?),
        };
        let folder = match &self.store {
            Store::Disk(folder) => folder,
            Store::Object(folder) => {
                return folder
                    .require_create_only(marker::PATH, marker::contents(home).into())
                    .map(|()| None);
            }
        };
        if self.manifests.newest_number()? == 0 {
            // Whoever made the marker may have died before syncing its name, which must come first.
            folder.sync_dir("")?;
            self.create_dirs()?;
        }
        // The lock is on the marker, or a member's record. People delete a file that looks like a
        // stale lock, and a second writer would then lock a new one.
        let lock = folder.require(&locked, OpenMode::Write)?;
        let note = folder.require(&format!("{}/writer.pid", self.dir), OpenMode::Create)?;
        if !lock.try_lock(LockMode::Exclusive)? {
            let holder = String::from_utf8_lossy(&note.read(0, 10)?).trim().parse::<u32>();
            let holder = holder.map_or("another process".into(), |id| format!("process {id}"));
            let place = self.store.locate(if self.membership.is_some() { &self.dir } else { "" });
            return Err(Error::new(
                ErrorKind::Busy,
                format!("{holder} is writing to {place}; close it, or raise busy_timeout"),
            ));
        }
        note.write(format!("{:<10}\n", std::process::id()).as_bytes(), 0)?;
        self.delete_temporaries().map(|()| Some(lock))
    }

    pub(super) fn create_dirs(&self) -> Result<()> {
        let dirs = [&self.segments.dir, &self.files.dir, &self.manifests.dir];
        dirs.into_iter().try_for_each(|dir| self.store.create_dir(dir))
    }

    /// Leaves the shard so that the next open is quick, and says so in a last manifest.
    pub(super) fn resign(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        // A commit under way finishes first. Later ones see that the shard is closed.
        drop(writer.head.lock());
        let outcome = writer.log.sync_all().and_then(|()| {
            if writer.log.check().is_err() {
                // Every commit that was acknowledged is durable, and nothing more can be written.
                return Ok(());
            }
            let tidied = self.tidy_for_close(writer);
            self.publish(writer, Edit::Close)
                .and(tidied)
                .and_then(|()| self.clean_up(writer).map(drop))
        });
        // Under the chain, so that no manifest of this writer follows the next one's claim.
        let _chain = writer.chain.lock();
        writer.log.refuse_writes(Error::new(ErrorKind::Cancelled, "the database is closed"));
        writer.lock.lock().take();
        outcome.or_else(|error| {
            if error.kind() == ErrorKind::Fenced && writer.log.sync_all().is_ok() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}
