//! Writing rows as CSV, JSON or PostgreSQL's text.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write};

use arrow::array::ArrayRef;
use flate2::write::GzEncoder;

use super::pg_text;
use crate::error::{Error, Result};
use crate::files::{Format, Options};
use crate::value::text::json;
use crate::value::{Field, Type, Value, array};

enum Sink {
    Plain(File),
    Gzip(Box<GzEncoder<File>>),
}

pub(crate) struct TextWriter {
    sink: Sink,
    format: Format,
    csv: CsvStyle,
    columns: Vec<Field>,
    pending: String,
    has_rows: bool,
}

impl TextWriter {
    pub fn new(
        path: &str,
        file: File,
        format: Format,
        options: &Options,
        columns: Vec<Field>,
    ) -> Result<Self> {
        let by_name = if path.to_ascii_lowercase().ends_with(".gz") { "gzip" } else { "none" };
        let sink = match options.compression.as_deref().unwrap_or(by_name) {
            "gzip" => Sink::Gzip(GzEncoder::new(file, flate2::Compression::default()).into()),
            "none" => Sink::Plain(file),
            other => {
                return Err(Error::invalid(format!(
                    "COMPRESSION is gzip or none, not \"{other}\""
                )));
            }
        };
        let usual_null = if format == Format::Text { r"\N" } else { "" };
        let csv = CsvStyle {
            delimiter: options.delimiter.unwrap_or(if format == Format::Csv {
                b','
            } else {
                b'\t'
            }),
            quote: options.quote().ok_or_else(|| Error::invalid("an export needs a QUOTE"))?,
            null: options.null.as_deref().unwrap_or(usual_null).to_owned(),
            escape_formulas: options.escape_formulas,
        };
        let mut pending = String::new();
        if matches!(format, Format::Csv | Format::Tsv) && options.header != Some(false) {
            for column in &columns {
                csv.write(&column.name, &Type::Text, &mut pending);
                pending.push(csv.delimiter.into());
            }
            pending.pop();
            pending.push('\n');
        }
        Ok(Self { sink, format, csv, columns, pending, has_rows: false })
    }

    pub fn write(&mut self, arrays: &[ArrayRef]) -> io::Result<()> {
        let (mut row, mut cell) = (Vec::new(), String::new());
        for index in 0..arrays.first().map_or(0, |array| array.len()) {
            let columns = arrays.iter().zip(&self.columns);
            row.clear();
            row.extend(columns.map(|(array, column)| array::unpadded_at(array, index, &column.ty)));
            self.write_row(&row, &mut cell).map_err(io::Error::other)?;
            self.has_rows = true;
        }
        self.drain()
    }

    fn write_row(&mut self, row: &[Value], cell: &mut String) -> fmt::Result {
        let out = &mut self.pending;
        let members = self.columns.iter().map(|column| &column.name).zip(row);
        match self.format {
            Format::Json => {
                out.push_str(if self.has_rows { ",\n" } else { "[\n" });
                return write_object(members, out);
            }
            Format::JsonLines => write_object(members, out)?,
            _ => {
                for (value, column) in row.iter().zip(&self.columns) {
                    cell.clear();
                    write!(cell, "{value}")?;
                    if value.is_null() {
                        out.push_str(&self.csv.null);
                    } else if self.format == Format::Text {
                        pg_text::escape(cell, self.csv.delimiter.into(), out);
                    } else {
                        self.csv.write(cell, &column.ty, out);
                    }
                    out.push(self.csv.delimiter.into());
                }
                out.pop();
            }
        }
        out.write_char('\n')
    }

    fn drain(&mut self) -> io::Result<()> {
        match &mut self.sink {
            Sink::Plain(file) => file.write_all(self.pending.as_bytes())?,
            Sink::Gzip(encoder) => encoder.write_all(self.pending.as_bytes())?,
        }
        self.pending.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.format == Format::Json {
            self.pending.push_str(if self.has_rows { "\n]\n" } else { "[]\n" });
        }
        self.drain()?;
        match self.sink {
            Sink::Plain(_) => Ok(()),
            Sink::Gzip(encoder) => encoder.finish().map(drop),
        }
    }
}

struct CsvStyle {
    delimiter: u8,
    quote: u8,
    null: String,
    escape_formulas: bool,
}

impl CsvStyle {
    /// Quotes whatever a reader could take for null, for a blank row, for padding or for a delimiter.
    fn write(&self, cell: &str, ty: &Type, out: &mut String) {
        let is_formula = self.escape_formulas
            && ty.is_text()
            && (cell.starts_with(['\t', '\r'])
                || cell.trim_start().starts_with(['=', '+', '-', '@']));
        let special = |b: u8| b == self.delimiter || b == self.quote || b",;\t|\r\n".contains(&b);
        let is_blank = cell.trim().is_empty() || cell.starts_with(' ');
        if !(is_formula || is_blank || cell == self.null || cell.bytes().any(special)) {
            return out.push_str(cell);
        }
        let quote = char::from(self.quote);
        out.push(quote);
        for c in is_formula.then_some('\'').into_iter().chain(cell.chars()) {
            out.push(c);
            if c == quote {
                out.push(c);
            }
        }
        out.push(quote);
    }
}

impl Value {
    /// The value as JSON, on one line. What JSON has no type for, such as a date, is a
    /// string of its usual text.
    pub fn to_json(&self) -> String {
        let mut json = String::new();
        // Writing to a string cannot fail.
        let _ = write_json(self, &mut json);
        json
    }
}

fn write_json(value: &Value, out: &mut String) -> fmt::Result {
    match value {
        Value::Null => out.write_str("null"),
        Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) => write!(out, "{value}"),
        Value::Real(number) if number.is_finite() => write!(out, "{value}"),
        Value::Double(number) if number.is_finite() => write!(out, "{value}"),
        // In valid JSON a raw line end can only be space between tokens.
        Value::Json(json) => out.write_str(&json.replace(['\n', '\r'], " ")),
        Value::List(elements) => {
            out.push('[');
            for (index, element) in elements.iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_json(element, out)?;
            }
            out.write_char(']')
        }
        Value::Struct(fields) => write_object(fields.iter().map(|(k, v)| (k, v)), out),
        Value::Map(entries) => write_object(entries.iter().map(|(k, v)| (k.to_string(), v)), out),
        other => out.write_str(&json::quote(&other.to_string())),
    }
}

fn write_object<'a>(
    members: impl Iterator<Item = (impl AsRef<str>, &'a Value)>,
    out: &mut String,
) -> fmt::Result {
    out.push('{');
    for (index, (key, value)) in members.enumerate() {
        write!(out, "{}{}:", if index > 0 { "," } else { "" }, json::quote(key.as_ref()))?;
        write_json(value, out)?;
    }
    out.write_char('}')
}
