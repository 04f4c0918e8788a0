//! Writing sorted rows as one data file, with its companion.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use prost::Message;
use roaring::RoaringBitmap;
use sha2::{Digest, Sha256};

use super::batch::{Batch, data_bytes};
use super::blob;
use super::data::{DataFile, FOOTER_TAIL};
use super::folder::{FileKind, FileRef, Files, extent};
use super::layout::Role;
use super::parquet_types::{annotated, file_schema, relabel};
use crate::catalog::key::Keys;
use crate::catalog::{Schema, encode_schema};
use crate::error::{Error, Result};
use crate::proto::{self, Companion, FileId};
use crate::table::BLOCK_ROWS;
use crate::value::Type;

const FILTER_BITS_PER_KEY: usize = 10;

pub(crate) struct FileWriter {
    files: Arc<Files>,
    parquet: ArrowWriter<Vec<u8>>,
    arrow_schema: SchemaRef,
    info: proto::DataFile,
    companion: Companion,
    /// Kept until their number gives the size of the filter.
    keys: Vec<Keys>,
    key_bytes: usize,
    tombstones: RoaringBitmap,
    blobs: HashMap<FileId, FileRef>,
}

impl FileWriter {
    pub fn new(files: &Arc<Files>, schema: &Schema, extras: bool) -> Result<Self> {
        let arrow_schema = file_schema(schema, extras);
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(None)
            .set_write_batch_size(BLOCK_ROWS / 4)
            .set_dictionary_page_size_limit(16 << 10)
            .set_data_page_size_limit(256 << 10);
        // Rows are sorted by the first key column, so its differences are small.
        let first = schema.key[0];
        if matches!(
            schema.fields[first].ty.base(),
            Type::Integer | Type::BigInt | Type::Timestamp | Type::TimestampTz
        ) {
            let path = ColumnPath::new(vec![arrow_schema.field(first).name().clone()]);
            properties = properties
                .set_column_dictionary_enabled(path.clone(), false)
                .set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
        }
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(annotated(&arrow_schema, &schema.fields).map_err(Error::internal)?)
            .with_skip_arrow_metadata(true);
        Ok(Self {
            files: files.clone(),
            parquet: ArrowWriter::try_new_with_options(Vec::new(), arrow_schema.clone(), options)
                .map_err(Error::internal)?,
            arrow_schema,
            info: proto::DataFile::default(),
            companion: Companion {
                schema: Some(encode_schema(schema)),
                extras,
                ..Default::default()
            },
            keys: Vec::new(),
            key_bytes: 0,
            tombstones: RoaringBitmap::new(),
            blobs: HashMap::new(),
        })
    }

    pub fn rows(&self) -> u32 {
        self.info.rows
    }

    /// Whether the file has the `_tombstone` and `_blobs` columns.
    pub fn has_extras(&self) -> bool {
        self.companion.extras
    }

    /// The memory that the unfinished file takes.
    pub fn held_bytes(&self) -> usize {
        self.parquet.bytes_written() + self.key_bytes
    }

    pub fn write(&mut self, block: &Batch) -> Result<()> {
        let columns =
            block.columns.iter().cloned().chain(block.extras()).zip(self.arrow_schema.fields());
        let columns = columns
            .map(|(column, field)| relabel(column, field.data_type()))
            .collect::<Result<_>>()?;
        let batch = RecordBatch::try_new(self.arrow_schema.clone(), columns)?;
        self.parquet.write(&batch).and_then(|()| self.parquet.flush()).map_err(Error::internal)?;

        if let Some(tombstones) = &block.tombstones {
            self.tombstones
                .extend(tombstones.values().set_indices_u32().map(|row| self.info.rows + row));
        }
        for references in block.blobs.iter().flatten().flatten() {
            let ids = blob::references(references)?.into_iter().filter_map(|blob| blob.file);
            self.blobs.extend(ids.map(|id| (id, self.files.hold(id))));
        }
        let (rows, first_key) = (block.len() as u32, block.keys.value(0).to_vec());
        self.companion.blocks.push(proto::Block { rows, first_key, columns: Vec::new() });
        self.info.rows += rows;
        self.info.last_key = block.keys.value(block.len() - 1).to_vec();
        self.key_bytes += data_bytes(&block.keys)?;
        self.keys.push(block.keys.clone());
        Ok(())
    }

    /// Stores the file, which must have rows, under the name that `hold` reserves.
    pub fn finish(mut self, hold: FileRef, role: Role) -> Result<Arc<DataFile>> {
        let data_end = self.parquet.bytes_written();
        let metadata = self.parquet.finish().map_err(Error::internal)?;
        let bytes = std::mem::take(self.parquet.inner_mut());
        self.add_checksums(&bytes, &metadata, data_end)?;

        let mut filter =
            Sbbf::new(&vec![0; (self.info.rows as usize * FILTER_BITS_PER_KEY).div_ceil(256) * 32]);
        self.keys
            .iter()
            .for_each(|keys| (0..keys.len()).for_each(|row| filter.insert(keys.value(row))));
        filter.write_bitset(&mut self.companion.key_filter).map_err(Error::internal)?;
        self.tombstones.serialize_into(&mut self.companion.tombstones).map_err(Error::internal)?;
        let companion = self.companion.encode_to_vec();

        let info = proto::DataFile {
            id: Some(hold.id),
            bytes: bytes.len() as u64,
            tombstones: self.tombstones.len() as u32,
            first_key: self.companion.blocks[0].first_key.clone(),
            companion_sha256: Sha256::digest(&companion).to_vec(),
            blobs: self.blobs.keys().copied().collect(),
            ..self.info
        };
        hold.files.write(hold.id, FileKind::Parquet, bytes.into())?;
        hold.files.write(hold.id, FileKind::Companion, companion.into())?;
        Ok(DataFile::describe(&hold.files, &info, role))
    }

    fn add_checksums(
        &mut self,
        bytes: &[u8],
        metadata: &ParquetMetaData,
        data_end: usize,
    ) -> Result<()> {
        for (block, group) in self.companion.blocks.iter_mut().zip(metadata.row_groups()) {
            block.columns =
                column_ranges(group).into_iter().map(|range| extent(bytes, range)).collect();
        }
        let tail = bytes
            .last_chunk::<FOOTER_TAIL>()
            .ok_or_else(|| Error::internal("a Parquet file has no footer"))?;
        let footer_start =
            bytes.len() - FOOTER_TAIL - u32::from_le_bytes(tail.as_chunks().0[0]) as usize;
        self.companion.page_index = Some(extent(bytes, data_end..footer_start));
        self.companion.footer = Some(extent(bytes, footer_start..bytes.len()));
        Ok(())
    }
}

/// The bytes of each top-level column of a row group. A nested column's leaves are adjacent.
fn column_ranges(group: &RowGroupMetaData) -> Vec<std::ops::Range<usize>> {
    let mut ranges: Vec<std::ops::Range<usize>> = Vec::new();
    for (leaf, chunk) in group.columns().iter().enumerate() {
        let (start, length) = chunk.byte_range();
        let (start, end) = (start as usize, (start + length) as usize);
        match ranges.get_mut(group.schema_descr().get_column_root_idx(leaf)) {
            Some(range) => range.end = end,
            None => ranges.push(start..end),
        }
    }
    ranges
}
