//! Finding, among many intervals, those that meet a span.

/// How many intervals share a leaf of the tree.
const LEAF: usize = 8;

pub(super) struct Intervals {
    /// Each one's start, end and number, by start.
    sorted: Vec<(i128, i128, u32)>,
    /// The latest end under each node. The root is 1, and the children of `n` are `2n` and `2n + 1`.
    latest: Vec<i128>,
}

impl Intervals {
    /// The intervals are numbered from 0, and `None` meets nothing.
    pub fn new(intervals: Vec<Option<(i128, i128)>>) -> Self {
        let numbered = intervals.into_iter().zip(0..);
        let mut sorted: Vec<_> =
            numbered.filter_map(|(ends, n)| Some((ends?.0, ends?.1, n))).collect();
        sorted.sort_unstable();
        let leaves = sorted.len().div_ceil(LEAF).next_power_of_two();
        let mut latest = vec![i128::MIN; 2 * leaves];
        for (position, interval) in sorted.iter().enumerate() {
            let leaf = &mut latest[leaves + position / LEAF];
            *leaf = interval.1.max(*leaf);
        }
        for node in (1..leaves).rev() {
            latest[node] = latest[2 * node].max(latest[2 * node + 1]);
        }
        Self { sorted, latest }
    }

    /// Adds to `found` each interval that ends at `from` or later, and starts at `to` or earlier.
    pub fn meeting(&self, span: (i128, i128), found: &mut Vec<u32>) {
        self.search(1, 0, self.latest.len() / 2 * LEAF, span, found);
    }

    /// The same under `node`, which has `count` intervals from position `first` on.
    fn search(
        &self,
        node: usize,
        first: usize,
        count: usize,
        span: (i128, i128),
        found: &mut Vec<u32>,
    ) {
        let (from, to) = span;
        if self.latest[node] < from || self.sorted.get(first).is_none_or(|first| first.0 > to) {
            return;
        }
        if count == LEAF {
            let leaf = self.sorted[first..].iter().take(LEAF);
            found.extend(leaf.filter(|(start, end, _)| *start <= to && *end >= from).map(|i| i.2));
            return;
        }
        self.search(2 * node, first, count / 2, span, found);
        self.search(2 * node + 1, first + count / 2, count / 2, span, found);
    }
}
