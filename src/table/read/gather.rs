//! Finding the rows of many keys at once, and reading them as columns.
//!
//! The keys are sorted, so those of one block are neighbours. Where a block has many of them it is
//! decoded whole, and where it has few each is looked up by itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;

use crate::catalog::key::{Keys, lower_bound};
use crate::error::Result;
use crate::table::file::{DataFile, unpack};
use crate::table::layer::{Layer, LayerStack, MemtablePrefix, Piece, Run};
use crate::value::Field;

/// With fewer keys than this in a block, lookups are quicker than decoding it.
const DENSE: usize = 64;

/// Live rows that lie together in one piece.
pub(crate) struct Hits {
    piece: Piece,
    /// The block that has them all, if they are in a file.
    block: Option<usize>,
    positions: Vec<u32>,
    /// For each row, the number of its key among those that were looked for.
    pub keys: Vec<u32>,
}

/// What became of the keys that were looked for.
#[derive(Default)]
pub(crate) struct Located {
    pub hits: Vec<Hits>,
    /// The numbers of the keys that have no live row.
    pub missing: Vec<u32>,
}

/// The search of one layer.
struct Probe<'a> {
    keys: &'a Keys,
    located: &'a mut Located,
    /// The numbers of the keys that the layer lacks, which an older one may have.
    absent: Vec<u32>,
}

impl LayerStack {
    /// Finds those of `keys` that have the `wanted` numbers. Both ascend.
    pub fn locate(&self, keys: &Keys, wanted: &[u32]) -> Result<Located> {
        let (mut located, mut wanted) = (Located::default(), wanted.to_vec());
        for layer in self.layers.iter().rev().filter(|layer| layer.rows() > 0) {
            let mut probe = Probe { keys, located: &mut located, absent: Vec::new() };
            match layer {
                Layer::Memtable(prefix) => probe.memtable(prefix, &wanted)?,
                Layer::Run(run) => probe.run(run, &wanted)?,
            }
            wanted = probe.absent;
        }
        located.missing.append(&mut wanted);
        Ok(located)
    }
}

impl Probe<'_> {
    fn memtable(&mut self, prefix: &MemtablePrefix, wanted: &[u32]) -> Result<()> {
        wanted.chunks(DENSE).try_for_each(|few| {
            self.note(Piece::Memtable(prefix.clone()), None, few, |key| Ok(prefix.find(key)))
        })
    }

    fn run(&mut self, run: &Run, mut wanted: &[u32]) -> Result<()> {
        let keys = self.keys;
        let key = |number: &u32| keys.value(*number as usize);
        for file in &run.files {
            let start = wanted.partition_point(|n| key(n) < &file.info.first_key[..]);
            let end = wanted.partition_point(|n| key(n) <= &file.info.last_key[..]);
            self.absent.extend(&wanted[..start]);
            let mut inside = &wanted[start..end];
            while let Some(first) = inside.first() {
                let layout = file.layout()?;
                let block = layout.block_for(key(first));
                let is_last = block + 1 == layout.block_count();
                let count =
                    inside.partition_point(|n| is_last || key(n) < layout.first_key(block + 1));
                let (own, later) = inside.split_at(count.max(1));
                self.block(file, block, own)?;
                inside = later;
            }
            wanted = &wanted[end..];
        }
        self.absent.extend(wanted);
        Ok(())
    }

    fn block(&mut self, file: &Arc<DataFile>, block: usize, wanted: &[u32]) -> Result<()> {
        let piece = Piece::File(file.clone());
        if wanted.len() < DENSE {
            return self.note(piece, Some(block), wanted, |key| file.find(key));
        }
        let (layout, stored, mut row) = (file.layout()?, file.keys(block)?, 0);
        let stored: &Keys = stored.as_binary();
        self.note(piece, Some(block), wanted, |key| {
            row = lower_bound(stored, row..stored.len(), key);
            let position = layout.block_rows(block).start + row as u32;
            let is_there = row < stored.len() && stored.value(row) == key;
            Ok(is_there.then(|| (position, layout.tombstones.contains(position))))
        })
    }

    /// `find` gives a key's position in `piece`, and whether that is a tombstone.
    fn note(
        &mut self,
        piece: Piece,
        block: Option<usize>,
        wanted: &[u32],
        mut find: impl FnMut(&[u8]) -> Result<Option<(u32, bool)>>,
    ) -> Result<()> {
        let mut hits = Hits { piece, block, positions: Vec::new(), keys: Vec::new() };
        for &number in wanted {
            match find(self.keys.value(number as usize))? {
                None => self.absent.push(number),
                Some((_, true)) => self.located.missing.push(number),
                Some((position, false)) => {
                    hits.positions.push(position);
                    hits.keys.push(number);
                }
            }
        }
        if !hits.keys.is_empty() {
            self.located.hits.push(hits);
        }
        Ok(())
    }
}

impl Hits {
    /// The `wanted` columns of the rows.
    pub fn read(&self, wanted: &[Field]) -> Result<Vec<ArrayRef>> {
        let (Piece::File(file), Some(block), DENSE..) = (&self.piece, self.block, self.keys.len())
        else {
            return self.piece.take(&self.positions, wanted);
        };
        let rows = file.layout()?.block_rows(block);
        let picks = UInt32Array::from_iter_values(self.positions.iter().map(|at| at - rows.start));
        let packed = self.piece.read_packed(block, rows.len(), &Vec::from_iter(wanted))?;
        let column = |(column, field): (&ArrayRef, &Field)| {
            unpack(&take(column, &picks, None)?, &field.ty.to_arrow())
        };
        packed.iter().zip(wanted).map(column).collect()
    }
}
