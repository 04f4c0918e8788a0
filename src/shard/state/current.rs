//! The state that readers see now, and the snapshots that they take of it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{State, UpperLayer};
use crate::catalog::{StorageId, Version};
use crate::proto::Manifest;
use crate::shard::folder::{LogPin, Pin};
use crate::table::{LayerStack, Run};

#[derive(Default)]
pub(crate) struct Current {
    pub state: Arc<State>,
    /// The newest commit that readers may see. Memtables may hold later ones, not yet durable.
    pub version: Version,
    pub watches: Vec<Weak<GenerationWatch>>,
    /// The newest manifest, and the writer's own pin on it.
    pub manifest: Arc<Manifest>,
    pub pin: Option<Arc<LogPin>>,
    /// Earlier states that readers may still have.
    pub superseded: Vec<Weak<State>>,
}

impl Current {
    pub fn replace_state(&mut self, state: Arc<State>) -> Arc<State> {
        let outdated = std::mem::replace(&mut self.state, state);
        if !Arc::ptr_eq(&outdated, &self.state) {
            self.superseded.retain(|state| state.strong_count() > 0);
            self.superseded.push(Arc::downgrade(&outdated));
        }
        outdated
    }
}

/// A shard at one version. Its files stay for as long as the snapshot does.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub state: Arc<State>,
    pub version: Version,
    /// Whether it was taken from the writer's own state, which a takeover can outdate unnoticed.
    pub is_writers_own: bool,
    _pin: Option<Arc<Pin>>,
    /// The state that this one was derived from, by which clean-up knows that it is in use.
    _source: Option<Arc<State>>,
}

impl Snapshot {
    /// A snapshot with no pin of its own, whose caller keeps clean-up from its files.
    pub fn unpinned(state: Arc<State>, version: Version) -> Self {
        Self { state, version, is_writers_own: false, _pin: None, _source: None }
    }

    /// A snapshot of the writer's own state, whose files its own clean-up knows to be in use.
    pub fn of_writer(state: Arc<State>, version: Version) -> Self {
        Self { state, version, is_writers_own: true, _pin: None, _source: None }
    }

    pub fn pinned_by(self, pin: Option<&LogPin>) -> Self {
        Self { _pin: pin.and_then(LogPin::files), ..self }
    }

    /// The shard as it was at an earlier `version`, unless a flush or a merge has mixed that with
    /// later commits. `watch` learns of the bulk writes that it leaves out.
    pub fn earlier(&self, version: Version, watch: Option<&GenerationWatch>) -> Option<Self> {
        let mut state = State::clone(&self.state);
        for (&storage, layers) in &mut state.tables {
            let is_mixed = |run: &Arc<Run>| run.first <= version && version < run.last;
            if layers.base.last > version || layers.generations().any(is_mixed) {
                return None;
            }
            let is_later = |run: &Arc<Run>| run.first > version;
            let later =
                layers.generations().filter(|run| is_later(run)).map(|run| (storage, run.clone()));
            let later: Vec<_> = later.collect();
            if let Some(watch) = watch {
                watch.0.lock().extend_from_slice(&later);
            }
            let is_kept =
                |layer: &UpperLayer| !matches!(layer, UpperLayer::Generation(run) if is_later(run));
            Arc::make_mut(layers).upper.retain(is_kept);
        }
        let is_whole = state.view_logs.values().all(|log| log.flushed_through <= version);
        is_whole.then(|| Self {
            state: Arc::new(state),
            version,
            _source: Some(self.state.clone()),
            ..self.clone()
        })
    }

    pub fn table(&self, storage: StorageId) -> LayerStack {
        self.state.stack(storage, self.version)
    }
}

/// The generations that were flushed or bulk-written since a transaction began.
///
/// Compaction mixes them with older rows, and then they no longer say which keys are recent.
#[derive(Default)]
pub(crate) struct GenerationWatch(pub Mutex<Vec<(StorageId, Arc<Run>)>>);
