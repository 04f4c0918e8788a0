//! The catalog and every table's layers. Commits and replay change it through the same calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::features::required_features;
use crate::catalog::{Catalog, Schema, StorageId, Version, encode_schema};
use crate::error::Result;
use crate::manifest::view_objects;
use crate::proto;
use crate::table::view_log::{Entry, ViewLog};
use crate::table::{FileRef, Files, Layer, LayerStack, Memtable, Run};
use crate::wal::Position;

/// A new one is made only when a layer or the catalog comes or goes, not for each commit.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub catalog: Arc<Catalog>,
    /// A table that never had rows is absent.
    pub tables: BTreeMap<StorageId, Arc<Layers>>,
    pub view_logs: BTreeMap<StorageId, Arc<ViewLog>>,
}

#[derive(Clone, Default)]
pub(crate) struct Layers {
    pub base: Arc<Run>,
    /// Oldest first. After a bulk write a generation lies above a memtable, until that is flushed.
    pub upper: Vec<Upper>,
}

#[derive(Clone)]
pub(crate) enum Upper {
    Memtable(Arc<Memtable>),
    Generation(Arc<Run>),
}

impl Upper {
    pub fn versions(&self) -> (Version, Version) {
        match self {
            Self::Memtable(memtable) => memtable.whole().versions(),
            Self::Generation(run) => (run.first, run.last),
        }
    }
}

impl Layers {
    pub fn memtables(&self) -> impl DoubleEndedIterator<Item = &Arc<Memtable>> {
        self.upper
            .iter()
            .filter_map(|layer| if let Upper::Memtable(m) = layer { Some(m) } else { None })
    }

    /// The generations below every memtable: those that a manifest can list.
    pub fn flushed(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.upper
            .iter()
            .map_while(|layer| if let Upper::Generation(run) = layer { Some(run) } else { None })
    }

    /// Those and the base.
    pub fn stored(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.flushed().chain([&self.base])
    }

    pub fn freeze(&self) {
        self.memtables().for_each(|memtable| memtable.freeze());
    }

    pub(super) fn decode(files: &Arc<Files>, stored: &proto::Storage) -> Self {
        Self {
            base: stored.base.as_ref().map(|base| Run::decode(files, base)).unwrap_or_default(),
            upper: stored
                .generations
                .iter()
                .map(|run| Upper::Generation(Run::decode(files, run)))
                .collect(),
        }
    }

    /// As a manifest at `version` lists them.
    pub(super) fn encode(&self, id: StorageId, version: Version) -> proto::Storage {
        let unflushed = self.memtables().next().map(|oldest| oldest.whole().versions().0);
        let mut schemas: Vec<_> = self.memtables().map(|memtable| &memtable.schema).collect();
        schemas.dedup_by_key(|schema| schema.version);
        proto::Storage {
            id: id.0,
            flushed_version: unflushed.map_or(version.0, |first| first.0.saturating_sub(1)),
            base: Some(self.base.encode()),
            generations: self.flushed().map(|run| run.encode()).collect(),
            schemas: schemas.into_iter().map(|schema| encode_schema(schema)).collect(),
        }
    }
}

impl State {
    pub fn stack(&self, storage: StorageId, version: Version) -> LayerStack {
        let Some(table) = self.tables.get(&storage) else {
            return LayerStack { version, ..LayerStack::default() };
        };
        let upper = table.upper.iter().map(|layer| match layer {
            Upper::Memtable(memtable) => Layer::Memtable(memtable.prefix_at(version)),
            Upper::Generation(run) => Layer::Run(run.clone()),
        });
        let layers: Vec<_> = std::iter::once(Layer::Run(table.base.clone())).chain(upper).collect();
        LayerStack { committed: layers.len(), layers, version }
    }

    pub fn memtables(&self) -> impl Iterator<Item = &Arc<Memtable>> {
        self.tables.values().flat_map(|table| table.memtables())
    }

    pub(super) fn layers_mut(self: &mut Arc<Self>, storage: StorageId) -> &mut Layers {
        Arc::make_mut(Arc::make_mut(self).tables.entry(storage).or_default())
    }

    /// Hands back the layers that no table of `catalog` has.
    pub(super) fn set_catalog(self: &mut Arc<Self>, catalog: Arc<Catalog>) -> Vec<Arc<Layers>> {
        let state = Arc::make_mut(self);
        let mut before = std::mem::take(&mut state.tables);
        state.tables =
            catalog.tables().filter_map(|table| before.remove_entry(&table.storage)).collect();
        state.view_logs.retain(|&storage, _| catalog.view_log_in(storage).is_some());
        state.catalog = catalog;
        before.into_values().collect()
    }

    /// Adds the rows of the commit of `version`, which replay finds from `logged_at`.
    /// Gives the blobs that they name.
    pub(super) fn add_rows(
        self: &mut Arc<Self>,
        files: &Arc<Files>,
        (storage, schema): (StorageId, &Arc<Schema>),
        (version, logged_at): (Version, Position),
        rows: &[u8],
    ) -> Result<Vec<FileRef>> {
        if let Some(Upper::Memtable(top)) =
            self.tables.get(&storage).and_then(|table| table.upper.last())
            && !top.is_frozen()
            && top.schema.version == schema.version
        {
            let known = top.blob_count();
            return top.append(version, rows).map(|_| top.blobs(known));
        }
        let memtable = Memtable::new(files, schema.clone(), Some(logged_at));
        memtable.append(version, rows)?;
        self.layers_mut(storage).upper.push(Upper::Memtable(memtable.clone()));
        Ok(memtable.blobs(0))
    }

    pub(super) fn view_log_mut(self: &mut Arc<Self>, storage: StorageId) -> Option<&mut ViewLog> {
        Arc::make_mut(self).view_logs.get_mut(&storage).map(Arc::make_mut)
    }

    pub(super) fn add_view_rows(self: &mut Arc<Self>, storage: StorageId, entry: Entry) {
        match self.view_logs.get(&storage) {
            Some(log) => log.append(entry),
            None => Arc::make_mut(self).view_logs.entry(storage).or_default().append(entry),
        }
    }

    /// From where replay finds all that only memory holds.
    pub(super) fn unflushed_from(&self) -> Option<Position> {
        let views = self.view_logs.values().filter_map(|log| Some(log.oldest()?.1));
        self.memtables().filter_map(|memtable| memtable.logged_at).chain(views).min()
    }

    /// `manifest` with this state in it, as of `version`.
    pub(super) fn encode(&self, version: Version, manifest: proto::Manifest) -> proto::Manifest {
        let view_logs: Vec<_> =
            self.view_logs.iter().map(|(&id, log)| log.encode(id, version)).collect();
        let catalog = self.catalog.changes_since(&Catalog::default());
        // What earlier manifests required stays, since snapshots and history may still use it.
        let mut requires = [required_features(&catalog), manifest.requires].concat();
        requires.sort_unstable();
        requires.dedup();
        proto::Manifest {
            version: version.0,
            requires,
            catalog: Some(catalog),
            storages: self.tables.iter().map(|(&id, layers)| layers.encode(id, version)).collect(),
            view_objects: view_objects(&view_logs),
            view_logs,
            ..manifest
        }
    }

    /// Adds a bulk write. Later rows go above it, so that layers never interleave in time.
    pub(super) fn add_generation(self: &mut Arc<Self>, storage: StorageId, run: Arc<Run>) {
        let layers = self.layers_mut(storage);
        layers.freeze();
        layers.upper.push(Upper::Generation(run));
    }
}
