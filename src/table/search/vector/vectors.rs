//! Plain vectors in one buffer: the input of an index, and all that a memtable's part is.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Float32Type;
use diskann_vector::distance::{DistanceProvider, Metric as Kernel};

use crate::catalog::Metric;
use crate::value::{Field, Type};

/// Fewer rows than this are always searched exactly.
pub(crate) const EXACT_ROWS: usize = 1000;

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
pub(crate) struct Allowed<'a>(pub &'a BooleanBuffer);

impl Allowed<'_> {
    pub fn has(&self, position: u32) -> bool {
        (position as usize) < self.0.len() && self.0.value(position as usize)
    }
}

/// Vectors one after another, each with its row's position. Rows with no distance are left out.
pub(crate) struct Vectors {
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
    pub fn search(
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

pub(crate) fn dimensions(field: &Field) -> usize {
    if let Type::Vector(length) = field.ty { length as usize } else { 1 }
}

pub(crate) fn vector_at(column: &ArrayRef, row: usize) -> Option<&[f32]> {
    let vectors = column.as_fixed_size_list_opt().filter(|vectors| vectors.is_valid(row))?;
    let length = vectors.value_length() as usize;
    Some(&vectors.values().as_primitive::<Float32Type>().values()[row * length..][..length])
}

/// The numbers that go with the `count` least estimates.
pub(crate) fn least(mut estimates: Vec<(f32, u32)>, count: usize) -> Vec<u32> {
    if estimates.len() > count {
        estimates.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
    }
    estimates.into_iter().take(count).map(|(_, number)| number).collect()
}
