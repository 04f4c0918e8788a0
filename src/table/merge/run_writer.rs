//! Writing sorted rows as a run: data files that do not overlap, each with its index parts.

use std::sync::Arc;

use crate::catalog::{Schema, Table};
use crate::error::Result;
use crate::progress::Stage;
use crate::table::file::blob;
use crate::table::file::{Batch, DataFile, FileWriter, Files, Role};
use crate::table::index::PartBuilder;
use crate::table::{BLOCK_BYTES, BLOCK_ROWS};
use crate::value::Field;

const FILE_ROWS: u32 = 1 << 20;

/// What becomes of the rows that are left over after the last full block.
#[derive(Clone, Copy, PartialEq)]
enum Remainder {
    /// They wait for more rows.
    Keep,
    Write,
}

/// Writes rows, which must arrive in key order, as files that do not overlap.
pub(crate) struct RunWriter {
    files: Arc<Files>,
    schema: Arc<Schema>,
    indexes: Vec<Vec<Field>>,
    /// A file is built in memory, and ends at about this size.
    file_bytes: usize,
    /// Rows that do not fill a block yet, and their size.
    waiting: (Vec<Batch>, usize),
    open: Option<(FileWriter, Vec<PartBuilder>)>,
    finished: Vec<Arc<DataFile>>,
    stage: Stage,
}

impl RunWriter {
    pub fn new(files: &Arc<Files>, table: &Table, file_bytes: usize) -> Result<Self> {
        Ok(Self {
            files: files.clone(),
            schema: table.schema.clone(),
            indexes: table.indexed_fields()?,
            file_bytes,
            waiting: (Vec::new(), 0),
            open: None,
            finished: Vec::new(),
            stage: Stage::default(),
        })
    }

    /// Makes each row that is written advance `stage`.
    pub fn metered(self, stage: &Stage) -> Self {
        Self { stage: stage.clone(), ..self }
    }

    pub fn write(&mut self, batch: Batch) -> Result<()> {
        self.waiting.1 += batch.sizes()?.1;
        self.waiting.0.push(batch);
        let rows: usize = self.waiting.0.iter().map(Batch::len).sum();
        if rows >= BLOCK_ROWS || self.waiting.1 >= BLOCK_BYTES {
            self.write_waiting(Remainder::Keep)
        } else {
            Ok(())
        }
    }

    fn write_waiting(&mut self, remainder: Remainder) -> Result<()> {
        let (batches, _) = std::mem::take(&mut self.waiting);
        let rows = batches
            .iter()
            .enumerate()
            .flat_map(|(i, batch)| (0..batch.len()).map(move |row| (i, row)));
        let picks: Vec<_> = rows.collect();
        for (i, picks) in picks.chunks(BLOCK_ROWS).enumerate() {
            let batch = Batch::gather(&batches, picks)?;
            if i > 0 && picks.len() < BLOCK_ROWS && remainder == Remainder::Keep {
                return self.write(batch);
            }
            let mut blocks = Vec::new();
            batch.into_blocks(&mut blocks)?;
            blocks.iter().try_for_each(|block| self.write_block(block))?;
        }
        Ok(())
    }

    fn write_block(&mut self, block: &Batch) -> Result<()> {
        self.stage.advance(block.len() as u64, block.len() as u64);
        if self.open.as_ref().is_some_and(|(file, _)| block.has_extras() && !file.has_extras()) {
            self.finish_file()?;
        }
        let (file, parts) = match &mut self.open {
            Some(open) => open,
            none => {
                let parts = self.indexes.iter().cloned().map(PartBuilder::new).collect();
                none.insert((FileWriter::new(&self.files, &self.schema, block)?, parts))
            }
        };
        file.write(block)?;
        for part in parts.iter_mut() {
            let column = |field: &Field| {
                let column = block.columns[self.schema.position(field.id)?].clone();
                Some(match &block.blobs {
                    Some(references) => blob::fill(&self.files, references, field, column),
                    None => Ok(column),
                })
            };
            part.add(&part.fields.iter().filter_map(column).collect::<Result<Vec<_>>>()?)?;
        }
        let held = file.held_bytes() + parts.iter().map(PartBuilder::bytes).sum::<usize>();
        if file.rows() >= FILE_ROWS || held >= self.file_bytes {
            self.finish_file()
        } else {
            Ok(())
        }
    }

    fn finish_file(&mut self) -> Result<()> {
        let Some((file, parts)) = self.open.take() else { return Ok(()) };
        let file = file.finish(self.files.reserve()?, Role::Table)?;
        for part in parts {
            let part = part.store(&self.files)?;
            file.parts.lock().push(part);
        }
        self.finished.push(file);
        Ok(())
    }

    /// Makes the next row start a new file.
    pub fn cut(&mut self) -> Result<()> {
        self.write_waiting(Remainder::Write)?;
        self.finish_file()
    }

    pub fn finish(mut self) -> Result<Vec<Arc<DataFile>>> {
        self.cut().map(|()| self.finished)
    }
}
