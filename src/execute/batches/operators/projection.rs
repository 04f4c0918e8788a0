//! A projection that takes fewer rows at a time when a function finds its results too large.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::substitute::{Batches, Operator, Task, evaluate};
use crate::error::Error;
use crate::execute::batches::Physical;
use crate::plan::source::trim::batch_of;

pub(super) struct Projection(Vec<Arc<dyn PhysicalExpr>>);

impl Projection {
    /// Only a function that gives text, bytes or lists can give much more than it takes.
    pub fn of(stock: &Physical) -> Option<Self> {
        let exprs = stock.downcast_ref::<ProjectionExec>()?.projection_expr().expr_iter();
        let exprs: Vec<_> = exprs.collect();
        let may_grow = |part: &Arc<dyn PhysicalExpr>| {
            let call = part.downcast_ref::<ScalarFunctionExpr>();
            Ok(call.is_some_and(|call| !call.return_type().is_primitive()))
        };
        exprs.iter().any(|expr| expr.exists(may_grow).unwrap_or(false)).then_some(Self(exprs))
    }

    /// The results for the first `step` of `rows`. Lowers `step` until they fit in memory.
    fn project(&self, task: &Task, rows: &RecordBatch, step: &mut usize) -> Result<RecordBatch> {
        let _timer = task.baseline.elapsed_compute().timer();
        loop {
            let piece = rows.slice(0, rows.num_rows().min(*step));
            match evaluate(&self.0, &piece).map_err(Error::from) {
                Ok(columns) => return batch_of(&task.stock.schema(), columns, piece.num_rows()),
                Err(error) if error.is_out_of_memory() && piece.num_rows() > 1 => {
                    *step = piece.num_rows().div_ceil(8);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Operator for Projection {
    fn start(self: Arc<Self>, task: Task) -> Result<Batches> {
        let input = task.input(0, task.partition)?;
        let state = (self, task, input, None::<RecordBatch>, usize::MAX);
        let batches =
            stream::try_unfold(state, |(this, task, mut input, rest, mut step)| async move {
                let rows = if rest.is_some() { rest } else { input.try_next().await? };
                let Some(rows) = rows else { return Ok(None) };
                let results = this.project(&task, &rows, &mut step)?;
                let left = rows.num_rows() - results.num_rows();
                let rest = (left > 0).then(|| rows.slice(results.num_rows(), left));
                Ok(Some((results, (this, task, input, rest, step))))
            });
        Ok(batches.boxed())
    }
}
