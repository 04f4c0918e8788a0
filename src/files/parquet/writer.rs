//! Writing rows as Parquet.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use super::{INTERVALS_KEY, for_each_scalar};
use crate::error::{Error, Result};
use crate::files::Options;
use crate::table::annotated;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type};

const ROW_GROUP_ROWS: usize = 128 << 10;
const ROW_GROUP_BYTES: usize = 64 << 20;

pub(crate) struct ParquetWriter {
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
