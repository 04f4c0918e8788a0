//! What the top of a CSV file says: its delimiter, its header, and where the data starts.
//!
//! The first rows are cut with each usual delimiter in turn. The best reading names most of the
//! table's columns, has rows of one width, and needs the fewest titles above it.

use super::profile::looks_typed;
use crate::catalog::MAX_COLUMNS;
use crate::error::{Error, Result};
use crate::files::columns::column_named;
use crate::files::text::csv::{CsvDialect, Scanner};
use crate::files::text::window::TextWindow;
use crate::files::{Format, Options};
use crate::value::Field;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const SAMPLE_ROWS: usize = 200;

#[derive(Clone)]
pub(crate) struct Layout {
    pub dialect: CsvDialect,
    /// The header's cells, trimmed.
    pub header: Option<Vec<String>>,
    /// Cells in every row. Zero if the file has no rows.
    pub width: usize,
    /// The line of the header, or else of the first row.
    pub first_line: u64,
    pub data_line: u64,
}

struct Row {
    line: u64,
    next_line: u64,
    cells: Vec<String>,
    /// Whether all its delimiters have a space after them. `None` if no cell tells.
    padded: Option<bool>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The top of the file as one delimiter cuts it.
struct Reading {
    dialect: CsvDialect,
    /// From the header or first data row on, without blank rows.
    rows: Vec<Row>,
    titles: usize,
    /// Whether a quote was out of place, which ended the rows.
    is_broken: bool,
    has_header: bool,
}

pub(crate) fn detect(
    mut text: TextWindow,
    format: Format,
    options: &Options,
    table: Option<&[Field]>,
) -> Result<Layout> {
    text.skip_to(options.skip.saturating_add(1))?;
    let usual = options.delimiter.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' });
    let reading = loop {
        text.read_more()?;
        let read =
            |delimiter| Reading::new(&text, CsvDialect::new(delimiter, options), options, table);
        let reading = match options.delimiter {
            Some(delimiter) => read(delimiter),
            None => {
                let readings = DELIMITERS.into_iter().map(read).collect();
                choose(readings, usual, table).unwrap_or_else(|| read(usual))
            }
        };
        if text.at_end || reading.rows.len() > 1 || text.window.len() > 16 << 20 {
            break reading;
        }
    };

    let Reading { dialect, rows, has_header, .. } = reading;
    let Some(first) = rows.into_iter().next() else {
        // Either the file is blank or its first row is broken. Reading it tells which.
        let line = text.line;
        return Ok(Layout { dialect, header: None, width: 0, first_line: line, data_line: line });
    };
    let width = first.cells.len();
    if width > MAX_COLUMNS {
        let problem = format!("{width} columns are more than the limit of {MAX_COLUMNS}");
        return Err(text.place(first.line, Error::limit(problem)));
    }
    if options.encoding.is_none() && first.cells.iter().any(|cell| cell.contains('\0')) {
        let problem = "the row holds zero bytes; give the file's FORMAT, or ENCODING 'utf-16le'";
        return Err(text.place(first.line, Error::invalid(problem)));
    }
    Ok(Layout {
        dialect,
        width,
        first_line: first.line,
        data_line: if has_header { first.next_line } else { first.line },
        header: has_header.then_some(first.cells),
    })
}

impl Reading {
    fn new(
        text: &TextWindow,
        dialect: CsvDialect,
        options: &Options,
        table: Option<&[Field]>,
    ) -> Self {
        let (mut rows, is_broken) = sample(text, dialect);
        let is_header = |rows: &[Row]| {
            options.header.unwrap_or_else(|| match table {
                Some(table) => rows.first().is_some_and(|row| named(row, table) > 0),
                None => looks_like_header(rows),
            })
        };
        // Rows of one filled cell are titles only above a header. Elsewhere they are data.
        let wide = rows.iter().position(|row| row.filled() > 1).unwrap_or(0);
        let names_more = |table| rows.get(wide).is_some_and(|row| named(row, table) > 0);
        let top_is_header = table.is_some_and(|table| {
            rows.first().is_some_and(|row| named(row, table) > 0) && !names_more(table)
        });
        let are_titles = !top_is_header
            && is_header(&rows[wide..])
            && (table.is_some_and(names_more) || are_above_a_table(&rows, wide));
        let titles = if are_titles { wide } else { 0 };
        rows.drain(..titles);
        let has_header = is_header(&rows);
        // Only a header shows that the spaces are layout. In data alone they may be the values'.
        let is_padded = has_header
            && !b" \t".contains(&dialect.delimiter)
            && rows.first().is_some_and(|header| header.padded == Some(true));
        if is_padded && !dialect.padded {
            let padded = Self::new(text, dialect.with_padding(), options, table);
            if padded.rows.iter().all(|row| row.padded != Some(false)) {
                return padded;
            }
        }
        Self { dialect, has_header, rows, titles, is_broken }
    }

    /// How well the delimiter fits, or `None` if it does not cut the first row at all.
    fn fit(&self, table: Option<&[Field]>) -> Option<impl Ord + Copy + use<>> {
        let first = self.rows.first().filter(|row| row.cells.len() > 1)?;
        let names = table.filter(|_| self.has_header).map_or(0, |table| named(first, table));
        let suits_table = table.is_some_and(|table| table.len() == first.cells.len());
        // A wrong delimiter may see more rows, since it cuts those that have a line break in quotes.
        let even = even_rows(&self.rows);
        let is_flawless = even > 1 && even == self.rows.len() && !self.is_broken;
        let evenness = if is_flawless { usize::MAX } else { even };
        Some((names, evenness, std::cmp::Reverse(self.titles), suits_table))
    }

    /// Decides between delimiters that fit equally well, as `,` and `;` do in `1,5;2`. A wrong one
    /// leaves the right one inside cells, and finds fewer numbers and dates.
    fn tidiness(&self) -> impl Ord + use<> {
        // A comma with a space after it is more likely prose than a delimiter.
        let holds_delimiter =
            |cell: &str| cell.replace(", ", "").bytes().any(|byte| DELIMITERS.contains(&byte));
        let (mut uncut, mut typed) = (0_usize, 0_usize);
        for cell in self.rows.iter().flat_map(|row| &row.cells) {
            if looks_typed(cell) {
                typed += 1;
            } else if holds_delimiter(cell) {
                uncut += 1;
            }
        }
        (std::cmp::Reverse(uncut), typed, self.rows.first().map(|row| row.cells.len()))
    }
}

/// The reading that fits best. Of those that are equal in all else, the one with the `usual`
/// delimiter wins, and then the first.
fn choose(readings: Vec<Reading>, usual: u8, table: Option<&[Field]>) -> Option<Reading> {
    let fitting = readings.into_iter().filter_map(|reading| Some((reading.fit(table)?, reading)));
    let best = fitting.rev().max_by_key(|(fit, reading)| {
        (*fit, reading.tidiness(), reading.dialect.delimiter == usual)
    });
    best.map(|(_, reading)| reading)
}

/// The first rows that are not blank. Also says whether broken quoting ended them.
fn sample(text: &TextWindow, dialect: CsvDialect) -> (Vec<Row>, bool) {
    let mut scanner = Scanner::new(&text.window[..text.whole_lines()], dialect, text.line);
    let (mut rows, mut spans) = (Vec::new(), Vec::new());
    while rows.len() < SAMPLE_ROWS {
        let line = scanner.line;
        match scanner.next_row(&mut spans) {
            Ok(true) => {}
            ended => return (rows, ended.is_err()),
        }
        if spans.iter().any(|span| scanner.is_filled(*span)) {
            let cells = spans.iter().map(|span| scanner.content(*span).trim().to_owned());
            rows.push(Row {
                line,
                next_line: scanner.line,
                cells: cells.collect(),
                padded: spans[1..].iter().filter_map(|span| scanner.is_padded(*span)).min(),
            });
        }
    }
    (rows, false)
}

fn named(row: &Row, table: &[Field]) -> usize {
    let names = row.cells.iter().take(MAX_COLUMNS).filter(|cell| !cell.is_empty());
    names.filter(|name| column_named(name, table).is_some()).count()
}

/// How many rows are as wide as the first.
fn even_rows(rows: &[Row]) -> usize {
    let width = rows.first().map(|row| row.cells.len());
    rows.iter().filter(|row| Some(row.cells.len()) == width).count()
}

/// Whether the first `titles` rows stand above a table with a header. Stray delimiters in a
/// one-column file, or empty cells in its first rows, must not turn data into titles.
fn are_above_a_table(rows: &[Row], titles: usize) -> bool {
    let (above, table) = rows.split_at(titles);
    let is_even = even_rows(table) > 1 && even_rows(table) * 2 > table.len();
    let stands_out = || {
        table.len() > above.len()
            || above.last().is_some_and(|last| last.next_line < table[0].line)
            || table[1].cells.iter().any(|cell| looks_typed(cell))
    };
    is_even && looks_like_header(table) && stands_out()
}

/// With no table to go by, the first row is a header unless it has numbers or dates wherever the
/// rows below have them.
fn looks_like_header(rows: &[Row]) -> bool {
    let Some((first, below)) = rows.split_first() else { return false };
    let mut looks_like_data = false;
    for (place, cell) in first.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        let values = below.iter().filter_map(|row| row.cells.get(place));
        let values: Vec<_> = values.filter(|value| !value.is_empty()).collect();
        let typed = values.iter().filter(|value| looks_typed(value)).count();
        if looks_typed(cell) {
            looks_like_data |= typed * 2 >= values.len();
        } else if typed * 2 > values.len() {
            return true;
        }
    }
    !looks_like_data
}
