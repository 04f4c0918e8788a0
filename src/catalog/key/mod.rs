//! Keys as bytes that sort as SQL sorts the values, and are equal when SQL says so.
//!
//! ```text
//! boolean                1 byte
//! integer, date, time    8 bytes, big-endian, sign bit flipped, whatever the column's width
//! float                  8 bytes, as a double; -0.0 is 0.0, and every NaN is the greatest
//! decimal, interval      16 bytes (an interval by its length)
//! UUID                   its 16 bytes
//! text, bytes            00 written as 00 FF, then 00 00
//! ```
//!
//! No encoding is a prefix of another, so a composite key is its parts in a row, and the keys that
//! share their first parts form one [`KeyRange`]. An index entry is the same, except that a byte
//! before each part says whether it is null.

pub(super) mod set;

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{Int32Type, Int64Type};
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::value::array::value_at;
use crate::value::prefetch::prefetch;
use crate::value::{Type, Value};

pub(crate) const MAX_KEY_BYTES: usize = 8 << 10;

const PRESENT: u8 = 1;
const NULL: u8 = 2;

pub(crate) type Key = SmallVec<[u8; 24]>;

/// Encoded keys, one for each row of a batch.
pub(crate) type Keys = BinaryArray;

/// Appends one column's part of the key of a row.
type PushPart<'a> = Box<dyn Fn(usize, &mut Key) + 'a>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyKind {
    Primary,
    /// An index entry, whose parts may be null.
    Entry,
}

impl KeyKind {
    pub fn encode<'a>(self, values: impl IntoIterator<Item = &'a Value>) -> Key {
        let mut key = Key::new();
        values.into_iter().for_each(|value| self.push(value, &mut key));
        key
    }

    /// Appends one part. No key has a nested value, and no primary key has a null.
    pub fn push(self, value: &Value, key: &mut Key) {
        self.push_presence(value.is_null(), key);
        match value {
            Value::Boolean(v) => key.push(u8::from(*v)),
            Value::Integer(v) | Value::Time(v) | Value::Timestamp(v) | Value::TimestampTz(v) => {
                push_integer(*v, key)
            }
            Value::Date(v) => push_integer((*v).into(), key),
            Value::Real(v) => push_float((*v).into(), key),
            Value::Double(v) => push_float(*v, key),
            Value::Decimal(v) => push_wide(v.digits, key),
            Value::Interval(v) => push_wide(v.length_in_micros(), key),
            Value::Text(v) | Value::Json(v) => push_bytes(v.as_bytes(), key),
            Value::Bytes(v) => push_bytes(v, key),
            Value::Uuid(v) => key.extend_from_slice(v.as_bytes()),
            Value::Null | Value::List(_) | Value::Struct(_) | Value::Map(_) => {}
        }
    }

    fn push_presence(self, is_null: bool, key: &mut Key) {
        if self == Self::Entry {
            key.push(if is_null { NULL } else { PRESENT });
        }
    }

    /// The key of each row of `columns`.
    pub fn encode_columns(self, columns: &[(&ArrayRef, &Type)]) -> Result<Keys> {
        if let (Self::Primary, [(array, Type::BigInt)]) = (self, columns)
            && array.null_count() == 0
        {
            let numbers = array.as_primitive::<Int64Type>().values().iter();
            let words: Vec<_> = numbers.map(|number| (number ^ i64::MIN).to_be()).collect();
            // All full blocks share one buffer of offsets, which then stays in the processor's cache.
            static SHARED: LazyLock<OffsetBuffer<i32>> =
                LazyLock::new(|| OffsetBuffer::from_repeated_length(8, 8192));
            let offsets = match words.len() + 1 == SHARED.len() {
                true => SHARED.clone(),
                false => OffsetBuffer::from_repeated_length(8, words.len()),
            };
            return Ok(Keys::new(offsets, Buffer::from_vec(words), None));
        }
        let parts: Vec<_> = columns.iter().map(|(array, ty)| self.part(array, ty)).collect();
        let rows = columns.first().map_or(0, |(array, _)| array.len());
        let mut bytes = Key::with_capacity(rows * 9 * columns.len());
        let mut ends = Vec::with_capacity(rows + 1);
        ends.push(0);
        for row in 0..rows {
            parts.iter().for_each(|part| part(row, &mut bytes));
            ends.push(i32::try_from(bytes.len()).map_err(|_| too_long())?);
        }
        Ok(Keys::new(OffsetBuffer::new(ends.into()), bytes.into_vec().into(), None))
    }

    /// The encoder of one column. The usual key types are read without making a [`Value`].
    fn part<'a>(self, array: &'a ArrayRef, ty: &'a Type) -> PushPart<'a> {
        macro_rules! direct {
            ($array:expr, $value:ident => $push:ident($part:expr)) => {{
                let array = $array;
                Box::new(move |row, key| {
                    self.push_presence(false, key);
                    let $value = array.value(row);
                    $push($part, key)
                })
            }};
        }
        match (ty, array.null_count()) {
            (Type::BigInt, 0) => direct!(array.as_primitive::<Int64Type>(), v => push_integer(v)),
            (Type::Integer, 0) => {
                direct!(array.as_primitive::<Int32Type>(), v => push_integer(v.into()))
            }
            (_, 0) if ty.base().is_text() => {
                direct!(array.as_string_view(), v => push_bytes(v.as_bytes()))
            }
            _ => Box::new(move |row, key| self.push(&value_at(array, row, ty), key)),
        }
    }

    /// The keys that start with `prefix` and whose next part lies between the bounds.
    /// Each bound says whether it is inclusive. A part with any bound is not null.
    pub fn range(
        self,
        prefix: &Key,
        low: Option<(&Value, bool)>,
        high: Option<(&Value, bool)>,
    ) -> KeyRange {
        let with = |value: &Value| {
            let mut key = prefix.clone();
            self.push(value, &mut key);
            key
        };
        let end = match (high, low, self) {
            (Some((value, true)), ..) => successor(with(value)),
            (Some((value, false)), ..) => Some(with(value)),
            (None, Some(_), Self::Entry) => Some(with(&Value::Null)),
            (None, ..) => successor(prefix.clone()),
        };
        let start = match low {
            Some((value, true)) => Some(with(value)),
            Some((value, false)) => successor(with(value)),
            None => Some(prefix.clone()),
        };
        start.map_or(KeyRange::between(Key::new(), Key::new()), |start| KeyRange {
            start,
            end,
            point: false,
        })
    }
}

pub(crate) fn too_long() -> Error {
    Error::limit("a key or an index entry may be at most 8 KB")
}

fn push_integer(value: i64, key: &mut Key) {
    key.extend_from_slice(&(value ^ i64::MIN).to_be_bytes());
}

/// The value of a key that is one integer.
pub(crate) fn decode_integer(key: &[u8]) -> i64 {
    head(key) as i64 ^ i64::MIN
}

fn push_wide(value: i128, key: &mut Key) {
    key.extend_from_slice(&(value ^ i128::MIN).to_be_bytes());
}

fn push_float(value: f64, key: &mut Key) {
    // Adding zero turns -0.0 into 0.0. The bits of negative floats grow as they fall.
    let bits = if value.is_nan() { i64::MAX } else { (value + 0.0).to_bits() as i64 };
    push_integer(if bits < 0 { bits ^ i64::MAX } else { bits }, key);
}

fn push_bytes(bytes: &[u8], key: &mut Key) {
    for piece in bytes.split_inclusive(|&byte| byte == 0) {
        key.extend_from_slice(piece);
        if piece.ends_with(&[0]) {
            key.push(0xFF);
        }
    }
    key.extend_from_slice(&[0, 0]);
}

/// The least key above all that start with `prefix`, if there is one.
fn successor(mut prefix: Key) -> Option<Key> {
    let last = prefix.iter().rposition(|&byte| byte != 0xFF)?;
    prefix.truncate(last + 1);
    prefix[last] += 1;
    Some(prefix)
}

/// Whether keys are read in ascending or descending order.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// Turns the order of two keys into the order in which they are read.
    pub fn orient(self, order: Ordering) -> Ordering {
        if self == Self::Forward { order } else { order.reverse() }
    }

    /// Takes the next of `items`, which ascend.
    pub fn next<T>(self, items: &mut impl DoubleEndedIterator<Item = T>) -> Option<T> {
        if self == Self::Forward { items.next() } else { items.next_back() }
    }
}

/// The keys from `start` up to, but not including, `end`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyRange {
    pub start: Key,
    pub end: Option<Key>,
    /// Whether `start` is a whole key and the only one in range, so that key filters apply.
    pub point: bool,
}

impl KeyRange {
    pub fn point(key: Key) -> Self {
        Self { point: true, ..Self::prefix(key) }
    }

    pub fn prefix(prefix: Key) -> Self {
        Self { end: successor(prefix.clone()), start: prefix, point: false }
    }

    pub fn between(start: Key, end: Key) -> Self {
        Self { start, end: Some(end), point: false }
    }

    /// From `first` to `last`, both included.
    pub fn spanning(first: &[u8], last: &[u8]) -> Self {
        Self { start: first.into(), end: successor(last.into()), point: false }
    }

    /// Whether `key` is below the end.
    pub fn reaches(&self, key: &[u8]) -> bool {
        self.end.as_ref().is_none_or(|end| compare(key, end).is_lt())
    }

    /// Whether a reader going in `direction` has left the range behind at `key`.
    pub fn is_passed(&self, key: &[u8], direction: Direction) -> bool {
        match direction {
            Direction::Forward => !self.reaches(key),
            Direction::Backward => compare(key, &self.start).is_lt(),
        }
    }

    /// Grows to take in `next`, which starts no earlier, if the two overlap. Says whether they do.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let overlaps = self.reaches(&next.start);
        if overlaps && next != self {
            self.point = false;
            self.end = self.end.take().zip(next.end.clone()).map(|(a, b)| a.max(b));
        }
        overlaps
    }

    pub fn overlaps(&self, first: &[u8], last: &[u8]) -> bool {
        compare(&self.start, last).is_le() && self.reaches(first)
    }
}

/// The order of keys, which is that of their bytes. Most are a few words long, and comparing those as
/// numbers is quicker than a call of `memcmp`.
#[inline]
pub(crate) fn compare(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while let (Some((x, rest_of_a)), Some((y, rest_of_b))) =
        (a.split_first_chunk(), b.split_first_chunk())
    {
        if x != y {
            return u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y));
        }
        (a, b) = (rest_of_a, rest_of_b);
    }
    a.iter().cmp(b)
}

/// A key's first eight bytes. Most keys differ there, and so sort with no pointer to follow.
pub(crate) fn head(key: &[u8]) -> u64 {
    key.first_chunk().map_or_else(
        || (0..8).fold(0, |head, i| head << 8 | u64::from(*key.get(i).unwrap_or(&0))),
        |bytes| u64::from_be_bytes(*bytes),
    )
}

/// A key that an ordered map sorts by [`compare`].
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SortedKey(pub Key);

impl SortedKey {
    pub fn new(key: &[u8]) -> Self {
        Self(Key::from_slice(key))
    }
}

impl Ord for SortedKey {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }
}

impl PartialOrd for SortedKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The first position in `within` whose key is not below `key`. The keys must be sorted.
pub(crate) fn lower_bound(keys: &Keys, within: Range<usize>, key: &[u8]) -> usize {
    let (mut low, mut high) = (within.start, within.end);
    while low < high {
        let middle = low + (high - low) / 2;
        if compare(keys.value(middle), key).is_lt() { low = middle + 1 } else { high = middle }
    }
    low
}

/// The stretch of keys between two, as numbers by which to guess where a key is in it.
#[derive(Clone)]
pub(crate) struct KeySpan {
    /// How many bytes they all start with, which tell nothing about a key's place.
    shared: usize,
    /// The heads of what follows those in the two keys.
    heads: Range<u64>,
}

impl KeySpan {
    pub fn new(first: &[u8], last: &[u8]) -> Self {
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        // Eight whole bytes are quicker to read than a key's last few.
        let shared = shared.min(first.len().saturating_sub(8));
        Self { shared, heads: head(&first[shared..])..head(&last[shared..]) }
    }

    fn head(&self, key: &[u8]) -> u64 {
        head(key.get(self.shared..).unwrap_or_default())
    }
}

/// [`lower_bound`] in all of `keys`, for when each one looked at is a cache miss. It guesses the
/// place as if they were spread evenly over `span`, and widens its search from there.
pub(crate) fn seek(keys: &Keys, span: &KeySpan, key: &[u8]) -> usize {
    let Some(last) = keys.len().checked_sub(1) else { return 0 };
    let (wanted, width) = (span.head(key), span.heads.end.saturating_sub(span.heads.start));
    if width == 0 {
        return lower_bound(keys, 0..keys.len(), key);
    }
    let improve = |guess: usize, found: u64| {
        let off = (i128::from(wanted) - i128::from(found)) as f64;
        guess.saturating_add_signed((off / width as f64 * last as f64) as isize).min(last)
    };
    // Where keys are equally long, their bytes are fetched without waiting for their offsets.
    let (bytes, length) = (keys.value_data(), keys.value_data().len() / keys.len());
    let first = improve(0, span.heads.start);
    prefetch(bytes, first * length);
    let (guess, mut reach) = (improve(first, span.head(keys.value(first))), 4);
    prefetch(bytes, guess.saturating_sub(reach) * length);
    prefetch(bytes, (guess + reach) * length);
    let is_below = |row: usize| compare(keys.value(row), key).is_lt();
    let (mut low, mut high) = (guess.saturating_sub(reach), (guess + reach).min(keys.len()));
    while low > 0 && !is_below(low - 1) {
        reach *= 8;
        (low, high) = (guess.saturating_sub(reach), low - 1);
    }
    while high < keys.len() && is_below(high) {
        reach *= 8;
        (low, high) = (high + 1, (guess + reach).min(keys.len()));
    }
    lower_bound(keys, low..high, key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeking_finds_what_bisecting_does_however_keys_are_spread() {
        let mut random = fastrand::Rng::with_seed(0);
        for count in [0, 1, 2, 9, 300, 3000] {
            for skew in [0, 8, 64] {
                let mut key = || {
                    (random.u64(..) >> random.u32(..=skew).min(63)).to_be_bytes().repeat(2)
                        [..random.usize(1..=12)]
                        .to_vec()
                };
                let mut stored: Vec<_> = (0..count).map(|_| key()).collect();
                stored.sort();
                let keys = Keys::from_iter_values(&stored);
                let spans = [
                    KeySpan::new(&[], &[]),
                    KeySpan::new(&[0; 8], &[0xFF; 8]),
                    KeySpan::new(&[0; 12], &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 0]),
                ];
                for wanted in (0..100).map(|_| key()).chain(stored.iter().cloned()) {
                    let place = stored.partition_point(|key| *key < wanted);
                    for span in &spans {
                        assert_eq!(seek(&keys, span, &wanted), place);
                    }
                }
            }
        }
    }
}
