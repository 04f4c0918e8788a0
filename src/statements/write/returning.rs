//! `RETURNING`: computing the result from the rows that a statement writes.
//!
//! A large result is computed in pieces, which go to a [`SpooledResult`].

use arrow::array::ArrayRef;
use arrow::compute::{concat_batches, sort_to_indices, take_record_batch};

use crate::catalog::row::size_of_value;
use crate::error::Result;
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
    /// The rows that were written since the last piece, and their size.
    written: Vec<Vec<Value>>,
    bytes: usize,
    spooled: Option<SpooledResult>,
}

impl<'a> ReturnedRows<'a> {
    pub fn new(queries: &'a Queries<'a>, clause: &'a Returning) -> Self {
        Self { queries, clause, written: Vec::new(), bytes: 0, spooled: None }
    }

    pub fn push(&mut self, row: Vec<Value>) -> Result<()> {
        self.bytes += size_of_val(&row[..]) + row.iter().map(size_of_value).sum::<usize>();
        self.written.push(row);
        if self.bytes >= SMALL_BYTES { self.spool_piece() } else { Ok(()) }
    }

    /// Adds many rows as columns.
    pub fn push_columns(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        self.spool_piece()?;
        let (_, batches) = self.queries.start_on_columns(self.clause.query, columns)?;
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let Some(first) = batches.first() else { return Ok(()) };
        let mut result = concat_batches(&first.schema(), &batches)?;
        let positions = result.remove_column(result.num_columns() - 1);
        let result = take_record_batch(&result, &sort_to_indices(&positions, None, None)?)?;
        self.spool(result.columns())
    }

    pub fn finish(mut self) -> Result<Output> {
        if self.spooled.is_some() {
            self.spool_piece()?;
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

    fn spool_piece(&mut self) -> Result<()> {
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
