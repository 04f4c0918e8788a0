//! `EXPLAIN`: the plan that runs, as lines of text.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;

use super::Explain;
use crate::error::Result;

impl Explain {
    pub async fn describe(
        self,
        logical: &LogicalPlan,
        physical: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> Result<ArrayRef> {
        let operators = if self.analyze {
            let mut batches = execute_stream(Arc::clone(&physical), context)?;
            while batches.try_next().await?.is_some() {}
            DisplayableExecutionPlan::with_metrics(physical.as_ref())
        } else {
            DisplayableExecutionPlan::new(physical.as_ref())
        };
        let mut text = operators.indent(self.verbose).to_string();
        #[cfg(feature = "distributed")]
        if let Some(stages) = super::distributed::describe(&physical, self).await? {
            text = stages;
        }
        if self.verbose {
            text = format!("{}\n\n{text}", logical.display_indent());
        }
        Ok(Arc::new(StringViewArray::from_iter_values(text.lines())))
    }
}
