//! Reading single rows of a data file: by key, and by position.
//!
//! A reader keeps at hand what it took from the cache, since the next row is usually close by.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};

use super::DataFile;
use crate::catalog::key::{Direction, Key, KeyKind, KeyRange, compare};
use crate::catalog::reconcile;
use crate::error::Result;
use crate::table::file::layout::{ConsecutiveKeys, Role};
use crate::table::file::page::Page;
use crate::table::file::{blob, packed};
use crate::value::{Field, Type, Value};

/// The values of one stored column for some adjacent rows.
pub(crate) struct ColumnSlice {
    rows: Range<u32>,
    /// The column's position in the file's schema.
    column: usize,
    cells: Cells,
}

enum Cells {
    Block(ArrayRef),
    Page(Arc<Page>),
}

impl ColumnSlice {
    pub(super) fn value(&self, file: &DataFile, position: u32, ty: &Type) -> Result<Value> {
        let row = (position - self.rows.start) as usize;
        match &self.cells {
            Cells::Block(array) => Ok(packed::value(array, row, ty)),
            Cells::Page(page) => page.value(row, ty).ok_or_else(|| file.malformed_page()),
        }
    }
}

/// Finds and reads the keys of one file.
#[derive(Default)]
pub(crate) struct KeyReader {
    /// The positions of the block that it is in.
    rows: Range<u32>,
    keys: BlockKeys,
    columns: Vec<Option<ColumnSlice>>,
}

/// Where a reader gets the keys of its block from.
#[derive(Default)]
enum BlockKeys {
    Consecutive(ConsecutiveKeys),
    Encoded(ArrayRef),
    /// Each is put together from the key's columns.
    #[default]
    InColumns,
}

impl KeyReader {
    /// Moves to a block. It takes the encoded keys unless there is a way with less work.
    fn enter(&mut self, file: &DataFile, block: usize) -> Result<()> {
        let (layout, cache) = (file.layout()?, &file.files().cache);
        let has_columns =
            || layout.schema.key.iter().all(|&column| cache.has(file.slot(block, column)));
        self.keys = if let Some(keys) = layout.consecutive_keys(block) {
            BlockKeys::Consecutive(keys)
        } else if let Some(keys) = file.cached_keys(block) {
            BlockKeys::Encoded(keys)
        } else if file.reads_pages(&layout.companion.blocks[block]) && !has_columns() {
            BlockKeys::InColumns
        } else {
            BlockKeys::Encoded(file.keys(block)?)
        };
        self.rows = layout.block_rows(block);
        Ok(())
    }

    /// Appends the key at `position` to `key`.
    pub fn push_key(&mut self, file: &Arc<DataFile>, position: u32, key: &mut Key) -> Result<()> {
        if !self.rows.contains(&position) {
            self.enter(file, file.layout()?.place(position).0)?;
        }
        let row = position - self.rows.start;
        match &self.keys {
            BlockKeys::Consecutive(keys) => key.extend_from_slice(&keys.key(row)),
            BlockKeys::Encoded(keys) => {
                key.extend_from_slice(keys.as_binary::<i32>().value(row as usize));
            }
            BlockKeys::InColumns => self.push_key_columns(file, position, key)?,
        }
        Ok(())
    }

    fn push_key_columns(
        &mut self,
        file: &Arc<DataFile>,
        position: u32,
        key: &mut Key,
    ) -> Result<()> {
        let schema = &file.layout()?.schema;
        self.columns.resize_with(schema.key.len(), || None);
        file.load_slices(position, |i| Some(schema.key[i]), &mut self.columns)?;
        for slice in self.columns.iter().flatten() {
            match slice.value(file, position, &schema.fields[slice.column].ty)? {
                Value::Bytes(entry) if file.role == Role::IndexPart => {
                    key.extend_from_slice(&entry)
                }
                value => KeyKind::Primary.push(&value, key),
            }
        }
        Ok(())
    }

    /// The first position whose key is not below `key`, or the number of rows.
    pub fn seek(&mut self, file: &Arc<DataFile>, key: &[u8]) -> Result<u32> {
        if compare(key, &file.info.first_key).is_le() {
            return Ok(0);
        }
        if compare(key, &file.info.last_key).is_gt() {
            return Ok(file.info.rows);
        }
        let layout = file.layout()?;
        let block = layout.block_below(key);
        if self.rows != layout.block_rows(block) {
            self.enter(file, block)?;
        }
        match &self.keys {
            BlockKeys::Consecutive(keys) => Ok(self.rows.start + keys.seek(key)),
            BlockKeys::Encoded(keys) => {
                Ok(self.rows.start + layout.seek(block, keys.as_binary(), key) as u32)
            }
            BlockKeys::InColumns => self.bisect(file, layout.bracket(block, key), key),
        }
    }

    /// The first position whose key is not below `key`, between two that bracket it.
    fn bisect(&mut self, file: &Arc<DataFile>, bracket: (u32, u32), key: &[u8]) -> Result<u32> {
        let ((mut below, mut not_below), mut probed) = (bracket, Key::new());
        while below + 1 < not_below {
            let middle = below.midpoint(not_below);
            probed.clear();
            self.push_key(file, middle, &mut probed)?;
            if compare(&probed, key).is_lt() { below = middle } else { not_below = middle }
        }
        Ok(not_below)
    }

    /// The positions from where `range` begins in `direction` to that end of the file. The result
    /// is empty if the file plainly has no key in the range.
    pub fn ranks_from(
        &mut self,
        file: &Arc<DataFile>,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Range<u32>> {
        if !file.overlaps(range) || (range.point && !file.layout()?.filter.check(&range.start[..]))
        {
            return Ok(0..0);
        }
        Ok(match (direction, &range.end) {
            (Direction::Forward, _) => self.seek(file, &range.start)?..file.info.rows,
            (Direction::Backward, Some(end)) => 0..self.seek(file, end)?,
            (Direction::Backward, None) => 0..file.info.rows,
        })
    }
}

impl DataFile {
    pub fn is_tombstone(&self, position: u32) -> Result<bool> {
        Ok(self.info.tombstones > 0 && self.layout()?.tombstones.contains(position))
    }

    /// The key's position, and whether its row is a tombstone.
    pub fn find(self: &Arc<Self>, key: &[u8]) -> Result<Option<(u32, bool)>> {
        if !self.layout()?.filter.check(key) {
            return Ok(None);
        }
        let (mut keys, mut found) = (KeyReader::default(), Key::new());
        let position = keys.seek(self, key)?;
        if position == self.info.rows {
            return Ok(None);
        }
        keys.push_key(self, position, &mut found)?;
        Ok(if found[..] == *key { Some((position, self.is_tombstone(position)?)) } else { None })
    }

    /// Makes each of `slices` hold `position`. `columns` has the stored column of each, if any.
    pub(super) fn load_slices(
        self: &Arc<Self>,
        position: u32,
        columns: impl Fn(usize) -> Option<usize>,
        slices: &mut [Option<ColumnSlice>],
    ) -> Result<()> {
        let is_at_hand = |slice: &Option<ColumnSlice>| {
            slice.as_ref().is_some_and(|slice| slice.rows.contains(&position))
        };
        if slices.iter().all(is_at_hand) {
            return Ok(());
        }
        let layout = self.layout()?;
        let (block, row) = layout.place(position);
        let whole = |column, array| {
            Some(ColumnSlice { rows: layout.block_rows(block), column, cells: Cells::Block(array) })
        };
        let (mut unpaged, mut has_missed) = (Vec::new(), false);
        for (i, slice) in slices.iter_mut().enumerate().filter(|(_, slice)| !is_at_hand(slice)) {
            let Some(column) = columns(i) else { continue };
            if let Some(array) = self.files().cache.get(self.slot(block, column)) {
                packed::prefetch_cell(&array, row);
                *slice = whole(column, array);
            } else if let Some(place) = self.page_place(block, column, position)? {
                has_missed = true;
                let page = self.cached_page(&place).map_or_else(|| self.load_page(&place), Ok)?;
                *slice = Some(ColumnSlice { rows: place.rows, column, cells: Cells::Page(page) });
            } else {
                unpaged.push((i, column));
            }
        }
        if has_missed || !unpaged.is_empty() {
            self.note_miss((0..slices.len()).filter_map(columns));
        }
        if !unpaged.is_empty() {
            // These are read together, which on an object store is one request.
            let (numbers, unpaged): (Vec<_>, Vec<_>) = unpaged.into_iter().unzip();
            let arrays = self.load(block, &unpaged)?;
            for ((i, column), array) in numbers.into_iter().zip(unpaged).zip(arrays) {
                slices[i] = whole(column, array);
            }
        }
        for slice in slices.iter().flatten() {
            if let Cells::Block(array) = &slice.cells {
                packed::prefetch_text(array, row);
            }
        }
        Ok(())
    }

    /// Gives `put` each `wanted` value of a row. `slices` has a place for each, and keeps what this
    /// file's next row may need.
    pub fn read_with(
        self: &Arc<Self>,
        position: u32,
        wanted: &[Field],
        slices: &mut [Option<ColumnSlice>],
        mut put: impl FnMut(usize, Value),
    ) -> Result<()> {
        let schema = &self.layout()?.schema;
        self.load_slices(position, |i| schema.position(wanted[i].id), slices)?;
        let references = self.blob_references(position)?;
        for (i, (field, slice)) in wanted.iter().zip(slices).enumerate() {
            if let Some(references) = &references
                && let Some(value) = blob::read(self.files(), references, field)?
            {
                put(i, value);
                continue;
            }
            let stored = match slice {
                Some(slice) => {
                    let ty = &schema.fields[slice.column].ty;
                    Some((slice.value(self, position, ty)?, ty))
                }
                None => None,
            };
            put(i, reconcile::value(stored, field)?);
        }
        Ok(())
    }

    /// The row's references to blobs, encoded.
    pub fn blob_references(&self, position: u32) -> Result<Option<Vec<u8>>> {
        if self.info.blobs.is_empty() {
            return Ok(None);
        }
        let (block, row) = self.layout()?.place(position);
        let references = self.blobs(block)?.filter(|references| references.is_valid(row));
        Ok(references.map(|references| references.value(row).to_vec()))
    }
}
