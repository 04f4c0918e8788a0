//! Taking on what the other writers on a disk have committed and published.
//!
//! A reader reads the log as far as any process has made commits visible, and the holder of the turn
//! reads it to its end. Manifests matter only to memory and to clean-up, so they are adopted in the
//! background. With no other writer, all of this is a look at a word of shared memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use prost::Message;

use super::Writer;
use super::head::{Head, Logged};
use super::publish::ManifestChain;
use crate::catalog::{StorageId, Version};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::proto::{Commit, Manifest, WriterPin};
use crate::shard::background::Job;
use crate::shard::folder::Undecided;
use crate::shard::state::{Changes, State, Stored};
use crate::table::Run;
use crate::wal::Position;

/// How often an idle writer catches up, moves its pin on and renews its leases.
const PERIOD: Duration = Duration::from_millis(250);
/// A reader that is more than this many manifests behind adopts them itself, or its memtables would
/// grow unbounded.
const MOST_BEHIND: u64 = 8;

impl Writer<'_> {
    /// Shows this handle's readers every commit that any process has acknowledged.
    #[inline]
    pub fn see_visible_commits(&self) -> Result<()> {
        let visible = Version(self.sharing.visible.get());
        if visible.0 <= self.shown.load(Ordering::SeqCst) {
            Ok(())
        } else {
            self.see_through(visible)
        }
    }

    fn see_through(&self, visible: Version) -> Result<()> {
        let adopted = self.shard.current.lock().manifest.number;
        match self.sharing.manifest.get().saturating_sub(adopted) {
            0 => {}
            1..=MOST_BEHIND => self.shard.wake(Job::Pins),
            _ => self.see_published_manifests()?,
        }
        let mut head = interrupt::lock(&self.head)?;
        self.read_log_until(&mut head, |head| head.version >= visible)?;
        self.make_visible(visible);
        Ok(())
    }

    /// Adopts every manifest whose statement may have been acknowledged.
    pub fn see_published_manifests(&self) -> Result<()> {
        let adopted = self.shard.current.lock().manifest.number;
        match self.sharing.manifest.get() > adopted && self.sharing.has_had_peers() {
            true => self.adopt_manifests(&mut *interrupt::lock(&self.chain)?),
            false => Ok(()),
        }
    }

    /// For the holder of the turn: reads all of the log, and makes its end fit for appending.
    pub(super) fn reach_end_of_log(&self, head: &mut Head) -> Result<()> {
        if self.sharing.has_had_peers() && self.log.is_behind() {
            self.read_log(head, |_| !self.log.is_behind())?;
            self.log.take_over_end()?;
        }
        Ok(())
    }

    /// Applies others' commits until it `has_enough` or there are no more. Says which it was.
    pub(super) fn read_log(
        &self,
        head: &mut Head,
        has_enough: impl Fn(&Head) -> bool,
    ) -> Result<bool> {
        if head.hidden.is_some() {
            self.settle(head)?;
        }
        while !has_enough(head) {
            let last =
                head.undecided.as_ref().map_or(head.version, |held| Version(held.commit.version));
            match self.log.read_next(last.next())? {
                None if self.apply_if_committed(head)? => {}
                None => return Ok(has_enough(head)),
                Some((_, mark)) if mark.is_empty() => {}
                Some((at, record)) => {
                    let commit = self.folder.read_commit(at, &record);
                    let commit = commit.or_else(|error| self.log.fail(error))?;
                    if let Some(held) = self.set_undecided(head, None) {
                        self.apply_commit(head, held.at, held.into_commit().resolved_by(&commit))?;
                    }
                    match commit.prepared {
                        Some(_) => drop(self.set_undecided(head, Some(Undecided::new(at, commit)))),
                        None => self.apply_commit(head, at, commit)?,
                    }
                }
            }
        }
        Ok(true)
    }

    /// [`read_log`](Self::read_log), where the log is known to go that far.
    fn read_log_until(&self, head: &mut Head, is_there: impl Fn(&Head) -> bool) -> Result<()> {
        match self.read_log(head, &is_there)? {
            true => Ok(()),
            // The decision of the last record may have gone, if a later one has come meanwhile.
            false if head.undecided.is_some() && self.read_log(head, &is_there)? => Ok(()),
            false => Err(self
                .folder
                .segments
                .damaged(self.log.end().segment, "commits are missing or unreadable")),
        }
    }

    /// Applies a commit that another process has logged, or an earlier writer.
    pub(super) fn apply_commit(&self, head: &mut Head, at: Position, commit: Commit) -> Result<()> {
        let state = self.shard.state();
        let decoded = self.decode(&state, head.version.next(), at, commit);
        let (changes, logged) = decoded.or_else(|error| self.log.fail(error))?;
        self.apply(head, state, changes, logged)
    }

    fn decode(
        &self,
        state: &State,
        version: Version,
        at: Position,
        commit: Commit,
    ) -> Result<(Changes, Logged)> {
        let damaged = |problem| self.folder.segments.damaged(at.segment, problem);
        if commit.version != version.0 {
            return Err(damaged(Error::invalid(format!(
                "commit {} is out of sequence",
                commit.version
            ))));
        }
        self.shard.counters.restore(&commit.counters);
        let logged = Logged { version, time: commit.time, at, bytes: commit.encoded_len() };
        let changes =
            Changes::decode(&self.folder.files, &state.catalog, commit, &Stored::default());
        Ok((changes.map_err(damaged)?, logged))
    }

    /// Takes on every manifest and every commit that there is, even those of a process that died
    /// before it could tell the others.
    pub fn catch_up_fully(&self, chain: &mut ManifestChain) -> Result<()> {
        self.adopt_manifests(chain)?;
        if self.sharing.has_had_peers() {
            let (mut head, end) = (interrupt::lock(&self.head)?, self.log.shared_end());
            self.read_log_until(&mut head, |_| self.log.end() >= end)?;
            // A writer may have died after writing a record and before moving the shared end. There is
            // at most one such, and reading on might never end while others commit.
            let last = head.version;
            self.read_log(&mut head, |head| head.version > last)?;
        }
        Ok(())
    }

    /// Adopts the manifests after the chain's newest, one by one, so that no flush goes unseen.
    pub(super) fn adopt_manifests(&self, chain: &mut ManifestChain) -> Result<()> {
        while self.sharing.has_had_peers() {
            let (number, published) = (chain.newest.number + 1, self.sharing.manifest.get());
            let manifests = &self.folder.manifests;
            let manifest = match manifests.read(number)? {
                Some(manifest) => manifest,
                None if number <= published => manifests.require(number)?,
                None => break,
            };
            // Its writer may have died before syncing its name, and clean-up will rely on it.
            if number > published {
                self.folder.sync_names(&manifests.dir)?;
                self.sharing.manifest.raise(number);
            }
            self.adopt(chain, manifest)?;
        }
        Ok(())
    }

    fn adopt(&self, chain: &mut ManifestChain, manifest: Manifest) -> Result<()> {
        let (version, end) = (Version(manifest.version), Position::from(manifest.log_end));
        let mut head = interrupt::lock(&self.head)?;
        self.read_log_until(&mut head, |head| head.version >= version && self.log.end() >= end)?;
        let mut state = State::clone(&self.shard.state());
        state.adopt(&self.folder.files, &manifest)?;
        let fresh = flushed_since(&chain.newest, &state);
        chain.advance(&self.folder.files, manifest);
        self.show_manifest(chain, &mut head, Arc::new(state), &fresh);
        Ok(())
    }

    /// Tells the other writers what this one still needs.
    pub fn move_pin(&self, chain: &ManifestChain) -> Result<()> {
        let Some(peers) = self.sharing.peers.as_ref().filter(|_| self.sharing.has_had_peers())
        else {
            return Ok(());
        };
        // A reader of the past holds its files before it lets go of its pin, so this order misses none.
        let manifest = chain.oldest_pin().unwrap_or(chain.newest.number);
        let (mut files, last_file) = self.folder.files.holdings();
        files.retain(|id| !chain.named.contains_key(id));
        files.sort_unstable_by_key(|id| id.sequence());
        let has_old_snapshots = !self.shard.superseded_states().is_empty();
        peers.set_pin(WriterPin { manifest, last_file, files, has_old_snapshots })
    }

    /// The background job that keeps an idle writer from holding on to the log and to files. Says when
    /// it wants to run again.
    pub fn keep_up(&self) -> Result<Option<Duration>> {
        self.sharing.renew_leases(self.folder.store.clock());
        if !self.sharing.has_had_peers() {
            return Ok(self.sharing.peers.as_ref().map(|_| PERIOD));
        }
        // Whoever has the chain may keep it for longer than a lease lasts.
        if let Some(mut chain) = self.chain.try_lock_for(PERIOD) {
            self.catch_up_fully(&mut chain)?;
            self.move_pin(&chain)?;
        }
        // A commit whose process died before its sync would stay in doubt until the next one.
        let last = interrupt::lock(&self.head)?.version;
        if self.log.check().is_ok() && last.0 > self.sharing.visible.get() {
            self.log.sync(last)?;
            self.make_visible(last);
        }
        self.see_visible_commits().map(|()| Some(PERIOD))
    }
}

/// The generations of `state` that hold only commits which the files of `manifest` did not.
fn flushed_since(manifest: &Manifest, state: &State) -> Vec<(StorageId, Arc<Run>)> {
    let flushed: std::collections::HashMap<_, _> = manifest.flushed_versions().collect();
    let mut fresh = Vec::new();
    for (&storage, layers) in &state.tables {
        let before = Version(*flushed.get(&storage.0).unwrap_or(&manifest.version));
        fresh.extend(
            layers.flushed().filter(|run| run.first > before).map(|run| (storage, run.clone())),
        );
    }
    fresh
}
