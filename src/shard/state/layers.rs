//! The committed layers of one table.

use std::sync::Arc;

use crate::catalog::{StorageId, Version, encode_schema};
use crate::proto;
use crate::table::{Files, Memtable, Run};

#[derive(Clone, Default)]
pub(crate) struct Layers {
    pub base: Arc<Run>,
    /// Oldest first. After a bulk write a generation lies above a memtable, until that is flushed.
    pub upper: Vec<UpperLayer>,
}

#[derive(Clone)]
pub(crate) enum UpperLayer {
    Memtable(Arc<Memtable>),
    Generation(Arc<Run>),
}

impl UpperLayer {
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
            .filter_map(|layer| if let UpperLayer::Memtable(m) = layer { Some(m) } else { None })
    }

    /// All generations, including those above a memtable.
    pub fn generations(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.upper.iter().filter_map(|layer| {
            if let UpperLayer::Generation(run) = layer { Some(run) } else { None }
        })
    }

    /// The generations below every memtable: those that a manifest can list.
    pub fn flushed(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.upper.iter().map_while(|layer| {
            if let UpperLayer::Generation(run) = layer { Some(run) } else { None }
        })
    }

    /// The flushed generations and the base.
    pub fn stored(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.flushed().chain([&self.base])
    }

    pub fn freeze(&self) {
        self.memtables().for_each(|memtable| memtable.freeze());
    }

    pub fn decode(files: &Arc<Files>, stored: &proto::Storage) -> Self {
        Self {
            base: stored.base.as_ref().map(|base| Run::decode(files, base)).unwrap_or_default(),
            upper: stored
                .generations
                .iter()
                .map(|run| UpperLayer::Generation(Run::decode(files, run)))
                .collect(),
        }
    }

    /// The layers as a manifest at `version` lists them.
    pub fn encode(&self, id: StorageId, version: Version) -> proto::Storage {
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
