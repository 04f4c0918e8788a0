//! How a data file's columns are encoded, so that a lookup reads little and the file stays small.
//!
//! A lookup reads one page of a column, and its dictionary. Small pages compress worse, by how much
//! depends on the values: random text loses nothing in small pages and prose loses a fifth, while a
//! few thousand repeated UUIDs need a large dictionary. So the start of each column is written in
//! several ways, and the file gets the smallest pages that cost little space.

use arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::batch::data_bytes;
use super::page::{is_integer, is_string};
use crate::catalog::Schema;
use crate::error::{Error, Result};
use crate::table::BLOCK_ROWS;
use crate::value::Type;

/// A page ends once it has so many rows or one of these sizes, which it may pass by as much again.
const PAGE_ROWS: usize = BLOCK_ROWS / 4;
const PAGE_SIZES: [usize; 4] = [5 << 10, 10 << 10, 20 << 10, LARGE_PAGE_BYTES];
/// Snappy finds few more repeats in still larger pages.
const LARGE_PAGE_BYTES: usize = 40 << 10;
/// Differences gain nothing from Snappy, so their pages can be smaller.
const INTEGER_PAGE_BYTES: usize = 2 << 10;
/// Nested columns are always read a block at a time.
const NESTED_PAGE_BYTES: usize = 256 << 10;
const SMALL_DICTIONARY_BYTES: usize = 16 << 10;
const LARGE_DICTIONARY_BYTES: usize = 256 << 10;
/// For small pages, a column may take this many hundredths more space.
const SPARE_PERCENT: i64 = 6;

/// How one scalar column is cut into pages.
#[derive(Clone, Copy)]
struct Paging {
    page_bytes: usize,
    /// The values that come after the dictionary is full are stored without it.
    dictionary_bytes: Option<usize>,
}

/// The properties of a file whose first block is `first`.
pub(super) fn properties(schema: &Schema, first: &RecordBatch) -> Result<WriterProperties> {
    let mut properties = common();
    for (position, field) in schema.fields.iter().enumerate() {
        if field.ty.is_scalar() {
            let column = Column { ty: &field.ty, values: first.project(&[position])? };
            // Rows are sorted by the first key column, so its differences beat any dictionary.
            let paging = match position == schema.key[0] && is_integer(&field.ty) {
                true => Paging { page_bytes: INTEGER_PAGE_BYTES, dictionary_bytes: None },
                false => column.best_paging()?,
            };
            properties = column.configure(properties, paging);
        }
    }
    Ok(properties.build())
}

fn common() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_max_row_group_row_count(None)
        .set_write_batch_size(PAGE_ROWS)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_page_size_limit(SMALL_DICTIONARY_BYTES)
        .set_data_page_size_limit(NESTED_PAGE_BYTES)
}

/// The first values of a scalar column.
struct Column<'a> {
    ty: &'a Type,
    values: RecordBatch,
}

impl Column<'_> {
    fn best_paging(&self) -> Result<Paging> {
        let page_sizes = if is_integer(self.ty) { &[INTEGER_PAGE_BYTES][..] } else { &PAGE_SIZES };
        let coded =
            |bytes: usize| Paging { page_bytes: page_sizes[0], dictionary_bytes: Some(bytes) };
        let (small, large) = (coded(SMALL_DICTIONARY_BYTES), coded(LARGE_DICTIONARY_BYTES));
        let bytes = data_bytes(self.values.column(0))?;
        if bytes <= SMALL_DICTIONARY_BYTES {
            return Ok(small);
        }
        // The sample is cut to fit the large dictionary, even if all of its values differ.
        let rows = self.values.num_rows();
        let rows = (rows * LARGE_DICTIONARY_BYTES / bytes).clamp(1, rows);
        let sample = Self { ty: self.ty, values: self.values.slice(0, rows) };
        if is_all_coded(&sample.write(small)?) {
            return Ok(small);
        }
        let size = |paging: Paging| Ok::<_, Error>(sample.write(paging)?.compressed_size());
        let plain = |page_bytes: usize| Paging { page_bytes, dictionary_bytes: None };
        let all_coded = sample.write(large)?;
        let mut least = all_coded.compressed_size();
        if !is_integer(self.ty) {
            least = least.min(size(plain(LARGE_PAGE_BYTES))?);
        }
        for &page_bytes in page_sizes {
            if size(plain(page_bytes))? <= least * (100 + SPARE_PERCENT) / 100 {
                return Ok(plain(page_bytes));
            }
        }
        // The limit is twice what this block needs, and no more, because a later block whose values
        // do not repeat fills its dictionary, and a lookup reads all of that.
        let needed = all_coded.uncompressed_size() as usize * self.values.num_rows() / rows;
        Ok(coded(LARGE_DICTIONARY_BYTES.min(2 * needed)))
    }

    /// Writes the values to nowhere, and describes the result.
    fn write(&self, paging: Paging) -> Result<ColumnChunkMetaData> {
        let properties = self.configure(common(), paging).build();
        let written = ArrowWriter::try_new(std::io::sink(), self.values.schema(), Some(properties))
            .and_then(|mut writer| writer.write(&self.values).and_then(|()| writer.close()));
        Ok(written.map_err(Error::internal)?.row_group(0).column(0).clone())
    }

    /// Integers are stored as differences, and the lengths of strings apart from their bytes.
    fn configure(
        &self,
        properties: WriterPropertiesBuilder,
        paging: Paging,
    ) -> WriterPropertiesBuilder {
        let path = || ColumnPath::new(vec![self.values.schema_ref().field(0).name().clone()]);
        let properties = properties.set_column_data_page_size_limit(path(), paging.page_bytes);
        let properties = match paging.dictionary_bytes {
            Some(bytes) => properties.set_column_dictionary_page_size_limit(path(), bytes),
            None => properties.set_column_dictionary_enabled(path(), false),
        };
        if is_string(self.ty) {
            properties.set_column_encoding(path(), Encoding::DELTA_LENGTH_BYTE_ARRAY)
        } else if is_integer(self.ty) {
            properties.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED)
        } else {
            properties
        }
    }
}

fn is_all_coded(chunk: &ColumnChunkMetaData) -> bool {
    let mut pages = chunk.page_encoding_stats().into_iter().flatten();
    pages.all(|pages| {
        pages.page_type == PageType::DICTIONARY_PAGE || pages.encoding == Encoding::RLE_DICTIONARY
    })
}
