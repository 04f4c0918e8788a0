//! Taking a [`Sample`] of a column: two blocks that lie far apart.

use std::collections::HashSet;

use super::piece::Piece;
use super::stack::Layer;
use crate::catalog::key::KeyKind;
use crate::error::Result;
use crate::table::file::Sample;
use crate::value::Field;

impl Sample {
    /// `None` if `layer` has no rows, or `field` is not of a type that keys can have.
    pub fn of(layer: &Layer, field: &Field) -> Result<Option<Self>> {
        let pieces = layer.pieces();
        if layer.rows() == 0 || !field.ty.is_scalar() || field.ty.is_json() {
            return Ok(None);
        }
        // Files never change, so the layer's first one can remember the sample.
        let kept = if let Piece::File(file) = &pieces[0] { Some(&file.samples) } else { None };
        if let Some(sample) = kept.and_then(|kept| kept.lock().get(&field.id).copied()) {
            return Ok(Some(sample));
        }
        let mut places = Vec::new();
        for quarter in [1, 3] {
            let (piece, part) = (quarter * pieces.len() / 4, quarter * pieces.len() % 4);
            let blocks = pieces[piece].blocks()?;
            let block = part * blocks.len() / 4;
            places.push((piece, block, blocks[block].len()));
        }
        places.dedup();
        let mut keys = Vec::new();
        for &(piece, block, rows) in &places {
            let values = pieces[piece].read(block, rows, &[field])?;
            keys.push(KeyKind::Entry.encode_columns(&[(&values[0], &field.ty)])?);
        }
        let sets: Vec<HashSet<_, ahash::RandomState>> = keys
            .iter()
            .map(|keys| {
                let mut set = HashSet::with_hasher(ahash::RandomState::with_seeds(1, 2, 3, 4));
                set.extend(keys.iter().flatten());
                set
            })
            .collect();
        let (first, second) = (&sets[0], &sets[sets.len() - 1]);
        let sample = Self {
            rows: places.iter().map(|place| place.2).sum::<usize>() / places.len(),
            distinct: [first.len(), second.len()],
            in_both: first.intersection(second).count(),
        };
        if let Some(kept) = kept {
            kept.lock().insert(field.id, sample);
        }
        Ok(Some(sample))
    }
}
