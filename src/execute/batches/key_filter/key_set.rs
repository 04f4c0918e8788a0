//! A set of join keys that is quick to test, and may give a few false positives.
//!
//! Integers that lie close together get a bit each. Other keys go into a Bloom filter, in which
//! each has its three bits in one word.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, conjunction};

const BLOOM_BITS_PER_KEY: usize = 16;
/// A bitmap may have this many bits however few the keys, since it stays in a core's cache.
const CACHED_BITS: u64 = 1 << 23;

pub(super) struct KeySet {
    words: Vec<u64>,
    /// The least and the greatest key, if they are integers.
    range: Option<(i64, i64)>,
    is_bitmap: bool,
    is_empty: bool,
}

impl KeySet {
    pub fn of(arrays: &[ArrayRef]) -> Result<Self> {
        let codes = |array: &ArrayRef| {
            Ok(Int64Array::new(Codes::of(array)?.widened(), array.logical_nulls()))
        };
        let codes: Vec<Int64Array> = arrays.iter().map(codes).collect::<Result<_>>()?;
        let count: usize = codes.iter().map(|codes| codes.len() - codes.null_count()).sum();
        let least = codes.iter().filter_map(arrow::compute::min).min();
        let greatest = codes.iter().filter_map(arrow::compute::max).max();
        let range = least.zip(greatest).filter(|_| is_stored_as_integer(arrays[0].data_type()));

        let bloom_bits = (count * BLOOM_BITS_PER_KEY).next_power_of_two().max(64);
        let span = range.map(|(least, greatest)| greatest.abs_diff(least));
        let span = span.filter(|span| *span < CACHED_BITS.max(2 * bloom_bits as u64));
        // A bitmap ends with a clear bit, which stands for every key outside it.
        let bits = span.map_or(bloom_bits, |span| span as usize + 2);
        let words = vec![0; bits.div_ceil(64)];
        let mut set = Self { words, range, is_bitmap: span.is_some(), is_empty: count == 0 };
        for code in codes.iter().flatten().flatten() {
            let (word, bits) =
                if set.is_bitmap { set.place_in_bitmap(code) } else { set.place_in_bloom(code) };
            set.words[word] |= bits;
        }
        Ok(set)
    }

    /// A test that `column` passes if it holds a key. Its bounds let a scan skip whole blocks.
    pub fn condition(
        self: &Arc<Self>,
        column: &Arc<dyn PhysicalExpr>,
        data_type: &DataType,
    ) -> Arc<dyn PhysicalExpr> {
        if self.is_empty {
            return lit(false);
        }
        let ends = self.range.into_iter();
        let ends = ends.flat_map(|(min, max)| [(Operator::GtEq, min), (Operator::LtEq, max)]);
        let bounds = ends.filter_map(|(op, end)| {
            // A bound that a narrower column cannot hold is left out.
            let end = ScalarValue::from(end).cast_to(data_type).ok()?;
            Some(Arc::new(BinaryExpr::new(Arc::clone(column), op, lit(end))) as _)
        });
        let test = Arc::new(IsKey { value: Arc::clone(column), keys: Arc::clone(self) });
        conjunction(bounds.chain([test as _]))
    }

    #[inline]
    fn place_in_bitmap(&self, code: i64) -> (usize, u64) {
        let least = self.range.map_or(0, |range| range.0);
        let bit = (code.wrapping_sub(least) as u64).min(64 * self.words.len() as u64 - 1);
        ((bit / 64) as usize, 1 << (bit % 64))
    }

    #[inline]
    fn place_in_bloom(&self, code: i64) -> (usize, u64) {
        let product = u128::from(code as u64) * 0x9E37_79B9_7F4A_7C15;
        let hash = product as u64 ^ (product >> 64) as u64;
        let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63);
        (hash as usize & (self.words.len() - 1), bits)
    }

    fn holds_each<T: Copy + Into<i64>>(&self, codes: &[T]) -> BooleanBuffer {
        let is_set = |(word, bits): (usize, u64)| self.words[word] & bits == bits;
        if self.is_bitmap {
            test_each(codes, |code| is_set(self.place_in_bitmap(code.into())))
        } else {
            test_each(codes, |code| is_set(self.place_in_bloom(code.into())))
        }
    }
}

#[inline]
fn test_each<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let word = |chunk: &[T]| chunk.iter().rfold(0, |word, v| word << 1 | u64::from(test(*v)));
    BooleanBuffer::new(values.chunks(64).map(word).collect::<Vec<u64>>().into(), 0, values.len())
}

/// Whether the type's values are stored as integers, as dates and timestamps are too.
fn is_stored_as_integer(data_type: &DataType) -> bool {
    data_type.is_signed_integer() || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// A number for each value: itself if it [`is_stored_as_integer`], and otherwise its hash.
enum Codes {
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
}

impl Codes {
    fn of(array: &ArrayRef) -> Result<Self> {
        if !is_stored_as_integer(array.data_type()) {
            let mut hashes = vec![0; array.len()];
            create_hashes([array], &RandomState::default(), &mut hashes)?;
            return Ok(Self::Wide(hashes.into_iter().map(u64::cast_signed).collect()));
        }
        let data = array.to_data();
        let (values, offset, length) = (data.buffers()[0].clone(), data.offset(), data.len());
        Ok(match array.data_type().primitive_width() {
            Some(8) => Self::Wide(ScalarBuffer::new(values, offset, length)),
            Some(4) => Self::Narrow(ScalarBuffer::new(values, offset, length)),
            _ => return Self::of(&arrow::compute::cast(array, &DataType::Int32)?),
        })
    }

    fn widened(self) -> ScalarBuffer<i64> {
        match self {
            Self::Narrow(codes) => codes.iter().copied().map(i64::from).collect(),
            Self::Wide(codes) => codes,
        }
    }
}

/// Whether `value` may be one of `keys`.
struct IsKey {
    value: Arc<dyn PhysicalExpr>,
    keys: Arc<KeySet>,
}

impl PhysicalExpr for IsKey {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.value.evaluate(batch)?.into_array(batch.num_rows())?;
        let held = match Codes::of(&values)? {
            Codes::Narrow(codes) => self.keys.holds_each(&codes),
            Codes::Wide(codes) => self.keys.holds_each(&codes),
        };
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(held, values.logical_nulls()))))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.value]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { value: children.swap_remove(0), keys: Arc::clone(&self.keys) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for IsKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} IN join keys", self.value)
    }
}

impl fmt::Debug for IsKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for IsKey {
    fn eq(&self, other: &Self) -> bool {
        self.value.eq(&other.value) && Arc::ptr_eq(&self.keys, &other.keys)
    }
}

impl Eq for IsKey {}

impl Hash for IsKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_its_keys_and_few_others() {
        let mut random = fastrand::Rng::with_seed(3);
        for range in [-5..59, 0..100_000, i64::MAX - 999..i64::MAX, i64::MIN..i64::MAX] {
            let keys: Vec<i64> = (0..500).map(|_| random.i64(range.clone())).collect();
            let set = KeySet::of(&[Arc::new(Int64Array::from(keys.clone())) as _]).unwrap();
            assert_eq!(set.holds_each(&keys).count_set_bits(), keys.len());

            let near = keys.iter().map(|key| key.wrapping_add(random.i64(-200..200)));
            let others: Vec<i64> = near.filter(|other| !keys.contains(other)).collect();
            let allowed = if set.is_bitmap { 0 } else { others.len() / 20 };
            assert!(set.holds_each(&others).count_set_bits() <= allowed, "{range:?}");
        }
    }
}
