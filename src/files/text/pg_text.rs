//! PostgreSQL's `COPY` text: a line for each row, tabs between cells, `\N` for null, and
//! backslash escapes. Programs write it, so no line is skipped and nothing is detected.

use std::borrow::Cow;

use super::cells::{Cell, CellKind, Chunk, Chunks};
use super::csv::wrong_width;
use super::window::TextWindow;
use crate::error::{Error, Result};
use crate::files::Options;

pub(crate) struct PgTextChunks {
    text: TextWindow,
    delimiter: u8,
    null: String,
    width: usize,
    /// Whether the line that marks the end of the rows has been read.
    has_ended: bool,
}

impl PgTextChunks {
    pub fn new(text: TextWindow, options: &Options, width: usize) -> Self {
        let null = options.null.clone().unwrap_or_else(|| r"\N".to_owned());
        let delimiter = options.delimiter.unwrap_or(b'\t');
        Self { text: text.without_bom_handling(), delimiter, null, width, has_ended: false }
    }

    fn cut(&self, line: &str, text: &mut String, row: &mut Vec<Cell>) -> Result<()> {
        let mut escaped = false;
        let mut cells = line.split(|c: char| {
            let splits = !escaped && c == char::from(self.delimiter);
            escaped = !escaped && c == '\\';
            splits
        });
        row.clear();
        for cell in cells.by_ref().take(self.width) {
            row.push(match cell == self.null {
                true => Cell::NULL,
                false => Cell::append(text, &unescape(cell)?, CellKind::Exact),
            });
        }
        let found = row.len() + cells.count();
        if found == self.width { Ok(()) } else { Err(wrong_width(found, self.width)) }
    }
}

impl Chunks for PgTextChunks {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let mut chunk = Chunk::new(self.width);
        let mut row = Vec::new();
        while chunk.lines.is_empty() {
            if self.text.at_end && self.text.window.is_empty() {
                return Ok(None);
            }
            self.text.read_more()?;
            let (len, mut number) = (self.text.whole_lines(), self.text.line);
            for line in self.text.window[..len].lines() {
                if self.has_ended && !line.is_empty() {
                    let error = Error::invalid(r"there is text after the end marker \.");
                    return Err(self.text.error_at(number, error));
                }
                self.has_ended |= line == r"\.";
                if !self.has_ended {
                    self.cut(line, &mut chunk.text, &mut row)
                        .map_err(|e| self.text.error_at(number, e))?;
                    chunk.push(number, &row);
                }
                number += 1;
            }
            self.text.take(len, number);
        }
        Ok(Some(chunk))
    }
}

fn unescape(cell: &str) -> Result<Cow<'_, str>> {
    if !cell.contains('\\') {
        return Ok(Cow::Borrowed(cell));
    }
    let mut out = Vec::with_capacity(cell.len());
    let mut bytes = cell.bytes().peekable();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            out.push(byte);
            continue;
        }
        let escape = bytes.next().ok_or_else(|| Error::invalid("a cell ends with a backslash"))?;
        let has_hex = bytes.peek().is_some_and(u8::is_ascii_hexdigit);
        let mut two_more_digits = |first: u32, radix: u32| {
            let digit = |byte: u8| char::from(byte).to_digit(radix);
            let digits = std::iter::from_fn(|| digit(bytes.next_if(|b| digit(*b).is_some())?));
            digits.take(2).fold(first, |number, digit| number * radix + digit) as u8
        };
        out.push(match escape {
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0b,
            b'0'..=b'7' => two_more_digits(u32::from(escape - b'0'), 8),
            b'x' if has_hex => two_more_digits(0, 16),
            other => other,
        });
    }
    let text = String::from_utf8(out);
    text.map(Cow::Owned).map_err(|_| Error::invalid("an escape gives text that is not UTF-8"))
}

/// Appends `value` as one cell.
pub(crate) fn escape(value: &str, delimiter: char, out: &mut String) {
    for c in value.chars() {
        match c {
            '\n' => out.push_str(r"\n"),
            '\r' => out.push_str(r"\r"),
            '\t' => out.push_str(r"\t"),
            _ if c == '\\' || c == delimiter => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
}
