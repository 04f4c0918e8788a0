//! Writing sorted rows as one data file, with its companion.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use prost::Message;
use roaring::RoaringBitmap;
use sha2::{Digest, Sha256};

use super::batch::{Batch, data_bytes};
use super::blob;
use super::data::{DataFile, FOOTER_TAIL};
use super::folder::{FileKind, FileRef, Files, extent};
use super::layout::Role;
use super::parquet_types::{annotated, file_schema, relabel};
use super::properties::properties;
use crate::catalog::key::Keys;
use crate::catalog::{Schema, encode_schema};
use crate::error::{Error, Result};
use crate::proto::{self, Companion, Extent, FileId};

const FILTER_BITS_PER_KEY: usize = 10;

pub(crate) struct FileWriter {
    files: Arc<Files>,
    parquet: ArrowWriter<Vec<u8>>,
    schema: Schema,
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
    /// `first` is the block that will be written first. It decides how the file is encoded.
    pub fn new(files: &Arc<Files>, schema: &Schema, first: &Batch) -> Result<Self> {
        // A file gets the two hidden columns only when it needs them, so that most files, and the
        // base above all, look to other tools exactly like the table.
        let extras = first.has_extras();
        let arrow_schema = file_schema(schema, extras);
        let properties = properties(schema, &record_batch(first, &arrow_schema)?)?;
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_parquet_schema(annotated(&arrow_schema, &schema.fields).map_err(Error::internal)?)
            .with_skip_arrow_metadata(true);
        Ok(Self {
            files: files.clone(),
            parquet: ArrowWriter::try_new_with_options(Vec::new(), arrow_schema.clone(), options)
                .map_err(Error::internal)?,
            schema: schema.clone(),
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
        let batch = record_batch(block, &self.arrow_schema)?;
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
        self.companion.blocks.push(proto::Block { rows, first_key, ..Default::default() });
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
        self.list_pages(&bytes, &metadata)?;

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

    /// Lists the pages of each flat column, and the keys with which those of key columns start.
    fn list_pages(&mut self, bytes: &[u8], metadata: &ParquetMetaData) -> Result<()> {
        let index = metadata.offset_index();
        let index = index.ok_or_else(|| Error::internal("a Parquet file has no offset index"))?;
        let parquet = metadata.file_metadata().schema_descr();
        let roots: Vec<_> =
            (0..parquet.num_columns()).map(|leaf| parquet.get_column_root_idx(leaf)).collect();
        for ((block, leaves), keys) in self.companion.blocks.iter_mut().zip(index).zip(&self.keys) {
            let mut key_rows = BTreeSet::new();
            for (column, field) in self.schema.fields.iter().enumerate() {
                let locations =
                    leaves[roots.partition_point(|&root| root < column)].page_locations();
                if field.ty.is_scalar() {
                    block.pages.extend(pages(bytes, block.columns[column], block.rows, locations));
                }
                block.page_ends.push(block.pages.len() as u32);
                if self.schema.key.contains(&column) {
                    key_rows.extend(locations.iter().map(|page| page.first_row_index as u32));
                }
            }
            // The companion stays in memory, so these keys may take a byte for each row.
            let mut previous = 0;
            for row in key_rows {
                let key = keys.value(row as usize);
                if (row - previous) as usize > key.len() {
                    block.page_keys.push(proto::PageKey { row, key: key.to_vec() });
                    previous = row;
                }
            }
        }
        Ok(())
    }
}

fn record_batch(block: &Batch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = block.columns.iter().cloned().chain(block.extras()).zip(schema.fields());
    let columns = columns.map(|(column, field)| relabel(column, field.data_type()));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

/// The pages of a `column` of so many `rows`. What comes before its data pages is its dictionary.
fn pages(file: &[u8], column: Extent, rows: u32, data: &[PageLocation]) -> Vec<proto::Page> {
    let mut starts = vec![(column.offset as usize, 0)];
    starts.extend(data.iter().map(|page| (page.offset as usize, page.first_row_index as u32)));
    starts.push(((column.offset + column.length) as usize, rows));
    starts.dedup();
    let page = |pair: &[(usize, u32)]| {
        let bytes = &file[pair[0].0..pair[1].0];
        let rows = pair[1].1 - pair[0].1;
        proto::Page { rows, length: bytes.len() as u32, crc32c: crc32c::crc32c(bytes) }
    };
    starts.windows(2).map(page).collect()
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
