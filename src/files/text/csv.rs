//! Cutting CSV into cells.
//!
//! This is not the `csv` crate because an import needs two things that it leaves out by design:
//! whether a cell was quoted, which tells null from empty text, and an error for broken quoting.

use std::borrow::Cow;

use super::cells::{Cell, CellKind, Chunk, Chunks, MAX_CELLS};
use super::formulas;
use super::window::{TextWindow, after_line_end, line_breaks};
use crate::error::{Error, Result};
use crate::files::Options;

#[derive(Clone, Copy, Debug)]
pub(crate) struct CsvDialect {
    pub delimiter: u8,
    quote: Option<u8>,
    /// What protects a quote inside quotes. Usually it is the quote itself.
    escape: u8,
    /// Whether spaces follow each delimiter, as in `1, Ann, 5`, and are no part of the cell.
    pub padded: bool,
}

impl CsvDialect {
    pub fn new(delimiter: u8, options: &Options) -> Self {
        let quote = options.quote();
        Self { delimiter, quote, escape: options.escape.or(quote).unwrap_or(b'"'), padded: false }
    }

    pub fn with_padding(self) -> Self {
        Self { padded: true, ..self }
    }

    /// Whether a line holds more than spaces, delimiters and quotes.
    pub fn is_filled(self, line: &str) -> bool {
        let is_layout =
            |b: u8| b.is_ascii_whitespace() || b == self.delimiter || Some(b) == self.quote;
        !line.bytes().all(is_layout)
    }
}

/// Where a cell lies in the text, without its quotes.
#[derive(Clone, Copy)]
pub(crate) struct CellRange {
    start: usize,
    end: usize,
    quoted: bool,
    has_escapes: bool,
}

/// Reads rows from text that ends with a whole line, though perhaps inside quotes.
pub(crate) struct Scanner<'a> {
    text: &'a str,
    dialect: CsvDialect,
    at: usize,
    /// The line on which the next row starts.
    pub line: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, dialect: CsvDialect, line: u64) -> Self {
        Self { text, dialect, at: 0, line }
    }

    /// Fills `row`. False, and no step forward, if the text holds no further whole row.
    pub fn next_row(&mut self, row: &mut Vec<CellRange>) -> Result<bool> {
        let bytes = self.text.as_bytes();
        let delimiter = self.dialect.delimiter;
        let (mut at, mut lines) = (self.at, 1);
        row.clear();
        if at == bytes.len() {
            return Ok(false);
        }
        loop {
            if bytes.get(at).is_some_and(|byte| Some(*byte) == self.dialect.quote) {
                let Some(range) = self.quoted(at) else { return Ok(false) };
                lines += line_breaks(&self.text[range.start..range.end]);
                at = cell_end(bytes, range.end + 1, delimiter);
                if !bytes[range.end + 1..at].iter().all(u8::is_ascii_whitespace) {
                    return Err(Error::invalid(format!(
                        "cell {} goes on after its closing quote; double the quotes inside it, \
                         or give ESCAPE '\\' or QUOTE ''",
                        row.len() + 1
                    )));
                }
                row.push(range);
            } else {
                let end = cell_end(bytes, at, delimiter);
                row.push(CellRange { start: at, end, quoted: false, has_escapes: false });
                at = end;
            }
            if bytes.get(at) != Some(&delimiter) {
                self.at = after_line_end(bytes, at);
                self.line += lines;
                return Ok(true);
            }
            if row.len() == MAX_CELLS {
                return Err(Error::limit(format!("the row has more than {MAX_CELLS} cells")));
            }
            at += 1;
            while self.dialect.padded && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
        }
    }

    /// The cell whose opening quote is at `open`, if it closes.
    fn quoted(&self, open: usize) -> Option<CellRange> {
        let bytes = self.text.as_bytes();
        let (quote, escape) = (bytes[open], self.dialect.escape);
        let mut range =
            CellRange { start: open + 1, end: open + 1, quoted: true, has_escapes: false };
        loop {
            range.end += memchr::memchr2(quote, escape, &bytes[range.end..])?;
            let next = bytes.get(range.end + 1).copied();
            if bytes[range.end] == escape && (next == Some(quote) || next == Some(escape)) {
                range.has_escapes = true;
                range.end += 2;
            } else if bytes[range.end] == quote {
                return Some(range);
            } else {
                range.end += 1;
            }
        }
    }

    pub fn content(&self, range: CellRange) -> Cow<'a, str> {
        let raw = &self.text[range.start..range.end];
        if !range.has_escapes {
            return Cow::Borrowed(raw);
        }
        let (escape, quote) = (char::from(self.dialect.escape), self.dialect.quote.map(char::from));
        let mut content = String::with_capacity(raw.len());
        let mut chars = raw.chars().peekable();
        while let Some(c) = chars.next() {
            let escaped = chars.next_if(|n| c == escape && (*n == escape || Some(*n) == quote));
            content.push(escaped.unwrap_or(c));
        }
        Cow::Owned(content)
    }

    /// Whether a space follows the delimiter before this cell. `None` if it is empty or quoted.
    pub fn is_padded(&self, range: CellRange) -> Option<bool> {
        let around = self.text.as_bytes().get(range.start.checked_sub(1)?..=range.start)?;
        (!range.quoted && range.start < range.end).then(|| around.contains(&b' '))
    }

    pub fn is_filled(&self, range: CellRange) -> bool {
        let raw = &self.text[range.start..range.end];
        !if range.quoted { raw } else { raw.trim_start() }.is_empty()
    }
}

/// The first delimiter or line end from `at` on, or the end. Looks at eight bytes at a time, which
/// for cells of usual length beats both a byte loop and setting up a vector search.
fn cell_end(bytes: &[u8], mut at: usize, delimiter: u8) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        let matches = |byte: u8| {
            let difference = word ^ (ONES * u64::from(byte));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        let found = matches(delimiter) | matches(b'\n') | matches(b'\r');
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    let ends = |byte: &u8| [delimiter, b'\n', b'\r'].contains(byte);
    bytes[at..].iter().position(ends).map_or(bytes.len(), |found| at + found)
}

/// The data rows of a CSV file.
pub(crate) struct CsvChunks {
    pub text: TextWindow,
    pub dialect: CsvDialect,
    pub null: Option<String>,
    /// For each cell of a row, whether it is read as text.
    pub is_text: Vec<bool>,
    /// The line at which the footer starts.
    pub end_line: u64,
    pub unescapes_formulas: bool,
}

impl CsvChunks {
    /// Whether a row says nothing. `""` is a value in a text column, but a row that has it in
    /// other columns too comes from a program that quotes everything. In a file of one column, an
    /// empty line is a null.
    fn is_blank(&self, scanner: &Scanner, row: &[CellRange]) -> bool {
        if (row.len(), self.is_text.len()) == (1, 1)
            || row.iter().any(|range| scanner.is_filled(*range))
        {
            return false;
        }
        let mut quoted = row.iter().zip(&self.is_text).filter(|(range, _)| range.quoted).peekable();
        quoted.peek().is_none() || quoted.any(|(_, is_text)| !is_text)
    }

    fn scan_window(&mut self) -> Result<Chunk> {
        let width = self.is_text.len();
        let window = &self.text.window[..self.text.whole_lines()];
        let mut scanner = Scanner::new(window, self.dialect, self.text.line);
        let mut chunk = Chunk::new(width);
        let mut unescaped = Vec::new();
        let mut row = Vec::with_capacity(width);
        if window.is_empty() {
            // A line that has no end yet may have too many cells already.
            let start =
                Scanner::new(&self.text.window, self.dialect, self.text.line).next_row(&mut row);
            start.map_err(|error| self.text.error_at(self.text.line, error))?;
        }
        while scanner.line < self.end_line && !chunk.is_full() {
            let line = scanner.line;
            if !scanner.next_row(&mut row).map_err(|error| self.text.error_at(line, error))? {
                break;
            }
            if self.is_blank(&scanner, &row) {
                continue;
            }
            if row.len() != width {
                let mut error = wrong_width(row.len(), width);
                if row.len() < width {
                    error =
                        error.advice("to drop the lines of a footer, give FOOTER and their number");
                }
                return Err(self.text.error_at(line, error));
            }
            for (place, (range, column)) in row.iter().zip(&mut chunk.columns).enumerate() {
                let is_null = !range.quoted
                    && (range.start == range.end
                        || self
                            .null
                            .as_ref()
                            .is_some_and(|n| *n == window[range.start..range.end]));
                if range.has_escapes {
                    unescaped.push((place, column.len(), scanner.content(*range).into_owned()));
                }
                column.push(match is_null {
                    true => Cell::NULL,
                    false => Cell::new(range.start, range.end, CellKind::Free),
                });
            }
            chunk.lines.push(line);
        }
        let has_stopped = chunk.is_full() || scanner.line >= self.end_line;
        if self.text.at_end && scanner.at < window.len() && !has_stopped {
            let problem = Error::invalid("a quote is never closed; is the file cut short?");
            return Err(self.text.error_at(scanner.line, problem));
        }
        chunk.text = self.text.take(scanner.at, scanner.line);
        self.text.has_rows_left = has_stopped;
        for (place, row, content) in unescaped {
            chunk.columns[place][row] = Cell::append(&mut chunk.text, &content, CellKind::Free);
        }
        if self.unescapes_formulas && memchr::memchr(b'\'', chunk.text.as_bytes()).is_some() {
            let cells = chunk.columns.iter_mut().flatten();
            for cell in cells.filter(|cell| formulas::is_escaped(cell.of(&chunk.text))) {
                cell.drop_first_byte();
                chunk.unescaped += 1;
            }
        }
        Ok(chunk)
    }
}

impl Chunks for CsvChunks {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        while self.text.line < self.end_line && !(self.text.at_end && self.text.window.is_empty()) {
            self.text.read_more()?;
            let chunk = self.scan_window()?;
            if !chunk.lines.is_empty() {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }
}

pub(crate) fn wrong_width(found: usize, expected: usize) -> Error {
    let hint = match found < expected {
        true => "the row may be cut short",
        false => "quote cells that hold the delimiter, or give DELIMITER or SKIP",
    };
    let plural = if expected == 1 { "" } else { "s" };
    Error::invalid(format!("expected {expected} cell{plural}, found {found}; {hint}"))
}
