//! What the end of a CSV file or a sheet may hold that is not data: a row of totals, or a note.
//!
//! Such rows are still read, since only the user can be sure. A warning names them, and `FOOTER`
//! drops them.

use std::collections::VecDeque;

use crate::files::spelling::numbers::{self, DecimalMark, Number};
use crate::files::text::cells::{Chunk, Row};
use crate::files::text::window::line_breaks;

/// A file of up to this many rows is kept whole, so that its columns can be added up.
const WHOLE_ROWS: usize = 1000;
/// How many rows from the end a label of totals is looked for, and how many a longer file keeps.
const LAST_ROWS: usize = 16;
/// No label or number is longer, so the rest of a cell is not kept.
const CELL_BYTES: usize = 64;
const LABELS: [&str; 14] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "totaal",
    "totale",
    "suma",
    "итого",
    "合計",
    "合计",
    "总计",
];

/// Rows at the end that may not be data.
pub(crate) struct Doubt {
    pub line: u64,
    pub looks_like: &'static str,
    /// How many filled lines they take.
    pub lines: u64,
}

#[derive(Default)]
pub(crate) struct LastRows {
    rows: VecDeque<Row>,
    count: usize,
}

impl LastRows {
    pub fn add(&mut self, chunk: &Chunk) {
        let len = chunk.lines.len();
        self.count += len;
        let kept = if self.count <= WHOLE_ROWS { WHOLE_ROWS } else { LAST_ROWS };
        for (row, &line) in chunk.lines.iter().enumerate().skip(len.saturating_sub(kept)) {
            let cells = chunk.columns.iter().map(|column| column[row].of(&chunk.text));
            let next_line = line + 1 + cells.clone().map(line_breaks).sum::<u64>();
            let start = |cell: &str| cell[..cell.floor_char_boundary(CELL_BYTES)].trim().to_owned();
            self.rows.push_back(Row { line, next_line, cells: cells.map(start).collect() });
        }
        self.rows.drain(..self.rows.len().saturating_sub(kept));
    }

    /// Once all rows are added, those that may not be data: from a late row of totals on, or
    /// from rows of one cell below a gap.
    pub fn doubt(&mut self) -> Option<Doubt> {
        self.rows.retain(|row| row.filled() > 0);
        let rows = &*self.rows.make_contiguous();
        let (last, above) = rows.split_last()?;
        let doubt = |rows: &[Row], looks_like| {
            let lines = rows.iter().map(|row| row.next_line - row.line).sum();
            Some(Doubt { line: rows[0].line, looks_like, lines })
        };
        let tail = rows.len().saturating_sub(LAST_ROWS);
        if let Some(at) = (tail..rows.len()).rfind(|at| is_labelled_total(&rows[*at])) {
            return doubt(&rows[at..], "a row of totals");
        }
        if self.count <= WHOLE_ROWS && is_sum(last, above) {
            return doubt(&rows[above.len()..], "a row of totals");
        }
        let lone = rows.iter().rev().take_while(|row| row.filled() == 1).count();
        let full = rows.len().checked_sub(lone + 1)?;
        let note = (full + 1..rows.len()).find(|at| rows[*at].is_apart_from(&rows[at - 1]))?;
        doubt(&rows[note..], "a footer")
    }
}

fn number(cell: &str, mark: DecimalMark) -> Option<f64> {
    Number::read(&numbers::without_currency(cell).0, mark)?.plain().parse().ok()
}

fn is_number(cell: &str) -> bool {
    number(cell, DecimalMark::Point).or(number(cell, DecimalMark::Comma)).is_some()
}

/// Whether `row` starts with a label such as `Grand total:`, and goes on to a number.
fn is_labelled_total(row: &Row) -> bool {
    let mut cells = row.cells.iter().filter(|cell| !cell.is_empty());
    cells.next().is_some_and(|cell| is_label_of_total(cell)) && cells.any(|cell| is_number(cell))
}

pub(crate) fn is_label_of_total(cell: &str) -> bool {
    cell.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| LABELS.contains(&word))
}

/// Whether each number in `row` is the sum of its column. Two rows add up to a third too often by
/// chance, so those count only if the third has no name.
fn is_sum(row: &Row, above: &[Row]) -> bool {
    let first = &row.cells[0];
    let places: Vec<_> = (0..row.cells.len()).filter(|i| is_number(&row.cells[*i])).collect();
    let adds_up = |mark, place: usize| {
        let sum: f64 = above.iter().filter_map(|row| number(&row.cells[place], mark)).sum();
        let total = number(&row.cells[place], mark);
        total.is_some_and(|total| (total - sum).abs() <= 1e-9 * total.abs())
    };
    let is_zero = |place: &usize| number(&row.cells[*place], DecimalMark::Point) == Some(0.0);
    above.len() >= if first.is_empty() { 2 } else { 3 }
        && !is_number(first)
        && !places.iter().all(is_zero)
        && [DecimalMark::Point, DecimalMark::Comma]
            .into_iter()
            .any(|mark| places.iter().all(|place| adds_up(mark, *place)))
}
