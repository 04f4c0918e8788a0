//! Room on the stack for queries that nest deeply.
//!
//! Cloning, comparing, evaluating and dropping a tree all recurse, mostly in code that is not ours.
//! So a query's height is measured first, and the work then runs on a stack that fits it.

/// Enough for one level in any pass, in a debug build.
const BYTES_PER_LEVEL: usize = 64 << 10;
const MAX_BYTES: usize = 2 << 30;

/// About how many levels a query's trees have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Height(pub usize);

impl Height {
    /// The size of a stack that is enough for it.
    pub fn bytes(self) -> usize {
        (self.0 + 4).saturating_mul(BYTES_PER_LEVEL).min(MAX_BYTES)
    }

    /// Calls `work` with enough stack.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        stacker::maybe_grow(self.bytes(), self.bytes(), work)
    }
}

/// A tree that is dropped with enough stack.
#[derive(Debug)]
pub(crate) struct DeepTree<T: Default> {
    pub tree: T,
    pub height: Height,
}

impl<T: Default> Drop for DeepTree<T> {
    fn drop(&mut self) {
        self.height.run(|| drop(std::mem::take(&mut self.tree)));
    }
}
