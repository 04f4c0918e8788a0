//! Reading a value of a given type from JSON.

use super::{Cast, cast_value, parse_text};
use crate::error::{Error, Result};
use crate::value::text::json::Json;
use crate::value::text::{excerpt, number};
use crate::value::{Field, Type, Value, same_name};

/// The value of type `ty` that a JSON text holds. A struct's fields are found by name.
pub(crate) fn decode_json(text: &str, ty: &Type) -> Result<Value> {
    decode_from(Origin::Sql, text, ty)
}

/// Like [`decode_json`], for a value in a user's file.
pub(crate) fn decode_imported_json(text: &str, ty: &Type) -> Result<Value> {
    decode_from(Origin::File, text, ty)
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// A number is cast as a number, so `1.5` rounds to an integer.
    Sql,
    /// A scalar is read from its text as a cell is, so `1.5` is no integer. Spaces around a
    /// field's name do not count.
    File,
}

fn decode_from(origin: Origin, text: &str, ty: &Type) -> Result<Value> {
    let inner = |text, ty| decode_from(origin, text, ty);
    let value = match (Json::parse(text)?, ty) {
        (Json::Null, _) => Value::Null,
        (Json::String(string), _) if !ty.is_json() => Value::Text(string),
        _ if ty.is_json() || ty.is_text() => Value::Json(text.into()),
        (Json::Boolean(_) | Json::Number(_), _) if origin == Origin::File => {
            Value::Text(text.into())
        }
        (Json::Boolean(boolean), _) => Value::Boolean(boolean),
        (Json::Number(digits), Type::Real | Type::Double | Type::Numeric) => {
            parse_text(digits, ty)?
        }
        (Json::Number(digits), _) => number(digits)?,
        (Json::Array(items), Type::List(_) | Type::Vector(_)) => {
            let item = ty.children().first().map_or(&Type::Real, |field| &field.ty);
            Value::List(items.iter().map(|text| inner(text, item)).collect::<Result<_>>()?)
        }
        (Json::Object(members), Type::Map(entry)) => {
            let entries =
                members.into_iter().map(|(k, v)| Ok((Value::Text(k), inner(v, &entry[1].ty)?)));
            Value::Map(entries.collect::<Result<_>>()?)
        }
        (Json::Object(members), Type::Struct(fields)) => {
            let mut values: Vec<_> = fields.iter().map(|f| (f.name.clone(), Value::Null)).collect();
            for (name, text) in members {
                let is_padded = |field: &Field| {
                    origin == Origin::File && same_name(field.name.trim(), name.trim())
                };
                let i = fields.iter().position(|field| same_name(&field.name, &name));
                let i = i.or_else(|| fields.iter().position(is_padded));
                let i = i.ok_or_else(|| Error::invalid(format!("{ty} has no field \"{name}\"")))?;
                values[i].1 = inner(text, &fields[i].ty)?;
            }
            Value::Struct(values)
        }
        _ if origin == Origin::File => Value::Text(text.into()),
        _ => return Err(Error::invalid(format!("cannot cast JSON {} to {ty}", excerpt(text)))),
    };
    cast_value(value, ty, Cast::Assignment)
}
