//! What the top of a CSV file or a sheet says: its titles, its header, and where the data starts.
//!
//! The header is the row that names most of the table's columns. With no names to go by, it is the
//! first row, unless a fuller row further down is plainly one; then those above it are titles. No
//! row is skipped without a warning, and neither is a possible header read as data.

use super::profile::looks_typed;
use crate::catalog::MAX_COLUMNS;
use crate::error::{Error, Result};
use crate::files::Options;
use crate::files::columns::column_named;
use crate::files::text::cells::{Locator, Row};
use crate::value::Field;

/// How many filled rows from the top are looked at.
pub(crate) const SAMPLE_ROWS: usize = 200;
const MAX_NAME_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Layout {
    /// The header's cells, trimmed.
    pub header: Option<Vec<String>>,
    /// Cells in every row. Zero if the file has no rows.
    pub width: usize,
    /// The line of the header, or else of the first row.
    pub first_line: u64,
    pub data_line: u64,
}

/// The first filled rows of a file, parted into titles and the table below them.
pub(crate) struct Top {
    pub titles: Vec<Row>,
    /// From the header or the first data row on.
    pub rows: Vec<Row>,
    pub has_header: bool,
}

impl Top {
    pub fn new(mut rows: Vec<Row>, options: &Options, table: Option<&[Field]>) -> Self {
        let first = match (options.header, table) {
            (Some(false), _) => 0,
            (Some(true), _) if options.skip.is_some() => 0,
            (None, Some(table)) => header_by_names(&rows, table).unwrap_or(0),
            _ => table
                .and_then(|table| header_by_names(&rows, table))
                .unwrap_or_else(|| header_by_shape(&rows)),
        };
        let titles = rows.drain(..first).collect();
        let has_header = options.header.unwrap_or_else(|| match table {
            Some(table) => rows.first().is_some_and(|row| named(row, table) > 0),
            None => looks_like_header(&rows),
        });
        Self { titles, rows, has_header }
    }

    /// Whether nothing sets the titles apart but that they have fewer cells: no gap, no names of
    /// the table's columns, and no numbers or dates below the header.
    pub fn has_only_narrow_titles(&self, table: Option<&[Field]>) -> bool {
        let (Some(title), Some(header)) = (self.titles.last(), self.rows.first()) else {
            return false;
        };
        self.titles.iter().all(|title| title.cells.len() == 1)
            && !header.is_apart_from(title)
            && !has_words_over_values(&self.rows)
            && table.is_none_or(|table| named(header, table) == 0)
    }

    /// Settles the layout, and warns of what is doubtful in it.
    pub fn layout(
        self,
        locator: &Locator,
        options: &Options,
        table: Option<&[Field]>,
    ) -> Result<Layout> {
        let start = options.first_line();
        let Some(first) = self.rows.first() else {
            // The file is blank, or its first row is broken, or it has one column of nulls.
            let is_one_column =
                options.header == Some(false) && table.is_some_and(|t| t.len() == 1);
            let width = is_one_column.into();
            return Ok(Layout { header: None, width, first_line: start, data_line: start });
        };
        self.check(first).map_err(|error| error.context(locator.at(first.line)))?;
        if let Some(doubt) = self.doubt(first, locator, options, table) {
            options.warnings.add(format!("{}: {doubt}", locator.at(first.line)));
        }
        let mut names = first.cells.clone();
        if let Some(row) = self.rows.get(1).filter(|row| self.has_header && row.lines_up(first)) {
            // If a delimiter ends the rows but not the header, they have a column with no name.
            names.resize(row.cells.len(), String::new());
        }
        let data_line = match self.has_header {
            true => first.next_line,
            // In one column, the blank lines above the first value are nulls.
            false if self.titles.is_empty() => start,
            false => first.line,
        };
        let (width, header) = (names.len(), self.has_header.then_some(names));
        Ok(Layout { header, width, first_line: first.line, data_line })
    }

    fn check(&self, first: &Row) -> Result<()> {
        let width = first.cells.len();
        if width > MAX_COLUMNS {
            let problem = format!("{width} columns are more than the limit of {MAX_COLUMNS}");
            return Err(Error::limit(problem));
        }
        if self.has_header && first.cells.iter().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Error::limit(format!(
                "a column's name is longer than the limit of {MAX_NAME_BYTES} bytes; \
                 if the row is data, give HEADER false"
            )));
        }
        if !stands_out(&self.titles, first) {
            return Err(Error::invalid(format!(
                "this row names the columns, but those above it look like data; \
                 give SKIP {} to drop them",
                first.line - 1
            )));
        }
        Ok(())
    }

    fn doubt(
        &self,
        first: &Row,
        locator: &Locator,
        options: &Options,
        table: Option<&[Field]>,
    ) -> Option<String> {
        if let (Some(top), Some(last)) = (self.titles.first(), self.titles.last()) {
            let titles = locator.range(top.line, last.next_line - 1);
            let one_column = match self.has_only_narrow_titles(table) {
                true => ", or, for a file of one column, a DELIMITER that it does not hold",
                false => "",
            };
            return Some(format!(
                "the table starts here, so {titles} above it {} skipped; \
                 to choose its first row, give SKIP and HEADER{one_column}",
                if top.line + 1 == last.next_line { "is" } else { "are" }
            ));
        }
        let may_be_names = first.cells.first().is_some_and(|cell| is_name(cell));
        (!self.has_header && options.header.is_none() && may_be_names).then(|| {
            let reason = match table {
                Some(_) => "it names none of the table's columns",
                None => "it has numbers or dates where the rows below do",
            };
            format!(
                "this row is read as data, since {reason}; \
                 give HEADER if it holds names, or else HEADER false"
            )
        })
    }
}

/// How many of the table's columns `row` names.
pub(super) fn named(row: &Row, table: &[Field]) -> usize {
    let names = row.cells.iter().take(MAX_COLUMNS).filter(|cell| !cell.is_empty());
    names.filter(|name| column_named(name, table).is_some()).count()
}

/// How many rows line up with the first.
pub(super) fn even_rows(rows: &[Row]) -> usize {
    rows.iter().filter(|row| row.lines_up(&rows[0])).count()
}

/// The first of the rows that name most of the table's columns. One name further down may be a
/// value by chance, so that row must also look like a header.
fn header_by_names(rows: &[Row], table: &[Field]) -> Option<usize> {
    let counts = rows.iter().map(|row| named(row, table)).enumerate();
    let (at, count) = counts.rev().max_by_key(|(_, count)| *count)?;
    let is_likely =
        || stands_out(&rows[..at], &rows[at]) && rows[at].cells.iter().all(|c| is_name(c));
    (count > 1 || (count == 1 && (at == 0 || is_likely()))).then_some(at)
}

/// The last row that is fuller than all above it, heads rows of its own width, and either has words
/// over numbers or dates, or has names below a gap, or has words below rows of one cell.
fn header_by_shape(rows: &[Row]) -> usize {
    let (mut header, mut fullest) = (0, rows.first().map_or(0, fullness));
    for (at, row) in rows.iter().enumerate().skip(1) {
        if fullness(row) <= fullest {
            continue;
        }
        fullest = fullness(row);
        let (above, table) = rows.split_at(at);
        let is_header = has_words_over_values(table)
            || (row.is_apart_from(&above[at - 1]) && row.cells.iter().all(|cell| is_name(cell)))
            || (above.iter().all(|title| title.filled() == 1)
                && table.len() > 1
                && !row.cells.iter().any(|cell| looks_typed(cell)));
        if is_header && even_rows(table) * 2 > table.len() {
            header = at;
        }
    }
    header
}

/// A row's filled cells. The first always counts, since a data frame's index has no name.
fn fullness(row: &Row) -> usize {
    1 + row.cells.iter().skip(1).filter(|cell| !cell.is_empty()).count()
}

/// Whether `header` is below a gap, or fuller than each of the `titles`.
fn stands_out(titles: &[Row], header: &Row) -> bool {
    titles.last().is_some_and(|last| header.is_apart_from(last))
        || titles.iter().all(|title| title.filled() < header.filled())
}

/// Whether a column may well be called so: by a word, by a year, or by nothing.
fn is_name(cell: &str) -> bool {
    !looks_typed(cell) || cell.parse().is_ok_and(|year: u16| (1800..2200).contains(&year))
}

/// For each filled cell of the first row: whether it is a number or a date, and whether its column
/// has more numbers and dates below it than words (`Greater`), as many, or fewer.
fn columns(rows: &[Row]) -> impl Iterator<Item = (bool, std::cmp::Ordering)> {
    let cells = rows.first().into_iter().flat_map(|first| first.cells.iter().enumerate());
    cells.filter(|(_, cell)| !cell.is_empty()).map(|(place, cell)| {
        let below = rows[1..].iter().filter_map(|row| row.cells.get(place));
        let below = below.filter(|value| !value.is_empty());
        let typed = below.clone().filter(|value| looks_typed(value)).count();
        (looks_typed(cell), typed.cmp(&(below.count() - typed)))
    })
}

fn has_words_over_values(rows: &[Row]) -> bool {
    columns(rows).any(|(is_typed, below)| !is_typed && below.is_gt())
}

/// With no table to go by, the first row is a header unless it has numbers or dates wherever the
/// rows below have them.
fn looks_like_header(rows: &[Row]) -> bool {
    let is_like_data = || columns(rows).any(|(is_typed, below)| is_typed && below.is_ge());
    !rows.is_empty() && (has_words_over_values(rows) || !is_like_data())
}
