//! Giving a sort small batches that hold only their own bytes.
//!
//! A slice keeps all of its array's buffers, and text that was filtered or reordered keeps all the
//! text that it came with. A sort counts those in full for each batch, and again for each piece
//! that it cuts a large batch into. It then spills at every batch, or fails for lack of memory.
//!
//! Case: `sorts_and_aggregations_finish_in_little_memory` in `tests/silt/memory.rs`.

use std::fmt;
use std::sync::Arc;

use crate::execute::batches::Physical;
use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringViewArray,
    make_array,
};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::scalar::copy_array_data;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

pub(crate) fn trim_inputs(plan: Physical) -> Result<Physical> {
    // A top-k copies the few rows that it keeps.
    let trim = |part: Physical| match part.is::<SortExec>() && part.fetch().is_none() {
        true => part.map_children(|input| Ok(Transformed::yes(Arc::new(TrimBatches(input))))),
        false => Ok(Transformed::no(part)),
    };
    plan.transform_up(trim).data()
}

/// At most `rows` rows of `batch`, from `start` on.
fn piece(batch: &RecordBatch, start: usize, rows: usize) -> Result<RecordBatch> {
    let rows = rows.min(batch.num_rows() - start);
    let columns = batch.columns().iter().map(|column| trimmed(column.slice(start, rows)));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

/// `column`, copied unless it is known to use at least half of what it holds.
fn trimmed(column: ArrayRef) -> Result<ArrayRef> {
    let data = column.to_data();
    let text = column.as_string_view_opt().map_or(0, StringViewArray::total_buffer_bytes_used);
    let used = data.get_slice_memory_size()? + text;
    if !data.data_type().is_nested() && data.get_buffer_memory_size() <= 2 * used {
        return Ok(column);
    }
    with_own_text(copy_array_data(&data)).map(make_array)
}

fn with_own_text(data: ArrayData) -> Result<ArrayData> {
    if *data.data_type() == DataType::Utf8View {
        return Ok(StringViewArray::from(data).gc().into_data());
    }
    if data.child_data().is_empty() {
        return Ok(data);
    }
    let children = data.child_data().iter().cloned().map(with_own_text).collect::<Result<_>>()?;
    Ok(data.into_builder().child_data(children).build()?)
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
        let pieces = self.0.execute(partition, context)?.map_ok(move |batch| {
            let starts = (0..batch.num_rows()).step_by(rows);
            stream::iter(starts.map(move |start| piece(&batch, start, rows)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), pieces.try_flatten())))
    }
}
