//! What a serializable transaction has read, as ranges of keys and of index entries.
//!
//! ```text
//! WHERE id = 7                     the key 7, whether or not a row had it
//! WHERE room = 3 AND day >= $1     a range of the index on (room, day)
//! WHERE note LIKE '%late%'         the whole table, which is the range of all keys
//! ```
//!
//! A later commit has changed what was read if it wrote a key in such a range, or a row whose entry
//! was in one before or is in one now.
//!
//! A constraint that holds tells the program something too, even if the write that it checked is later
//! undone or overwritten. So what a check looks up counts as read.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::catalog::StorageId;
use crate::catalog::key::{KeyKind, KeyRange};
use crate::error::Result;
use crate::shard::Interrupt;
use crate::table::{Layer, LayerStack, Location};
use crate::value::Field;

/// With more ranges than this in one key or index, neighbours are joined across their gaps.
const MAX_RANGES: usize = 1 << 16;

/// A transaction's readers add to it, from any thread. A rollback takes nothing out, since the
/// program may act on what it saw.
#[derive(Default)]
pub(crate) struct ReadSet {
    rows: Mutex<Vec<Reads>>,
    has_read_catalog: AtomicBool,
}

/// What a transaction has learned of the rows in a range.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Knowledge {
    /// Which there are, and their values.
    Contents,
    /// Only that those which it found exist, as a foreign key needs of a parent.
    Existence,
}

/// The ranges that were read of one table's key, or of one of its indexes.
#[derive(Clone)]
pub(crate) struct Reads {
    pub storage: StorageId,
    /// Empty for the key.
    index: Vec<Field>,
    knowledge: Knowledge,
    ranges: Vec<KeyRange>,
}

impl ReadSet {
    /// Notes `ranges` of the entries of `index`, or with `None` of the keys.
    pub fn note(&self, storage: StorageId, index: Option<&[Field]>, ranges: &[KeyRange]) {
        self.note_as(Knowledge::Contents, storage, index, ranges);
    }

    pub(super) fn note_as(
        &self,
        knowledge: Knowledge,
        storage: StorageId,
        index: Option<&[Field]>,
        ranges: &[KeyRange],
    ) {
        let (index, mut all) = (index.unwrap_or_default(), self.rows.lock());
        let id = |field: &Field| field.id;
        let is_it = |reads: &Reads| {
            (reads.storage, reads.knowledge) == (storage, knowledge)
                && reads.index.iter().map(id).eq(index.iter().map(id))
        };
        let reads = match all.iter().position(is_it) {
            Some(at) => &mut all[at],
            None => all.push_mut(Reads {
                storage,
                index: index.to_vec(),
                knowledge,
                ranges: Vec::new(),
            }),
        };
        reads.ranges.extend_from_slice(ranges);
        if reads.ranges.len() > 2 * MAX_RANGES {
            reads.coarsen();
        }
    }

    pub fn note_table(&self, storage: StorageId) {
        self.note(storage, None, &[KeyRange::default()]);
    }

    /// Notes that it has looked at which objects there are, or at their definitions.
    pub fn note_catalog(&self) {
        self.has_read_catalog.store(true, Ordering::Relaxed);
    }

    pub fn has_read_catalog(&self) -> bool {
        self.has_read_catalog.load(Ordering::Relaxed)
    }

    /// The tables of which it has read rows.
    pub fn storages(&self) -> Vec<StorageId> {
        self.rows.lock().iter().map(|reads| reads.storage).collect()
    }

    pub fn note_all(&self, other: &Self) {
        for Reads { storage, index, knowledge, ranges } in other.rows.lock().iter() {
            self.note_as(*knowledge, *storage, Some(index), ranges);
        }
        self.has_read_catalog.fetch_or(other.has_read_catalog(), Ordering::Relaxed);
    }

    pub fn try_for_each(&self, visit: impl FnMut(&mut Reads) -> Result<()>) -> Result<()> {
        self.rows.lock().iter_mut().try_for_each(visit)
    }
}

impl Reads {
    fn coarsen(&mut self) {
        self.merge();
        if self.ranges.len() > MAX_RANGES {
            let span = |run: &[KeyRange]| KeyRange {
                start: run[0].start.clone(),
                end: run[run.len() - 1].end.clone(),
                point: false,
            };
            self.ranges =
                self.ranges.chunks(self.ranges.len().div_ceil(MAX_RANGES)).map(span).collect();
        }
    }

    /// Leaves the ranges sorted and apart.
    fn merge(&mut self) {
        self.ranges.retain(|range| range.reaches(&range.start));
        self.ranges.sort_unstable();
        self.ranges.dedup_by(|next, kept| kept.absorb(next));
    }

    fn contains(&self, key: &[u8]) -> bool {
        let after = self.ranges.partition_point(|range| range.start[..] <= *key);
        after > 0 && self.ranges[after - 1].reaches(key)
    }

    fn contains_row(&self, key: &[u8], row: Option<Location<'_>>) -> Result<bool> {
        Ok(match row {
            None => false,
            Some(_) if self.index.is_empty() => self.contains(key),
            Some(row) => self.contains(&KeyKind::Entry.encode(&row.values(&self.index)?)),
        })
    }

    /// Whether `layer`'s row or tombstone for `key` changes what was learned of the rows `before`.
    fn are_changed_at(&self, key: &[u8], layer: &Layer, before: &LayerStack) -> Result<bool> {
        if self.index.is_empty() && (self.knowledge == Knowledge::Contents || !self.contains(key)) {
            return Ok(self.contains(key));
        }
        let now = layer.find(key)?.and_then(|(row, is_tombstone)| (!is_tombstone).then_some(row));
        let then = before.find(key)?;
        Ok(match (self.knowledge, now) {
            (Knowledge::Contents, _) => {
                self.contains_row(key, now)? || self.contains_row(key, then)?
            }
            (Knowledge::Existence, None) => self.contains_row(key, then)?,
            (Knowledge::Existence, Some(now)) => {
                let values =
                    |row: Location<'_>| row.values(&self.index).map(|v| KeyKind::Entry.encode(&v));
                self.contains_row(key, then)? && then.map(values).transpose()? != Some(values(now)?)
            }
        })
    }

    /// Whether a row that was read has other values of `columns` in the two stacks. The `written`
    /// layers have all keys at which those may differ.
    pub fn differ(
        &mut self,
        written: &[(Layer, u32)],
        (before, after): (&LayerStack, &LayerStack),
        columns: &[Field],
    ) -> Result<bool> {
        self.merge();
        let values = |row: Option<Location<'_>>| row.map(|row| row.values(columns)).transpose();
        let mut differ = false;
        for (layer, from) in written {
            layer.visit_keys(*from, &mut |key| {
                let (then, now) = (before.find(key)?, after.find(key)?);
                let was_read = self.contains_row(key, then)? || self.contains_row(key, now)?;
                differ |= was_read && values(then)? != values(now)?;
                Ok(())
            })?;
        }
        Ok(differ)
    }

    /// Whether a row of the `recent` layers, each from a position on, changes what was read of the
    /// rows `before`.
    pub fn are_changed_by(
        &mut self,
        recent: &[(Layer, u32)],
        before: &LayerStack,
        interrupt: Interrupt<'_>,
    ) -> Result<bool> {
        self.merge();
        let mut is_changed = false;
        for (layer, from) in recent {
            if let (Layer::Run(run), [], Knowledge::Contents) =
                (layer, &self.index[..], self.knowledge)
            {
                for range in &self.ranges {
                    is_changed = is_changed || run.has_key_in(range)?;
                }
                continue;
            }
            layer.visit_keys(*from, &mut |key| {
                is_changed = is_changed || self.are_changed_at(key, layer, before)?;
                interrupt()
            })?;
        }
        Ok(is_changed)
    }
}
