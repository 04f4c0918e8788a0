//! Which generations are due to be compacted or merged, and which work shares a manifest.

use std::ops::Range;
use std::sync::Arc;

use crate::shard::state::Layers;
use crate::shard::writer::STALL_AT;
use crate::table::Run;

/// This many generations of similar size are compacted into one.
const COMPACT_AT: usize = 4;

/// Generations are merged once they have a quarter as many rows as the base.
const BASE_TO_GENERATIONS: u64 = 4;

pub(super) enum Plan {
    Merge,
    Compact(Range<usize>),
    /// Rewrites the base files that hold dropped fields.
    Purge,
}

/// What the table's flushed generations need next.
pub(super) fn next_plan(layers: &Layers) -> Option<Plan> {
    let generations: Vec<_> = layers.flushed().collect();
    let bytes = |runs: &[&Arc<Run>]| runs.iter().map(|run| run.bytes()).sum::<u64>();
    let rows: u64 = generations.iter().map(|run| run.rows()).sum();
    // A lone small generation is left alone: merging would cost more than reading it ever will.
    let worth_merging = generations.len() >= COMPACT_AT || bytes(&generations) >= 1 << 20;
    if worth_merging && rows * BASE_TO_GENERATIONS >= layers.base.rows() {
        return Some(Plan::Merge);
    }
    // Take generations from the newest back, while each is no larger than twice those above it.
    let (mut start, mut above) = (generations.len(), 0);
    while start > 0
        && (above == 0
            || generations[start - 1].rows() <= 2 * above
            || generations.len() >= STALL_AT / 2)
    {
        start -= 1;
        above += generations[start].rows();
    }
    (generations.len() - start >= COMPACT_AT).then_some(Plan::Compact(start..generations.len()))
}

/// Cuts `work` into batches that each share one manifest: a large item, or small ones of up to
/// `size` bytes. A manifest lists every table, so one for each table would cost their number squared.
pub(super) fn batches<T>(work: Vec<T>, size: u64, bytes: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let (mut batches, mut room) = (Vec::<Vec<T>>::new(), 0);
    for item in work {
        let needed = bytes(&item);
        match batches.last_mut() {
            Some(batch) if needed <= room => batch.push(item),
            _ => {
                batches.push(vec![item]);
                room = size;
            }
        }
        room = room.saturating_sub(needed);
    }
    batches
}
