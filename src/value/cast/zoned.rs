//! Conversions to and from `TIMESTAMPTZ` in a time zone other than UTC.
//!
//! A plain cast knows only UTC. [`localize`] does just the step that needs the zone, and leaves a
//! value that the plain cast then converts rightly:
//!
//! ```text
//! in Tokyo, to DATE    TIMESTAMPTZ 2024-01-01 20:00+00  ->  TIMESTAMP 2024-01-02 05:00  ->  2024-01-02
//! ```

use arrow::array::ArrayRef;

use super::{Cast, cast_array, cast_value, parse_text};
use crate::error::Result;
use crate::value::array::{build, values};
use crate::value::calendar::{self, Zone, offset_text};
use crate::value::text::{datetime, json};
use crate::value::{Type, Value, same_name};

/// Whether there is a `TIMESTAMPTZ` at any depth of `ty`.
pub(crate) fn has_instants(ty: &Type) -> bool {
    *ty.base() == Type::TimestampTz || ty.children().iter().any(|child| has_instants(&child.ty))
}

pub(crate) fn depends_on_zone(from: &Type, to: &Type) -> bool {
    from.base() != to.base() && (has_instants(from) || has_instants(to))
}

/// `value`, ready for a plain cast to `to` that is meant in `zone`. `None` is UTC.
#[inline]
pub(crate) fn localize(value: Value, to: &Type, zone: Option<Zone>) -> Result<Value> {
    match zone {
        None => Ok(value),
        Some(zone) => localize_in(value, to, zone),
    }
}

fn localize_in(value: Value, to: &Type, zone: Zone) -> Result<Value> {
    use {Type as T, Value as V};
    Ok(match (value, to.base()) {
        (V::TimestampTz(at), T::Timestamp | T::Date | T::Time) => V::Timestamp(zone.local(at)?),
        (V::Timestamp(local), T::TimestampTz) => V::TimestampTz(zone.instant(local)?),
        (V::Date(day), T::TimestampTz) => V::TimestampTz(
            zone.instant(calendar::midnight(day).ok_or_else(calendar::out_of_range)?)?,
        ),
        (V::Text(text), T::TimestampTz) => {
            datetime::instant(text.trim_ascii(), zone).map_or(V::Text(text), V::TimestampTz)
        }
        (V::Text(text), _) if has_instants(to) => {
            localize_in(parse_text(&text, &with_text_for_instants(to))?, to, zone)?
        }
        (value, T::Text | T::Varchar(_)) => shown_in(value, zone)?,
        (value @ (V::TimestampTz(_) | V::List(_) | V::Struct(_) | V::Map(_)), T::Json) => {
            V::Json(json::encode(&with_instants(value, &|at| iso_text(at, zone))?))
        }
        (V::List(items), T::List(element)) => V::List(
            items
                .into_iter()
                .map(|item| localize_in(item, &element.ty, zone))
                .collect::<Result<_>>()?,
        ),
        (V::Struct(values), T::Struct(fields)) if values.len() == fields.len() => {
            let field = |((name, value), same_place): ((String, Value), _)| {
                let field =
                    fields.iter().find(|field| same_name(&field.name, &name)).unwrap_or(same_place);
                Ok((name, localize_in(value, &field.ty, zone)?))
            };
            V::Struct(values.into_iter().zip(fields).map(field).collect::<Result<_>>()?)
        }
        (V::Map(entries), T::Map(entry)) => {
            let pair = |(key, value)| {
                Ok((localize_in(key, &entry[0].ty, zone)?, localize_in(value, &entry[1].ty, zone)?))
            };
            V::Map(entries.into_iter().map(pair).collect::<Result<_>>()?)
        }
        (value, _) => value,
    })
}

/// `array`, of type `from`, converted in `zone` for storing in a column of type `to`.
pub(crate) fn cast_column_in(
    array: &ArrayRef,
    from: &Type,
    to: &Type,
    zone: Zone,
) -> Result<ArrayRef> {
    let given = values(&cast_array(array, from, Cast::Assignment)?, from).into_iter();
    let cast = |value| cast_value(localize_in(value, to, zone)?, to, Cast::Assignment);
    build(to, &given.map(cast).collect::<Result<Vec<_>>>()?)
}

/// `ty` with `TEXT` in place of each `TIMESTAMPTZ`, at any depth.
pub(crate) fn with_text_for_instants(ty: &Type) -> Type {
    let mut ty = if *ty.base() == Type::TimestampTz { Type::Text } else { ty.clone() };
    for child in ty.children_mut() {
        child.ty = with_text_for_instants(&child.ty);
    }
    ty
}

/// `value` with each instant in it as its text in `zone`.
pub(crate) fn shown_in(value: Value, zone: Zone) -> Result<Value> {
    with_instants(value, &|at| local_text(at, zone, &offset_text(zone.offset(at)?)))
}

fn iso_text(at: i64, zone: Zone) -> Result<String> {
    let offset = offset_text(zone.offset(at)?);
    let offset = if offset.contains(':') { offset } else { offset + ":00" };
    Ok(local_text(at, zone, &offset)?.replacen(' ', "T", 1))
}

fn local_text(at: i64, zone: Zone, offset: &str) -> Result<String> {
    Ok(Value::TimestampTz(zone.local(at)?).to_string().replace("+00", offset))
}

fn with_instants(value: Value, text: &dyn Fn(i64) -> Result<String>) -> Result<Value> {
    let inner = |value| with_instants(value, text);
    Ok(match value {
        Value::TimestampTz(at) => Value::Text(text(at)?),
        Value::List(items) => Value::List(items.into_iter().map(inner).collect::<Result<_>>()?),
        Value::Struct(fields) => Value::Struct(
            fields
                .into_iter()
                .map(|(name, value)| Ok((name, inner(value)?)))
                .collect::<Result<_>>()?,
        ),
        Value::Map(entries) => Value::Map(
            entries
                .into_iter()
                .map(|(key, value)| Ok((inner(key)?, inner(value)?)))
                .collect::<Result<_>>()?,
        ),
        other => other,
    })
}
