//! The end of the commits, and making them visible once they are durable.
//!
//! On an object store a commit whose put fails stays in the log, and is *settled* by putting it again:
//! in the background, and before any later statement.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::MutexGuard;

use super::Writer;
use crate::catalog::{StorageId, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::{self, POLL_PERIOD};
use crate::proto::Manifest;
use crate::shard::background::Job;
use crate::shard::folder::Undecided;
use crate::shard::follower::Replay;
use crate::shard::state::{Applied, Changes, Current, Layers, LoggedRef, State};
use crate::table::Run;
use crate::wal::Position;

/// Memtable sizes are looked at after this many commits at the latest.
const COMMITS_PER_REVIEW: usize = 64;

/// A commit's place in the log.
pub(super) struct Logged {
    pub version: Version,
    pub time: i64,
    pub at: Position,
    pub bytes: usize,
}

/// The end of the commits, durable or not.
pub(crate) struct Head {
    pub version: Version,
    /// When `version` was committed. It never goes back, so that a time names one version.
    pub time: i64,
    /// The files that unflushed commits name.
    pub logged: Vec<LoggedRef>,
    /// The commits and bytes since memtable sizes were looked at.
    unreviewed: (usize, usize),
    /// The layers of dropped tables, by the commit that dropped them. A follower may read them
    /// until a manifest reflects that.
    pub dropped: Vec<(Version, Arc<Layers>)>,
    /// The last commit that names or drops files, for as long as no manifest reflects it.
    pub wants_manifest: Option<Version>,
    /// What the last commit made, while readers may not have it because it is not yet durable.
    pub hidden: Option<UnsyncedState>,
    /// The record after `version`, if it is a prepared one whose outcome is not known yet.
    pub undecided: Option<Undecided>,
}

/// The state after a change to the catalog or a bulk write.
pub(crate) struct UnsyncedState {
    pub state: Arc<State>,
    generations: Vec<(StorageId, Arc<Run>)>,
}

/// The commits that have failed and may yet take effect, as on an object store they can.
#[derive(Default)]
pub(crate) struct Unsettled {
    /// Whether the log must be synced before the next commit.
    is_due: AtomicBool,
    /// The last failed commit that only added rows to memtables.
    pub(super) rows_through: AtomicU64,
    /// Whether a failed commit has left an [`UnsyncedState`].
    pub(super) hides_state: AtomicBool,
}

impl Head {
    pub fn new(replay: &Replay) -> Self {
        let version = replay.version();
        Self {
            version,
            time: replay.time,
            logged: replay.logged.clone(),
            unreviewed: (0, 0),
            dropped: Vec::new(),
            wants_manifest: None,
            hidden: None,
            undecided: replay.undecided.clone(),
        }
    }

    /// Lets go of what had to stay until a manifest reflected it, as `manifest` now does.
    pub(super) fn release_what_is_in(&mut self, manifest: &Manifest) {
        let version = Version(manifest.version);
        let flushed: HashMap<_, _> = manifest.flushed_versions().collect();
        self.logged
            .retain(|file| file.version.0 > *flushed.get(&file.storage.0).unwrap_or(&version.0));
        self.dropped.retain(|(dropped_at, _)| *dropped_at > version);
        self.wants_manifest.take_if(|wanted| *wanted <= version);
    }
}

impl<'a> Writer<'a> {
    /// The head, with no commit before it whose outcome is unknown.
    pub fn settled_head(&self) -> Result<MutexGuard<'a, Head>> {
        let mut head = interrupt::lock(&self.inner.head)?;
        self.log.check()?;
        if self.unsettled.is_due.load(Ordering::SeqCst) {
            self.settle(&mut head)?;
        }
        Ok(head)
    }

    /// Applies the next commit, this process's or another's, to `state`, which is the current one.
    pub(super) fn apply(
        &self,
        head: &mut Head,
        mut state: Arc<State>,
        changes: Changes,
        commit: Logged,
    ) -> Result<()> {
        let (before, structural, version) =
            (state.clone(), changes.is_structural(), commit.version);
        let applied = state.apply(&self.folder.files, changes, version, commit.at);
        let Applied { logged, generations, dropped, adds_blobs } =
            applied.or_else(|error| self.log.fail(error))?;
        (head.version, head.time) = (version, commit.time);
        head.logged.extend(logged);
        if !(generations.is_empty() && dropped.is_empty()) {
            head.wants_manifest = Some(version);
        }
        head.dropped.extend(dropped.into_iter().map(|layers| (version, layers)));
        if structural {
            head.hidden = Some(UnsyncedState { state, generations });
            return self.settle(head).map_err(|error| {
                self.unsettled.hides_state.store(true, Ordering::SeqCst);
                self.leave_unsettled(error)
            });
        }
        let has_new_layers = !Arc::ptr_eq(&state, &before);
        if has_new_layers {
            self.install(state, None, &[]);
        }
        let (commits, bytes) = (head.unreviewed.0 + 1, head.unreviewed.1 + commit.bytes);
        head.unreviewed = (commits, bytes);
        if has_new_layers
            || adds_blobs
            || commits >= COMMITS_PER_REVIEW
            || bytes >= self.shard.tuning().flush_bytes() / 32
        {
            head.unreviewed = (0, 0);
            self.review();
        }
        Ok(())
    }

    /// A read must not miss a commit that has failed and then appears.
    pub fn settle_for_read(&self) -> Result<()> {
        while self.unsettled.hides_state.load(Ordering::SeqCst) {
            match self.head.try_lock_for(POLL_PERIOD) {
                Some(mut head) => self.settle(&mut head)?,
                None => interrupt::check()?,
            }
        }
        let failed = Version(self.unsettled.rows_through.load(Ordering::SeqCst));
        if failed > Version(0) && failed > self.shard.current.lock().version {
            self.log.sync(failed)?;
            self.make_visible(failed);
        }
        Ok(())
    }

    /// Makes every commit so far durable and visible.
    pub(super) fn settle(&self, head: &mut Head) -> Result<()> {
        self.log.sync(head.version)?;
        if let Some(UnsyncedState { state, generations }) = head.hidden.take() {
            self.install(state, Some(head.version), &generations);
            self.review();
            self.wake_indexing();
            if head.wants_manifest.is_some() {
                self.shard.wake(Job::Flush);
            }
        }
        self.make_visible(head.version);
        self.unsettled.hides_state.store(false, Ordering::SeqCst);
        self.unsettled.is_due.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// Notes that a sync failed with `error`, and gives the error for the commits that needed it.
    pub(super) fn leave_unsettled(&self, error: Error) -> Error {
        if self.log.check().is_err() {
            return error;
        }
        self.unsettled.is_due.store(true, Ordering::SeqCst);
        self.shard.wake(Job::Sync);
        Error::new(ErrorKind::Io, format!("the commit may still take effect: {error}"))
    }

    /// The background job that makes buffered and unsettled commits durable.
    pub fn sync_log(&self) -> Result<()> {
        // If this fails, no further buffered commit is acknowledged until the store works again.
        self.log.sync_all().inspect_err(|_| self.unsettled.is_due.store(true, Ordering::SeqCst))?;
        self.mark_log();
        match self.unsettled.is_due.load(Ordering::SeqCst) {
            true => self.settled_head().map(drop),
            false => Ok(()),
        }
    }

    pub(super) fn make_visible(&self, version: Version) {
        let mut current = self.shard.current.lock();
        if self.shard.is_writer() {
            self.show(&mut current, version);
        }
    }

    /// Lets this handle's readers see the commits through `version`, and then those of others.
    fn show(&self, current: &mut Current, version: Version) {
        if version > current.version {
            current.version = version;
            self.shown.store(version.0, Ordering::SeqCst);
            self.sharing.visible.raise(version.0);
            self.shard.advanced.notify_all();
        }
    }

    /// Makes `state` current. Its files may hold commits through `durable`, which become visible
    /// in the same step. Open transactions learn of the generations in `fresh`.
    pub fn install(
        &self,
        state: Arc<State>,
        durable: Option<Version>,
        fresh: &[(StorageId, Arc<Run>)],
    ) {
        let mut current = self.shard.current.lock();
        if !self.shard.is_writer() {
            return;
        }
        let outdated = current.replace_state(state);
        self.show(&mut current, durable.unwrap_or_default());
        for watch in current.watches.iter().filter_map(Weak::upgrade) {
            watch.0.lock().extend_from_slice(fresh);
        }
        // Freeing a memtable takes a while, and readers need the lock.
        drop(current);
        drop(outdated);
    }
}
