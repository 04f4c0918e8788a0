//! Writing the next manifest, and only then letting readers see the change that it records.
//!
//! On an object store a create that fails may have happened, and no later manifest can be numbered
//! until that is known. So the writer keeps the *draft*, and creates it again before anything else.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::Writer;
use super::edit::{Edit, Rewrite, RewriteKind};
use super::tenure::LONG_PAUSE;
use crate::catalog::Version;
use crate::error::{ErrorKind, Result};
use crate::interrupt;
use crate::proto::{FileId, Manifest};
use crate::shard::Shard;
use crate::shard::background::Job;
use crate::shard::folder::LogPin;
use crate::table::{FileRef, Files};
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
    named: HashMap<FileId, FileRef>,
    edit: Edit,
}

impl ManifestChain {
    pub fn new(files: &Arc<Files>, newest: Manifest) -> Self {
        let (images, orphans, pins, draft) = Default::default();
        let (named, erases) = (hold_all(files, &newest), newest.erases);
        Self { named, newest: Arc::new(newest), images, orphans, pins, erases, draft }
    }

    /// Whether a manifest has failed that may yet be stored.
    pub fn has_draft(&self) -> bool {
        self.draft.is_some()
    }

    /// Lets readers of the past start from the newest manifest.
    pub fn show(&mut self, shard: &Shard) {
        let pin = LogPin::own(self.newest.number);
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
    /// Records the present state, with `edit`, in one manifest.
    pub fn publish(&self, edit: Edit) -> Result<()> {
        let mut chain = interrupt::lock(&self.chain)?;
        self.store_draft(&mut chain)?;
        chain.draft = Some(self.draft(&chain, edit)?);
        self.store_draft(&mut chain)
    }

    /// Finishes a manifest that failed, so that work which is planned next starts from its layers.
    pub fn settle_manifest(&self) -> Result<()> {
        self.store_draft(&mut *interrupt::lock(&self.chain)?)
    }

    fn draft(&self, chain: &ManifestChain, edit: Edit) -> Result<Draft> {
        let newest = &*chain.newest;
        let snapshots = edit.snapshots(newest)?;
        self.confirm_tenure_after(LONG_PAUSE)?;
        let head = self.settled_head()?;
        let mut state = self.shard.state();
        edit.apply(&mut state);
        let rest = Manifest {
            number: newest.number + 1,
            closed: matches!(edit, Edit::Close),
            time: head.time,
            // Under the gate, so that no later commit can lie before the log's end.
            replay: state.unflushed_from().unwrap_or_else(|| self.log.end()).into(),
            counters: self.shard.counters.encode(&state.catalog),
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
        Ok(Draft { manifest, named, edit })
    }

    fn store_draft(&self, chain: &mut ManifestChain) -> Result<()> {
        let Some(draft) = chain.draft.take() else { return Ok(()) };
        self.log.check()?;
        match self.folder.manifests.create(&draft.manifest) {
            Ok(true) => {}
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
        chain.erases = draft.manifest.erases;
        (chain.newest, chain.named) = (Arc::new(draft.manifest), draft.named);
        self.show_edit(chain, &draft.edit);
        Ok(())
    }

    /// Lets readers see `edit`, which the newest manifest has recorded.
    fn show_edit(&self, chain: &mut ManifestChain, edit: &Edit) {
        let version = Version(chain.newest.version);
        let mut head = self.head.lock();
        let flushed: HashMap<_, _> = chain.newest.flushed_versions().collect();
        head.logged
            .retain(|file| file.version.0 > *flushed.get(&file.storage.0).unwrap_or(&version.0));
        head.dropped.retain(|(dropped_at, _)| *dropped_at > version);
        head.wants_manifest.take_if(|wanted| *wanted <= version);
        if let Some(hidden) = &mut head.hidden {
            edit.apply(&mut hidden.state);
        }
        let mut state = self.shard.state();
        if self.shard.is_writer() {
            edit.apply(&mut state);
        }
        let mut fresh = Vec::new();
        for Rewrite { kind, storage, run } in edit.rewrites() {
            let counter = match kind {
                RewriteKind::Flush => &self.shard.resources.metrics.flushes,
                RewriteKind::Compaction => &self.shard.resources.metrics.compactions,
                RewriteKind::Merge => &self.shard.resources.metrics.merges,
            };
            counter.fetch_add(1, Ordering::Relaxed);
            fresh.extend((*kind == RewriteKind::Flush).then(|| (*storage, run.clone())));
        }
        self.install(state, Some(version), &fresh);
        chain.show(self.shard);
        self.review();
        self.shard.wake(Job::Merge);
        self.wake_indexing();
    }
}
