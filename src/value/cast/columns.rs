//! Casting a column at a time.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;

use super::{Cast, cast_value, float_to_integer, one_nan, to_real};
use crate::error::Result;
use crate::value::array::{build, unpadded_at};
use crate::value::decimal::{MAX_PRECISION, NUMERIC_SCALE, power_of_ten};
use crate::value::text::json;
use crate::value::{Decimal, Type, calendar};

/// `array`, of any Arrow type, as an array of exactly `to.to_arrow()`.
pub(crate) fn cast_array(array: &ArrayRef, to: &Type, how: Cast) -> Result<ArrayRef> {
    if array.data_type() == &DataType::Null {
        return Ok(new_null_array(&to.to_arrow(), array.len()));
    }
    let from = Type::from_arrow(array.data_type())?;
    cast_column(&arrow_cast(array, &from)?, &from, to, how)
}

/// Like [`cast_array`], for an array of the known type `from`. An array alone does not say that it
/// holds JSON or `NUMERIC`.
pub(crate) fn cast_column(array: &ArrayRef, from: &Type, to: &Type, how: Cast) -> Result<ArrayRef> {
    if let Some(cast) = cast_whole(array, from, to) {
        return Ok(cast);
    }
    let values = (0..array.len()).map(|row| cast_value(unpadded_at(array, row, from), to, how));
    build(to, &values.collect::<Result<Vec<_>>>()?)
}

fn arrow_cast(array: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    let to = to.to_arrow();
    if array.data_type() == &to {
        return Ok(array.clone());
    }
    Ok(cast_with_options(array, &to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The cast by a kernel, or `None` if there is none or some value needs a closer look.
fn cast_whole(array: &ArrayRef, from: &Type, to: &Type) -> Option<ArrayRef> {
    let unchanged_if = |fits: bool| fits.then(|| array.clone());
    match (from, to) {
        _ if from == to && holds_any_value(to) => Some(array.clone()),
        (Type::Varchar(_) | Type::Char(_) | Type::Json | Type::Jsonb, Type::Text)
        | (Type::Jsonb, Type::Json) => Some(array.clone()),
        _ if from.is_opaque() && (from == to || *to == Type::Text) => Some(array.clone()),
        (Type::Varchar(_) | Type::Char(_) | Type::NoCase(_), _) => {
            cast_whole(array, &Type::Text, to)
        }
        (Type::Text, Type::NoCase(limit)) => {
            cast_whole(array, from, &limit.map_or(Type::Text, Type::Varchar))
        }
        (Type::Text | Type::Enum(_), Type::Enum(definition)) => {
            unchanged_if(array.as_string_view().iter().flatten().all(|v| definition.has(v)))
        }
        (Type::Numeric | Type::Rounded(..), _) => cast_whole(array, from.base(), to),
        (_, Type::Numeric) if from.digits().is_some_and(|(_, scale)| scale <= NUMERIC_SCALE) => {
            cast_whole(array, from, to.base())
        }
        (Type::Text, Type::Char(limit)) => {
            let limit = limit.map_or(usize::MAX, |limit| limit as usize);
            let fits = |text: &str| text.len() <= limit && !text.ends_with(' ');
            unchanged_if(array.as_string_view().iter().flatten().all(fits))
        }
        (Type::Text, Type::Varchar(limit)) => {
            unchanged_if(array.as_string_view().lengths().all(|bytes| bytes <= *limit))
        }
        (Type::Text, Type::Json) => {
            unchanged_if(array.as_string_view().iter().flatten().all(|v| json::validate(v).is_ok()))
        }
        (Type::Vector(_), _) if from == to => {
            let items = array.as_fixed_size_list().values().as_primitive::<Float32Type>();
            unchanged_if(items.null_count() == 0 && items.values().iter().all(|v| v.is_finite()))
        }
        (Type::Real, Type::Real) => {
            unchanged_if(!array.as_primitive::<Float32Type>().values().iter().any(|v| v.is_nan()))
        }
        (Type::Real, _) if to.is_number() => {
            cast_whole(&arrow_cast(array, &Type::Double).ok()?, &Type::Double, to)
        }
        (Type::Double, Type::Double) => {
            map::<Float64Type, Float64Type>(array, to, |v| Some(one_nan(v)))
        }
        (Type::Double, Type::Real) => map::<Float64Type, Float32Type>(array, to, to_real),
        (Type::Double, _) if to.is_integer() => {
            let wide = map::<Float64Type, Int64Type>(array, &Type::BigInt, float_to_integer)?;
            arrow_cast(&wide, to).ok()
        }
        (Type::Decimal { scale, .. }, _) => cast_decimals(array, *scale, to),
        (_, Type::Decimal { .. }) if from.is_integer() => {
            let wide = arrow_cast(array, &Type::BigInt).ok()?;
            let digits = wide.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
            cast_decimals(&digits, 0, to)
        }
        _ if from.is_integer() && (to.is_integer() || matches!(to, Type::Double | Type::Text)) => {
            arrow_cast(array, to).ok()
        }
        (Type::Date, Type::Timestamp | Type::TimestampTz) => {
            map::<Date32Type, TimestampMicrosecondType>(array, to, calendar::midnight)
        }
        (Type::Timestamp | Type::TimestampTz, Type::Date) => {
            map::<TimestampMicrosecondType, Date32Type>(array, to, |v| Some(calendar::day_of(v)))
        }
        (Type::Timestamp | Type::TimestampTz, Type::Timestamp | Type::TimestampTz) => {
            let array = array.as_primitive::<TimestampMicrosecondType>().clone();
            Some(Arc::new(array.with_data_type(to.to_arrow())))
        }
        _ => None,
    }
}

fn cast_decimals(array: &dyn Array, from_scale: u8, to: &Type) -> Option<ArrayRef> {
    let decimal = |digits| Decimal { digits, scale: from_scale };
    match *to {
        Type::Decimal { precision, scale } if scale == from_scale => {
            let digits = array.as_primitive::<Decimal128Type>();
            let limit = power_of_ten(precision).unsigned_abs();
            let fits = digits.values().iter().all(|v| v.unsigned_abs() < limit);
            fits.then(|| Arc::new(digits.clone().with_data_type(to.to_arrow())) as ArrayRef)
        }
        Type::Decimal { precision, scale } => {
            let rescale = |v| decimal(v).digits_as(precision, scale);
            map::<Decimal128Type, Decimal128Type>(array, to, rescale)
        }
        Type::Double => {
            map::<Decimal128Type, Float64Type>(array, to, |v| Some(decimal(v).to_f64()))
        }
        _ if to.is_integer() => {
            let round = |v| decimal(v).digits_as(MAX_PRECISION, 0)?.try_into().ok();
            arrow_cast(&map::<Decimal128Type, Int64Type>(array, &Type::BigInt, round)?, to).ok()
        }
        _ => None,
    }
}

fn map<A: ArrowPrimitiveType, B: ArrowPrimitiveType>(
    array: &dyn Array,
    to: &Type,
    convert: impl Fn(A::Native) -> Option<B::Native>,
) -> Option<ArrayRef> {
    let cast = array.as_primitive::<A>().try_unary::<_, B, ()>(|v| convert(v).ok_or(())).ok()?;
    Some(Arc::new(cast.with_data_type(to.to_arrow())))
}

/// Whether everything that the Arrow type can hold is a value of `ty` as it stands.
fn holds_any_value(ty: &Type) -> bool {
    use Type::*;
    !matches!(ty, Real | Double | Decimal { .. } | Varchar(_) | Vector(_) | Map(_) | Rounded(..))
        && !ty.is_marked()
        && ty.children().iter().all(|field| holds_any_value(&field.ty))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::array::value_at;
    use crate::value::cast::can_cast;
    use crate::value::{Value, samples};

    #[test]
    fn columns_convert_as_their_values_do() {
        let samples = samples::extremes();
        for (from, values) in &samples {
            for value in values {
                let array = build(from, [&Value::Null, value]).unwrap();
                let value = unpadded_at(&array, 1, from);
                for (to, _) in &samples {
                    for how in [Cast::Explicit, Cast::Assignment] {
                        let alone = cast_value(value.clone(), to, how);
                        let in_column = cast_column(&array, from, to, how).map(|cast| {
                            assert_eq!(cast.data_type(), &to.to_arrow());
                            assert!(cast.is_null(0));
                            value_at(&cast, 1, to)
                        });
                        assert_eq!(
                            format!("{in_column:?}"),
                            format!("{alone:?}"),
                            "{value} as {to}"
                        );
                        assert!(alone.is_err() || can_cast(from, to), "{from} to {to}");
                    }
                }
            }
        }
    }
}
