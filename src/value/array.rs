//! Moving values into and out of Arrow arrays of the types that [`Type::to_arrow`] gives.
//!
//! Nothing here converts: a value must already be of the type.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;

use super::decimal::{MAX_PRECISION, NUMERIC_SCALE};
use super::{Decimal, Field, Interval, Type, Value};
use crate::error::{Error, Result};

/// The value in `row` of `array`, whose Arrow type must be that of `ty`.
pub(crate) fn value_at(array: &dyn Array, row: usize, ty: &Type) -> Value {
    fn at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
        array.as_primitive::<T>().value(row)
    }
    if array.is_null(row) {
        return Value::Null;
    }
    match ty {
        Type::Boolean => Value::Boolean(array.as_boolean().value(row)),
        Type::TinyInt => Value::Integer(at::<Int8Type>(array, row).into()),
        Type::SmallInt => Value::Integer(at::<Int16Type>(array, row).into()),
        Type::Integer => Value::Integer(at::<Int32Type>(array, row).into()),
        Type::BigInt => Value::Integer(at::<Int64Type>(array, row)),
        Type::Real => Value::Real(at::<Float32Type>(array, row)),
        Type::Double => Value::Double(at::<Float64Type>(array, row)),
        Type::Decimal { scale, .. } => {
            Value::Decimal(Decimal { digits: at::<Decimal128Type>(array, row), scale: *scale })
        }
        Type::Char(_) | Type::Numeric | Type::Jsonb | Type::Rounded(..) => {
            value_at(array, row, ty.base())
        }
        Type::Enum(_) | Type::Inet | Type::Cidr | Type::TsVector | Type::NoCase(_) => {
            value_at(array, row, &Type::Text)
        }
        Type::Text | Type::Varchar(_) => Value::Text(array.as_string_view().value(row).into()),
        Type::Json => Value::Json(array.as_string_view().value(row).into()),
        Type::Bytes => Value::Bytes(array.as_binary::<i32>().value(row).into()),
        Type::Date => Value::Date(at::<Date32Type>(array, row)),
        Type::Time => Value::Time(at::<Time64MicrosecondType>(array, row)),
        Type::Timestamp => Value::Timestamp(at::<TimestampMicrosecondType>(array, row)),
        Type::TimestampTz => Value::TimestampTz(at::<TimestampMicrosecondType>(array, row)),
        Type::Interval => {
            let v = at::<IntervalMonthDayNanoType>(array, row);
            Value::Interval(Interval {
                months: v.months,
                days: v.days,
                micros: v.nanoseconds / 1000,
            })
        }
        Type::Uuid => {
            let bytes = array.as_fixed_size_binary().value(row);
            uuid::Uuid::from_slice(bytes).map_or(Value::Null, Value::Uuid)
        }
        Type::Vector(_) => Value::List(values(&array.as_fixed_size_list().value(row), &Type::Real)),
        Type::List(element) => Value::List(values(&array.as_list::<i32>().value(row), &element.ty)),
        Type::Map(entry) => {
            let entries = array.as_map().value(row);
            let keys = values(entries.column(0), &entry[0].ty);
            Value::Map(keys.into_iter().zip(values(entries.column(1), &entry[1].ty)).collect())
        }
        Type::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            Value::Struct(columns.map(|(f, c)| (f.name.clone(), value_at(c, row, &f.ty))).collect())
        }
    }
}

/// Like [`value_at`], for a value that will be shown or converted rather than stored as it is.
pub(crate) fn unpadded_at(array: &dyn Array, row: usize, ty: &Type) -> Value {
    let mut value = value_at(array, row, ty);
    value.unpad(ty);
    value
}

/// Every value of `array`, whose Arrow type must be that of `ty`.
pub(crate) fn values(array: &dyn Array, ty: &Type) -> Vec<Value> {
    (0..array.len()).map(|row| value_at(array, row, ty)).collect()
}

/// An array of `values`, each of which is null or of type `ty`.
pub(crate) fn build<'a>(
    ty: &Type,
    values: impl IntoIterator<Item = &'a Value>,
) -> Result<ArrayRef> {
    build_from(ty, &values.into_iter().collect::<Vec<_>>())
}

/// An array that holds `value` `len` times.
pub(crate) fn repeat(ty: &Type, value: &Value, len: usize) -> Result<ArrayRef> {
    if value.is_null() {
        return Ok(new_null_array(&ty.to_arrow(), len));
    }
    let first = UInt32Array::from_value(0, len);
    Ok(arrow::compute::take(&build_from(ty, &[value])?, &first, None)?)
}

fn build_from(ty: &Type, values: &[&Value]) -> Result<ArrayRef> {
    // Each value's payload, or `None` for a null.
    macro_rules! payloads {
        ($pattern:pat => $payload:expr) => {
            values.iter().map(|value| match value {
                Value::Null => Ok(None),
                $pattern => $payload.map(Some).ok_or_else(|| mismatch(value, ty)),
                _ => Err(mismatch(value, ty)),
            })
        };
    }
    macro_rules! primitive {
        ($array:ty, $pattern:pat => $payload:expr) => {{
            let array = payloads!($pattern => $payload).collect::<Result<$array>>()?;
            Arc::new(array.with_data_type(ty.to_arrow()))
        }};
    }
    let nulls = || {
        let valid: NullBuffer = values.iter().map(|value| !value.is_null()).collect();
        (valid.null_count() > 0).then_some(valid)
    };
    Ok(match (ty.base(), ty.to_arrow()) {
        (Type::Boolean, _) => {
            Arc::new(payloads!(Value::Boolean(v) => Some(*v)).collect::<Result<BooleanArray>>()?)
        }
        (Type::TinyInt, _) => primitive!(Int8Array, Value::Integer(v) => i8::try_from(*v).ok()),
        (Type::SmallInt, _) => primitive!(Int16Array, Value::Integer(v) => i16::try_from(*v).ok()),
        (Type::Integer, _) => primitive!(Int32Array, Value::Integer(v) => i32::try_from(*v).ok()),
        (Type::BigInt, _) => primitive!(Int64Array, Value::Integer(v) => Some(*v)),
        (Type::Real, _) => primitive!(Float32Array, Value::Real(v) => Some(*v)),
        (Type::Double, _) => primitive!(Float64Array, Value::Double(v) => Some(*v)),
        (Type::Decimal { scale, .. }, _) => {
            primitive!(Decimal128Array, Value::Decimal(v) => padded(*v, *scale))
        }
        (Type::Date, _) => primitive!(Date32Array, Value::Date(v) => Some(*v)),
        (Type::Time, _) => primitive!(Time64MicrosecondArray, Value::Time(v) => Some(*v)),
        (Type::Timestamp | Type::TimestampTz, _) => primitive!(
            TimestampMicrosecondArray, Value::Timestamp(v) | Value::TimestampTz(v) => Some(*v)
        ),
        (Type::Interval, _) => primitive!(IntervalMonthDayNanoArray, Value::Interval(v) => {
            v.micros.checked_mul(1000).map(|nanos| IntervalMonthDayNano::new(v.months, v.days, nanos))
        }),
        (Type::Text | Type::Varchar(_) | Type::Json, _) => {
            let texts = payloads!(Value::Text(v) | Value::Json(v) => Some(v));
            Arc::new(texts.collect::<Result<StringViewArray>>()?)
        }
        (Type::Bytes, _) => {
            let bytes = payloads!(Value::Bytes(v) => Some(v)).collect::<Result<Vec<_>>>()?;
            offsets(bytes.iter().map(|b| b.map_or(0, Vec::len)))?;
            Arc::new(BinaryArray::from_iter(bytes))
        }
        (Type::Uuid, _) => {
            let ids =
                payloads!(Value::Uuid(v) => Some(v.as_bytes())).collect::<Result<Vec<_>>>()?;
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids.into_iter(), 16)?)
        }
        (Type::Vector(n), DataType::FixedSizeList(item, size)) => {
            let absent = vec![Value::Null; *n as usize];
            let lists = payloads!(Value::List(v) => (v.len() == absent.len()).then_some(v));
            let lists = lists.collect::<Result<Vec<_>>>()?;
            let items = build(&Type::Real, lists.iter().flat_map(|l| l.unwrap_or(&absent)))?;
            Arc::new(FixedSizeListArray::try_new(item, size, items, nulls())?)
        }
        (Type::List(element), DataType::List(item)) => {
            let lists = payloads!(Value::List(v) => Some(v)).collect::<Result<Vec<_>>>()?;
            let offsets = offsets(lists.iter().map(|l| l.map_or(0, Vec::len)))?;
            let items = build(&element.ty, lists.into_iter().flatten().flatten())?;
            Arc::new(ListArray::try_new(item, offsets, items, nulls())?)
        }
        (Type::Map(entry), DataType::Map(field, _)) => {
            let DataType::Struct(fields) = field.data_type().clone() else {
                return Err(Error::internal("a map's entries are not a struct"));
            };
            let maps = payloads!(Value::Map(v) => Some(v)).collect::<Result<Vec<_>>>()?;
            let offsets = offsets(maps.iter().map(|m| m.map_or(0, Vec::len)))?;
            let pairs = || maps.iter().copied().flatten().flatten();
            let keys = build(&entry[0].ty, pairs().map(|pair| &pair.0))?;
            let items = build(&entry[1].ty, pairs().map(|pair| &pair.1))?;
            let entries = StructArray::try_new(fields, vec![keys, items], None)?;
            Arc::new(MapArray::try_new(field, offsets, entries, nulls(), false)?)
        }
        (Type::Struct(fields), DataType::Struct(arrow_fields)) => {
            let rows = payloads!(Value::Struct(v) => (v.len() == fields.len()).then_some(v));
            let rows = rows.collect::<Result<Vec<_>>>()?;
            let columns = fields.iter().enumerate().map(|(i, field)| {
                build(&field.ty, rows.iter().map(|row| row.map_or(&Value::Null, |row| &row[i].1)))
            });
            Arc::new(StructArray::try_new(arrow_fields, columns.collect::<Result<_>>()?, nulls())?)
        }
        (_, other) => return Err(Error::internal(format!("{ty} is held as {other}"))),
    })
}

/// The digits of `number` at `scale`. Only a `NUMERIC` may have lost zeros on its way here.
fn padded(number: Decimal, scale: u8) -> Option<i128> {
    match number.scale {
        own if own == scale => Some(number.digits),
        own if own < scale && scale == NUMERIC_SCALE => number.digits_as(MAX_PRECISION, scale),
        _ => None,
    }
}

fn offsets(lengths: impl Iterator<Item = usize> + Clone) -> Result<OffsetBuffer<i32>> {
    if lengths.clone().sum::<usize>() > i32::MAX as usize {
        return Err(Error::limit("one batch of a column holds more than 2 GB"));
    }
    Ok(OffsetBuffer::from_lengths(lengths))
}

fn mismatch(value: &Value, ty: &Type) -> Error {
    Error::invalid(format!("{value:?} is not a value of type {ty}"))
}

/// A row of a query's result.
pub(crate) fn row_of(batch: &RecordBatch, row: usize, columns: &[Field]) -> Vec<Value> {
    batch
        .columns()
        .iter()
        .zip(columns)
        .map(|(column, field)| unpadded_at(column, row, &field.ty))
        .collect()
}

pub(crate) fn batch_of(columns: &[Field], rows: &[Vec<Value>]) -> Result<RecordBatch> {
    let arrays = columns
        .iter()
        .enumerate()
        .map(|(i, field)| build(&field.ty, rows.iter().map(|row| &row[i])));
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(
        schema_of(columns),
        arrays.collect::<Result<_>>()?,
        &options,
    )?)
}

pub(crate) fn schema_of(columns: &[Field]) -> Arc<Schema> {
    Arc::new(Schema::new(
        columns.iter().map(|field| field.to_arrow().with_nullable(true)).collect::<Vec<_>>(),
    ))
}

/// `batch` in pieces of the size that operators are made for. An empty batch is one piece.
pub(crate) fn slices(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    const ROWS: usize = 8192;
    let rows = batch.num_rows();
    (0..rows.max(1)).step_by(ROWS).map(move |start| batch.slice(start, ROWS.min(rows - start)))
}
