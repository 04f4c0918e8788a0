//! Values as JSON. JSON stays the text that it was given as, so numbers keep all their digits.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::excerpt;
use crate::error::{Error, Result};
use crate::value::Value;

/// One level of a JSON text. What lies deeper is still text.
pub(crate) enum Json<'a> {
    Null,
    Boolean(bool),
    Number(&'a str),
    String(String),
    Array(Vec<&'a str>),
    /// The members as written, repeated names too.
    Object(Vec<(String, &'a str)>),
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim_ascii();
        Ok(match text.bytes().next() {
            Some(b'{') => Self::Object(read::<Members<'_>>(text)?.0),
            Some(b'[') => {
                Self::Array(read::<Vec<&RawValue>>(text)?.into_iter().map(RawValue::get).collect())
            }
            Some(b'"') => Self::String(read(text)?),
            Some(b'n' | b't' | b'f') => read::<Option<_>>(text)?.map_or(Self::Null, Self::Boolean),
            _ => Self::Number(read::<&RawValue>(text)?.get()),
        })
    }
}

/// An object's members as written, with their values still text. More than `MOST` are an error.
pub(crate) struct Members<'a, const MOST: usize = { usize::MAX }>(pub Vec<(String, &'a str)>);

impl<'a, const MOST: usize> Deserialize<'a> for Members<'a, MOST> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a, const MOST: usize> Visitor<'a> for Members<'a, MOST> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            if self.0.len() == MOST {
                return Err(serde::de::Error::custom(format!(
                    "an object of more than {MOST} keys"
                )));
            }
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}

fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::invalid_text(format!("invalid input for type JSON: \"{}\": {error}", excerpt(text)))
    })
}

/// The JSON value that `text` starts with, and what follows it. The rest need not be valid.
pub(crate) fn split_first(text: &str) -> Option<(&str, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let first = values.next()?.ok()?;
    Some((first.get(), text.get(values.byte_offset()..)?))
}

pub(crate) fn validate(text: &str) -> Result<()> {
    read::<IgnoredAny>(text).map(drop)
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// `value` as PostgreSQL's `to_json` writes it.
pub(crate) fn encode(value: &Value) -> String {
    let member = |name: &str, value| format!("{}:{}", quote(name), encode(value));
    let object = |members: Vec<String>| format!("{{{}}}", members.join(","));
    match value {
        Value::Null => "null".into(),
        Value::Real(v) if v.is_finite() => value.to_string(),
        Value::Double(v) if v.is_finite() => value.to_string(),
        Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) | Value::Json(_) => {
            value.to_string()
        }
        Value::Timestamp(_) | Value::TimestampTz(_) => {
            quote(&value.to_string().replacen(' ', "T", 1).replace("+00", "+00:00"))
        }
        Value::List(items) => {
            format!("[{}]", items.iter().map(encode).collect::<Vec<_>>().join(","))
        }
        Value::Struct(fields) => object(fields.iter().map(|(n, v)| member(n, v)).collect()),
        Value::Map(entries) => {
            object(entries.iter().map(|(k, v)| member(&k.to_string(), v)).collect())
        }
        _ => quote(&value.to_string()),
    }
}
