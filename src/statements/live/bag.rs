//! The changes of a stage that does not group, and the rows of any stage's table.
//!
//! A row that the query gives three times is stored three times, as the copies 0, 1 and 2.

use std::collections::HashMap;

use ahash::RandomState;

use super::compiled::CompiledStage;
use super::keys;
use crate::catalog::key::Key;
use crate::catalog::row::{exact_bytes, size_of_value};
use crate::error::{Error, Result};
use crate::interrupt::Pace;
use crate::statements::context::Context;
use crate::table::LayerStack;
use crate::txn::ShardTxn;
use crate::value::Value;

/// What the entry of a hash table costs beside its values.
pub(super) const ENTRY_BYTES: usize = 128;

/// Rows by their bytes, each with how often it has come or gone.
#[derive(Default)]
pub(super) struct RowChanges {
    rows: HashMap<Key, (Vec<Value>, i64), RandomState>,
    pub bytes: usize,
}

/// The stage's stored rows disagree with a change. The keeper then computes the stage again.
pub(super) fn removed_twice() -> Error {
    Error::internal("a row was to be taken out that the view does not have")
}

/// The entries of `map` in the order of their keys, in which the table has them too.
pub(super) fn sorted<T>(map: HashMap<Key, T, RandomState>) -> Vec<(Key, T)> {
    let mut entries = Vec::from_iter(map);
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries
}

impl CompiledStage {
    /// A whole row of the stage's table.
    pub fn row(&self, cx: &Context<'_>, key: Value, values: Vec<Value>) -> Result<Vec<Value>> {
        let mut row = Vec::with_capacity(self.table.schema.fields.len());
        row.push(key);
        row.extend(values);
        row.resize(self.table.schema.fields.len(), Value::Null);
        self.generated.fill_row(cx, &self.table, &mut row).map(|()| row)
    }
}

impl RowChanges {
    pub fn add(&mut self, row: &[Value], weight: i64) {
        let (_, sum) = self.rows.entry(keys::shortened(exact_bytes(row))).or_insert_with(|| {
            self.bytes += ENTRY_BYTES + row.iter().map(|v| 32 + size_of_value(v)).sum::<usize>();
            (row.to_vec(), 0)
        });
        *sum += weight;
    }

    pub fn apply(self, cx: &Context<'_>, stage: &CompiledStage, txn: &mut ShardTxn) -> Result<()> {
        let (stored, mut pace) = (txn.stack(&stage.table), Pace::default());
        for (bytes, (values, weight)) in sorted(self.rows) {
            let old = if weight == 0 { 0 } else { copies(&stored, &bytes)? };
            let new = old.checked_add_signed(weight).ok_or_else(removed_twice)?;
            for copy in old.min(new)..old.max(new) {
                pace.step(16)?;
                let row = stage.row(cx, key_of_copy(&bytes, copy).0, values.clone())?;
                match copy < new {
                    true => txn.put(&stage.table, row)?,
                    false => txn.delete_showing(&stage.table, row)?,
                }
            }
        }
        Ok(())
    }
}

fn key_of_copy(bytes: &[u8], copy: u64) -> (Value, Key) {
    // No row's bytes start those of another, so the number needs no leading zeros.
    keys::stored(&[bytes, &copy.to_be_bytes()[copy.leading_zeros() as usize / 8..]])
}

/// How many copies of a row are stored. It doubles its guess, and then bisects.
fn copies(stored: &LayerStack, bytes: &[u8]) -> Result<u64> {
    let has = |copy| Result::<_>::Ok(stored.find(&key_of_copy(bytes, copy).1)?.is_some());
    let (mut low, mut high) = (0, 0);
    while has(high)? {
        (low, high) = (high + 1, 2 * high + 1);
    }
    while low < high {
        let middle = low.midpoint(high);
        if has(middle)? { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}
