//! Where results go, and the formats that they take.

mod formats;
mod pager;
mod table;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};

use siltdb::blocking::Rows;

pub use self::formats::Formulas;
pub use self::table::wrap;
use crate::shell::failure::{Failure, Result};
use crate::shell::style::{Style, escape_controls, has_color};
use crate::shell::watch::Watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "box", alias = "column")]
    Table,
    Csv,
    #[value(alias = "tabs")]
    Tsv,
    Json,
    #[value(alias = "jsonlines", alias = "ndjson")]
    Jsonl,
    Markdown,
    Line,
}

/// `1 row`, `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// How many rows a table on a terminal shows at first.
const MAX_ROWS: usize = 40;

pub struct Output {
    pub format: Format,
    pub headers: bool,
    /// What stands for null, if the user has chosen.
    pub null: Option<String>,
    /// The most rows of a table that a terminal gets: half from its start, and half from its end.
    pub max_rows: Option<usize>,
    /// Whether results that are meant for a terminal go to a pager.
    pub pages: bool,
    /// Whether `writer` leads to the pager, which has room for any width and length.
    in_pager: bool,
    writer: BufWriter<Box<dyn Write>>,
    name: String,
    terminal: bool,
    color: bool,
}

impl Output {
    pub fn new() -> Self {
        let terminal = io::stdout().is_terminal();
        Self {
            format: Format::Table,
            headers: true,
            null: None,
            max_rows: Some(MAX_ROWS),
            pages: false,
            in_pager: false,
            writer: BufWriter::with_capacity(64 << 10, Box::new(io::stdout())),
            name: "standard output".to_owned(),
            terminal,
            color: has_color(terminal),
        }
    }

    /// Sends what follows to a new file, or back to standard output.
    pub fn redirect(&mut self, path: Option<&str>) -> Result<()> {
        let flushed = self.flush();
        let Self { writer, name, terminal, color, .. } = match path {
            None => Self::new(),
            Some(path) => {
                let file = File::create(path).map_err(|error| Failure::io("write", path, error))?;
                let terminal = file.is_terminal();
                let writer = BufWriter::new(Box::new(file) as Box<dyn Write>);
                Self { writer, name: path.to_owned(), terminal, color: false, ..Self::new() }
            }
        };
        (self.writer, self.name, self.terminal, self.color) = (writer, name, terminal, color);
        flushed
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// The width into which output must fit, if it goes straight to a terminal.
    pub fn width(&self) -> Option<usize> {
        let width =
            || terminal_size::terminal_size_of(io::stdout()).map_or(80, |(width, _)| width.0);
        (self.terminal && !self.in_pager).then(width).map(usize::from)
    }

    /// Writes text that may hold anything. A terminal gets no control character but for layout.
    pub fn text(&mut self, text: &str) -> Result<()> {
        self.styled(text, Style::Plain)
    }

    pub fn styled(&mut self, text: &str, style: Style) -> Result<()> {
        let safe = if self.terminal { escape_controls(text, &['\n', '\t']) } else { text.into() };
        let written = self.writer.write_all(style.paint(&safe, self.color).as_bytes());
        written.map_err(|error| Failure::io("write", &self.name, error))
    }

    /// Writes bytes as they are, or to a terminal as text.
    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        if self.terminal {
            return self.text(&String::from_utf8_lossy(bytes));
        }
        self.writer.write_all(bytes).map_err(|error| Failure::io("write", &self.name, error))
    }

    pub fn line(&mut self, text: &str) -> Result<()> {
        self.text(text)?;
        self.text("\n")
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().map_err(|error| Failure::io("write", &self.name, error))
    }

    /// Flushes if a person is looking.
    pub fn show(&mut self) -> Result<()> {
        if self.terminal { self.flush() } else { Ok(()) }
    }

    /// Prints rows as they arrive.
    pub fn rows(&mut self, rows: Rows, watch: &Watch, formulas: &mut Formulas<'_>) -> Result<()> {
        let columns = rows.columns().to_vec();
        let rows = rows.map(|row| row?.into_local());
        let mut rows = rows.map(|row| watch.check().and(row.map_err(Failure::from))).peekable();
        match rows.peek() {
            None if !self.terminal => return Ok(()),
            _ if self.terminal => watch.stop(),
            _ => {}
        }
        let print = |output: &mut Self| match output.format {
            Format::Table => table::print(output, &columns, rows),
            _ => formats::print(output, &columns, rows, formulas),
        };
        if self.pages && self.terminal { pager::show(self, print) } else { print(self) }
    }

    fn null_text(&self) -> &str {
        let usual = if matches!(self.format, Format::Csv | Format::Tsv) { "" } else { "NULL" };
        self.null.as_deref().unwrap_or(usual)
    }
}

fn is_number(column: &siltdb::Column) -> bool {
    use siltdb::Type::{BigInt, Decimal, Double, Integer, Numeric, Real, SmallInt, TinyInt};
    matches!(
        column.data_type(),
        TinyInt | SmallInt | Integer | BigInt | Real | Double | Numeric | Decimal { .. }
    )
}
