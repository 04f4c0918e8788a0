//! Pages of atomic words, through which the processes that write one folder work together.
//!
//! A page is never synced, and means nothing once all that used it have gone. A process may die or
//! be stopped between any two accesses, so each word must make sense by itself.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

pub(crate) const PAGE_WORDS: usize = 512;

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
