//! Finding a few rows without a scan: by key, by key range, or through an index.
//!
//! None of this needs dead-row bitmaps. A row is live if it is no tombstone and no newer layer has
//! its key, and that is asked of the newer layers directly.

use std::collections::BTreeMap;

use crate::catalog::key::{Key, KeyRange};
use crate::error::Result;
use crate::table::index::search_file;
use crate::table::layer::{Layer, LayerStack, Location};
use crate::value::{Field, Value};

/// Rows in key order, or `None` if there were too many to go on.
pub(crate) type Found<'a> = Option<Vec<(Key, Location<'a>)>>;

fn newest<'a>(layers: &'a [Layer], key: &[u8]) -> Result<Option<Location<'a>>> {
    for layer in layers.iter().rev() {
        if let Some((location, tombstone)) = layer.find(key)? {
            return Ok((!tombstone).then_some(location));
        }
    }
    Ok(None)
}

impl LayerStack {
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
                Layer::Memtable(prefix) => {
                    let found = prefix.find_range(range, limit.saturating_add(1))?.into_iter();
                    rows.extend(found.map(|(key, at, dead)| {
                        (key, (!dead).then_some(Location::Memtable(prefix, at)))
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
                Layer::Memtable(prefix) => {
                    let positions = prefix.search(fields, range, room(&hits))?;
                    hits.extend(
                        positions.into_iter().map(|at| (number, Location::Memtable(prefix, at))),
                    );
                }
                Layer::Run(run) => {
                    for file in &run.files {
                        let positions = search_file(file, fields, range, room(&hits))?;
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
