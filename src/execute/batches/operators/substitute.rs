//! The node that runs one of our operators in the place of a stock one.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::execute::batches::Physical;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(super) trait Operator: Send + Sync {
    /// What `EXPLAIN` calls it, if not what it calls the stock operator.
    fn name(&self) -> Option<&'static str> {
        None
    }

    /// The rows of one partition.
    fn start(self: Arc<Self>, task: Task) -> Result<Batches>;
}

/// One partition of an operator, while it runs.
#[derive(Clone)]
pub(super) struct Task {
    pub stock: Physical,
    pub partition: usize,
    pub context: Arc<TaskContext>,
    pub baseline: BaselineMetrics,
    metrics: ExecutionPlanMetricsSet,
}

impl Task {
    /// Starts a partition of the operator's input number `input`.
    pub fn input(&self, input: usize, partition: usize) -> Result<Batches> {
        Ok(self.stock.children()[input].execute(partition, self.context.clone())?.boxed())
    }

    pub fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }

    /// An empty reservation, which can grow to an equal share with all else that can spill.
    pub fn spillable_memory(&self, name: &str) -> MemoryReservation {
        MemoryConsumer::new(name).with_can_spill(true).register(self.context.memory_pool())
    }

    pub fn note_spill(&self) {
        MetricBuilder::new(&self.metrics).spill_count(self.partition).add(1);
    }
}

/// The batches of a stream that takes some work to start.
pub(super) fn once_started(
    start: impl Future<Output = Result<Batches>> + Send + 'static,
) -> Batches {
    stream::once(start).try_flatten().boxed()
}

/// The values of `exprs` for each row of `batch`.
pub(super) fn evaluate<'a>(
    exprs: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs.into_iter().map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

pub(super) struct Substitute {
    stock: Physical,
    operator: Arc<dyn Operator>,
    metrics: ExecutionPlanMetricsSet,
}

impl Substitute {
    pub fn over(stock: Physical, operator: Arc<dyn Operator>) -> Physical {
        Arc::new(Self { stock, operator, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl fmt::Debug for Substitute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for Substitute {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let line = fmt::from_fn(|f| self.stock.fmt_as(format, f)).to_string();
        f.write_str(&line.replacen(self.stock.name(), self.name(), 1))
    }
}

impl ExecutionPlan for Substitute {
    fn name(&self) -> &str {
        self.operator.name().unwrap_or_else(|| self.stock.name())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn children(&self) -> Vec<&Physical> {
        self.stock.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let (mut all, stock) = (self.metrics.clone_inner(), self.stock.metrics());
        let is_own = |name: &str| name.starts_with("output_");
        let of_stock = stock.iter().flat_map(MetricsSet::iter);
        of_stock.filter(|metric| !is_own(metric.value().name())).for_each(|m| all.push(m.clone()));
        Some(all)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Physical>) -> Result<Physical> {
        let stock = replace_children_if_necessary(self.stock.clone(), children)?;
        Ok(Self::over(stock, self.operator.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (stock, metrics) = (self.stock.clone(), self.metrics.clone());
        let baseline = BaselineMetrics::new(&metrics, partition);
        let rows = baseline.output_rows().clone();
        let task = Task { stock, partition, context, baseline, metrics };
        let batches = self.operator.clone().start(task)?;
        let counted = batches.inspect_ok(move |batch| rows.add(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), counted)))
    }
}

/// A leaf that stands for one of a stock operator's inputs, and gives it rows that we choose.
pub(super) struct Feed {
    properties: Arc<PlanProperties>,
    start: Box<dyn Fn(usize) -> Result<Batches> + Send + Sync>,
}

impl Feed {
    /// In place of `input`, with `start` giving each partition.
    pub fn like(
        input: &Physical,
        start: impl Fn(usize) -> Result<Batches> + Send + Sync + 'static,
    ) -> Physical {
        Arc::new(Self { properties: input.properties().clone(), start: Box::new(start) })
    }

    /// An input of one partition, in no order.
    pub fn alone(schema: SchemaRef, batches: Batches) -> Physical {
        Self::once(&(Arc::new(EmptyExec::new(schema)) as _), batches)
    }

    /// In place of `input`, of which only one partition will be read.
    pub fn once(input: &Physical, batches: Batches) -> Physical {
        let batches = Mutex::new(Some(batches));
        Self::like(input, move |_| {
            batches.lock().take().ok_or_else(|| internal_datafusion_err!("an input is read twice"))
        })
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for Feed {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Feed {
    fn name(&self) -> &str {
        "Feed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Physical> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Physical>) -> Result<Physical> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), (self.start)(partition)?)))
    }
}
