//! The newest rows of a table, in the order they were written.
//!
//! ```text
//! position   0     1     2     3            index   10 -> 2
//! key        10    20    10    30                   20 -> 1
//! previous   -     -     0     -                    30 -> 3
//! ```
//!
//! Rows are only ever added, so a snapshot is a length. A lookup follows `previous` back to below
//! that length; a row is dead if one below that length has it as its `previous`.
//!
//! The index is a hash table, because a tree this large costs a write several cache misses. The keys
//! are put in order for a flush, and for the first read of a range.
//!
//! Rows stay as the log encoded them, which makes a write a copy and a lookup one decode. Scans
//! turn full blocks into Arrow columns once and keep those in the block cache.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::RandomState;
use arrow::array::{ArrayRef, BinaryArray};
use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};
use roaring::RoaringBitmap;

use super::cache::{Owner, Slot};
use super::files::{Files, Hold};
use super::rows::{Batch, decode_columns};
use super::search::MemtableParts;
use super::{BLOCK_BYTES, BLOCK_ROWS, blob};
use crate::catalog::key::{Key, KeyKind, KeyRange, SortedKey, head};
use crate::catalog::row::Row;
use crate::catalog::{Schema, Version, reconcile};
use crate::error::Result;
use crate::proto::FileId;
use crate::value::{Field, Value};
use crate::wal::Position;

/// Smaller than a file's, because each scan decodes the unfinished block afresh.
const ROWS_PER_BLOCK: usize = BLOCK_ROWS / 4;
/// What the entry and the index spend on a row.
const ROW_OVERHEAD: usize = 80;

pub(crate) struct Memtable {
    pub schema: Arc<Schema>,
    /// From where replay finds its rows. `None` for a transaction's private one.
    pub logged_at: Option<Position>,
    files: Arc<Files>,
    frozen: AtomicBool,
    contents: RwLock<Contents>,
    /// The keys of so many rows, in order.
    ordered: RwLock<(u32, BTreeSet<SortedKey>)>,
    /// Like those, brought up to date when they are searched, so an unused index costs a write nothing.
    parts: Mutex<Vec<IndexPart>>,
    pub(super) search_parts: MemtableParts,
}

struct Contents {
    owner: Owner,
    arena: Vec<u8>,
    entries: Vec<Entry>,
    /// Each key's hash and newest position.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
    /// The positions of the rows that are tombstones or have a previous one.
    killers: Vec<u32>,
    /// Where each full block ends, and the size of the block after them.
    block_ends: Vec<u32>,
    open_block_bytes: usize,
    /// Each blob that a row names, once, and their size in all.
    blobs: Vec<Hold>,
    blob_ids: HashSet<FileId>,
    blob_bytes: usize,
}

struct Entry {
    offset: usize,
    version: Version,
    previous: Option<u32>,
    tombstone: bool,
}

struct IndexPart {
    signature: Key,
    /// Each entry with its row's key, so that writing a row again and again adds nothing.
    /// A search checks that the key's row still has the entry.
    entries: BTreeSet<(SortedKey, Key)>,
    covered: u32,
}

/// A hash as the table wants it, which looks at both ends.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Contents {
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    /// The position of the key's newest row.
    fn newest(&self, key: &[u8], hash: u32) -> Option<u32> {
        let is_it = |&(other, position): &(u32, u32)| {
            other == hash && self.row(position).is_ok_and(|row| row.key == key)
        };
        self.index.find(spread(hash), is_it).map(|found| found.1)
    }

    /// Changes the newest position of a key that has this hash. `None` is no row.
    fn reindex(&mut self, hash: u32, from: Option<u32>, to: Option<u32>) {
        let found =
            from.and_then(|from| self.index.find_entry(spread(hash), |at| at.1 == from).ok());
        match (found, to) {
            (Some(entry), Some(to)) => entry.into_mut().1 = to,
            (Some(entry), None) => drop(entry.remove()),
            (None, Some(to)) => {
                self.index.insert_unique(spread(hash), (hash, to), |at| spread(at.0));
            }
            (None, None) => {}
        }
    }

    fn row(&self, position: u32) -> Result<Row<'_>> {
        Row::parse(&mut &self.arena[self.entries[position as usize].offset..])
    }

    fn rows(&self, positions: impl Iterator<Item = u32>) -> Result<Vec<Row<'_>>> {
        positions.map(|position| self.row(position)).collect()
    }

    fn offset_of(&self, position: u32) -> usize {
        self.entries.get(position as usize).map_or(self.arena.len(), |entry| entry.offset)
    }

    /// The newest position below `len` of the key whose newest position of all is `newest`.
    fn visible(&self, newest: u32, len: u32) -> Option<u32> {
        std::iter::successors(Some(newest), |&p| self.entries[p as usize].previous)
            .find(|&p| p < len)
    }
}

impl Memtable {
    pub fn new(files: &Arc<Files>, schema: Arc<Schema>, logged_at: Option<Position>) -> Arc<Self> {
        let contents = RwLock::new(Contents {
            owner: files.memory_owner(),
            arena: Vec::new(),
            entries: Vec::new(),
            index: HashTable::new(),
            hasher: RandomState::new(),
            killers: Vec::new(),
            block_ends: Vec::new(),
            open_block_bytes: 0,
            blobs: Vec::new(),
            blob_ids: HashSet::new(),
            blob_bytes: 0,
        });
        let (files, frozen, parts) = (files.clone(), AtomicBool::new(false), Mutex::default());
        let (ordered, search_parts) = Default::default();
        Arc::new(Self { schema, logged_at, files, frozen, contents, ordered, parts, search_parts })
    }

    /// Adds encoded rows, and returns the new length.
    pub fn append(&self, version: Version, rows: &[u8]) -> Result<u32> {
        let contents = &mut *self.contents.write();
        let end = contents.arena.len() + rows.len();
        contents.arena.extend_from_slice(rows);
        let mut rest = rows;
        while !rest.is_empty() {
            let offset = end - rest.len();
            let row = Row::parse(&mut rest)?;
            let position = contents.entries.len() as u32;
            let hash = contents.hash(row.key);
            let previous = contents.newest(row.key, hash);
            contents.reindex(hash, previous, Some(position));
            contents.entries.push(Entry { offset, version, previous, tombstone: row.tombstone });
            contents.killers.extend((previous.is_some() || row.tombstone).then_some(position));

            contents.open_block_bytes += end - rest.len() - offset;
            if let Some(references) = row.blobs.map(blob::references).transpose()? {
                contents.open_block_bytes += blob::size(&references);
                for reference in references {
                    let id = reference.file.unwrap_or_default();
                    if contents.blob_ids.insert(id) {
                        contents.blobs.push(self.files.hold(id));
                        contents.blob_bytes += blob::size(&[reference]);
                    }
                }
            }
            let block_rows = (position + 1 - contents.block_ends.last().unwrap_or(&0)) as usize;
            if block_rows == ROWS_PER_BLOCK || contents.open_block_bytes >= BLOCK_BYTES {
                contents.block_ends.push(position + 1);
                contents.open_block_bytes = 0;
            }
        }
        Ok(contents.entries.len() as u32)
    }

    /// Forgets the rows from `len` on. Only for a private memtable with no longer view in use.
    pub fn truncate(&self, len: u32) -> Result<()> {
        self.search_parts.clear();
        let (covered, ordered) = &mut *self.ordered.write();
        *covered = len.min(*covered);
        let mut parts = self.parts.lock();
        let contents = &mut *self.contents.write();
        for position in (len..contents.entries.len() as u32).rev() {
            let (key, previous) =
                (contents.row(position)?.key, contents.entries[position as usize].previous);
            if previous.is_none() {
                ordered.remove(&SortedKey::new(key));
            }
            contents.reindex(contents.hash(key), Some(position), previous);
        }
        parts.iter_mut().for_each(|part| part.covered = part.covered.min(len));
        self.files.cache.forget(
            contents.owner,
            contents.block_ends.len(),
            self.schema.fields.len(),
        );
        contents.arena.truncate(contents.offset_of(len));
        contents.entries.truncate(len as usize);
        contents.block_ends.retain(|&end| end <= len);
        contents.killers.truncate(contents.killers.partition_point(|&position| position < len));
        Ok(())
    }

    /// From now on it takes no rows and waits for its flush.
    pub fn freeze(&self) {
        self.frozen.store(true, Ordering::SeqCst);
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Ordering::SeqCst)
    }

    pub fn bytes(&self) -> usize {
        let contents = self.contents.read();
        contents.arena.len() + contents.entries.len() * ROW_OVERHEAD + self.search_parts.bytes()
    }

    /// The blobs that its rows name, in order, without the first `skip`.
    pub fn blobs(&self, skip: usize) -> Vec<Hold> {
        self.contents.read().blobs[skip..].to_vec()
    }

    /// The size of those blobs. They take no memory, but only a flush lets go of replaced ones.
    pub fn blob_bytes(&self) -> usize {
        self.contents.read().blob_bytes
    }

    pub fn blob_count(&self) -> usize {
        self.contents.read().blobs.len()
    }

    /// The rows of the commits through `version`.
    pub fn view(self: &Arc<Self>, version: Version) -> MemtableView {
        MemtableView { memtable: self.clone(), len: self.len_at(version) }
    }

    pub fn view_all(self: &Arc<Self>) -> MemtableView {
        self.view(Version(u64::MAX))
    }

    pub fn len_at(&self, version: Version) -> u32 {
        let entries = &self.contents.read().entries;
        match entries.last() {
            Some(last) if last.version > version => {
                entries.partition_point(|e| e.version <= version) as u32
            }
            _ => entries.len() as u32,
        }
    }
}

impl Drop for Memtable {
    fn drop(&mut self) {
        let contents = self.contents.get_mut();
        self.files.cache.forget(
            contents.owner,
            contents.block_ends.len(),
            self.schema.fields.len(),
        );
    }
}

/// The first `len` rows of a memtable.
#[derive(Clone)]
pub(crate) struct MemtableView {
    pub memtable: Arc<Memtable>,
    pub len: u32,
}

impl MemtableView {
    pub(super) fn files(&self) -> &Arc<Files> {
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
    pub(super) fn find_range(
        &self,
        range: &KeyRange,
        limit: usize,
    ) -> Result<Vec<(Key, u32, bool)>> {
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

    pub(super) fn values(&self, position: u32, wanted: &[Field]) -> Result<Vec<Value>> {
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
    pub(super) fn blob_references(&self, position: u32) -> Result<Option<Vec<u8>>> {
        Ok(self.memtable.contents.read().row(position)?.blobs.map(<[u8]>::to_vec))
    }

    /// The tombstones, and the rows that a later one in this view replaced.
    pub(super) fn dead(&self) -> RoaringBitmap {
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

    pub(super) fn blocks(&self) -> Vec<Range<u32>> {
        let contents = self.memtable.contents.read();
        let ends =
            contents.block_ends.iter().copied().take_while(|&end| end < self.len).chain([self.len]);
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
            .filter(|b| !b.is_empty())
            .collect()
    }

    /// The stored columns at `positions` for one block, and its blob references.
    pub(super) fn columns(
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
    pub(super) fn sorted(self) -> Result<impl Iterator<Item = Result<Batch>>> {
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
    pub(super) fn search(
        &self,
        fields: &[Field],
        range: &KeyRange,
        limit: usize,
    ) -> Result<Vec<u32>> {
        let mut parts = self.memtable.parts.lock();
        let signature = super::index::signature(fields);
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
