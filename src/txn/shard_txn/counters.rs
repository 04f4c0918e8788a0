//! Drawing generated keys and sequence values, and noting which counters the commit must log.

use std::sync::Arc;

use super::ShardTxn;
use crate::catalog::{DefaultSource, Object, ObjectId, Sequence, Table};
use crate::error::{Error, Result};

/// The key columns whose values raise a counter, so that no generated key ever meets them.
pub(super) fn counted_columns(table: &Table) -> impl Iterator<Item = (usize, ObjectId)> {
    let own = table.schema.lone_integer_key().map(|position| (position, table.id));
    let sequences = table.schema.key.iter().filter_map(|&i| {
        match table.defaults.get(&table.schema.fields[i].id)?.source {
            DefaultSource::Sequence(id) if table.schema.fields[i].ty.is_integer() => Some((i, id)),
            _ => None,
        }
    });
    own.into_iter().chain(sequences)
}

impl ShardTxn {
    /// Makes the commit record `counter`, raised to at least `key`, even if it writes no row.
    pub fn note_key(&mut self, counter: ObjectId, key: i64) {
        self.uncommitted_mut().moved_counter = true;
        self.count_key(counter, key);
    }

    pub(super) fn count_key(&mut self, counter: ObjectId, key: i64) {
        // Keys that a falling sequence gave must not push it back up.
        let falls = matches!(self.uncommitted.catalog.get(counter), Some(Object::Sequence(s)) if s.increment < 0);
        let key = if falls { i64::MIN } else { key };
        let counters = &mut self.uncommitted_mut().counters;
        match counters.iter_mut().find(|(id, _)| *id == counter) {
            Some((_, greatest)) => *greatest = key.max(*greatest),
            None => counters.push((counter, key)),
        }
    }

    fn greatest_key(&self, counter: ObjectId) -> Option<i64> {
        self.uncommitted
            .counters
            .iter()
            .find(|(id, _)| *id == counter)
            .map(|(_, key)| *key)
            .filter(|&key| key > i64::MIN)
    }

    /// A key above every one that `table`, whose key is one integer, has ever held.
    pub fn next_key(&mut self, table: &Table) -> Result<i64> {
        table.require_unsharded("generated keys; give the key a value")?;
        let own = self.greatest_key(table.id);
        self.shard.update_counter(table.id, |last| {
            let next = last.max(own).unwrap_or(0).max(0).checked_add(1);
            next.ok_or_else(|| Error::limit(format!("\"{}\" has no greater key left", table.name)))
        })
    }

    /// The next value of `sequence`, as the default of a column of `table`.
    pub fn next_value(
        &mut self,
        sequence: &Arc<Sequence>,
        table: &Table,
        position: usize,
    ) -> Result<i64> {
        self.shard.claim()?;
        let stored = (table.schema.lone_integer_key() == Some(position))
            .then(|| self.shard.counters.get(table.id))
            .transpose()?;
        let floor =
            self.greatest_key(sequence.id).max(stored.flatten()).filter(|_| sequence.increment > 0);
        let value =
            self.shard.update_counter(sequence.id, |last| sequence.after(last.max(floor)))?;
        self.count_key(sequence.id, i64::MIN);
        Ok(value)
    }
}
