//! The blocks of a table that a scan has to read, and the rows in them that an index chose.

use std::fmt;
use std::ops::Range;

use crate::table::read::PlacedPiece;

#[derive(Default)]
pub(super) struct SelectedBlocks {
    pub pieces: Vec<PlacedPiece>,
    /// The rows of those pieces that a search index chose, if one was used.
    pub searched: Option<IndexMatches>,
    pub blocks: Vec<Block>,
    pub files_pruned: usize,
    pub blocks_pruned: usize,
}

pub(super) struct Block {
    /// The position of its piece in [`SelectedBlocks::pieces`].
    pub piece: usize,
    pub number: usize,
    pub rows: Range<u32>,
}

pub(super) struct IndexMatches {
    pub index: String,
    /// For each piece, the live rows to read, in order, or `None` if it is scanned.
    pub chosen: Vec<Option<Vec<u32>>>,
    /// The filter that the chosen rows are known to pass.
    pub answered: Option<usize>,
}

impl SelectedBlocks {
    /// The rows that an index chose in `block`, and the filter that they are known to pass.
    pub fn chosen(&self, block: &Block) -> Option<(&[u32], Option<usize>)> {
        let searched = self.searched.as_ref()?;
        let all = searched.chosen[block.piece].as_deref()?;
        let bound = |position: u32| all.partition_point(|&row| row < position);
        Some((&all[bound(block.rows.start)..bound(block.rows.end)], searched.answered))
    }

    /// How many rows of `block` are read.
    pub fn rows_in(&self, block: &Block) -> usize {
        self.chosen(block).map_or(block.rows.len(), |(rows, _)| rows.len())
    }
}

impl IndexMatches {
    pub fn describe(&self, pieces: &[PlacedPiece], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layers = |indexed: bool| {
            let pieces =
                pieces.iter().zip(&self.chosen).filter(|(_, rows)| rows.is_some() == indexed);
            let name = |(piece, _): (&PlacedPiece, _)| match piece
                .generation()
                .filter(|_| !piece.is_base())
            {
                Some(number) => format!("generation {}", number.0),
                None => piece.kind().into(),
            };
            let mut names: Vec<_> = pieces.map(name).collect();
            names.dedup();
            names.join(", ")
        };
        write!(
            f,
            ", search=index {}, indexed=[{}], scanned=[{}]",
            self.index,
            layers(true),
            layers(false)
        )
    }
}
