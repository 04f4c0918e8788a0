//! The last value of each sequence, and the greatest integer key of each table.
//!
//! Counters are outside transactions, so that concurrent ones never draw the same number and a
//! rollback leaves a gap. A commit logs those that it used.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::catalog::{Catalog, ObjectId};
use crate::error::Result;
use crate::proto;

#[derive(Default)]
pub(crate) struct Counters(Mutex<HashMap<ObjectId, i64>>);

impl Counters {
    pub fn get(&self, id: ObjectId) -> Option<i64> {
        self.0.lock().get(&id).copied()
    }

    pub fn update(
        &self,
        id: ObjectId,
        next: impl FnOnce(Option<i64>) -> Result<i64>,
    ) -> Result<i64> {
        let mut counters = self.0.lock();
        let value = next(counters.get(&id).copied())?;
        counters.insert(id, value);
        Ok(value)
    }

    /// Makes the counter at least `floor`, and gives it as a commit logs it.
    pub fn raise(&self, id: ObjectId, floor: i64) -> proto::Counter {
        let value = *self
            .0
            .lock()
            .entry(id)
            .and_modify(|value| *value = floor.max(*value))
            .or_insert(floor);
        proto::Counter { object: id.0, value }
    }

    pub fn restore(&self, stored: &[proto::Counter]) {
        self.0
            .lock()
            .extend(stored.iter().map(|counter| (ObjectId(counter.object), counter.value)));
    }

    pub fn encode(&self, catalog: &Catalog) -> Vec<proto::Counter> {
        let counters = self.0.lock();
        let ids = catalog.objects().map(|object| object.id());
        ids.filter_map(|id| Some(proto::Counter { object: id.0, value: *counters.get(&id)? }))
            .collect()
    }
}
