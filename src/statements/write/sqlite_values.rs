//! Values in SQLite's dialect, whose columns keep anything. One that its column would change is refused.

use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value, text};

/// The error that sums of floats gather, as a share of the value.
const FLOAT_NOISE: f64 = 1e-12;

/// What `value` meant in the column at `position`, ready for the usual cast. `None` is the default.
pub(super) fn as_stored(
    table: &Table,
    position: usize,
    value: Option<Value>,
) -> Result<Option<Value>> {
    let field = &table.schema.fields[position];
    match value {
        None => Ok(None),
        // There NULL asks for a new key.
        Some(Value::Null) if table.schema.lone_integer_key() == Some(position) => Ok(None),
        Some(value) => as_type(value, &field.ty).map(Some).map_err(|error| {
            error.context(format!("column \"{}\" of \"{}\"", field.name, table.name))
        }),
    }
}

fn as_type(value: Value, ty: &Type) -> Result<Value> {
    let cast = |value: &Value, ty: &Type| cast_value(value.clone(), ty, Cast::Assignment);
    let changed = |value: &Value| {
        let value = text::excerpt(&text::literal(value));
        Err(Error::invalid(format!("{value} would change as {ty}; declare a type that holds it")))
    };
    match (&value, ty.base()) {
        (Value::Text(text), Type::Bytes) => Ok(Value::Bytes(text.as_bytes().into())),
        (Value::Integer(number), Type::Boolean) if !(0..=1).contains(number) => changed(&value),
        // SQLite's functions read an offset, where a cast to TIMESTAMP would drop it.
        (Value::Text(_), Type::Timestamp | Type::Date) => {
            let Ok(instant) = cast(&value, &Type::TimestampTz) else { return Ok(value) };
            let stored = cast(&instant, ty)?;
            if cast(&stored, &Type::TimestampTz)? == instant { Ok(stored) } else { changed(&value) }
        }
        // A price that was a float may be off in its last digits, and only there.
        (Value::Decimal(_) | Value::Double(_), Type::BigInt | Type::Decimal { .. }) => {
            let digits = |value: &Value| match cast(value, &Type::Double)? {
                Value::Double(float) => Ok::<_, Error>(float),
                _ => Ok(f64::NAN),
            };
            // A `NUMERIC` has room for the noise, so it is given the float, which has 15 digits.
            let source =
                if *ty == Type::Numeric { cast(&value, &Type::Double)? } else { value.clone() };
            let Ok(stored) = cast(&source, ty) else { return Ok(value) };
            let (given, kept) = (digits(&value)?, digits(&stored)?);
            let places =
                if let Type::Decimal { scale, .. } = ty.base() { i32::from(*scale) } else { 0 };
            let noise = (given.abs().max(1.0) * FLOAT_NOISE).min(0.1f64.powi(places.min(8) + 3));
            match (given - kept).abs() <= noise {
                true => Ok(stored),
                false if *ty == Type::Numeric && matches!(value, Value::Decimal(_)) => Ok(value),
                false => changed(&value),
            }
        }
        _ => Ok(value),
    }
}
