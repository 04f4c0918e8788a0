//! JSON rows: an array of objects, or objects one after another as in JSON Lines.
//!
//! Values stay as they were written until their column's type is known, so a long number keeps
//! every digit.

use std::collections::HashMap;
use std::fmt::{self, Write};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cells::{Cell, Chunk, Chunks, Kind, shown};
use super::text::{Text, line_breaks};
use super::{MAX_COLUMNS, column_named, unknown_column};
use crate::error::{Error, Result};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value, same_name, text};

/// An object's members in order, repeated keys included.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// What may come next between objects.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Start,
    Sequence,
    ArrayOpened,
    AfterElement,
    AfterComma,
    ArrayClosed,
}

struct Objects {
    text: Text,
    state: State,
}

impl Objects {
    /// Reads on, and visits each whole object with its line. False once the file has ended.
    fn visit_more(&mut self, mut visit: impl FnMut(u64, Object) -> Result<()>) -> Result<bool> {
        self.text.read_more()?;
        let text = &self.text;
        // Cut after a brace, an unfinished object always fails as "ended early", never otherwise.
        let whole = text.window.rfind('}').map_or(0, |last| last + 1);
        let window = if text.at_end { &text.window } else { &text.window[..whole] };
        let (mut at, mut line) = (0, text.line);
        loop {
            let rest = window[at..].trim_ascii_start();
            line += line_breaks(&window[at..window.len() - rest.len()]);
            at = window.len() - rest.len();
            let Some(next) = rest.chars().next() else { break };
            let (state, len) = match (self.state, next) {
                (State::Start, '[') => (State::ArrayOpened, 1),
                (State::AfterElement, ',') => (State::AfterComma, 1),
                (State::ArrayOpened | State::AfterElement, ']') => (State::ArrayClosed, 1),
                (State::Start | State::Sequence | State::ArrayOpened | State::AfterComma, '{') => {
                    let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
                    match stream.next() {
                        Some(Ok(object)) => visit(line, object).map_err(|e| text.place(line, e))?,
                        Some(Err(error)) if text.at_end || !error.is_eof() => {
                            let line = line + (error.line() as u64).saturating_sub(1);
                            let at = rest.lines().nth(error.line().saturating_sub(1));
                            let near = at.and_then(|at| at.get(error.column().saturating_sub(1)..));
                            return Err(text.place(line, malformed(&error, near)));
                        }
                        _ => break,
                    }
                    let alone = matches!(self.state, State::Start | State::Sequence);
                    let state = if alone { State::Sequence } else { State::AfterElement };
                    (state, stream.byte_offset())
                }
                _ => return Err(text.place(line, self.unexpected(rest))),
            };
            line += line_breaks(&rest[..len]);
            at += len;
            self.state = state;
        }
        let finished = matches!(self.state, State::Start | State::Sequence | State::ArrayClosed);
        if text.at_end && !finished {
            let problem = Error::invalid("the array is never closed; is the file cut short?");
            return Err(text.place(line, problem));
        }
        self.text.take(at, line);
        Ok(!self.text.at_end)
    }

    fn unexpected(&self, rest: &str) -> Error {
        let expected = match self.state {
            State::AfterElement => "a comma or the array's end",
            State::ArrayClosed => "nothing after the array",
            _ => "a JSON object for each row",
        };
        let found = shown(rest.lines().next().unwrap_or_default());
        Error::invalid(format!("expected {expected}, found {found}"))
    }
}

/// The parser's complaint without its position, which counts from the object and not the file.
fn malformed(error: &serde_json::Error, near: Option<&str>) -> Error {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    let near = near.filter(|_| !error.is_eof()).map(|near| format!(" at {}", shown(near)));
    Error::invalid(format!("malformed JSON: {problem}{}", near.unwrap_or_default()))
}

/// The keys that the file uses. For a table, reading stops once all its columns have been seen.
pub(super) fn keys(text: Text, table: Option<&[Field]>) -> Result<Vec<String>> {
    let mut objects = Objects { text, state: State::Start };
    let mut keys = Keys::default();
    loop {
        let more = objects.visit_more(|_, object| {
            object.0.iter().try_for_each(|(key, _)| keys.add(key, table))
        })?;
        if !more || table.is_some_and(|table| table.len() == keys.names.len()) {
            return Ok(keys.names);
        }
    }
}

/// Keys match as names do, so several spellings may lead to one place.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Keys {
    fn place(&mut self, key: &str) -> Option<usize> {
        if let Some(place) = self.places.get(key) {
            return Some(*place);
        }
        let place = self.names.iter().position(|name| same_name(name.trim(), key.trim()))?;
        self.places.insert(key.to_owned(), place);
        Some(place)
    }

    fn add(&mut self, key: &str, table: Option<&[Field]>) -> Result<()> {
        if self.place(key).is_some() {
            return Ok(());
        }
        if let Some(table) = table.filter(|table| column_named(key, table).is_none()) {
            return Err(unknown_column(key, table));
        }
        if self.names.len() == MAX_COLUMNS {
            return Err(Error::limit(format!("more keys than the limit of {MAX_COLUMNS} columns")));
        }
        self.names.push(key.trim().to_owned());
        Ok(())
    }
}

pub(super) struct JsonChunks {
    objects: Objects,
    keys: Keys,
}

impl JsonChunks {
    pub fn new(text: Text, names: Vec<String>) -> Self {
        let keys = Keys { names, places: HashMap::new() };
        Self { objects: Objects { text, state: State::Start }, keys }
    }
}

impl Chunks for JsonChunks {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let width = self.keys.names.len();
        let mut chunk = Chunk::new(width);
        let (mut row, mut seen) = (vec![Cell::NULL; width], vec![false; width]);
        loop {
            let more = self.objects.visit_more(|line, object| {
                row.fill(Cell::NULL);
                seen.fill(false);
                for (key, raw) in object.0 {
                    let Some(place) = self.keys.place(&key) else {
                        let known = self.keys.names.iter().map(String::as_str);
                        let what = format!("the table has no column \"{key}\"");
                        return Err(Error::unknown_name(what, &key, known));
                    };
                    if std::mem::replace(&mut seen[place], true) {
                        return Err(Error::invalid(format!("key \"{key}\" appears twice")));
                    }
                    row[place] = cell(raw.get(), &mut chunk.text)?;
                }
                chunk.push(line, &row);
                Ok(())
            })?;
            if !chunk.lines.is_empty() {
                return Ok(Some(chunk));
            }
            if !more {
                return Ok(None);
            }
        }
    }
}

fn cell(raw: &str, text: &mut String) -> Result<Cell> {
    Ok(match raw.as_bytes() {
        b"null" => Cell::NULL,
        [b'"', ..] => Cell::append(text, &from_json::<String>(raw)?, Kind::String),
        [b'[' | b'{', ..] => Cell::append(text, raw, Kind::Nested),
        _ => Cell::append(text, raw, Kind::Exact),
    })
}

fn from_json<'a, T: Deserialize<'a>>(raw: &'a str) -> Result<T> {
    serde_json::from_str(raw).map_err(|error| malformed(&error, None))
}

/// Reads one JSON value as `ty`.
pub(super) fn to_value(raw: &str, ty: &Type) -> Result<Value> {
    let elements = |ty: &Type| {
        let elements = from_json::<Vec<&RawValue>>(raw)?.into_iter();
        elements.map(|raw| to_value(raw.get(), ty)).collect::<Result<_>>().map(Value::List)
    };
    let value = match (raw.as_bytes(), ty) {
        (b"null", _) => Value::Null,
        (_, Type::Json | Type::Jsonb) => text::parse(raw, ty)?,
        ([b'"', ..], _) => Value::Text(from_json(raw)?),
        ([b'[', ..], Type::List(element)) => elements(&element.ty)?,
        ([b'[', ..], Type::Vector(_)) => elements(&Type::Real)?,
        ([b'{', ..], Type::Map(entry)) => {
            let entries = from_json::<Object>(raw)?.0.into_iter().map(|(key, raw)| {
                Ok((text::parse(&key, &entry[0].ty)?, to_value(raw.get(), &entry[1].ty)?))
            });
            Value::Map(entries.collect::<Result<_>>()?)
        }
        ([b'{', ..], Type::Struct(fields)) => {
            let mut values: Vec<_> = fields.iter().map(|f| (f.name.clone(), Value::Null)).collect();
            for (key, raw) in from_json::<Object>(raw)?.0 {
                let index = column_named(&key, fields)
                    .ok_or_else(|| Error::invalid(format!("{ty} has no field \"{key}\"")))?;
                values[index].1 = to_value(raw.get(), &fields[index].ty)?;
            }
            Value::Struct(values)
        }
        _ => Value::Text(raw.to_owned()),
    };
    cast_value(value, ty, Cast::Assignment)
}

impl Value {
    /// The value as JSON, on one line. What JSON has no type for, such as a date, is a
    /// string of its usual text.
    pub fn to_json(&self) -> String {
        let mut json = String::new();
        // Writing to a string cannot fail.
        let _ = write(self, &mut json);
        json
    }
}

fn write(value: &Value, out: &mut String) -> fmt::Result {
    match value {
        Value::Null => out.write_str("null"),
        Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) => write!(out, "{value}"),
        Value::Real(number) if number.is_finite() => write!(out, "{value}"),
        Value::Double(number) if number.is_finite() => write!(out, "{value}"),
        // In valid JSON a raw line end can only be space between tokens.
        Value::Json(json) => out.write_str(&json.replace(['\n', '\r'], " ")),
        Value::List(elements) => {
            out.push('[');
            for (index, element) in elements.iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write(element, out)?;
            }
            out.write_char(']')
        }
        Value::Struct(fields) => write_object(fields.iter().map(|(k, v)| (k, v)), out),
        Value::Map(entries) => write_object(entries.iter().map(|(k, v)| (k.to_string(), v)), out),
        other => out.write_str(&text::json::quote(&other.to_string())),
    }
}

pub(super) fn write_object<'a>(
    members: impl Iterator<Item = (impl AsRef<str>, &'a Value)>,
    out: &mut String,
) -> fmt::Result {
    out.push('{');
    for (index, (key, value)) in members.enumerate() {
        write!(out, "{}{}:", if index > 0 { "," } else { "" }, text::json::quote(key.as_ref()))?;
        write(value, out)?;
    }
    out.write_char('}')
}
