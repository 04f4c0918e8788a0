//! Giving DataFusion's sort, which workers run, small batches that hold only their own bytes.
//!
//! It counts all that a batch keeps alive in full, and again for each piece that it cuts a large
//! batch into. It then spills at every batch, or fails for lack of memory.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

use crate::execute::batches::Physical;
use crate::plan::source::trim::trimmed;

pub(crate) fn trim_inputs(plan: Physical) -> Result<Physical> {
    // A top-k copies the few rows that it keeps.
    let trim = |part: Physical| match part.is::<SortExec>() && part.fetch().is_none() {
        true => part.map_children(|input| Ok(Transformed::yes(Arc::new(TrimBatches(input))))),
        false => Ok(Transformed::no(part)),
    };
    plan.transform_up(trim).data()
}

#[derive(Debug)]
pub(crate) struct TrimBatches(pub Physical);

impl DisplayAs for TrimBatches {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for TrimBatches {
    fn name(&self) -> &str {
        "TrimBatches"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Physical> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Physical>) -> Result<Physical> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = context.session_config().batch_size();
        let pieces =
            self.0.execute(partition, context)?.map_ok(move |batch| {
                let starts = (0..batch.num_rows()).step_by(rows);
                stream::iter(starts.map(move |start| {
                    trimmed(&batch.slice(start, rows.min(batch.num_rows() - start)))
                }))
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), pieces.try_flatten())))
    }
}
