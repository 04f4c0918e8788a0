//! The changes that one manifest can record, beside the commits since the last.

use std::sync::Arc;

use crate::catalog::StorageId;
use crate::error::{Error, Result};
use crate::proto::{Image, Manifest};
use crate::shard::state::{Layers, State, UpperLayer};
use crate::table::{Run, view_log};
use crate::value::same_name;

/// What a manifest records beside the present state.
pub(crate) enum Edit {
    Nothing,
    /// That the last writer has closed.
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
pub(crate) struct Rewrite {
    pub kind: RewriteKind,
    pub storage: StorageId,
    pub run: Arc<Run>,
    /// The runs that it was made from. A flush has none.
    pub inputs: Vec<Arc<Run>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RewriteKind {
    Flush,
    Compaction,
    Merge,
}

impl Rewrite {
    /// Whether `layers` still has all that it was made from.
    fn fits(&self, layers: &Layers) -> bool {
        let versions = (self.run.first, self.run.last);
        match self.kind {
            RewriteKind::Flush => {
                layers.memtables().any(|memtable| memtable.whole().versions() == versions)
            }
            _ => self.inputs.iter().all(|input| layers.stored().any(|run| run.is_same(input))),
        }
    }

    fn apply(&self, Layers { base, upper }: &mut Layers) {
        let end = upper.partition_point(|layer| layer.versions().1 <= self.run.last);
        if self.kind == RewriteKind::Merge {
            *base = self.run.clone();
            upper.drain(..end);
        } else {
            let start = upper.partition_point(|layer| layer.versions().0 < self.run.first);
            upper.splice(start..end, [UpperLayer::Generation(self.run.clone())]);
        }
    }
}

impl Edit {
    /// Whether it can be applied to `state`, in which another process's work may have come first.
    pub(super) fn fits(&self, state: &State) -> bool {
        let log = |storage| state.view_logs.get(&storage);
        match self {
            Self::Layers(rewrites) => rewrites.iter().all(|rewrite| {
                state.tables.get(&rewrite.storage).is_none_or(|layers| rewrite.fits(layers))
            }),
            Self::FlushViews(flushes) => flushes
                .iter()
                .all(|flush| log(flush.storage).is_none_or(|log| log.awaits_flush(flush))),
            Self::CompactViews(rewrites) => rewrites
                .iter()
                .all(|rewrite| log(rewrite.storage).is_none_or(|log| log.awaits_rewrite(rewrite))),
            _ => true,
        }
    }

    /// Applies it to `state`, but for the tables and views that were dropped meanwhile.
    pub fn apply(&self, state: &mut Arc<State>) {
        match self {
            Self::Layers(rewrites) => {
                for rewrite in rewrites {
                    if state.tables.contains_key(&rewrite.storage) {
                        rewrite.apply(state.layers_mut(rewrite.storage));
                    }
                }
            }
            Self::FlushViews(flushes) => {
                for flush in flushes {
                    if let Some(log) = state.view_log_mut(flush.storage) {
                        log.apply_flush(flush);
                    }
                }
            }
            Self::CompactViews(rewrites) => {
                for rewrite in rewrites {
                    if let Some(log) = state.view_log_mut(rewrite.storage) {
                        log.apply_rewrite(rewrite);
                    }
                }
            }
            Self::Nothing
            | Self::Close
            | Self::Erase
            | Self::AddSnapshot(_)
            | Self::DropSnapshot(_) => {}
        }
    }

    /// The named snapshots of the manifest that follows `before`.
    pub(super) fn snapshots(&self, before: &Manifest) -> Result<Vec<Image>> {
        let mut snapshots = before.snapshots.clone();
        match self {
            Self::AddSnapshot(new) if before.named_snapshot(&new.name).is_ok() => {
                return Err(snapshot_exists(&new.name));
            }
            Self::AddSnapshot(new) => snapshots.push(new.clone()),
            Self::DropSnapshot(name) => {
                before.named_snapshot(name)?;
                snapshots.retain(|snapshot| !same_name(&snapshot.name, name));
            }
            _ => {}
        }
        Ok(snapshots)
    }

    pub(super) fn rewrites(&self) -> &[Rewrite] {
        if let Self::Layers(rewrites) = self { rewrites } else { &[] }
    }
}

pub(crate) fn snapshot_exists(name: &str) -> Error {
    Error::invalid(format!("snapshot \"{name}\" already exists"))
}
