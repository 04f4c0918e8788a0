//! Smaller forms of a decoded column, in which the cache keeps it.
//!
//! ```text
//! text with few distinct values    16 bytes a row  ->  1, as a dictionary
//! a decimal whose values are small 16 bytes a row  ->  4 or 8, as integers
//! ```
//!
//! So more fits, and a scan moves fewer bytes: it tests a dictionary's values, not its rows, and
//! unpacks only the rows that pass. Any other column is its own packed form.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, StringViewArray, UInt32Array,
    downcast_primitive_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type, UInt8Type};

use crate::error::Result;
use crate::value::array::value_at;
use crate::value::prefetch::prefetch;
use crate::value::{Decimal, Type, Value};

/// Shorter columns are not worth the trouble.
const MIN_ROWS: usize = 64;

pub(crate) fn pack(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        _ if array.len() < MIN_ROWS => array,
        DataType::Utf8View => dictionary(array.as_string_view())?.unwrap_or(array),
        DataType::Decimal128(..) => {
            let decimals = array.as_primitive::<Decimal128Type>();
            let bits = decimals.values().iter().fold(0, |bits, value| bits | value.unsigned_abs());
            if bits <= i32::MAX as u128 {
                Arc::new(decimals.unary::<_, Int32Type>(|value| value as i32))
            } else if bits <= i64::MAX as u128 {
                Arc::new(decimals.unary::<_, Int64Type>(|value| value as i64))
            } else {
                array
            }
        }
        _ => array,
    })
}

/// Equal views are equal texts, and Parquet gives one view for each entry of its own dictionary,
/// so no text is looked at. A null is one of the values.
fn dictionary(texts: &StringViewArray) -> Result<Option<ArrayRef>> {
    const SLOTS: usize = 1024;
    const NULL: u128 = u128::MAX;
    let (mut slots, mut views, mut first_rows) = ([None::<u8>; SLOTS], Vec::new(), Vec::new());
    let mut codes = Vec::with_capacity(texts.len());
    for (row, &view) in texts.views().iter().enumerate() {
        let view = if texts.is_null(row) { NULL } else { view };
        let hash = (view as u64 ^ (view >> 64) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut slot = (hash >> 54) as usize;
        while slots[slot].is_some_and(|code| views[usize::from(code)] != view) {
            slot = (slot + 1) % SLOTS;
        }
        let code = match (slots[slot], u8::try_from(views.len())) {
            (Some(code), _) => code,
            (None, Ok(next)) => {
                views.push(view);
                first_rows.push(row as u32);
                *slots[slot].insert(next)
            }
            (None, Err(_)) => return Ok(None),
        };
        codes.push(code);
    }
    let values = take(texts, &UInt32Array::from(first_rows), None)?;
    Ok(Some(Arc::new(DictionaryArray::<UInt8Type>::try_new(codes.into(), values)?)))
}

/// The column as an array of its own type, `to`.
pub(crate) fn unpack(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let decimals = match (array.data_type(), to) {
        (DataType::Dictionary(..), _) => {
            let coded = array.as_dictionary::<UInt8Type>();
            return Ok(take(coded.values(), coded.keys(), None)?);
        }
        (DataType::Int32, DataType::Decimal128(..)) => {
            array.as_primitive::<Int32Type>().unary::<_, Decimal128Type>(i128::from)
        }
        (DataType::Int64, DataType::Decimal128(..)) => {
            array.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from)
        }
        _ => return Ok(array.clone()),
    };
    Ok(Arc::new(decimals.with_data_type(to.clone())))
}

/// Starts to fetch a row's cell.
pub(crate) fn prefetch_cell(array: &ArrayRef, row: usize) {
    let array = array.as_ref();
    downcast_primitive_array!(
        array => prefetch(array.values(), row),
        DataType::Utf8View => prefetch(array.as_string_view().views(), row),
        DataType::Dictionary(..) => prefetch(array.as_dictionary::<UInt8Type>().keys().values(), row),
        _ => {}
    )
}

/// Starts to fetch the text that a row's cell points to, if it is too long to be in the cell.
pub(crate) fn prefetch_text(array: &ArrayRef, row: usize) {
    if let Some(texts) = array.as_string_view_opt() {
        prefetch(texts.value(row).as_bytes(), 0);
    }
}

/// One value of a column of type `ty`, without unpacking the others.
pub(crate) fn value(array: &ArrayRef, row: usize, ty: &Type) -> Value {
    let decimal = |stored: Type, scale: u8| match value_at(array, row, &stored) {
        Value::Integer(digits) => Value::Decimal(Decimal { digits: digits.into(), scale }),
        null => null,
    };
    match (array.data_type(), ty.base()) {
        (DataType::Dictionary(..), _) => {
            let coded = array.as_dictionary::<UInt8Type>();
            value_at(coded.values(), coded.keys().value(row).into(), ty)
        }
        (DataType::Int32, Type::Decimal { scale, .. }) => decimal(Type::Integer, *scale),
        (DataType::Int64, Type::Decimal { scale, .. }) => decimal(Type::BigInt, *scale),
        _ => value_at(array, row, ty),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::array::{build, values};

    #[track_caller]
    fn packed_type(ty: Type, value_of: impl Fn(i128) -> Value) -> DataType {
        let rows: Vec<_> =
            (0..600).map(|i| if i % 7 == 0 { Value::Null } else { value_of(i) }).collect();
        let packed = pack(build(&ty, &rows).unwrap()).unwrap();
        assert_eq!(values(&unpack(&packed, &ty.to_arrow()).unwrap(), &ty), rows);
        assert_eq!((0..rows.len()).map(|row| value(&packed, row, &ty)).collect::<Vec<_>>(), rows);
        packed.data_type().clone()
    }

    #[test]
    fn texts_are_coded_while_a_byte_can_tell_them_apart() {
        let texts = |count: i128| packed_type(Type::Text, |i| Value::Text((i % count).to_string()));
        assert!(matches!(texts(255), DataType::Dictionary(..)));
        assert_eq!(texts(256), DataType::Utf8View);
    }

    #[test]
    fn decimals_take_the_narrowest_integer_that_holds_them() {
        let ty = Type::Decimal { precision: 38, scale: 2 };
        let up_to = |most: i128| {
            let digits = move |i| if i % 2 == 0 { most } else { -most };
            packed_type(ty.clone(), |i| Value::Decimal(Decimal { digits: digits(i), scale: 2 }))
        };
        assert_eq!(up_to((1 << 31) - 1), DataType::Int32);
        assert_eq!(up_to(1 << 31), DataType::Int64);
        assert_eq!(up_to(1 << 63), ty.to_arrow());
    }
}
