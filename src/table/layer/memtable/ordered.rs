//! A memtable's live rows in key order, or in the order of an index.
//!
//! A set is brought up to date by whoever reads it, so an order that nobody reads costs a write
//! nothing. It holds only the rows that are live after the newest write that it covers:
//!
//! ```text
//! position   0     1     2     3               live       10 -> 2
//! key        10    20    10    (20)            at len 2   10 -> 0, 20 -> 1
//! ```
//!
//! A reader with a shorter prefix passes over the later rows, and needs those that they replaced.
//! These are collected for its length when it first asks, and kept for its next cursors.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use parking_lot::{RwLock, RwLockWriteGuard};

use super::Memtable;
use super::prefix::MemtablePrefix;
use crate::catalog::key::{Direction, Key, KeyKind, KeyRange, SortedKey};
use crate::error::Result;
use crate::interrupt::Pace;
use crate::table::file::signature;
use crate::value::Field;

/// For so many shorter prefixes a set keeps the replaced rows.
const PASTS: usize = 16;
/// Placing a row is as much work as so many of [`Pace`]'s steps.
const STEPS_PER_ROW: usize = 64;

/// A row with its place in some order.
#[derive(Default)]
pub(crate) struct OrderedRow {
    /// Its index entry, if the order is that of an index, and then its primary key.
    pub sort_key: Key,
    pub entry_length: u32,
    pub position: u32,
}

impl OrderedRow {
    pub fn key(&self) -> &[u8] {
        &self.sort_key[self.entry_length as usize..]
    }
}

/// Asks for the first `count` rows of a range, or for those `after` a sort key.
pub(crate) struct RowRequest<'a> {
    pub range: &'a KeyRange,
    pub direction: Direction,
    pub after: Option<&'a [u8]>,
    pub count: usize,
}

pub(crate) struct OrderedSet {
    /// Both are empty for key order.
    fields: Vec<Field>,
    signature: Key,
    rows: RwLock<SortedRows>,
}

#[derive(Default)]
struct SortedRows {
    /// The rows that are live in the prefix of this length.
    covered: u32,
    live: Sorted,
    /// The one that was brought up to date longest ago is first.
    pasts: Vec<Past>,
}

/// The rows that are live in the prefix of length `len`, but not in that of length `covered`.
struct Past {
    len: u32,
    covered: u32,
    replaced: Sorted,
}

type Sorted = BTreeMap<SortedKey, Place>;

#[derive(Clone, Copy)]
struct Place {
    entry_length: u32,
    position: u32,
}

impl Memtable {
    /// Its set for the index on `fields`, or with none, for key order.
    pub fn ordered_set(&self, fields: &[Field]) -> Arc<OrderedSet> {
        let (signature, mut sets) = (signature(fields), self.ordered.lock());
        if let Some(set) = sets.iter().find(|set| set.signature == signature) {
            return set.clone();
        }
        let set =
            Arc::new(OrderedSet { fields: fields.to_vec(), signature, rows: RwLock::default() });
        sets.push(set.clone());
        set
    }
}

impl OrderedSet {
    /// Calls `visit` with the requested rows that are live in `prefix`, in order, under a lock.
    /// Says how many later rows it passed over.
    pub fn visit(
        &self,
        prefix: &MemtablePrefix,
        request: &RowRequest<'_>,
        visit: impl FnMut(OrderedRow),
    ) -> Result<usize> {
        let mut rows = self.rows.read();
        if rows.covered != prefix.len && rows.past(prefix.len).is_none() {
            drop(rows);
            let mut stale = self.rows.write();
            match stale.covered.cmp(&prefix.len) {
                Ordering::Less => stale.catch_up(prefix, &self.fields)?,
                Ordering::Equal => {}
                Ordering::Greater => stale.recall(prefix, &self.fields)?,
            }
            rows = RwLockWriteGuard::downgrade(stale);
        }
        Ok(rows.visit(prefix.len, request, visit))
    }

    /// Takes out the rows that come after `kept`, while the memtable still has them.
    pub(super) fn truncate(&self, kept: &MemtablePrefix) {
        let rows = &mut *self.rows.write();
        rows.pasts.clear();
        if rows.covered > kept.len
            && let Err(error) = rows.undo(kept, &self.fields)
        {
            tracing::debug!(%error, "the next cursor sorts the memtable anew");
            *rows = SortedRows::default();
        }
    }
}

impl MemtablePrefix {
    /// What the writes at `positions` change: the older rows that they end, and those of their own
    /// that are live after them.
    fn changes(&self, positions: Range<u32>) -> (Vec<u32>, Vec<u32>) {
        let entries = &self.memtable.contents.read().entries;
        let (mut ended, mut is_replaced) = (Vec::new(), vec![false; positions.len()]);
        for previous in positions.clone().filter_map(|at| entries[at as usize].previous) {
            match previous.checked_sub(positions.start) {
                Some(own) => is_replaced[own as usize] = true,
                None if entries[previous as usize].tombstone => {}
                None => ended.push(previous),
            }
        }
        let begun = positions
            .zip(is_replaced)
            .filter(|&(at, is_replaced)| !is_replaced && !entries[at as usize].tombstone);
        (ended, begun.map(|(at, _)| at).collect())
    }

    /// The rows at `positions`, with their places in the order of `fields`.
    fn places(
        &self,
        positions: Vec<u32>,
        fields: &[Field],
        mut go_on: impl FnMut() -> Result<()>,
    ) -> Result<Vec<(SortedKey, Place)>> {
        let place = |position| {
            go_on()?;
            let mut sort_key = Key::new();
            if !fields.is_empty() {
                self.read(position, fields, |_, value| KeyKind::Entry.push(&value, &mut sort_key))?;
            }
            let entry_length = sort_key.len() as u32;
            self.push_key(position, &mut sort_key)?;
            Ok((SortedKey(sort_key), Place { entry_length, position }))
        };
        positions.into_iter().map(place).collect()
    }
}

/// Lets a statement be stopped while it brings a set up to date.
fn paced() -> impl FnMut() -> Result<()> {
    let mut pace = Pace::default();
    move || pace.step(STEPS_PER_ROW)
}

impl SortedRows {
    /// All that can fail comes before the first change, here and below.
    fn catch_up(&mut self, prefix: &MemtablePrefix, fields: &[Field]) -> Result<()> {
        let (ended, begun) = prefix.changes(self.covered..prefix.len);
        let ended = prefix.places(ended, fields, paced())?;
        let begun = prefix.places(begun, fields, paced())?;
        self.replace(ended, begun, prefix.len);
        Ok(())
    }

    fn undo(&mut self, kept: &MemtablePrefix, fields: &[Field]) -> Result<()> {
        let (ended, begun) = kept.changes(kept.len..self.covered);
        let ended = kept.places(ended, fields, || Ok(()))?;
        let begun = kept.places(begun, fields, || Ok(()))?;
        self.replace(begun, ended, kept.len);
        Ok(())
    }

    fn replace(&mut self, old: Vec<(SortedKey, Place)>, new: Vec<(SortedKey, Place)>, len: u32) {
        for (sort_key, _) in &old {
            self.live.remove(sort_key);
        }
        // Collecting sorts, which is much quicker than inserting one by one.
        if self.live.is_empty() {
            self.live = new.into_iter().collect();
        } else {
            self.live.extend(new);
        }
        self.covered = len;
    }

    /// Brings the [`Past`] of a shorter prefix up to date.
    fn recall(&mut self, prefix: &MemtablePrefix, fields: &[Field]) -> Result<()> {
        let known = self.pasts.iter().position(|past| past.len == prefix.len);
        let from = known.map_or(prefix.len, |at| self.pasts[at].covered);
        let (mut ended, _) = prefix.changes(from..self.covered);
        ended.retain(|&position| position < prefix.len);
        let ended = prefix.places(ended, fields, paced())?;

        let mut replaced = known.map_or_else(Sorted::new, |at| self.pasts.remove(at).replaced);
        replaced.extend(ended);
        if self.pasts.len() == PASTS {
            self.pasts.remove(0);
        }
        self.pasts.push(Past { len: prefix.len, covered: self.covered, replaced });
        Ok(())
    }

    fn past(&self, len: u32) -> Option<&Past> {
        self.pasts.iter().find(|past| past.len == len && past.covered == self.covered)
    }

    fn visit(
        &self,
        len: u32,
        request: &RowRequest<'_>,
        mut visit: impl FnMut(OrderedRow),
    ) -> usize {
        let mut live = request.rows_of(&self.live).peekable();
        let mut replaced = self.past(len).map(|past| request.rows_of(&past.replaced).peekable());
        let (mut visited, mut skipped) = (0, 0);
        while visited < request.count {
            let is_before_live = |row: &(&SortedKey, &Place)| {
                live.peek().is_none_or(|live| request.direction.orient(row.0.cmp(live.0)).is_le())
            };
            let next = replaced.as_mut().and_then(|rows| rows.next_if(is_before_live));
            let Some((sort_key, &Place { entry_length, position })) = next.or_else(|| live.next())
            else {
                break;
            };
            if position < len {
                visit(OrderedRow {
                    sort_key: Key::from_slice(&sort_key.0),
                    entry_length,
                    position,
                });
                visited += 1;
            } else {
                skipped += 1;
            }
        }
        skipped
    }
}

impl RowRequest<'_> {
    fn rows_of<'s>(&self, sorted: &'s Sorted) -> impl Iterator<Item = (&'s SortedKey, &'s Place)> {
        let Self { range, direction, after, .. } = *self;
        let excluded = |key: &[u8]| Bound::Excluded(SortedKey::new(key));
        let mut rows = sorted.range(match direction {
            Direction::Forward => {
                let start = || Bound::Included(SortedKey::new(&range.start));
                (after.map_or_else(start, excluded), Bound::Unbounded)
            }
            Direction::Backward => (
                Bound::Unbounded,
                after.or(range.end.as_deref()).map_or(Bound::Unbounded, excluded),
            ),
        });
        std::iter::from_fn(move || direction.next(&mut rows))
            .take_while(move |(sort_key, _)| !range.is_passed(&sort_key.0, direction))
    }
}
