//! Distances between vectors, as SQL gives them. For each, smaller is nearer.

use crate::catalog::Metric;

/// Sums are kept apart in this many lanes, so that the compiler can vectorise them.
const LANES: usize = 8;

impl Metric {
    pub const ALL: [Self; 3] = [Self::L2, Self::Cosine, Self::Dot];

    /// The SQL function that gives it.
    pub fn function(self) -> &'static str {
        match self {
            Self::L2 => "l2_distance",
            Self::Cosine => "cosine_distance",
            Self::Dot => "dot_distance",
        }
    }

    /// In double precision and a fixed order, so that no sum overflows and all machines agree.
    /// A zero vector has no direction: its cosine distance is NaN, which sorts last.
    pub fn distance(self, a: &[f32], b: &[f32]) -> f64 {
        match self {
            Self::L2 => sum(a, b, |x, y| (x - y) * (x - y)).sqrt(),
            Self::Dot => 0.0 - dot(a, b),
            Self::Cosine => match (dot(a, a) * dot(b, b)).sqrt() {
                0.0 => f64::NAN,
                norms => 1.0 - (dot(a, b) / norms).clamp(-1.0, 1.0),
            },
        }
    }

    /// Whether `vector` has a distance from others.
    pub fn measures(self, vector: &[f32]) -> bool {
        self != Self::Cosine || vector.iter().any(|&number| number != 0.0)
    }

    /// `vector` as an index holds it. At length 1, cosine distance ranks as L2 does.
    pub fn indexed(self, vector: &[f32]) -> Vec<f32> {
        let length = if self == Self::Cosine { dot(vector, vector).sqrt() } else { 1.0 };
        vector.iter().map(|&number| (f64::from(number) / length) as f32).collect()
    }
}

fn sum(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    let mut add = |a: &[f32], b: &[f32]| {
        for (lane, (x, y)) in lanes.iter_mut().zip(a.iter().zip(b)) {
            *lane += term((*x).into(), (*y).into());
        }
    };
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    lanes.iter().sum()
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f64 {
    sum(a, b, |x, y| x * y)
}
