//! Numbers, dates and their like as integers that are in the same order.

use arrow::array::{Array, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
    UInt64Type,
};

/// Arrow's only array of 128-bit integers.
pub(super) type Ordinals = PrimitiveArray<Decimal128Type>;

pub(super) fn has_ordinals(data_type: &DataType) -> bool {
    ordinals(&arrow::array::new_empty_array(data_type)).is_some()
}

/// `None` for a type such as text, whose values are too many to number.
pub(super) fn ordinals(array: &dyn Array) -> Option<Ordinals> {
    fn widen<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Ordinals {
        array.as_primitive::<T>().unary(Into::into)
    }
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().iter().map(|v| v.map(i128::from)).collect(),
        DataType::Int8 => widen::<Int8Type>(array),
        DataType::Int16 => widen::<Int16Type>(array),
        DataType::Int32 => widen::<Int32Type>(array),
        DataType::Int64 => widen::<Int64Type>(array),
        DataType::UInt64 => widen::<UInt64Type>(array),
        DataType::Date32 => widen::<Date32Type>(array),
        DataType::Time64(TimeUnit::Microsecond) => widen::<Time64MicrosecondType>(array),
        DataType::Timestamp(TimeUnit::Microsecond, _) => widen::<TimestampMicrosecondType>(array),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().clone(),
        DataType::Float32 => array.as_primitive::<Float32Type>().unary(|v| of_float(v.into())),
        DataType::Float64 => array.as_primitive::<Float64Type>().unary(of_float),
        _ => return None,
    })
}

/// In the order of [`f64::total_cmp`], which is Arrow's.
fn of_float(float: f64) -> i128 {
    let bits = float.to_bits().cast_signed();
    i128::from(if bits < 0 { bits ^ i64::MAX } else { bits })
}
