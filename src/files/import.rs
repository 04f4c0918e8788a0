//! Reading all the files that a path names, into a table's columns or as a table of their own.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;

use super::columns::{Batch, Projection};
use super::infer::profile::InferredType;
use super::parquet::ParquetFile;
use super::pipeline::{self, Jobs};
use super::source::input::{self, Input};
use super::text_file::TextFile;
use super::{Format, Options, convert};
use crate::error::{Error, Result};
use crate::value::{Field, same_name};

/// Rows on their way from files into a table.
pub(crate) struct Import {
    /// Which of the table's columns the files give, in the table's order.
    pub columns: Vec<usize>,
    /// The values of those columns, with the rows in file order. Nothing follows an error.
    pub batches: Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>,
}

/// Reads the files that `path` names as values for `columns`.
pub(crate) fn read_into(path: &str, options: &Options, columns: &[Field]) -> Result<Import> {
    options.check_for_reading()?;
    let mut given: Option<(Vec<usize>, String)> = None;
    let mut parts = Vec::new();
    for input in input::expand(path, &options.pipes, &options.allowance)? {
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
        let mut columns: Vec<(String, InferredType)> = Vec::new();
        let (mut files, mut rows) = (Vec::new(), 0);
        for input in input::expand(path, &options.pipes, &options.allowance)? {
            let name = input.name().to_owned();
            let file = File::open(input, options, None)?;
            let (found, count) = match &file {
                File::Text(text) => text.infer_columns()?,
                File::Parquet(file) => (file.infer_columns()?, file.rows),
            };
            rows += count;
            let mut places = vec![None; columns.len()];
            for (place, column, inferred) in found {
                let known = columns.iter().position(|(other, _)| same_name(other, &column));
                match known {
                    Some(index) => {
                        let context = || format!("{name}, column \"{column}\"");
                        columns[index].1.unite(inferred).map_err(|e| e.context(context()))?;
                        places[index] = Some(place);
                    }
                    None => {
                        columns.push((column, inferred));
                        places.push(Some(place));
                    }
                }
            }
            files.push((file, places));
        }
        if columns.is_empty() {
            return Err(Error::invalid(format!("{path} has no rows to take columns from")));
        }
        let fields = columns.into_iter().map(|(name, inferred)| Field::new(name, inferred.ty()));
        let fields: Vec<_> = fields.collect();
        for (file, places) in &mut files {
            if let File::Text(text) = file {
                Arc::make_mut(text).note_types(places, &fields);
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

/// A file whose layout is known. It holds nothing open, since a pattern may match thousands.
#[derive(Clone)]
enum File {
    Text(Arc<TextFile>),
    Parquet(Arc<ParquetFile>),
}

impl File {
    fn open(input: Input, options: &Options, table: Option<&[Field]>) -> Result<Self> {
        let format = options.format_of(input.name())?;
        Ok(match format {
            Format::Parquet => Self::Parquet(Arc::new(ParquetFile::open(input, options)?)),
            _ => Self::Text(Arc::new(TextFile::open(input, format, options, table)?)),
        })
    }

    /// The place in this file of each of the table's columns, or `None` if the file is empty.
    fn places(&self, table: &[Field]) -> Result<Option<Vec<Option<usize>>>> {
        match self {
            Self::Text(text) => text.places(table),
            Self::Parquet(file) => file.places(table).map(Some),
        }
    }
}

fn read(
    parts: Vec<(File, Projection)>,
    threads: usize,
) -> impl Iterator<Item = Result<Batch>> + Send {
    let jobs = parts.into_iter().flat_map(|(file, wanted)| -> Jobs<Batch> {
        let jobs = match file {
            File::Text(text) => convert::batches(text, wanted),
            File::Parquet(file) => file.batches(wanted),
        };
        jobs.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    });
    pipeline::run(Box::new(jobs), threads)
}
