//! Converting values between types, by PostgreSQL's rules.
//!
//! [`cast_value`] defines every conversion. [`cast_array`] does the common ones a column at a time,
//! and leaves the rest, and the wording of every error, to `cast_value`.

mod columns;
mod from_json;
mod narrow;
mod parse;
mod zoned;

use std::collections::HashSet;
use std::ops::RangeInclusive;

pub(crate) use columns::{cast_array, cast_column};
pub(crate) use from_json::{decode_imported_json, decode_json};
pub(crate) use parse::{parse_duration, parse_text};
pub(crate) use zoned::{
    cast_column_in, depends_on_zone, has_instants, localize, shown_in, with_text_for_instants,
};

use super::calendar::{self, DAY};
use super::decimal::MAX_PRECISION;
use super::text::{self, excerpt, json, out_of_range};
use super::{Decimal, Field, Interval, Type, Value, jsonb, same_name};
use crate::error::{Error, Result};

/// Why a value is converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cast {
    /// `CAST`: too long a text is cut, a float is rounded to the places of a `NUMERIC`, and integers
    /// and booleans convert to each other.
    Explicit,
    /// Storing in a column, where each thing that only `CAST` may do is an error.
    Assignment,
}

/// Whether it is plain at a glance that no cast to `to` would change `value`, in any time zone.
pub(crate) fn needs_no_cast(value: &Value, to: &Type) -> bool {
    match value {
        Value::Integer(number) => integer_range(to).is_some_and(|range| range.contains(number)),
        Value::Text(_) => matches!(to, Type::Text),
        _ => value.is_null(),
    }
}

/// `value` as a value of type `to`. Every NaN becomes the one positive NaN, and -0.0 stays.
pub(crate) fn cast_value(value: Value, to: &Type, how: Cast) -> Result<Value> {
    use {Type as T, Value as V};
    Ok(match (value, to) {
        (value, _) if needs_no_cast(&value, to) => value,
        (V::Text(v), T::Varchar(limit)) => V::Text(fit_text(v, *limit, to, how)?),
        (value, T::Char(limit)) => narrow::to_char(value, *limit, how)?,
        (value, T::NoCase(limit)) => cast_value(value, &limit.map_or(T::Text, T::Varchar), how)?,
        (value, T::Numeric) => narrow::to_numeric(value, how)?,
        (value, T::Rounded(clock, places)) => {
            narrow::round_seconds(cast_value(value, clock, how)?, *places)?
        }
        (V::Text(v) | V::Json(v), T::Jsonb) => V::Json(jsonb::normalize(&v)?),
        (value, T::Jsonb) => V::Json(jsonb::normalize(&json::encode(&value))?),
        (V::Text(v) | V::Json(v), T::Json) => json::validate(&v).map(|()| V::Json(v))?,
        (V::Text(v), _) => parse_text(&v, to)?,
        (value @ V::Boolean(_), T::Boolean)
        | (value @ V::Bytes(_), T::Bytes)
        | (value @ V::Date(_), T::Date)
        | (value @ V::Time(0..=DAY), T::Time)
        | (value @ V::Uuid(_), T::Uuid) => value,
        (V::Interval(v), T::Interval) => match v.micros.checked_mul(1000) {
            Some(_) => V::Interval(v),
            None => return Err(out_of_range(v, to)),
        },
        (value, T::Text | T::Varchar(_)) => cast_value(V::Text(value.to_string()), to, how)?,
        (value, T::Json) => V::Json(json::encode(&value)),
        (V::Json(v), _) => decode_json(&v, to)?,

        (V::Boolean(v), _) if to.is_integer() && how == Cast::Explicit => V::Integer(v.into()),
        (V::Integer(v), T::Boolean) if how == Cast::Explicit => V::Boolean(v != 0),
        (value @ (V::Integer(_) | V::Real(_) | V::Double(_) | V::Decimal(_)), _)
            if to.is_number() =>
        {
            cast_number(&value, to).ok_or_else(|| out_of_range(&value, to))?
        }

        (V::Date(v), T::Timestamp | T::TimestampTz) => {
            let midnight = calendar::midnight(v).ok_or_else(calendar::out_of_range)?;
            cast_value(V::Timestamp(midnight), to, how)?
        }
        (V::Timestamp(v) | V::TimestampTz(v), T::Timestamp) => V::Timestamp(v),
        (V::Timestamp(v) | V::TimestampTz(v), T::TimestampTz) => V::TimestampTz(v),
        (V::Timestamp(v) | V::TimestampTz(v), T::Date) => V::Date(calendar::day_of(v)),
        // An infinite timestamp has no time of day.
        (V::Timestamp(i64::MIN | i64::MAX) | V::TimestampTz(i64::MIN | i64::MAX), T::Time) => {
            V::Null
        }
        (V::Timestamp(v) | V::TimestampTz(v), T::Time) => V::Time(v.rem_euclid(DAY)),
        (V::Interval(v), T::Time) => V::Time(v.micros.rem_euclid(DAY)),
        (V::Time(micros), T::Interval) => V::Interval(Interval { months: 0, days: 0, micros }),

        (V::Uuid(v), T::Bytes) => V::Bytes(v.into_bytes().into()),
        (V::Bytes(v), T::Uuid) if v.len() == 16 => parse_text(&hex::encode(v), to)?,

        (V::List(items), T::List(element)) => V::List(cast_all(items, &element.ty, how)?),
        (V::List(items), T::Vector(length)) => cast_vector(items, *length)?,
        (V::Struct(values), T::Struct(fields)) => cast_struct(values, fields, how)?,
        (V::Struct(values), T::Map(entry)) => {
            let entries = values.into_iter().map(|(name, value)| (V::Text(name), value));
            cast_map(entries.collect(), entry, how)?
        }
        (V::Map(entries), T::Map(entry)) => cast_map(entries, entry, how)?,
        (value, _) => {
            let value = excerpt(&text::literal(&value));
            return Err(Error::invalid(format!("cannot convert {value} to {to}")));
        }
    })
}

/// Whether `CAST` converts any value of one type to the other.
pub(crate) fn can_cast(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Enum(a), Enum(b)) => return a.id == b.id,
        (Inet | Cidr, Inet | Cidr) | (TsVector, TsVector) => return true,
        (opaque, other) | (other, opaque) if opaque.is_opaque() => return other.is_text(),
        _ => {}
    }
    let (from, to) = (from.base(), to.base());
    let children =
        || from.children().iter().zip(to.children()).all(|(a, b)| can_cast(&a.ty, &b.ty));
    match (from, to) {
        (Text | Varchar(_) | Json, _)
        | (_, Text | Varchar(_) | Json)
        | (Date | Timestamp | TimestampTz, Date | Timestamp | TimestampTz)
        | (Timestamp | TimestampTz | Interval, Time)
        | (Time, Interval)
        | (Uuid, Bytes)
        | (Bytes, Uuid) => true,
        (Boolean, other) | (other, Boolean) => other.is_integer() || *other == Boolean,
        (List(_) | Vector(_), List(_) | Vector(_)) | (Map(_), Map(_)) => children(),
        (Struct(a), Struct(b)) => a.len() == b.len() && children(),
        (Struct(fields), Map(entry)) => fields.iter().all(|own| can_cast(&own.ty, &entry[1].ty)),
        _ => from == to || from.is_number() && to.is_number(),
    }
}

#[inline]
fn integer_range(ty: &Type) -> Option<RangeInclusive<i64>> {
    Some(match ty {
        Type::TinyInt => i8::MIN.into()..=i8::MAX.into(),
        Type::SmallInt => i16::MIN.into()..=i16::MAX.into(),
        Type::Integer => i32::MIN.into()..=i32::MAX.into(),
        Type::BigInt => i64::MIN..=i64::MAX,
        _ => return None,
    })
}

/// `None` if the number does not fit.
fn cast_number(value: &Value, to: &Type) -> Option<Value> {
    Some(match *to {
        Type::Double => Value::Double(to_double(value)?),
        Type::Real => Value::Real(to_real(to_double(value)?)?),
        Type::Decimal { precision, scale } => {
            Value::Decimal(Decimal { digits: to_digits(value, precision, scale)?, scale })
        }
        _ => {
            let integer = match value {
                Value::Real(_) | Value::Double(_) => float_to_integer(to_double(value)?)?,
                _ => to_digits(value, MAX_PRECISION, 0)?.try_into().ok()?,
            };
            integer_range(to)?.contains(&integer).then_some(Value::Integer(integer))?
        }
    })
}

fn to_double(value: &Value) -> Option<f64> {
    Some(match value {
        Value::Integer(v) => *v as f64,
        Value::Real(v) => one_nan((*v).into()),
        Value::Double(v) => one_nan(*v),
        Value::Decimal(v) => v.to_f64(),
        _ => return None,
    })
}

/// A float counts with the digits that its type guarantees, so 0.1 becomes exactly 0.1.
fn to_digits(value: &Value, precision: u8, scale: u8) -> Option<i128> {
    match value {
        Value::Integer(v) => Decimal::from(*v).digits_as(precision, scale),
        Value::Decimal(v) => v.digits_as(precision, scale),
        Value::Real(v) => text::decimal_digits(&format!("{v:.5e}"), precision, scale),
        Value::Double(v) => text::decimal_digits(&format!("{v:.14e}"), precision, scale),
        _ => None,
    }
}

#[inline]
fn one_nan(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float }
}

#[inline]
fn to_real(double: f64) -> Option<f32> {
    let real = if double.is_nan() { f32::NAN } else { double as f32 };
    (real.is_infinite() == double.is_infinite() && (real == 0.0) == (double == 0.0)).then_some(real)
}

#[inline]
fn float_to_integer(float: f64) -> Option<i64> {
    let rounded = float.round_ties_even();
    (i64::MIN as f64..-(i64::MIN as f64)).contains(&rounded).then_some(rounded as i64)
}

fn fit_text(mut text: String, limit: u32, ty: &Type, how: Cast) -> Result<String> {
    if text.len() > limit as usize
        && let Some((end, _)) = text.char_indices().nth(limit as usize)
    {
        // The standard lets spaces at the end be cut off silently.
        if how == Cast::Assignment && text[end..].bytes().any(|byte| byte != b' ') {
            let text = excerpt(&text);
            return Err(Error::too_long(format!("\"{text}\" is too long for {ty}")));
        }
        text.truncate(end);
    }
    Ok(text)
}

fn cast_all(items: Vec<Value>, to: &Type, how: Cast) -> Result<Vec<Value>> {
    items.into_iter().map(|item| cast_value(item, to, how)).collect()
}

fn cast_vector(items: Vec<Value>, length: u32) -> Result<Value> {
    if items.len() != length as usize {
        let found = items.len();
        return Err(Error::invalid(format!("FLOAT[{length}] needs {length} numbers, not {found}")));
    }
    let items = cast_all(items, &Type::Real, Cast::Assignment)?;
    match items.iter().find(|item| !matches!(item, Value::Real(v) if v.is_finite())) {
        Some(item) => Err(Error::invalid(format!("a vector cannot hold {item}"))),
        None => Ok(Value::List(items)),
    }
}

/// Fields match by name. Those with no namesake, as in `ROW(1, 2)`, match in order.
fn cast_struct(mut values: Vec<(String, Value)>, fields: &[Field], how: Cast) -> Result<Value> {
    if values.len() != fields.len() {
        let (found, ty) = (values.len(), Type::Struct(fields.to_vec()));
        return Err(Error::invalid(format!("cannot convert a row of {found} values to {ty}")));
    }
    let place = |name: &str| fields.iter().position(|field| same_name(&field.name, name));
    if values.iter().zip(fields).any(|((name, _), field)| *name != field.name) {
        let named: Vec<_> = values.iter().filter_map(|(name, _)| place(name)).collect();
        let mut free = (0..fields.len()).filter(|i| !named.contains(i));
        values.sort_by_cached_key(|(name, _)| place(name).or_else(|| free.next()));
    }
    let cast = |((_, value), field): (_, &Field)| match cast_value(value, &field.ty, how) {
        Ok(value) => Ok((field.name.clone(), value)),
        Err(error) => Err(error.context(format_args!("field \"{}\"", field.name))),
    };
    values.into_iter().zip(fields).map(cast).collect::<Result<_>>().map(Value::Struct)
}

fn cast_map(entries: Vec<(Value, Value)>, entry: &[Field; 2], how: Cast) -> Result<Value> {
    let mut seen = HashSet::new();
    let cast = |(key, value)| {
        let key = cast_value(key, &entry[0].ty, how)?;
        if key.is_null() {
            return Err(Error::invalid("a map's key cannot be NULL"));
        }
        if !seen.insert(key.to_string()) {
            return Err(Error::invalid(format!("a map holds the key {key} twice")));
        }
        Ok((key, cast_value(value, &entry[1].ty, how)?))
    };
    entries.into_iter().map(cast).collect::<Result<_>>().map(Value::Map)
}
