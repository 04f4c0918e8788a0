//! The result of a statement that writes.
//!
//! It is computed to its end before the statement commits, so that an error in it undoes the
//! writes. A large one then waits in a spool for its reader.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;

use super::context::Context;
use super::output::Output;
use crate::error::Result;
use crate::plan::node;
use crate::plan::query::BoundQuery;
use crate::plan::source::spool::{SpoolWriter, query_bytes};
use crate::plan::source::supplied::conform;
use crate::plan::stack::{DeepTree, Height};
use crate::value::array::{row_of, schema_of};
use crate::value::{Field, Value};

/// A result up to this size is kept as rows of values.
pub(super) const SMALL_BYTES: usize = 4 << 20;

pub(super) struct SpooledResult {
    columns: Arc<[Field]>,
    /// The columns under names that differ.
    schema: SchemaRef,
    spool: SpoolWriter,
}

impl SpooledResult {
    pub fn new(cx: &Context<'_>, columns: Arc<[Field]>) -> Result<Self> {
        let numbered =
            |(at, column): (usize, &Field)| Field::new(at.to_string(), column.ty.clone());
        let schema = schema_of(&Vec::from_iter(columns.iter().enumerate().map(numbered)));
        let context = cx.connection.instance.engine(cx.settings())?.serial;
        let spool = SpoolWriter::new(schema.clone(), &context, query_bytes(&context) / 4);
        Ok(Self { columns, schema, spool })
    }

    pub fn push(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let conform = |(array, column): (&ArrayRef, &Field)| conform(array, &column.ty);
        let arrays = arrays.iter().zip(&*self.columns).map(conform).collect::<Result<_>>()?;
        Ok(self.spool.push(&RecordBatch::try_new(self.schema.clone(), arrays)?)?)
    }

    pub fn finish(self, cx: &Context<'_>) -> Result<Output> {
        let table = StreamingTable::try_new(self.schema, vec![Arc::new(self.spool.finish()?)])?;
        let tree = node::scan("result".into(), Arc::new(table))?;
        let query = BoundQuery {
            logical: DeepTree { tree, height: Height::default() },
            columns: self.columns.to_vec(),
            supplied: None,
            mentions: Vec::new(),
        };
        let batches = Some(Box::new(cx.start_beyond_statement(query)?));
        Ok(Output { columns: self.columns, batches, is_spooled: true, ..Output::default() })
    }
}

/// Runs the query of `output`, if it has one, to its end.
pub(crate) fn run_to_end(cx: &Context<'_>, mut output: Output) -> Result<Output> {
    let Some(mut batches) = output.batches.take_if(|_| !output.is_spooled) else {
        return Ok(output);
    };
    let (mut first, mut bytes) = (Vec::new(), 0);
    while bytes <= SMALL_BYTES {
        let Some(batch) = batches.next().transpose()? else {
            for batch in &first {
                let rows = 0..RecordBatch::num_rows(batch);
                output.rows.extend(rows.map(|row| row_of(batch, row, &output.columns)));
            }
            return Ok(output);
        };
        let cells = batch.num_rows() * batch.num_columns();
        bytes += batch.get_array_memory_size() + cells * size_of::<Value>();
        first.push(batch);
    }
    let mut result = SpooledResult::new(cx, output.columns.clone())?;
    first.into_iter().map(Ok).chain(batches).try_for_each(|batch| result.push(batch?.columns()))?;
    Ok(Output { batches: result.finish(cx)?.batches, is_spooled: true, ..output })
}
