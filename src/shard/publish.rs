//! Writing the next manifest, and only then letting readers see the change that it records.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::Shard;
use super::background::Job;
use super::claim::Writer;
use super::clean_up::Orphans;
use super::pin::Pin;
use super::state::{Layers, State, Upper};
use crate::catalog::{StorageId, Version};
use crate::proto::{FileId, Image, Manifest};
use crate::table::view_log;
use crate::table::{Files, Hold, Run};
use crate::value::same_name;
use crate::wal::fenced;
use crate::{Error, Result};

/// The writer's end of the chain of manifests.
pub(super) struct Chain {
    pub newest: Arc<Manifest>,
    /// Every file that `newest` names.
    pub named: HashMap<FileId, Hold>,
    /// For each image, the files that it names. Clean-up brings this up to date.
    pub images: HashMap<FileId, Vec<Hold>>,
    pub orphans: Orphans,
    /// This process's own pins, oldest first.
    pub pins: Vec<Weak<Pin>>,
}

impl Chain {
    pub fn new(files: &Arc<Files>, newest: Manifest) -> Self {
        let (images, orphans, pins) = Default::default();
        Self { named: hold_all(files, &newest), newest: Arc::new(newest), images, orphans, pins }
    }

    /// Lets readers of the past start from the newest manifest.
    pub fn show(&mut self, shard: &Shard) {
        let pin = Pin::own(self.newest.number);
        self.pins.push(Arc::downgrade(&pin));
        let mut current = shard.current.lock();
        (current.manifest, current.pin) = (self.newest.clone(), Some(pin));
    }
}

fn hold_all(files: &Arc<Files>, manifest: &Manifest) -> HashMap<FileId, Hold> {
    let ids = manifest.files().into_iter().map(|(id, _)| id).chain(manifest.logged_files());
    ids.map(|id| (id, files.hold(id))).collect()
}

/// What a manifest records beside the present state.
pub(super) enum Edit {
    Nothing,
    /// That the writer has closed.
    Close,
    /// These three rewrite one table's layers over some versions.
    Flush(StorageId, Arc<Run>),
    Compaction(StorageId, Arc<Run>),
    Merge(StorageId, Arc<Run>),
    FlushViews(Vec<view_log::Flush>),
    CompactViews(Vec<view_log::Rewrite>),
    AddSnapshot(Image),
    DropSnapshot(String),
}

impl Edit {
    /// Leaves out what was dropped meanwhile.
    pub fn apply(&self, state: &mut Arc<State>) {
        match self {
            Self::Flush(storage, run)
            | Self::Compaction(storage, run)
            | Self::Merge(storage, run) => {
                if state.tables.contains_key(storage) {
                    self.replace_layers(state.layers_mut(*storage), run);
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
            Self::Nothing | Self::Close | Self::AddSnapshot(_) | Self::DropSnapshot(_) => {}
        }
    }

    fn snapshots(&self, before: &Manifest) -> Result<Vec<Image>> {
        let mut snapshots = before.snapshots.clone();
        match self {
            Self::AddSnapshot(new) if before.snapshot(&new.name).is_ok() => {
                return Err(Error::invalid(format!("snapshot \"{}\" already exists", new.name)));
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

    fn replace_layers(&self, layers: &mut Layers, run: &Arc<Run>) {
        let Layers { base, upper } = layers;
        let end = upper.partition_point(|layer| layer.versions().1 <= run.last);
        if let Self::Merge(..) = self {
            *base = run.clone();
            upper.drain(..end);
        } else {
            let start = upper.partition_point(|layer| layer.versions().0 < run.first);
            upper.splice(start..end, [Upper::Generation(run.clone())]);
        }
    }
}

impl Shard {
    /// Records the present state, with `edit`, in one manifest.
    pub(super) fn publish(self: &Arc<Self>, writer: &Writer, edit: &Edit) -> Result<()> {
        let mut chain = writer.chain.lock();
        let snapshots = edit.snapshots(&chain.newest)?;
        let (mut manifest, state, logged, _dropped) = {
            let mut head = writer.head.lock();
            writer.log.check()?;
            let mut state = self.state();
            edit.apply(&mut state);
            let rest = Manifest {
                number: chain.newest.number + 1,
                closed: matches!(edit, Edit::Close),
                time: head.time,
                // Under the gate, so that no later commit can lie before the log's end.
                replay: state.unflushed_from().unwrap_or_else(|| writer.log.end()).into(),
                counters: self.counters.encode(&state.catalog),
                snapshots,
                ..Manifest::clone(&chain.newest)
            };
            head.wants_manifest = false;
            let manifest = state.encode(head.version, rest);
            (manifest, state, head.logged.clone(), std::mem::take(&mut head.dropped))
        };
        let (version, period) = (Version(manifest.version), self.history(&state.catalog)?);
        let _image = self.extend_history(writer, &chain.newest, &mut manifest, &logged, period)?;
        let named = hold_all(&self.files, &manifest);

        // The files and their dead rows reflect commits that a buffered log could still lose.
        writer.log.sync(version)?;
        let synced = writer.log.synced_end();
        manifest.log_end = synced.into();
        manifest.replay = synced.min(manifest.replay.into()).into();
        // After a failure the manifest may or may not exist, so no later one can be numbered.
        if !self.manifests.create(&manifest).or_else(|error| writer.log.fail(error))? {
            return writer.log.fail(fenced());
        }
        (chain.newest, chain.named) = (Arc::new(manifest), named);

        let mut head = writer.head.lock();
        head.logged.retain(|file| file.version > chain.newest.flushed_version(file.storage));
        let mut state = self.state();
        edit.apply(&mut state);
        let flushed =
            if let Edit::Flush(storage, run) = edit { Some((*storage, run.clone())) } else { None };
        self.install(state, Some(version), flushed.as_slice());
        chain.show(self);
        self.review(writer);
        self.wake(Job::Merge);
        self.wake_indexing();
        Ok(())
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
        let outdated = std::mem::replace(&mut current.state, state);
        current.version = current.version.max(durable.unwrap_or_default());
        for watch in current.watches.iter().filter_map(std::sync::Weak::upgrade) {
            watch.0.lock().extend_from_slice(fresh);
        }
        // Freeing a memtable takes a while, and readers need the lock.
        drop(current);
        drop(outdated);
    }
}
