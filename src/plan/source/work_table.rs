//! The rows of a recursive query's last round, which its step may read any number of times.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream;

use super::stream_scan;

/// For each recursion that is under way, by name, the rows of its last round. The executor puts
/// this among the extensions of the context that it runs a step with.
#[derive(Clone, Default)]
pub(crate) struct LastRound(pub HashMap<String, Vec<RecordBatch>>);

#[derive(Clone, Debug)]
pub(crate) struct WorkTable {
    pub name: String,
    pub schema: SchemaRef,
}

#[async_trait]
impl TableProvider for WorkTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        stream_scan(Arc::new(self.clone()), projection, limit)
    }
}

impl PartitionStream for WorkTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rounds = context.session_config().get_extension::<LastRound>();
        let batches = match rounds.as_ref().and_then(|rounds| rounds.0.get(&self.name)) {
            Some(batches) => batches.iter().cloned().map(Ok).collect(),
            None => vec![internal_err!("{} is read outside its recursion", self.name)],
        };
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), stream::iter(batches)))
    }
}
