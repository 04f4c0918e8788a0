//! JSON rows: an array of objects, or objects one after another as in JSON Lines.
//!
//! Values stay as they were written until their column's type is known, so a long number keeps
//! every digit.

use std::collections::HashMap;

use super::cells::{Cell, CellKind, Chunk, Chunks, shown};
use super::window::{TextWindow, line_breaks};
use crate::catalog::MAX_COLUMNS;
use crate::error::{Error, Result};
use crate::files::columns::{column_named, unknown_column};
use crate::value::text::json::{Json, Members};
use crate::value::{Field, same_name};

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
    text: TextWindow,
    state: State,
}

impl Objects {
    /// Reads on, and visits each whole object with its line. False once the file has ended.
    fn visit_more(&mut self, mut visit: impl FnMut(u64, Members) -> Result<()>) -> Result<bool> {
        self.text.read_more()?;
        let text = &self.text;
        // The window is cut after a brace, so that an unfinished object fails only as "ended early".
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
pub(crate) fn keys(text: TextWindow, table: Option<&[Field]>) -> Result<Vec<String>> {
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

pub(crate) struct JsonChunks {
    objects: Objects,
    keys: Keys,
}

impl JsonChunks {
    pub fn new(text: TextWindow, names: Vec<String>) -> Self {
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
                        return Err(Error::unknown_column(what, &key, known));
                    };
                    if std::mem::replace(&mut seen[place], true) {
                        return Err(Error::invalid(format!("key \"{key}\" appears twice")));
                    }
                    row[place] = cell(raw, &mut chunk.text)?;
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
        [b'[' | b'{', ..] => Cell::append(text, raw, CellKind::Nested),
        [b'"', ..] if let Json::String(string) = Json::parse(raw)? => {
            Cell::append(text, &string, CellKind::String)
        }
        _ => Cell::append(text, raw, CellKind::Exact),
    })
}
