//! A cursor's way through a memtable: a few rows at a time, so that it keeps no lock.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Walk;
use crate::error::Result;
use crate::table::layer::{MemtablePrefix, OrderedRow, OrderedSet, RowRequest};
use crate::value::Field;

/// It takes so many rows at first, and more each time that those were not enough.
const FIRST_ROWS: usize = 4;
const MOST_ROWS: usize = 256;

pub(super) struct MemtableSource<'a> {
    pub prefix: &'a MemtablePrefix,
    set: Arc<OrderedSet>,
    /// Rows that are taken but not yet offered, with the next one last.
    taken: SmallVec<[OrderedRow; FIRST_ROWS]>,
    /// How many to take next. Zero once the range has no more.
    count: usize,
}

impl<'a> MemtableSource<'a> {
    pub fn new(prefix: &'a MemtablePrefix, index: Option<&[Field]>) -> Self {
        let set = prefix.memtable.ordered_set(index.unwrap_or_default());
        Self { prefix, set, taken: SmallVec::new(), count: FIRST_ROWS }
    }

    /// Replaces `offered` with the row after it, or says that there is none.
    pub fn step(&mut self, walk: &mut Walk<'_>, offered: &mut OrderedRow) -> Result<bool> {
        if self.taken.is_empty() && self.count > 0 {
            let request = RowRequest {
                range: &walk.range,
                direction: walk.direction,
                after: (self.count > FIRST_ROWS).then_some(&offered.sort_key[..]),
                count: self.count,
            };
            let skipped = self.set.visit(self.prefix, &request, |row| self.taken.push(row))?;
            let may_be_more = self.taken.len() == self.count;
            self.count = if may_be_more { MOST_ROWS.min(4 * self.count) } else { 0 };
            self.taken.reverse();
            walk.skip(skipped)?;
        }
        let Some(next) = self.taken.pop() else { return Ok(false) };
        *offered = next;
        Ok(true)
    }
}
