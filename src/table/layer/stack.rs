//! Layers, and the stack of them that one reader sees.

use std::sync::Arc;

use super::location::Location;
use super::memtable::MemtablePrefix;
use super::piece::Piece;
use super::run::Run;
use crate::catalog::Version;
use crate::catalog::key::KeyRange;
use crate::error::Result;

#[derive(Clone)]
pub(crate) enum Layer {
    Memtable(MemtablePrefix),
    Run(Arc<Run>),
}

impl Layer {
    pub fn last_version(&self) -> Version {
        match self {
            Self::Memtable(prefix) => prefix.versions().1,
            Self::Run(run) => run.last,
        }
    }

    /// Dead rows and tombstones included.
    pub fn rows(&self) -> u64 {
        match self {
            Self::Memtable(prefix) => prefix.len.into(),
            Self::Run(run) => run.rows(),
        }
    }

    pub fn pieces(&self) -> Vec<Piece> {
        match self {
            Self::Memtable(prefix) => vec![Piece::Memtable(prefix.clone())],
            Self::Run(run) => run.files.iter().cloned().map(Piece::File).collect(),
        }
    }

    /// The key's row in this layer, and whether it is a tombstone.
    pub fn find(&self, key: &[u8]) -> Result<Option<(Location<'_>, bool)>> {
        Ok(match self {
            Self::Memtable(prefix) => {
                prefix.find(key).map(|(at, dead)| (Location::Memtable(prefix, at), dead))
            }
            Self::Run(run) => match run.file_for(key) {
                Some(file) => file.find(key)?.map(|(at, dead)| (Location::File(file, at), dead)),
                None => None,
            },
        })
    }

    /// Visits each key that was written here, from position `from` on in a memtable.
    pub fn visit_keys(&self, from: u32, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::Memtable(prefix) => {
                prefix.keys(from..prefix.len)?.iter().try_for_each(|key| visit(key))
            }
            Self::Run(run) => run.files.iter().try_for_each(|file| {
                file.visit_range(&KeyRange::default(), |key, _| visit(key).map(|()| true))
            }),
        }
    }
}

/// A table as one reader sees it.
#[derive(Clone, Default)]
pub(crate) struct LayerStack {
    /// Oldest first. The first is the base, if there are committed layers at all.
    pub layers: Vec<Layer>,
    /// How many layers are committed. The rest are a transaction's own.
    pub committed: usize,
    /// The committed layers hold exactly the commits through this version.
    pub version: Version,
}

impl LayerStack {
    /// Whether it is plain that no row is dead: all are in one run, and none is a tombstone.
    pub fn is_all_live(&self) -> bool {
        let mut filled = self.layers.iter().filter(|layer| layer.rows() > 0);
        match (filled.next(), filled.next()) {
            (None, _) => true,
            (Some(Layer::Run(run)), None) => run.files.iter().all(|file| file.info.tombstones == 0),
            _ => false,
        }
    }

    /// A stack of nothing but a transaction's own layers.
    pub fn uncommitted(layers: Vec<Layer>) -> Self {
        Self { layers, committed: 0, version: Version(0) }
    }
}
