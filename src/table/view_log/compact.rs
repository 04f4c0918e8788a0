//! Keeping view logs small: few segments for their bytes, and few bytes that nothing shows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::segment::{Packer, SEGMENT_BYTES, in_groups};
use super::{Segment, ViewLog};
use crate::catalog::{StorageId, ViewLogSpec};
use crate::error::Result;
use crate::proto::FileId;
use crate::table::Files;

/// This many of the newest segments are joined, if they are of similar size.
const JOIN_AT: usize = 8;
/// One round ends once its object has this size.
const OBJECT_BYTES: usize = 4 * SEGMENT_BYTES;

/// Adjacent segments, and the one that has what is left of their rows.
pub(crate) struct Rewrite {
    pub storage: StorageId,
    inputs: Vec<Arc<Segment>>,
    joined: Option<Arc<Segment>>,
}

impl ViewLog {
    /// Whether no other process has replaced any of the segments that `rewrite` was made from.
    pub fn awaits_rewrite(&self, rewrite: &Rewrite) -> bool {
        let is_input = |(own, input): (&Arc<Segment>, &Arc<Segment>)| own.info == input.info;
        self.flushed
            .windows(rewrite.inputs.len())
            .any(|run| run.iter().zip(&rewrite.inputs).all(is_input))
    }

    pub fn apply_rewrite(&mut self, rewrite: &Rewrite) {
        let inputs = &rewrite.inputs;
        let (first, last) =
            (inputs[0].info.first_sequence, inputs[inputs.len() - 1].info.last_sequence);
        let start = self.flushed.partition_point(|segment| segment.info.last_sequence < first);
        let end = self.flushed.partition_point(|segment| segment.info.last_sequence <= last);
        self.flushed.splice(start..end, rewrite.joined.iter().map(|new| new.numbered(first, last)));
        // What follows segments that expired takes over their numbers, so that a gap means loss.
        if let Some([before, after]) = self.flushed.get_mut(start.saturating_sub(1)..=start) {
            *after = after.numbered(before.info.last_sequence + 1, after.info.last_sequence);
        }
    }
}

/// How much a compaction of view logs rewrites.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Thoroughness {
    WhatIsDue,
    /// All that would save a byte or a segment.
    Everything,
}

/// One round of rewrites, or none if nothing is due.
pub(crate) fn compact(
    files: &Arc<Files>,
    logs: &[(&ViewLogSpec, &ViewLog)],
    thoroughness: Thoroughness,
) -> Result<Vec<Rewrite>> {
    let mut used: HashMap<Option<FileId>, u64> = HashMap::new();
    for segment in logs.iter().flat_map(|(_, log)| &log.flushed) {
        *used.entry(segment.info.object).or_default() += segment.info.length;
    }
    let (mut packer, mut planned) = (Packer::default(), Vec::new());
    for &(spec, log) in logs {
        let shared = log.progress.as_ref().and_then(|progress| progress.view_frontier);
        let horizon = spec.horizon(if spec.idle_timeout.is_some() { shared } else { log.frontier });
        let is_wasteful = |Segment { info, .. }: &Segment| match thoroughness {
            Thoroughness::Everything => {
                info.min_time < horizon || used[&info.object] < info.object_bytes
            }
            Thoroughness::WhatIsDue => {
                info.max_time < horizon || used[&info.object] < info.object_bytes / 2
            }
        };
        for group in plan(&log.flushed, thoroughness, is_wasteful) {
            if packer.bytes() >= OBJECT_BYTES {
                break;
            }
            let group = &log.flushed[group];
            let has_rows = packer.add(group, horizon.map(|horizon| (spec, horizon)))?;
            planned.push((spec.storage, group.to_vec(), has_rows));
        }
    }
    let mut packed = packer.finish(files)?.into_iter();
    let rewrite = |(storage, inputs, has_rows): (_, _, bool)| Rewrite {
        storage,
        inputs,
        joined: has_rows.then(|| packed.next()).flatten(),
    };
    Ok(planned.into_iter().map(rewrite).collect())
}

/// The runs of `segments` to rewrite, in order.
fn plan(
    segments: &[Arc<Segment>],
    thoroughness: Thoroughness,
    is_wasteful: impl Fn(&Segment) -> bool,
) -> Vec<Range<usize>> {
    let mut groups =
        in_groups(segments, |segment| segment.info.row_bytes < SEGMENT_BYTES as u64 / 2);
    if let Some(newest) = groups.pop_if(|_| thoroughness == Thoroughness::WhatIsDue) {
        // The newest run still grows. Joining all of it each time would copy a row without end.
        let (mut start, mut above) = (newest.end, 0);
        while start > newest.start
            && (above == 0 || segments[start - 1].info.row_bytes <= 2 * above)
        {
            start -= 1;
            above += segments[start].info.row_bytes;
        }
        if newest.len() >= 4 * JOIN_AT {
            start = newest.start;
        } else if newest.end - start < JOIN_AT {
            start = newest.end;
        }
        groups.extend((newest.start..start).map(|i| i..i + 1));
        if start < newest.end {
            groups.push(start..newest.end);
        }
    }
    groups.retain(|group| group.len() > 1 || is_wasteful(&segments[group.start]));
    groups
}
