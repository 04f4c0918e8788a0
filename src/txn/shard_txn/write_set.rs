//! The rows that a transaction has written to one table.
//!
//! They collect in a memtable, which spills to a generation when it is full. Bulk writes add
//! generations directly. At the commit, a lone memtable goes to the log as rows; anything more is
//! merged into one generation, which the log only names.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::catalog::{Table, Version};
use crate::error::Result;
use crate::interrupt::begin_stage;
use crate::progress::Activity;
use crate::shard::{Interrupt, Shard, Write};
use crate::table::merge::{side_by_side, write_sorted};
use crate::table::{Batch, DataFile, Layer, Memtable, MemtablePrefix, Run};

/// How many generations one merge reads. Each holds a block in memory.
const FAN_IN: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct WriteSet {
    /// Oldest first.
    layers: SmallVec<[Layer; 1]>,
}

/// Whether a reader may still need the rows that a rollback undoes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UndoneRows {
    Unread,
    MaybeRead,
}

fn run_of(files: Vec<Arc<DataFile>>) -> Layer {
    Layer::Run(Arc::new(Run { files, ..Run::default() }))
}

impl WriteSet {
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Adds encoded rows.
    pub fn append(&mut self, shard: &Arc<Shard>, table: &Table, rows: &[u8]) -> Result<()> {
        let fits = matches!(self.layers.last(), Some(Layer::Memtable(top)) if Arc::ptr_eq(&top.memtable.schema, &table.schema));
        if !fits {
            self.layers.push(Layer::Memtable(
                Memtable::new(shard.files(), table.schema.clone(), None).whole(),
            ));
        }
        if let Some(Layer::Memtable(top)) = self.layers.last_mut() {
            top.len = top.memtable.append(Version(0), rows)?;
            // Looking at the size costs a lock, and a few small rows cannot fill any memtable.
            if (top.len % 16 == 0 || rows.len() > 256)
                && top.memtable.bytes() >= shard.tuning().flush_bytes()
            {
                self.collapse(shard, table, self.layers.len() - 1, &|| Ok(()))?;
            }
        }
        Ok(())
    }

    /// Adds a generation with the rows of `batches`, whose keys ascend in `order`.
    pub fn add_sorted(
        &mut self,
        shard: &Arc<Shard>,
        table: &Table,
        batches: &[Batch],
        order: &[(u32, u32)],
    ) -> Result<()> {
        shard.claim()?;
        let files = write_sorted(batches, order, shard.tuning().bulk_threads(1), || {
            shard.run_writer(table)
        })?;
        self.layers.push(run_of(files));
        Ok(())
    }

    /// Merges the layers from number `start` on into one generation.
    fn collapse(
        &mut self,
        shard: &Arc<Shard>,
        table: &Table,
        start: usize,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        shard.claim()?;
        let mut layers = self.layers[start..].to_vec();
        loop {
            let stage = begin_stage(Activity::Sorting, layers.iter().map(Layer::rows).sum());
            let merge = |group: &[Layer]| match concatenate(group) {
                Some(files) => Ok(run_of(files)),
                None => {
                    let threads = shard.tuning().bulk_threads(group.len());
                    side_by_side(
                        group,
                        &table.schema,
                        threads,
                        || Ok(shard.run_writer(table)?.metered(&stage)),
                        interrupt,
                    )
                    .map(run_of)
                }
            };
            layers = layers.chunks(FAN_IN).map(merge).collect::<Result<_>>()?;
            if layers.len() <= 1 {
                self.layers.truncate(start);
                self.layers.extend(layers);
                return Ok(());
            }
        }
    }

    /// Makes the layers into what a commit can log, if they are not that already.
    pub fn seal(
        &mut self,
        shard: &Arc<Shard>,
        table: &Table,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        match &self.layers[..] {
            [Layer::Memtable(only)] if only.memtable.schema.version == table.schema.version => {
                Ok(())
            }
            _ => self.collapse(shard, table, 0, interrupt),
        }
    }

    /// What the commit logs for this write set, once it is sealed. `None` if it has no rows.
    pub fn to_write(&self) -> Option<Write> {
        Some(match self.layers.first().filter(|layer| layer.rows() > 0)? {
            Layer::Memtable(prefix) => {
                Write::Rows(prefix.memtable.schema.clone(), prefix.encoded())
            }
            Layer::Run(run) => Write::Generation(run.files.clone()),
        })
    }

    /// The layers that have at least every row that was written since the copy `before` was made,
    /// each with the position from which it has those.
    pub fn layers_since(&self, before: Option<&Self>) -> Vec<(Layer, u32)> {
        let mut before = before.into_iter().flat_map(|own| &own.layers);
        let since = |layer: &Layer| match (layer, before.next()) {
            (Layer::Run(run), Some(Layer::Run(old))) if Arc::ptr_eq(run, old) => None,
            (Layer::Memtable(prefix), Some(Layer::Memtable(old)))
                if Arc::ptr_eq(&prefix.memtable, &old.memtable) =>
            {
                (prefix.len > old.len).then(|| (layer.clone(), old.len))
            }
            _ => Some((layer.clone(), 0)),
        };
        self.layers.iter().filter_map(since).collect()
    }

    /// Whether anything was written since the copy `before` was made.
    pub fn differs_from(&self, before: Option<&Self>) -> bool {
        match (self.layers.last(), before.and_then(|own| own.layers.last())) {
            (Some(Layer::Run(a)), Some(Layer::Run(b))) => !Arc::ptr_eq(a, b),
            (Some(Layer::Memtable(a)), Some(Layer::Memtable(b))) => {
                a.len != b.len || !Arc::ptr_eq(&a.memtable, &b.memtable)
            }
            (now, _) => now.is_some(),
        }
    }

    /// After a rollback to this copy, takes out of its memtable the rows that were added later.
    /// If a reader may still need those, it goes on in a memtable of its own.
    pub fn forget_later_rows(&mut self, shard: &Arc<Shard>, rows: UndoneRows) -> Result<()> {
        let Some(Layer::Memtable(top)) = self.layers.last_mut() else { return Ok(()) };
        if top.len == top.memtable.whole().len {
            return Ok(());
        }
        if rows == UndoneRows::Unread {
            return top.memtable.truncate(top.len);
        }
        let memtable = Memtable::new(shard.files(), top.memtable.schema.clone(), None);
        *top = MemtablePrefix { len: memtable.append(Version(0), &top.encoded())?, memtable };
        Ok(())
    }
}

/// The files of `layers`, if those are generations that do not overlap, as sorted input gives.
fn concatenate(layers: &[Layer]) -> Option<Vec<Arc<DataFile>>> {
    let mut files = Vec::new();
    for layer in layers {
        let Layer::Run(run) = layer else { return None };
        files.extend(run.files.iter().cloned());
    }
    files.sort_by(|a, b| a.info.first_key.cmp(&b.info.first_key));
    files.windows(2).all(|pair| pair[0].info.last_key < pair[1].info.first_key).then_some(files)
}
