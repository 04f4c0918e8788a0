//! What a shard holds in memory: the catalog, and every table's layers.
//!
//! A [`State`] is shared with its readers, so a change to its catalog or its lists of layers makes
//! a copy. Rows are added to memtables in place, where a [`Snapshot`]'s version hides the later
//! ones. A new commit and a replayed one take effect through the same function ([`apply`]).

mod adopt;
mod apply;
mod counters;
mod current;
mod layers;
mod links;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use apply::{Applied, Changes, LoggedRef, Stored, Write};
pub(crate) use counters::Counters;
pub(crate) use current::{Current, GenerationWatch, Snapshot};
pub(crate) use layers::{Layers, UpperLayer};
pub(crate) use links::Links;

use crate::catalog::features::{ATOMIC_COMMITS, required_features};
use crate::catalog::{Catalog, StorageId, Version};
use crate::manifest::view_objects;
use crate::proto;
use crate::table::view_log::{Entry, ViewLog};
use crate::table::{Layer, LayerStack, Memtable};
use crate::wal::Position;

/// A shard's catalog and layers. A new state is made only when a layer or the catalog comes or
/// goes, not for each commit.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub catalog: Arc<Catalog>,
    /// Each table's layers. A table that never had rows is absent.
    pub tables: BTreeMap<StorageId, Arc<Layers>>,
    pub view_logs: BTreeMap<StorageId, Arc<ViewLog>>,
    pub links: Arc<Links>,
}

impl State {
    pub fn stack(&self, storage: StorageId, version: Version) -> LayerStack {
        let Some(table) = self.tables.get(&storage) else {
            return LayerStack { version, ..LayerStack::default() };
        };
        let upper = table.upper.iter().map(|layer| match layer {
            UpperLayer::Memtable(memtable) => Layer::Memtable(memtable.prefix_at(version)),
            UpperLayer::Generation(run) => Layer::Run(run.clone()),
        });
        let layers: Vec<_> = std::iter::once(Layer::Run(table.base.clone())).chain(upper).collect();
        LayerStack { committed: layers.len(), layers, version }
    }

    pub fn memtables(&self) -> impl Iterator<Item = &Arc<Memtable>> {
        self.tables.values().flat_map(|table| table.memtables())
    }

    pub fn layers_mut(self: &mut Arc<Self>, storage: StorageId) -> &mut Layers {
        Arc::make_mut(Arc::make_mut(self).tables.entry(storage).or_default())
    }

    /// Switches to `catalog`, and hands back the layers that none of its tables has.
    pub fn set_catalog(self: &mut Arc<Self>, catalog: Arc<Catalog>) -> Vec<Arc<Layers>> {
        let state = Arc::make_mut(self);
        let mut before = std::mem::take(&mut state.tables);
        state.tables = catalog
            .stored_tables()
            .filter_map(|table| before.remove_entry(&table.storage))
            .collect();
        state.view_logs.retain(|&storage, _| catalog.view_log_in(storage).is_some());
        state.catalog = catalog;
        before.into_values().collect()
    }

    pub fn view_log_mut(self: &mut Arc<Self>, storage: StorageId) -> Option<&mut ViewLog> {
        Arc::make_mut(self).view_logs.get_mut(&storage).map(Arc::make_mut)
    }

    pub fn add_view_rows(self: &mut Arc<Self>, storage: StorageId, entry: Entry) {
        match self.view_logs.get(&storage) {
            Some(log) => log.append(entry),
            None => Arc::make_mut(self).view_logs.entry(storage).or_default().append(entry),
        }
    }

    /// The place in the log from which replay finds all the rows that only memory holds.
    pub fn unflushed_from(&self) -> Option<Position> {
        let views = self.view_logs.values().filter_map(|log| Some(log.oldest()?.1));
        self.memtables().filter_map(|memtable| memtable.logged_at).chain(views).min()
    }

    /// `manifest` with this state in it, as of `version`.
    pub fn encode(&self, version: Version, manifest: proto::Manifest) -> proto::Manifest {
        let view_logs: Vec<_> =
            self.view_logs.iter().map(|(&id, log)| log.encode(id, version)).collect();
        let catalog = self.catalog.changes_since(&Catalog::default());
        // What earlier manifests required stays, since snapshots and history may still use it.
        let mut requires = [required_features(&catalog), manifest.requires].concat();
        let links = self.links.at(version);
        if !links.is_empty() {
            requires.push(ATOMIC_COMMITS.into());
        }
        requires.sort_unstable();
        requires.dedup();
        proto::Manifest {
            version: version.0,
            requires,
            links,
            catalog: Some(catalog),
            storages: self.tables.iter().map(|(&id, layers)| layers.encode(id, version)).collect(),
            view_objects: view_objects(&view_logs),
            view_logs,
            ..manifest
        }
    }
}
