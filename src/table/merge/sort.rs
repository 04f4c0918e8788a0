//! Sorting a bulk write's rows, as many as fit in memory, into files.

use std::sync::Arc;

use super::run_writer::RunWriter;
use crate::catalog::key::head;
use crate::error::Result;
use crate::store::in_parallel;
use crate::table::file::{Batch, DataFile};
use crate::table::{BLOCK_ROWS, ROWS_PER_THREAD};

/// Writes the rows of `batches` in the `order` that [`key_order`] gave.
pub(crate) fn write_sorted(
    batches: &[Batch],
    order: &[(u32, u32)],
    threads: usize,
    writer: impl Fn() -> Result<RunWriter> + Sync,
) -> Result<Vec<Arc<DataFile>>> {
    let write = |part: &&[(u32, u32)]| {
        let mut writer = writer()?;
        for picks in part.chunks(BLOCK_ROWS) {
            let picks: Vec<_> =
                picks.iter().map(|&(batch, row)| (batch as usize, row as usize)).collect();
            writer.write(Batch::gather(batches, &picks)?)?;
        }
        writer.finish()
    };
    // Encoding is the larger part of a load, and ranges of keys can be encoded side by side.
    let share = order.len().div_ceil(threads).max(ROWS_PER_THREAD).next_multiple_of(BLOCK_ROWS);
    Ok(in_parallel(&Vec::from_iter(order.chunks(share)), write)?.concat())
}

/// The batch and row of each key's last occurrence, in key order.
pub(crate) fn key_order(batches: &[Batch]) -> Vec<(u32, u32)> {
    let key = |(batch, row): (u32, u32)| batches[batch as usize].keys.value(row as usize);
    let all = || {
        (0..).zip(batches).flat_map(|(i, batch)| (0..batch.len() as u32).map(move |row| (i, row)))
    };
    if all().map(key).is_sorted_by(|a, b| a < b) {
        return all().collect();
    }

    let mut rows: Vec<_> = all().map(|at| (head(key(at)), at)).collect();
    rows.sort_unstable_by(|a, b| {
        a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))).then(b.1.cmp(&a.1))
    });
    rows.dedup_by(|a, b| a.0 == b.0 && key(a.1) == key(b.1));
    rows.into_iter().map(|(_, at)| at).collect()
}
