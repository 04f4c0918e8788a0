//! A file's vectors as a hierarchical navigable small world graph, which usearch builds and walks.

use parking_lot::Mutex;
use usearch::{Index, IndexOptions, MetricKind, ScalarKind};

use super::vectors::Vectors;
use crate::catalog::{Metric, Search};
use crate::error::{Error, Result};

/// How many searches may walk one graph at once. usearch needs room for each beforehand.
const SEARCHES: usize = 8;

pub(crate) struct Graph {
    index: Index,
    search_slots: [Mutex<()>; SEARCHES],
}

/// usearch reads the graphs of its own major version.
pub(crate) fn format() -> &'static str {
    usearch::version().split('.').next().unwrap_or_default()
}

/// Appends the graph of `vectors`, which are distinct, to `bytes`.
pub(crate) fn build(
    vectors: &Vectors,
    search: &Search,
    interrupt: &dyn Fn() -> Result<()>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let index = Index::new(&IndexOptions {
        dimensions: vectors.dimensions,
        metric: if search.metric() == Metric::Dot { MetricKind::IP } else { MetricKind::L2sq },
        quantization: ScalarKind::F32,
        connectivity: search.m as usize,
        expansion_add: search.ef_construction as usize,
        ..IndexOptions::default()
    })
    .map_err(Error::internal)?;
    index.reserve_capacity_and_threads(vectors.positions.len(), 1).map_err(Error::internal)?;
    for (added, (position, vector)) in vectors.iter().enumerate() {
        if added % 64 == 0 {
            interrupt()?;
        }
        index.add(position.into(), vector).map_err(Error::internal)?;
    }
    let start = bytes.len();
    bytes.resize(start + index.serialized_length(), 0);
    index.save_to_buffer(&mut bytes[start..]).map_err(Error::internal)
}

impl Graph {
    pub fn load(bytes: &[u8], dimensions: usize) -> Result<Self, String> {
        let index = Index::restore_from_buffer(bytes).map_err(|error| error.to_string())?;
        if index.dimensions() != dimensions {
            return Err("it does not index its data file".into());
        }
        index.reserve_capacity_and_threads(index.size(), SEARCHES).map_err(|e| e.to_string())?;
        // A search is then as wide as the number of rows that it asks for.
        index.change_expansion_search(1);
        Ok(Self { index, search_slots: Default::default() })
    }

    /// About the `count` nearest allowed rows, nearest first.
    pub fn search(
        &self,
        target: &[f32],
        count: usize,
        is_allowed: impl Fn(u32) -> bool,
    ) -> Result<Vec<u32>> {
        let free = self.search_slots.iter().find_map(Mutex::try_lock);
        let _slot = free.unwrap_or_else(|| self.search_slots[fastrand::usize(..SEARCHES)].lock());
        let found = self.index.filtered_search(target, count, |key| is_allowed(key as u32));
        Ok(found.map_err(Error::internal)?.keys.into_iter().map(|key| key as u32).collect())
    }
}
