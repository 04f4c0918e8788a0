//! Reading a data file: Parquet, sorted by key, with a small companion file beside it.
//!
//! Each row group is one *block*. The companion has what Parquet lacks: a checksum for each column
//! of each block, each block's first key, and a filter over all keys. The manifest has the
//! companion's SHA-256, so every byte that is read has been checked, back to the manifest.
//!
//! A scan decodes whole blocks. A lookup ([`rows`]) uses those if they are cached, and otherwise
//! reads one of the [`pages`] of each column that it needs.

mod dead_rows;
mod dead_stretches;
mod index_part;
mod pages;
mod read_ahead;
mod rows;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};

pub(crate) use dead_rows::Bitmap;
pub(crate) use dead_stretches::DeadStretches;
pub(crate) use index_part::{Entries, OrderedPart, PartReader, Ties, signature};
pub(crate) use rows::{ColumnSlice, KeyReader};

use self::dead_rows::KnownDead;
use self::read_ahead::ReadAhead;
use super::batch::Batch;
use super::cache::{KEYS, Slot};
use super::folder::{FileKind, FileRef, Files, KeptOpen};
use super::layout::{Bounds, Layout, Role, parse_companion};
use super::packed;
use super::page::is_string;
use super::parquet_types::{file_schema, relabel};
use super::sample::Sample;
use crate::catalog::key::{KeyKind, KeyRange, Keys};
use crate::catalog::{Schema, reconcile};
use crate::error::{Error, Result};
use crate::proto::{self, FileId};
use crate::table::search::DIGEST_BYTES;
use crate::value::{Field, FieldId, Type};

/// The length and magic number at the very end of a Parquet file.
pub(crate) const FOOTER_TAIL: usize = 8;

pub(crate) struct DataFile {
    /// Without its index parts and dead rows, which change.
    pub info: proto::DataFile,
    role: Role,
    hold: FileRef,
    _blobs: Vec<FileRef>,
    layout: OnceLock<Layout>,
    footer: OnceLock<ArrowReaderMetadata>,
    open: KeptOpen,
    read_ahead: ReadAhead,
    pub dead: Mutex<KnownDead>,
    pub dead_stretches: DeadStretches,
    /// The samples that were taken of the run that it starts.
    pub samples: Mutex<HashMap<FieldId, Sample>>,
    pub parts: Mutex<Vec<Arc<OrderedPart>>>,
    pub search_parts: Mutex<Vec<(proto::SearchPart, FileRef)>>,
}

impl DataFile {
    pub fn new(files: &Arc<Files>, info: &proto::DataFile) -> Arc<Self> {
        Self::describe(files, info, Role::Table)
    }

    pub fn describe(files: &Arc<Files>, info: &proto::DataFile, role: Role) -> Arc<Self> {
        let mut info = info.clone();
        let held = |part: proto::SearchPart| {
            let hold = files.hold(part.file.unwrap_or_default());
            (part, hold)
        };
        Arc::new(Self {
            role,
            hold: files.hold(info.id.unwrap_or_default()),
            _blobs: info.blobs.iter().map(|&id| files.hold(id)).collect(),
            layout: OnceLock::new(),
            footer: OnceLock::new(),
            open: KeptOpen::default(),
            read_ahead: ReadAhead::default(),
            dead: Mutex::new(KnownDead::new(files, info.dead.take())),
            dead_stretches: DeadStretches::default(),
            samples: Mutex::default(),
            parts: Mutex::new(
                info.parts.drain(..).map(|part| OrderedPart::stored(files, &part)).collect(),
            ),
            search_parts: Mutex::new(info.search_parts.drain(..).map(held).collect()),
            info,
        })
    }

    /// The file as a manifest or a log record lists it.
    pub fn encode(&self) -> proto::DataFile {
        let parts = self.parts.lock().iter().filter_map(|part| part.encode()).collect();
        let search_parts = self.search_parts.lock().iter().map(|(part, _)| part.clone()).collect();
        proto::DataFile {
            parts,
            search_parts,
            dead: self.dead.lock().encode(),
            ..self.info.clone()
        }
    }

    /// Takes the dead rows and index parts that another process's manifest lists for this file.
    /// Parts that only this process has stay, since it may be about to publish them.
    pub fn adopt(&self, stored: &proto::DataFile) {
        let files = self.files();
        self.dead.lock().adopt(files, stored.dead);
        let mut parts = self.parts.lock();
        for theirs in &stored.parts {
            if !parts.iter().any(|own| own.encode().as_ref() == Some(theirs)) {
                parts.retain(|own| own.signature[..] != theirs.signature[..]);
                parts.push(OrderedPart::stored(files, theirs));
            }
        }
        drop(parts);
        let mut parts = self.search_parts.lock();
        for theirs in &stored.search_parts {
            // The first half of a signature names the index.
            let index = theirs.signature.get(..DIGEST_BYTES);
            parts.retain(|(own, _)| own.signature.get(..DIGEST_BYTES) != index);
            parts.push((theirs.clone(), files.hold(theirs.file.unwrap_or_default())));
        }
    }

    pub fn id(&self) -> FileId {
        self.hold.id
    }

    pub fn files(&self) -> &Arc<Files> {
        &self.hold.files
    }

    pub fn path(&self) -> String {
        self.files().path(self.id(), FileKind::Parquet)
    }

    pub fn overlaps(&self, range: &KeyRange) -> bool {
        range.overlaps(&self.info.first_key, &self.info.last_key)
    }

    fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        self.files().damaged(self.id(), FileKind::Parquet, problem)
    }

    pub fn layout(&self) -> Result<&Layout> {
        if let Some(layout) = self.layout.get() {
            return Ok(layout);
        }
        let bytes = self.files().read_unchecked(self.id(), FileKind::Companion)?;
        let layout = parse_companion(bytes, &self.info, self.role);
        let layout = layout
            .map_err(|problem| self.files().damaged(self.id(), FileKind::Companion, problem))?;
        Ok(self.layout.get_or_init(|| layout))
    }

    fn footer(&self) -> Result<&ArrowReaderMetadata> {
        if let Some(footer) = self.footer.get() {
            return Ok(footer);
        }
        let layout = self.layout()?;
        let bytes = self.files().read_one(self.id(), FileKind::Parquet, layout.companion.footer)?;
        let options = ArrowReaderOptions::new()
            .with_schema(file_schema(&layout.schema, layout.companion.extras));
        let footer = ParquetMetaDataReader::decode_metadata(
            &bytes[..bytes.len().saturating_sub(FOOTER_TAIL)],
        )
        .and_then(|metadata| ArrowReaderMetadata::try_new(Arc::new(metadata), options))
        .map_err(|error| self.damaged(error))?;
        Ok(self.footer.get_or_init(|| footer))
    }

    /// Whether it has the `_tombstone` and `_blobs` columns.
    pub fn has_extras(&self) -> Result<bool> {
        Ok(self.layout()?.companion.extras)
    }

    /// Reads, checks and decodes the columns at `positions`, which must ascend.
    fn decode(&self, block: usize, positions: &[usize]) -> Result<Vec<ArrayRef>> {
        let (layout, footer) = (self.layout()?, self.footer()?);
        let extents: Vec<_> =
            positions.iter().map(|&i| layout.companion.blocks[block].columns[i]).collect();
        let bytes = self.files().read(self.id(), FileKind::Parquet, &extents)?;
        let chunks = Chunks(extents.iter().map(|extent| extent.offset).zip(bytes).collect());
        let rows = layout.block_rows(block).len();
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, footer.clone())
            .with_projection(ProjectionMask::roots(
                footer.parquet_schema(),
                positions.iter().copied(),
            ))
            .with_row_groups(vec![block])
            .with_batch_size(rows)
            .build()
            .map_err(|error| self.damaged(error))?;
        let batch = reader.next().transpose().map_err(|error| self.damaged(error))?;
        let batch = batch
            .filter(|b| b.num_rows() == rows)
            .ok_or_else(|| self.damaged("a block lacks rows"))?;
        let column = |(&i, array): (&usize, &ArrayRef)| match layout.schema.fields.get(i) {
            Some(field) => relabel(array.clone(), &field.ty.to_arrow()),
            None => Ok(array.clone()),
        };
        positions.iter().zip(batch.columns()).map(column).collect()
    }

    fn slot(&self, block: usize, column: usize) -> Slot {
        Slot { owner: self.files().owner(self.id()), block, column }
    }

    /// The stored columns at `positions` for one block, [`packed`], through the cache.
    pub fn columns(&self, block: usize, positions: &[usize]) -> Result<Vec<ArrayRef>> {
        let cache = &self.files().cache;
        let cached: Vec<_> = positions.iter().map(|&i| cache.get(self.slot(block, i))).collect();
        let missing: Vec<_> =
            positions.iter().zip(&cached).filter(|(_, c)| c.is_none()).map(|(&i, _)| i).collect();
        let mut loaded = self.load(block, &missing)?.into_iter();
        Ok(cached.into_iter().filter_map(|array| array.or_else(|| loaded.next())).collect())
    }

    /// Decodes the columns at `positions` into the cache, and gives them in that order.
    fn load(&self, block: usize, positions: &[usize]) -> Result<Vec<ArrayRef>> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        let mut sorted = positions.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let decoded = self.decode(block, &sorted)?;
        let decoded = decoded.into_iter().map(packed::pack).collect::<Result<Vec<_>>>()?;
        for (&i, array) in sorted.iter().zip(&decoded) {
            self.files().cache.insert(self.slot(block, i), array.clone());
        }
        let array = |&i: &usize| decoded[sorted.partition_point(|&other| other < i)].clone();
        Ok(positions.iter().map(array).collect())
    }

    pub fn blobs(&self, block: usize) -> Result<Option<BinaryArray>> {
        if self.info.blobs.is_empty() {
            return Ok(None);
        }
        let position = self.layout()?.schema.fields.len() + 1;
        Ok(Some(self.columns(block, &[position])?[0].as_binary().clone()))
    }

    fn cached_keys(&self, block: usize) -> Option<ArrayRef> {
        let column = if self.role == Role::IndexPart { 0 } else { KEYS };
        self.files().cache.get(self.slot(block, column))
    }

    /// One block's encoded keys, as an array of [`Keys`].
    pub fn keys(&self, block: usize) -> Result<ArrayRef> {
        if self.role == Role::IndexPart {
            return Ok(self.columns(block, &[0])?.remove(0));
        }
        if let Some(keys) = self.cached_keys(block) {
            return Ok(keys);
        }
        let schema = &self.layout()?.schema;
        let columns = self.columns(block, &schema.key)?.into_iter().zip(schema.key_fields());
        let columns = columns.map(|(column, field)| packed::unpack(&column, &field.ty.to_arrow()));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let typed: Vec<_> =
            columns.iter().zip(schema.key_fields().map(|field| &field.ty)).collect();
        let keys: ArrayRef = Arc::new(KeyKind::Primary.encode_columns(&typed)?);
        self.files().cache.insert(self.slot(block, KEYS), keys.clone());
        Ok(keys)
    }

    /// All of one block, past the cache, which a merge would only fill with what it is replacing.
    pub fn batch(&self, block: usize, schema: &Schema) -> Result<Batch> {
        let layout = self.layout()?;
        let all: Vec<_> = (0..layout.companion.blocks[block].columns.len()).collect();
        let mut columns = self.decode(block, &all)?;
        let extras = columns.split_off(layout.schema.fields.len());
        let mut batch = Batch::upserts(&layout.schema, columns)?;
        if let [tombstones, blobs] = &extras[..] {
            batch.tombstones = Some(tombstones.as_boolean().clone());
            batch.blobs = Some(blobs.as_binary().clone());
        }
        batch.reconcile(&layout.schema, schema)
    }

    /// The blocks that may hold keys of `range`.
    pub fn blocks_in(&self, range: &KeyRange) -> Result<Range<usize>> {
        if !self.overlaps(range) {
            return Ok(0..0);
        }
        let layout = self.layout()?;
        if range.point && !layout.filter.check(&range.start[..]) {
            return Ok(0..0);
        }
        // An index part repeats keys, so the block before an equal first key may end with them.
        let blocks = &layout.companion.blocks;
        let after = blocks.partition_point(|block| match block.first_key[..].cmp(&range.start) {
            std::cmp::Ordering::Equal => self.role == Role::Table,
            order => order.is_lt(),
        });
        Ok(after.saturating_sub(1)..blocks.partition_point(|block| range.reaches(&block.first_key)))
    }

    /// Calls `visit` with each key of `range` and its position, until it says to stop.
    pub fn visit_range(
        &self,
        range: &KeyRange,
        mut visit: impl FnMut(&[u8], u32) -> Result<bool>,
    ) -> Result<()> {
        for block in self.blocks_in(range)? {
            let (keys, start) = (self.keys(block)?, self.layout()?.starts[block]);
            let keys: &Keys = keys.as_binary();
            for row in self.layout()?.seek(block, keys, &range.start)..keys.len() {
                if !range.reaches(keys.value(row)) || !visit(keys.value(row), start + row as u32)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Each block's bounds for `wanted`, where Parquet's statistics can be trusted. They leave out
    /// NaN and blobs, and order an interval's bytes rather than its length.
    pub fn bounds(&self, wanted: &Field) -> Result<Option<Bounds>> {
        let layout = self.layout()?;
        let has_statistics = wanted.ty.is_scalar()
            && !matches!(wanted.ty, Type::Real | Type::Double | Type::Interval);
        let may_be_blob = is_string(&wanted.ty);
        let trusted = has_statistics && (self.info.blobs.is_empty() || !may_be_blob);
        let Some(position) = layout.schema.position(wanted.id).filter(|_| trusted) else {
            return Ok(None);
        };
        let stored = match layout.bounds[position].get() {
            Some(bounds) => bounds,
            None => {
                let bounds =
                    read_bounds(self.footer()?, position).map_err(|error| self.damaged(error))?;
                layout.bounds[position].get_or_init(|| bounds)
            }
        };
        let ty = &layout.schema.fields[position].ty;
        let widen = |array: &ArrayRef| reconcile::column(Some((array, ty)), wanted, array.len());
        Ok(Some(Bounds {
            min: widen(&stored.min)?,
            max: widen(&stored.max)?,
            nulls: stored.nulls.clone(),
        }))
    }

    /// Makes room in the cache once a merge has replaced the file.
    pub fn evict(&self) {
        self.read_ahead.is_cancelled.store(true, Ordering::Relaxed);
        for (_, hold) in self.search_parts.lock().iter() {
            self.files().cache.forget(self.files().owner(hold.id), 1, 1);
        }
        if let Some(layout) = self.layout.get() {
            self.files().cache.forget(
                self.files().owner(self.id()),
                layout.block_count(),
                layout.schema.fields.len() + 2,
            );
            let pages = layout.companion.blocks.iter().map(|block| block.pages.len()).max();
            let owner = self.files().owner_of_pages(self.id());
            self.files().cache.forget(owner, layout.block_count(), pages.unwrap_or(0));
        }
    }
}

fn read_bounds(footer: &ArrowReaderMetadata, position: usize) -> ParquetResult<Bounds> {
    let schema = footer.schema();
    let converter = StatisticsConverter::try_new(
        schema.field(position).name(),
        schema,
        footer.parquet_schema(),
    )?
    .with_missing_null_counts_as_zero(false);
    let groups = footer.metadata().row_groups();
    Ok(Bounds {
        min: converter.row_group_mins(groups)?,
        max: converter.row_group_maxes(groups)?,
        nulls: converter.row_group_null_counts(groups)?,
    })
}

/// The checked parts of a file, each at its offset. Parquet's reader sees nothing else.
struct Chunks(Vec<(u64, Bytes)>);

impl Chunks {
    fn starting_at(&self, start: u64) -> ParquetResult<Bytes> {
        let chunk = self
            .0
            .iter()
            .find(|(offset, bytes)| (*offset..offset + bytes.len() as u64).contains(&start));
        let (offset, bytes) =
            chunk.ok_or_else(|| ParquetError::EOF("a page is outside its block".into()))?;
        Ok(bytes.slice((start - offset) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.starting_at(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let bytes = if length == 0 { Bytes::new() } else { self.starting_at(start)? };
        (length <= bytes.len())
            .then(|| bytes.slice(..length))
            .ok_or_else(|| ParquetError::EOF("a page is cut short".into()))
    }
}
