//! Giving DataFusion's sort small batches that hold only their own bytes.
//!
//! It counts all that a batch keeps alive in full, and again for each piece that it cuts a large
//! batch into. It then spills at every batch, or fails for lack of memory. A top-k copies the rows
//! that it keeps, but not their text, so twenty rows can hold twenty large buffers.
//!
//! Case: `sorts_and_aggregations_finish_in_little_memory` in `tests/silt/memory.rs`.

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

/// For a plan that runs on workers, where no sort of our own stands in for it.
pub(crate) fn trim_inputs(plan: Physical) -> Result<Physical> {
    trim_sorts(plan, |sort| sort.fetch().is_none() || is_top_k_of_text(sort))
}

pub(crate) fn trim_top_k_inputs(plan: Physical) -> Result<Physical> {
    trim_sorts(plan, is_top_k_of_text)
}

fn is_top_k_of_text(sort: &SortExec) -> bool {
    let schema = sort.schema();
    sort.fetch().is_some() && schema.fields().iter().any(|field| !field.data_type().is_primitive())
}

fn trim_sorts(plan: Physical, needs_it: fn(&SortExec) -> bool) -> Result<Physical> {
    let trim = |part: Physical| match part.downcast_ref().is_some_and(needs_it) {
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
