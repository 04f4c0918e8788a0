//! Every operator asks, before each batch, whether its statement was stopped.
//!
//! DataFusion ends a task only when it gives way, which is after 128 batches of a scan, and never
//! in operators that make their own rows. Without this, a query that was cancelled keeps its
//! threads for as long as those batches take, and every later query waits.
//!
//! Case: `joins_that_give_no_rows_stop` in `tests/silt/stopping.rs`.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};

use crate::execute::batches::Physical;
use crate::interrupt::{self, Interrupter};

/// Ties each operator of `plan`, which is otherwise final, to the current statement.
pub(crate) fn around_operators(plan: Physical) -> Result<Physical> {
    let Some(interrupter) = interrupt::current() else { return Ok(plan) };
    let wrap = |operator: Physical| {
        // A recursion must be able to find its work table.
        if operator.is::<WorkTableExec>() {
            return Ok(Transformed::no(operator));
        }
        Ok(Transformed::yes(around(operator, &interrupter)))
    };
    plan.transform_up(wrap).data()
}

/// `operator`, made to run as a part of the statement that `interrupter` belongs to.
pub(crate) fn around(operator: Physical, interrupter: &Interrupter) -> Physical {
    Arc::new(Checkpoint { operator, interrupter: interrupter.clone() })
}

/// An operator that runs within its statement's interrupter. `EXPLAIN` shows only the operator.
struct Checkpoint {
    operator: Physical,
    interrupter: Interrupter,
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl DisplayAs for Checkpoint {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.operator.fmt_as(format, f)
    }
}

impl ExecutionPlan for Checkpoint {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Physical> {
        self.operator.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.operator.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Physical>) -> Result<Physical> {
        let operator = replace_children_if_necessary(Arc::clone(&self.operator), children)?;
        Ok(around(operator, &self.interrupter))
    }

    fn reset_state(self: Arc<Self>) -> Result<Physical> {
        Ok(around(Arc::clone(&self.operator).reset_state()?, &self.interrupter))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = self.operator.execute(partition, context)?;
        let (schema, interrupter) = (batches.schema(), self.interrupter.clone());
        let checked = stream::poll_fn(move |context| {
            if let Err(stopped) = interrupter.check() {
                return Poll::Ready(Some(Err(stopped.into())));
            }
            let _entered = interrupter.enter();
            batches.poll_next_unpin(context)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, checked)))
    }
}
