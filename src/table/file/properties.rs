//! How a data file's columns are encoded, so that a lookup reads little and the file stays small.
//!
//! Small pages compress worse. Storing integers as differences, and the lengths of strings apart
//! from their bytes, wins that back.

use arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::page::{is_integer, is_string};
use crate::catalog::Schema;
use crate::table::BLOCK_ROWS;

/// A page ends once it has reached either limit, which it may pass by as much again.
const PAGE_ROWS: usize = BLOCK_ROWS / 4;
const PAGE_BYTES: usize = 5 << 10;
/// Differences gain nothing from Snappy, so their pages can be smaller.
const INTEGER_PAGE_BYTES: usize = 2 << 10;
/// Nested columns are always read a block at a time.
const NESTED_PAGE_BYTES: usize = 256 << 10;
const DICTIONARY_BYTES: usize = 16 << 10;
/// Repeated strings need their dictionary more, since Snappy finds repeats only within a page.
const STRING_DICTIONARY_BYTES: usize = 32 << 10;

/// The properties of a file whose first block is `first`.
pub(super) fn properties(schema: &Schema, first: &RecordBatch) -> ParquetResult<WriterProperties> {
    let mut properties = by_type(schema, first);
    // A lookup reads a page's whole dictionary, so a column gets none if it would outgrow it.
    if first.num_rows() > PAGE_ROWS {
        let trial = by_type(schema, first).set_compression(Compression::UNCOMPRESSED).build();
        let mut trial = ArrowWriter::try_new(std::io::sink(), first.schema(), Some(trial))?;
        trial.write(first)?;
        for chunk in trial.close()?.row_groups().iter().flat_map(|group| group.columns()) {
            if !is_all_coded(chunk) && chunk.column_path().parts().len() == 1 {
                properties =
                    properties.set_column_dictionary_enabled(chunk.column_path().clone(), false);
            }
        }
    }
    Ok(properties.build())
}

fn by_type(schema: &Schema, block: &RecordBatch) -> WriterPropertiesBuilder {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_max_row_group_row_count(None)
        .set_write_batch_size(PAGE_ROWS)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_data_page_size_limit(NESTED_PAGE_BYTES);
    for (position, field) in schema.fields.iter().enumerate() {
        let path = || ColumnPath::new(vec![block.schema_ref().field(position).name().clone()]);
        if field.ty.is_scalar() {
            properties = properties.set_column_data_page_size_limit(path(), PAGE_BYTES);
        }
        if is_string(&field.ty) {
            properties = properties
                .set_column_encoding(path(), Encoding::DELTA_LENGTH_BYTE_ARRAY)
                .set_column_dictionary_page_size_limit(path(), STRING_DICTIONARY_BYTES);
        } else if is_integer(&field.ty) {
            // Rows are sorted by the first key column, so its differences beat any dictionary.
            properties = properties
                .set_column_data_page_size_limit(path(), INTEGER_PAGE_BYTES)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED)
                .set_column_dictionary_enabled(path(), position != schema.key[0]);
        }
    }
    properties
}

fn is_all_coded(chunk: &ColumnChunkMetaData) -> bool {
    let mut pages = chunk.page_encoding_stats().into_iter().flatten();
    pages.all(|pages| {
        pages.page_type == PageType::DICTIONARY_PAGE || pages.encoding == Encoding::RLE_DICTIONARY
    })
}
