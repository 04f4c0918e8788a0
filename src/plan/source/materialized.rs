//! A subplan that runs once, however many places read it. Its rows wait in a [`Spool`] for each of
//! its partitions.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::spool::{Spool, SpoolWriter, query_bytes};
use super::trim::batch_of;
use crate::error::Error;

type Spools = Shared<BoxFuture<'static, crate::error::Result<Arc<Vec<Spool>>>>>;

#[derive(Debug)]
pub(crate) struct Materialized {
    pub name: String,
    /// As it was bound.
    pub plan: LogicalPlan,
    /// How many rows of tables it reads, at most.
    pub rows_read: usize,
    /// The optimizer sets this before it turns to the plan that reads the rows.
    pub optimized: OnceLock<(LogicalPlan, Statistics)>,
    schema: SchemaRef,
    started: OnceCell<(Arc<dyn ExecutionPlan>, Spools)>,
}

impl Materialized {
    /// The result of `plan`. Its columns are numbered.
    pub fn new(name: String, plan: LogicalPlan, rows_read: usize) -> Self {
        let fields = plan.schema().fields().iter().enumerate().map(|(position, field)| {
            field.as_ref().clone().with_name(position.to_string()).with_nullable(true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { name, plan, rows_read, optimized: OnceLock::new(), schema, started: OnceCell::new() }
    }

    /// The plan that computes the rows, once a plan that reads them has been made.
    pub fn physical(&self) -> Option<&Arc<dyn ExecutionPlan>> {
        self.started.get().map(|(physical, _)| physical)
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
        let rough = || {
            Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(self.rows_read))
        };
        Some(self.optimized.get().map_or_else(rough, |(_, statistics)| statistics.clone()))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some((optimized, _)) = self.optimized.get() else {
            return internal_err!("{} was not optimized", self.name);
        };
        let start = || async {
            let physical = session.create_physical_plan(optimized).await?;
            let rows = collect(physical.clone(), session.task_ctx()).map_err(Error::from);
            Result::<_>::Ok((physical, rows.boxed().shared()))
        };
        let (physical, spools) = self.started.get_or_try_init(start).await?;
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(self.schema.project(&columns)?)),
            Partitioning::UnknownPartitioning(physical.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let (name, spools, properties) = (self.name.clone(), spools.clone(), Arc::new(properties));
        Ok(Arc::new(SharedScan { name, spools, columns, properties }))
    }
}

async fn collect(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Arc<Vec<Spool>>> {
    let partitions = plan.output_partitioning().partition_count();
    let collect_one = |partition| {
        let (plan, context) = (plan.clone(), context.clone());
        let task = SpawnedTask::spawn(async move {
            let room = query_bytes(&context) / 4 / partitions;
            let mut spool = SpoolWriter::new(plan.schema(), &context, room);
            let mut batches = plan.execute(partition, context)?;
            while let Some(batch) = batches.try_next().await? {
                spool.push(&batch)?;
            }
            spool.finish()
        });
        async { task.join_unwind().await.map_err(Error::internal)? }
    };
    try_join_all((0..partitions).map(collect_one)).await.map(Arc::new)
}

/// One of the places that read the rows.
#[derive(Debug)]
struct SharedScan {
    name: String,
    spools: Spools,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for SharedScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}, columns={:?}", self.name(), self.name, self.columns)
    }
}

impl ExecutionPlan for SharedScan {
    fn name(&self) -> &str {
        "SharedScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, columns) = (self.schema(), self.columns.clone());
        let project = move |batch: Result<RecordBatch>| {
            let batch = batch?.project(&columns)?;
            batch_of(&schema, batch.columns().to_vec(), batch.num_rows())
        };
        let rows = self.spools.clone().map_ok(move |spools| spools[partition].read());
        let batches = rows.map_err(Into::into).try_flatten_stream().map(project);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
