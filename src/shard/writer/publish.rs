//! Writing the next manifest, and only then letting readers see the change that it records.
//!
//! On an object store a create that fails may have happened, and no later manifest can be numbered
//! until that is known. So the writer keeps the *draft*, and creates it again before anything else.
//!
//! On a disk another writer may take the number first. Then this one adopts that manifest and tries
//! the next number, unless the other has done the same work.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::Writer;
use super::edit::{Edit, Rewrite, RewriteKind};
use super::head::Head;
use super::tenure::LONG_PAUSE;
use crate::catalog::{StorageId, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::proto::{FileId, Manifest};
use crate::shard::Shard;
use crate::shard::background::Job;
use crate::shard::folder::LogPin;
use crate::shard::state::State;
use crate::table::{FileRef, Files, Run};
use crate::wal::fenced;

/// The writer's end of the chain of manifests.
pub(crate) struct ManifestChain {
    pub newest: Arc<Manifest>,
    /// Every file that `newest` names.
    pub named: HashMap<FileId, FileRef>,
    /// For each image, the files that it names. Clean-up brings this up to date.
    pub images: HashMap<FileId, Vec<FileRef>>,
    /// The paths that only followers may still need, each with the number of the first manifest
    /// that does not.
    pub orphans: HashMap<String, u64>,
    /// This process's own pins.
    pub pins: Vec<Weak<LogPin>>,
    /// Whether `VACUUM` has asked for what the log and earlier manifests still hold to be erased.
    pub erases: bool,
    draft: Option<Draft>,
}

/// The next manifest, with the files that it names and the change that it records.
struct Draft {
    manifest: Manifest,
    _named: HashMap<FileId, FileRef>,
    edit: Edit,
}

impl ManifestChain {
    pub fn new(files: &Arc<Files>, newest: Manifest) -> Self {
        let (images, orphans, pins, draft) = Default::default();
        let (named, erases) = (hold_all(files, &newest), newest.erases);
        Self { named, newest: Arc::new(newest), images, orphans, pins, erases, draft }
    }

    /// Moves on to the next manifest.
    pub(super) fn advance(&mut self, files: &Arc<Files>, manifest: Manifest) {
        (self.named, self.erases) = (hold_all(files, &manifest), manifest.erases);
        self.newest = Arc::new(manifest);
    }

    /// The oldest manifest from which this process reads the log, or may do so.
    pub fn oldest_pin(&self) -> Option<u64> {
        self.pins.iter().filter_map(|pin| Some(pin.upgrade()?.manifest)).min()
    }

    /// Whether a manifest has failed that may yet be stored.
    pub fn has_draft(&self) -> bool {
        self.draft.is_some()
    }

    /// Lets readers of the past start from the newest manifest.
    pub fn show(&mut self, shard: &Shard) {
        let pin = LogPin::own(self.newest.number);
        self.pins.retain(|pin| pin.strong_count() > 0);
        self.pins.push(Arc::downgrade(&pin));
        let mut current = shard.current.lock();
        if !shard.replaced.load(Ordering::SeqCst) {
            (current.manifest, current.pin) = (self.newest.clone(), Some(pin));
        }
    }
}

fn hold_all(files: &Arc<Files>, manifest: &Manifest) -> HashMap<FileId, FileRef> {
    let ids = manifest.files().into_iter().map(|(id, _)| id).chain(manifest.logged_files());
    ids.map(|id| (id, files.hold(id))).collect()
}

impl Writer<'_> {
    /// Records the present state, with `edit`, in one manifest. It fails with a conflict if another
    /// process has replaced what the edit was made from.
    pub fn publish(&self, edit: Edit) -> Result<()> {
        let mut chain = interrupt::lock(&self.chain)?;
        self.store_draft(&mut chain)?;
        let mut unpublished = Some(edit);
        while let Some(edit) = unpublished {
            self.adopt_manifests(&mut chain)?;
            chain.draft = Some(self.draft(&chain, edit)?);
            unpublished = self.store_draft(&mut chain)?;
        }
        Ok(())
    }

    /// Finishes a manifest that failed, and adopts those of others, so that work which is planned next
    /// starts from the newest layers.
    pub fn settle_manifest(&self) -> Result<()> {
        let mut chain = interrupt::lock(&self.chain)?;
        self.store_draft(&mut chain)?;
        self.adopt_manifests(&mut chain)
    }

    fn draft(&self, chain: &ManifestChain, edit: Edit) -> Result<Draft> {
        let newest = &*chain.newest;
        let snapshots = edit.snapshots(newest)?;
        self.confirm_tenure_after(LONG_PAUSE)?;
        let head = self.settled_head()?;
        let mut state = self.shard.state();
        if !edit.fits(&state) {
            return Err(Error::conflict("another process has flushed or merged the same rows"));
        }
        edit.apply(&mut state);
        // It is taken while no commit is applied, so that no later one can lie before the log's end.
        let undecided = head.undecided.as_ref().map(|held| held.at);
        let replay = state.unflushed_from().or(undecided).unwrap_or_else(|| self.log.end());
        let rest = Manifest {
            number: newest.number + 1,
            writer: self.claim.writer.as_bytes().to_vec(),
            closed: matches!(edit, Edit::Close),
            time: head.time,
            // Another writer may have known better where those rows start, and deleted the log before.
            replay: replay.max(newest.replay.into()).into(),
            counters: self.shard.counters.encode(&state.catalog)?,
            snapshots,
            erases: chain.erases || matches!(edit, Edit::Erase),
            ..Manifest::clone(newest)
        };
        let (mut manifest, logged) = (state.encode(head.version, rest), head.logged.clone());
        drop(head);
        let period = self.shard.history_period.in_force(&state.catalog)?;
        let _image = self.extend_history(newest, &mut manifest, &logged, period)?;
        let named = hold_all(&self.folder.files, &manifest);

        // The files and their dead rows reflect commits that a buffered log could still lose.
        self.log.sync(Version(manifest.version))?;
        let synced = self.log.synced_end();
        manifest.log_end = synced.into();
        manifest.replay = synced.min(manifest.replay.into()).into();
        Ok(Draft { manifest, _named: named, edit })
    }

    /// Gives the draft's edit back if another writer on a disk has taken its number.
    fn store_draft(&self, chain: &mut ManifestChain) -> Result<Option<Edit>> {
        let Some(draft) = chain.draft.take() else { return Ok(None) };
        self.log.check()?;
        match self.folder.manifests.create(&draft.manifest) {
            Ok(true) => {}
            Ok(false) if self.sharing.has_had_peers() => return Ok(Some(draft.edit)),
            Ok(false) => return self.log.fail(fenced()),
            Err(error)
                if self.folder.store.is_object_store()
                    && matches!(error.kind(), ErrorKind::Io | ErrorKind::Cancelled) =>
            {
                let is_visible = matches!(draft.edit, Edit::AddSnapshot(_) | Edit::DropSnapshot(_));
                chain.draft = Some(draft);
                self.shard.wake(Job::Merge);
                return Err(match is_visible {
                    true => error.context("the change of snapshots may still take effect"),
                    false => error,
                });
            }
            Err(error) => return self.log.fail(error),
        }
        self.sharing.manifest.raise(draft.manifest.number);
        chain.advance(&self.folder.files, draft.manifest);
        self.show_edit(chain, &draft.edit);
        Ok(None)
    }

    /// Lets readers see `edit`, which the newest manifest has recorded.
    fn show_edit(&self, chain: &mut ManifestChain, edit: &Edit) {
        let mut head = self.head.lock();
        if let Some(hidden) = &mut head.hidden {
            edit.apply(&mut hidden.state);
        }
        let mut state = self.shard.state();
        if self.shard.is_writer() {
            edit.apply(&mut state);
        }
        let mut fresh = Vec::new();
        for Rewrite { kind, storage, run, .. } in edit.rewrites() {
            let counter = match kind {
                RewriteKind::Flush => &self.shard.resources.metrics.flushes,
                RewriteKind::Compaction => &self.shard.resources.metrics.compactions,
                RewriteKind::Merge => &self.shard.resources.metrics.merges,
            };
            counter.fetch_add(1, Ordering::Relaxed);
            if *kind == RewriteKind::Flush {
                fresh.push((*storage, run.clone()));
            }
        }
        self.show_manifest(chain, &mut head, state, &fresh);
    }

    /// Makes `state` current, which has the layers of the chain's newest manifest. `fresh` are the
    /// generations that it made of memtables.
    pub(super) fn show_manifest(
        &self,
        chain: &mut ManifestChain,
        head: &mut Head,
        state: Arc<State>,
        fresh: &[(StorageId, Arc<Run>)],
    ) {
        head.release_what_is_in(&chain.newest);
        self.install(state, Some(Version(chain.newest.version)), fresh);
        chain.show(self.shard);
        self.review();
        self.shard.wake(Job::Merge);
        self.wake_indexing();
    }
}
