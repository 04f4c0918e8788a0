//! Doing the same for several shards, or ranges of keys, at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Error, Result};
use crate::interrupt;

/// How many threads work at once. That is more than the cores, since opening, syncing or closing a
/// shard is mostly waiting for the store.
const AT_ONCE: usize = 32;

/// The results of `work` for each of `items`, in order. Stopping the caller's statement reaches
/// every thread.
pub(crate) fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, interrupter) = (AtomicUsize::new(0), interrupt::current());
    let share = || {
        let _entered = interrupter.as_ref().map(interrupt::Interrupter::enter);
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers.map_while(|i| Some((i, work(items.get(i)?)))).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        // What a thread that cannot be started would have done falls to the others.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, share).ok();
        let others: Vec<_> = (1..items.len().min(AT_ONCE)).filter_map(spawn).collect();
        let mut results = share();
        for thread in others {
            results.extend(thread.join().map_err(|_| Error::internal("a thread panicked"))?);
        }
        results.sort_by_key(|(i, _)| *i);
        results.into_iter().map(|(_, result)| result).collect()
    })
}
