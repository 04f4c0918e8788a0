//! The long stretches of a file, or of an index part, in which cursors have found no live row.
//!
//! A row that is dead at one version is dead at all later ones, so each stretch has the version from
//! which readers may jump over it. Nothing depends on this memory, and it is never stored.
//!
//! ```text
//! ranks    0..90000   90000..90512   90512..90544   90544..90560   the head of a queue
//! since    7100       7650           7690           7706
//! ```
//!
//! Joining two neighbours gives both the later version, which older snapshots cannot use. So they
//! are joined only once as many rows have been added since as they hold. That leaves few stretches,
//! and costs an old snapshot no more rows than have died after it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

use crate::catalog::Version;
use crate::catalog::key::Direction;

#[derive(Default)]
pub(crate) struct DeadStretches {
    /// Spares most cursors the lock.
    has_any: AtomicBool,
    known: RwLock<Known>,
}

#[derive(Default)]
struct Known {
    /// By their first ranks. They do not overlap.
    stretches: BTreeMap<u32, Stretch>,
    /// How many rows they hold in all.
    rows: u32,
}

#[derive(Clone, Copy)]
struct Stretch {
    end: u32,
    since: Version,
    /// What [`Known::rows`] was once this had been added.
    rows_then: u32,
}

impl DeadStretches {
    /// `ranks` without the first ones in `direction` that are known to be dead at `version`.
    pub fn trim(
        &self,
        mut ranks: Range<u32>,
        direction: Direction,
        version: Version,
    ) -> Range<u32> {
        if !self.has_any.load(Ordering::Relaxed) || ranks.is_empty() {
            return ranks;
        }
        let known = self.known.read();
        match direction {
            Direction::Forward => {
                for (&start, stretch) in known.stretches.range(known.start_of(ranks.start)..) {
                    if start > ranks.start || stretch.since > version {
                        break;
                    }
                    ranks.start = stretch.end.min(ranks.end);
                }
            }
            Direction::Backward => {
                for (&start, stretch) in known.stretches.range(..ranks.end).rev() {
                    if stretch.end < ranks.end || stretch.since > version {
                        break;
                    }
                    ranks.end = start.max(ranks.start);
                }
            }
        }
        ranks
    }

    /// Records that those of `ranks` that are in no stretch yet are dead from `since` on.
    pub fn add(&self, ranks: Range<u32>, since: Version) {
        let known = &mut *self.known.write();
        let (mut gaps, mut next) = (Vec::new(), ranks.start);
        for (&start, stretch) in known.stretches.range(known.start_of(ranks.start)..ranks.end) {
            gaps.push(next..start);
            next = stretch.end;
        }
        gaps.push(next..ranks.end);
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            known.rows += gap.end - gap.start;
            let stretch = Stretch { end: gap.end, since, rows_then: known.rows };
            known.stretches.insert(gap.start, stretch);
        }
        known.join_around(ranks.start);
        self.has_any.store(true, Ordering::Relaxed);
    }
}

impl Known {
    /// The start of the stretch that holds `rank`, or else `rank`.
    fn start_of(&self, rank: u32) -> u32 {
        let before = self.stretches.range(..=rank).next_back();
        before.filter(|(_, stretch)| stretch.end > rank).map_or(rank, |(&start, _)| start)
    }

    /// Joins what is old enough among the stretches that touch, one by one, the one holding `rank`.
    fn join_around(&mut self, rank: u32) {
        let mut start = self.start_of(rank);
        for (&earlier, stretch) in self.stretches.range(..start).rev() {
            if stretch.end < start {
                break;
            }
            start = earlier;
        }
        while let Some(&first) = self.stretches.get(&start)
            && let Some(&second) = self.stretches.get(&first.end)
        {
            let rows_then = first.rows_then.max(second.rows_then);
            if first.since == second.since || second.end - start <= self.rows - rows_then {
                let since = first.since.max(second.since);
                self.stretches.remove(&first.end);
                self.stretches.insert(start, Stretch { end: second.end, since, rows_then });
            } else {
                start = first.end;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_stretch_stays_in_few_pieces_and_serves_old_snapshots() {
        const STEPS: u32 = 5000;
        for direction in [Direction::Forward, Direction::Backward] {
            let (dead, all) = (DeadStretches::default(), 0..16 * STEPS);
            for step in 0..STEPS {
                let start =
                    16 * if direction == Direction::Forward { step } else { STEPS - 1 - step };
                dead.add(start..start + 16, Version(u64::from(step) + 1));
            }
            assert!(dead.known.read().stretches.len() < 40);
            for version in 0..=STEPS {
                let left = dead.trim(all.clone(), direction, Version(version.into())).len() as u32;
                let alive = 16 * (STEPS - version);
                assert!((alive..=2 * alive).contains(&left), "{left} left at {version}");
            }
        }
    }
}
