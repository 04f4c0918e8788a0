//! The newest rows of a table, in the order they were written.
//!
//! ```text
//! position   0     1     2     3            index   10 -> 2
//! key        10    20    10    30                   20 -> 1
//! previous   -     -     0     -                    30 -> 3
//! ```
//!
//! Rows are only ever added, so what a snapshot sees is a prefix, given by its length. A lookup
//! follows `previous` back to below that length; a row is dead if one below that length has it as
//! its `previous`.
//!
//! The index is a hash table, because a tree this large costs a write several cache misses. Rows are
//! put in order only for a flush, and when a cursor asks ([`ordered`]).
//!
//! Rows stay as the log encoded them, which makes a write a copy and a lookup one decode. Scans
//! turn full blocks into Arrow columns once and keep those in the block cache.

mod ordered;
mod prefix;
mod search_parts;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::RandomState;
use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};

pub(crate) use ordered::{OrderedRow, OrderedSet, RowRequest};
pub(crate) use prefix::MemtablePrefix;
pub(crate) use search_parts::MemtablePart;

use self::search_parts::MemtableParts;
use crate::catalog::row::Row;
use crate::catalog::{Schema, Version};
use crate::error::Result;
use crate::proto::FileId;
use crate::table::file::{FileRef, Files, Owner, blob};
use crate::table::{BLOCK_BYTES, BLOCK_ROWS};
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
    ordered: Mutex<Vec<Arc<OrderedSet>>>,
    search_parts: MemtableParts,
}

struct Contents {
    owner: Owner,
    arena: Vec<u8>,
    entries: Vec<Entry>,
    /// Each key's hash and newest position. It stays empty until there is a second row, since many
    /// transactions write only one.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
    /// The positions of the rows that are tombstones or have a previous one.
    superseding: Vec<u32>,
    /// Where each full block ends, and the size of the block after them.
    block_ends: Vec<u32>,
    open_block_bytes: usize,
    /// Each blob that a row names, once, and their size in all.
    blobs: Vec<FileRef>,
    blob_ids: HashSet<FileId>,
    blob_bytes: usize,
}

struct Entry {
    offset: usize,
    version: Version,
    previous: Option<u32>,
    tombstone: bool,
}

/// Widens a hash for the hash table, which uses both the high and the low bits.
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

    /// [`newest`](Self::newest), for a reader.
    fn find(&self, key: &[u8]) -> Option<u32> {
        match self.entries.len() {
            1 => self.row(0).is_ok_and(|row| row.key == key).then_some(0),
            _ => self.newest(key, self.hash(key)),
        }
    }

    /// Indexes the row at `position`, which is the next, and gives the one that had its `key` before.
    fn index_next(&mut self, key: &[u8], position: u32) -> Result<Option<u32>> {
        if position == 0 {
            return Ok(None);
        }
        if self.index.is_empty() {
            self.reindex(self.hash(self.row(0)?.key), None, Some(0));
        }
        let hash = self.hash(key);
        let previous = self.newest(key, hash);
        self.reindex(hash, previous, Some(position));
        Ok(previous)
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
            superseding: Vec::new(),
            block_ends: Vec::new(),
            open_block_bytes: 0,
            blobs: Vec::new(),
            blob_ids: HashSet::new(),
            blob_bytes: 0,
        });
        let (files, frozen) = (files.clone(), AtomicBool::new(false));
        let (ordered, search_parts) = Default::default();
        Arc::new(Self { schema, logged_at, files, frozen, contents, ordered, search_parts })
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
            let previous = contents.index_next(row.key, position)?;
            contents.entries.push(Entry { offset, version, previous, tombstone: row.tombstone });
            if previous.is_some() || row.tombstone {
                contents.superseding.push(position);
            }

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

    /// Forgets the rows from `len` on. Only for a transaction's own memtable, and only if no reader
    /// has a longer prefix of it.
    pub fn truncate(self: &Arc<Self>, len: u32) -> Result<()> {
        self.search_parts.clear();
        let kept = MemtablePrefix { memtable: self.clone(), len };
        self.ordered.lock().iter().for_each(|set| set.truncate(&kept));
        let contents = &mut *self.contents.write();
        for position in (len..contents.entries.len() as u32).rev() {
            let (key, previous) =
                (contents.row(position)?.key, contents.entries[position as usize].previous);
            contents.reindex(contents.hash(key), Some(position), previous);
        }
        self.files.cache.forget(
            contents.owner,
            contents.block_ends.len(),
            self.schema.fields.len(),
        );
        contents.arena.truncate(contents.offset_of(len));
        contents.entries.truncate(len as usize);
        contents.block_ends.retain(|&end| end <= len);
        contents
            .superseding
            .truncate(contents.superseding.partition_point(|&position| position < len));
        Ok(())
    }

    /// A new memtable with the rows of the commits after `version`, which replay finds from `from`.
    pub fn after(&self, version: Version, from: Position) -> Result<Arc<Self>> {
        let rest = Self::new(&self.files, self.schema.clone(), self.logged_at.max(Some(from)));
        let (mut start, contents) = (self.len_at(version), self.contents.read());
        for commit in contents.entries[start as usize..].chunk_by(|a, b| a.version == b.version) {
            let end = start + commit.len() as u32;
            rest.append(
                commit[0].version,
                &contents.arena[commit[0].offset..contents.offset_of(end)],
            )?;
            start = end;
        }
        Ok(rest)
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
    pub fn blobs(&self, skip: usize) -> Vec<FileRef> {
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
    pub fn prefix_at(self: &Arc<Self>, version: Version) -> MemtablePrefix {
        MemtablePrefix { memtable: self.clone(), len: self.len_at(version) }
    }

    pub fn whole(self: &Arc<Self>) -> MemtablePrefix {
        self.prefix_at(Version(u64::MAX))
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
