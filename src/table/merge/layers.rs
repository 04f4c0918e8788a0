//! Putting the rows of several layers in key order, the newest of each key winning.
//!
//! A flush is this over one memtable, a compaction over adjacent generations, and a merge over the
//! oldest generations and the base files that they touch. Each input holds one block in memory.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::run_writer::RunWriter;
use crate::catalog::Schema;
use crate::catalog::key::{Key, KeyRange, compare, lower_bound};
use crate::error::{Error, Result};
use crate::store::in_parallel;
use crate::table::file::{Batch, DataFile};
use crate::table::layer::Layer;
use crate::table::{BLOCK_ROWS, ROWS_PER_THREAD};

type Blocks = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// The layer's rows with keys in `range`. No batch is empty.
fn blocks_of(layer: &Layer, schema: &Arc<Schema>, range: &KeyRange) -> Result<Blocks> {
    let (schema, range) = (schema.clone(), range.clone());
    let batches: Blocks = match layer {
        Layer::Memtable(prefix) => {
            let stored = prefix.memtable.schema.clone();
            Box::new(prefix.clone().sorted()?.map(move |batch| batch?.reconcile(&stored, &schema)))
        }
        Layer::Run(run) => {
            let mut blocks = Vec::new();
            for file in run.files_in(&range) {
                blocks.extend(file.blocks_in(&range)?.map(|block| (file.clone(), block)));
            }
            Box::new(blocks.into_iter().map(move |(file, block)| file.batch(block, &schema)))
        }
    };
    let within = move |batch: Batch| {
        let place = |key: &Key| lower_bound(&batch.keys, 0..batch.len(), key);
        let (start, end) = (place(&range.start), range.end.as_ref().map_or(batch.len(), place));
        (start < end).then(|| batch.slice(start, end - start))
    };
    Ok(Box::new(batches.filter_map(move |batch| batch.map(&within).transpose())))
}

struct Cursor {
    /// The number of its input layer. Higher is newer.
    layer_number: usize,
    rest: Blocks,
    batch: Batch,
    row: usize,
    /// Where `batch` is among those that the next output draws on.
    slot: usize,
}

impl Cursor {
    fn key(&self) -> &[u8] {
        self.batch.keys.value(self.row)
    }
}

/// The heap's top is the least key, and of equal keys the newest.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(other.key(), self.key()).then(self.layer_number.cmp(&other.layer_number))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

/// What becomes of a key whose newest row is a tombstone.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tombstones {
    Keep,
    /// Only right for the base, which has no older layer whose rows could come back.
    Drop,
}

pub(crate) struct Merge {
    cursors: BinaryHeap<Box<Cursor>>,
    tombstones: Tombstones,
    last_key: Option<Vec<u8>>,
}

impl Merge {
    /// `layers` are oldest first. Rows come out under `schema`.
    pub fn new(layers: &[Layer], schema: &Arc<Schema>, tombstones: Tombstones) -> Result<Self> {
        Self::within(layers, schema, tombstones, &KeyRange::default())
    }

    fn within(
        layers: &[Layer],
        schema: &Arc<Schema>,
        tombstones: Tombstones,
        range: &KeyRange,
    ) -> Result<Self> {
        let mut cursors = BinaryHeap::new();
        for (layer_number, layer) in layers.iter().enumerate() {
            let mut rest = blocks_of(layer, schema, range)?;
            if let Some(batch) = rest.next().transpose()? {
                cursors.push(Box::new(Cursor { layer_number, rest, batch, row: 0, slot: 0 }));
            }
        }
        Ok(Self { cursors, tombstones, last_key: None })
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        while !self.cursors.is_empty() {
            if let Some(batch) = self.step()? {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    /// Takes rows until they fill a block or one input has moved on to its next block.
    fn step(&mut self) -> Result<Option<Batch>> {
        let mut cursors = std::mem::take(&mut self.cursors).into_vec();
        cursors.iter_mut().enumerate().for_each(|(slot, cursor)| cursor.slot = slot);
        let batches: Vec<Batch> = cursors.iter().map(|cursor| cursor.batch.clone()).collect();
        self.cursors = cursors.into();

        let (mut picks, mut last) = (Vec::new(), self.last_key.as_deref());
        let mut spent = None;
        while spent.is_none() && picks.len() < BLOCK_ROWS {
            let Some(mut top) = self.cursors.peek_mut() else { break };
            let key = batches[top.slot].keys.value(top.row);
            if last.replace(key) != Some(key)
                && (self.tombstones == Tombstones::Keep || !top.batch.is_tombstone(top.row))
            {
                picks.push((top.slot, top.row));
            }
            if top.row + 1 < top.batch.len() {
                top.row += 1;
            } else {
                spent = Some(PeekMut::pop(top));
            }
        }
        if let Some(mut cursor) = spent
            && let Some(batch) = cursor.rest.next().transpose()?
        {
            (cursor.batch, cursor.row) = (batch, 0);
            self.cursors.push(cursor);
        }
        self.last_key = last.map(<[u8]>::to_vec);
        (!picks.is_empty()).then(|| Batch::gather(&batches, &picks)).transpose()
    }

    /// Writes all rows. `interrupt` is asked between blocks whether to fail.
    pub fn write(
        self,
        writer: RunWriter,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Arc<DataFile>>> {
        self.write_around(&[], writer, interrupt)
    }

    /// Like [`write`](Self::write), and no new file spans one of `kept`, whose ranges hold no row.
    pub(super) fn write_around(
        mut self,
        mut kept: &[Arc<DataFile>],
        mut writer: RunWriter,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Arc<DataFile>>> {
        while let Some(mut batch) = self.next()? {
            interrupt()?;
            while let Some(file) =
                kept.first().filter(|f| &f.info.first_key[..] < batch.keys.value(batch.len() - 1))
            {
                let before = lower_bound(&batch.keys, 0..batch.len(), &file.info.first_key);
                writer.write(batch.slice(0, before))?;
                writer.cut()?;
                (batch, kept) = (batch.slice(before, batch.len() - before), &kept[1..]);
            }
            writer.write(batch)?;
        }
        writer.finish()
    }
}

/// Merges a bulk write's `layers`, tombstones included, with a range of keys for each thread.
///
/// Only the caller's thread can ask `interrupt`, so it tells the others to stop.
pub(crate) fn side_by_side(
    layers: &[Layer],
    schema: &Arc<Schema>,
    threads: usize,
    writer: impl Fn() -> Result<RunWriter> + Sync,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Vec<Arc<DataFile>>> {
    let mut starts = Vec::new();
    for layer in layers {
        let Layer::Run(run) = layer else { continue };
        for file in &run.files {
            let layout = file.layout()?;
            starts.extend(
                (0..layout.block_count()).map(|block| Key::from_slice(layout.first_key(block))),
            );
        }
    }
    starts.sort_unstable();
    let rows = layers.iter().map(Layer::rows).sum::<u64>() as usize;
    let share = starts.len().div_ceil((rows / ROWS_PER_THREAD).clamp(1, threads)).max(1);
    let mut ranges = vec![KeyRange::default()];
    for start in starts.into_iter().step_by(share).skip(1) {
        if let Some(last) = ranges.last_mut() {
            last.end = Some(start.clone());
        }
        ranges.push(KeyRange { start, ..KeyRange::default() });
    }
    let merge = |range: &KeyRange, interrupt: &dyn Fn() -> Result<()>| {
        Merge::within(layers, schema, Tombstones::Keep, range)?.write(writer()?, interrupt)
    };
    if let [all] = &ranges[..] {
        return merge(all, interrupt);
    }
    let stopped = OnceLock::<Error>::new();
    let stop = |error: &Error| {
        stopped.get_or_init(|| error.clone());
    };
    let go_on = || stopped.get().cloned().map_or(Ok(()), Err);
    let all = || in_parallel(&ranges, |range| merge(range, &go_on).inspect_err(stop));
    std::thread::scope(|scope| {
        let merging = std::thread::Builder::new().spawn_scoped(scope, all);
        let merging = merging.map_err(|error| Error::io("start", "a thread", error))?;
        while !merging.is_finished() {
            interrupt().unwrap_or_else(|error| stop(&error));
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(merging.join().map_err(|_| Error::internal("writing a file panicked"))??.concat())
    })
}
