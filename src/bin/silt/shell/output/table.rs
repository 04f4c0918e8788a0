//! The `table` format.
//!
//! Rows are measured and printed a page at a time, so a long result streams. On a terminal the
//! widest columns give way first, and columns that still do not fit are left out and counted. So
//! are the rows in the middle of a long result.

use std::collections::VecDeque;

use siltdb::{Column, Row};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Output, count, is_number};
use crate::shell::failure::Result;
use crate::shell::style::{Style, printable};

const PAGE_ROWS: usize = 1000;
/// No column is squeezed below this to make room for another.
const NARROWEST: usize = 10;
/// A result this small is usually a plan or a definition, and is wrapped instead of cut.
const WRAPPED_CELLS: usize = 12;
/// The border and padding that each column adds.
const MARGIN: usize = 3;

struct Cell {
    lines: Vec<String>,
    style: Style,
}

impl Cell {
    fn new(text: &str, style: Style) -> Self {
        Self { lines: text.split('\n').map(|line| printable(line).into_owned()).collect(), style }
    }

    fn width(&self) -> usize {
        self.lines.iter().map(|line| line.width()).max().unwrap_or(0)
    }
}

/// What happens to a line that is wider than its column.
#[derive(Clone, Copy, PartialEq)]
enum Overflow {
    Wrap,
    Cut,
}

struct Table<'a> {
    output: &'a mut Output,
    is_number: Vec<bool>,
    /// One for each column that is shown.
    widths: Vec<usize>,
    overflow: Overflow,
}

/// The start and the end of a result, and how many rows are between them.
#[derive(Default)]
struct Ends {
    first: Vec<Row>,
    left_out: u64,
    last: VecDeque<Row>,
}

impl Ends {
    /// Reads all of `rows`, and keeps at most `most`.
    fn of(rows: &mut impl Iterator<Item = Result<Row>>, most: usize) -> Result<Self> {
        let first = rows.take(most.div_ceil(2)).collect::<Result<_>>()?;
        let mut ends = Self { first, ..Self::default() };
        for row in rows {
            ends.last.push_back(row?);
            if ends.last.len() > most / 2 {
                ends.last.pop_front();
                ends.left_out += 1;
            }
        }
        Ok(ends)
    }
}

pub fn print(
    output: &mut Output,
    columns: &[Column],
    rows: impl Iterator<Item = Result<Row>>,
) -> Result<()> {
    let mut rows = rows.fuse();
    let (room, null) = (output.width(), output.null_text().to_owned());
    let header: Vec<Vec<Cell>> = match output.headers {
        true => vec![
            columns.iter().map(|c| Cell::new(c.name(), Style::Bold)).collect(),
            columns
                .iter()
                .map(|c| Cell::new(&c.type_name().to_lowercase(), Style::Faint))
                .collect(),
        ],
        false => Vec::new(),
    };
    let cells = |row: Row| -> Vec<Cell> {
        let cells = row.values().iter().map(|value| match value.is_null() {
            true => Cell::new(&null, Style::Faint),
            false => Cell::new(&value.to_string(), Style::Plain),
        });
        cells.collect()
    };
    let max_rows = output.max_rows.filter(|_| room.is_some());
    let ends = max_rows.map(|most| Ends::of(&mut rows, most)).transpose()?.unwrap_or_default();
    let gap = (ends.left_out > 0).then(|| columns.iter().map(|_| Cell::new("⋮", Style::Faint)));
    let kept = ends.first.into_iter().map(cells).chain(gap.map(Iterator::collect));
    let kept = kept.chain(ends.last.into_iter().map(cells)).map(Ok);
    let mut rows = kept.chain(rows.map(|row| row.map(cells)));

    let is_number = columns.iter().map(is_number).collect();
    let mut table = Table { output, is_number, widths: Vec::new(), overflow: Overflow::Cut };
    let mut natural = vec![1; columns.len()];
    let (mut total, mut fewest_shown) = (0, columns.len());
    loop {
        let page = rows.by_ref().take(PAGE_ROWS).collect::<Result<Vec<_>>>()?;
        for row in header.iter().chain(&page) {
            natural.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
        }
        let widths =
            room.map_or_else(|| natural.clone(), |room| fit(&natural, &table.is_number, room));
        if widths != table.widths {
            if total > 0 {
                table.rule(["└", "┴", "┘"])?;
            }
            fewest_shown = fewest_shown.min(widths.len());
            let is_small = total == 0 && page.len() * columns.len() <= WRAPPED_CELLS;
            table.overflow = if is_small { Overflow::Wrap } else { Overflow::Cut };
            table.widths = widths;
            table.rule(["┌", "┬", "┐"])?;
            header.iter().try_for_each(|row| table.row(row, Overflow::Cut))?;
            if !header.is_empty() && !page.is_empty() {
                table.rule(["├", "┼", "┤"])?;
            }
        }
        page.iter().try_for_each(|row| table.row(row, table.overflow))?;
        total += page.len() as u64;
        if page.len() < PAGE_ROWS {
            break;
        }
        table.output.show()?;
    }
    table.rule(["└", "┴", "┘"])?;
    let mut footer = count(total, "row");
    if ends.left_out > 0 {
        let shown = total - 1;
        let all = count(shown + ends.left_out, "row");
        footer = format!("{all}, {shown} shown (.pager on shows all)");
    }
    if fewest_shown < columns.len() {
        footer += &format!(", {fewest_shown} of {} columns (see .mode line)", columns.len());
    }
    table.output.styled(&footer, Style::Faint)?;
    table.output.text("\n")
}

/// Widths for as many of the first columns as fit into `room`. Numbers are the last to be cut.
fn fit(natural: &[usize], is_number: &[bool], room: usize) -> Vec<usize> {
    let capped = |cap: usize| {
        let widths = natural.iter().zip(is_number);
        widths.map(move |(width, is_number)| if *is_number { *width } else { cap.min(*width) })
    };
    let used = |cap, shown| 1 + capped(cap).take(shown).map(|w| w + MARGIN).sum::<usize>();
    let shown = (1..=natural.len()).take_while(|shown| used(NARROWEST, *shown) <= room).count();
    if shown == 0 {
        return vec![room.saturating_sub(1 + MARGIN).max(2)];
    }
    let cap = (NARROWEST..room).take_while(|cap| used(*cap, shown) <= room).last();
    capped(cap.unwrap_or(NARROWEST)).take(shown).collect()
}

impl Table<'_> {
    fn rule(&mut self, [left, middle, right]: [&str; 3]) -> Result<()> {
        let parts: Vec<_> = self.widths.iter().map(|width| "─".repeat(width + 2)).collect();
        self.output.styled(&format!("{left}{}{right}", parts.join(middle)), Style::Faint)?;
        self.output.text("\n")
    }

    fn row(&mut self, row: &[Cell], overflow: Overflow) -> Result<()> {
        let fitted = row.iter().zip(&self.widths).map(|(cell, width)| {
            cell.lines.iter().flat_map(|line| fit_line(line, *width, overflow)).collect::<Vec<_>>()
        });
        let fitted: Vec<_> = fitted.collect();
        for index in 0..fitted.iter().map(Vec::len).max().unwrap_or(0) {
            for (column, lines) in fitted.iter().enumerate() {
                let line = lines.get(index).map_or("", String::as_str);
                let padding = " ".repeat(self.widths[column].saturating_sub(line.width()));
                let (left, right) =
                    if self.is_number[column] { (&*padding, "") } else { ("", &*padding) };
                self.output.styled("│", Style::Faint)?;
                self.output.styled(&format!(" {left}{line}{right} "), row[column].style)?;
            }
            self.output.styled("│", Style::Faint)?;
            self.output.text("\n")?;
        }
        Ok(())
    }
}

/// All of `line`, in lines no wider than `width`.
pub fn wrap(line: &str, width: usize) -> Vec<String> {
    fit_line(line, width, Overflow::Wrap)
}

/// `line` as lines no wider than `width`: all of it, or its start and an ellipsis.
fn fit_line(mut line: &str, width: usize, overflow: Overflow) -> Vec<String> {
    // At least one character, so that wrapping always moves on.
    let prefix = |line: &str, width: usize| {
        let mut used = 0;
        let too_wide = |(at, c): &(usize, char)| {
            used += c.width().unwrap_or(0);
            used > width && *at > 0
        };
        line.char_indices().find(too_wide).map_or(line.len(), |(at, _)| at)
    };
    if line.width() <= width {
        return vec![line.to_owned()];
    }
    if overflow == Overflow::Cut {
        return vec![format!("{}…", &line[..prefix(line, width - 1)])];
    }
    let mut lines = Vec::new();
    while !line.is_empty() {
        let most = prefix(line, width);
        let space = line[..most].rfind(' ').filter(|at| most < line.len() && *at > most / 2);
        let (head, rest) = line.split_at(space.map_or(most, |at| at + 1));
        lines.push(head.to_owned());
        line = rest;
    }
    lines
}
