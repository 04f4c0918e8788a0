//! Reading a Parquet file's columns as SQL types.
//!
//! Other programs write intervals in Parquet's own coarse type, of which the library reads either the
//! months or the rest. So such a column is read twice.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, IntervalUnit, Schema, SchemaRef};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask};
use parquet::basic::ConvertedType;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr};

use super::types::{self, BareBytes};
use super::{INTERVALS_KEY, for_each_scalar};
use crate::error::{Error, Result};
use crate::files::Options;
use crate::files::columns::{Batch, Projection, distinct_names, match_names};
use crate::files::infer::profile::{ColumnProfile, InferredColumn, InferredType};
use crate::files::pipeline::{Job, Jobs};
use crate::files::source::input::{Cursor, Input};
use crate::files::spelling::numbers::Locale;
use crate::files::text::cells::CellKind;
use crate::progress::Stage;
use crate::value::cast::{Cast, cast_array, cast_column_in, depends_on_zone};
use crate::value::{Field, Type};

const BATCH_ROWS: usize = 8192;
const BATCHES_IN_ALLOWANCE: usize = 16;
/// With more places than this, a wide decimal cut to 38 digits would have little room before its point.
const MAX_KEPT_SCALE: i8 = 18;

pub(crate) struct ParquetFile {
    input: Input,
    options: Options,
    /// The columns as the library would read them.
    schema: SchemaRef,
    /// Parquet's own schema, which has annotations that Arrow's lacks.
    stored: SchemaDescPtr,
    bare: BareBytes,
    pub rows: usize,
    batch_rows: usize,
}

impl ParquetFile {
    pub fn open(input: Input, options: &Options) -> Result<Self> {
        let footer = footer(&input, &input.file()?, ArrowReaderOptions::new())?;
        let (file, groups) = (footer.metadata().file_metadata(), footer.metadata().row_groups());
        let nested_interval = file.schema_descr().columns().iter().find(|leaf| {
            leaf.converted_type() == ConvertedType::INTERVAL && leaf.path().parts().len() > 1
        });
        if let Some(leaf) = nested_interval {
            let problem = format!("the nested INTERVAL {} is not supported", leaf.path());
            return Err(unreadable(&input, problem));
        }
        let size = |number: i64| usize::try_from(number).unwrap_or(0);
        let widths = groups.iter().map(|g| size(g.total_byte_size() / g.num_rows().max(1)));
        let batch_bytes = options.allowance.bytes / BATCHES_IN_ALLOWANCE;
        let mut notes = file.key_value_metadata().into_iter().flatten();
        let has_arrow_schema = notes.any(|note| note.key == ARROW_SCHEMA_META_KEY);
        Ok(Self {
            input,
            options: options.clone(),
            schema: footer.schema().clone(),
            stored: file.schema_descr_ptr(),
            bare: if has_arrow_schema { BareBytes::Binary } else { BareBytes::MaybeText },
            rows: size(file.num_rows()),
            batch_rows: (batch_bytes / widths.max().unwrap_or(0).max(1)).clamp(1, BATCH_ROWS),
        })
    }

    pub fn size(&self) -> u64 {
        self.input.size()
    }

    fn names(&self) -> Vec<String> {
        let names = self.schema.fields().iter().map(|field| field.name().clone());
        distinct_names(&names.collect::<Vec<_>>())
    }

    /// The place of each of the table's columns. Columns and their fields match only by name.
    pub fn places(&self, table: &[Field]) -> Result<Vec<Option<usize>>> {
        let places = match_names(&self.names(), table, &self.options);
        let places = places.map_err(|error| error.context(self.input.name()))?;
        for (place, column) in places.iter().zip(table) {
            if let Some(place) = place {
                let own = Field::from_arrow(self.schema.field(*place));
                own.and_then(|own| types::check_field_names(&own.ty, &column.ty))
                    .map_err(|error| error.context(self.column_name(&column.name)))?;
            }
        }
        Ok(places)
    }

    pub fn infer_columns(&self) -> Result<Vec<InferredColumn>> {
        let columns = self.names().into_iter().enumerate().map(|(place, name)| {
            let ty = match self.schema.field(place).data_type() {
                DataType::Decimal256(39.., scale) if *scale > MAX_KEPT_SCALE => {
                    self.type_of_values(place)
                }
                _ => self.declared_type(place).map(InferredType::declared),
            };
            let ty = ty.map_err(|error| error.context(self.column_name(&name)))?;
            Ok((place, name, ty))
        });
        columns.collect()
    }

    fn declared_type(&self, place: usize) -> Result<Type> {
        if self.is_stored_as(place, ConvertedType::JSON) {
            return Ok(Type::Json);
        }
        let stored = self.schema.field(place).clone();
        let prepared = self.prepared_type(place, stored.data_type(), None);
        let stored = stored.with_data_type(prepared);
        let mut ty = Field::from_arrow(&stored)?.ty;
        let mut notes = stored.metadata().get(INTERVALS_KEY).map_or("", String::as_str).chars();
        for_each_scalar(&mut ty, &mut |part| {
            if notes.next() == Some('1') {
                *part = Type::Interval;
            }
        });
        Ok(ty)
    }

    /// The type that holds the values of a decimal column, as if they had come in a text file.
    fn type_of_values(&self, place: usize) -> Result<InferredType> {
        let (mut profile, options) = (ColumnProfile::default(), Options::default());
        for batch in self.reader(&[place], IntervalUnit::DayTime)? {
            (self.options.allowance.proceed)()?;
            let texts = strict_cast(batch?.column(0), &DataType::Utf8)?;
            let texts = texts.as_string::<i32>().iter().flatten();
            let cells =
                texts.map(|t| (t.trim_end_matches('0').trim_end_matches('.'), CellKind::Exact));
            profile.add(ColumnProfile::of(cells, &options, Locale::Unknown));
        }
        Ok(profile.infer())
    }

    fn leaves(&self, place: usize) -> impl Iterator<Item = &ColumnDescriptor> {
        let leaves = self.stored.columns().iter().enumerate();
        let own = leaves.filter(move |(leaf, _)| self.stored.get_column_root_idx(*leaf) == place);
        own.map(|(_, leaf)| leaf.as_ref())
    }

    fn prepared_type(&self, place: usize, decoded: &DataType, to: Option<&Type>) -> DataType {
        types::prepared(decoded, &mut self.leaves(place), to, self.bare)
    }

    fn is_stored_as(&self, place: usize, ty: ConvertedType) -> bool {
        self.stored.root_schema().get_fields()[place].get_basic_info().converted_type() == ty
    }

    fn column_name(&self, name: &str) -> String {
        format!("{}, column \"{name}\"", self.input.name())
    }

    pub fn batches(self: Arc<Self>, wanted: Projection, stage: &Stage) -> Result<Jobs<Batch>> {
        let (stage, row_bytes) = (stage.clone(), self.size() as f64 / self.rows.max(1) as f64);
        let mut places: Vec<usize> =
            wanted.iter().filter_map(|(origin, _)| origin.place()).collect();
        places.sort_unstable();
        places.dedup();
        let is_interval = |place: &usize| self.is_stored_as(*place, ConvertedType::INTERVAL);
        let intervals: Vec<_> = places.iter().copied().filter(is_interval).collect();
        let batches = self.reader(&places, IntervalUnit::DayTime)?;
        let months =
            (!intervals.is_empty()).then(|| self.reader(&intervals, IntervalUnit::YearMonth));
        let (mut months, places) = (months.transpose()?, Arc::new((places, intervals)));
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            stage.advance((row_bytes * batch.num_rows() as f64) as u64, 0);
            let months = months.as_mut().and_then(Iterator::next).transpose()?;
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
                    file.convert(place, &stored, &field.ty)
                        .map_err(|error| error.context(file.column_name(&field.name)))
                })
            }) as Job<Batch>)
        })))
    }

    /// The `decoded` values of the column at `place`, as values of type `to`.
    fn convert(&self, place: usize, decoded: &ArrayRef, to: &Type) -> Result<ArrayRef> {
        let prepared =
            strict_cast(decoded, &self.prepared_type(place, decoded.data_type(), Some(to)))?;
        let converted = match self.options.zone {
            Some(zone)
                if let Ok(from) = Type::from_arrow(prepared.data_type())
                    && depends_on_zone(&from, to) =>
            {
                cast_column_in(&prepared, &from, to, zone)?
            }
            _ => cast_array(&prepared, to, Cast::Assignment)?,
        };
        types::check_times(&converted)?;
        Ok(converted)
    }

    /// A reader of the columns at `places`, which gives the part of each interval that `unit` says.
    fn reader(&self, places: &[usize], unit: IntervalUnit) -> Result<Batches> {
        let mut leaves = self.stored.columns().iter().map(|leaf| leaf.as_ref());
        let decoded = |field: &FieldRef| {
            let ty = types::decoded(field.data_type(), &mut leaves, unit);
            field.as_ref().clone().with_data_type(ty)
        };
        let schema = Schema::new(self.schema.fields().iter().map(decoded).collect::<Vec<_>>());
        // The library refuses its own schema as a hint for some old layouts of lists and maps.
        let options = match schema.fields() == self.schema.fields() {
            true => ArrowReaderOptions::new(),
            false => ArrowReaderOptions::new().with_schema(Arc::new(schema)),
        };
        let file = self.input.file()?;
        let footer = footer(&self.input, &file, options)?;
        if footer.parquet_schema().root_schema() != self.stored.root_schema() {
            return Err(Error::io("read", self.input.name(), "it changed while it was being read"));
        }
        let missing = footer.metadata().file_metadata().num_rows();
        let mask = ProjectionMask::roots(&self.stored, places.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer);
        let builder = builder.with_projection(mask).with_batch_size(self.batch_rows);
        let reader = guarded(&self.input, || builder.build())?;
        Ok(Batches { reader: Some(reader), input: self.input.clone(), missing })
    }
}

fn strict_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    match (array.data_type(), to) {
        (from, to) if from == to => Ok(array.clone()),
        (DataType::FixedSizeBinary(_), _) => {
            strict_cast(&arrow::compute::cast(array, &DataType::Binary)?, to)
        }
        _ => Ok(cast_with_options(array, to, &options)?),
    }
}

/// The file's footer. Its count of rows is that of the row groups, since some writers leave it at 0.
fn footer(
    input: &Input,
    file: &Cursor,
    options: ArrowReaderOptions,
) -> Result<ArrowReaderMetadata> {
    let metadata = guarded(input, || ParquetMetaDataReader::new().parse_and_finish(file))?;
    let groups = metadata.row_groups();
    let chunks = groups.iter().flat_map(|group| group.columns());
    let numbers = chunks.flat_map(|chunk| {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        [start, chunk.compressed_size()]
    });
    let mut counts = groups.iter().map(|group| group.num_rows());
    let is_sound = numbers.chain(counts.clone()).all(|number| number >= 0);
    let rows = counts.try_fold(0, i64::checked_add).filter(|_| is_sound);
    let rows = rows.ok_or_else(|| unreadable(input, "its footer is damaged"))?;
    let stated = metadata.file_metadata();
    if stated.num_rows() != 0 && stated.num_rows() != rows {
        let stated = stated.num_rows();
        return Err(unreadable(
            input,
            format!("it counts {stated} rows, but its row groups {rows}"),
        ));
    }
    let counted = FileMetaData::new(
        stated.version(),
        rows,
        stated.created_by().map(str::to_owned),
        stated.key_value_metadata().cloned(),
        stated.schema_descr_ptr(),
        stated.column_orders().cloned(),
    );
    let metadata = ParquetMetaData::new(counted, metadata.into_builder().take_row_groups());
    guarded(input, || ArrowReaderMetadata::try_new(Arc::new(metadata), options))
}

/// A pass over some columns, which fails unless it finds as many rows as the footer counts.
struct Batches {
    /// `None` once it has ended.
    reader: Option<ParquetRecordBatchReader>,
    input: Input,
    /// How many of the rows that the footer counts have yet to be read.
    missing: i64,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut reader = self.reader.take()?;
        match guarded(&self.input, || reader.next().transpose()).transpose() {
            Some(Ok(batch)) => {
                self.missing -= batch.num_rows() as i64;
                self.reader = Some(reader);
                Some(Ok(batch))
            }
            None if self.missing != 0 => {
                Some(Err(unreadable(&self.input, "its pages do not hold the rows that it counts")))
            }
            ended => ended,
        }
    }
}

/// Does `work`, in which the library panics on some kinds of damage that no checksum shows.
fn guarded<T, E: std::fmt::Display>(
    input: &Input,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.map_err(|_| unreadable(input, "it is damaged"))?.map_err(|e| unreadable(input, e))
}

fn unreadable(input: &Input, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {} as Parquet: {cause}", input.name()))
}
