//! One Parquet page of a flat column, from which single values are read.
//!
//! Parquet's own reader turns a column into an Arrow array, which suits a scan. A lookup wants one
//! value of a few thousand bytes, so here a page is only decompressed, and stays encoded:
//!
//! ```text
//! page     = header, Snappy([presence], values)
//! values   = plain | differences | lengths, then all bytes | codes for the block's dictionary page
//! ```
//!
//! It reads only what Silt writes: pages of Parquet's first version, in these four encodings.

mod packing;

use std::ops::Range;
use std::sync::Arc;

use self::packing::{Deltas, Input, Presence, Runs, unpack};
use crate::value::{Decimal, Interval, Type, Value};

// Parquet's numbers for its encodings.
const PLAIN: usize = 0;
const DELTA_BINARY_PACKED: usize = 5;
const DELTA_LENGTH_BYTE_ARRAY: usize = 6;
const RLE_DICTIONARY: usize = 8;

/// No block has more rows, so no page has more values.
const MOST_VALUES: usize = crate::table::BLOCK_ROWS;

pub(crate) struct Page {
    /// Decompressed.
    body: Vec<u8>,
    rows: usize,
    /// `None` if no row is null.
    presence: Option<Presence>,
    values: Values,
}

enum Values {
    /// One bit each, from this place on.
    Bits(usize),
    Fixed {
        at: usize,
        width: usize,
    },
    Deltas(Deltas),
    Strings(Vec<Range<u32>>),
    Coded(Runs, Arc<Page>),
}

/// Whether a page starts by saying which of its rows are null.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nulls {
    Listed,
    /// A key column's page, or a dictionary.
    Impossible,
}

/// A page as it is stored, with its header read.
pub(crate) struct StoredPage<'a> {
    pub rows: usize,
    encoding: usize,
    compressed: &'a [u8],
}

impl<'a> StoredPage<'a> {
    /// The header is in Thrift's compact form. Data pages and dictionaries both start with the same
    /// three integers and then a struct, whose first two are the rows and the encoding.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        const NEXT_INTEGER: u8 = 0x15;
        const STRUCT: u8 = 0x0C;
        fn integer(input: &mut Input<'_>) -> Option<usize> {
            input.byte().filter(|&field| field == NEXT_INTEGER)?;
            usize::try_from(input.signed()?).ok()
        }
        let input = &mut Input::new(bytes);
        let (_kind, _decompressed, compressed) =
            (integer(input)?, integer(input)?, integer(input)?);
        input.byte().filter(|field| field & 0x0F == STRUCT)?;
        let (rows, encoding) = (integer(input).filter(|&n| n <= MOST_VALUES)?, integer(input)?);
        Some(Self { rows, encoding, compressed: &bytes[bytes.len().checked_sub(compressed)?..] })
    }

    pub fn needs_dictionary(&self) -> bool {
        self.encoding == RLE_DICTIONARY
    }

    /// `None` if it is malformed.
    pub fn decode(&self, ty: &Type, nulls: Nulls, dictionary: Option<Arc<Page>>) -> Option<Page> {
        let body = snap::raw::Decoder::new().decompress_vec(self.compressed).ok()?;
        let input = &mut Input::new(&body);
        let presence = match nulls {
            Nulls::Listed => Some(Presence::parse(input, self.rows)?),
            Nulls::Impossible => None,
        };
        let count = presence.as_ref().map_or(self.rows, |presence| presence.values);
        let values = match self.encoding {
            _ if count == 0 => Values::Strings(Vec::new()),
            PLAIN if *ty == Type::Boolean => {
                (8 * input.rest().len() >= count).then_some(Values::Bits(input.at))?
            }
            PLAIN if is_string(ty) => strings(input, count, Input::length)?,
            PLAIN => Values::Fixed { at: input.at, width: input.rest().len() / count },
            DELTA_BINARY_PACKED => Values::Deltas(Deltas::parse(input, count)?),
            DELTA_LENGTH_BYTE_ARRAY => {
                let lengths = Deltas::parse(input, count)?;
                let mut lengths = lengths.iter(&body);
                strings(input, count, |_| Some(lengths.next()? as u32 as usize))?
            }
            RLE_DICTIONARY => {
                let width = input.byte()?.into();
                Values::Coded(Runs::parse(input, width, count)?, dictionary?)
            }
            _ => return None,
        };
        let presence = presence.filter(|_| count < self.rows);
        Some(Page { body, rows: self.rows, presence, values })
    }
}

/// Whether Parquet stores each value of `ty` with its length.
pub(crate) fn is_string(ty: &Type) -> bool {
    ty.base().is_text() || ty.is_json() || *ty == Type::Bytes
}

/// Finds `count` strings, each of the next `length`.
fn strings<'a>(
    input: &mut Input<'a>,
    count: usize,
    mut length: impl FnMut(&mut Input<'a>) -> Option<usize>,
) -> Option<Values> {
    let mut places = Vec::with_capacity(count);
    for _ in 0..count {
        let (length, start) = (length(input)?, input.at);
        input.take(length)?;
        places.push(start as u32..input.at as u32);
    }
    Some(Values::Strings(places))
}

impl Page {
    /// `None` if the page does not hold such a value.
    pub fn value(&self, row: usize, ty: &Type) -> Option<Value> {
        let body = &self.body[..];
        let index = match &self.presence {
            _ if row >= self.rows => return None,
            Some(presence) => match presence.value_of(body, row) {
                Some(index) => index,
                None => return Some(Value::Null),
            },
            None => row,
        };
        match &self.values {
            Values::Bits(at) => Some(Value::Boolean(unpack(&body[*at..], 1, index) == 1)),
            Values::Fixed { at, width } => from_bytes(&body[at + index * width..][..*width], ty),
            Values::Deltas(deltas) => from_integer(deltas.get(body, index), ty),
            Values::Strings(places) => {
                from_bytes(&body[places[index].start as usize..places[index].end as usize], ty)
            }
            Values::Coded(codes, dictionary) => dictionary.value(codes.get(body, index), ty),
        }
    }

    /// The memory that it keeps, its dictionary's included.
    pub fn bytes(&self) -> usize {
        let values = match &self.values {
            Values::Bits(_) | Values::Fixed { .. } => 0,
            Values::Deltas(deltas) => deltas.bytes(),
            Values::Strings(places) => size_of_val(&places[..]),
            Values::Coded(codes, dictionary) => codes.bytes() + dictionary.bytes(),
        };
        size_of::<Self>()
            + self.body.len()
            + self.presence.as_ref().map_or(0, Presence::bytes)
            + values
    }
}

/// Whether Parquet stores `ty` as an integer of 32 or 64 bits.
pub(crate) fn is_integer(ty: &Type) -> bool {
    from_integer(0, ty).is_some()
}

/// Where Parquet stores `ty` in 32 bits, only the low half of `stored` counts.
fn from_integer(stored: i64, ty: &Type) -> Option<Value> {
    let narrow = stored as i32;
    Some(match *ty.base() {
        Type::TinyInt | Type::SmallInt | Type::Integer => Value::Integer(narrow.into()),
        Type::BigInt => Value::Integer(stored),
        Type::Date => Value::Date(narrow),
        Type::Time => Value::Time(stored),
        Type::Timestamp => Value::Timestamp(stored),
        Type::TimestampTz => Value::TimestampTz(stored),
        Type::Decimal { precision: ..=9, scale } => {
            Value::Decimal(Decimal { digits: narrow.into(), scale })
        }
        Type::Decimal { precision: ..=18, scale } => {
            Value::Decimal(Decimal { digits: stored.into(), scale })
        }
        _ => return None,
    })
}

fn from_bytes(bytes: &[u8], ty: &Type) -> Option<Value> {
    let text = || str::from_utf8(bytes).ok().map(String::from);
    Some(match *ty.base() {
        Type::Text | Type::Varchar(_) => Value::Text(text()?),
        Type::Json => Value::Json(text()?),
        Type::Bytes => Value::Bytes(bytes.to_vec()),
        Type::Real => Value::Real(f32::from_le_bytes(bytes.try_into().ok()?)),
        Type::Double => Value::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
        Type::Uuid => Value::Uuid(uuid::Uuid::from_slice(bytes).ok()?),
        Type::Interval => {
            let all = u128::from_le_bytes(bytes.try_into().ok()?);
            let (months, days, nanos) = (all as i32, (all >> 32) as i32, (all >> 64) as i64);
            Value::Interval(Interval { months, days, micros: nanos / 1000 })
        }
        Type::Decimal { precision: 19.., scale } => {
            // Big-endian, in as few bytes as the precision needs.
            let sign = i128::from(*bytes.first()? as i8 >> 7);
            let digits = bytes.iter().fold(sign, |digits, &byte| digits << 8 | i128::from(byte));
            Value::Decimal(Decimal { digits, scale })
        }
        _ if bytes.len() == 4 => {
            from_integer(i32::from_le_bytes(bytes.try_into().ok()?).into(), ty)?
        }
        _ => from_integer(i64::from_le_bytes(bytes.try_into().ok()?), ty)?,
    })
}
