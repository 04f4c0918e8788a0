//! Rows that a statement hands to its own queries, such as those that `RETURNING` reads.
//!
//! A last column numbers them, because joins for subqueries do not keep their order.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result as DfResult, Statistics};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;

use super::spool::{Spool, SpoolWriter, query_bytes};
use crate::error::Result;
use crate::value::array::{build, schema_of};
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type, Value};

#[derive(Debug)]
pub(crate) struct Supplied {
    types: Vec<Type>,
    schema: SchemaRef,
    /// The rows for the next run on batches.
    rows: Mutex<RecordBatch>,
}

impl Supplied {
    pub fn new<'a>(columns: impl Iterator<Item = &'a Field>) -> Self {
        let types: Vec<Type> = columns.map(|column| column.ty.clone()).collect();
        let all = types.iter().cloned().chain([Type::BigInt]).enumerate();
        let fields: Vec<_> =
            all.map(|(position, ty)| Field::new(position.to_string(), ty)).collect();
        let schema = schema_of(&fields);
        Self { types, rows: Mutex::new(RecordBatch::new_empty(schema.clone())), schema }
    }

    pub fn supply(&self, rows: &[Vec<Value>]) -> Result<()> {
        let column =
            |(position, ty): (usize, &Type)| build(ty, rows.iter().map(|row| &row[position]));
        let columns = self.types.iter().enumerate().map(column).collect::<Result<_>>()?;
        *self.rows.lock() = self.numbered(columns, 0)?;
        Ok(())
    }

    /// Like [`supply`](Self::supply), for rows that are columns already.
    pub fn supply_columns(&self, columns: &[ArrayRef]) -> Result<()> {
        *self.rows.lock() = self.numbered(self.conformed(columns)?, 0)?;
        Ok(())
    }

    fn conformed(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        columns.iter().zip(&self.types).map(|(column, ty)| conform(column, ty)).collect()
    }

    /// `columns`, and after them one that counts the rows from `first`.
    fn numbered(&self, mut columns: Vec<ArrayRef>, first: usize) -> Result<RecordBatch> {
        let numbers = first..first + columns.first().map_or(0, |column| column.len());
        columns.push(Arc::new(Int64Array::from_iter_values(numbers.map(|n| n as i64))));
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

/// `array`, which has values of type `ty`, with exactly the Arrow type of that. A query may name the
/// fields of a nested type in its own way.
pub(crate) fn conform(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    if *array.data_type() == ty.to_arrow() {
        return Ok(array.clone());
    }
    cast_array(array, ty, Cast::Explicit)
}

#[async_trait]
impl TableProvider for Supplied {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Inexact(self.rows.lock().num_rows());
        Some(Statistics::new_unknown(&self.schema).with_num_rows(rows))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let rows = self.rows.lock().clone();
        let table = MemTable::try_new(self.schema.clone(), vec![vec![rows]])?;
        table.scan(session, projection, &[], limit).await
    }
}

/// The rows that a write in a `WITH` has returned. Unlike supplied rows, they are the same for
/// every query of the statement, and only the batch executor reads them.
#[derive(Debug)]
pub(crate) struct Returned {
    few: Supplied,
    /// In the place of those, rows that may not fit in memory, and their number.
    many: Mutex<Option<(Arc<Spool>, usize)>>,
}

impl Returned {
    pub fn new<'a>(columns: impl Iterator<Item = &'a Field>) -> Self {
        Self { few: Supplied::new(columns), many: Mutex::default() }
    }

    pub fn supply(&self, rows: &[Vec<Value>]) -> Result<()> {
        *self.many.lock() = None;
        self.few.supply(rows)
    }

    pub fn spool(
        &self,
        context: &TaskContext,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let mut spool = SpoolWriter::new(self.schema(), context, query_bytes(context) / 4);
        let mut count = 0;
        for batch in batches {
            let batch = self.few.numbered(self.few.conformed(batch?.columns())?, count)?;
            count += batch.num_rows();
            spool.push(&batch)?;
        }
        *self.many.lock() = Some((Arc::new(spool.finish()?), count));
        Ok(())
    }
}

#[async_trait]
impl TableProvider for Returned {
    fn schema(&self) -> SchemaRef {
        self.few.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let Some((_, count)) = *self.many.lock() else { return self.few.statistics() };
        Some(Statistics::new_unknown(&self.few.schema).with_num_rows(Precision::Inexact(count)))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let Some((spool, _)) = self.many.lock().clone() else {
            return self.few.scan(session, projection, filters, limit).await;
        };
        let table = StreamingTable::try_new(self.schema(), vec![spool])?;
        table.scan(session, projection, filters, limit).await
    }
}
