//! The cells that made a column text, where its user would expect numbers or dates.
//!
//! One `NA` among a million numbers makes them all text, and `max` then gives `9` and not `10`.
//! The type is right, since it loses nothing, but the user has to be told.

use super::profile::{is_code, is_value};
use crate::files::Options;
use crate::files::spelling::numbers;
use crate::files::text::cells::{CellKind, shown};

/// With this many more words than values, the rest of a chunk's cells are taken for words too.
const PLAINLY_WORDS: usize = 64;
const NULL_MARKERS: [&str; 12] =
    ["na", "n/a", "n.a.", "null", "none", "nil", "missing", r"\n", "-", "--", "?", "."];

/// What sorts of cell a column has. The counts of chunks must be added in the file's order.
#[derive(Clone, Default)]
pub(crate) struct Strays {
    /// Numbers, dates, times and booleans.
    values: usize,
    /// Values with a currency sign, or that a workbook stores as text.
    disguised: usize,
    /// Words that stand for no value, such as `NA` and `#DIV/0!`.
    markers: usize,
    words: usize,
    /// Whether a cell such as `007` shows that the column's numbers are codes.
    has_code: bool,
    /// The first cell that is not a value, with its line.
    first: Option<(u64, String)>,
}

impl Strays {
    /// For cells that are known to be values or blank.
    pub fn none<'a>(cells: impl Iterator<Item = (&'a str, CellKind)>) -> Self {
        Self { values: cells.filter(|(cell, _)| !cell.is_empty()).count(), ..Self::default() }
    }

    pub fn among<'a>(
        cells: impl Iterator<Item = (&'a str, CellKind)>,
        lines: &[u64],
        options: &Options,
    ) -> Self {
        let mut strays = Self::default();
        for (row, (cell, kind)) in cells.enumerate() {
            if strays.words > strays.values + PLAINLY_WORDS {
                strays.words += lines.len() - row;
                break;
            }
            let trimmed = cell.trim();
            if trimmed.is_empty() {
                continue;
            }
            // A program that writes a number as a JSON string means it as text.
            let is_spelled = kind != CellKind::String || trimmed.parse::<f64>().is_err();
            let count = match is_spelled && is_value(trimmed, options) {
                true if is_code(trimmed) => {
                    strays.has_code = true;
                    continue;
                }
                true if kind != CellKind::Text => {
                    strays.values += 1;
                    continue;
                }
                true => &mut strays.disguised,
                false if is_amount(trimmed, options) => &mut strays.disguised,
                false if is_marker(trimmed) => &mut strays.markers,
                false => &mut strays.words,
            };
            *count += 1;
            strays.first.get_or_insert_with(|| (lines[row], cell.chars().take(100).collect()));
        }
        strays
    }

    pub fn add(&mut self, later: Self) {
        self.values += later.values;
        self.disguised += later.disguised;
        self.markers += later.markers;
        self.words += later.words;
        self.has_code |= later.has_code;
        self.first = self.first.take().or(later.first);
    }

    /// The line of the first stray cell and what to say of it, if values outnumber the words.
    pub fn doubt(&self) -> Option<(u64, String)> {
        let is_expected = !self.has_code && self.values + self.disguised > self.words;
        let (line, cell) = self.first.as_ref().filter(|_| is_expected)?;
        let advice = if is_marker(cell.trim()) {
            format!("if it stands for no value, give NULL '{cell}'")
        } else if self.words == 0 {
            "to read it as a number or a date, COPY it into a column of that type".to_owned()
        } else {
            "most of its other cells are numbers or dates".to_owned()
        };
        Some((*line, format!("the text {} makes the whole column TEXT; {advice}", shown(cell))))
    }
}

fn is_amount(cell: &str, options: &Options) -> bool {
    let (number, sign) = numbers::without_currency(cell);
    sign.is_some() && is_value(&number, options)
}

fn is_marker(cell: &str) -> bool {
    let is_error = cell.starts_with('#') && (cell.ends_with(['!', '?']) || cell == "#N/A");
    is_error || NULL_MARKERS.iter().any(|marker| cell.eq_ignore_ascii_case(marker))
}
