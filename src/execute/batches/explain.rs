//! `EXPLAIN`: the plan that runs, as lines of text.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;

use super::Explain;
use crate::error::Result;
use crate::plan::optimize::visit_shared;

impl Explain {
    pub async fn describe(
        self,
        logical: &LogicalPlan,
        physical: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> Result<ArrayRef> {
        if self.analyze {
            let mut batches = execute_stream(Arc::clone(&physical), context)?;
            while batches.try_next().await?.is_some() {}
        }
        let mut text = self.operators(&physical);
        #[cfg(feature = "distributed")]
        if let Some(stages) = super::distributed::describe(&physical, self).await? {
            text = stages;
        }
        if self.verbose {
            text = format!("{}\n\n{text}", logical.display_indent());
        }
        self.add_shared(logical, &mut HashSet::new(), &mut text)?;
        Ok(Arc::new(StringViewArray::from_iter_values(text.lines())))
    }

    fn operators(self, physical: &Arc<dyn ExecutionPlan>) -> String {
        let operators = match self.analyze {
            true => DisplayableExecutionPlan::with_metrics(physical.as_ref()),
            false => DisplayableExecutionPlan::new(physical.as_ref()),
        };
        operators.indent(self.verbose).to_string()
    }

    /// Describes each subplan that `logical` shares, unless it has been `shown`.
    fn add_shared(
        self,
        logical: &LogicalPlan,
        shown: &mut HashSet<String>,
        text: &mut String,
    ) -> datafusion::common::Result<()> {
        visit_shared(logical, &mut |shared| {
            let Some(physical) = shared.physical().filter(|_| shown.insert(shared.name.clone()))
            else {
                return Ok(());
            };
            text.extend([&shared.name, ", run once:\n"]);
            self.operators(physical).lines().for_each(|line| text.extend(["  ", line, "\n"]));
            self.add_shared(&shared.plan, shown, text)
        })
    }
}
