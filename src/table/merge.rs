//! Putting the rows of several layers in key order, the newest of each key winning.
//!
//! A flush is this over one memtable, a compaction over adjacent generations, and a merge over the
//! oldest generations and the base files that they touch. Each input holds one block in memory.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::file::DataFile;
use super::layer::{Layer, Run};
use super::rows::Batch;
use super::writer::RunWriter;
use super::{BLOCK_ROWS, ROWS_PER_THREAD};
use crate::catalog::Schema;
use crate::catalog::key::{Key, KeyRange, compare, lower_bound};
use crate::error::{Error, Result};
use crate::store::in_parallel;
use crate::value::Field;

type Blocks = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// The layer's rows with keys in `range`. No batch is empty.
fn blocks_of(layer: &Layer, schema: &Arc<Schema>, range: &KeyRange) -> Result<Blocks> {
    let (schema, range) = (schema.clone(), range.clone());
    let batches: Blocks = match layer {
        Layer::Memtable(view) => {
            let stored = view.memtable.schema.clone();
            Box::new(view.clone().sorted()?.map(move |batch| batch?.reconcile(&stored, &schema)))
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
    /// Higher is newer.
    age: usize,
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
        compare(other.key(), self.key()).then(self.age.cmp(&other.age))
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

pub(crate) struct Merge {
    cursors: BinaryHeap<Box<Cursor>>,
    keep_tombstones: bool,
    last_key: Option<Vec<u8>>,
}

impl Merge {
    /// `layers` are oldest first. Rows come out under `schema`.
    pub fn new(layers: &[Layer], schema: &Arc<Schema>, keep_tombstones: bool) -> Result<Self> {
        Self::within(layers, schema, keep_tombstones, &KeyRange::default())
    }

    fn within(
        layers: &[Layer],
        schema: &Arc<Schema>,
        keep_tombstones: bool,
        range: &KeyRange,
    ) -> Result<Self> {
        let mut cursors = BinaryHeap::new();
        for (age, layer) in layers.iter().enumerate() {
            let mut rest = blocks_of(layer, schema, range)?;
            if let Some(batch) = rest.next().transpose()? {
                cursors.push(Box::new(Cursor { age, rest, batch, row: 0, slot: 0 }));
            }
        }
        Ok(Self { cursors, keep_tombstones, last_key: None })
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
                && (self.keep_tombstones || !top.batch.is_tombstone(top.row))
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
    fn write_around(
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
        ranges.last_mut().into_iter().for_each(|last| last.end = Some(start.clone()));
        ranges.push(KeyRange { start, ..KeyRange::default() });
    }
    let merge = |range: &KeyRange, interrupt: &dyn Fn() -> Result<()>| {
        Merge::within(layers, schema, true, range)?.write(writer()?, interrupt)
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

/// How many small files the base may gain by taking generations as they are.
const SMALL_FILES: usize = 4;

/// The base with `generations`, the oldest ones in order, merged into it.
///
/// Files under `small_bytes` are rewritten along with the touched ones, so that they grow together.
pub(crate) fn into_base(
    base: &Run,
    generations: &[Arc<Run>],
    schema: &Arc<Schema>,
    writer: RunWriter,
    small_bytes: u64,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Run> {
    let is_small = |file: &&Arc<DataFile>| file.info.bytes < small_bytes;
    let mut files = base.files.clone();
    let mut rest = generations;
    while let Some((oldest, newer)) = rest.split_first() {
        let few_small = files.iter().chain(&oldest.files).filter(is_small).count() <= SMALL_FILES;
        if !(few_small && can_move(oldest, &files)?) {
            break;
        }
        files.extend(oldest.files.iter().cloned());
        files.sort_by(|a, b| a.info.first_key.cmp(&b.info.first_key));
        rest = newer;
    }
    if !rest.is_empty() {
        let (mut touched, mut kept) = (Vec::new(), Vec::new());
        for file in files {
            let range = KeyRange::spanning(&file.info.first_key, &file.info.last_key);
            let shadowed = rest
                .iter()
                .try_fold(false, |any, run| Ok::<_, Error>(any || run.has_key_in(&range)?))?;
            if shadowed || is_small(&&file) { touched.push(file) } else { kept.push(file) }
        }
        let oldest = Arc::new(Run { files: touched, ..Run::default() });
        let layers: Vec<_> =
            std::iter::once(&oldest).chain(rest).cloned().map(Layer::Run).collect();
        files = rewrite_around(&layers, kept, schema, writer, interrupt)?;
    }
    Ok(Run { first: base.first, last: generations.last().map_or(base.last, |run| run.last), files })
}

/// The base without the values of dropped fields, or `None` if it holds none.
pub(crate) fn purge(
    base: &Run,
    schema: &Arc<Schema>,
    writer: RunWriter,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Option<Run>> {
    fn lost_any(stored: &[Field], now: &[Field]) -> bool {
        stored.iter().any(|old| {
            let new = now.iter().find(|new| new.id == old.id);
            new.is_none_or(|new| lost_any(old.ty.children(), new.ty.children()))
        })
    }
    let (mut stale, mut kept) = (Vec::new(), Vec::new());
    for file in base.files.iter().cloned() {
        let is_stale = lost_any(&file.layout()?.schema.fields, &schema.fields);
        if is_stale { stale.push(file) } else { kept.push(file) }
    }
    if stale.is_empty() {
        return Ok(None);
    }
    let stale = Layer::Run(Arc::new(Run { files: stale, ..Run::default() }));
    Ok(Some(Run { files: rewrite_around(&[stale], kept, schema, writer, interrupt)?, ..*base }))
}

/// The files of a base: `kept`, and new ones with the live rows of `layers`.
fn rewrite_around(
    layers: &[Layer],
    kept: Vec<Arc<DataFile>>,
    schema: &Arc<Schema>,
    writer: RunWriter,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Vec<Arc<DataFile>>> {
    let mut files = Merge::new(layers, schema, false)?.write_around(&kept, writer, interrupt)?;
    files.extend(kept);
    files.sort_by(|a, b| a.info.first_key.cmp(&b.info.first_key));
    Ok(files)
}

/// Whether the files of `generation` can join `base` unchanged.
fn can_move(generation: &Run, base: &[Arc<DataFile>]) -> Result<bool> {
    for file in &generation.files {
        let range = KeyRange::spanning(&file.info.first_key, &file.info.last_key);
        let needless_extras = file.info.blobs.is_empty() && file.has_extras()?;
        if file.info.tombstones > 0
            || needless_extras
            || base.iter().any(|other| other.overlaps(&range))
        {
            return Ok(false);
        }
    }
    Ok(true)
}
