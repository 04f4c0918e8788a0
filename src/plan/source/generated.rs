//! Tables whose rows come from the query itself: a `VALUES` list or a series of integers.
//!
//! DataFusion's own do not tell the optimizer how many rows they have.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream;

use crate::plan::source::stream_scan;

#[derive(Clone, Debug)]
pub(crate) struct GeneratedTable {
    schema: SchemaRef,
    rows: usize,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Values(RecordBatch),
    Series { start: i64, step: i64 },
}

impl GeneratedTable {
    pub fn rows(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), rows: batch.num_rows(), source: Source::Values(batch) }
    }

    /// From `start` through `end`. `step` is not zero.
    pub fn series(start: i64, end: i64, step: i64) -> Self {
        let span = (i128::from(end) - i128::from(start)) * i128::from(step.signum());
        let rows = if span < 0 { 0 } else { span / i128::from(step).abs() + 1 };
        Self {
            schema: Arc::new(Schema::new(vec![Field::new("value", DataType::Int64, false)])),
            rows: usize::try_from(rows).unwrap_or(usize::MAX),
            source: Source::Series { start, step },
        }
    }

    /// Its rows, if they were written out in a `VALUES` list.
    pub fn listed_rows(&self) -> Option<&RecordBatch> {
        match &self.source {
            Source::Values(batch) => Some(batch),
            Source::Series { .. } => None,
        }
    }

    fn batch(&self, offset: usize, length: usize) -> Result<RecordBatch> {
        match self.source {
            Source::Values(ref batch) => Ok(batch.slice(offset, length)),
            Source::Series { start, step } => {
                // Each value fits, though the product on the way to it may not.
                let value = |n: usize| start.wrapping_add(step.wrapping_mul(n as i64));
                let values = Int64Array::from_iter_values((offset..offset + length).map(value));
                Ok(RecordBatch::try_new(Arc::clone(&self.schema), vec![Arc::new(values)])?)
            }
        }
    }
}

#[async_trait]
impl TableProvider for GeneratedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Exact(self.rows)))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        stream_scan(Arc::new(self.clone()), projection, limit)
    }
}

impl PartitionStream for GeneratedTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (table, size) = (self.clone(), context.session_config().batch_size());
        let batch = move |offset| table.batch(offset, size.min(table.rows - offset));
        let batches = stream::iter((0..self.rows).step_by(size).map(batch));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
