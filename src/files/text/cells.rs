//! Rows of a text file or a sheet, cut into cells that have no types yet.

use crate::error::Result;

/// As many as a spreadsheet has. A row with more is refused before its end is looked for.
pub(super) const MAX_CELLS: usize = 1 << 14;
/// Short rows of a wide table take far more room as cells than as text, so their number is bounded.
const CHUNK_CELLS: usize = 1 << 20;

/// How a cell was written, which limits how it may be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellKind {
    Null,
    /// A CSV cell: anything, in any country's spelling.
    Free,
    /// Spelled by a program, in one way only: a JSON number or boolean, PostgreSQL's text, or a
    /// sheet's number or date.
    Exact,
    /// A sheet's number that only a `DOUBLE` is meant to hold.
    Float,
    /// A sheet's text, which stays text unless its column has another type.
    Text,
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

    pub fn drop_first_byte(&mut self) {
        self.start += 1;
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
    /// How many cells lost the `'` before a formula.
    pub unescaped: u64,
}

impl Chunk {
    pub fn new(width: usize) -> Self {
        let columns = vec![Vec::new(); width];
        Self { text: String::new(), columns, lines: Vec::new(), unescaped: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.lines.len() * self.columns.len() >= CHUNK_CELLS
    }

    pub fn push(&mut self, line: u64, row: &[Cell]) {
        self.lines.push(line);
        for (column, cell) in self.columns.iter_mut().zip(row) {
            column.push(*cell);
        }
    }

    /// The line of the first row whose cells are `names`.
    pub fn line_of(&self, names: &[String]) -> Option<u64> {
        let is_same = |row: &usize| {
            let mut cells = self.columns.iter().zip(names);
            cells.all(|(column, name)| column[*row].of(&self.text) == name)
        };
        (0..self.lines.len()).find(is_same).map(|row| self.lines[row])
    }

    pub fn cells(&self, column: usize) -> impl ExactSizeIterator<Item = (&str, CellKind)> {
        self.columns[column].iter().map(|cell| (cell.of(&self.text), cell.kind))
    }
}

/// One pass over a file. No chunk is empty.
pub(crate) trait Chunks: Send {
    fn next_chunk(&mut self) -> Result<Option<Chunk>>;
}

/// A row from the top or the end of a file, whose cells are trimmed.
pub(crate) struct Row {
    pub line: u64,
    pub next_line: u64,
    pub cells: Vec<String>,
}

impl Row {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether there is a gap between this row and the filled one `above` it.
    pub fn is_apart_from(&self, above: &Self) -> bool {
        above.next_line < self.line
    }

    /// Whether the two have equally many cells, but for a delimiter at the end of one.
    pub fn lines_up(&self, other: &Self) -> bool {
        let shared = self.cells.len().min(other.cells.len());
        let surplus = [&self.cells[shared..], &other.cells[shared..]].concat();
        surplus.is_empty() || (shared > 1 && surplus == [""])
    }
}

/// How messages name a place in a file.
#[derive(Clone)]
pub(crate) struct Locator {
    pub name: String,
    /// What its lines are called.
    unit: &'static str,
}

impl Locator {
    pub fn of_text(file: &str) -> Self {
        Self { name: file.to_owned(), unit: "line" }
    }

    pub fn of_sheet(file: &str, sheet: &str) -> Self {
        Self { name: format!("{file}, sheet \"{sheet}\""), unit: "row" }
    }

    pub fn at(&self, line: u64) -> String {
        format!("{}, {} {line}", self.name, self.unit)
    }

    /// Some lines, without the file's name.
    pub fn range(&self, first: u64, last: u64) -> String {
        let unit = self.unit;
        if first == last { format!("{unit} {first}") } else { format!("{unit}s {first} to {last}") }
    }
}

/// A value as an error shows it: in quotes, and cut short if it is long.
pub(crate) fn shown(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((cut, _)) => format!("\"{}…\"", &value[..cut]),
        None => format!("\"{value}\""),
    }
}
