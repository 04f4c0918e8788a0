//! `append` and `delete`, which write Arrow batches as a statement would.

use arrow::array::RecordBatch;

use super::{Footprint, Session, Write};
use crate::catalog::QualifiedName;
use crate::error::Result;
use crate::interrupt::Interrupter;
use crate::statements::context::Call;
use crate::statements::run::QUICK_ROWS;
use crate::statements::write::arrow_input;

impl Session {
    /// Inserts the rows of `batch`, and gives their number.
    pub fn append(
        &mut self,
        table: &str,
        batch: &RecordBatch,
        interrupter: &Interrupter,
    ) -> Result<u64> {
        let table = self.spelled(table, interrupter)?;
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
        let table = self.spelled(table, interrupter)?;
        self.write_batch(table, batch, interrupter, &|cx, txn| {
            arrow_input::delete(cx, txn, table, batch)
        })
    }

    fn spelled<'a>(
        &mut self,
        table: &'a str,
        interrupter: &Interrupter,
    ) -> Result<QualifiedName<'a>> {
        if !table.contains('.') {
            return Ok(QualifiedName::unqualified(table));
        }
        self.guarded(interrupter, |session, interrupter| {
            session.read(Call { params: &[], interrupter }, |cx| {
                Ok(cx.reader.catalog().spelled(table))
            })
        })
    }

    fn write_batch(
        &mut self,
        table: QualifiedName<'_>,
        batch: &RecordBatch,
        interrupter: &Interrupter,
        work: Write<'_>,
    ) -> Result<u64> {
        let footprint =
            if batch.num_rows() <= QUICK_ROWS { Footprint::Small } else { Footprint::Large };
        let output = self.guarded(interrupter, |session, interrupter| {
            session.prepare_snapshot()?;
            let route = session.route(table, |_| footprint)?;
            session.write(Call { params: &[], interrupter }, route, work)
        })?;
        Ok(output.changed.unwrap_or(0))
    }
}
