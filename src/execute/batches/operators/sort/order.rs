//! Finding the order of rows by sorting one integer for each.
//!
//! Every key becomes a *code* of as few bits as its values need: a number by its distance from the
//! least, and text by its rank among the distinct values. A row's codes and its position are then
//! packed side by side:
//!
//! ```text
//! ORDER BY region, price DESC       | region: 5 bits | price: 17 bits | position: 23 bits |
//! ```
//!
//! When the next code would not fit in 128 bits, those before it are replaced with their joint rank.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use hashbrown::HashTable;

use crate::catalog::key::head;
use crate::execute::batches::operators::ordinals::{has_ordinals, ordinals};
use crate::interrupt;

/// What finding the order takes for each row, at most.
pub(super) const BYTES_PER_ROW: usize = 48;
/// A sort can be stopped between pieces of this many rows.
const ROWS_PER_CHECK: usize = 1 << 19;

/// A key's values, batch by batch.
pub(super) struct Key {
    pub values: Vec<ArrayRef>,
    pub options: SortOptions,
}

/// The positions of `rows` rows in the order of `keys`. Rows that tie keep their order.
pub(super) fn sorted_positions(keys: &[Key], rows: u32) -> Result<Vec<u32>> {
    let mut packed = Packed { codes: vec![0; rows as usize], bits: 0 };
    for key in keys {
        match key.values.first().map(|values| values.data_type()) {
            None => {}
            Some(data_type) if has_ordinals(data_type) => packed.push_numbers(key)?,
            Some(_) => {
                let ranks = ranks(key)?;
                let bits = bits_of(ranks.iter().max().map_or(0, |&rank| rank.into()));
                packed.make_room(bits)?;
                let codes = packed.codes.iter_mut().zip(ranks);
                codes.for_each(|(code, rank)| *code = *code << bits | u128::from(rank));
            }
        }
    }
    packed.order()
}

fn bits_of(greatest: u128) -> u32 {
    u128::BITS - greatest.leading_zeros()
}

/// For each row, the codes of the keys so far.
struct Packed {
    codes: Vec<u128>,
    bits: u32,
}

impl Packed {
    fn position_bits(&self) -> u32 {
        bits_of(self.codes.len() as u128)
    }

    /// Prepares for a code of `bits`, which are 64 at most.
    fn make_room(&mut self, bits: u32) -> Result<()> {
        if self.bits + bits + self.position_bits() > u128::BITS {
            let (mut rank, mut previous) = (0, None);
            for position in self.order()? {
                let code = &mut self.codes[position as usize];
                rank += u128::from(previous.replace(*code).is_some_and(|before| before != *code));
                *code = rank;
            }
            self.bits = bits_of(rank);
        }
        self.bits += bits;
        Ok(())
    }

    fn push_numbers(&mut self, Key { values, options }: &Key) -> Result<()> {
        let batches = || values.iter().filter_map(|values| ordinals(values));
        let bounds = batches().filter_map(|b| arrow::compute::min(&b).zip(arrow::compute::max(&b)));
        let (min, max) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let has_nulls = values.iter().any(|values| values.null_count() > 0);
        let last = max.abs_diff(min) + u128::from(has_nulls);
        let (null, first) = if options.nulls_first { (0, has_nulls.into()) } else { (last, 0) };
        let origin = if options.descending { max } else { min };
        // A code of more than 64 bits goes in as two.
        let mut left = bits_of(last);
        while left > 0 {
            let bits = left.min(u64::BITS);
            left -= bits;
            self.make_room(bits)?;
            let mut codes = self.codes.iter_mut();
            for batch in batches() {
                for (value, packed) in batch.iter().zip(codes.by_ref()) {
                    let code = value.map_or(null, |value| first + value.abs_diff(origin));
                    *packed = *packed << bits | code >> left & ((1 << bits) - 1);
                }
            }
        }
        Ok(())
    }

    fn order(&self) -> Result<Vec<u32>> {
        let shift = self.position_bits();
        let entries = self.codes.iter().zip(0..).map(|(code, position)| code << shift | position);
        let mask = (1_u64 << shift) - 1;
        Ok(if self.bits + shift <= u64::BITS {
            let mut entries: Vec<_> = entries.map(|entry| entry as u64).collect();
            sort_in_steps(&mut entries, &Ord::cmp)?;
            entries.iter().map(|entry| (entry & mask) as u32).collect()
        } else {
            let mut entries: Vec<_> = entries.collect();
            sort_in_steps(&mut entries, &Ord::cmp)?;
            entries.iter().map(|&entry| (entry as u64 & mask) as u32).collect()
        })
    }
}

fn sort_in_steps<T>(items: &mut [T], order: &impl Fn(&T, &T) -> std::cmp::Ordering) -> Result<()> {
    interrupt::check()?;
    if items.len() <= ROWS_PER_CHECK {
        items.sort_unstable_by(order);
        return Ok(());
    }
    let (lower, _, upper) = items.select_nth_unstable_by(items.len() / 2, order);
    sort_in_steps(lower, order).and_then(|()| sort_in_steps(upper, order))
}

/// For each row, a number that is in the order of its value.
fn ranks(key: &Key) -> Result<Vec<u32>> {
    let all = || key.values.iter();
    match key.values[0].data_type() {
        DataType::Utf8View => {
            let texts = all().flat_map(|values| values.as_string_view());
            ranks_of_bytes(texts.map(|text| text.map(str::as_bytes)), key.options)
        }
        DataType::Utf8 => {
            let texts = all().flat_map(|values| values.as_string::<i32>());
            ranks_of_bytes(texts.map(|text| text.map(str::as_bytes)), key.options)
        }
        DataType::Binary => ranks_of_bytes(all().flat_map(|v| v.as_binary::<i32>()), key.options),
        DataType::FixedSizeBinary(_) => {
            ranks_of_bytes(all().flat_map(|values| values.as_fixed_size_binary()), key.options)
        }
        _ => ranks_by_comparing(&concat(&Vec::from_iter(all().map(AsRef::as_ref)))?, key.options),
    }
}

/// Sorts only the distinct values, which are often few.
fn ranks_of_bytes<'a>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    options: SortOptions,
) -> Result<Vec<u32>> {
    // The values are numbered from 1 as they are met, and null is 0.
    let mut distinct: Vec<&[u8]> = vec![&[]];
    let (mut numbers, mut known) = (Vec::new(), HashTable::<(u32, u32)>::new());
    let (hasher, mut pace) =
        (ahash::RandomState::with_seeds(1, 2, 3, 4), interrupt::Pace::default());
    // An entry has half of its value's hash, so that the table grows without reading the values.
    let spread = |half: u32| u64::from(half) << 32 | u64::from(half);
    for value in values {
        let Some(bytes) = value else {
            numbers.push(0);
            continue;
        };
        pace.step(bytes.len())?;
        let half = BuildHasher::hash_one(&hasher, bytes) as u32;
        let is_same = |entry: &(u32, u32)| entry.0 == half && distinct[entry.1 as usize] == bytes;
        let entry = known.entry(spread(half), is_same, |entry| spread(entry.0));
        let entry = entry.or_insert_with(|| {
            distinct.push(bytes);
            (half, distinct.len() as u32 - 1)
        });
        numbers.push(entry.get().1);
    }
    drop(known);

    let count = distinct.len() as u32;
    let mut sorted: Vec<_> = (1..count).map(|n| (head(distinct[n as usize]), n)).collect();
    let bytes = |number: u32| distinct[number as usize];
    sort_in_steps(&mut sorted, &|a, b| a.0.cmp(&b.0).then_with(|| bytes(a.1).cmp(bytes(b.1))))?;
    let mut ranks = vec![if options.nulls_first { 0 } else { count }; count as usize];
    for (rank, (_, number)) in (1..).zip(sorted) {
        ranks[number as usize] = if options.descending { count - rank } else { rank };
    }
    Ok(numbers.into_iter().map(|number| ranks[number as usize]).collect())
}

fn ranks_by_comparing(values: &dyn Array, options: SortOptions) -> Result<Vec<u32>> {
    let compare = make_comparator(values, values, options)?;
    let mut order: Vec<_> = (0..values.len()).collect();
    sort_in_steps(&mut order, &|&a, &b| compare(a, b))?;
    let mut ranks = vec![0; order.len()];
    for (rank, equal) in (0..).zip(order.chunk_by(|&a, &b| compare(a, b).is_eq())) {
        equal.iter().for_each(|&position| ranks[position] = rank);
    }
    Ok(ranks)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, Float64Array, Int64Array, ListArray, StringViewArray};
    use arrow::compute::{LexicographicalComparator, SortColumn};
    use arrow::datatypes::Int32Type;
    use fastrand::Rng;

    use super::*;

    const ROWS: usize = 200;

    fn column(random: &mut Rng) -> ArrayRef {
        fn drawn<T: Clone>(random: &mut Rng, from: &[T]) -> Vec<Option<T>> {
            let choices = from.len() + random.usize(..2);
            (0..ROWS).map(|_| from.get(random.usize(..choices)).cloned()).collect()
        }
        let huge = 10_i128.pow(38) - 1;
        let long = "a text that is longer than the head of a key";
        match random.u8(..5) {
            0 => Arc::new(Int64Array::from(drawn(random, &[i64::MIN, -1, 0, i64::MAX]))),
            1 => Arc::new(Decimal128Array::from(drawn(random, &[-huge, 1, 2, huge]))),
            2 => Arc::new(Float64Array::from(drawn(random, &[-2.5, -1.0, 0.0, f64::NAN]))),
            3 => Arc::new(StringViewArray::from(drawn(random, &["", "\0", &long[..30], long]))),
            _ => {
                let lists = drawn(random, &[vec![], vec![None], vec![Some(1), Some(2)]]);
                Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))
            }
        }
    }

    #[test]
    fn the_order_is_that_of_a_stable_sort_by_comparing() {
        for seed in 0..200 {
            let random = &mut Rng::with_seed(seed);
            let (mut keys, mut columns) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(1..6) {
                let (all, options) =
                    (column(random), SortOptions::new(random.bool(), random.bool()));
                keys.push(Key { values: vec![all.slice(0, 7), all.slice(7, ROWS - 7)], options });
                columns.push(SortColumn { values: all, options: Some(options) });
            }
            let comparator = LexicographicalComparator::try_new(&columns).unwrap();
            let mut expected: Vec<_> = (0..ROWS as u32).collect();
            expected.sort_by(|&a, &b| comparator.compare(a as usize, b as usize));
            assert_eq!(sorted_positions(&keys, ROWS as u32).unwrap(), expected, "seed {seed}");
        }
    }
}
