//! `append` and `delete`, which write Arrow batches as a statement would.

use arrow::array::RecordBatch;

use super::{Session, Write};
use crate::error::Result;
use crate::interrupt::Interrupter;
use crate::statements::context::Call;
use crate::statements::write::{QUICK_ROWS, arrow_input};

impl Session {
    /// Inserts the rows of `batch`, and gives their number.
    pub fn append(
        &mut self,
        table: &str,
        batch: &RecordBatch,
        interrupter: &Interrupter,
    ) -> Result<u64> {
        self.write_batch(table, batch, interrupter, &|cx, txn| {
            arrow_input::append(cx, txn, table, batch)
        })
    }

    /// Deletes the rows whose keys `batch` holds, and gives their number.
    pub fn delete(
        &mut self,
        table: &str,
        batch: &RecordBatch,
        interrupter: &Interrupter,
    ) -> Result<u64> {
        self.write_batch(table, batch, interrupter, &|cx, txn| {
            arrow_input::delete(cx, txn, table, batch)
        })
    }

    fn write_batch(
        &mut self,
        table: &str,
        batch: &RecordBatch,
        interrupter: &Interrupter,
        work: Write<'_>,
    ) -> Result<u64> {
        let quick = batch.num_rows() <= QUICK_ROWS;
        let output = self.guarded(interrupter, |session, interrupter| {
            session.write_rows(table, Call { params: &[], interrupter }, quick, work)
        })?;
        Ok(output.changed.unwrap_or(0))
    }
}
