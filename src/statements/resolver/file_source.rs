//! Files as a table that a query scans: one stream, in file order, of the columns that it uses.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use crate::files::FileTable;
use crate::value::array::schema_of;

pub(super) struct FileSource {
    files: Arc<FileTable>,
    /// The places of the columns of `schema` among those of the files.
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl FileSource {
    pub fn new(files: FileTable) -> Self {
        let (columns, schema) = ((0..files.fields().len()).collect(), schema_of(files.fields()));
        Self { files: Arc::new(files), columns, schema }
    }
}

#[async_trait]
impl TableProvider for FileSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Inexact(self.files.rows());
        Some(Statistics::new_unknown(&self.schema).with_num_rows(rows))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.unwrap_or(&self.columns).clone();
        let schema = Arc::new(self.schema.project(&columns)?);
        let stream = Arc::new(Self { files: self.files.clone(), columns, schema: schema.clone() });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![stream], None, [], false, limit)?))
    }
}

impl PartitionStream for FileSource {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 1);
        let (sender, batches) = (stream.tx(), self.files.read(&self.columns, self.schema.clone()));
        stream.spawn_blocking(move || {
            for batch in batches {
                // A query that has enough rows, or was cancelled, has dropped its end.
                if sender.blocking_send(Ok(batch?)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        stream.build()
    }
}

impl fmt::Debug for FileSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSource").field("columns", &self.columns).finish_non_exhaustive()
    }
}
