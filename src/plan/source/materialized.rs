//! A subplan that runs once, however many places read it. Its rows are kept in memory.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::stream_scan;
use crate::error::Error;

/// The subplan of `provider`, if that is a [`Materialized`].
pub(crate) fn plan_of(provider: &dyn TableProvider) -> Option<&LogicalPlan> {
    provider.downcast_ref::<Materialized>().map(|found| &found.plan)
}

/// The batches, with the memory that they are charged to.
type SharedBatches =
    Shared<BoxFuture<'static, crate::error::Result<Arc<(Vec<RecordBatch>, MemoryReservation)>>>>;

#[derive(Debug)]
pub(crate) struct Materialized {
    plan: LogicalPlan,
    schema: SchemaRef,
    rows: f64,
    result: OnceCell<SharedBatches>,
}

impl Materialized {
    /// The result of `plan`, which is estimated to have `rows` rows. Its columns are numbered.
    pub fn new(plan: LogicalPlan, rows: f64) -> Self {
        let fields = plan.schema().fields().iter().enumerate().map(|(position, field)| {
            field.as_ref().clone().with_name(position.to_string()).with_nullable(true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { plan, schema, rows, result: OnceCell::new() }
    }
}

#[async_trait]
impl TableProvider for Materialized {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let unknown = Statistics::new_unknown(&self.schema);
        Some(unknown.with_num_rows(Precision::Inexact(self.rows as usize)))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = || async {
            let physical = session.create_physical_plan(&self.plan).await?;
            let rows = collect(physical, self.schema(), session.task_ctx());
            Result::<SharedBatches>::Ok(rows.map_ok(Arc::new).map_err(Error::from).boxed().shared())
        };
        let rows = self.result.get_or_try_init(plan).await?.clone();
        stream_scan(Arc::new(Reader { schema: self.schema(), rows }), projection, limit)
    }
}

async fn collect(
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    context: Arc<TaskContext>,
) -> Result<(Vec<RecordBatch>, MemoryReservation)> {
    let memory = MemoryConsumer::new("shared rows").register(context.memory_pool());
    let (mut input, mut batches) = (execute_stream(plan, context)?, Vec::new());
    while let Some(batch) = input.try_next().await? {
        memory.try_grow(batch.get_array_memory_size())?;
        let options = RecordBatchOptions::new().with_match_field_names(false);
        let columns = batch.columns().to_vec();
        batches.push(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?);
    }
    Ok((batches, memory))
}

#[derive(Debug)]
struct Reader {
    schema: SchemaRef,
    rows: SharedBatches,
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.rows.clone().map_ok(|rows| stream::iter(rows.0.clone()).map(Ok));
        let batches = batches.map_err(Into::into).try_flatten_stream();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
