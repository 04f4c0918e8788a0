//! A cursor's way through data files, past the stretches that are known to be dead.
//!
//! A row's *rank* is its place in the cursor's order: its position in the file, or that of its entry
//! in the file's part of the index.

use std::ops::Range;
use std::sync::Arc;

use super::{Death, Walk};
use crate::catalog::Version;
use crate::catalog::key::Direction;
use crate::error::Result;
use crate::table::file::{ColumnSlice, DataFile, DeadStretches, KeyReader, PartReader};
use crate::table::index::OrderedIndex;
use crate::table::layer::OrderedRow;
use crate::value::{Field, Value};

/// A stretch is worth remembering once so many of its rows had to be stepped over.
pub(super) const LONG_STRETCH: u32 = 16;

pub(super) struct FileSource<'a> {
    pub file: &'a Arc<DataFile>,
    /// The files of the run that are still to come.
    rest: &'a [Arc<DataFile>],
    /// `None` for key order.
    part: Option<PartReader>,
    /// The ranks that are still to come. The range of keys may end before they do.
    ranks: Range<u32>,
    /// The rank of the row on offer.
    rank: u32,
    /// Whether a stretch that is known to be dead may come next: at the start, or after a dead row.
    may_jump: bool,
    /// Whether it has jumped over such a stretch since the last live row.
    has_jumped: bool,
    stretch: Option<Stretch>,
    keys: KeyReader,
    /// For each wanted field, the values around the row that was read last.
    columns: Vec<Option<ColumnSlice>>,
}

/// The dead rows since the last live one.
struct Stretch {
    ranks: Range<u32>,
    /// All of them are dead from this version on.
    since: Version,
    stepped: u32,
}

impl<'a> FileSource<'a> {
    /// `files` follow each other in the order of `walk`. `None` if they plainly have no row for it.
    pub fn open(
        mut files: &'a [Arc<DataFile>],
        index: Option<&OrderedIndex<'_>>,
        walk: &Walk<'_>,
    ) -> Result<Option<Self>> {
        let Some(file) = next_file(&mut files, walk.direction) else { return Ok(None) };
        let mut keys = KeyReader::default();
        let (part, ranks) = match index {
            None => (None, keys.ranks_from(file, &walk.range, walk.direction)?),
            Some(index) => {
                let mut part = PartReader::new(index.part_of(file)?);
                let ranks = part.ranks_from(&walk.range, walk.direction)?;
                (Some(part), ranks)
            }
        };
        Ok((!ranks.is_empty() || !files.is_empty()).then(|| Self {
            file,
            rest: files,
            part,
            ranks,
            rank: 0,
            may_jump: true,
            has_jumped: false,
            stretch: None,
            keys,
            columns: Vec::new(),
        }))
    }

    /// Puts the next row in `offered`, or says that there is none.
    pub fn step(&mut self, walk: &Walk<'_>, offered: &mut OrderedRow) -> Result<bool> {
        let Some(rank) = self.next_rank(walk) else { return Ok(false) };
        self.rank = rank;
        offered.sort_key.clear();
        match &mut self.part {
            None => self.keys.push_key(self.file, rank, &mut offered.sort_key)?,
            Some(part) => part.push_entry(rank, &mut offered.sort_key)?,
        }
        if walk.range.is_passed(&offered.sort_key, walk.direction) {
            self.end_last_stretch();
            return Ok(false);
        }
        match &mut self.part {
            None => offered.position = rank,
            Some(part) => {
                offered.position = part.position(rank, self.file)?;
                offered.entry_length = offered.sort_key.len() as u32;
                self.keys.push_key(self.file, offered.position, &mut offered.sort_key)?;
            }
        }
        Ok(true)
    }

    fn next_rank(&mut self, walk: &Walk<'_>) -> Option<u32> {
        loop {
            if self.may_jump {
                let ranks = self.ranks.clone();
                let left = self.dead_stretches().trim(ranks, walk.direction, walk.stack.version);
                self.has_jumped |= left != self.ranks;
                self.ranks = left;
            }
            if let Some(rank) = walk.direction.next(&mut self.ranks) {
                return Some(rank);
            }
            self.end_last_stretch();
            self.file = next_file(&mut self.rest, walk.direction)?;
            (self.ranks, self.may_jump) = (0..self.file.info.rows, true);
            self.keys = KeyReader::default();
            self.columns.clear();
        }
    }

    /// Takes note of whether the row on offer has turned out to be dead.
    pub fn note(&mut self, death: Option<Death>) {
        self.may_jump = death.is_some();
        let Some(Death::Committed(since)) = death else { return self.end_stretch(LONG_STRETCH) };
        let rank = self.rank;
        let stretch = self.stretch.get_or_insert(Stretch { ranks: rank..rank, since, stepped: 0 });
        stretch.ranks = stretch.ranks.start.min(rank)..stretch.ranks.end.max(rank + 1);
        stretch.since = stretch.since.max(since);
        stretch.stepped += 1;
    }

    /// The rest of a long stretch at the end of a range will not grow, so it is remembered at once.
    fn end_last_stretch(&mut self) {
        self.end_stretch(if self.has_jumped { 1 } else { LONG_STRETCH });
    }

    /// Remembers the stretch if at least `stepped` of its rows had to be stepped over.
    fn end_stretch(&mut self, stepped: u32) {
        self.has_jumped = false;
        if let Some(stretch) = self.stretch.take()
            && stretch.stepped >= stepped
        {
            self.dead_stretches().add(stretch.ranks, stretch.since);
        }
    }

    fn dead_stretches(&self) -> &DeadStretches {
        self.part.as_ref().map_or(&self.file.dead_stretches, PartReader::dead_stretches)
    }

    pub fn read(
        &mut self,
        position: u32,
        wanted: &[Field],
        put: impl FnMut(usize, Value),
    ) -> Result<()> {
        self.columns.resize_with(wanted.len(), || None);
        self.file.read_with(position, wanted, &mut self.columns, put)
    }
}

/// A cursor may be left in the middle of a stretch, because another layer had the rows it needed.
impl Drop for FileSource<'_> {
    fn drop(&mut self) {
        self.end_stretch(LONG_STRETCH);
    }
}

fn next_file<'a>(
    files: &mut &'a [Arc<DataFile>],
    direction: Direction,
) -> Option<&'a Arc<DataFile>> {
    match direction {
        Direction::Forward => files.split_off_first(),
        Direction::Backward => files.split_off_last(),
    }
}
