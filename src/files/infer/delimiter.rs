//! Which delimiter a CSV file has.
//!
//! The first rows are cut with each usual delimiter in turn. The best reading names most of the
//! table's columns, has rows of one width, and needs the fewest titles above it.

use super::layout::{Layout, SAMPLE_ROWS, Top, even_rows, named};
use super::profile::looks_typed;
use crate::error::{Error, Result};
use crate::files::text::cells::Row;
use crate::files::text::csv::{CsvDialect, Scanner};
use crate::files::text::formulas;
use crate::files::text::window::TextWindow;
use crate::files::{Format, Options};
use crate::value::Field;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The window stops growing here, even if it holds fewer than two rows.
const SAMPLE_BYTES: usize = 16 << 20;

/// The top of the file as one delimiter cuts it.
struct Reading {
    dialect: CsvDialect,
    top: Top,
    /// Whether a quote was out of place, which ended the rows.
    is_broken: bool,
}

/// A CSV file's dialect and layout. Also gives how many names in its header lost the `'` before a
/// formula.
pub(crate) fn detect(
    mut text: TextWindow,
    format: Format,
    options: &Options,
    table: Option<&[Field]>,
) -> Result<(CsvDialect, Layout, u64)> {
    text.skip_to(options.first_line())?;
    let usual = options.delimiter.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' });
    let Reading { dialect, top, .. } = loop {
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
        if text.at_end || reading.top.rows.len() > 1 || text.window.len() > SAMPLE_BYTES {
            break reading;
        }
    };
    if let Some(first) = top.rows.first() {
        let refuse = |problem: String| Err(text.error_at(first.line, Error::invalid(problem)));
        if options.encoding.is_none() && first.cells.iter().any(|cell| cell.contains('\0')) {
            return refuse(
                "the row holds zero bytes; give the file's FORMAT, or ENCODING 'utf-16le'".into(),
            );
        }
        // Several lines with no delimiter may as well be the start of a file of one column.
        let is_trusted = options.delimiter.is_some()
            || (dialect.delimiter == usual && top.rows.len() > top.titles.len());
        if !is_trusted && top.titles.len() > 1 && top.has_only_narrow_titles(table) {
            return refuse(format!(
                "this is the first row with a delimiter; give SKIP {} if the lines above it are \
                 titles, or, for a file of one column, a DELIMITER that it does not hold",
                first.line - 1
            ));
        }
    }
    let mut layout = top.layout(&text.locator, options, table)?;
    let names = layout.header.iter_mut().flatten();
    let escaped = names.filter(|name| options.escapes_formulas() && formulas::is_escaped(name));
    let unescaped = escaped.map(|name| name.remove(0)).count();
    Ok((dialect, layout, unescaped as u64))
}

impl Reading {
    fn new(
        text: &TextWindow,
        dialect: CsvDialect,
        options: &Options,
        table: Option<&[Field]>,
    ) -> Self {
        let Sample { rows, padded, is_broken } = Sample::new(text, dialect);
        let top = Top::new(rows, options, table);
        let padded = &padded[top.titles.len()..];
        // Only a header shows that the spaces are layout. In data alone they may be the values'.
        let is_padded = top.has_header
            && !b" \t".contains(&dialect.delimiter)
            && padded.first() == Some(&Some(true));
        if is_padded {
            let dialect = dialect.with_padding();
            let Sample { rows, padded, is_broken } = Sample::new(text, dialect);
            let top = Top::new(rows, options, table);
            if !padded[top.titles.len()..].contains(&Some(false)) {
                return Self { dialect, top, is_broken };
            }
        }
        Self { dialect, top, is_broken }
    }

    /// How well the delimiter fits, or `None` if it does not cut the first row at all.
    fn fit(&self, table: Option<&[Field]>) -> Option<impl Ord + Copy + use<>> {
        let Top { titles, rows, has_header } = &self.top;
        let first = rows.first().filter(|row| row.cells.len() > 1)?;
        let names = table.filter(|_| *has_header).map_or(0, |table| named(first, table));
        let suits_table = table.is_some_and(|table| table.len() == first.cells.len());
        // A wrong delimiter may see more rows, since it cuts those that have a line break in quotes.
        let even = even_rows(rows);
        let is_flawless = even > 1 && even == rows.len() && !self.is_broken;
        let evenness = if is_flawless { usize::MAX } else { even };
        Some((names, evenness, std::cmp::Reverse(titles.len()), suits_table))
    }

    /// Decides between delimiters that fit equally well, as `,` and `;` do in `1,5;2`. A wrong one
    /// leaves the right one inside cells, and finds fewer numbers and dates.
    fn tidiness(&self) -> impl Ord + use<> {
        // A comma with a space after it is more likely prose than a delimiter.
        let holds_delimiter =
            |cell: &str| cell.replace(", ", "").bytes().any(|byte| DELIMITERS.contains(&byte));
        let (mut uncut, mut typed) = (0_usize, 0_usize);
        for cell in self.top.rows.iter().flat_map(|row| &row.cells) {
            if looks_typed(cell) {
                typed += 1;
            } else if holds_delimiter(cell) {
                uncut += 1;
            }
        }
        (std::cmp::Reverse(uncut), typed, self.top.rows.first().map(|row| row.cells.len()))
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

/// The first rows that are not blank.
#[derive(Default)]
struct Sample {
    rows: Vec<Row>,
    /// For each row, whether all its delimiters have a space after them. `None` if no cell tells.
    padded: Vec<Option<bool>>,
    is_broken: bool,
}

impl Sample {
    fn new(text: &TextWindow, dialect: CsvDialect) -> Self {
        let mut scanner = Scanner::new(&text.window[..text.whole_lines()], dialect, text.line);
        let (mut sample, mut ranges) = (Self::default(), Vec::new());
        while sample.rows.len() < SAMPLE_ROWS {
            let line = scanner.line;
            match scanner.next_row(&mut ranges) {
                Ok(true) => {}
                ended => return Self { is_broken: ended.is_err(), ..sample },
            }
            if ranges.iter().any(|range| scanner.is_filled(*range)) {
                let cells = ranges.iter().map(|range| scanner.content(*range).trim().to_owned());
                sample.rows.push(Row { line, next_line: scanner.line, cells: cells.collect() });
                let padded = ranges[1..].iter().filter_map(|range| scanner.is_padded(*range));
                sample.padded.push(padded.min());
            }
        }
        sample
    }
}
