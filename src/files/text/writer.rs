//! Writing rows as CSV, JSON or PostgreSQL's text.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write};

use arrow::array::ArrayRef;
use flate2::write::GzEncoder;

use super::{formulas, pg_text};
use crate::error::{Error, Result};
use crate::files::spelling::numbers::DecimalMark;
use crate::files::{Format, Options};
use crate::value::text::json;
use crate::value::{Field, Value, array};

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
        let mut csv = CsvStyle {
            delimiter: options.delimiter.unwrap_or(if format == Format::Csv {
                b','
            } else {
                b'\t'
            }),
            quote: options.quote().ok_or_else(|| Error::invalid("an export needs a QUOTE"))?,
            null: options.null.as_deref().unwrap_or(usual_null).to_owned(),
            escapes_formulas: options.escapes_formulas(),
            escaped: 0,
            has_decimal_comma: options.decimal_mark == Some(DecimalMark::Comma),
            is_one_column: columns.len() == 1,
        };
        let mut pending = String::from(if options.bom { "\u{feff}" } else { "" });
        if matches!(format, Format::Csv | Format::Tsv) && options.header != Some(false) {
            for column in &columns {
                csv.write_text(&column.name, &mut pending);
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
                    } else if column.ty.is_number() {
                        self.csv.write_number(cell, out);
                    } else if column.ty.base().is_text() {
                        self.csv.write_text(cell, out);
                    } else {
                        self.csv.write(cell, out);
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

    /// How many cells so far got `'` before a formula.
    pub fn escaped(&self) -> u64 {
        self.csv.escaped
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
    escapes_formulas: bool,
    escaped: u64,
    has_decimal_comma: bool,
    is_one_column: bool,
}

impl CsvStyle {
    fn write_text(&mut self, text: &str, out: &mut String) {
        if self.escapes_formulas && formulas::is_formula(text) {
            self.escaped += 1;
            return self.write(&format!("'{text}"), out);
        }
        self.write(text, out);
    }

    fn write_number(&self, number: &str, out: &mut String) {
        if !self.has_decimal_comma {
            return self.write(number, out);
        }
        let number = number.replace('.', ",");
        // Beside other cells, semicolons or tabs show that the comma is no delimiter.
        match b";\t".contains(&self.delimiter) && !self.is_one_column && number != self.null {
            true => out.push_str(&number),
            false => self.write(&number, out),
        }
    }

    /// Quotes whatever a reader could take for null, for a blank row, for padding, for a byte-order
    /// mark or for a delimiter.
    fn write(&self, cell: &str, out: &mut String) {
        let special = |b: u8| b == self.delimiter || b == self.quote || b",;\t|\r\n".contains(&b);
        let is_blank = cell.trim().is_empty() || cell.starts_with([' ', '\u{feff}']);
        if !(is_blank || cell == self.null || cell.bytes().any(special)) {
            return out.push_str(cell);
        }
        let quote = char::from(self.quote);
        out.push(quote);
        for c in cell.chars() {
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
