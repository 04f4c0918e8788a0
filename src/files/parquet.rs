//! Users' Parquet files.
//!
//! Parquet has no type that holds a SQL interval, so intervals are written as text, and a note on
//! the column says which of its parts to read back as intervals. Other programs use Parquet's own
//! coarser one, of which the library reads either the months or the rest. So it is read twice.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field as ArrowField, IntervalUnit, Schema, SchemaRef};
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, ConvertedType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::Type as ParquetType;

use super::Options;
use super::columns::{Batch, Projection, column_named, distinct_names, match_names};
use super::infer::profile::{InferredColumn, InferredType};
use super::pipeline::{Job, Jobs};
use super::source::input::{Cursor, Input};
use crate::error::{Error, Result};
use crate::table::annotated;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type};

const BATCH_ROWS: usize = 8192;
const BATCHES_IN_ALLOWANCE: usize = 16;
const ROW_GROUP_ROWS: usize = 128 << 10;
const ROW_GROUP_BYTES: usize = 64 << 20;
/// Field metadata: for each scalar part of the column in order, `1` if it is an interval.
const INTERVALS_KEY: &str = "silt.intervals";

pub(super) struct ParquetFile {
    input: Input,
    schema: SchemaRef,
    /// Parquet's own word on each column. Arrow's schema lacks some of it.
    stored: Arc<ParquetType>,
    pub rows: usize,
    batch_rows: usize,
}

impl ParquetFile {
    pub fn open(input: Input, options: &Options) -> Result<Self> {
        let builder = builder(&input, ArrowReaderOptions::new())?;
        let mut leaves = builder.parquet_schema().columns().iter();
        let nested_interval = leaves.find(|leaf| {
            leaf.converted_type() == ConvertedType::INTERVAL && leaf.path().parts().len() > 1
        });
        if let Some(leaf) = nested_interval {
            return Err(unreadable(
                &input,
                format!("the nested INTERVAL {} is not supported", leaf.path()),
            ));
        }
        let size = |number: i64| usize::try_from(number).unwrap_or(0);
        let groups = builder.metadata().row_groups().iter();
        let widths = groups.map(|group| size(group.total_byte_size() / group.num_rows().max(1)));
        let batch_bytes = options.allowance.bytes / BATCHES_IN_ALLOWANCE;
        Ok(Self {
            input,
            schema: builder.schema().clone(),
            stored: builder.parquet_schema().root_schema_ptr(),
            rows: size(builder.metadata().file_metadata().num_rows()),
            batch_rows: (batch_bytes / widths.max().unwrap_or(0).max(1)).clamp(1, BATCH_ROWS),
        })
    }

    fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    pub fn places(&self, table: &[Field]) -> Result<Vec<Option<usize>>> {
        let names = self.names();
        if names.len() == table.len() && names.iter().all(|n| column_named(n, table).is_none()) {
            return Ok((0..table.len()).map(Some).collect());
        }
        match_names(&distinct_names(&names), table).map_err(|e| e.context(self.input.name()))
    }

    pub fn infer_columns(&self) -> Result<Vec<InferredColumn>> {
        let columns = distinct_names(&self.names()).into_iter().zip(self.schema.fields());
        let columns = columns.enumerate().map(|(place, (name, stored))| {
            let context = |error: Error| error.context(self.column_name(&name));
            let mut ty = Field::from_arrow(stored).map_err(context)?.ty;
            if self.is_stored_as(place, ConvertedType::JSON) {
                ty = Type::Json;
            }
            let mut notes = stored.metadata().get(INTERVALS_KEY).map_or("", String::as_str).chars();
            for_each_scalar(&mut ty, &mut |part| {
                if notes.next() == Some('1') {
                    *part = Type::Interval;
                }
            });
            Ok((place, name, InferredType::declared(ty)))
        });
        columns.collect()
    }

    fn is_stored_as(&self, place: usize, ty: ConvertedType) -> bool {
        self.stored.get_fields()[place].get_basic_info().converted_type() == ty
    }

    fn column_name(&self, name: &str) -> String {
        format!("{}, column \"{name}\"", self.input.name())
    }

    pub fn batches(self: Arc<Self>, wanted: Projection) -> Result<Jobs<Batch>> {
        let mut places: Vec<usize> = wanted.iter().filter_map(|(place, _)| *place).collect();
        places.sort_unstable();
        places.dedup();
        let is_interval = |place: &usize| self.is_stored_as(*place, ConvertedType::INTERVAL);
        let intervals: Vec<_> = places.iter().copied().filter(is_interval).collect();
        let mut reader = self.reader(&places, IntervalUnit::DayTime)?;
        let months =
            (!intervals.is_empty()).then(|| self.reader(&intervals, IntervalUnit::YearMonth));
        let (mut months, places) = (months.transpose()?, Arc::new((places, intervals)));
        let input = self.input.clone();
        let batches = std::iter::from_fn(move || next_batch(&mut reader, &input));
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            let months =
                months.as_mut().and_then(|months| next_batch(months, &self.input)).transpose()?;
            let (file, wanted, places) = (self.clone(), wanted.clone(), places.clone());
            Ok(Box::new(move || {
                Batch::build(batch.num_rows(), &wanted, |place, field| {
                    let (places, intervals) = &*places;
                    let mut stored = batch.column(places.partition_point(|p| *p < place)).clone();
                    if let (Some(months), Ok(at)) = (&months, intervals.binary_search(&place)) {
                        let whole = |part| arrow::compute::cast(part, &Type::Interval.to_arrow());
                        let (months, rest) = (whole(months.column(at))?, whole(&stored)?);
                        stored = arrow::compute::kernels::numeric::add(&months, &rest)?;
                    }
                    cast_array(&stored, &field.ty, Cast::Assignment)
                        .map_err(|error| error.context(file.column_name(&field.name)))
                })
            }) as Job<Batch>)
        })))
    }

    /// A reader of the columns at `places`, which gives the part of each interval that `unit` says.
    fn reader(&self, places: &[usize], unit: IntervalUnit) -> Result<ParquetRecordBatchReader> {
        let fields = self.schema.fields().iter().enumerate().map(|(place, field)| {
            match self.is_stored_as(place, ConvertedType::INTERVAL) {
                true => ArrowField::clone(field).with_data_type(DataType::Interval(unit)).into(),
                false => field.clone(),
            }
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let builder = builder(&self.input, ArrowReaderOptions::new().with_schema(schema))?;
        if builder.parquet_schema().root_schema_ptr() != self.stored {
            return Err(Error::io("read", self.input.name(), "it changed while it was being read"));
        }
        let mask = ProjectionMask::roots(builder.parquet_schema(), places.iter().copied());
        let reader = builder.with_projection(mask).with_batch_size(self.batch_rows).build();
        reader.map_err(|error| unreadable(&self.input, error))
    }
}

fn builder(
    input: &Input,
    options: ArrowReaderOptions,
) -> Result<ParquetRecordBatchReaderBuilder<Cursor>> {
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(input.file()?, options)
        .map_err(|error| unreadable(input, error))?;
    let chunks = builder.metadata().row_groups().iter().flat_map(|group| group.columns());
    let mut numbers = chunks.flat_map(|chunk| {
        [
            chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()),
            chunk.compressed_size(),
        ]
    });
    if numbers.any(|number| number < 0) {
        return Err(unreadable(input, "its footer is damaged"));
    }
    Ok(builder)
}

/// The library panics on some kinds of damage, since pages carry no checksum that it could test.
fn next_batch(reader: &mut ParquetRecordBatchReader, input: &Input) -> Option<Result<RecordBatch>> {
    match catch_unwind(AssertUnwindSafe(|| reader.next())) {
        Ok(batch) => Some(batch?.map_err(|error| unreadable(input, error))),
        Err(_) => Some(Err(unreadable(input, "it is damaged"))),
    }
}

fn unreadable(input: &Input, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {} as Parquet: {cause}", input.name()))
}

fn for_each_scalar(ty: &mut Type, visit: &mut impl FnMut(&mut Type)) {
    if ty.is_scalar() {
        visit(ty);
    }
    for child in ty.children_mut() {
        for_each_scalar(&mut child.ty, visit);
    }
}

pub(super) struct ParquetWriter {
    name: String,
    writer: ArrowWriter<File>,
    schema: SchemaRef,
    stored_types: Vec<Type>,
}

impl ParquetWriter {
    pub fn new(name: &str, file: File, options: &Options, columns: &[Field]) -> Result<Self> {
        let compression = match options.compression.as_deref() {
            None | Some("snappy") => Compression::SNAPPY,
            Some("zstd") => Compression::ZSTD(Default::default()),
            Some("gzip") => Compression::GZIP(Default::default()),
            Some("none" | "uncompressed") => Compression::UNCOMPRESSED,
            Some(other) => {
                return Err(Error::invalid(format!(
                    "COMPRESSION for Parquet is snappy, zstd, gzip or none, not \"{other}\""
                )));
            }
        };
        let (stored_types, fields): (Vec<_>, Vec<_>) = columns.iter().map(as_stored).unzip();
        let schema = Arc::new(Schema::new(fields));
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES.min(options.allowance.bytes / 2)));
        let writer = annotated(&schema, columns).and_then(|stored| {
            let options = ArrowWriterOptions::new().with_properties(properties.build());
            ArrowWriter::try_new_with_options(
                file,
                schema.clone(),
                options.with_parquet_schema(stored),
            )
        });
        let writer = writer.map_err(|error| Error::io("write", name, error))?;
        Ok(Self { name: name.to_owned(), writer, schema, stored_types })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let stored = columns.iter().zip(&self.stored_types);
        let stored = stored.map(|(column, ty)| cast_array(column, ty, Cast::Explicit));
        let batch = RecordBatch::try_new(self.schema.clone(), stored.collect::<Result<_>>()?)?;
        self.writer.write(&batch).map_err(|error| self.failed(error))
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.finish().map(drop).map_err(|error| self.failed(error))
    }

    fn failed(&self, error: ParquetError) -> Error {
        Error::io("write", &self.name, error)
    }
}

fn as_stored(column: &Field) -> (Type, ArrowField) {
    let mut stored = Field::new(&column.name, column.ty.clone());
    let mut notes = String::new();
    for_each_scalar(&mut stored.ty, &mut |part| {
        notes.push(if *part == Type::Interval { '1' } else { '0' });
        if *part == Type::Interval {
            *part = Type::Text;
        }
    });
    let mut field = stored.to_arrow();
    if notes.contains('1') {
        field.metadata_mut().insert(INTERVALS_KEY.to_owned(), notes);
    }
    (stored.ty, field)
}
