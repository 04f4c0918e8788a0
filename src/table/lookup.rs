//! Finding a few rows without a scan: by key, by key range, or through an index.
//!
//! None of this needs dead-row bitmaps. A row is live if it is no tombstone and no newer layer has
//! its key, and that is asked of the newer layers directly.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;

use super::file::DataFile;
use super::layer::{Layer, TableView};
use super::memtable::MemtableView;
use super::{blob, index};
use crate::catalog::key::{Key, KeyRange};
use crate::error::Result;
use crate::proto::BlobRef;
use crate::value::{Field, Value};

/// Where a live row is.
#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    Memtable(&'a MemtableView, u32),
    File(&'a Arc<DataFile>, u32),
}

impl Location<'_> {
    /// The row's values for the `wanted` fields.
    pub fn values(self, wanted: &[Field]) -> Result<Vec<Value>> {
        match self {
            Self::Memtable(view, position) => view.values(position, wanted),
            Self::File(file, position) => file.values(position, wanted),
        }
    }

    pub(super) fn blobs(self) -> Result<Vec<BlobRef>> {
        let encoded = match self {
            Self::Memtable(view, position) => view.blob_references(position)?,
            Self::File(file, position) => file.blob_references(position)?,
        };
        blob::references(&encoded.unwrap_or_default())
    }

    pub fn position(self) -> u32 {
        let (Self::Memtable(_, position) | Self::File(_, position)) = self;
        position
    }

    fn key(self) -> Result<Key> {
        match self {
            Self::Memtable(view, position) => Ok(view.keys(position..position + 1)?.remove(0)),
            Self::File(file, position) => {
                let (block, row) = file.layout()?.place(position);
                Ok(Key::from_slice(file.keys(block)?.as_binary::<i32>().value(row)))
            }
        }
    }

    fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Memtable(a, i), Self::Memtable(b, j)) => i == j && std::ptr::eq(a, b),
            (Self::File(a, i), Self::File(b, j)) => i == j && Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// Rows in key order, or `None` if there were too many to go on.
pub(crate) type Found<'a> = Option<Vec<(Key, Location<'a>)>>;

impl Layer {
    /// The key's row in this layer, and whether it is a tombstone.
    pub fn find(&self, key: &[u8]) -> Result<Option<(Location<'_>, bool)>> {
        Ok(match self {
            Self::Memtable(view) => {
                view.find(key).map(|(at, dead)| (Location::Memtable(view, at), dead))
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
            Self::Memtable(view) => {
                view.keys(from..view.len)?.iter().try_for_each(|key| visit(key))
            }
            Self::Run(run) => run.files.iter().try_for_each(|file| {
                file.visit_range(&KeyRange::default(), |key, _| visit(key).map(|()| true))
            }),
        }
    }
}

fn newest<'a>(layers: &'a [Layer], key: &[u8]) -> Result<Option<Location<'a>>> {
    for layer in layers.iter().rev() {
        if let Some((location, tombstone)) = layer.find(key)? {
            return Ok((!tombstone).then_some(location));
        }
    }
    Ok(None)
}

impl TableView {
    /// The live row with this key.
    pub fn find(&self, key: &[u8]) -> Result<Option<Location<'_>>> {
        newest(&self.layers, key)
    }

    pub fn get(&self, key: &[u8], wanted: &[Field]) -> Result<Option<Vec<Value>>> {
        self.find(key)?.map(|location| location.values(wanted)).transpose()
    }

    /// The live rows with keys in `range`, unless more than `limit` keys are stored there.
    pub fn find_range(&self, range: &KeyRange, limit: usize) -> Result<Found<'_>> {
        if range.point {
            return Ok(Some(
                self.find(&range.start)?.map(|at| (range.start.clone(), at)).into_iter().collect(),
            ));
        }
        // Oldest first, so that newer rows overwrite.
        let mut rows = BTreeMap::new();
        for layer in &self.layers {
            match layer {
                Layer::Memtable(view) => {
                    let found = view.find_range(range, limit.saturating_add(1))?.into_iter();
                    rows.extend(found.map(|(key, at, dead)| {
                        (key, (!dead).then_some(Location::Memtable(view, at)))
                    }));
                }
                Layer::Run(run) => {
                    for file in run.files_in(range) {
                        file.visit_range(range, |key, at| {
                            let live = !file.layout()?.tombstones.contains(at);
                            rows.insert(
                                Key::from_slice(key),
                                live.then_some(Location::File(file, at)),
                            );
                            Ok(rows.len() <= limit)
                        })?;
                    }
                }
            }
            if rows.len() > limit {
                return Ok(None);
            }
        }
        Ok(Some(rows.into_iter().filter_map(|(key, row)| Some((key, row?))).collect()))
    }

    /// The live rows whose entries in the index on `fields` are in `range`, unless more than
    /// `limit` entries are stored there. Each hit is confirmed by its key.
    pub fn search(&self, fields: &[Field], range: &KeyRange, limit: usize) -> Result<Found<'_>> {
        let mut hits = Vec::new();
        for (number, layer) in self.layers.iter().enumerate() {
            let room = |hits: &Vec<_>| limit.saturating_sub(hits.len()).saturating_add(1);
            match layer {
                Layer::Memtable(view) => {
                    let positions = view.search(fields, range, room(&hits))?;
                    hits.extend(
                        positions.into_iter().map(|at| (number, Location::Memtable(view, at))),
                    );
                }
                Layer::Run(run) => {
                    for file in &run.files {
                        let positions = index::search(file, fields, range, room(&hits))?;
                        hits.extend(
                            positions.into_iter().map(|at| (number, Location::File(file, at))),
                        );
                    }
                }
            }
            if hits.len() > limit {
                return Ok(None);
            }
        }
        let mut rows = Vec::with_capacity(hits.len());
        for (layer, hit) in hits {
            let key = hit.key()?;
            if newest(&self.layers[layer..], &key)?.is_some_and(|live| live.is(hit)) {
                rows.push((key, hit));
            }
        }
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Some(rows))
    }
}
