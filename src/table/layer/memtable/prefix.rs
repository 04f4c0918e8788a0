//! Reading a memtable as it was at one version.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use roaring::RoaringBitmap;

use super::{Entry, Memtable};
use crate::catalog::key::{Key, head};
use crate::catalog::{Version, reconcile};
use crate::error::Result;
use crate::table::BLOCK_ROWS;
use crate::table::file::{Batch, Files, Slot, blob, decode_columns};
use crate::value::{Field, Value};

/// The first `len` rows of a memtable.
#[derive(Clone)]
pub(crate) struct MemtablePrefix {
    pub memtable: Arc<Memtable>,
    pub len: u32,
}

impl MemtablePrefix {
    pub fn files(&self) -> &Arc<Files> {
        &self.memtable.files
    }

    /// The versions of its first and last rows.
    pub fn versions(&self) -> (Version, Version) {
        let entries = &self.memtable.contents.read().entries[..self.len as usize];
        let version = |entry: Option<&Entry>| entry.map_or(Version(0), |entry| entry.version);
        (version(entries.first()), version(entries.last()))
    }

    /// The rows as the log holds them.
    pub fn encoded(&self) -> Vec<u8> {
        let contents = self.memtable.contents.read();
        contents.arena[..contents.offset_of(self.len)].to_vec()
    }

    /// The position of the key's newest row, and whether that is a tombstone.
    pub fn find(&self, key: &[u8]) -> Option<(u32, bool)> {
        let contents = self.memtable.contents.read();
        let position = contents.visible(contents.find(key)?, self.len)?;
        Some((position, contents.entries[position as usize].tombstone))
    }

    /// Appends the key of the row at `position` to `key`.
    pub fn push_key(&self, position: u32, key: &mut Key) -> Result<()> {
        key.extend_from_slice(self.memtable.contents.read().row(position)?.key);
        Ok(())
    }

    pub fn keys(&self, positions: Range<u32>) -> Result<Vec<Key>> {
        let contents = self.memtable.contents.read();
        positions.map(|position| Ok(Key::from_slice(contents.row(position)?.key))).collect()
    }

    /// Gives `put` each `wanted` value of a row. It may be called under the memtable's lock.
    pub fn read(
        &self,
        position: u32,
        wanted: &[Field],
        mut put: impl FnMut(usize, Value),
    ) -> Result<()> {
        let contents = self.memtable.contents.read();
        let row = contents.row(position)?;
        let mut stored = row.reader(&self.memtable.schema.fields);
        let mut inline = |field: &Field| reconcile::value(stored.value(field.id)?, field);
        let Some(references) = row.blobs else {
            for (i, field) in wanted.iter().enumerate() {
                put(i, inline(field)?);
            }
            return Ok(());
        };
        // Writers must not wait while blobs are read.
        let values = wanted.iter().map(inline).collect::<Result<Vec<_>>>()?;
        let references = references.to_vec();
        drop(contents);
        for (i, (field, inline)) in wanted.iter().zip(values).enumerate() {
            put(i, blob::read(self.files(), &references, field)?.unwrap_or(inline));
        }
        Ok(())
    }

    /// The row's references to blobs, encoded.
    pub fn blob_references(&self, position: u32) -> Result<Option<Vec<u8>>> {
        Ok(self.memtable.contents.read().row(position)?.blobs.map(<[u8]>::to_vec))
    }

    /// The tombstones, and the rows that a later one in this prefix replaced.
    pub fn dead(&self) -> RoaringBitmap {
        let contents = self.memtable.contents.read();
        let made_dead = |&position: &u32| {
            let entry = &contents.entries[position as usize];
            entry.previous.into_iter().chain(entry.tombstone.then_some(position))
        };
        contents
            .superseding
            .iter()
            .take_while(|&&position| position < self.len)
            .flat_map(made_dead)
            .collect()
    }

    pub fn blocks(&self) -> Vec<Range<u32>> {
        let contents = self.memtable.contents.read();
        let ends =
            contents.block_ends.iter().copied().take_while(|&end| end < self.len).chain([self.len]);
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
            .filter(|b| !b.is_empty())
            .collect()
    }

    /// The stored columns at `positions` for one block, and its blob references.
    pub fn columns(
        &self,
        block: usize,
        positions: &[usize],
    ) -> Result<(Vec<ArrayRef>, Option<BinaryArray>)> {
        let (contents, cache) = (self.memtable.contents.read(), &self.files().cache);
        let start = block.checked_sub(1).map_or(0, |before| contents.block_ends[before]);
        let full_end = contents.block_ends.get(block).copied().filter(|&end| end <= self.len);
        let rows = || contents.rows(start..full_end.unwrap_or(self.len));
        let slot = |column| Slot { owner: contents.owner, block, column };

        let cached = full_end.and_then(|_| positions.iter().map(|&i| cache.get(slot(i))).collect());
        let columns = match cached {
            Some(columns) => columns,
            None => {
                let columns = decode_columns(&self.memtable.schema, &rows()?, positions)?;
                if full_end.is_some() {
                    positions
                        .iter()
                        .zip(&columns)
                        .for_each(|(&i, column)| cache.insert(slot(i), column.clone()));
                }
                columns
            }
        };
        let blobs = if contents.blobs.is_empty() {
            None
        } else {
            Some(rows()?.iter().map(|row| row.blobs).collect())
        };
        Ok((columns, blobs))
    }

    /// Each key's newest row, in key order.
    pub fn sorted(self) -> Result<impl Iterator<Item = Result<Batch>>> {
        let positions: Vec<u32> = {
            let contents = self.memtable.contents.read();
            let mut is_newest = vec![true; self.len as usize];
            let replaced =
                contents.entries[..self.len as usize].iter().filter_map(|entry| entry.previous);
            replaced.for_each(|position| is_newest[position as usize] = false);
            let keyed =
                (0..self.len).filter(|&position| is_newest[position as usize]).map(|position| {
                    contents.row(position).map(|row| (head(row.key), row.key, position))
                });
            let mut keyed = keyed.collect::<Result<Vec<_>>>()?;
            keyed.sort_unstable();
            keyed.into_iter().map(|(.., position)| position).collect()
        };
        Ok((0..positions.len()).step_by(BLOCK_ROWS).map(move |start| {
            let contents = self.memtable.contents.read();
            let rows = contents.rows(positions[start..].iter().copied().take(BLOCK_ROWS))?;
            Batch::decode(&self.memtable.schema, &rows)
        }))
    }
}
