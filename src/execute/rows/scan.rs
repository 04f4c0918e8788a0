//! Reading a table: by cursors and key lookups, or by a ranked text search.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Flow, MORE, Run, Sink};
use crate::catalog::key::{Key, KeyRange, decode_integer};
use crate::plan::rows::operator::{RankedSearch, Scan};
use crate::plan::rows::path::{Path, exactly};
use crate::plan::rows::{Attempt, Declined, cost};
use crate::table::read::{DeadRowFinder, text_search};
use crate::table::search::{Analyzer, TextQuery};
use crate::table::{Condition, Direction, LayerStack, Location};
use crate::value::Value;

/// A ranked search for more rows than this is quicker on batches.
const MAX_RANKED: usize = 100;

/// Which of the rows that a scan meets it passes over without reading them.
struct Unwanted {
    /// The keys of the rows that it has met, if it has several paths and could meet one twice.
    seen: Option<HashSet<Key>>,
    /// How many more rows an `OFFSET` discards.
    offset: usize,
}

impl Unwanted {
    fn includes(&mut self, key: &[u8]) -> bool {
        if self.seen.as_mut().is_some_and(|seen| !seen.insert(Key::from_slice(key))) {
            return true;
        }
        let is_before_offset = self.offset > 0;
        self.offset -= usize::from(is_before_offset);
        is_before_offset
    }
}

impl<'a> Run<'a> {
    /// Gives `sink` the rows of `scan`, but for the first `offset`.
    pub(super) fn scan(
        &mut self,
        scan: &'a Scan,
        offset: usize,
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        if scan.shard.is_empty() {
            let stacks = self.stacks;
            return self.scan_stack(scan, &stacks[scan.table], offset, sink);
        }
        let mut conditions = Vec::new();
        for (field, value) in &scan.shard {
            let Some(value) = exactly(self.value(value)?, &field.ty)? else { return MORE };
            conditions.push((field.id, Condition::OneOf(vec![value])));
        }
        let table = &self.plan.tables[scan.table].0;
        match &self.inputs.reader.shard_stacks(table, &conditions)?[..] {
            [] => MORE,
            [only] => self.scan_stack(scan, &only.rows, offset, sink),
            _ => Err(Declined::TooLarge),
        }
    }

    fn scan_stack(
        &mut self,
        scan: &'a Scan,
        stack: &LayerStack,
        offset: usize,
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        let mut unwanted = Unwanted { seen: (scan.paths.len() > 1).then(HashSet::new), offset };
        let (reader, storage) = (self.inputs.reader, self.plan.tables[scan.table].0.storage);
        if let Some(reads) = &reader.reads {
            for path in &scan.narrower {
                reads.note(storage, path.index(), &path.ranges(&mut |scalar| self.value(scalar))?);
            }
        }
        for path in &scan.paths {
            let mut ranges = path.ranges(&mut |scalar| self.value(scalar))?;
            if let Some(reads) = reader.reads.as_ref().filter(|_| scan.narrower.is_empty()) {
                reads.note(storage, path.index(), &ranges);
            }
            if scan.direction == Direction::Backward {
                ranges.reverse();
            }
            for range in &ranges {
                self.spend(cost::SEEK)?;
                if path.index().is_some() || !range.point {
                    emit!(self.scan_range(scan, stack, (path, range), &mut unwanted, sink));
                } else if let Some(row) = stack.find(&range.start)?
                    && !unwanted.includes(&range.start)
                {
                    self.load_key(scan, &range.start);
                    self.load(scan, row)?;
                    emit!(sink(self));
                }
            }
        }
        MORE
    }

    fn scan_range(
        &mut self,
        scan: &'a Scan,
        stack: &LayerStack,
        (path, range): (&Path, &KeyRange),
        unwanted: &mut Unwanted,
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        let row_cost = if path.index().is_some() { cost::INDEXED_ROW } else { cost::ROW };
        let mut cursor = stack.cursor(path.index(), range, scan.direction)?;
        // Dead rows are not counted as work, since files remember them and the next run skips them.
        while cursor.advance()?.is_some() {
            self.spend(row_cost)?;
            if unwanted.includes(cursor.key()) {
                continue;
            }
            self.load_key(scan, cursor.key());
            if !scan.columns.is_empty() {
                cursor
                    .read(&scan.columns, |column, value| self.slots[scan.slots[column]] = value)?;
            }
            emit!(sink(self));
        }
        MORE
    }

    pub(super) fn load_key(&mut self, scan: &Scan, key: &[u8]) {
        if let Some(slot) = scan.key_slot {
            self.slots[slot] = Value::Integer(decode_integer(key));
        }
    }

    fn load(&mut self, scan: &Scan, row: Location<'_>) -> Attempt<()> {
        if !scan.columns.is_empty() {
            row.read(&scan.columns, |column, value| self.slots[scan.slots[column]] = value)?;
        }
        Ok(())
    }

    pub(super) fn ranked_search(
        &mut self,
        search: &'a RankedSearch,
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        let mut texts =
            search.queries.iter().map(|q| self.value(q)).collect::<Attempt<Vec<_>>>()?;
        texts.dedup();
        let ([Value::Text(text)], Some(count @ ..=MAX_RANKED)) =
            (&texts[..], self.row_count(&search.count)?)
        else {
            return Err(Declined::Unsupported);
        };
        self.spend(cost::BATCH_START / 4)?;
        let storage = self.plan.tables[search.scan.table].0.storage;
        if let Some(reads) = &self.inputs.reader.reads {
            reads.note_table(storage);
        }
        let query = TextQuery::parse(text, &mut Analyzer::new(&search.index.search.stemmer)?)?;
        let pieces = Arc::new(DeadRowFinder::new(self.stacks[search.scan.table].clone())).pieces();
        let best = text_search::best(&pieces, &search.index, &query, count)?;
        for (score, row) in best.ok_or(Declined::Unsupported)? {
            self.load(&search.scan, row)?;
            search.scores.iter().for_each(|&slot| self.slots[slot] = Value::Double(score));
            emit!(sink(self));
        }
        MORE
    }
}
