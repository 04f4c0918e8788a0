//! The cache of decoded columns, one entry for each column of a block.
//!
//! Eviction is by CLOCK-Pro: an entry that was read once goes before any that was read again, so a
//! large scan cannot push out what lookups use.

use arrow::array::ArrayRef;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder};

use crate::proto::FileId;
use crate::{Error, Result};

/// What a block belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    File(FileId),
    /// A memtable, or an index part that is not stored.
    Memory(u64),
}

/// A block's encoded keys are cached as if they were this column.
pub(super) const KEYS: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub owner: Owner,
    pub block: usize,
    pub column: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Slot, ArrayRef> for ByBytes {
    fn weight(&self, _: &Slot, array: &ArrayRef) -> u64 {
        array.get_array_memory_size() as u64 + 128
    }
}

pub(crate) struct BlockCache(Cache<Slot, ArrayRef, ByBytes>);

impl BlockCache {
    pub(super) fn new(bytes: u64) -> Result<Self> {
        let mut options = OptionsBuilder::new();
        options.shards(4).estimated_items_capacity(1 << 15).weight_capacity(bytes);
        let options = options.build().map_err(Error::internal)?;
        let (hasher, lifecycle) = (DefaultHashBuilder::default(), DefaultLifecycle::default());
        Ok(Self(Cache::with_options(options, ByBytes, hasher, lifecycle)))
    }

    pub(super) fn get(&self, slot: Slot) -> Option<ArrayRef> {
        self.0.get(&slot)
    }

    pub(super) fn insert(&self, slot: Slot, array: ArrayRef) {
        self.0.insert(slot, array);
    }

    /// Drops what belongs to something that is gone.
    pub(super) fn forget(&self, owner: Owner, blocks: usize, columns: usize) {
        for block in 0..blocks {
            for column in (0..columns).chain([KEYS]) {
                self.0.remove(&Slot { owner, block, column });
            }
        }
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.0.set_capacity(bytes);
    }

    pub fn bytes(&self) -> u64 {
        self.0.weight()
    }

    pub fn hits_and_misses(&self) -> (u64, u64) {
        (self.0.hits(), self.0.misses())
    }
}
