//! The state that readers see now, and the snapshots that they take of it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::State;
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
}

impl Snapshot {
    /// A snapshot with no pin of its own, whose caller keeps clean-up from its files.
    pub fn unpinned(state: Arc<State>, version: Version) -> Self {
        Self { state, version, is_writers_own: false, _pin: None }
    }

    /// A snapshot of the writer's own state, whose files its own clean-up knows to be in use.
    pub fn of_writer(state: Arc<State>, version: Version) -> Self {
        Self { state, version, is_writers_own: true, _pin: None }
    }

    pub fn pinned_by(self, pin: Option<&LogPin>) -> Self {
        Self { _pin: pin.and_then(LogPin::files), ..self }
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
