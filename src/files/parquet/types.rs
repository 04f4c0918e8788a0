//! The Arrow types through which a Parquet column is read, where the library's own would misread it.
//!
//! ```text
//! in the file            decoded as             then, on the way to a column
//! INT96                  microseconds
//! ENUM                   bytes                  UTF-8 text
//! unannotated bytes      bytes                  UTF-8 text, unless the column is for bytes
//! DECIMAL past 38 digits 256 bits               text, which the column's type then reads
//! ```
//!
//! A column's *leaves* are its scalar parts, which Parquet lists in the order of Arrow's fields.

use std::sync::Arc;

use arrow::array::{Array, AsArray, make_array};
use arrow::datatypes::{
    DataType, Date32Type, FieldRef, IntervalUnit, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType,
};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::schema::types::ColumnDescriptor;

use crate::error::{Error, Result};
use crate::value::{Field, Type, calendar, same_name};

/// What a byte string that the file does not describe may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BareBytes {
    /// The file has an Arrow schema, which would have said if it were text.
    Binary,
    MaybeText,
}

/// `ty` with `change` applied to the type of each field inside it, or `None` for a scalar.
fn with_children(ty: &DataType, change: &mut dyn FnMut(&FieldRef) -> DataType) -> Option<DataType> {
    let mut child =
        |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(change(field)));
    Some(match ty {
        DataType::List(item) => DataType::List(child(item)),
        DataType::LargeList(item) => DataType::LargeList(child(item)),
        DataType::ListView(item) => DataType::ListView(child(item)),
        DataType::LargeListView(item) => DataType::LargeListView(child(item)),
        DataType::FixedSizeList(item, len) => DataType::FixedSizeList(child(item), *len),
        DataType::Map(entries, sorted) => DataType::Map(child(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        _ => return None,
    })
}

pub(super) type Leaves<'a> = dyn Iterator<Item = &'a ColumnDescriptor> + 'a;

/// The type in which to decode a column of type `ty`, with the part of an interval that `unit` says.
/// In nanoseconds, the library's choice for INT96, times outside 1677 to 2262 would wrap around.
pub(super) fn decoded(ty: &DataType, leaves: &mut Leaves<'_>, unit: IntervalUnit) -> DataType {
    if let Some(nested) = with_children(ty, &mut |field| decoded(field.data_type(), leaves, unit)) {
        return nested;
    }
    let Some(leaf) = leaves.next() else { return ty.clone() };
    match ty {
        _ if leaf.converted_type() == ConvertedType::INTERVAL => DataType::Interval(unit),
        _ if leaf.physical_type() != PhysicalType::INT96 => ty.clone(),
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        _ => DataType::Timestamp(TimeUnit::Microsecond, None),
    }
}

/// The type to which a decoded column of type `ty` is cast on its way to the SQL type `to`, or to
/// a type of its own if that is `None`.
pub(super) fn prepared(
    ty: &DataType,
    leaves: &mut Leaves<'_>,
    to: Option<&Type>,
    bare: BareBytes,
) -> DataType {
    let mut child = |field: &FieldRef| {
        let to = match to {
            Some(Type::List(element)) => Some(&element.ty),
            Some(Type::Struct(fields)) => namesake(fields, field.name()).map(|field| &field.ty),
            // Arrow has a struct of the key and the value between a map and those two.
            Some(Type::Map(entry)) if let DataType::Struct(pair) = field.data_type() => {
                let parts = pair.iter().zip(entry.iter()).map(|(part, to)| {
                    let ty = prepared(part.data_type(), leaves, Some(&to.ty), bare);
                    part.as_ref().clone().with_data_type(ty)
                });
                return DataType::Struct(parts.collect());
            }
            _ => None,
        };
        prepared(field.data_type(), leaves, to, bare)
    };
    if let Some(nested) = with_children(ty, &mut child) {
        return nested;
    }
    let note = leaves.next().map(|leaf| (leaf.converted_type(), leaf.logical_type_ref()));
    let is_bare = bare == BareBytes::MaybeText && matches!(note, Some((ConvertedType::NONE, None)));
    match (ty, to) {
        (DataType::Binary, _) if matches!(note, Some((ConvertedType::ENUM, _))) => DataType::Utf8,
        (_, None | Some(Type::Bytes | Type::Uuid)) => ty.clone(),
        (DataType::Binary, _) if is_bare => DataType::Utf8,
        (DataType::FixedSizeBinary(_), Some(to)) if is_bare && to.is_text() => DataType::Utf8,
        (DataType::Decimal256(..), Some(to)) if to.is_integer() => DataType::Decimal128(38, 0),
        (DataType::Decimal256(..), _) => DataType::Utf8,
        _ => ty.clone(),
    }
}

/// Fails if `array`, which has a SQL type, holds a date or a time that would print as another. The
/// greatest and least numbers stand for the infinities.
pub(super) fn check_times(array: &dyn Array) -> Result<()> {
    match array.data_type() {
        DataType::Timestamp(..) => {
            let times = array.as_primitive::<TimestampMicrosecondType>().iter().flatten();
            let mut finite = times.filter(|micros| micros.unsigned_abs() < i64::MAX as u64);
            finite.try_for_each(|micros| calendar::datetime(micros).map(drop))
        }
        DataType::Date32 => {
            let dates = array.as_primitive::<Date32Type>().iter().flatten();
            let mut finite = dates.filter(|days| days.unsigned_abs() < i32::MAX as u32);
            finite.try_for_each(|days| calendar::date(days).map(drop))
        }
        DataType::Time64(_) => {
            let mut times = array.as_primitive::<Time64MicrosecondType>().iter().flatten();
            match times.all(|micros| (0..=calendar::DAY).contains(&micros)) {
                true => Ok(()),
                false => Err(Error::datetime_overflow("time out of range")),
            }
        }
        _ => {
            let data = array.to_data();
            data.child_data().iter().try_for_each(|child| check_times(&make_array(child.clone())))
        }
    }
}

fn namesake<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| same_name(&field.name, name))
}

/// Fails if a struct in `from` has a field that its counterpart in `to` lacks. A cast would match
/// such fields by position.
pub(super) fn check_field_names(from: &Type, to: &Type) -> Result<()> {
    let (Type::Struct(own), Type::Struct(wanted)) = (from, to) else {
        let mut pairs = from.children().iter().zip(to.children());
        return pairs.try_for_each(|(from, to)| check_field_names(&from.ty, &to.ty));
    };
    own.iter().try_for_each(|field| {
        let namesake = namesake(wanted, &field.name).ok_or_else(|| {
            let known = wanted.iter().map(|field| field.name.as_str());
            Error::unknown_column(
                format!("{to} has no field \"{}\"", field.name),
                &field.name,
                known,
            )
        })?;
        check_field_names(&field.ty, &namesake.ty)
    })
}
