//! Rows of a text file, cut into cells that have no types yet.

use crate::error::Result;

/// How a cell was written, which limits how it may be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellKind {
    Null,
    /// A CSV cell: anything, in any country's spelling.
    Free,
    /// Spelled by a program, in one way only: a JSON number or boolean, or PostgreSQL's text.
    Exact,
    /// The contents of a JSON string.
    String,
    /// A JSON array or object.
    Nested,
}

/// A range of a chunk's text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    start: u32,
    end: u32,
    pub kind: CellKind,
}

impl Cell {
    pub const NULL: Self = Self { start: 0, end: 0, kind: CellKind::Null };

    pub fn new(start: usize, end: usize, kind: CellKind) -> Self {
        Self { start: start as u32, end: end as u32, kind }
    }

    /// Appends `content` to `text`, and returns its cell.
    pub fn append(text: &mut String, content: &str, kind: CellKind) -> Self {
        text.push_str(content);
        Self::new(text.len() - content.len(), text.len(), kind)
    }

    pub fn of(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }
}

/// Some thousands of rows, by column.
pub(crate) struct Chunk {
    pub text: String,
    pub columns: Vec<Vec<Cell>>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
}

impl Chunk {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), columns: vec![Vec::new(); width], lines: Vec::new() }
    }

    pub fn push(&mut self, line: u64, row: &[Cell]) {
        self.lines.push(line);
        for (column, cell) in self.columns.iter_mut().zip(row) {
            column.push(*cell);
        }
    }

    pub fn cells(&self, column: usize) -> impl ExactSizeIterator<Item = (&str, CellKind)> {
        self.columns[column].iter().map(|cell| (cell.of(&self.text), cell.kind))
    }
}

/// One pass over a file. No chunk is empty.
pub(crate) trait Chunks: Send {
    fn next_chunk(&mut self) -> Result<Option<Chunk>>;
}

/// A value as an error shows it: in quotes, and not at any length.
pub(crate) fn shown(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((cut, _)) => format!("\"{}…\"", &value[..cut]),
        None => format!("\"{value}\""),
    }
}
