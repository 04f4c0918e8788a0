//! Writing a file for `COPY … TO`.
//!
//! Rows go to a temporary file that takes the target's name only when it is whole and synced. So
//! a failed export leaves nothing behind, and an older file of that name untouched.

use arrow::array::{Array, ArrayRef};

use super::columns::distinct_names;
use super::parquet::writer::ParquetWriter;
use super::source::destination::Destination;
use super::text::formulas;
use super::text::writer::TextWriter;
use super::workbook::writer::WorkbookWriter;
use super::{Format, Options, Warnings};
use crate::error::Result;
use crate::value::Field;

/// An export under way. Dropping it discards what was written.
pub(crate) struct Export {
    destination: Destination,
    writer: Writer,
    warnings: Warnings,
    /// Whether a row of nothing but nulls looks like a blank line, which readers skip.
    hides_null_rows: bool,
}

enum Writer {
    Parquet(Box<ParquetWriter>),
    Text(Box<TextWriter>),
    Workbook(Box<WorkbookWriter>),
}

impl Export {
    pub fn create(path: &str, options: &Options, columns: &[Field]) -> Result<Self> {
        let format = options.format_of(path)?;
        options.check_for_writing(path, format)?;
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let columns = distinct_names(&names).into_iter().zip(columns);
        let columns: Vec<_> = columns.map(|(name, c)| Field::new(name, c.ty.clone())).collect();
        let (destination, file) = Destination::create(path, &options.allowance)?;
        let hides_null_rows = match format {
            Format::Csv | Format::Tsv => columns.len() > 1,
            other => other == Format::Xlsx,
        };
        let writer = match format {
            Format::Parquet => {
                Writer::Parquet(Box::new(ParquetWriter::new(path, file, options, &columns)?))
            }
            Format::Xlsx => {
                Writer::Workbook(Box::new(WorkbookWriter::new(path, file, options, columns)?))
            }
            _ => Writer::Text(Box::new(TextWriter::new(path, file, format, options, columns)?)),
        };
        Ok(Self { destination, writer, warnings: options.warnings.clone(), hides_null_rows })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let mut rows = 0..columns.first().map_or(0, |column| column.len());
        if self.hides_null_rows && rows.any(|row| columns.iter().all(|column| column.is_null(row)))
        {
            let name = self.destination.name();
            self.warnings
                .add(format!("{name}: rows of nothing but nulls may be skipped when it is read"));
        }
        match &mut self.writer {
            Writer::Parquet(writer) => writer.write(columns),
            Writer::Workbook(writer) => writer.write(columns),
            Writer::Text(writer) => writer.write(columns).map_err(|e| self.destination.failed(e)),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.writer {
            Writer::Parquet(writer) => writer.finish()?,
            Writer::Workbook(writer) => writer.finish()?,
            Writer::Text(writer) => {
                if writer.escaped() > 0 {
                    let (name, count) = (self.destination.name(), writer.escaped());
                    self.warnings.add(formulas::warning(name, count, "got a leading '"));
                }
                writer.finish().map_err(|error| self.destination.failed(error))?;
            }
        }
        self.destination.publish()
    }
}
