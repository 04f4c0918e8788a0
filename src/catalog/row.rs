//! Rows as bytes, the same in the log and in a memtable.
//!
//! ```text
//! row    = key length, body length, key, body        (lengths are varints)
//! body   = flags, [length, blob references], a value for each field of the schema
//! value  = 00 for null, or 01 and the payload
//! ```
//!
//! A tombstone has its key columns and null elsewhere. A value stored as a blob is null here.

use prost::encoding::decode_varint;

use super::key::Key;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Decimal, Field, FieldId, Interval, Type, Value};

const TOMBSTONE: u8 = 1;
const HAS_BLOBS: u8 = 2;

/// One encoded upsert or tombstone.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub key: &'a [u8],
    pub tombstone: bool,
    /// Where the row's large values are, as an encoded `BlobRefs`.
    pub blobs: Option<&'a [u8]>,
    values: &'a [u8],
}

impl<'a> Row<'a> {
    /// Appends a row to `out`.
    pub fn encode(
        key: &[u8],
        tombstone: bool,
        blobs: Option<&[u8]>,
        values: &[Value],
        out: &mut Vec<u8>,
    ) {
        put_varint(key.len() as u64, out);
        // The body's length is not known yet, and mostly takes one byte.
        let length_at = out.len();
        out.push(0);
        out.extend_from_slice(key);
        let body_at = out.len();
        out.push(if tombstone { TOMBSTONE } else { 0 } | blobs.map_or(0, |_| HAS_BLOBS));
        if let Some(blobs) = blobs {
            put_bytes(blobs, out);
        }
        values.iter().for_each(|value| encode_value(value, out));
        match out.len() - body_at {
            short @ ..0x80 => out[length_at] = short as u8,
            long => {
                let mut length = Vec::new();
                put_varint(long as u64, &mut length);
                out.splice(length_at..=length_at, length);
            }
        }
    }

    /// Takes the first row off `input`.
    pub fn parse(input: &mut &'a [u8]) -> Result<Self> {
        let (key_length, body_length) = (length(input)?, length(input)?);
        let key = take(input, key_length)?;
        let mut body = take(input, body_length)?;
        let [flags] = fixed(&mut body)?;
        if flags > TOMBSTONE | HAS_BLOBS {
            return Err(malformed());
        }
        let blobs = (flags & HAS_BLOBS != 0).then(|| bytes(&mut body)).transpose()?;
        Ok(Self { key, tombstone: flags & TOMBSTONE != 0, blobs, values: body })
    }

    /// For reading single values of a row that was encoded with `fields`.
    pub fn reader(&self, fields: &'a [Field]) -> RowReader<'a> {
        RowReader { fields, values: self.values, next: 0, rest: self.values }
    }

    /// Adds this row's values to the columns that are wanted.
    pub fn spread(&self, fields: &[Field], columns: &mut [Option<Vec<Value>>]) -> Result<()> {
        let mut input = self.values;
        for (field, column) in fields.iter().zip(columns) {
            match (column, &field.ty) {
                (Some(column), ty) => column.push(decode_value(&mut input, ty)?),
                (None, ty) => skip_value(&mut input, ty)?,
            }
        }
        Ok(())
    }
}

/// Decodes only the values that are asked for. In the order of their fields, that takes one pass.
pub(crate) struct RowReader<'a> {
    fields: &'a [Field],
    values: &'a [u8],
    /// The field whose value `rest` starts with.
    next: usize,
    rest: &'a [u8],
}

impl<'a> RowReader<'a> {
    /// The value of the field with this id and its type, if the row has that field.
    pub fn value(&mut self, id: FieldId) -> Result<Option<(Value, &'a Type)>> {
        let mut positions = (self.next..self.fields.len()).chain(0..self.next);
        let Some(position) = positions.find(|&i| self.fields[i].id == id) else { return Ok(None) };
        if position < self.next {
            (self.next, self.rest) = (0, self.values);
        }
        for field in &self.fields[self.next..position] {
            skip_value(&mut self.rest, &field.ty)?;
        }
        self.next = position + 1;
        let ty = &self.fields[position].ty;
        Ok(Some((decode_value(&mut self.rest, ty)?, ty)))
    }
}

/// About how many bytes `value` takes.
pub(crate) fn size_of_value(value: &Value) -> usize {
    match value {
        Value::Text(text) | Value::Json(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(size_of_value).sum(),
        Value::Struct(fields) => fields.iter().map(|(_, value)| size_of_value(value)).sum(),
        Value::Map(pairs) => pairs.iter().map(|(k, v)| size_of_value(k) + size_of_value(v)).sum(),
        _ => 8,
    }
}

/// Bytes that two rows of the same types share only if nothing could tell the rows apart.
pub(crate) fn exact_bytes(values: &[Value]) -> Key {
    let mut bytes = Vec::with_capacity(64);
    values.iter().for_each(|value| encode_value(value, &mut bytes));
    Key::from_vec(bytes)
}

pub(crate) fn encode_value(value: &Value, out: &mut Vec<u8>) {
    out.push(u8::from(!value.is_null()));
    match value {
        Value::Null => {}
        Value::Boolean(v) => out.push(u8::from(*v)),
        Value::Integer(v) | Value::Time(v) | Value::Timestamp(v) | Value::TimestampTz(v) => {
            put_signed(*v, out)
        }
        Value::Date(v) => put_signed((*v).into(), out),
        Value::Real(v) => out.extend_from_slice(&v.to_le_bytes()),
        Value::Double(v) => out.extend_from_slice(&v.to_le_bytes()),
        Value::Decimal(v) => {
            // The low half as a signed number, so that small values leave a high half of zero.
            let low = v.digits as i64;
            put_signed(low, out);
            put_signed((v.digits.wrapping_sub(low.into()) >> 64) as i64, out);
        }
        Value::Interval(v) => {
            [v.months.into(), v.days.into(), v.micros].into_iter().for_each(|n| put_signed(n, out))
        }
        Value::Text(v) | Value::Json(v) => put_bytes(v.as_bytes(), out),
        Value::Bytes(v) => put_bytes(v, out),
        Value::Uuid(v) => out.extend_from_slice(v.as_bytes()),
        Value::List(items) => {
            put_varint(items.len() as u64, out);
            items.iter().for_each(|item| encode_value(item, out));
        }
        Value::Struct(fields) => fields.iter().for_each(|(_, value)| encode_value(value, out)),
        Value::Map(pairs) => {
            put_varint(pairs.len() as u64, out);
            pairs.iter().flat_map(|(k, v)| [k, v]).for_each(|value| encode_value(value, out));
        }
    }
}

pub(crate) fn decode_value(input: &mut &[u8], ty: &Type) -> Result<Value> {
    if fixed(input)? == [0] { Ok(Value::Null) } else { decode_payload(input, ty) }
}

fn skip_value(input: &mut &[u8], ty: &Type) -> Result<()> {
    if fixed(input)? == [0] {
        return Ok(());
    }
    let skip_items = |input: &mut &[u8], types: &[&Type]| {
        (0..length(input)?).try_for_each(|_| types.iter().try_for_each(|ty| skip_value(input, ty)))
    };
    match ty.base() {
        Type::TinyInt | Type::SmallInt | Type::Integer | Type::BigInt => signed(input).map(drop),
        Type::Text | Type::Varchar(_) | Type::Json | Type::Bytes => bytes(input).map(drop),
        Type::Vector(_) => skip_items(input, &[&Type::Real]),
        Type::List(element) => skip_items(input, &[&element.ty]),
        Type::Map(entry) => skip_items(input, &[&entry[0].ty, &entry[1].ty]),
        Type::Struct(fields) => fields.iter().try_for_each(|field| skip_value(input, &field.ty)),
        small => decode_payload(input, small).map(drop),
    }
}

fn decode_payload(input: &mut &[u8], ty: &Type) -> Result<Value> {
    let list = |input: &mut &[u8], element: &Type| -> Result<Value> {
        let items = (0..length(input)?).map(|_| decode_value(input, element));
        items.collect::<Result<_>>().map(Value::List)
    };
    Ok(match ty {
        Type::Boolean => Value::Boolean(fixed(input)? != [0]),
        Type::TinyInt | Type::SmallInt | Type::Integer | Type::BigInt => {
            Value::Integer(signed(input)?)
        }
        Type::Real => Value::Real(f32::from_le_bytes(fixed(input)?)),
        Type::Double => Value::Double(f64::from_le_bytes(fixed(input)?)),
        Type::Decimal { scale, .. } => {
            let (low, high) = (i128::from(signed(input)?), i128::from(signed(input)?));
            Value::Decimal(Decimal { digits: (high << 64).wrapping_add(low), scale: *scale })
        }
        Type::Text | Type::Varchar(_) => Value::Text(text(input)?),
        Type::Json => Value::Json(text(input)?),
        Type::Char(_) | Type::Numeric | Type::Jsonb | Type::Rounded(..) => {
            decode_payload(input, ty.base())?
        }
        Type::Enum(_) | Type::Inet | Type::Cidr | Type::TsVector | Type::NoCase(_) => {
            Value::Text(text(input)?)
        }
        Type::Bytes => Value::Bytes(bytes(input)?.to_vec()),
        Type::Date => Value::Date(signed(input)? as i32),
        Type::Time => Value::Time(signed(input)?),
        Type::Timestamp => Value::Timestamp(signed(input)?),
        Type::TimestampTz => Value::TimestampTz(signed(input)?),
        Type::Interval => {
            let (months, days) = (signed(input)? as i32, signed(input)? as i32);
            Value::Interval(Interval { months, days, micros: signed(input)? })
        }
        Type::Uuid => Value::Uuid(uuid::Uuid::from_bytes(fixed(input)?)),
        Type::Vector(_) => list(input, &Type::Real)?,
        Type::List(element) => list(input, &element.ty)?,
        Type::Map(entry) => {
            let pairs = (0..length(input)?).map(|_| {
                Ok((decode_value(input, &entry[0].ty)?, decode_value(input, &entry[1].ty)?))
            });
            Value::Map(pairs.collect::<Result<_>>()?)
        }
        Type::Struct(fields) => {
            let values = fields.iter().map(|f| Ok((f.name.clone(), decode_value(input, &f.ty)?)));
            Value::Struct(values.collect::<Result<_>>()?)
        }
    })
}

fn put_signed(value: i64, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    // Prost's encoder appends each byte as a slice, which costs a small write several percent.
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

fn malformed() -> Error {
    Error::new(ErrorKind::Corrupt, "a stored row is malformed")
}

fn signed(input: &mut &[u8]) -> Result<i64> {
    let zigzag = decode_varint(input).map_err(|_| malformed())?;
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn length(input: &mut &[u8]) -> Result<usize> {
    decode_varint(input).map(|length| length as usize).map_err(|_| malformed())
}

fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    input.split_off(..count).ok_or_else(malformed)
}

fn fixed<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    take(input, N)?.try_into().map_err(|_| malformed())
}

fn bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let count = length(input)?;
    take(input, count)
}

fn text(input: &mut &[u8]) -> Result<String> {
    str::from_utf8(bytes(input)?).map(String::from).map_err(|_| malformed())
}
