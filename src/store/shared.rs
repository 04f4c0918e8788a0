//! Pages of atomic words, through which the processes that write one folder work together.
//!
//! A page is never synced, and means nothing once all that used it have gone. A process may die or
//! be stopped between any two accesses, so each word must make sense by itself.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

pub(crate) const PAGE_WORDS: usize = 512;
const WORD_BYTES: usize = size_of::<u64>();

/// [`PAGE_WORDS`] words, which start as zero.
#[derive(Clone)]
pub(crate) struct SharedPage(pub Arc<dyn AsRef<[AtomicU64]> + Send + Sync>);

impl SharedPage {
    /// A page that no other process sees, for a store on which none can write at the same time.
    pub fn private() -> Self {
        Self(Arc::new(Vec::from_iter((0..PAGE_WORDS).map(|_| AtomicU64::new(0)))))
    }

    pub fn word(&self, index: usize) -> Word {
        Word { page: self.clone(), index }
    }

    pub fn layout(self) -> PageLayout {
        PageLayout { page: self, used: 0 }
    }
}

/// Hands out a page's words in order. Processes that ask in the same order get the same words.
pub(crate) struct PageLayout {
    page: SharedPage,
    used: usize,
}

impl PageLayout {
    pub fn word(&mut self) -> Word {
        self.used += 1;
        self.page.word(self.used - 1)
    }

    pub fn bytes(&mut self, count: usize) -> SharedBytes {
        let first = self.used;
        self.used += count.div_ceil(WORD_BYTES);
        SharedBytes { page: self.page.clone(), words: first..self.used }
    }
}

/// Bytes in a page. A reader may see a part of a change, so they need a checksum of their own.
#[derive(Clone)]
pub(crate) struct SharedBytes {
    page: SharedPage,
    words: Range<usize>,
}

impl SharedBytes {
    fn atomics(&self) -> &[AtomicU64] {
        &(*self.page.0).as_ref()[self.words.clone()]
    }

    /// The first `count` bytes, or all if there are fewer.
    pub fn get(&self, count: usize) -> Vec<u8> {
        self.atomics()
            .iter()
            .flat_map(|word| word.load(Acquire).to_le_bytes())
            .take(count)
            .collect()
    }

    /// Makes them start with `bytes`, of which the first `unchanged` are there already.
    pub fn set(&self, bytes: &[u8], unchanged: usize) {
        let pairs = self.atomics().iter().zip(bytes.chunks(WORD_BYTES));
        for (word, chunk) in pairs.skip(unchanged / WORD_BYTES) {
            let mut padded = [0; WORD_BYTES];
            padded[..chunk.len()].copy_from_slice(chunk);
            word.store(u64::from_le_bytes(padded), Release);
        }
    }

    /// Makes the first `count` bytes zeros.
    pub fn erase(&self, count: usize) {
        let words = self.atomics().iter().take(count.div_ceil(WORD_BYTES));
        words.for_each(|word| word.store(0, Release));
    }
}

#[derive(Clone)]
pub(crate) struct Word {
    page: SharedPage,
    index: usize,
}

impl Word {
    fn atomic(&self) -> &AtomicU64 {
        &(*self.page.0).as_ref()[self.index]
    }

    pub fn get(&self) -> u64 {
        self.atomic().load(SeqCst)
    }

    pub fn set(&self, value: u64) {
        self.atomic().store(value, SeqCst);
    }

    /// Makes it at least `value`.
    pub fn raise(&self, value: u64) {
        if self.get() < value {
            self.atomic().fetch_max(value, SeqCst);
        }
    }

    /// Adds one, and gives the value from before.
    pub fn increment(&self) -> u64 {
        self.atomic().fetch_add(1, SeqCst)
    }

    /// Compare and swap. Says whether it held `old`.
    pub fn replace(&self, old: u64, new: u64) -> bool {
        self.atomic().compare_exchange(old, new, SeqCst, SeqCst).is_ok()
    }
}
