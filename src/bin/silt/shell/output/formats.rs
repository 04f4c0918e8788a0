//! The formats that print each row on its own: CSV, TSV, JSON, JSON Lines, Markdown and `line`.

use siltdb::blocking::Connection;
use siltdb::{Column, Row, Value};
use unicode_width::UnicodeWidthStr;

use super::{Format, Output, is_number};
use crate::shell::failure::Result;
use crate::shell::style::printable;

/// Puts `'` before the CSV cells that a spreadsheet would run, and counts them.
pub struct Formulas<'a> {
    connection: &'a Connection,
    /// The setting `escape_formulas`, which is looked up at the first formula.
    is_on: Option<bool>,
    pub escaped: u64,
}

impl<'a> Formulas<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, is_on: None, escaped: 0 }
    }

    fn cell(&mut self, value: &Value) -> Result<String> {
        if !(value.is_formula() && self.is_on()?) {
            return Ok(value.to_string());
        }
        self.escaped += 1;
        Ok(format!("'{value}"))
    }

    fn is_on(&mut self) -> Result<bool> {
        if let Some(known) = self.is_on {
            return Ok(known);
        }
        let setting = self.connection.query_row("SHOW escape_formulas", &[])?;
        let is_off = setting.values() == [Value::Text("false".into())];
        Ok(*self.is_on.insert(!is_off))
    }
}

pub fn print(
    output: &mut Output,
    columns: &[Column],
    rows: impl Iterator<Item = Result<Row>>,
    formulas: &mut Formulas<'_>,
) -> Result<()> {
    let format = output.format;
    let null = output.null_text().to_owned();
    let mut labels = labels(format, columns);
    if matches!(format, Format::Csv | Format::Tsv) && output.headers {
        for (label, column) in labels.iter_mut().zip(columns) {
            *label = csv(formulas.cell(&Value::Text(column.name().to_owned()))?, format, "");
        }
    }
    let mut text = header(format, columns, &labels, output.headers);
    let mut first = true;
    for row in rows {
        let row = row?;
        let cells = row.values().iter().zip(&labels);
        match format {
            Format::Json | Format::Jsonl => {
                if format == Format::Json {
                    text.push_str(if first { "[\n" } else { ",\n" });
                }
                let members: Vec<_> =
                    cells.map(|(v, key)| format!("{key}:{}", v.to_json())).collect();
                text.extend(["{", &members.join(","), "}"]);
                text.push_str(if format == Format::Json { "" } else { "\n" });
            }
            Format::Line => {
                text.push_str(if first { "" } else { "\n" });
                for (value, label) in cells {
                    text.extend([label, " = ", &printable(&shown(value, &null)), "\n"]);
                }
            }
            Format::Markdown => {
                text += &markdown_row(cells.map(|(value, _)| markdown(&shown(value, &null))));
            }
            _ => {
                for (value, _) in cells {
                    text += &match value {
                        Value::Null => null.clone(),
                        value => csv(formulas.cell(value)?, format, &null),
                    };
                    text.push(delimiter(format));
                }
                text.pop();
                text.push('\n');
            }
        }
        output.text(&text)?;
        text.clear();
        first = false;
    }
    if format == Format::Json {
        text.push_str(if first { "[]\n" } else { "\n]\n" });
    }
    output.text(&text)
}

/// The columns' names as the format spells them.
fn labels(format: Format, columns: &[Column]) -> Vec<String> {
    let names = columns.iter().map(Column::name);
    match format {
        Format::Json | Format::Jsonl => {
            // Most readers of JSON keep only the last of two equal keys.
            let mut taken = std::collections::HashSet::new();
            let key = |name: &str| {
                let suffixed = (2..).map(|suffix| format!("{name}_{suffix}"));
                let mut keys = std::iter::once(name.to_owned()).chain(suffixed);
                Value::Text(keys.find(|key| taken.insert(key.clone())).unwrap_or_default())
                    .to_json()
            };
            names.map(key).collect()
        }
        Format::Line => {
            let names: Vec<_> = names.map(printable).collect();
            let widest = names.iter().map(|name| name.width()).max().unwrap_or(0);
            names.iter().map(|name| " ".repeat(widest - name.width()) + name).collect()
        }
        Format::Markdown => names.map(markdown).collect(),
        _ => names.map(str::to_owned).collect(),
    }
}

fn header(format: Format, columns: &[Column], labels: &[String], wanted: bool) -> String {
    match format {
        Format::Csv | Format::Tsv if wanted => labels.join(&delimiter(format).to_string()) + "\n",
        // Markdown always has its header, without which it would not be a table.
        Format::Markdown => {
            let rule = columns.iter().map(|c| if is_number(c) { "---:" } else { "---" }.to_owned());
            markdown_row(labels.iter().cloned()) + &markdown_row(rule)
        }
        _ => String::new(),
    }
}

fn shown(value: &Value, null: &str) -> String {
    if value.is_null() { null.to_owned() } else { value.to_string() }
}

fn delimiter(format: Format) -> char {
    if format == Format::Tsv { '\t' } else { ',' }
}

fn csv(cell: String, format: Format, null: &str) -> String {
    if cell.trim().is_empty() || cell == null || cell.contains([delimiter(format), '"', '\r', '\n'])
    {
        return format!("\"{}\"", cell.replace('"', "\"\""));
    }
    cell
}

fn markdown_row(cells: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn markdown(cell: &str) -> String {
    let mut escaped = String::with_capacity(cell.len());
    for (at, c) in cell.char_indices() {
        // An underscore inside a word starts no emphasis, and names are full of them.
        let in_word = || {
            cell[..at].ends_with(char::is_alphanumeric)
                && cell[at + 1..].starts_with(char::is_alphanumeric)
        };
        match c {
            '_' if in_word() => escaped.push(c),
            '\\' | '|' | '*' | '_' | '`' | '[' | ']' | '~' | '$' => escaped.extend(['\\', c]),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\n' => escaped.push_str("<br>"),
            _ => escaped.push(c),
        }
    }
    printable(&escaped).into_owned()
}
