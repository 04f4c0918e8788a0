//! Leaving out the blocks that cannot hold a wanted row.
//!
//! Pruning decides only what is read. A pruned file still shadows the layers below it, because
//! dead rows are worked out from all of its keys.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::blocks::{Block, SelectedBlocks};
use super::read::Conjunct;
use crate::catalog::key::KeyRange;
use crate::error::Result;
use crate::plan::source::TableSource;
use crate::table::{Bounds, DataFile, Piece};

/// The blocks that may have rows that pass `conjuncts`, with keys in `ranges` if those are given.
pub(super) fn blocks(
    source: &TableSource,
    ranges: Option<&[KeyRange]>,
    conjuncts: &[Conjunct],
) -> Result<SelectedBlocks> {
    let pieces = source.pieces();
    let has_files = pieces.iter().any(|placed| matches!(placed.piece, Piece::File(_)));
    let pruners: Vec<_> = conjuncts.iter().filter(|_| has_files).filter_map(Pruner::new).collect();
    let mut selection = SelectedBlocks::default();
    for placed in pieces {
        let piece = &placed.piece;
        if let (Piece::File(file), Some(ranges)) = (piece, ranges)
            && !ranges.iter().any(|range| file.overlaps(range))
        {
            selection.files_pruned += 1;
            continue;
        }
        let blocks = piece.blocks()?;
        let mut keep = vec![true; blocks.len()];
        if let Piece::File(file) = piece {
            if let Some(ranges) = ranges {
                keep.fill(false);
                for range in ranges {
                    file.blocks_in(range)?.for_each(|block| keep[block] = true);
                }
            }
            pruners
                .iter()
                .try_for_each(|pruner| pruner.narrow(source, file, &blocks, &mut keep))?;
            selection.files_pruned += usize::from(!keep.contains(&true));
        }
        selection.blocks_pruned += keep.iter().filter(|keep| !**keep).count();
        let kept = blocks.into_iter().enumerate().filter(|(block, _)| keep[*block]);
        let place = selection.pieces.len();
        selection.blocks.extend(kept.map(|(number, rows)| Block { piece: place, number, rows }));
        selection.pieces.push(placed);
    }
    Ok(selection)
}

/// A filter, turned into a test of each block's bounds.
pub(super) struct Pruner {
    predicate: Arc<PruningPredicate>,
}

impl Pruner {
    /// `None` if bounds can say nothing about the filter. A dynamic one is taken as it is now.
    pub fn new(conjunct: &Conjunct) -> Option<Self> {
        let builder = PruningPredicateBuilder::new().with_file_schema(conjunct.schema.clone());
        builder.build(conjunct.expr.clone()).map(|predicate| Self { predicate })
    }

    /// Clears `keep` for the `blocks` of `file` in which no row can pass.
    pub fn narrow(
        &self,
        source: &TableSource,
        file: &DataFile,
        blocks: &[Range<u32>],
        keep: &mut [bool],
    ) -> Result<()> {
        let mut statistics = FileStatistics { blocks, bounds: Vec::new() };
        for column in datafusion::physical_expr::utils::collect_columns(self.predicate.orig_expr())
        {
            if let Some(field) = source.fields.iter().find(|field| field.name == column.name()) {
                statistics
                    .bounds
                    .extend(file.bounds(field)?.map(|bounds| (field.name.as_str(), bounds)));
            }
        }
        // Bounds come from dead rows too, so a cast may fail on them. Then nothing is pruned.
        if let Ok(possible) = self.predicate.prune(&statistics) {
            keep.iter_mut().zip(possible).for_each(|(keep, possible)| *keep &= possible);
        }
        Ok(())
    }
}

struct FileStatistics<'a> {
    blocks: &'a [Range<u32>],
    bounds: Vec<(&'a str, Bounds)>,
}

impl FileStatistics<'_> {
    fn of(&self, column: &Column) -> Option<&Bounds> {
        self.bounds.iter().find(|(name, _)| *name == column.name).map(|(_, bounds)| bounds)
    }
}

impl PruningStatistics for FileStatistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.min.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.max.clone())
    }

    fn num_containers(&self) -> usize {
        self.blocks.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.of(column)?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(
            self.blocks.iter().map(|rows| rows.len() as u64),
        )))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
