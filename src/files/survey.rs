//! A second reader that looks ahead for the value that settles how a column is written.
//!
//! `04/03/2024` on line 2 may be explained only by `25/03/2024` on line 2,000,000. The survey
//! reads just as far as the first such value, which in most files is in the first row. That value
//! binds the whole column, so a later one written the other way is an error.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cells::{Chunk, Chunks, Kind};
use super::dates::{Order, Spelling};
use super::numbers::{self, Mark};
use super::sheet::Sheet;
use super::{Wanted, convert};
use crate::error::Result;

/// What a column's first telling value proves, and that value's line.
#[derive(Clone, Copy, Default)]
pub(super) struct Proof {
    pub mark: Option<(Mark, u64)>,
    pub order: Option<(Order, u64)>,
}

pub(super) struct Survey {
    sheet: Arc<Sheet>,
    wanted: Wanted,
    progress: Mutex<Progress>,
}

struct Progress {
    chunks: Option<Box<dyn Chunks>>,
    /// Set at the end of the file, or at the error that keeps the survey from reaching it.
    outcome: Option<Result<()>>,
    proofs: Vec<Proof>,
}

impl Survey {
    pub fn new(sheet: Arc<Sheet>, wanted: Wanted) -> Self {
        let proofs = vec![Proof::default(); sheet.width()];
        Self {
            sheet,
            wanted,
            progress: Mutex::new(Progress { chunks: None, outcome: None, proofs }),
        }
    }

    /// The proof for the column at `place`, which is empty if no value in the file gives one.
    pub fn proof(&self, place: usize) -> Result<Proof> {
        let mut progress = self.progress.lock();
        loop {
            let proof = progress.proofs[place];
            if proof.mark.is_some() || proof.order.is_some() {
                return Ok(proof);
            }
            if let Some(outcome) = progress.outcome.clone() {
                return outcome.map(|()| proof);
            }
            match self.next_chunk(&mut progress) {
                Ok(Some(chunk)) => self.examine(&chunk, &mut progress.proofs),
                ended => progress.outcome = Some(ended.map(drop)),
            }
        }
    }

    fn next_chunk(&self, progress: &mut Progress) -> Result<Option<Chunk>> {
        match &mut progress.chunks {
            Some(chunks) => chunks.next_chunk(),
            None => progress.chunks.insert(self.sheet.chunks()?).next_chunk(),
        }
    }

    fn examine(&self, chunk: &Chunk, proofs: &mut [Proof]) {
        for (place, field) in self.wanted.iter() {
            let Some(place) = *place else { continue };
            let proof = &mut proofs[place];
            let mut cells = (chunk.cells(place).zip(&chunk.lines))
                .filter(|((_, kind), _)| matches!(kind, Kind::Free | Kind::String))
                .map(|((cell, _), line)| (cell.trim(), *line));
            if field.ty.is_number() && proof.mark.is_none() {
                proof.mark =
                    cells.find_map(|(cell, line)| Some((numbers::proven_mark(cell)?, line)));
            } else if convert::has_date(&field.ty) && proof.order.is_none() {
                proof.order = cells
                    .find_map(|(cell, line)| Some((Spelling::read(cell)?.0.proven_order()?, line)));
            }
        }
    }
}
