//! Writing rows as a workbook of one sheet.
//!
//! A value becomes a number or a date only if a spreadsheet holds it exactly. Any other is written
//! as text, which is never a formula.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::ArrayRef;
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::{DIGITS, MAX_COLUMNS, MAX_ROWS, dates, significant_digits};
use crate::error::{Error, Result};
use crate::files::Options;
use crate::value::{Field, Type, Value, array};

pub(crate) struct WorkbookWriter {
    name: String,
    file: File,
    workbook: Workbook,
    /// Each column, with the format in which its numbers or dates are shown.
    columns: Vec<(Field, Format)>,
    next_row: u32,
}

impl WorkbookWriter {
    pub fn new(name: &str, file: File, options: &Options, columns: Vec<Field>) -> Result<Self> {
        if columns.len() > MAX_COLUMNS as usize {
            return Err(Error::limit(format!("{name}: a sheet holds only {MAX_COLUMNS} columns")));
        }
        let has_header = options.header != Some(false);
        let mut workbook = Workbook::new();
        guarded(name, || {
            let sheet = workbook.add_worksheet_with_constant_memory()?;
            if let Some(name) = &options.sheet {
                sheet.set_name(name)?;
            }
            for (place, column) in (0..).zip(&columns) {
                // A date that is wider than its column is shown as `####`.
                sheet
                    .set_column_width(place, number_format(&column.ty).len().max(10) as u32 + 2)?;
                if has_header {
                    sheet.write_string(0, place, &column.name)?;
                }
            }
            Ok(())
        })?;
        let with_format = |column: Field| {
            let format = Format::new().set_num_format(number_format(&column.ty));
            (column, format)
        };
        let columns = columns.into_iter().map(with_format).collect();
        Ok(Self { name: name.to_owned(), file, workbook, columns, next_row: has_header.into() })
    }

    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let rows = arrays.first().map_or(0, |array| array.len());
        if rows > (MAX_ROWS - self.next_row) as usize {
            return Err(Error::limit(format!(
                "{}: a sheet holds only {MAX_ROWS} rows; write CSV or Parquet",
                self.name
            )));
        }
        for row in 0..rows {
            for ((place, array), (column, format)) in (0..).zip(arrays).zip(&self.columns) {
                let value = array::unpadded_at(array, row, &column.ty);
                let written = guarded(&self.name, || {
                    let sheet = self.workbook.worksheet_from_index(0)?;
                    write_cell(sheet, (self.next_row, place), &value, format)
                });
                let line = self.next_row + 1;
                written
                    .map_err(|e| e.context(format!("row {line}, column \"{}\"", column.name)))?;
            }
            self.next_row += 1;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let mut file = BufWriter::new(self.file);
        guarded(&self.name, || self.workbook.save_to_writer(&mut file))?;
        file.flush().map_err(|error| Error::io("write", &self.name, error))
    }
}

/// Does `work`, in which the library panics if its temporary file cannot be written.
fn guarded(name: &str, work: impl FnOnce() -> Result<(), XlsxError>) -> Result<()> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.map_err(|_| Error::io("write", name, "is the temporary folder full?"))?;
    outcome.map_err(|error| match error {
        XlsxError::IoError(_) | XlsxError::ZipError(_) | XlsxError::TempFileError(..) => {
            Error::io("write", name, error)
        }
        XlsxError::MaxStringLengthExceeded => {
            Error::limit(format!("a cell of {name} holds only 32,767 characters"))
        }
        XlsxError::SheetnameCannotBeBlank(_)
        | XlsxError::SheetnameLengthExceeded(_)
        | XlsxError::SheetnameContainsInvalidCharacter(_)
        | XlsxError::SheetnameStartsOrEndsWithApostrophe(_) => Error::invalid(
            r"a sheet's name has 1 to 31 characters, none of []:*?/\, and no ' at either end",
        ),
        _ => Error::invalid(format!("cannot write {name}: {error}")),
    })
}

fn number_format(ty: &Type) -> String {
    match ty {
        Type::Decimal { scale: scale @ 1..=15, .. } => format!("0.{}", "0".repeat((*scale).into())),
        _ if ty.is_integer() => "0".into(),
        _ => match ty.base() {
            Type::Date => "yyyy-mm-dd".into(),
            Type::Time => "hh:mm:ss".into(),
            Type::Timestamp => "yyyy-mm-dd hh:mm:ss".into(),
            _ => "General".into(),
        },
    }
}

fn write_cell(
    sheet: &mut Worksheet,
    (row, place): (u32, u16),
    value: &Value,
    format: &Format,
) -> Result<(), XlsxError> {
    match (value, exact_number(value)) {
        (Value::Null, _) => return Ok(()),
        (Value::Boolean(value), _) => sheet.write_boolean(row, place, *value),
        (_, Some(number)) => sheet.write_number_with_format(row, place, number, format),
        _ => sheet.write_string(row, place, value.to_string()),
    }
    .map(drop)
}

/// The number that stands for `value` in a sheet, if there is one that loses nothing.
fn exact_number(value: &Value) -> Option<f64> {
    let number: f64 = match value {
        Value::Double(number) => *number,
        Value::Real(number) => number.to_string().parse().ok()?,
        Value::Integer(_) | Value::Decimal(_) => {
            let text = Some(value.to_string()).filter(|text| significant_digits(text) <= DIGITS)?;
            text.parse().ok().filter(|number: &f64| number.abs() < 1e15)?
        }
        _ => dates::to_serial(value)?,
    };
    number.is_finite().then_some(number)
}
