//! The rows of one piece that are nearest to a vector: an index proposes, exact distances decide.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Float32Type;
use diskann_vector::distance::{DistanceProvider, Metric as Kernel};

use super::part::{Distinct, MemtablePart, Part};
use crate::catalog::{Metric, SearchIndex};
use crate::error::Result;
use crate::table::{DataFile, Piece};
use crate::value::{Field, Type};

/// Fewer rows than this are always searched exactly.
pub(super) const EXACT_ROWS: usize = 1000;
/// So are those of a file where a filter leaves less than one in this many.
const SPARSE: usize = 32;

/// The settings that trade recall for speed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    pub hnsw_ef: usize,
    pub ivf_probes: usize,
    pub ivf_refine: usize,
}

impl Default for Effort {
    fn default() -> Self {
        Self { hnsw_ef: 64, ivf_probes: 16, ivf_refine: 10 }
    }
}

/// For each row of a piece, whether it is live and passes the query's filters.
struct Allowed<'a>(&'a BooleanBuffer);

impl Allowed<'_> {
    fn has(&self, position: u32) -> bool {
        (position as usize) < self.0.len() && self.0.value(position as usize)
    }
}

/// Vectors one after another, each with its row's position. Rows with no distance are left out.
pub(super) struct Vectors {
    pub dimensions: usize,
    pub positions: Vec<u32>,
    pub numbers: Vec<f32>,
}

impl Vectors {
    pub fn new(field: &Field) -> Self {
        Self { dimensions: dimensions(field), positions: Vec::new(), numbers: Vec::new() }
    }

    pub fn push(&mut self, position: u32, vector: impl IntoIterator<Item = f32>) {
        self.positions.push(position);
        self.numbers.extend(vector);
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &[f32])> {
        self.positions.iter().copied().zip(self.numbers.chunks_exact(self.dimensions))
    }

    /// Compares all of them, since a graph would cost a commit far more than this costs a search.
    fn search(
        &self,
        target: &[f32],
        metric: Metric,
        count: usize,
        allowed: &Allowed,
    ) -> Vec<(f64, u32)> {
        let kernel = match metric {
            Metric::L2 => Kernel::L2,
            Metric::Cosine => Kernel::Cosine,
            Metric::Dot => Kernel::InnerProduct,
        };
        let estimate =
            <f32 as DistanceProvider<f32>>::distance_comparer(kernel, Some(self.dimensions));
        let live = self.iter().zip(0..).filter(|((position, _), _)| allowed.has(*position));
        let estimates = live.map(|((_, vector), i)| (estimate.call(target, vector), i)).collect();
        let exact = |i: u32| {
            let vector = &self.numbers[i as usize * self.dimensions..][..self.dimensions];
            (metric.distance(vector, target), self.positions[i as usize])
        };
        least(estimates, count).into_iter().map(exact).collect()
    }
}

pub(super) fn dimensions(field: &Field) -> usize {
    if let Type::Vector(length) = field.ty { length as usize } else { 1 }
}

pub(super) fn vector_at(column: &ArrayRef, row: usize) -> Option<&[f32]> {
    let vectors = column.as_fixed_size_list_opt().filter(|vectors| vectors.is_valid(row))?;
    let length = vectors.value_length() as usize;
    Some(&vectors.values().as_primitive::<Float32Type>().values()[row * length..][..length])
}

/// The numbers that go with the `count` least estimates.
pub(super) fn least(mut estimates: Vec<(f32, u32)>, count: usize) -> Vec<u32> {
    if estimates.len() > count {
        estimates.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
    }
    estimates.into_iter().take(count).map(|(_, number)| number).collect()
}

/// At least the `count` nearest `allowed` rows, or all of them, each with its exact distance.
/// `None` if the piece must be scanned: it has no part, or too few of its rows have a distance.
pub(crate) fn nearest(
    piece: &Piece,
    index: &SearchIndex,
    (target, count): (&[f32], usize),
    allowed: &BooleanBuffer,
    effort: Effort,
) -> Result<Option<Vec<(f64, u32)>>> {
    let (metric, candidates) = (index.search.metric(), allowed.count_set_bits());
    let (rows, allowed) = (piece.rows() as usize, &Allowed(allowed));
    let found = match piece {
        Piece::Memtable(view) => view.with_search_part(index, |part| {
            // Estimates are rounded, so a few more than are wanted get their exact distance.
            let count = if candidates < EXACT_ROWS { candidates } else { count.saturating_add(32) };
            Ok(match part {
                MemtablePart::Vectors(vectors) => vectors.search(target, metric, count, allowed),
                MemtablePart::Text(_) => Vec::new(),
            })
        })?,
        _ if candidates < EXACT_ROWS.max(rows / SPARSE) || count > candidates / 4 => {
            return Ok(None);
        }
        Piece::File(file) => {
            let part = file.search_part(index)?;
            let Some(Part::Vectors(groups, distinct)) = part.as_deref() else { return Ok(None) };
            let allowed_rows = |first| groups.rows(first).filter(|&row| allowed.has(row));
            let is_allowed = |first| allowed_rows(first).next().is_some();
            let indexed = metric.indexed(target);
            let proposed = match distinct {
                Distinct::Few => groups.firsts().filter(|&first| is_allowed(first)).collect(),
                Distinct::Hnsw(graph) => {
                    let mut found =
                        graph.search(&indexed, count.max(effort.hnsw_ef), is_allowed)?;
                    found.truncate(count);
                    found
                }
                Distinct::IvfPq(lists) => {
                    // The fewer rows pass the filter, the further off are the nearest that do.
                    let probes = effort.ivf_probes * rows / candidates;
                    lists.search(&indexed, metric, (count * effort.ivf_refine, probes), is_allowed)
                }
            };
            let mut measured = measure(file, index, target, proposed)?;
            measured.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            // A group is given whole, since a second key of ORDER BY may choose among its rows.
            let mut found: Vec<(f64, u32)> = Vec::new();
            for (distance, first) in measured {
                if found.len() >= count && found.last().is_none_or(|last| last.0 < distance) {
                    break;
                }
                found.extend(allowed_rows(first).map(|row| (distance, row)));
            }
            found
        }
    };
    Ok((found.len() >= count.min(candidates)).then_some(found))
}

fn measure(
    file: &std::sync::Arc<DataFile>,
    index: &SearchIndex,
    target: &[f32],
    mut positions: Vec<u32>,
) -> Result<Vec<(f64, u32)>> {
    positions.sort_unstable();
    let (layout, piece, mut found) = (file.layout()?, Piece::File(file.clone()), Vec::new());
    for in_block in positions.chunk_by(|&a, &b| layout.place(a).0 == layout.place(b).0) {
        let (block, _) = layout.place(in_block[0]);
        let rows = layout.block_rows(block);
        let column = piece.read(block, rows.len(), &[&index.field])?.remove(0);
        found.extend(in_block.iter().filter_map(|&position| {
            let vector = vector_at(&column, (position - rows.start) as usize)?;
            Some((index.search.metric().distance(vector, target), position))
        }));
    }
    Ok(found)
}
