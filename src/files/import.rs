//! Reading all the files that a path names, into a table's columns or as a table of their own.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;

use super::cell_file::{CellFile, Pass};
use super::columns::{Batch, Origin, Projection};
use super::infer::profile::InferredType;
use super::parquet::reader::ParquetFile;
use super::pipeline::{self, Jobs};
use super::source::folders::{FolderColumn, folder_columns};
use super::source::input::{self, Input};
use super::{Format, Options, convert};
use crate::error::{Error, Result};
use crate::interrupt::begin_stage;
use crate::progress::Activity;
use crate::value::cast::{Cast, cast_value, localize};
use crate::value::{Field, Value, same_name};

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
        let folders = folder_columns(&name);
        let is_given =
            |i: &usize| places[*i].is_some() || folder_of(&folders, &columns[*i]).is_some();
        let present: Vec<usize> = (0..columns.len()).filter(is_given).collect();
        let (expected, first) = given.get_or_insert_with(|| (present.clone(), name.clone()));
        if *expected != present {
            return Err(Error::invalid(format!(
                "{name} and {first} have different columns; import them one at a time"
            )));
        }
        let wanted = present.iter().map(|i| origin(places[*i], &folders, &columns[*i], options));
        parts.push((file, wanted.collect::<Result<_>>()?));
    }
    let batches =
        read(parts, Pass::First, options.allowance.threads).map(|batch| Ok(batch?.columns));
    let columns = given.map_or_else(|| (0..columns.len()).collect(), |(given, _)| given);
    Ok(Import { columns, batches: Box::new(batches) })
}

/// The innermost of a file's folders that is named after `field`.
fn folder_of<'a>(folders: &'a [FolderColumn], field: &Field) -> Option<&'a FolderColumn> {
    folders.iter().rfind(|folder| same_name(&folder.name, &field.name))
}

/// `field` with the origin of its values: its `place` in a file, or else one of the file's `folders`.
fn origin(
    place: Option<usize>,
    folders: &[FolderColumn],
    field: &Field,
    options: &Options,
) -> Result<(Origin, Field)> {
    let origin = match (place, folder_of(folders, field)) {
        (Some(place), _) => Origin::Place(place),
        (None, Some(FolderColumn { folder, value: Some(text), .. })) => {
            let value = localize(Value::Text(text.clone()), &field.ty, options.zone)
                .and_then(|value| cast_value(value, &field.ty, Cast::Assignment));
            Origin::Constant(value.map_err(|error| error.context(format_args!("folder {folder}")))?)
        }
        (None, _) => Origin::Constant(Value::Null),
    };
    Ok((origin, field.clone()))
}

/// Files read as a table. Their columns are united by name.
pub(crate) struct FileTable {
    fields: Vec<Field>,
    /// Each file, with the origin of each of `fields`.
    files: Vec<(File, Projection)>,
    rows: usize,
    threads: usize,
}

impl FileTable {
    /// Infers the types, which reads text files to their end.
    pub fn open(path: &str, options: &Options) -> Result<Self> {
        options.check_for_reading()?;
        if options.ignore_extra_columns {
            return Err(Error::invalid(
                "option IGNORE_EXTRA_COLUMNS is only for COPY into a table",
            ));
        }
        let (mut columns, mut opened, mut rows) = (UnitedColumns::default(), Vec::new(), 0);
        for input in input::expand(path, &options.pipes, &options.allowance)? {
            let name = input.name().to_owned();
            let file = File::open(input, options, None)?;
            let (found, count) = match &file {
                File::Cells(file) => file.infer_columns()?,
                File::Parquet(file) => (file.infer_columns()?, file.rows),
            };
            rows += count;
            let mut places = Vec::new();
            for (place, column, inferred) in found {
                let index = columns.add(&name, column, inferred)?;
                places.resize(places.len().max(index + 1), None);
                places[index] = Some(place);
            }
            // A folder that the path spells out is the same for all the files, and adds no column.
            let mut folders = folder_columns(&name);
            folders.retain(|column| !path.split('/').any(|part| part == column.folder));
            for folder in &folders {
                if places.get(columns.position(&folder.name)).is_none_or(Option::is_none) {
                    let inferred = InferredType::of_folder(folder.value.as_deref());
                    columns.add(&name, folder.name.clone(), inferred)?;
                }
            }
            opened.push((file, places, folders));
        }
        if columns.0.is_empty() {
            return Err(Error::invalid(format!("{path} has no rows to take columns from")));
        }
        let fields = columns.0.into_iter().map(|(name, inferred)| Field::new(name, inferred.ty()));
        let (fields, mut files) = (fields.collect::<Vec<_>>(), Vec::new());
        for (mut file, mut places, folders) in opened {
            places.resize(fields.len(), None);
            if let File::Cells(file) = &mut file {
                Arc::make_mut(file).note_types(&places, &fields);
            }
            let origins =
                places.iter().zip(&fields).map(|(at, field)| origin(*at, &folders, field, options));
            files.push((file, origins.collect::<Result<_>>()?));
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
        let parts = self.files.iter().map(|(file, origins)| {
            (file.clone(), projection.iter().map(|i| origins[*i].clone()).collect())
        });
        read(parts.collect(), Pass::Later, self.threads).map(move |batch| {
            let Batch { rows, columns } = batch?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        })
    }
}

/// The columns of several files, in the order in which they first appear.
#[derive(Default)]
struct UnitedColumns(Vec<(String, InferredType)>);

impl UnitedColumns {
    /// The position that the column `name` has, or would get.
    fn position(&self, name: &str) -> usize {
        self.0.iter().position(|(other, _)| same_name(other, name)).unwrap_or(self.0.len())
    }

    /// Adds a column of `file`, and gives its position.
    fn add(&mut self, file: &str, name: String, inferred: InferredType) -> Result<usize> {
        let position = self.position(&name);
        match self.0.get_mut(position) {
            Some((_, known)) => known
                .unite(inferred)
                .map_err(|e| e.context(format!("{file}, column \"{name}\"")))?,
            None => self.0.push((name, inferred)),
        }
        Ok(position)
    }
}

/// A file whose layout is known. It holds nothing open, since a pattern may match thousands.
#[derive(Clone)]
enum File {
    Cells(Arc<CellFile>),
    Parquet(Arc<ParquetFile>),
}

impl File {
    fn open(input: Input, options: &Options, table: Option<&[Field]>) -> Result<Self> {
        let format = options.format_of(input.name())?;
        if let Some(problem) = options.foreign_ending(input.name()) {
            options
                .warnings
                .add(format!("{problem}, so this one is taken for CSV; give its FORMAT"));
        }
        Ok(match format {
            Format::Parquet => Self::Parquet(Arc::new(ParquetFile::open(input, options)?)),
            _ => Self::Cells(Arc::new(CellFile::open(input, format, options, table)?)),
        })
    }

    fn size(&self) -> u64 {
        match self {
            Self::Cells(file) => file.size(),
            Self::Parquet(file) => file.size(),
        }
    }

    /// The place in this file of each of the table's columns, or `None` if the file is empty.
    fn places(&self, table: &[Field]) -> Result<Option<Vec<Option<usize>>>> {
        match self {
            Self::Cells(file) => file.places(table),
            Self::Parquet(file) => file.places(table).map(Some),
        }
    }
}

fn read(
    parts: Vec<(File, Projection)>,
    pass: Pass,
    threads: usize,
) -> impl Iterator<Item = Result<Batch>> + Send {
    let stage = begin_stage(Activity::Reading, parts.iter().map(|(file, _)| file.size()).sum());
    let counted = stage.clone();
    let jobs = parts.into_iter().flat_map(move |(file, wanted)| -> Jobs<Batch> {
        let jobs = match file {
            File::Cells(file) => convert::batches(file, wanted, pass, &stage),
            File::Parquet(file) => file.batches(wanted, &stage),
        };
        jobs.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    });
    pipeline::run(Box::new(jobs), threads)
        .inspect(move |batch| counted.advance(0, batch.as_ref().map_or(0, |b| b.rows as u64)))
}
