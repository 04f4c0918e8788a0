//! Reading all live rows of a view on the calling thread, for checks and rewrites.

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use roaring::RoaringBitmap;

use super::dead::Shadows;
use super::{Piece, TableView};
use crate::Result;
use crate::value::array::value_at;
use crate::value::{Field, Value};

/// Which of the positions in `rows` are not in `dead`. `None` if all of them.
pub(crate) fn live_mask(dead: &RoaringBitmap, rows: std::ops::Range<u32>) -> Option<BooleanArray> {
    let mut dead = dead.range(rows.clone()).peekable();
    dead.peek()?;
    let mut mask = BooleanBufferBuilder::new(rows.len());
    mask.append_n(rows.len(), true);
    dead.for_each(|position| mask.set_bit((position - rows.start) as usize, false));
    Some(BooleanArray::new(mask.finish(), None))
}

impl TableView {
    /// The `wanted` columns of the live rows, a block at a time. There must be at least one.
    pub fn batches(
        &self,
        wanted: Vec<Field>,
    ) -> impl FnMut() -> Result<Option<Vec<ArrayRef>>> + use<> {
        let layers = self.layers.iter().enumerate();
        let pieces: Vec<_> = layers
            .flat_map(|(i, layer)| layer.pieces().into_iter().map(move |piece| (i, piece)))
            .collect();
        let (shadows, mut pieces) = (Shadows::new(self.clone()), pieces.into_iter());
        let mut open: Option<(
            Piece,
            _,
            std::iter::Enumerate<std::vec::IntoIter<std::ops::Range<u32>>>,
        )> = None;
        move || loop {
            if let Some((piece, dead, blocks)) = &mut open
                && let Some((block, rows)) = blocks.next()
            {
                let dead: &std::sync::Arc<RoaringBitmap> = dead;
                let columns = piece.read(block, rows.len(), &wanted.iter().collect::<Vec<_>>())?;
                let Some(mask) = live_mask(dead, rows) else { return Ok(Some(columns)) };
                let live = columns.iter().map(|column| Ok(arrow::compute::filter(column, &mask)?));
                return live.collect::<Result<_>>().map(Some);
            }
            let Some((layer, piece)) = pieces.next() else { return Ok(None) };
            open = Some((
                piece.clone(),
                shadows.dead_rows(layer, &piece)?,
                piece.blocks()?.into_iter().enumerate(),
            ));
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
