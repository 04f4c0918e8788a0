//! How far a statement's long work has come, for a progress bar.
//!
//! Long work begins a [`Stage`] and advances it from any thread. The stage ends when its last clone is
//! dropped. Stages may nest, as sorting does within an import, and the innermost one is reported.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A kind of work that can take long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Going through a file to learn the types of its columns.
    Examining,
    /// Reading the rows of files.
    Reading,
    /// Putting the rows of a bulk write in the order of their keys.
    Sorting,
    /// Merging a table's layers.
    Compacting,
    /// Building an index.
    Indexing,
}

/// The state of the work that a statement is doing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What the work is.
    pub activity: Activity,
    /// The rows that it has dealt with.
    pub rows: u64,
    /// An estimate of the share that is done, from 0 to 1.
    pub fraction: f64,
    /// The time since this work began, which may be later than its statement did.
    pub elapsed: Duration,
}

#[derive(Debug)]
struct Counts {
    activity: Activity,
    began: Instant,
    /// All of the work and the part that is done, in a unit of the stage's choice.
    total: u64,
    done: AtomicU64,
    rows: AtomicU64,
}

/// The stages of one connection, outermost first.
#[derive(Debug, Default)]
pub(crate) struct Meter(Mutex<Vec<Weak<Counts>>>);

impl Meter {
    pub fn begin(&self, activity: Activity, total: u64) -> Stage {
        let (done, rows) = Default::default();
        let counts = Arc::new(Counts { activity, began: Instant::now(), total, done, rows });
        let mut stages = self.0.lock();
        stages.retain(|stage| stage.strong_count() > 0);
        stages.push(Arc::downgrade(&counts));
        Stage(Some(counts))
    }

    pub fn read(&self) -> Option<Progress> {
        let counts = self.0.lock().iter().rev().find_map(Weak::upgrade)?;
        let done = counts.done.load(Ordering::Relaxed).min(counts.total);
        Some(Progress {
            activity: counts.activity,
            rows: counts.rows.load(Ordering::Relaxed),
            fraction: done as f64 / counts.total.max(1) as f64,
            elapsed: counts.began.elapsed(),
        })
    }
}

/// One piece of long work. The default is one that nobody watches.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stage(Option<Arc<Counts>>);

impl Stage {
    /// Notes that `work` more of the total is done, and that it covered `rows`.
    pub fn advance(&self, work: u64, rows: u64) {
        if let Some(counts) = &self.0 {
            counts.done.fetch_add(work, Ordering::Relaxed);
            counts.rows.fetch_add(rows, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_stage_that_lives_is_reported() {
        let meter = Meter::default();
        let seen = || meter.read().map(|now| (now.activity, now.rows, now.fraction));
        let outer = meter.begin(Activity::Reading, 200);
        outer.advance(50, 7);
        let inner = meter.begin(Activity::Sorting, 7);
        inner.advance(9, 9);
        assert_eq!(seen(), Some((Activity::Sorting, 9, 1.0)));
        drop(inner);
        assert_eq!(seen(), Some((Activity::Reading, 7, 0.25)));
        drop(outer);
        assert_eq!(seen(), None);
    }
}
