//! Reading single rows of a data file: by key, and by position.
//!
//! A reader keeps at hand what it took from the cache, since the next row is usually close by.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use smallvec::SmallVec;

use super::DataFile;
use crate::catalog::key::{Direction, Key, KeyRange, Keys};
use crate::catalog::reconcile;
use crate::error::Result;
use crate::table::file::{blob, packed};
use crate::value::{Field, Type, Value};

/// The values of one stored column for some adjacent rows.
pub(crate) struct Span {
    rows: Range<u32>,
    /// The column's position in the file's schema.
    column: usize,
    cells: ArrayRef,
}

impl Span {
    pub(super) fn value(&self, position: u32, ty: &Type) -> Value {
        packed::value(&self.cells, (position - self.rows.start) as usize, ty)
    }
}

/// Finds and reads the keys of one file.
#[derive(Default)]
pub(crate) struct KeyReader {
    rows: Range<u32>,
    keys: Option<ArrayRef>,
}

impl KeyReader {
    fn block(&mut self, file: &DataFile, block: usize) -> Result<&Keys> {
        let keys = file.keys(block)?;
        self.rows = file.layout()?.block_rows(block);
        Ok(self.keys.insert(keys).as_binary())
    }

    /// Appends the key at `position` to `key`.
    pub fn push_key(&mut self, file: &DataFile, position: u32, key: &mut Key) -> Result<()> {
        match &self.keys {
            Some(keys) if self.rows.contains(&position) => {
                let row = (position - self.rows.start) as usize;
                key.extend_from_slice(keys.as_binary::<i32>().value(row));
            }
            _ => {
                let (block, row) = file.layout()?.place(position);
                key.extend_from_slice(self.block(file, block)?.value(row));
            }
        }
        Ok(())
    }

    /// The first position whose key is not below `key`, or the number of rows.
    pub fn seek(&mut self, file: &DataFile, key: &[u8]) -> Result<u32> {
        if key <= &file.info.first_key[..] {
            return Ok(0);
        }
        if key > &file.info.last_key[..] {
            return Ok(file.info.rows);
        }
        let layout = file.layout()?;
        let block = layout.block_below(key);
        Ok(layout.starts[block] + layout.seek(block, self.block(file, block)?, key) as u32)
    }

    /// The positions from where `range` begins in `direction` to that end of the file. None, if the
    /// file plainly has no key in the range.
    pub fn ranks_from(
        &mut self,
        file: &DataFile,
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
    pub fn find(&self, key: &[u8]) -> Result<Option<(u32, bool)>> {
        let layout = self.layout()?;
        if !layout.filter.check(key) {
            return Ok(None);
        }
        let block = layout.block_for(key);
        let keys = self.keys(block)?;
        let keys: &Keys = keys.as_binary();
        let row = layout.seek(block, keys, key);
        let position = layout.starts[block] + row as u32;
        Ok((row < keys.len() && keys.value(row) == key)
            .then(|| (position, layout.tombstones.contains(position))))
    }

    /// Makes each of `spans` hold `position`. `columns` has the stored column of each, if any.
    pub(super) fn bring(
        self: &Arc<Self>,
        position: u32,
        columns: impl Fn(usize) -> Option<usize>,
        spans: &mut [Option<Span>],
    ) -> Result<()> {
        let is_at_hand =
            |span: &Option<Span>| span.as_ref().is_some_and(|span| span.rows.contains(&position));
        if spans.iter().all(is_at_hand) {
            return Ok(());
        }
        let layout = self.layout()?;
        let (block, row) = layout.place(position);
        let span = |column, cells| Some(Span { rows: layout.block_rows(block), column, cells });
        let mut missing = SmallVec::<[_; 8]>::new();
        for (i, held) in spans.iter_mut().enumerate().filter(|(_, held)| !is_at_hand(held)) {
            let Some(column) = columns(i) else { continue };
            match self.files().cache.get(self.slot(block, column)) {
                Some(cells) => {
                    packed::touch(&cells, row);
                    *held = span(column, cells);
                }
                None => missing.push((i, column)),
            }
        }
        if !missing.is_empty() {
            let columns: Vec<_> = missing.iter().map(|&(_, column)| column).collect();
            self.note_miss(&columns);
            for ((i, column), cells) in missing.into_iter().zip(self.load(block, &columns)?) {
                spans[i] = span(column, cells);
            }
        }
        Ok(())
    }

    /// Gives `put` each `wanted` value of a row. `spans` has a place for each, and keeps what this
    /// file's next row may need.
    pub fn read_with(
        self: &Arc<Self>,
        position: u32,
        wanted: &[Field],
        spans: &mut [Option<Span>],
        mut put: impl FnMut(usize, Value),
    ) -> Result<()> {
        let schema = &self.layout()?.schema;
        self.bring(position, |i| schema.position(wanted[i].id), spans)?;
        let references = self.blob_references(position)?;
        for (i, (field, span)) in wanted.iter().zip(spans).enumerate() {
            if let Some(references) = &references
                && let Some(value) = blob::read(self.files(), references, field)?
            {
                put(i, value);
                continue;
            }
            let stored = span.as_ref().map(|span| {
                let ty = &schema.fields[span.column].ty;
                (span.value(position, ty), ty)
            });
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
