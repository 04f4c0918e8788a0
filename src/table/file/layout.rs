//! A data file's companion, checked and parsed: where its blocks are, and which keys they may have.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, UInt64Array};
use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use prost::Message;
use roaring::RoaringBitmap;
use sha2::{Digest, Sha256};

use crate::catalog::key::{KeySpan, Keys, compare, head, seek};
use crate::catalog::{Schema, decode_schema};
use crate::error::Result;
use crate::proto::{self, Block, Companion};
use crate::table::BLOCK_ROWS;
use crate::value::Type;

/// What a data file holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Rows of a table, one for each key.
    Table,
    /// The entries of an ordered index. Its first column is its keys as they are, which may repeat.
    IndexPart,
}

pub(crate) struct Layout {
    pub schema: Schema,
    pub tombstones: Arc<RoaringBitmap>,
    /// The stored message, without the schema, key filter and tombstones, which have fields here.
    pub companion: Companion,
    /// The position of each block's first row, then the number of rows.
    pub starts: Vec<u32>,
    /// The head of each block's first key, then that of the file's last key.
    heads: Vec<u64>,
    /// For each block, from its first key to the next block's.
    spans: Vec<KeySpan>,
    has_integer_keys: bool,
    pub filter: Sbbf,
    pub bounds: Vec<OnceLock<Bounds>>,
}

impl Layout {
    pub fn block_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn block_rows(&self, block: usize) -> Range<u32> {
        self.starts[block]..self.starts[block + 1]
    }

    pub fn first_key(&self, block: usize) -> &[u8] {
        &self.companion.blocks[block].first_key
    }

    /// The only block that can hold `key`, where keys do not repeat.
    pub fn block_for(&self, key: &[u8]) -> usize {
        self.last_block_starting(key, Ordering::is_le)
    }

    /// The block of the last key that is below `key`.
    pub fn block_below(&self, key: &[u8]) -> usize {
        self.last_block_starting(key, Ordering::is_lt)
    }

    /// The last block whose first key `compares` so with `key`, or else the first block.
    fn last_block_starting(&self, key: &[u8], compares: impl Fn(Ordering) -> bool) -> usize {
        let (heads, wanted) = (&self.heads[..self.block_count()], head(key));
        let (low, high) = (
            heads.partition_point(|&head| head < wanted),
            heads.partition_point(|&head| head <= wanted),
        );
        let tied = &self.companion.blocks[low..high];
        (low + tied.partition_point(|block| compares(compare(&block.first_key, key))))
            .saturating_sub(1)
    }

    /// The first of the block's `keys` that is not below `key`.
    pub fn seek(&self, block: usize, keys: &Keys, key: &[u8]) -> usize {
        seek(keys, &self.spans[block], key)
    }

    /// The block's keys if they are consecutive integers, as generated ones are until rows are
    /// deleted. They need then not be read.
    pub fn consecutive_keys(&self, block: usize) -> Option<ConsecutiveKeys> {
        let (first, rows) = (self.heads[block], self.block_rows(block).len() as u64);
        // The head after the last block's is that of its own last key.
        let steps = rows - u64::from(block + 1 == self.block_count());
        (self.has_integer_keys && first.checked_add(steps) == Some(self.heads[block + 1]))
            .then_some(ConsecutiveKeys { first, rows })
    }

    /// Positions of the block whose keys bracket `key`: the first is below it, and the second, which
    /// may be the block's end, is not. The block must be the one [below](Self::block_below) it.
    pub fn bracket(&self, block: usize, key: &[u8]) -> (u32, u32) {
        let (firsts, rows) = (&self.companion.blocks[block].page_keys, self.block_rows(block));
        let next = firsts.partition_point(|first| compare(&first.key, key).is_lt());
        (
            firsts[..next].last().map_or(rows.start, |first| rows.start + first.row),
            firsts.get(next).map_or(rows.end, |first| rows.start + first.row),
        )
    }

    /// The block that holds `position`, and the row there.
    pub fn place(&self, position: u32) -> (usize, usize) {
        // Blocks are full unless their rows are large.
        let guess = (position as usize / BLOCK_ROWS).min(self.block_count() - 1);
        let block = match self.block_rows(guess).contains(&position) {
            true => guess,
            false => self.starts.partition_point(|&start| start <= position) - 1,
        };
        (block, (position - self.starts[block]) as usize)
    }
}

/// So many encoded keys, each of which is one more than the previous.
#[derive(Clone, Copy)]
pub(crate) struct ConsecutiveKeys {
    first: u64,
    rows: u64,
}

impl ConsecutiveKeys {
    pub fn key(self, row: u32) -> [u8; 8] {
        (self.first + u64::from(row)).to_be_bytes()
    }

    /// The first row whose key is not below `key`, which may be longer or shorter than theirs.
    pub fn seek(self, key: &[u8]) -> u32 {
        let Some(below) = head(key).checked_sub(self.first) else { return 0 };
        // A longer key sorts after the integer that it starts with.
        below.saturating_add(u64::from(key.len() > 8)).min(self.rows) as u32
    }
}

pub(crate) fn parse_companion(
    bytes: Bytes,
    info: &proto::DataFile,
    role: Role,
) -> Result<Layout, String> {
    if Sha256::digest(&bytes)[..] != info.companion_sha256[..] {
        return Err("its SHA-256 does not match".into());
    }
    let mut companion = Companion::decode(bytes).map_err(|error| error.to_string())?;
    let schema =
        decode_schema(companion.schema.take().as_ref()).map_err(|error| error.to_string())?;
    let columns = schema.fields.len() + if companion.extras { 2 } else { 0 };
    let mut starts = vec![0u32];
    for block in &companion.blocks {
        let end = starts[starts.len() - 1].checked_add(block.rows);
        starts.push(
            end.filter(|_| block.rows > 0 && block.columns.len() == columns)
                .filter(|_| are_pages_sound(block, schema.fields.len(), info.bytes))
                .ok_or("a block is malformed")?,
        );
    }
    let filter = std::mem::take(&mut companion.key_filter);
    let types = || schema.fields.iter().map(|field| &field.ty);
    if starts.last() != Some(&info.rows)
        || (role == Role::IndexPart && !types().eq([&Type::Bytes, &Type::Integer]))
        || filter.len() < 32
        || !(companion.extras || info.blobs.is_empty())
    {
        return Err("it does not describe its data file".into());
    }
    let tombstones =
        RoaringBitmap::deserialize_from(&std::mem::take(&mut companion.tombstones)[..]);
    let tombstones = Arc::new(tombstones.map_err(|error| error.to_string())?);
    if tombstones.len() != u64::from(info.tombstones) || tombstones.max() >= Some(info.rows) {
        return Err("its tombstones are not those of its data file".into());
    }
    let bounds = schema.fields.iter().map(|_| OnceLock::new()).collect();
    let first_keys = companion.blocks.iter().map(|block| &block.first_key);
    let edges: Vec<_> = first_keys.chain([&info.last_key]).collect();
    let heads = edges.iter().map(|key| head(key)).collect();
    let spans = edges.windows(2).map(|pair| KeySpan::new(pair[0], pair[1])).collect();
    let has_integer_keys =
        matches!(schema.key[..], [only] if schema.fields[only].ty.base().is_integer());
    Ok(Layout {
        schema,
        tombstones,
        companion,
        starts,
        heads,
        spans,
        has_integer_keys,
        filter: Sbbf::new(&filter),
        bounds,
    })
}

/// The numbers of a field's pages among those of `block`.
pub(super) fn pages_of(block: &Block, field: usize) -> Range<usize> {
    let end = |field: usize| block.page_ends.get(field).map_or(0, |&end| end as usize);
    field.checked_sub(1).map_or(0, end)..end(field)
}

/// Whether the pages that a block lists, if any, hold exactly its rows and its columns' bytes.
fn are_pages_sound(block: &Block, fields: usize, file_bytes: u64) -> bool {
    let fill_column = |field: usize| {
        block.pages.get(pages_of(block, field)).is_some_and(|pages| {
            let rows: u64 = pages.iter().map(|page| u64::from(page.rows)).sum();
            let bytes: u64 = pages.iter().map(|page| u64::from(page.length)).sum();
            let is_whole = rows == u64::from(block.rows) && bytes == block.columns[field].length;
            pages.is_empty() || (is_whole && bytes <= file_bytes)
        })
    };
    let key_rows = block.page_keys.iter().map(|first| first.row);
    (block.page_ends.is_empty() || block.page_ends.len() == fields)
        && (0..block.page_ends.len()).all(fill_column)
        && [0].into_iter().chain(key_rows).chain([block.rows]).is_sorted_by(|a, b| a < b)
}

/// For each block, a lower and an upper bound of one column's values, and how many are null. Null
/// means unknown.
#[derive(Clone)]
pub(crate) struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
}
