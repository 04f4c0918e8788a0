//! SQLite's JSON paths, such as `$.items[#-1]."unit price"`, and the values that they lead to.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::numbers;
use crate::error::{Error, Result};
use crate::functions::overload::row;
use crate::functions::scalar::Function;
use crate::value::{Type, Value, text};

pub(super) fn functions() -> Vec<Function> {
    let at = row!([Text(json), Text(path)], Type::Text, {
        Ok(follow(json, path)?.map_or(Value::Null, |found| Value::Text(minified(found))))
    });
    let kind = row!([Text(json)], Type::Text, Ok(Value::Text(kind(json).into())));
    let length =
        row!([Text(json)], Type::BigInt, { Ok(Value::Integer(elements(json).len() as i64)) });
    vec![
        Function::new("sqlite_json", [at]),
        Function::new("sqlite_json_value", [row!([Text(json)], Type::Text, value(json))]),
        Function::new("sqlite_json_type", [kind]),
        Function::new("sqlite_json_length", [length]),
    ]
}

fn malformed(json: &str) -> Error {
    Error::invalid_text(format!("malformed JSON: {}", text::excerpt(json)))
}

/// Empty if `json` is not an array.
fn elements(json: &str) -> Vec<&RawValue> {
    serde_json::from_str(json).unwrap_or_default()
}

fn follow<'a>(json: &'a str, path: &str) -> Result<Option<&'a str>> {
    let bad_path = || Error::invalid(format!("bad JSON path: '{path}'"));
    let mut at: &RawValue = serde_json::from_str(json).map_err(|_| malformed(json))?;
    let mut rest = path.strip_prefix('$').ok_or_else(bad_path)?;
    while !rest.is_empty() {
        let (step, next);
        if let Some(member) = rest.strip_prefix('.') {
            (step, rest) = match member.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(bad_path)?,
                None => member.split_at(member.find(['.', '[']).unwrap_or(member.len())),
            };
            let members: HashMap<String, &RawValue> =
                serde_json::from_str(at.get()).unwrap_or_default();
            next = members.get(step).copied();
        } else {
            let index = rest.strip_prefix('[').and_then(|index| index.split_once(']'));
            (step, rest) = index.ok_or_else(bad_path)?;
            let items = elements(at.get());
            let number = |digits: &str| digits.parse::<usize>().map_err(|_| bad_path());
            let position = match step.strip_prefix("#-") {
                Some(from_end) => items.len().checked_sub(number(from_end)?),
                None if step == "#" => None,
                None => Some(number(step)?),
            };
            next = position.and_then(|position| items.get(position).copied());
        }
        let Some(next) = next else { return Ok(None) };
        at = next;
    }
    Ok(Some(at.get()))
}

fn minified(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |c: &char| {
        in_string ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

fn kind(json: &str) -> &'static str {
    match json.bytes().next() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "text",
        Some(b't') => "true",
        Some(b'f') => "false",
        Some(b'n') => "null",
        _ if json.contains(['.', 'e', 'E']) => "real",
        _ => "integer",
    }
}

/// The text of what `json_extract` gives for `json`. A float keeps all of its digits.
fn value(json: &str) -> Result<Value> {
    Ok(Value::Text(match kind(json) {
        "null" => return Ok(Value::Null),
        "true" => "1".into(),
        "false" => "0".into(),
        "text" => serde_json::from_str(json).map_err(|_| malformed(json))?,
        "real" => {
            let float = json.parse().map_err(|_| malformed(json))?;
            let usual = numbers::text(float);
            if usual.parse() == Ok(float) { usual } else { json.into() }
        }
        _ => json.into(),
    }))
}
