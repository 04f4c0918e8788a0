//! Where results go, and the formats that they take.

mod formats;
mod table;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};

use siltdb::blocking::Rows;

pub use self::table::wrap;
use crate::failure::{Failure, Result};
use crate::watch::Watch;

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

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Bold,
    Faint,
    Error,
    Keyword,
    String,
    Number,
}

impl Style {
    pub fn paint(self, text: &str, color: bool) -> Cow<'_, str> {
        let code = match self {
            _ if !color => return text.into(),
            Self::Plain => return text.into(),
            Self::Bold => "1",
            Self::Faint => "2",
            Self::Error => "1;31",
            Self::Keyword => "1;34",
            Self::String => "32",
            Self::Number => "33",
        };
        format!("\x1b[{code}m{text}\x1b[0m").into()
    }
}

pub fn has_color(is_terminal: bool) -> bool {
    is_terminal
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// `text` with visible escapes for control characters, and for those that reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape_controls(text, &[])
}

fn escape_controls<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| (c.is_control() || reorders(c)) && !kept.contains(&c);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !is_unsafe(c) => safe.push(c),
            '\n' | '\r' | '\t' => safe.extend(c.escape_default()),
            // This spelling is JSON's too, so JSON stays valid.
            _ => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    safe.into()
}

/// `1 row`, `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub struct Output {
    pub format: Format,
    pub headers: bool,
    /// What stands for null, if the user has chosen.
    pub null: Option<String>,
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

    /// The terminal's width, if this is one.
    pub fn width(&self) -> Option<usize> {
        let width =
            || terminal_size::terminal_size_of(io::stdout()).map_or(80, |(width, _)| width.0);
        self.terminal.then(width).map(usize::from)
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
    pub fn rows(&mut self, rows: Rows, watch: &Watch) -> Result<()> {
        let columns = rows.columns().to_vec();
        let mut rows = rows.map(|row| watch.check().and(row.map_err(Failure::from))).peekable();
        match rows.peek() {
            None if !self.terminal => return Ok(()),
            _ if self.terminal => watch.stop(),
            _ => {}
        }
        match self.format {
            Format::Table => table::print(self, &columns, rows),
            _ => formats::print(self, &columns, rows),
        }
    }

    fn null_text(&self) -> &str {
        let usual = if matches!(self.format, Format::Csv | Format::Tsv) { "" } else { "NULL" };
        self.null.as_deref().unwrap_or(usual)
    }
}

fn is_number(column: &siltdb::Column) -> bool {
    let name = column.type_name();
    let is_decimal = name.starts_with("DECIMAL") && name.ends_with(')');
    is_decimal || ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "REAL", "DOUBLE"].contains(&name)
}
