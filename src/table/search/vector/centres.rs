//! k-means, for both steps of `ivf_pq`.
//!
//! Centres are stored by dimension: the first number of each, then the second, and so on. Comparing
//! a vector with all of them is then a few long loops that the compiler vectorises, also where a
//! subvector has only four numbers and a kernel for one pair would spend its time being called.

use crate::error::Result;

const ROUNDS: usize = 8;

/// Sets each of `sums` to the sum of `term` over the numbers of `vector` and of one centre.
pub(super) fn compare(
    centres: &[f32],
    vector: &[f32],
    sums: &mut [f32],
    term: impl Fn(f32, f32) -> f32,
) {
    sums.fill(0.0);
    for (numbers, &own) in centres.chunks_exact(sums.len()).zip(vector) {
        sums.iter_mut().zip(numbers).for_each(|(sum, &number)| *sum += term(own, number));
    }
}

pub(super) fn squared_gap(a: f32, b: f32) -> f32 {
    (a - b) * (a - b)
}

/// The centre that is nearest to `vector`. `scratch` has room for a number for each.
pub(super) fn nearest(centres: &[f32], vector: &[f32], scratch: &mut [f32]) -> usize {
    compare(centres, vector, scratch, squared_gap);
    // Floats that are not negative order as their bits do, and integers vectorise.
    let bits = || scratch.iter().map(|gap| gap.to_bits() as i32);
    let least = bits().min();
    bits().position(|gap| Some(gap) == least).unwrap_or(0)
}

/// The numbers of centre `number`, of `count`.
pub(super) fn centre(centres: &[f32], number: usize, count: usize) -> impl Iterator<Item = f32> {
    centres[number..].iter().copied().step_by(count)
}

/// `count` centres for `points`, which are in random order, and at least one.
pub(super) fn train(
    points: &[&[f32]],
    count: usize,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Vec<f32>> {
    let first = |i: usize| points[i % count % points.len()][i / count];
    let mut centres: Vec<f32> = (0..points[0].len() * count).map(first).collect();
    let mut scratch = vec![0.0; count];
    for _ in 0..ROUNDS {
        let (mut sums, mut members) = (vec![0.0; centres.len()], vec![0u32; count]);
        for (i, point) in points.iter().enumerate() {
            if i % 4096 == 0 {
                interrupt()?;
            }
            let found = nearest(&centres, point, &mut scratch);
            members[found] += 1;
            let own = sums[found..].iter_mut().step_by(count);
            own.zip(*point).for_each(|(sum, &number)| *sum += f64::from(number));
        }
        for ((number, sum), &members) in centres.iter_mut().zip(sums).zip(members.iter().cycle()) {
            if members > 0 {
                *number = (sum / f64::from(members)) as f32;
            }
        }
    }
    Ok(centres)
}
