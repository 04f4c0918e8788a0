//! A subplan that runs once, however many places read it.
//!
//! Copying a plan is only right if each copy gives the same rows. `random()` or a `LIMIT` with ties
//! may not, so such a plan is run once and its rows are kept for all readers.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, Statistics};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{BoxFuture, Shared as SharedFuture};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::generated::stream_scan;
use super::node::{self, Names};
use super::optimize;
use super::recursion::WorkTable;
use crate::error::Error;
use crate::interrupt;

/// `plan` in a form that can be copied: itself, if every run of it gives the same rows.
pub(crate) fn repeatable(
    plan: LogicalPlan,
    names: &mut Names,
) -> crate::error::Result<LogicalPlan> {
    if varies(&plan)? { share(plan, names) } else { Ok(plan) }
}

/// Whether two runs of `plan` may give different rows.
pub(crate) fn varies(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|part| {
        // `WITH` queries that each read the one before twice make a plan of exponential size.
        interrupt::check()?;
        let picks_rows = matches!(part, LogicalPlan::Limit(_) | LogicalPlan::Window(_));
        Ok(picks_rows || node::any_expression(part, Expr::is_volatile))
    })
}

/// The same for two statements, which also run each shared subplan anew.
pub(crate) fn varies_by_statement(plan: &LogicalPlan) -> Result<bool> {
    let shares = plan.exists(|part| Ok(node::provider(part).is_some_and(|p| p.is::<Shared>())))?;
    Ok(shares || varies(plan)?)
}

/// `plan`, run once. One that depends on an outer row or a recursion's step stays as it is.
pub(crate) fn share(plan: LogicalPlan, names: &mut Names) -> crate::error::Result<LogicalPlan> {
    // A recursion is visited before its work table.
    let mut own = Vec::new();
    let recurs = plan.exists(|part| {
        if let LogicalPlan::RecursiveQuery(query) = part {
            own.push(query.name.clone());
        }
        Ok(node::provider(part).is_some_and(|p| {
            p.downcast_ref::<WorkTable>().is_some_and(|table| !own.contains(&table.name))
        }))
    });
    if recurs? || !node::free_references(&plan)?.is_empty() || plan.schema().fields().is_empty() {
        return Ok(plan);
    }
    let columns = plan.schema().columns();
    let fields = plan.schema().fields().iter().enumerate();
    let fields = fields.map(|(i, field)| field.as_ref().clone().with_name(i.to_string()));
    let schema = Arc::new(Schema::new(fields.map(|f| f.with_nullable(true)).collect::<Vec<_>>()));
    let rows = optimize::estimated_rows(&plan);
    let table = Shared { plan, schema, rows, result: OnceCell::new() };
    node::rename(node::scan(names.table("shared"), Arc::new(table))?, &columns)
}

/// The plan that `provider` shares, if it is of that kind.
pub(crate) fn plan_of(provider: &dyn TableProvider) -> Option<&LogicalPlan> {
    provider.downcast_ref::<Shared>().map(|shared| &shared.plan)
}

/// The batches, with the memory that they are charged to.
type Rows = SharedFuture<
    BoxFuture<'static, crate::error::Result<Arc<(Vec<RecordBatch>, MemoryReservation)>>>,
>;

#[derive(Debug)]
struct Shared {
    plan: LogicalPlan,
    schema: SchemaRef,
    rows: f64,
    result: OnceCell<Rows>,
}

#[async_trait]
impl TableProvider for Shared {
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
            Result::<Rows>::Ok(rows.map_ok(Arc::new).map_err(Error::from).boxed().shared())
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
    rows: Rows,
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
