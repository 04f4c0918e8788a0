//! Running a bound query: optimize it, make its physical plan, and stream its batches.

use std::future::poll_fn;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::stream::{self, BoxStream, StreamExt};

use super::engine::Engine;
use super::session::QuerySession;
use super::{Explain, Physical, Workers, large_stack, stopping};
use crate::error::Result;
use crate::interrupt::Interrupter;
use crate::plan::optimize;
use crate::plan::query::BoundQuery;
use crate::plan::stack::DeepTree;
use crate::store::hold_off_forks;
use crate::value::array::schema_of;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type};

/// A bound query, with the engine and the workers that will run it.
pub(crate) struct BatchQuery {
    engine: Engine,
    logical: DeepTree<LogicalPlan>,
    columns: Vec<Field>,
    explain: Option<Explain>,
    #[cfg_attr(not(feature = "distributed"), expect(dead_code))]
    workers: Option<Workers>,
}

impl BatchQuery {
    pub fn new(query: BoundQuery, engine: Engine, workers: Option<Workers>) -> Self {
        Self { engine, logical: query.logical, columns: query.columns, explain: None, workers }
    }

    /// The query that describes this one, with a row for each line.
    pub(crate) fn explained(self, explain: Explain) -> Self {
        Self { columns: vec![Field::new("plan", Type::Text)], explain: Some(explain), ..self }
    }

    /// The result's columns, under the names that users see.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// Starts the query. Each column has exactly the Arrow type of its entry in `columns()`.
    pub async fn execute(
        self,
        interrupter: Interrupter,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let threads = self.engine.parallel.session_config().target_partitions();
        let height = self.logical.height;
        // Planning initializes many statics, while the caller goes on and may fork.
        let mut open = Box::pin(self.open());
        let open = poll_fn(move |context| hold_off_forks(|| open.as_mut().poll(context)));
        large_stack::stream(height, threads, stopping::within(interrupter, open)).await
    }

    async fn open(mut self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let logical = std::mem::take(&mut self.logical.tree);
        let (session, optimized) = self.logical.height.run(|| {
            let session = QuerySession::start(&self.engine, &logical);
            let optimized = optimize::optimize(logical, session.execution_props());
            (session, optimized)
        });
        let optimized = optimized?;
        let (physical, context) = self.lower(session, &optimized).await?;
        let (columns, schema) = (self.columns.clone(), schema_of(&self.columns));
        if let Some(explain) = self.explain {
            let lines = explain.describe(&optimized, physical, context).await?;
            return Ok(stream::iter([Ok(RecordBatch::try_new(schema, vec![lines])?)]).boxed());
        }
        let batches = execute_stream(Arc::clone(&physical), context)?;
        Ok(batches
            .map(move |batch| {
                // The plan must outlive the stream: its scans pin the files that workers read.
                let _plan = &physical;
                conform(&batch?, &columns, &schema)
            })
            .boxed())
    }

    async fn lower(
        &self,
        session: QuerySession,
        optimized: &LogicalPlan,
    ) -> Result<(Physical, Arc<TaskContext>)> {
        #[cfg(feature = "distributed")]
        if let Some(workers) = &self.workers
            && let Some(spread) =
                super::distributed::spread(&self.engine, workers, optimized).await?
        {
            return Ok(spread);
        }
        Ok((session.lower(optimized).await?, session.task_ctx()))
    }
}

/// DataFusion has several Arrow types for some SQL types, where callers expect one.
fn conform(batch: &RecordBatch, columns: &[Field], schema: &SchemaRef) -> Result<RecordBatch> {
    let parts = batch.columns().iter().zip(columns).zip(schema.fields());
    let arrays = parts.map(|((array, column), field)| match array.data_type() {
        found if found == field.data_type() => Ok(Arc::clone(array)),
        _ => cast_array(array, &column.ty, Cast::Explicit),
    });
    Ok(RecordBatch::try_new(Arc::clone(schema), arrays.collect::<Result<_>>()?)?)
}
