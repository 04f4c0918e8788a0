//! Writing the next manifest, and only then letting readers see the change that it records.

use std::collections::HashMap;
use std::sync::Arc;

use super::Shard;
use super::background::Job;
use super::claim::Writer;
use super::clean_up::Orphans;
use super::state::{Layers, State, Upper};
use crate::Result;
use crate::catalog::{Catalog, StorageId, Version};
use crate::proto::{DataFile, FileId, Manifest};
use crate::table::{Files, Hold, Run};
use crate::wal::fenced;

/// The writer's end of the chain of manifests.
pub(super) struct Chain {
    pub newest: Manifest,
    /// Every file that `newest` names.
    pub named: HashMap<FileId, Hold>,
    pub orphans: Orphans,
}

impl Chain {
    pub fn new(files: &Arc<Files>, newest: Manifest) -> Self {
        Self { named: hold_all(files, &newest), newest, orphans: Orphans::default() }
    }
}

fn hold_all(files: &Arc<Files>, manifest: &Manifest) -> HashMap<FileId, Hold> {
    let ids_of = |file: &DataFile| {
        let parts = file.parts.iter().filter_map(|part| part.file.as_ref()?.id);
        let dead = file.dead.and_then(|dead| dead.file);
        file.id
            .into_iter()
            .chain(file.blobs.iter().copied())
            .chain(parts)
            .chain(dead)
            .collect::<Vec<_>>()
    };
    let runs = manifest
        .storages
        .iter()
        .flat_map(|storage| storage.base.iter().chain(&storage.generations));
    runs.flat_map(|run| &run.files).flat_map(ids_of).map(|id| (id, files.hold(id))).collect()
}

/// One table's layers over some versions, rewritten.
pub(super) enum Edit {
    Flush(StorageId, Arc<Run>),
    Compaction(StorageId, Arc<Run>),
    Merge(StorageId, Arc<Run>),
}

impl Edit {
    /// Does nothing if the table was dropped meanwhile.
    fn apply(&self, state: &mut Arc<State>) {
        let (Self::Flush(storage, run)
        | Self::Compaction(storage, run)
        | Self::Merge(storage, run)) = self;
        if !state.tables.contains_key(storage) {
            return;
        }
        let Layers { base, upper } = state.layers_mut(*storage);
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
    /// Records the present state, with `edit` if there is one, in one manifest.
    pub(super) fn publish(
        self: &Arc<Self>,
        writer: &Writer,
        edit: Option<Edit>,
        closing: bool,
    ) -> Result<()> {
        let mut chain = writer.chain.lock();
        let (mut manifest, version, _dropped) = {
            let mut head = writer.head.lock();
            writer.log.check()?;
            let mut state = self.current.lock().state.clone();
            edit.iter().for_each(|edit| edit.apply(&mut state));
            // Under the gate, so that no later commit can lie before the log's end.
            let unflushed = state.memtables().filter_map(|memtable| memtable.logged_at).min();
            let manifest = Manifest {
                number: chain.newest.number + 1,
                closed: closing,
                version: head.version.0,
                replay: unflushed.unwrap_or_else(|| writer.log.end()).into(),
                catalog: Some(state.catalog.changes_since(&Catalog::default())),
                counters: self.counters.encode(&state.catalog),
                storages: state
                    .tables
                    .iter()
                    .map(|(&id, layers)| layers.encode(id, head.version))
                    .collect(),
                ..chain.newest.clone()
            };
            head.wants_manifest = false;
            (manifest, head.version, std::mem::take(&mut head.dropped))
        };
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
        (chain.newest, chain.named) = (manifest, named);

        if let Some(edit) = edit {
            let _head = writer.head.lock();
            let mut state = self.current.lock().state.clone();
            edit.apply(&mut state);
            let flushed =
                if let Edit::Flush(storage, run) = edit { Some((storage, run)) } else { None };
            self.install(state, Some(version), flushed.as_slice());
            self.review(writer);
        }
        self.wake(Job::Merge);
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
