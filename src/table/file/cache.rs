//! The cache that all of a database's shards share: an entry for each decoded column of a block,
//! for each page that a lookup has read, and for each part of a search index.
//!
//! Eviction is by CLOCK-Pro: an entry that was read once goes before any that was read again, so a
//! large scan cannot push out what lookups use.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use ahash::RandomState;
use arrow::array::ArrayRef;
use quick_cache::OptionsBuilder;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

use super::page::Page;
use crate::error::{Error, Result};
use crate::proto::FileId;

/// A nearly full cache takes one of this many pages that it is offered. It is a prime, so that the
/// columns of a row are taken in turn however many they are.
const OFFERS_PER_PAGE: u64 = 11;

/// What a block belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    /// A file, with the number that the cache gave its shard.
    File(u64, FileId),
    /// The single pages of that file. A slot's `column` is a page's number in its block.
    Pages(u64, FileId),
    /// A memtable, or an index part that is not stored.
    Memory(u64),
}

/// A block's encoded keys are cached as if they were this column.
pub(crate) const KEYS: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub owner: Owner,
    pub block: usize,
    pub column: usize,
}

#[derive(Clone)]
enum Entry {
    Column(ArrayRef),
    Page(Arc<Page>),
    /// A part of a search index, with its size in bytes.
    Part(Arc<dyn Any + Send + Sync>, usize),
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Slot, Entry> for ByBytes {
    fn weight(&self, _: &Slot, entry: &Entry) -> u64 {
        128 + match entry {
            Entry::Column(array) => array.get_array_memory_size() as u64,
            Entry::Page(page) => page.bytes() as u64,
            Entry::Part(_, bytes) => *bytes as u64,
        }
    }
}

pub(crate) struct BlockCache {
    entries: Cache<Slot, Entry, ByBytes, RandomState>,
    next_number: AtomicU64,
    /// How many entries had to be read. Not finding a block is no miss if its page is here.
    misses: AtomicU64,
    /// Whether a thread is reading ahead into it. One is enough.
    pub is_filling: AtomicBool,
}

impl BlockCache {
    pub fn new(bytes: u64) -> Result<Arc<Self>> {
        let mut options = OptionsBuilder::new();
        options.shards(4).estimated_items_capacity(1 << 15).weight_capacity(bytes);
        let options = options.build().map_err(Error::internal)?;
        let (hasher, lifecycle) = (RandomState::new(), DefaultLifecycle::default());
        let entries = Cache::with_options(options, ByBytes, hasher, lifecycle);
        Ok(Arc::new(Self {
            entries,
            next_number: 0.into(),
            misses: 0.into(),
            is_filling: false.into(),
        }))
    }

    /// A number for an [`Owner`] that no other has.
    pub fn next_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    pub fn get(&self, slot: Slot) -> Option<ArrayRef> {
        if let Entry::Column(array) = self.entries.get(&slot)? { Some(array) } else { None }
    }

    /// Whether the slot is cached. Asking does not count as a use of the entry.
    pub fn has(&self, slot: Slot) -> bool {
        self.entries.contains_key(&slot)
    }

    pub fn insert(&self, slot: Slot, array: ArrayRef) {
        self.misses.fetch_add(1, Ordering::Relaxed);
        self.entries.insert(slot, Entry::Column(array));
    }

    pub fn page(&self, slot: Slot) -> Option<Arc<Page>> {
        if let Entry::Page(page) = self.entries.get(&slot)? { Some(page) } else { None }
    }

    pub fn remove(&self, slot: Slot) {
        self.entries.remove(&slot);
    }

    /// Evicting costs about as much as reading a page again. So a cache that is nearly full takes only
    /// some of the pages that it is offered, and those that are often wanted still soon get in.
    pub fn offer_page(&self, slot: Slot, page: &Arc<Page>) {
        let misses = self.misses.fetch_add(1, Ordering::Relaxed);
        if misses.is_multiple_of(OFFERS_PER_PAGE) || self.bytes() < self.entries.capacity() / 8 * 7
        {
            self.entries.insert(slot, Entry::Page(page.clone()));
        }
    }

    /// The index part that `owner` holds. `load` gives it, and its size, if it is not here.
    pub fn part<T: Any + Send + Sync>(
        &self,
        owner: Owner,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let load = || {
            self.misses.fetch_add(1, Ordering::Relaxed);
            load().map(|(part, bytes)| Entry::Part(Arc::new(part), bytes))
        };
        let part =
            match self.entries.get_or_insert_with(&Slot { owner, block: 0, column: 0 }, load)? {
                Entry::Part(part, _) => part.downcast().ok(),
                Entry::Column(_) | Entry::Page(_) => None,
            };
        part.ok_or_else(|| Error::internal("a file was read as two kinds of thing"))
    }

    /// Drops what belongs to something that is gone.
    pub fn forget(&self, owner: Owner, blocks: usize, columns: usize) {
        for block in 0..blocks {
            for column in (0..columns).chain([KEYS]) {
                self.remove(Slot { owner, block, column });
            }
        }
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.entries.set_capacity(bytes);
    }

    pub fn bytes(&self) -> u64 {
        self.entries.weight()
    }

    /// Whether `bytes` more would leave a quarter of it free.
    pub fn has_ample_room(&self, bytes: u64) -> bool {
        self.bytes() + bytes <= self.entries.capacity() / 4 * 3
    }

    pub fn hits_and_misses(&self) -> (u64, u64) {
        (self.entries.hits(), self.misses.load(Ordering::Relaxed))
    }
}
