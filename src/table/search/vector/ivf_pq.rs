//! A file's vectors in lists around centres, each vector as a few bytes.
//!
//! A vector is about `c + r`: its list's centre, plus a remainder whose every subvector is one of
//! at most 256 codewords. For a target `t`,
//!
//! ```text
//! |t - c - r|²  =  |t - c|²  +  (|r|² + 2 c·r)  -  2 t·r
//!                  per list     the row's bias     a sum from one table
//! ```
//!
//! so one table of the target's products with all codewords serves every list.

use std::ops::Range;

use prost::Message;

use super::centres::{self, centre, compare, squared_gap};
use super::distance::dot;
use super::vectors::{Vectors, least};
use crate::catalog::{Metric, Search};
use crate::error::Result;
use crate::proto::IvfPqPart;

/// How many vectors train each centre and codeword.
const SAMPLES_EACH: usize = 32;
const NUMBERS_PER_CODE: usize = 4;

pub(crate) struct IvfPqIndex {
    part: IvfPqPart,
    dimensions: usize,
}

/// The dimensions of each subvector.
fn subvectors(dimensions: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).map(move |i| i * dimensions / count..(i + 1) * dimensions / count)
}

/// The codewords of one subvector, where each has `count`.
fn codewords_of<'a>(all: &'a [f32], dimensions: &Range<usize>, count: usize) -> &'a [f32] {
    &all[dimensions.start * count..dimensions.end * count]
}

/// `vectors` are distinct, and at least one.
pub(crate) fn build(
    vectors: &Vectors,
    search: &Search,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Vec<u8>> {
    let (rows, dimensions) = (vectors.positions.len(), vectors.dimensions);
    let given = |option: u32, usual: usize| if option == 0 { usual } else { option as usize };
    let lists = given(search.lists, rows.isqrt()).min(rows);
    let codes = given(search.subvectors, dimensions.div_ceil(NUMBERS_PER_CODE)).min(dimensions);
    let mut part = IvfPqPart { subvectors: codes as u32, ..IvfPqPart::default() };
    let words = (rows / SAMPLES_EACH).clamp(1, 256);
    let mut sample: Vec<_> = vectors.iter().map(|(_, vector)| vector).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut sample);
    part.centres = centres::train(&sample[..rows.min(lists * SAMPLES_EACH)], lists, interrupt)?;

    let mut scratch = vec![0.0; lists.max(words)];
    let mut members = vec![Vec::new(); lists];
    for (i, (position, vector)) in vectors.iter().enumerate() {
        if i % 4096 == 0 {
            interrupt()?;
        }
        members[centres::nearest(&part.centres, vector, &mut scratch[..lists])]
            .push((position, vector));
    }
    let remainder = |vector: &[f32], list: usize| -> Vec<f32> {
        vector.iter().zip(centre(&part.centres, list, lists)).map(|(a, b)| a - b).collect()
    };
    let remainders: Vec<_> = sample[..rows.min(words * SAMPLES_EACH)]
        .iter()
        .map(|vector| {
            remainder(vector, centres::nearest(&part.centres, vector, &mut scratch[..lists]))
        })
        .collect();
    for range in subvectors(dimensions, codes) {
        let points: Vec<_> = remainders.iter().map(|rest| &rest[range.clone()]).collect();
        part.codewords.extend(centres::train(&points, words, interrupt)?);
    }

    for (list, members) in members.into_iter().enumerate() {
        interrupt()?;
        let own: Vec<_> = centre(&part.centres, list, lists).collect();
        for (position, vector) in members {
            let (rest, mut coded) = (remainder(vector, list), Vec::with_capacity(dimensions));
            for range in subvectors(dimensions, codes) {
                let codewords = codewords_of(&part.codewords, &range, words);
                let code = centres::nearest(codewords, &rest[range], &mut scratch[..words]);
                part.codes.push(code as u8);
                coded.extend(centre(codewords, code, words));
            }
            part.positions.push(position);
            part.biases.push((dot(&coded, &coded) + 2.0 * dot(&own, &coded)) as f32);
        }
        part.list_ends.push(part.positions.len() as u32);
    }
    Ok(part.encode_to_vec())
}

impl IvfPqIndex {
    pub fn load(bytes: &[u8], dimensions: usize) -> Result<Self, String> {
        let part = IvfPqPart::decode(bytes).map_err(|error| error.to_string())?;
        let (rows, codes) = (part.positions.len(), part.subvectors as usize);
        let fits = (1..=dimensions).contains(&codes)
            && part.centres.len() == part.list_ends.len() * dimensions
            && (rows == 0 || (1..=256).contains(&(part.codewords.len() / dimensions)))
            && part.list_ends.is_sorted()
            && part.list_ends.last().map_or(0, |&end| end as usize) == rows
            && (part.biases.len(), part.codes.len()) == (rows, rows * codes);
        fits.then_some(Self { part, dimensions }).ok_or("it does not index its data file".into())
    }

    /// About the `count` nearest allowed rows. It looks in `probes` lists, or as many as have them.
    pub fn search(
        &self,
        target: &[f32],
        metric: Metric,
        (count, probes): (usize, usize),
        is_allowed: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let part = &self.part;
        if part.positions.is_empty() {
            return Vec::new();
        }
        let mut gaps = vec![0.0; part.list_ends.len()];
        let (bias_weight, product_weight) = if metric == Metric::Dot {
            compare(&part.centres, target, &mut gaps, |a, b| -a * b);
            (0.0, -1.0)
        } else {
            compare(&part.centres, target, &mut gaps, squared_gap);
            (1.0, -2.0)
        };
        let mut lists: Vec<_> = gaps.into_iter().zip(0usize..).collect();
        lists.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let (codes, words) = (part.subvectors as usize, part.codewords.len() / self.dimensions);
        let mut table = vec![[0.0; 256]; codes];
        for (range, products) in subvectors(self.dimensions, codes).zip(&mut table) {
            let codewords = codewords_of(&part.codewords, &range, words);
            compare(codewords, &target[range], &mut products[..words], |a, b| {
                product_weight * a * b
            });
        }
        let mut found = Vec::new();
        for (probed, (gap, list)) in lists.into_iter().enumerate() {
            if probed >= probes && found.len() >= count {
                break;
            }
            let start = list.checked_sub(1).map_or(0, |before| part.list_ends[before]);
            for entry in start as usize..part.list_ends[list] as usize {
                if is_allowed(part.positions[entry]) {
                    let own = table.iter().zip(&part.codes[entry * codes..][..codes]);
                    let product: f32 =
                        own.map(|(products, &code)| products[usize::from(code)]).sum();
                    found.push((
                        gap + bias_weight * part.biases[entry] + product,
                        part.positions[entry],
                    ));
                }
            }
        }
        least(found, count)
    }
}
