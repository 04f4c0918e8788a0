//! Values as text, in PostgreSQL's forms.
//!
//! `Display` writes any value, and each kind of scalar has its reader here. Reading a value of a
//! given type is a cast, since the value must then fit that type.

pub(super) mod bytes;
pub(super) mod datetime;
pub(super) mod interval;
pub(crate) mod json;
mod nested;
pub(crate) mod network;
pub(super) mod numbers;
pub(super) mod ts_vector;

use std::fmt;

pub(crate) use numbers::{Written, decimal_digits, number};

use super::{Type, Value};
use crate::error::Error;

/// The value as PostgreSQL prints it, but with booleans as `true` and `false`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(v) => write!(f, "{v}"),
            Self::Integer(v) => write!(f, "{v}"),
            Self::Real(v) => numbers::write_float(f, *v, f32::DIGITS),
            Self::Double(v) => numbers::write_float(f, *v, f64::DIGITS),
            Self::Decimal(v) => write!(f, "{v}"),
            Self::Text(v) | Self::Json(v) => f.write_str(v),
            Self::Bytes(v) => write!(f, "\\x{}", hex::encode(v)),
            Self::Date(v) => datetime::write_date(f, *v),
            Self::Time(v) => datetime::write_clock(f, v.unsigned_abs()),
            Self::Timestamp(v) => datetime::write_timestamp(f, *v, ""),
            Self::TimestampTz(v) => datetime::write_timestamp(f, *v, "+00"),
            Self::Interval(v) => write!(f, "{v}"),
            Self::Uuid(v) => write!(f, "{v}"),
            Self::List(items) => nested::write_list(f, items),
            Self::Struct(fields) => nested::write_struct(f, fields),
            Self::Map(entries) => nested::write_map(f, entries),
        }
    }
}

/// SQL that reads back as `value`.
pub(crate) fn literal(value: &Value) -> String {
    fn list<'a>(values: impl Iterator<Item = &'a Value>) -> String {
        values.map(literal).collect::<Vec<_>>().join(", ")
    }
    let quoted = || format!("'{}'", value.to_string().replace('\'', "''"));
    let cast = |ty: Type| format!("CAST({} AS {ty})", quoted());
    match value {
        Value::Null | Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) => {
            value.to_string()
        }
        Value::Text(_) => quoted(),
        Value::Real(_) => cast(Type::Real),
        Value::Double(_) => cast(Type::Double),
        Value::Bytes(_) => cast(Type::Bytes),
        Value::Date(_) => cast(Type::Date),
        Value::Time(_) => cast(Type::Time),
        Value::Timestamp(_) => cast(Type::Timestamp),
        Value::TimestampTz(_) => cast(Type::TimestampTz),
        Value::Interval(_) => cast(Type::Interval),
        Value::Uuid(_) => cast(Type::Uuid),
        Value::Json(_) => cast(Type::Json),
        Value::List(items) => format!("ARRAY[{}]", list(items.iter())),
        Value::Struct(fields) => format!("ROW({})", list(fields.iter().map(|field| &field.1))),
        Value::Map(entries) => format!(
            "MAP(ARRAY[{}], ARRAY[{}])",
            list(entries.iter().map(|entry| &entry.0)),
            list(entries.iter().map(|entry| &entry.1))
        ),
    }
}

/// The start of `text`, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

#[cold]
pub(super) fn invalid_input(text: &str, ty: &Type) -> Error {
    let message = format!("invalid input for type {ty}: \"{}\"", excerpt(text));
    match ty.base() {
        Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz | Type::Interval => {
            Error::invalid_datetime(message)
        }
        _ => Error::invalid_text(message),
    }
}

#[cold]
pub(crate) fn out_of_range(value: impl fmt::Display, ty: &Type) -> Error {
    Error::out_of_range(format!("{} is out of range for type {ty}", excerpt(&value.to_string())))
}
