//! Rows with equal vectors, of which a vector index holds only the first.
//!
//! Placeholders and repeated documents give thousands of rows one vector. In a graph they would
//! link only to each other, and trap any search that meets them. In lists they would take most of
//! the centres, and most of a search's candidates. So the first row of each *group* stands for the
//! rest, and a vector part starts with the list of groups.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use prost::Message;

use super::vectors::{EXACT_ROWS, Vectors};
use crate::catalog::Metric;
use crate::proto::{VectorGroup, VectorGroups};

/// Scaling to length 1 rounds, so multiples of one vector are equal only to within a step.
const COSINE_STEPS: f32 = (1 << 20) as f32;

pub(crate) struct Groups {
    /// For the first row of each group, the other rows in order.
    others: HashMap<u32, Vec<u32>>,
    /// Whether there are too few distinct vectors for an index. Each then has a group, even if
    /// only one row has it.
    is_complete: bool,
}

impl Groups {
    /// Leaves in `vectors` only the first row of each group.
    pub fn take_from(vectors: &mut Vectors, metric: Metric) -> Self {
        let Vectors { dimensions, positions, numbers } = vectors;
        let span = |row: usize| row * *dimensions..(row + 1) * *dimensions;
        let hasher = ahash::RandomState::new();
        let mut others = HashMap::<u32, Vec<u32>>::new();
        let (mut seen, mut kept) = (HashTable::<(u64, usize)>::new(), 0);
        for row in 0..positions.len() {
            let bits = |row| numbers[span(row)].iter().map(|&number| compared(number, metric));
            let mut state = hasher.build_hasher();
            bits(row).for_each(|bits| bits.hash(&mut state));
            let hash = state.finish();
            match seen.entry(hash, |&(_, first)| bits(first).eq(bits(row)), |&(hash, _)| hash) {
                Entry::Occupied(first) => {
                    others.entry(positions[first.get().1]).or_default().push(positions[row]);
                }
                Entry::Vacant(free) => {
                    free.insert((hash, kept));
                    numbers.copy_within(span(row), span(kept).start);
                    positions[kept] = positions[row];
                    kept += 1;
                }
            }
        }
        numbers.truncate(span(kept).start);
        positions.truncate(kept);
        let is_complete = kept < EXACT_ROWS;
        if is_complete {
            for &first in positions.iter() {
                others.entry(first).or_default();
            }
        }
        Self { others, is_complete }
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The first row of each group that is listed.
    pub fn firsts(&self) -> impl Iterator<Item = u32> {
        self.others.keys().copied()
    }

    /// The rows that `first` stands for, itself included.
    pub fn rows(&self, first: u32) -> impl Iterator<Item = u32> {
        let others = std::iter::once(first).flat_map(|first| self.others.get(&first)).flatten();
        std::iter::once(first).chain(others.copied())
    }

    pub fn encode(&self) -> Vec<u8> {
        let group =
            |(&first, others): (_, &Vec<u32>)| VectorGroup { first, others: others.clone() };
        let mut groups: Vec<_> = self.others.iter().map(group).collect();
        groups.sort_unstable_by_key(|group| group.first);
        VectorGroups { groups, complete: self.is_complete }.encode_length_delimited_to_vec()
    }

    /// Takes the groups off the start of a part.
    pub fn decode(bytes: &mut &[u8]) -> Result<Self, String> {
        let stored = VectorGroups::decode_length_delimited(bytes).map_err(|e| e.to_string())?;
        let others = stored.groups.into_iter().map(|group| (group.first, group.others)).collect();
        Ok(Self { others, is_complete: stored.complete })
    }
}

/// What is compared of each number. Adding zero turns -0 into 0.
fn compared(number: f32, metric: Metric) -> u32 {
    let number = if metric == Metric::Cosine { (number * COSINE_STEPS).round() } else { number };
    (number + 0.0).to_bits()
}
