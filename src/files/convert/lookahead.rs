//! A second reader that looks ahead for the value that settles how a column is written.
//!
//! `04/03/2024` on line 2 may be explained only by `25/03/2024` on line 2,000,000. The lookahead
//! reads just as far as the first such value, which in most files is in the first row. That value
//! binds the whole column, so a later one written the other way is an error.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;
use crate::files::cell_file::CellFile;
use crate::files::columns::Projection;
use crate::files::spelling::dates::{Order, Spelling, has_date};
use crate::files::spelling::numbers::{self, DecimalMark};
use crate::files::text::cells::{CellKind, Chunk, Chunks};
use crate::progress::Stage;

/// What a column's first telling value proves, and that value's line.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    pub mark: Option<(DecimalMark, u64)>,
    pub order: Option<(Order, u64)>,
}

pub(super) struct Lookahead {
    file: Arc<CellFile>,
    wanted: Projection,
    progress: Mutex<Progress>,
}

struct Progress {
    chunks: Option<Box<dyn Chunks>>,
    /// Set at the end of the file, or at the error that keeps the lookahead from reaching it.
    outcome: Option<Result<()>>,
    by_column: Vec<Evidence>,
}

impl Lookahead {
    pub fn new(file: Arc<CellFile>, wanted: Projection) -> Self {
        let by_column = vec![Evidence::default(); file.width()];
        Self {
            file,
            wanted,
            progress: Mutex::new(Progress { chunks: None, outcome: None, by_column }),
        }
    }

    /// The evidence for the column at `place`, which is empty if no value in the file gives one.
    pub fn evidence(&self, place: usize) -> Result<Evidence> {
        let mut progress = self.progress.lock();
        loop {
            let evidence = progress.by_column[place];
            if evidence.mark.is_some() || evidence.order.is_some() {
                return Ok(evidence);
            }
            if let Some(outcome) = progress.outcome.clone() {
                return outcome.map(|()| evidence);
            }
            match self.next_chunk(&mut progress) {
                Ok(Some(chunk)) => self.examine(&chunk, &mut progress.by_column),
                ended => progress.outcome = Some(ended.map(drop)),
            }
        }
    }

    fn next_chunk(&self, progress: &mut Progress) -> Result<Option<Chunk>> {
        match &mut progress.chunks {
            Some(chunks) => chunks.next_chunk(),
            None => progress.chunks.insert(self.file.chunks(&Stage::default())?).next_chunk(),
        }
    }

    fn examine(&self, chunk: &Chunk, by_column: &mut [Evidence]) {
        for (origin, field) in self.wanted.iter() {
            let Some(place) = origin.place() else { continue };
            let evidence = &mut by_column[place];
            let mut cells = (chunk.cells(place).zip(&chunk.lines))
                .filter(|((_, kind), _)| {
                    matches!(kind, CellKind::Free | CellKind::String | CellKind::Text)
                })
                .map(|((cell, _), line)| (cell.trim(), *line));
            if field.ty.is_number() && evidence.mark.is_none() {
                let mark = |cell| numbers::proven_mark(&numbers::without_currency(cell).0);
                evidence.mark = cells.find_map(|(cell, line)| Some((mark(cell)?, line)));
            } else if has_date(&field.ty) && evidence.order.is_none() {
                evidence.order = cells
                    .find_map(|(cell, line)| Some((Spelling::read(cell)?.0.proven_order()?, line)));
            }
        }
    }
}
