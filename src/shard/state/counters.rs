//! The last value of each sequence, and the greatest integer key of each table.
//!
//! Counters are outside transactions, so that concurrent ones never draw the same number and a
//! rollback leaves a gap. A commit logs those that it used.
//!
//! Writers on a disk change them in shared memory, and so need no turn to draw. A counter that none
//! of them has changed still has its stored value, which they have all read from the log.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use crate::catalog::{Catalog, ObjectId};
use crate::error::Result;
use crate::proto;
use crate::shard::sharing::WritersFolder;
use crate::store::{PAGE_WORDS, SharedPage, Word};

const COUNTERS_PER_PAGE: u64 = PAGE_WORDS as u64 / 2;

#[derive(Default)]
pub(crate) struct Counters(Mutex<Values>);

#[derive(Default)]
struct Values {
    stored: HashMap<ObjectId, i64>,
    shared: Option<(WritersFolder, BTreeMap<u64, SharedPage>)>,
}

/// A counter in shared memory. Its word is the value with its sign bit flipped. That makes zero both
/// the least value and none, so a second word tells the two apart.
struct SharedCounter {
    word: Word,
    is_least: Word,
}

impl SharedCounter {
    fn decode(&self, word: u64) -> Option<i64> {
        (word != 0 || self.is_least.get() != 0).then_some(word as i64 ^ i64::MIN)
    }

    fn update(&self, next: impl Fn(Option<i64>) -> Result<i64>) -> Result<i64> {
        loop {
            let word = self.word.get();
            let last = self.decode(word);
            let value = next(last)?;
            if last == Some(value) {
                return Ok(value);
            }
            if value == i64::MIN {
                // The word stays zero, so only the flag can tell which of two writers drew it first.
                let is_first = self.is_least.replace(0, 1);
                if last.is_none() && !is_first {
                    continue;
                }
            }
            if self.word.replace(word, (value ^ i64::MIN) as u64) {
                return Ok(value);
            }
        }
    }
}

impl Values {
    fn shared(&mut self, id: ObjectId) -> Result<Option<SharedCounter>> {
        let Some((folder, pages)) = &mut self.shared else { return Ok(None) };
        let page = match pages.entry(id.0 / COUNTERS_PER_PAGE) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(slot) => {
                let page = folder.counters(*slot.key())?;
                slot.insert(page)
            }
        };
        let index = 2 * (id.0 % COUNTERS_PER_PAGE) as usize;
        Ok(Some(SharedCounter { word: page.word(index), is_least: page.word(index + 1) }))
    }
}

impl Counters {
    /// From now on they are those of all the writers in `folder`.
    pub fn share(&self, folder: WritersFolder) {
        self.0.lock().shared = Some((folder, BTreeMap::new()));
    }

    pub fn get(&self, id: ObjectId) -> Result<Option<i64>> {
        let mut values = self.0.lock();
        let changed = values.shared(id)?.and_then(|counter| counter.decode(counter.word.get()));
        Ok(changed.or(values.stored.get(&id).copied()))
    }

    /// Sets the counter to what `next` makes of it, in one step. `next` may be called again.
    pub fn update(&self, id: ObjectId, next: impl Fn(Option<i64>) -> Result<i64>) -> Result<i64> {
        let mut values = self.0.lock();
        match values.shared(id)? {
            Some(counter) => {
                counter.update(|last| next(last.or_else(|| values.stored.get(&id).copied())))
            }
            None => {
                let value = next(values.stored.get(&id).copied())?;
                values.stored.insert(id, value);
                Ok(value)
            }
        }
    }

    /// Makes the counter at least `floor`, and gives it as a commit logs it.
    pub fn raise(&self, id: ObjectId, floor: i64) -> Result<proto::Counter> {
        let value = self.update(id, |last| Ok(last.map_or(floor, |last| last.max(floor))))?;
        Ok(proto::Counter { object: id.0, value })
    }

    pub fn restore(&self, stored: &[proto::Counter]) {
        let stored = stored.iter().map(|counter| (ObjectId(counter.object), counter.value));
        self.0.lock().stored.extend(stored);
    }

    pub fn encode(&self, catalog: &Catalog) -> Result<Vec<proto::Counter>> {
        let mut counters = Vec::new();
        for id in catalog.objects().map(|object| object.id()) {
            counters.extend(self.get(id)?.map(|value| proto::Counter { object: id.0, value }));
        }
        Ok(counters)
    }
}
