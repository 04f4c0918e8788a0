//! JSON rows: an array of objects, or objects one after another as in JSON Lines.
//!
//! Values stay as they were written until their column's type is known, so a long number keeps
//! every digit.

use std::collections::HashMap;

use super::cells::{Cell, CellKind, Chunk, Chunks, MAX_CELLS, shown};
use super::window::{TextWindow, line_breaks};
use crate::catalog::MAX_COLUMNS;
use crate::error::{Error, Result};
use crate::files::Options;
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
    /// Reads on, and visits each whole object with its line, for as long as `visit` gives true.
    /// False once the file has ended.
    fn visit_more(
        &mut self,
        mut visit: impl FnMut(u64, Members<'_, MAX_CELLS>) -> Result<bool>,
    ) -> Result<bool> {
        self.text.read_more()?;
        let text = &self.text;
        // The window is cut after a brace, so that an unfinished object fails only as "ended early".
        let whole = text.window.rfind('}').map_or(0, |last| last + 1);
        let window = if text.at_end { &text.window } else { &text.window[..whole] };
        let (mut at, mut line, mut wants_more) = (0, text.line, true);
        while wants_more {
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
                        Some(Ok(object)) => {
                            wants_more = visit(line, object).map_err(|e| text.error_at(line, e))?
                        }
                        Some(Err(error)) if text.at_end || !error.is_eof() => {
                            let line = line + (error.line() as u64).saturating_sub(1);
                            let at = rest.lines().nth(error.line().saturating_sub(1));
                            let near = at.and_then(|at| at.get(error.column().saturating_sub(1)..));
                            return Err(text.error_at(line, malformed(&error, near)));
                        }
                        _ => break,
                    }
                    let alone = matches!(self.state, State::Start | State::Sequence);
                    let state = if alone { State::Sequence } else { State::AfterElement };
                    (state, stream.byte_offset())
                }
                _ => return Err(text.error_at(line, self.unexpected(rest))),
            };
            line += line_breaks(&rest[..len]);
            at += len;
            self.state = state;
        }
        let finished = matches!(self.state, State::Start | State::Sequence | State::ArrayClosed);
        if text.at_end && wants_more && !finished {
            let problem = Error::invalid("the array is never closed; is the file cut short?");
            return Err(text.error_at(line, problem));
        }
        self.text.take(at, line);
        self.text.has_rows_left = !wants_more;
        Ok(!self.text.at_end || !wants_more)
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
pub(crate) fn keys(
    text: TextWindow,
    options: &Options,
    table: Option<&[Field]>,
) -> Result<Vec<String>> {
    let mut objects = Objects { text, state: State::Start };
    let (mut keys, mut first_line) = (Keys::default(), None);
    loop {
        let more = objects.visit_more(|line, object| {
            first_line.get_or_insert(line);
            let mut own = Vec::with_capacity(object.0.len());
            for (key, _) in &object.0 {
                match table.filter(|table| !keys.knows(key) && column_named(key, table).is_none()) {
                    Some(_) if options.ignore_extra_columns => {}
                    Some(table) => return Err(unknown_column(key, table)),
                    None => own.push(&**key),
                }
            }
            keys.add(&own).map(|()| true)
        })?;
        if let Some(line) =
            first_line.filter(|_| !more && keys.names.is_empty() && options.ignore_extra_columns)
        {
            return Err(objects
                .text
                .error_at(line, Error::invalid("no key names a column of the table")));
        }
        if !more || table.is_some_and(|table| table.len() <= keys.names.len()) {
            return Ok(keys.names);
        }
    }
}

/// Keys match as names do, so several spellings may lead to one place. Two spellings that meet in
/// one object, as `t` and `T` may, are different columns.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Keys {
    fn new(names: Vec<String>) -> Self {
        Self { places: names.iter().cloned().zip(0..).collect(), names }
    }

    fn knows(&self, key: &str) -> bool {
        self.places.contains_key(key)
    }

    fn place(&mut self, key: &str) -> Option<usize> {
        if let Some(place) = self.places.get(key) {
            return Some(*place);
        }
        let place = self.names.iter().position(|name| same_name(name.trim(), key.trim()))?;
        self.places.insert(key.to_owned(), place);
        Some(place)
    }

    /// Adds the keys of one object.
    fn add(&mut self, object: &[&str]) -> Result<()> {
        for key in object {
            let is_rival = |other: &&str| other != key && same_name(other.trim(), key.trim());
            let has_place = self
                .place(key)
                .is_some_and(|place| self.names[place] == *key || !object.iter().any(is_rival));
            if has_place {
                continue;
            }
            if self.names.len() == MAX_COLUMNS {
                let problem = format!("more keys than the limit of {MAX_COLUMNS} columns");
                return Err(Error::limit(problem));
            }
            self.places.insert((*key).to_owned(), self.names.len());
            self.names.push((*key).to_owned());
        }
        Ok(())
    }
}

pub(crate) struct JsonChunks {
    objects: Objects,
    keys: Keys,
    ignores_other_keys: bool,
}

impl JsonChunks {
    pub fn new(text: TextWindow, names: Vec<String>, options: &Options) -> Self {
        let (objects, keys) = (Objects { text, state: State::Start }, Keys::new(names));
        Self { objects, keys, ignores_other_keys: options.ignore_extra_columns }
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
                        if self.ignores_other_keys {
                            continue;
                        }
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
                Ok(!chunk.is_full())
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
