//! A view, as the binder meets it: a plan to put in the place of a table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::plan::stack::DeepTree;

#[derive(Debug)]
pub(crate) struct InlinedView {
    /// The plan's columns, under the view's names.
    pub schema: SchemaRef,
    pub plan: DeepTree<LogicalPlan>,
}

#[async_trait]
impl TableProvider for InlinedView {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a view is inlined, never scanned")
    }
}
