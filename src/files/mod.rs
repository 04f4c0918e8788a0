//! Users' files: CSV, JSON, JSON Lines and Parquet, in and out.
//!
//! A file is read into columns that a table already has ([`read_into`]), or as a table of its own
//! whose types are inferred ([`FileTable`]). Text formats share one route:
//!
//! ```text
//! input -> text -> csv | json | pg_text -> cells -> convert -> Arrow columns
//!                                                -> infer   -> types
//! ```
//!
//! Nothing is guessed from a sample of the values. Where a value reads two ways, the rest of its
//! column decides (`survey`), and if that leaves it open, the import stops and names an option.

mod cells;
mod convert;
mod csv;
mod dates;
mod draft;
mod export;
mod infer;
mod input;
mod json;
mod layout;
mod numbers;
mod objects;
mod options;
mod output;
mod parquet;
mod pg_text;
mod pipeline;
mod sheet;
mod survey;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::SchemaRef;

pub(crate) use export::Export;
pub(crate) use input::Pipes;
pub(crate) use options::{Format, Options};

use self::infer::Guess;
use self::input::Input;
use self::parquet::ParquetFile;
use self::pipeline::Jobs;
use self::sheet::Sheet;
use crate::catalog::MAX_COLUMNS;
use crate::error::{Error, Result};
use crate::value::{Field, same_name};

/// What reading or writing files may use.
#[derive(Clone)]
pub(crate) struct Allowance {
    /// For the rows in flight. One row may be larger.
    pub bytes: usize,
    pub threads: usize,
    /// Asked between pieces of work. Its error stops the work.
    pub proceed: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { bytes: 64 << 20, threads: 2, proceed: Arc::new(|| Ok(())) }
    }
}

/// Rows on their way from files into a table.
pub(crate) struct Import {
    /// Which of the table's columns the files give, in the table's order.
    pub columns: Vec<usize>,
    /// Those columns, in file order. Nothing follows an error.
    pub batches: Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>,
}

/// Reads the files that `path` names as values for `columns`.
pub(crate) fn read_into(path: &str, options: &Options, columns: &[Field]) -> Result<Import> {
    options.check_for_reading()?;
    let mut given: Option<(Vec<usize>, String)> = None;
    let mut parts = Vec::new();
    for input in input::expand(path, options)? {
        let name = input.name().to_owned();
        let file = File::open(input, options, Some(columns))?;
        let Some(places) = file.places(columns)? else { continue };
        let present: Vec<usize> = (0..columns.len()).filter(|i| places[*i].is_some()).collect();
        let (expected, first) = given.get_or_insert_with(|| (present.clone(), name.clone()));
        if *expected != present {
            return Err(Error::invalid(format!(
                "{name} and {first} have different columns; import them one at a time"
            )));
        }
        parts.push((file, present.iter().map(|i| (places[*i], columns[*i].clone())).collect()));
    }
    let batches = read(parts, options.allowance.threads).map(|batch| Ok(batch?.columns));
    let columns = given.map_or_else(|| (0..columns.len()).collect(), |(given, _)| given);
    Ok(Import { columns, batches: Box::new(batches) })
}

/// Files read as a table. Their columns are united by name.
pub(crate) struct FileTable {
    fields: Vec<Field>,
    /// Each file, with the place that each of `fields` has in it.
    files: Vec<(File, Vec<Option<usize>>)>,
    rows: usize,
    threads: usize,
}

impl FileTable {
    /// Infers the types, which reads text files to their end.
    pub fn open(path: &str, options: &Options) -> Result<Self> {
        options.check_for_reading()?;
        let mut columns: Vec<(String, Guess)> = Vec::new();
        let (mut files, mut rows) = (Vec::new(), 0);
        for input in input::expand(path, options)? {
            let name = input.name().to_owned();
            let file = File::open(input, options, None)?;
            let (guesses, count) = match &file {
                File::Text(sheet) => sheet.guess_columns()?,
                File::Parquet(file) => (file.guess_columns()?, file.rows),
            };
            rows += count;
            let mut places = vec![None; columns.len()];
            for (place, column, guess) in guesses {
                let known = columns.iter().position(|(other, _)| same_name(other, &column));
                match known {
                    Some(index) => {
                        let context = || format!("{name}, column \"{column}\"");
                        columns[index].1.unite(guess).map_err(|e| e.context(context()))?;
                        places[index] = Some(place);
                    }
                    None => {
                        columns.push((column, guess));
                        places.push(Some(place));
                    }
                }
            }
            files.push((file, places));
        }
        if columns.is_empty() {
            return Err(Error::invalid(format!("{path} has no rows to take columns from")));
        }
        let fields = columns.into_iter().map(|(name, guess)| Field::new(name, guess.ty()));
        let fields: Vec<_> = fields.collect();
        for (file, places) in &mut files {
            if let File::Text(sheet) = file {
                Arc::make_mut(sheet).note_types(places, &fields);
            }
        }
        Ok(Self { fields, files, rows, threads: options.allowance.threads })
    }

    /// About how many rows there are.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The rows in file order, with the fields that `projection` lists and `schema` describes.
    pub fn read(
        &self,
        projection: &[usize],
        schema: SchemaRef,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let parts = self.files.iter().map(|(file, places)| {
            let wanted = |i: &usize| (places.get(*i).copied().flatten(), self.fields[*i].clone());
            (file.clone(), projection.iter().map(wanted).collect())
        });
        read(parts.collect(), self.threads).map(move |batch| {
            let Batch { rows, columns } = batch?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        })
    }
}

/// The fields to produce, each with its place in the file. A field with no place is null.
type Wanted = Arc<[(Option<usize>, Field)]>;

struct Batch {
    rows: usize,
    columns: Vec<ArrayRef>,
}

impl Batch {
    fn build(
        rows: usize,
        wanted: &Wanted,
        column: impl Fn(usize, &Field) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let columns = wanted.iter().map(|(place, field)| match place {
            Some(place) => column(*place, field),
            None => Ok(new_null_array(&field.ty.to_arrow(), rows)),
        });
        Ok(Self { rows, columns: columns.collect::<Result<_>>()? })
    }
}

/// A file whose layout is known. It holds nothing open, since a pattern may match thousands.
#[derive(Clone)]
enum File {
    Text(Arc<Sheet>),
    Parquet(Arc<ParquetFile>),
}

impl File {
    fn open(input: Input, options: &Options, table: Option<&[Field]>) -> Result<Self> {
        let format = options.format_of(input.name())?;
        Ok(match format {
            Format::Parquet => Self::Parquet(Arc::new(ParquetFile::open(input, options)?)),
            _ => Self::Text(Arc::new(Sheet::open(input, format, options, table)?)),
        })
    }

    /// The place in this file of each of the table's columns, or `None` if the file is empty.
    fn places(&self, table: &[Field]) -> Result<Option<Vec<Option<usize>>>> {
        match self {
            Self::Text(sheet) => sheet.places(table),
            Self::Parquet(file) => file.places(table).map(Some),
        }
    }
}

fn read(parts: Vec<(File, Wanted)>, threads: usize) -> impl Iterator<Item = Result<Batch>> + Send {
    let jobs = parts.into_iter().flat_map(|(file, wanted)| -> Jobs<Batch> {
        let jobs = match file {
            File::Text(sheet) => sheet.batches(wanted),
            File::Parquet(file) => file.batches(wanted),
        };
        jobs.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    });
    pipeline::run(Box::new(jobs), threads)
}

/// The place among `names` of each of the table's columns. Empty names are passed over.
fn match_names(names: &[String], table: &[Field]) -> Result<Vec<Option<usize>>> {
    let mut places = vec![None; table.len()];
    for (place, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let index = column_named(name, table).ok_or_else(|| unknown_column(name, table))?;
        if places[index].replace(place).is_some() {
            return Err(Error::invalid(format!("column \"{name}\" appears twice")));
        }
    }
    Ok(places)
}

fn column_named(name: &str, table: &[Field]) -> Option<usize> {
    let exact = table.iter().position(|field| same_name(&field.name, name));
    exact.or_else(|| table.iter().position(|field| same_name(field.name.trim(), name.trim())))
}

fn unknown_column(name: &str, table: &[Field]) -> Error {
    let known = table.iter().map(|field| field.name.as_str());
    Error::unknown_column(format!("the table has no column \"{name}\""), name, known)
}

/// Names for a table made from a file: an empty one gets its position, a repeated one a suffix.
fn distinct_names(names: &[String]) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let distinct = names.iter().enumerate().map(|(place, name)| {
        let stem = if name.is_empty() { format!("column{}", place + 1) } else { name.clone() };
        let mut name = stem.clone();
        for suffix in 2.. {
            if taken.insert(name.to_lowercase()) {
                break;
            }
            name = format!("{stem}_{suffix}");
        }
        name
    });
    distinct.collect()
}
