//! Which rows of a layer have been replaced or deleted.
//!
//! Files never change, so a scan leaves out the positions whose keys a newer layer has:
//!
//! ```text
//! file keys   10  20  30  40        newer keys  20, 35, 40 (tombstone)
//! dead rows        1       3
//! ```
//!
//! Filters must not narrow the newer keys, or an old row that matches would come back.
//!
//! A file remembers its bitmap with a *mark*, the version through which it is complete, so the
//! next scan probes only the keys written since. Nothing depends on that memory: without it the
//! same bitmap is worked out from all the newer keys.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, AsArray};
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use crate::catalog::Version;
use crate::catalog::key::{Key, KeyRange, Keys, compare, lower_bound};
use crate::error::{Error, Result};
use crate::proto;
use crate::table::file::{Bitmap, DataFile, FileKind, Files, extent};
use crate::table::layer::{Layer, LayerStack, MemtablePrefix, Piece};

/// Bitmaps are stored once this many keys, or an eighth of the table's, are newer than they.
const WORTH_STORING: u64 = 1 << 16;

/// Works out dead rows for one stack. Files that need the same newer keys share the sorting of them.
pub(crate) struct DeadRowFinder {
    stack: LayerStack,
    /// For each memtable, the keys from some position on, sorted.
    sorted: Vec<OnceLock<(u32, Arc<Keys>)>>,
}

/// A piece, with the stack that decides which of its rows are dead.
#[derive(Clone)]
pub(crate) struct PlacedPiece {
    pub finder: Arc<DeadRowFinder>,
    pub layer: usize,
    pub piece: Piece,
    /// Worked out by whoever asks first.
    dead: Arc<Mutex<Option<Bitmap>>>,
}

impl PlacedPiece {
    pub fn dead_rows(&self) -> Result<Bitmap> {
        Ok(match &mut *self.dead.lock() {
            Some(dead) => dead.clone(),
            unknown => unknown.insert(self.finder.dead_rows(self.layer, &self.piece)?).clone(),
        })
    }

    pub fn is_base(&self) -> bool {
        self.layer == 0 && self.finder.stack.committed > 0
    }

    /// The number of its generation, unless it is a memtable or a transaction's own.
    pub fn generation(&self) -> Option<Version> {
        match &self.finder.stack.layers[self.layer] {
            Layer::Run(run) if self.layer < self.finder.stack.committed => Some(run.last),
            _ => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self.piece {
            Piece::Memtable(_) => "memtable",
            Piece::File(_) if self.is_base() => "base",
            Piece::File(_) => "generation",
        }
    }
}

impl DeadRowFinder {
    pub fn new(stack: LayerStack) -> Self {
        Self { sorted: stack.layers.iter().map(|_| OnceLock::new()).collect(), stack }
    }

    pub fn stack(&self) -> &LayerStack {
        &self.stack
    }

    /// The pieces of all layers that have rows, oldest first.
    pub fn pieces(self: &Arc<Self>) -> Vec<PlacedPiece> {
        let layers = self.stack.layers.iter().enumerate().filter(|(_, layer)| layer.rows() > 0);
        let pieces = layers.flat_map(|(i, layer)| layer.pieces().into_iter().map(move |p| (i, p)));
        let place = |(layer, piece)| PlacedPiece {
            finder: self.clone(),
            layer,
            piece,
            dead: Arc::default(),
        };
        pieces.map(place).collect()
    }

    /// The positions that a scan must leave out of `piece`, which is in layer number `layer`.
    fn dead_rows(&self, layer: usize, piece: &Piece) -> Result<Bitmap> {
        match piece {
            Piece::Memtable(prefix) => self.in_memtable(layer, prefix).map(Arc::new),
            Piece::File(file) => self.in_file(layer, file),
        }
    }

    fn in_memtable(&self, layer: usize, memtable: &MemtablePrefix) -> Result<RoaringBitmap> {
        let mut dead = memtable.dead();
        for newer in layer + 1..self.stack.layers.len() {
            self.visit_keys(newer, Version(0), &KeyRange::default(), &mut |keys| {
                dead.extend(
                    keys.iter().flatten().filter_map(|key| memtable.find(key)).map(|found| found.0),
                );
                Ok(())
            })?;
        }
        Ok(dead)
    }

    fn in_file(&self, layer: usize, file: &DataFile) -> Result<Bitmap> {
        let LayerStack { layers, committed, version } = &self.stack;
        let known = if layer < *committed { file.dead.lock().clone().at(*version)? } else { None };
        let (mark, mut dead) = match known {
            Some(known) => known,
            None if file.info.tombstones == 0 => (Version(0), Bitmap::default()),
            None => (Version(0), file.layout()?.tombstones.clone()),
        };
        let range = KeyRange::spanning(&file.info.first_key, &file.info.last_key);
        let shadow = |newer: usize, since: Version, dead: &mut Bitmap| {
            self.visit_keys(newer, since, &range, &mut |keys| mark_shadowed(file, keys, dead))
        };
        if layer < *committed {
            for newer in
                (layer + 1..*committed).filter(|&newer| layers[newer].last_version() > mark)
            {
                shadow(newer, mark, &mut dead)?;
            }
            let latest = &mut file.dead.lock().latest;
            if latest.as_ref().is_none_or(|(mark, _)| mark < version) {
                *latest = Some((*version, dead.clone()));
            }
        }
        // A transaction's own writes go into a copy.
        for newer in (layer + 1).max(*committed)..layers.len() {
            shadow(newer, Version(0), &mut dead)?;
        }
        Ok(dead)
    }

    /// Visits, in sorted batches, at least those keys of a layer that are in `range` and were
    /// written after `since`.
    fn visit_keys(
        &self,
        layer: usize,
        since: Version,
        range: &KeyRange,
        visit: &mut dyn FnMut(&Keys) -> Result<()>,
    ) -> Result<()> {
        match &self.stack.layers[layer] {
            Layer::Run(run) => run.files_in(range).iter().try_for_each(|file| {
                file.blocks_in(range)?.try_for_each(|block| visit(file.keys(block)?.as_binary()))
            }),
            Layer::Memtable(prefix) => {
                let from = if since == Version(0) {
                    0
                } else {
                    prefix.memtable.len_at(since).min(prefix.len)
                };
                if let Some((_, keys)) =
                    self.sorted[layer].get().filter(|(start, _)| *start <= from)
                {
                    return visit(keys);
                }
                let mut keys: Vec<Key> = prefix.keys(from..prefix.len)?;
                keys.sort_unstable_by(|a, b| compare(a, b));
                let keys = Arc::new(Keys::from_iter_values(keys));
                self.sorted[layer].get_or_init(|| (from, keys.clone()));
                visit(&keys)
            }
        }
    }
}

/// Adds to `dead` the positions in `file` whose keys are among `newer`, which are sorted.
fn mark_shadowed(file: &DataFile, newer: &Keys, dead: &mut Bitmap) -> Result<()> {
    let mut next = lower_bound(newer, 0..newer.len(), &file.info.first_key);
    let in_file = |i: usize| i < newer.len() && newer.value(i) <= &file.info.last_key[..];
    while in_file(next) {
        let layout = file.layout()?;
        let block = layout.block_for(newer.value(next));
        let keys = file.keys(block)?;
        let keys: &Keys = keys.as_binary();
        let end = match block + 1 < layout.block_count() {
            true => {
                lower_bound(newer, next..newer.len(), layout.first_key(block + 1)).max(next + 1)
            }
            false => newer.len(),
        };
        // The stride guesses the distance between hits, so dense keys cost no full search each.
        let stride = 2 * keys.len() / (end - next) + 1;
        let mut row = 0;
        for key in (next..end).take_while(|&i| in_file(i)).map(|i| newer.value(i)) {
            let near = row + stride < keys.len() && compare(key, keys.value(row + stride)).is_le();
            row = lower_bound(keys, row..if near { row + stride } else { keys.len() }, key);
            if row < keys.len() && keys.value(row) == key {
                Arc::make_mut(dead).insert(layout.block_rows(block).start + row as u32);
            }
        }
        next = end;
    }
    Ok(())
}

/// Whether the generations that stored bitmaps do not cover would cost a new process real work.
pub(crate) fn are_bitmaps_worth_storing(stack: &LayerStack) -> bool {
    let runs = || {
        stack
            .layers
            .iter()
            .filter_map(|layer| if let Layer::Run(run) = layer { Some(run) } else { None })
    };
    let settled = |file: &Arc<DataFile>| file.dead.lock().settled;
    let Some(oldest) = runs().find(|run| !run.files.is_empty()) else { return false };
    let covered = oldest.files.iter().map(settled).min().unwrap_or_default().max(oldest.last);
    runs().filter(|run| run.last > covered).map(|run| run.rows()).sum::<u64>()
        >= WORTH_STORING.min(oldest.rows() / 8).max(1)
}

/// Stores the bitmaps of all files of `stack` in one file, for the next manifest to name.
/// Says whether there were any.
pub(crate) fn store_bitmaps(
    files: &Arc<Files>,
    stack: LayerStack,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<bool> {
    let finder = DeadRowFinder::new(stack);
    let (mut bytes, mut placed) = (Vec::new(), Vec::new());
    for (layer, rows) in finder.stack.layers.iter().enumerate() {
        let Layer::Run(run) = rows else { continue };
        for file in &run.files {
            interrupt()?;
            let dead = finder.in_file(layer, file)?;
            file.dead.lock().settled = finder.stack.version;
            if dead.len() > file.info.tombstones.into() {
                let start = bytes.len();
                dead.serialize_into(&mut bytes).map_err(Error::internal)?;
                placed.push((file, extent(&bytes, start..bytes.len())));
            }
        }
    }
    if placed.is_empty() {
        return Ok(false);
    }
    let hold = files.reserve()?;
    files.write(hold.id, FileKind::DeadRows, bytes.into())?;
    for (file, extent) in placed {
        let dead = proto::DeadRows {
            mark: finder.stack.version.0,
            file: Some(hold.id),
            extent: Some(extent),
        };
        file.dead.lock().stored = Some(Arc::new((dead, hold.clone())));
    }
    Ok(true)
}
