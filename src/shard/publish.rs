//! Writing the next manifest, and only then letting readers see the change that it records.
//!
//! On an object store a create that fails may have happened, and no later manifest can be numbered
//! until that is known. So the writer keeps the *draft*, and creates it again before anything else.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::Shard;
use super::background::Job;
use super::claim::Writer;
use super::clean_up::Orphans;
use super::pin::LogPin;
use super::retain::snapshot_exists;
use super::state::{Layers, State, Upper};
use super::tenure::LONG_PAUSE;
use crate::catalog::{StorageId, Version};
use crate::error::{ErrorKind, Result};
use crate::interrupt;
use crate::proto::{FileId, Image, Manifest};
use crate::table::{FileRef, Files, Run, view_log};
use crate::value::same_name;
use crate::wal::fenced;

/// The writer's end of the chain of manifests.
pub(super) struct Chain {
    pub newest: Arc<Manifest>,
    /// Every file that `newest` names.
    pub named: HashMap<FileId, FileRef>,
    /// For each image, the files that it names. Clean-up brings this up to date.
    pub images: HashMap<FileId, Vec<FileRef>>,
    pub orphans: Orphans,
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

impl Chain {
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

/// What a manifest records beside the present state.
pub(super) enum Edit {
    Nothing,
    /// That the writer has closed.
    Close,
    /// That `VACUUM` wants what lies before this manifest erased.
    Erase,
    Layers(Vec<Rewrite>),
    FlushViews(Vec<view_log::Flush>),
    CompactViews(Vec<view_log::Rewrite>),
    AddSnapshot(Image),
    DropSnapshot(String),
}

/// One table's layers over some versions, written anew.
pub(super) struct Rewrite {
    pub kind: RewriteKind,
    pub storage: StorageId,
    pub run: Arc<Run>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RewriteKind {
    Flush,
    Compaction,
    Merge,
}

impl Rewrite {
    fn apply(&self, Layers { base, upper }: &mut Layers) {
        let end = upper.partition_point(|layer| layer.versions().1 <= self.run.last);
        if self.kind == RewriteKind::Merge {
            *base = self.run.clone();
            upper.drain(..end);
        } else {
            let start = upper.partition_point(|layer| layer.versions().0 < self.run.first);
            upper.splice(start..end, [Upper::Generation(self.run.clone())]);
        }
    }
}

/// Cuts `work` into batches that each share one manifest: a large item, or small ones of up to
/// `size` bytes. A manifest lists every table, so one for each table would cost their number squared.
pub(super) fn batches<T>(work: Vec<T>, size: u64, bytes: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let (mut batches, mut room) = (Vec::<Vec<T>>::new(), 0);
    for item in work {
        let needed = bytes(&item);
        match batches.last_mut() {
            Some(batch) if needed <= room => batch.push(item),
            _ => {
                batches.push(vec![item]);
                room = size;
            }
        }
        room = room.saturating_sub(needed);
    }
    batches
}

impl Edit {
    /// Leaves out what was dropped meanwhile.
    pub fn apply(&self, state: &mut Arc<State>) {
        match self {
            Self::Layers(rewrites) => {
                for rewrite in rewrites {
                    if state.tables.contains_key(&rewrite.storage) {
                        rewrite.apply(state.layers_mut(rewrite.storage));
                    }
                }
            }
            Self::FlushViews(flushes) => flushes.iter().for_each(|flush| {
                state.view_log_mut(flush.storage).into_iter().for_each(|log| log.apply_flush(flush))
            }),
            Self::CompactViews(rewrites) => rewrites.iter().for_each(|rewrite| {
                state
                    .view_log_mut(rewrite.storage)
                    .into_iter()
                    .for_each(|log| log.apply_rewrite(rewrite))
            }),
            Self::Nothing
            | Self::Close
            | Self::Erase
            | Self::AddSnapshot(_)
            | Self::DropSnapshot(_) => {}
        }
    }

    fn snapshots(&self, before: &Manifest) -> Result<Vec<Image>> {
        let mut snapshots = before.snapshots.clone();
        match self {
            Self::AddSnapshot(new) if before.snapshot(&new.name).is_ok() => {
                return Err(snapshot_exists(&new.name));
            }
            Self::AddSnapshot(new) => snapshots.push(new.clone()),
            Self::DropSnapshot(name) => {
                before.snapshot(name)?;
                snapshots.retain(|snapshot| !same_name(&snapshot.name, name));
            }
            _ => {}
        }
        Ok(snapshots)
    }

    fn rewrites(&self) -> &[Rewrite] {
        if let Self::Layers(rewrites) = self { rewrites } else { &[] }
    }
}

impl Shard {
    /// Records the present state, with `edit`, in one manifest.
    pub(super) fn publish(self: &Arc<Self>, writer: &Writer, edit: Edit) -> Result<()> {
        let mut chain = interrupt::lock(&writer.chain)?;
        self.store_draft(writer, &mut chain)?;
        chain.draft = Some(self.draft(writer, &chain, edit)?);
        self.store_draft(writer, &mut chain)
    }

    /// Finishes a manifest that failed, so that work which is planned next starts from its layers.
    pub(super) fn settle_manifest(self: &Arc<Self>, writer: &Writer) -> Result<()> {
        self.store_draft(writer, &mut *interrupt::lock(&writer.chain)?)
    }

    fn draft(self: &Arc<Self>, writer: &Writer, chain: &Chain, edit: Edit) -> Result<Draft> {
        let newest = &*chain.newest;
        let snapshots = edit.snapshots(newest)?;
        self.confirm_tenure_after(writer, LONG_PAUSE)?;
        let head = self.settled_head(writer)?;
        let mut state = self.state();
        edit.apply(&mut state);
        let rest = Manifest {
            number: newest.number + 1,
            closed: matches!(edit, Edit::Close),
            time: head.time,
            // Under the gate, so that no later commit can lie before the log's end.
            replay: state.unflushed_from().unwrap_or_else(|| writer.log.end()).into(),
            counters: self.counters.encode(&state.catalog),
            snapshots,
            erases: chain.erases || matches!(edit, Edit::Erase),
            ..Manifest::clone(newest)
        };
        let (mut manifest, logged) = (state.encode(head.version, rest), head.logged.clone());
        drop(head);
        let period = self.history(&state.catalog)?;
        let _image = self.extend_history(writer, newest, &mut manifest, &logged, period)?;
        let named = hold_all(&self.files, &manifest);

        // The files and their dead rows reflect commits that a buffered log could still lose.
        writer.log.sync(Version(manifest.version))?;
        let synced = writer.log.synced_end();
        manifest.log_end = synced.into();
        manifest.replay = synced.min(manifest.replay.into()).into();
        Ok(Draft { manifest, named, edit })
    }

    fn store_draft(self: &Arc<Self>, writer: &Writer, chain: &mut Chain) -> Result<()> {
        let Some(draft) = chain.draft.take() else { return Ok(()) };
        writer.log.check()?;
        match self.manifests.create(&draft.manifest) {
            Ok(true) => {}
            Ok(false) => return writer.log.fail(fenced()),
            Err(error)
                if self.store.is_object_store()
                    && matches!(error.kind(), ErrorKind::Io | ErrorKind::Cancelled) =>
            {
                let is_visible = matches!(draft.edit, Edit::AddSnapshot(_) | Edit::DropSnapshot(_));
                chain.draft = Some(draft);
                self.wake(Job::Merge);
                return Err(match is_visible {
                    true => error.context("the change of snapshots may still take effect"),
                    false => error,
                });
            }
            Err(error) => return writer.log.fail(error),
        }
        chain.erases = draft.manifest.erases;
        (chain.newest, chain.named) = (Arc::new(draft.manifest), draft.named);
        self.show_edit(writer, chain, &draft.edit);
        Ok(())
    }

    /// Lets readers see `edit`, which the newest manifest has recorded.
    fn show_edit(self: &Arc<Self>, writer: &Writer, chain: &mut Chain, edit: &Edit) {
        let version = Version(chain.newest.version);
        let mut head = writer.head.lock();
        let flushed: HashMap<_, _> = chain.newest.flushed_versions().collect();
        head.logged
            .retain(|file| file.version.0 > *flushed.get(&file.storage.0).unwrap_or(&version.0));
        head.dropped.retain(|(dropped_at, _)| *dropped_at > version);
        head.wants_manifest.take_if(|wanted| *wanted <= version);
        if let Some(hidden) = &mut head.hidden {
            edit.apply(&mut hidden.state);
        }
        let mut state = self.state();
        if self.is_writer() {
            edit.apply(&mut state);
        }
        let mut fresh = Vec::new();
        for Rewrite { kind, storage, run } in edit.rewrites() {
            let counter = match kind {
                RewriteKind::Flush => &self.metrics.flushes,
                RewriteKind::Compaction => &self.metrics.compactions,
                RewriteKind::Merge => &self.metrics.merges,
            };
            counter.fetch_add(1, Ordering::Relaxed);
            fresh.extend((*kind == RewriteKind::Flush).then(|| (*storage, run.clone())));
        }
        self.install(state, Some(version), &fresh);
        chain.show(self);
        self.review(writer);
        self.wake(Job::Merge);
        self.wake_indexing();
    }

    /// Makes `state` current. Its files may hold commits through `durable`, which become visible
    /// in the same step. Open transactions learn of the generations in `fresh`.
    pub(super) fn install(
        &self,
        state: Arc<State>,
        durable: Option<Version>,
        fresh: &[(StorageId, Arc<Run>)],
    ) {
        let mut current = self.current.lock();
        if !self.is_writer() {
            return;
        }
        let outdated = current.replace_state(state);
        current.version = current.version.max(durable.unwrap_or_default());
        for watch in current.watches.iter().filter_map(std::sync::Weak::upgrade) {
            watch.0.lock().extend_from_slice(fresh);
        }
        // Freeing a memtable takes a while, and readers need the lock.
        drop(current);
        drop(outdated);
    }
}
