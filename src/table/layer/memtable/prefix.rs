//! Reading a memtable as it was at one version.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use roaring::RoaringBitmap;

use super::{Entry, IndexPart, Memtable};
use crate::catalog::key::{Key, KeyKind, KeyRange, SortedKey, head};
use crate::catalog::{Version, reconcile};
use crate::error::Result;
use crate::table::BLOCK_ROWS;
use crate::table::file::{Batch, Files, Slot, blob, decode_columns, signature};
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
        let position = contents.visible(contents.newest(key, contents.hash(key))?, self.len)?;
        Some((position, contents.entries[position as usize].tombstone))
    }

    /// Up to `limit` keys of `range` in order, each as [`find`](Self::find) gives it.
    pub fn find_range(&self, range: &KeyRange, limit: usize) -> Result<Vec<(Key, u32, bool)>> {
        let ordered = &self.memtable.ordered;
        if ordered.read().0 < self.len {
            let (covered, keys) = &mut *ordered.write();
            let new = self.keys(*covered..self.len)?.into_iter().map(SortedKey);
            // Collecting sorts, which is much quicker than inserting one by one.
            if keys.is_empty() {
                *keys = new.collect()
            } else {
                keys.extend(new)
            }
            *covered = self.len.max(*covered);
        }
        let ordered = ordered.read();
        let keys = ordered.1.range(SortedKey::new(&range.start)..).map(|key| &key.0);
        let found = keys.take_while(|key| range.reaches(key)).filter_map(|key| {
            self.find(key).map(|(position, tombstone)| (key.clone(), position, tombstone))
        });
        Ok(found.take(limit).collect())
    }

    pub fn keys(&self, positions: Range<u32>) -> Result<Vec<Key>> {
        let contents = self.memtable.contents.read();
        positions.map(|position| Ok(Key::from_slice(contents.row(position)?.key))).collect()
    }

    pub fn values(&self, position: u32, wanted: &[Field]) -> Result<Vec<Value>> {
        let (contents, schema) = (self.memtable.contents.read(), &self.memtable.schema);
        let row = contents.row(position)?;
        let stored = row.values(&schema.fields)?;
        if row.blobs.is_none() && std::ptr::eq(wanted, &schema.fields[..]) {
            return Ok(stored);
        }
        let references = row.blobs.map(<[u8]>::to_vec);
        drop(contents);
        let value = |field: &Field| match references
            .as_ref()
            .map(|r| blob::read(self.files(), r, field))
            .transpose()?
        {
            Some(Some(value)) => Ok(value),
            _ => reconcile::value(
                schema.position(field.id).map(|i| (stored[i].clone(), &schema.fields[i].ty)),
                field,
            ),
        };
        wanted.iter().map(value).collect()
    }

    /// The row's references to blobs, encoded.
    pub fn blob_references(&self, position: u32) -> Result<Option<Vec<u8>>> {
        Ok(self.memtable.contents.read().row(position)?.blobs.map(<[u8]>::to_vec))
    }

    /// The tombstones, and the rows that a later one in this prefix replaced.
    pub fn dead(&self) -> RoaringBitmap {
        let contents = self.memtable.contents.read();
        let killed = |&position: &u32| {
            let entry = &contents.entries[position as usize];
            entry.previous.into_iter().chain(entry.tombstone.then_some(position))
        };
        contents
            .killers
            .iter()
            .take_while(|&&position| position < self.len)
            .flat_map(killed)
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

    /// Up to `limit` positions, each its key's newest, whose entries in the index on `fields` are
    /// in `range`.
    pub fn search(&self, fields: &[Field], range: &KeyRange, limit: usize) -> Result<Vec<u32>> {
        let mut parts = self.memtable.parts.lock();
        let signature = signature(fields);
        let found = parts.iter().position(|part| part.signature == signature);
        let at = found.unwrap_or_else(|| {
            parts.push(IndexPart { signature, entries: BTreeSet::new(), covered: 0 });
            parts.len() - 1
        });
        let part = &mut parts[at];
        let entry_at = |at| self.values(at, fields).map(|values| KeyKind::Entry.encode(&values));
        for key in self.keys(part.covered..self.len)? {
            part.entries.insert((SortedKey(entry_at(part.covered)?), key));
            part.covered += 1;
        }
        let mut positions = Vec::new();
        for (entry, key) in part.entries.range((SortedKey::new(&range.start), Key::new())..) {
            if !range.reaches(&entry.0) || positions.len() == limit {
                break;
            }
            if let Some((position, false)) = self.find(key)
                && entry_at(position)? == entry.0
            {
                positions.push(position);
            }
        }
        Ok(positions)
    }
}
