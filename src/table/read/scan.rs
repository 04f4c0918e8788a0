//! Reading all live rows of a stack on the calling thread, for checks and rewrites.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use roaring::RoaringBitmap;

use super::dead::{DeadRowFinder, PlacedPiece};
use crate::error::Result;
use crate::table::layer::LayerStack;
use crate::value::array::value_at;
use crate::value::{Field, Value};

type Blocks = std::iter::Enumerate<std::vec::IntoIter<Range<u32>>>;

/// Which of the positions in `rows` are not in `dead`. `None` if all of them.
pub(crate) fn live_mask(dead: &RoaringBitmap, rows: Range<u32>) -> Option<BooleanArray> {
    let mut dead = dead.range(rows.clone()).peekable();
    dead.peek()?;
    let mut mask = BooleanBufferBuilder::new(rows.len());
    mask.append_n(rows.len(), true);
    dead.for_each(|position| mask.set_bit((position - rows.start) as usize, false));
    Some(BooleanArray::new(mask.finish(), None))
}

impl LayerStack {
    /// The `wanted` columns of the live rows, a block at a time. There must be at least one.
    pub fn batches(
        &self,
        wanted: Vec<Field>,
    ) -> impl FnMut() -> Result<Option<Vec<ArrayRef>>> + use<> {
        let mut pieces = Arc::new(DeadRowFinder::new(self.clone())).pieces().into_iter();
        let mut open: Option<(PlacedPiece, Blocks)> = None;
        move || loop {
            if let Some((placed, blocks)) = &mut open
                && let Some((block, rows)) = blocks.next()
            {
                let columns =
                    placed.piece.read(block, rows.len(), &wanted.iter().collect::<Vec<_>>())?;
                let Some(mask) = live_mask(&*placed.dead_rows()?, rows) else {
                    return Ok(Some(columns));
                };
                let live = columns.iter().map(|column| Ok(arrow::compute::filter(column, &mask)?));
                return live.collect::<Result<_>>().map(Some);
            }
            let Some(placed) = pieces.next() else { return Ok(None) };
            let blocks = placed.piece.blocks()?.into_iter().enumerate();
            open = Some((placed, blocks));
        }
    }

    /// Calls `visit` with the `wanted` values of each live row.
    pub fn visit_rows(
        &self,
        wanted: &[Field],
        interrupt: &dyn Fn() -> Result<()>,
        visit: &mut dyn FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        let mut next = self.batches(wanted.to_vec());
        while let Some(columns) = next()? {
            interrupt()?;
            for row in 0..columns.first().map_or(0, |column| column.len()) {
                visit(
                    columns
                        .iter()
                        .zip(wanted)
                        .map(|(column, field)| value_at(column, row, &field.ty))
                        .collect(),
                )?;
            }
        }
        Ok(())
    }
}
