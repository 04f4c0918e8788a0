//! `RETURNING`: computing the result from the rows that a statement writes.
//!
//! It is whole before the statement commits. A large one is computed in pieces, and waits in a spool.

use std::sync::Arc;

use datafusion::catalog::streaming::StreamingTable;
use datafusion::logical_expr::LogicalPlan;

use crate::catalog::row::size_of_value;
use crate::error::Result;
use crate::plan::node;
use crate::plan::query::BoundQuery;
use crate::plan::source::spool::{SpoolWriter, query_bytes};
use crate::plan::stack::{DeepTree, Height};
use crate::plan::statement::Returning;
use crate::statements::output::Output;
use crate::statements::run::Queries;
use crate::value::array::{batch_of, schema_of};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value};

const PIECE_BYTES: usize = 4 << 20;

pub(super) struct ReturnedRows<'a> {
    queries: &'a Queries<'a>,
    clause: &'a Returning,
    /// The rows that were written since the last piece, and their size.
    written: Vec<Vec<Value>>,
    bytes: usize,
    spool: Option<SpoolWriter>,
}

impl<'a> ReturnedRows<'a> {
    pub fn new(queries: &'a Queries<'a>, clause: &'a Returning) -> Self {
        Self { queries, clause, written: Vec::new(), bytes: 0, spool: None }
    }

    pub fn push(&mut self, row: Vec<Value>) -> Result<()> {
        self.bytes += size_of_val(&row[..]) + row.iter().map(size_of_value).sum::<usize>();
        self.written.push(row);
        if self.bytes >= PIECE_BYTES { self.spool_piece() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Output> {
        let columns = self.clause.columns.clone();
        if self.spool.is_some() && !self.written.is_empty() {
            self.spool_piece()?;
        }
        let Some(spool) = self.spool.take() else {
            return Ok(Output::rows(columns, self.piece()?));
        };
        let table =
            StreamingTable::try_new(schema_of(&self.numbered()), vec![Arc::new(spool.finish()?)])?;
        let tree: LogicalPlan = node::scan("returned".into(), Arc::new(table))?;
        let logical = DeepTree { tree, height: Height::default() };
        let query =
            BoundQuery { logical, columns: columns.to_vec(), supplied: None, mentions: Vec::new() };
        Ok(Output { columns, batches: Some(self.queries.cx.start(query)?), ..Output::default() })
    }

    /// The result for the rows that were written since the last piece.
    fn piece(&mut self) -> Result<Vec<Vec<Value>>> {
        self.bytes = 0;
        let rows = self.queries.evaluate(self.clause.query, &std::mem::take(&mut self.written))?;
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    fn spool_piece(&mut self) -> Result<()> {
        let (columns, cx) = (self.numbered(), self.queries.cx);
        let batch = batch_of(&columns, &padded(self.piece()?, &columns)?)?;
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => {
                let context = cx.connection.instance.engine(cx.settings())?.serial;
                none.insert(SpoolWriter::new(batch.schema(), &context, query_bytes(&context) / 4))
            }
        };
        Ok(spool.push(&batch)?)
    }

    /// The result's columns under names that differ.
    fn numbered(&self) -> Vec<Field> {
        let columns = self.clause.columns.iter().enumerate();
        columns
            .map(|(position, column)| Field::new(position.to_string(), column.ty.clone()))
            .collect()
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
