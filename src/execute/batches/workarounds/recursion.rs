//! A recursion's step may read the rows of the last round any number of times.
//!
//! DataFusion hands them to a single reader, but unnesting a correlated subquery makes a second.
//! So that one reader is a [`RecursionStep`] on top of the step, which passes the rows down to every
//! `WorkTable` in the context that it runs the step with.
//!
//! Case: `slt/query/correlation.slt`.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

use crate::execute::batches::Physical;
use crate::plan::source::work_table::LastRound;

/// Puts a [`RecursionStep`] on the step of each recursion in `plan`, which is otherwise final.
pub(crate) fn connect(plan: Physical) -> Result<Physical> {
    let connected = plan.transform_up(|part| {
        let Some(recursion) = part.downcast_ref::<RecursiveQueryExec>() else {
            return Ok(Transformed::no(part));
        };
        let (name, start) = (recursion.name().to_owned(), Arc::clone(recursion.static_term()));
        let last_rows = Arc::new(WorkTableExec::new(name.clone(), recursion.schema(), None)?);
        let round = RecursionStep { name, last_rows, step: Arc::clone(recursion.recursive_term()) };
        replace_children_if_necessary(part, vec![start, Arc::new(round)]).map(Transformed::yes)
    });
    Ok(connected?.data)
}

#[derive(Clone, Debug)]
struct RecursionStep {
    name: String,
    last_rows: Physical,
    step: Physical,
}

impl RecursionStep {
    async fn start(self, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.last_rows.execute(0, Arc::clone(&context))?.try_collect().await?;
        let config = context.session_config();
        let mut rounds =
            Arc::unwrap_or_clone(config.get_extension::<LastRound>().unwrap_or_default());
        rounds.0.insert(self.name, batches);
        let context = TaskContext::new(
            None,
            context.session_id(),
            config.clone().with_extension(Arc::new(rounds)),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            context.runtime_env(),
        );
        self.step.execute(0, Arc::new(context))
    }
}

impl DisplayAs for RecursionStep {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for RecursionStep {
    fn name(&self) -> &str {
        "Round"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.step.properties()
    }

    fn children(&self) -> Vec<&Physical> {
        vec![&self.last_rows, &self.step]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Physical>) -> Result<Physical> {
        let (step, last_rows) = (children.swap_remove(1), children.swap_remove(0));
        Ok(Arc::new(Self { name: self.name.clone(), last_rows, step }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = stream::once(self.clone().start(context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
