//! Narrowing a scan to the rows that a full-text or vector index chooses.
//!
//! The plan above stays as it is: it still computes each score or distance, sorts and limits. So a
//! piece for which the index has no part is simply scanned beside the chosen rows of the others.

use std::ops::Range;

use arrow::array::{BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use datafusion::logical_expr::Expr;

use super::blocks::{IndexMatches, SelectedBlocks};
use super::read::{self, Conjunct};
use crate::catalog::SearchIndex;
use crate::error::Result;
use crate::functions::text_search::TextCall;
use crate::plan::source::{RankOrder, Ranking, TableSource};
use crate::table::live_mask;
use crate::table::read::PlacedPiece;
use crate::table::read::{text_search, vector_search};
use crate::table::search::{Analyzer, TextQuery};

/// For each piece that the index covers, its rows, each with a rank. The least rank comes first.
type Ranked = Vec<Option<Vec<(f64, u32)>>>;

pub(super) fn narrow(
    source: &TableSource,
    filters: &[Expr],
    conjuncts: &[Conjunct],
    selection: &mut SelectedBlocks,
) -> Result<()> {
    let search = Search { source, conjuncts, selection };
    let text =
        filters.iter().enumerate().find_map(|(i, filter)| Some((i, indexed_text(source, filter)?)));
    selection.searched = match (text, &source.ranking) {
        (Some((filter, (index, query))), _) => Some(search.text(filter, index, query)?),
        (None, Some(ranking @ Ranking { order: RankOrder::Nearest(index, target), .. })) => {
            Some(search.nearest(index, target, ranking)?)
        }
        (None, _) => return Ok(()),
    };
    let blocks = std::mem::take(&mut selection.blocks).into_iter();
    selection.blocks = blocks.filter(|block| selection.rows_in(block) > 0).collect();
    Ok(())
}

/// The index that serves `filter`, and the query, if that is `matches(column, 'query')`.
fn indexed_text<'a>(source: &TableSource, filter: &'a Expr) -> Option<(SearchIndex, &'a str)> {
    let (call, column, query) =
        TextCall::with_constant(filter).filter(|(call, ..)| !call.scores)?;
    let field = source.fields.iter().find(|field| field.name == column.name)?;
    let index =
        source.table.text_index(field.id).filter(|index| index.search.stemmer == call.stemmer);
    Some((index?, query))
}

struct Search<'a> {
    source: &'a TableSource,
    conjuncts: &'a [Conjunct],
    selection: &'a SelectedBlocks,
}

impl Search<'_> {
    fn text(&self, filter: usize, index: SearchIndex, text: &str) -> Result<IndexMatches> {
        let query = TextQuery::parse(text, &mut Analyzer::new(&index.search.stemmer)?)?;
        let pieces = &self.selection.pieces;
        let found = pieces
            .iter()
            .map(|piece| text_search::find(piece, &index, &query))
            .collect::<Result<Vec<_>>>()?;
        let chosen = match &self.source.ranking {
            Some(ranking @ Ranking { order: RankOrder::Relevance(corpus, scored), .. })
                if scored == text && corpus.is_of(&self.source.table, &index.field) =>
            {
                let known: Vec<_> = pieces
                    .iter()
                    .zip(&found)
                    .filter_map(|(p, found)| Some((p, &found.as_ref()?.statistics)))
                    .collect();
                let (scorer, mut ranked) = (&corpus.prepare(text, &known)?.1, Ranked::new());
                for (piece, found) in found.iter().enumerate() {
                    let Some(found) = found else {
                        ranked.push(None);
                        continue;
                    };
                    let mut rows: Vec<_> =
                        found.scores(scorer).map(|(score, row)| (-score, row)).collect();
                    if self.conjuncts.len() > 1 {
                        let matching = mask(&found.positions, 0..pieces[piece].piece.rows());
                        let passing = self.passing(piece, matching, Some(filter))?;
                        rows.retain(|(_, row)| passing.value(*row as usize));
                    }
                    ranked.push(Some(rows));
                }
                first_rows(ranked, ranking)
            }
            _ => found.into_iter().map(|found| Some(found?.positions)).collect(),
        };
        Ok(IndexMatches { index: index.name, chosen, answered: Some(filter) })
    }

    fn nearest(
        &self,
        index: &SearchIndex,
        target: &[f32],
        ranking: &Ranking,
    ) -> Result<IndexMatches> {
        let search = |(piece, placed): (usize, &PlacedPiece)| {
            let rows = placed.piece.rows();
            let live = live_mask(&*placed.dead_rows()?, 0..rows);
            let live = live
                .map_or_else(|| BooleanBuffer::new_set(rows as usize), |live| live.into_parts().0);
            let allowed = self.passing(piece, live, None)?;
            vector_search::nearest(
                &placed.piece,
                index,
                (target, ranking.count),
                &allowed,
                self.source.effort,
            )
        };
        let ranked = self.selection.pieces.iter().enumerate().map(search).collect::<Result<_>>()?;
        Ok(IndexMatches {
            index: index.name.clone(),
            chosen: first_rows(ranked, ranking),
            answered: None,
        })
    }

    /// Those of a piece's `rows` that pass the filters, of which one may be `answered` already.
    fn passing(
        &self,
        piece: usize,
        rows: BooleanBuffer,
        answered: Option<usize>,
    ) -> Result<BooleanBuffer> {
        if self.conjuncts.is_empty() {
            return Ok(rows);
        }
        let mut passing = BooleanBufferBuilder::new(rows.len());
        for block in self.selection.blocks.iter().filter(|block| block.piece == piece) {
            let (start, length) = (block.rows.start as usize, block.rows.len());
            let read = |positions: &[usize]| {
                read::columns(self.source, &self.selection.pieces[piece].piece, block, positions)
            };
            let mut selected = BooleanArray::new(rows.slice(start, length), None);
            for (i, conjunct) in self.conjuncts.iter().enumerate() {
                if Some(i) != answered && selected.true_count() > 0 {
                    selected = conjunct.select(&read, length, Some(&selected))?;
                }
            }
            passing.append_n(start - passing.len(), false);
            passing.append_buffer(selected.values());
        }
        passing.append_n(rows.len() - passing.len(), false);
        Ok(passing.finish())
    }
}

/// The positions in each piece of the rows that come first among all.
fn first_rows(ranked: Ranked, ranking: &Ranking) -> Vec<Option<Vec<u32>>> {
    let mut all: Vec<f64> = ranked.iter().flatten().flatten().map(|(rank, _)| *rank).collect();
    let (last, mut ties) = match ranking.count.checked_sub(1).filter(|&last| last < all.len()) {
        Some(last) => {
            let (before, &mut last, _) = all.select_nth_unstable_by(last, f64::total_cmp);
            (last, 1 + before.iter().filter(|&&rank| rank == last).count())
        }
        None => (f64::INFINITY, 0),
    };
    let mut keeps = |rank: f64| {
        let takes_tie = rank == last && (ranking.has_ties || ties > 0);
        ties = ties.saturating_sub(usize::from(takes_tie));
        rank < last || takes_tie
    };
    let mut positions = |rows: Vec<(f64, u32)>| {
        let mut kept: Vec<_> =
            rows.into_iter().filter(|(rank, _)| keeps(*rank)).map(|(_, row)| row).collect();
        kept.sort_unstable();
        kept
    };
    ranked.into_iter().map(|rows| rows.map(&mut positions)).collect()
}

/// For each of `rows`, whether it is among `positions`, which all lie there.
pub(super) fn mask(positions: &[u32], rows: Range<u32>) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(rows.len());
    mask.append_n(rows.len(), false);
    positions.iter().for_each(|position| mask.set_bit((position - rows.start) as usize, true));
    mask.finish()
}
