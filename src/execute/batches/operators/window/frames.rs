//! Where the partitions, the peers and the frames of sorted rows begin and end.
//!
//! *Peers* are the rows of a partition that tie in the window's order.

use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};

/// The stretches of `rows` rows in which all of `keys` stay the same.
pub(super) fn stretches(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    if keys.is_empty() {
        return Ok(Vec::from_iter((rows > 0).then_some(0..rows)));
    }
    Ok(arrow::compute::partition(keys)?.ranges())
}

/// For each stretch of peers, its partition and itself.
pub(super) fn with_partitions<'a>(
    partitions: &'a [Range<usize>],
    peers: &'a [Range<usize>],
) -> impl Iterator<Item = (&'a Range<usize>, &'a Range<usize>)> {
    let mut number = 0;
    peers.iter().map(move |peers| {
        number += usize::from(peers.start == partitions[number].end);
        (&partitions[number], peers)
    })
}

pub(super) fn is_whole_partition(frame: &WindowFrame) -> bool {
    frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded()
}

/// One end of a frame.
#[derive(Clone, Copy)]
enum End {
    Partition,
    Peers,
    /// So many rows after the current one.
    Rows(isize),
}

/// A frame that can be found by counting rows, with no arithmetic on the order's key.
#[derive(Clone, Copy)]
pub(super) struct CountedFrame {
    start: End,
    end: End,
}

impl CountedFrame {
    pub fn of(frame: &WindowFrame) -> Option<Self> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let count = |rows: &u64| isize::try_from(*rows).unwrap_or(isize::MAX);
        let end = |bound: &WindowFrameBound| match (bound, frame.units == WindowFrameUnits::Rows) {
            _ if bound.is_unbounded() => Some(End::Partition),
            (CurrentRow, true) => Some(End::Rows(0)),
            (CurrentRow, false) => Some(End::Peers),
            (Preceding(ScalarValue::UInt64(Some(rows))), true) => Some(End::Rows(-count(rows))),
            (Following(ScalarValue::UInt64(Some(rows))), true) => Some(End::Rows(count(rows))),
            _ => None,
        };
        Some(Self { start: end(&frame.start_bound)?, end: end(&frame.end_bound)? })
    }

    pub fn needs_peers(self) -> bool {
        matches!(self.start, End::Peers) || matches!(self.end, End::Peers)
    }

    /// The frame of each row. Neither end ever moves back. If it needs no `peers`, the partitions
    /// can stand for them.
    pub fn of_each_row(
        self,
        partitions: &[Range<usize>],
        peers: &[Range<usize>],
    ) -> Vec<Range<usize>> {
        let mut frames = Vec::with_capacity(peers.last().map_or(0, |last| last.end));
        for (partition, peers) in with_partitions(partitions, peers) {
            let moved = |row: usize, by: isize| {
                row.saturating_add_signed(by).clamp(partition.start, partition.end)
            };
            frames.extend(peers.clone().map(|row| {
                let end = match self.end {
                    End::Partition => partition.end,
                    End::Peers => peers.end,
                    End::Rows(by) => moved(row + 1, by),
                };
                let start = match self.start {
                    End::Partition => partition.start,
                    End::Peers => peers.start,
                    End::Rows(by) => moved(row, by),
                };
                start.min(end)..end
            }));
        }
        frames
    }
}
