//! Writing a file for `COPY … TO`.
//!
//! Rows go to a temporary file that takes the target's name only when it is whole and synced. So
//! a failed export leaves nothing behind, and an older file of that name untouched.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write};

use arrow::array::ArrayRef;
use flate2::write::GzEncoder;

use super::output::Output;
use super::parquet::ParquetWriter;
use super::{Format, Options, convert, distinct_names, json, pg_text};
use crate::error::{Error, Result};
use crate::value::{Field, Value, array};

/// An export under way. Dropping it discards what was written.
pub(crate) struct Export {
    output: Output,
    writer: Writer,
}

enum Writer {
    Parquet(Box<ParquetWriter>),
    Text(Box<TextWriter>),
}

impl Export {
    pub fn create(path: &str, options: &Options, columns: &[Field]) -> Result<Self> {
        options.check_for_writing()?;
        let format = options.format_of(path)?;
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let columns = distinct_names(&names).into_iter().zip(columns);
        let columns: Vec<_> = columns.map(|(name, c)| Field::new(name, c.ty.clone())).collect();
        let (output, file) = Output::create(path, &options.allowance)?;
        let writer = match format {
            Format::Parquet => {
                Writer::Parquet(Box::new(ParquetWriter::new(path, file, options, &columns)?))
            }
            _ => Writer::Text(Box::new(TextWriter::new(path, file, format, options, columns)?)),
        };
        Ok(Self { output, writer })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        match &mut self.writer {
            Writer::Parquet(writer) => writer.write(columns),
            Writer::Text(writer) => writer.write(columns).map_err(|e| self.output.failed(e)),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.writer {
            Writer::Parquet(writer) => writer.finish()?,
            Writer::Text(writer) => writer.finish().map_err(|e| self.output.failed(e))?,
        }
        self.output.publish()
    }
}

enum Sink {
    Plain(File),
    Gzip(GzEncoder<File>),
}

struct TextWriter {
    sink: Sink,
    format: Format,
    csv: CsvStyle,
    columns: Vec<Field>,
    pending: String,
    has_rows: bool,
}

impl TextWriter {
    fn new(
        path: &str,
        file: File,
        format: Format,
        options: &Options,
        columns: Vec<Field>,
    ) -> Result<Self> {
        let by_name = if path.to_ascii_lowercase().ends_with(".gz") { "gzip" } else { "none" };
        let sink = match options.compression.as_deref().unwrap_or(by_name) {
            "gzip" => Sink::Gzip(GzEncoder::new(file, flate2::Compression::default())),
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
                csv.write(&column.name, true, &mut pending);
                pending.push(csv.delimiter.into());
            }
            pending.pop();
            pending.push('\n');
        }
        Ok(Self { sink, format, csv, columns, pending, has_rows: false })
    }

    fn write(&mut self, arrays: &[ArrayRef]) -> io::Result<()> {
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
                return json::write_object(members, out);
            }
            Format::JsonLines => json::write_object(members, out)?,
            _ => {
                for (value, column) in row.iter().zip(&self.columns) {
                    cell.clear();
                    write!(cell, "{value}")?;
                    if value.is_null() {
                        out.push_str(&self.csv.null);
                    } else if self.format == Format::Text {
                        pg_text::escape(cell, self.csv.delimiter.into(), out);
                    } else {
                        self.csv.write(cell, convert::is_text(&column.ty), out);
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

    fn finish(mut self) -> io::Result<()> {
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
    fn write(&self, cell: &str, is_text: bool, out: &mut String) {
        let is_formula = self.escape_formulas
            && is_text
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
