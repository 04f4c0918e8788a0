//! `RETURNING`: computing the result from the rows that a statement writes.
//!
//! A large result is computed in pieces, which go to a [`SpooledResult`].

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat_batches, sort_to_indices, take_record_batch};

use crate::catalog::row::size_of_value;
use crate::error::Result;
use crate::plan::source::trim::trimmed;
use crate::plan::statement::Returning;
use crate::statements::output::Output;
use crate::statements::run::Queries;
use crate::statements::spooled::{SMALL_BYTES, SpooledResult};
use crate::value::array::batch_of;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value};

pub(super) struct ReturnedRows<'a> {
    queries: &'a Queries<'a>,
    clause: &'a Returning,
    /// What was written since the last piece, as rows or else as columns, and its size.
    written: Vec<Vec<Value>>,
    written_columns: Vec<RecordBatch>,
    bytes: usize,
    spooled: Option<SpooledResult>,
}

impl<'a> ReturnedRows<'a> {
    pub fn new(queries: &'a Queries<'a>, clause: &'a Returning) -> Self {
        let (written, written_columns) = Default::default();
        Self { queries, clause, written, written_columns, bytes: 0, spooled: None }
    }

    pub fn push(&mut self, row: Vec<Value>) -> Result<()> {
        self.spool_columns()?;
        self.bytes += size_of_val(&row[..]) + row.iter().map(size_of_value).sum::<usize>();
        self.written.push(row);
        if self.bytes >= SMALL_BYTES { self.spool_rows() } else { Ok(()) }
    }

    pub fn push_columns(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        self.spool_rows()?;
        let columns = columns.into_iter().map(|column| ("written", column, true));
        let batch = trimmed(&RecordBatch::try_from_iter_with_nullable(columns)?)?;
        self.bytes += batch.get_array_memory_size();
        self.written_columns.push(batch);
        if self.bytes >= SMALL_BYTES { self.spool_columns() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Output> {
        self.spool_columns()?;
        if self.spooled.is_some() {
            self.spool_rows()?;
        }
        match self.spooled.take() {
            Some(spooled) => spooled.finish(self.queries.cx),
            None => Ok(Output::rows(self.clause.columns.clone(), self.piece()?)),
        }
    }

    /// The result for the rows that were written since the last piece.
    fn piece(&mut self) -> Result<Vec<Vec<Value>>> {
        self.bytes = 0;
        let rows = self.queries.evaluate(self.clause.query, &std::mem::take(&mut self.written))?;
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    fn spool_columns(&mut self) -> Result<()> {
        let Some(written) = whole(std::mem::take(&mut self.written_columns))? else {
            return Ok(());
        };
        self.bytes = 0;
        let batches = self.queries.start_on_columns(self.clause.query, written.columns())?;
        let Some(mut result) = whole(batches.collect::<Result<_>>()?)? else { return Ok(()) };
        let positions = result.remove_column(result.num_columns() - 1);
        let result = take_record_batch(&result, &sort_to_indices(&positions, None, None)?)?;
        self.spool(result.columns())
    }

    fn spool_rows(&mut self) -> Result<()> {
        if self.written.is_empty() {
            return Ok(());
        }
        let columns = &self.clause.columns;
        let batch = batch_of(columns, &padded(self.piece()?, columns)?)?;
        self.spool(batch.columns())
    }

    fn spool(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let spooled = match &mut self.spooled {
            Some(spooled) => spooled,
            none => none.insert(SpooledResult::new(self.queries.cx, self.clause.columns.clone())?),
        };
        spooled.push(arrays)
    }
}

/// `batches` as one, if there are any.
fn whole(batches: Vec<RecordBatch>) -> Result<Option<RecordBatch>> {
    Ok(batches.first().map(|first| concat_batches(&first.schema(), &batches)).transpose()?)
}

/// `rows` with the padding zeros that a column of `NUMERIC` needs.
pub(super) fn padded(mut rows: Vec<Vec<Value>>, columns: &[Field]) -> Result<Vec<Vec<Value>>> {
    for row in &mut rows {
        for (value, column) in row
            .iter_mut()
            .zip(columns)
            .filter(|(_, column)| column.ty == Type::Numeric || !column.ty.is_scalar())
        {
            *value = cast_value(std::mem::take(value), &column.ty, Cast::Explicit)?;
        }
    }
    Ok(rows)
}
