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

use super::file::DataFile;
use super::files::{FileKind, Files, Hold, extent};
use super::layer::{Layer, Piece, TableView};
use super::memtable::MemtableView;
use crate::catalog::Version;
use crate::catalog::key::{Key, KeyRange, Keys, compare, lower_bound};
use crate::error::{Error, Result};
use crate::proto;

/// Bitmaps are stored once this many keys, or an eighth of the table's, are newer than they.
const WORTH_STORING: u64 = 1 << 16;

type Bitmap = Arc<RoaringBitmap>;

/// The bitmaps that a file has: the one in a manifest, and the latest that a scan worked out.
#[derive(Clone)]
pub(super) struct KnownDead {
    stored: Option<Arc<(proto::DeadRows, Hold)>>,
    latest: Option<(Version, Bitmap)>,
    /// The version at which its bitmap was last stored, or found too empty to store.
    settled: Version,
}

impl KnownDead {
    pub fn new(files: &Arc<Files>, stored: Option<proto::DeadRows>) -> Self {
        let settled = Version(stored.map_or(0, |dead| dead.mark));
        let stored = stored.map(|dead| Arc::new((dead, files.hold(dead.file.unwrap_or_default()))));
        Self { stored, latest: None, settled }
    }

    pub fn encode(&self) -> Option<proto::DeadRows> {
        self.stored.as_ref().map(|stored| stored.0)
    }

    /// The most complete bitmap that holds nothing from after `version`, with its mark.
    fn at(&self, version: Version) -> Result<Option<(Version, Bitmap)>> {
        if let Some(latest) = self.latest.clone().filter(|(mark, _)| *mark <= version) {
            return Ok(Some(latest));
        }
        let Some((dead, hold)) = self.stored.as_deref().filter(|s| s.0.mark <= version.0) else {
            return Ok(None);
        };
        let bytes = hold.files.read_one(hold.id, FileKind::DeadRows, dead.extent)?;
        let bitmap = RoaringBitmap::deserialize_from(&bytes[..]);
        let bitmap =
            bitmap.map_err(|error| hold.files.damaged(hold.id, FileKind::DeadRows, error))?;
        Ok(Some((Version(dead.mark), Arc::new(bitmap))))
    }
}

/// Works out dead rows for one view. Files that need the same newer keys share the sorting of them.
pub(crate) struct Shadows {
    view: TableView,
    /// For each memtable, the keys from some position on, sorted.
    sorted: Vec<OnceLock<(u32, Arc<Keys>)>>,
}

/// A piece, with the view that decides which of its rows are dead.
#[derive(Clone)]
pub(crate) struct Placed {
    pub shadows: Arc<Shadows>,
    pub layer: usize,
    pub piece: Piece,
    /// Worked out by whoever asks first.
    dead: Arc<Mutex<Option<Bitmap>>>,
}

impl Placed {
    pub fn dead_rows(&self) -> Result<Bitmap> {
        Ok(match &mut *self.dead.lock() {
            Some(dead) => dead.clone(),
            unknown => unknown.insert(self.shadows.dead_rows(self.layer, &self.piece)?).clone(),
        })
    }

    pub fn is_base(&self) -> bool {
        self.layer == 0 && self.shadows.view.shared > 0
    }

    /// The number of its generation, unless it is a memtable or a transaction's own.
    pub fn generation(&self) -> Option<Version> {
        match &self.shadows.view.layers[self.layer] {
            Layer::Run(run) if self.layer < self.shadows.view.shared => Some(run.last),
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

impl Shadows {
    pub fn new(view: TableView) -> Self {
        Self { sorted: view.layers.iter().map(|_| OnceLock::new()).collect(), view }
    }

    pub fn view(&self) -> &TableView {
        &self.view
    }

    /// All that have rows, oldest first.
    pub fn pieces(self: &Arc<Self>) -> Vec<Placed> {
        let layers = self.view.layers.iter().enumerate().filter(|(_, layer)| layer.rows() > 0);
        let pieces = layers.flat_map(|(i, layer)| layer.pieces().into_iter().map(move |p| (i, p)));
        let place =
            |(layer, piece)| Placed { shadows: self.clone(), layer, piece, dead: Arc::default() };
        pieces.map(place).collect()
    }

    /// The positions that a scan must leave out of `piece`, which is in layer number `layer`.
    fn dead_rows(&self, layer: usize, piece: &Piece) -> Result<Bitmap> {
        match piece {
            Piece::Memtable(view) => self.in_memtable(layer, view).map(Arc::new),
            Piece::File(file) => self.in_file(layer, file),
        }
    }

    fn in_memtable(&self, layer: usize, memtable: &MemtableView) -> Result<RoaringBitmap> {
        let mut dead = memtable.dead();
        for newer in layer + 1..self.view.layers.len() {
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
        let TableView { layers, shared, version } = &self.view;
        let known = if layer < *shared { file.dead.lock().clone().at(*version)? } else { None };
        let (mark, mut dead) = match known {
            Some(known) => known,
            None if file.info.tombstones == 0 => (Version(0), Bitmap::default()),
            None => (Version(0), file.layout()?.tombstones.clone()),
        };
        let range = KeyRange::spanning(&file.info.first_key, &file.info.last_key);
        let shadow = |newer: usize, since: Version, dead: &mut Bitmap| {
            self.visit_keys(newer, since, &range, &mut |keys| mark_shadowed(file, keys, dead))
        };
        if layer < *shared {
            for newer in (layer + 1..*shared).filter(|&newer| layers[newer].last_version() > mark) {
                shadow(newer, mark, &mut dead)?;
            }
            let latest = &mut file.dead.lock().latest;
            if latest.as_ref().is_none_or(|(mark, _)| mark < version) {
                *latest = Some((*version, dead.clone()));
            }
        }
        // A transaction's own writes go into a copy.
        for newer in (layer + 1).max(*shared)..layers.len() {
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
        match &self.view.layers[layer] {
            Layer::Run(run) => run.files_in(range).iter().try_for_each(|file| {
                file.blocks_in(range)?.try_for_each(|block| visit(file.keys(block)?.as_binary()))
            }),
            Layer::Memtable(view) => {
                let from =
                    if since == Version(0) { 0 } else { view.memtable.len_at(since).min(view.len) };
                if let Some((_, keys)) =
                    self.sorted[layer].get().filter(|(start, _)| *start <= from)
                {
                    return visit(keys);
                }
                let mut keys: Vec<Key> = view.keys(from..view.len)?;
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
pub(crate) fn is_worth_storing(view: &TableView) -> bool {
    let runs = || {
        view.layers
            .iter()
            .filter_map(|layer| if let Layer::Run(run) = layer { Some(run) } else { None })
    };
    let settled = |file: &Arc<DataFile>| file.dead.lock().settled;
    let Some(oldest) = runs().find(|run| !run.files.is_empty()) else { return false };
    let covered = oldest.files.iter().map(settled).min().unwrap_or_default().max(oldest.last);
    runs().filter(|run| run.last > covered).map(|run| run.rows()).sum::<u64>()
        >= WORTH_STORING.min(oldest.rows() / 8).max(1)
}

/// Stores the bitmaps of all files of `view` in one file, for the next manifest to name.
/// Says whether there were any.
pub(crate) fn store(
    files: &Arc<Files>,
    view: TableView,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<bool> {
    let shadows = Shadows::new(view);
    let (mut bytes, mut placed) = (Vec::new(), Vec::new());
    for (layer, rows) in shadows.view.layers.iter().enumerate() {
        let Layer::Run(run) = rows else { continue };
        for file in &run.files {
            interrupt()?;
            let dead = shadows.in_file(layer, file)?;
            file.dead.lock().settled = shadows.view.version;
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
            mark: shadows.view.version.0,
            file: Some(hold.id),
            extent: Some(extent),
        };
        file.dead.lock().stored = Some(Arc::new((dead, hold.clone())));
    }
    Ok(true)
}
