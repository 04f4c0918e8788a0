//! The key and the offsets of a `RANGE` frame that has an offset.
//!
//! DataFusion finds a frame's edge only for numbers, dates and timestamps, and fails with an
//! internal error on any other key. So a time of day or an interval becomes a number of
//! microseconds, and so do its offsets.
//!
//! Case: `slt/functions/range-frames.slt`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf};

use crate::error::{Error, Result};
use crate::functions::zone;
use crate::plan::bind::{literal, typing};
use crate::value::array::values;
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Type, Value};

const CLAUSE: &str = "a frame's offset";
const MICROSECONDS: DataType = DataType::Decimal128(MAX_PRECISION, 0);

/// The value of an `offset` from a key of type `key`, in the units of [`sort_key`].
pub(crate) fn offset(offset: Expr, key: &Type) -> Result<ScalarValue> {
    let is_temporal = matches!(
        key,
        Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz | Type::Interval
    );
    let usual = if is_temporal { &Type::Interval } else { key };
    let offset = typing::adopt(offset, &usual.to_arrow())?;
    let ty = typing::type_of_expr(&offset)?;
    if !(if is_temporal { ty == Type::Interval } else { key.is_number() && ty.is_number() }) {
        let problem = format!("a RANGE frame over {key} cannot have an offset of type {ty}");
        return Err(Error::unsupported(problem));
    }
    let micros = match literal::constant_value(offset.clone(), CLAUSE)? {
        // A time of day does not move by days or months.
        Value::Interval(interval) if *key == Type::Time => Some(interval.micros.into()),
        Value::Interval(interval)
            if (interval.months, interval.days) != (0, 0)
                && *key == Type::TimestampTz
                && zone::matters(key, &Type::Timestamp) =>
        {
            return Err(Error::unsupported(
                "outside UTC, a RANGE frame over TIMESTAMPTZ cannot reach by days or months; give hours, or order by the value cast to TIMESTAMP",
            ));
        }
        Value::Interval(interval) => Some(interval.length_in_micros()),
        _ => None,
    };
    let value = literal::constant(offset, CLAUSE)?;
    let is_negative = match micros {
        Some(micros) => micros < 0,
        None => ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| value < zero),
    };
    if value.is_null() || is_negative {
        return Err(Error::invalid(format!("{CLAUSE} must not be null or negative")));
    }
    Ok(match key {
        Type::Time | Type::Interval => ScalarValue::Decimal128(micros, MAX_PRECISION, 0),
        _ => value,
    })
}

/// What the window sorts by in place of `key`, which is of type `ty`.
pub(crate) fn sort_key(key: Expr, ty: Type) -> Expr {
    if !matches!(ty, Type::Time | Type::Interval) {
        return key;
    }
    let (name, takes) = (format!("microseconds_of_{ty}").to_lowercase(), vec![ty.to_arrow()]);
    let body = move |args: &[ColumnarValue]| match &args[0] {
        ColumnarValue::Array(keys) => Ok(ColumnarValue::Array(microseconds(keys, &ty))),
        ColumnarValue::Scalar(key) => {
            ScalarValue::try_from_array(&microseconds(&key.to_array()?, &ty), 0).map(Into::into)
        }
    };
    create_udf(&name, takes, MICROSECONDS, Volatility::Immutable, Arc::new(body)).call(vec![key])
}

fn microseconds(keys: &ArrayRef, ty: &Type) -> ArrayRef {
    let lengths = values(keys, ty).into_iter().map(|key| match key {
        Value::Time(micros) => Some(micros.into()),
        Value::Interval(interval) => Some(interval.length_in_micros()),
        _ => None,
    });
    Arc::new(lengths.collect::<Decimal128Array>().with_data_type(MICROSECONDS))
}
