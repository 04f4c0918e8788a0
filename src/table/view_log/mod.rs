//! The rows of an append-only view.
//!
//! ```text
//! flushed   [1..8] [9] [10]      segments in objects, which the views share
//! tail      v41 v42 v44          a small segment for each commit, in memory and in the log
//! ```
//!
//! No row has a key or ever dies, so there is nothing to shadow or merge by. A flush joins the
//! tail's segments and packs those of all views into one object. Compaction joins small flushed
//! ones, and leaves out what retention no longer shows.

mod compact;
mod segment;

use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use compact::{Rewrite, Thoroughness, compact};
pub(crate) use segment::{Segment, SegmentWriter, decode, event_time};

use self::segment::{Packer, SEGMENT_BYTES, in_groups};
use super::Files;
use crate::catalog::{StorageId, Version};
use crate::error::Result;
use crate::proto::{self, ViewProgress};
use crate::wal::Position;

/// What the tail spends on a segment beside its rows.
const ENTRY_BYTES: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct ViewLog {
    pub flushed: Vec<Arc<Segment>>,
    /// The greatest event time that was ever flushed.
    pub frontier: Option<i64>,
    /// For a view of a sharded table, how far the flushed segments had come.
    pub progress: Option<ViewProgress>,
    /// No flushed segment has a later commit.
    pub flushed_through: Version,
    /// Commits add to it in place, as they do to a memtable. A flush starts a new one.
    tail: Arc<Mutex<Tail>>,
}

#[derive(Default)]
struct Tail {
    entries: Vec<Entry>,
    bytes: usize,
    /// How many of the segments a bulk write has stored already.
    stored: usize,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub version: Version,
    pub logged_at: Position,
    pub segment: Arc<Segment>,
}

/// The tail through `version`, as stored segments.
pub(crate) struct Flush {
    pub storage: StorageId,
    /// The first commit that it holds.
    first: Option<Version>,
    version: Version,
    segments: Vec<Arc<Segment>>,
}

impl ViewLog {
    pub fn decode(files: &Arc<Files>, stored: &proto::ViewLog) -> Self {
        let flushed = stored.segments.iter().map(|info| Segment::new(files, info, &[])).collect();
        let (frontier, progress) = (stored.frontier, stored.progress.clone());
        let flushed_through = Version(stored.flushed_version);
        Self { flushed, frontier, progress, flushed_through, tail: Arc::default() }
    }

    /// As a manifest at `version` lists it.
    pub fn encode(&self, storage: StorageId, version: Version) -> proto::ViewLog {
        proto::ViewLog {
            storage: storage.0,
            flushed_version: self
                .oldest()
                .map_or(version.0, |(first, _)| first.0 - 1)
                .min(version.0),
            frontier: self.frontier,
            progress: self.progress.clone(),
            segments: self.flushed.iter().map(|segment| segment.info.clone()).collect(),
        }
    }

    pub fn append(&self, entry: Entry) {
        let mut tail = self.tail.lock();
        tail.bytes += ENTRY_BYTES + entry.segment.inline().len();
        tail.stored += usize::from(entry.segment.info.object.is_some());
        tail.entries.push(entry);
    }

    pub fn tail(&self) -> Vec<Entry> {
        self.tail.lock().entries.clone()
    }

    /// The first commit that is not flushed, and from where replay finds it.
    pub fn oldest(&self) -> Option<(Version, Position)> {
        self.tail.lock().entries.first().map(|entry| (entry.version, entry.logged_at))
    }

    pub fn tail_bytes(&self) -> usize {
        self.tail.lock().bytes
    }

    /// The most segments that it can have after its next flush.
    pub fn most_segments(&self) -> usize {
        let tail = self.tail.lock();
        self.flushed.len() + 2 * (tail.stored + tail.bytes / SEGMENT_BYTES) + 1
    }

    fn unflushed(&self, version: Version) -> Vec<Arc<Segment>> {
        let tail = self.tail.lock();
        let visible = tail.entries.iter().take_while(|entry| entry.version <= version);
        visible.map(|entry| entry.segment.clone()).collect()
    }

    /// The segments of the commits through `version`, oldest first.
    pub fn segments(&self, version: Version) -> Vec<Arc<Segment>> {
        [self.flushed.clone(), self.unflushed(version)].concat()
    }

    /// The greatest event time of the commits through `version`, and their progress.
    pub fn reached(&self, version: Version) -> (Option<i64>, Option<ViewProgress>) {
        let (mut frontier, mut progress) = (self.frontier, self.progress.clone());
        for entry in self.tail.lock().entries.iter().take_while(|entry| entry.version <= version) {
            frontier = frontier.max(entry.segment.info.max_time);
            ViewProgress::include(&mut progress, entry.segment.info.progress.as_ref());
        }
        (frontier, progress)
    }

    pub fn apply_flush(&mut self, flush: &Flush) {
        for segment in &flush.segments {
            let next = self.flushed.last().map_or(1, |last| last.info.last_sequence + 1);
            self.frontier = self.frontier.max(segment.info.max_time);
            ViewProgress::include(&mut self.progress, segment.info.progress.as_ref());
            self.flushed.push(segment.numbered(next, next));
        }
        self.flushed_through = flush.version;
        self.start_tail(self.tail(), flush.version);
    }

    /// Whether no other process has flushed any of the commits in `flush`.
    pub fn awaits_flush(&self, flush: &Flush) -> bool {
        self.oldest().map(|(first, _)| first) == flush.first
    }

    /// The log as another process's manifest lists it, with the commits that are not in that.
    pub fn adopt(&self, files: &Arc<Files>, stored: &proto::ViewLog) -> Self {
        let mut log = Self::decode(files, stored);
        log.start_tail(self.tail(), Version(stored.flushed_version));
        log
    }

    /// Starts a new tail, with those of `entries` that are after `flushed`.
    fn start_tail(&mut self, entries: Vec<Entry>, flushed: Version) {
        self.tail = Arc::default();
        entries
            .into_iter()
            .filter(|entry| entry.version > flushed)
            .for_each(|entry| self.append(entry));
    }
}

/// Stores the tails of `logs` through `version`, all in one object.
pub(crate) fn flush<'a>(
    files: &Arc<Files>,
    logs: impl Iterator<Item = (StorageId, &'a ViewLog)>,
    version: Version,
) -> Result<Vec<Flush>> {
    let (mut packer, mut planned) = (Packer::default(), Vec::new());
    for (storage, log) in logs {
        let (tail, mut outputs) = (log.unflushed(version), Vec::new());
        for group in in_groups(&tail, |segment| segment.info.object.is_none()) {
            outputs.push(match &tail[group] {
                [stored] if stored.info.object.is_some() => Some(stored.clone()),
                inline => packer.add(inline, None).map(|_| None)?,
            });
        }
        if !outputs.is_empty() {
            planned.push((storage, log.oldest().map(|(first, _)| first), outputs));
        }
    }
    let mut packed = packer.finish(files)?.into_iter();
    let fill = |(storage, first, outputs): (_, _, Vec<Option<Arc<Segment>>>)| {
        let segments = outputs.into_iter().filter_map(|kept| kept.or_else(|| packed.next()));
        Flush { storage, first, version, segments: segments.collect() }
    };
    Ok(planned.into_iter().map(fill).collect())
}
