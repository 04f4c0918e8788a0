//! A query whose names and types are settled, ready to run.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::{self, BoxStream, StreamExt};

use super::engine::Engine;
use super::explain::Explain;
use super::session::QuerySession;
use super::stopping;
use crate::error::{Error, Result};
use crate::interrupt::Interrupter;
use crate::plan::optimize;
use crate::plan::planner::Workers;
use crate::plan::stack::{Height, Tall};
use crate::plan::view::View;
use crate::value::array::schema_of;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type};

/// Each provider that a query reads, with the columns of it that the query names.
pub(crate) type Mentions = Vec<(Arc<dyn TableProvider>, Vec<usize>)>;

pub(crate) struct Plan {
    engine: Engine,
    logical: Tall<LogicalPlan>,
    columns: Vec<Field>,
    mentions: Mentions,
    explain: Option<Explain>,
    #[cfg_attr(not(feature = "distributed"), expect(dead_code))]
    workers: Option<Workers>,
}

impl Plan {
    pub(crate) fn new(
        engine: Engine,
        tree: LogicalPlan,
        height: Height,
        columns: Vec<Field>,
        mentions: Mentions,
    ) -> Self {
        Self {
            engine,
            logical: Tall { tree, height },
            columns,
            mentions,
            explain: None,
            workers: None,
        }
    }

    pub(crate) fn on(self, workers: Option<Workers>) -> Self {
        Self { workers, ..self }
    }

    /// The plan that describes this one, a line a row.
    pub(crate) fn explained(self, explain: Explain) -> Self {
        Self { columns: vec![Field::new("plan", Type::Text)], explain: Some(explain), ..self }
    }

    /// The result's columns, under the names that users see. Names may repeat.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// The query as a table, inlined where it is used. `names` replace its first columns' names.
    pub fn into_view(mut self, names: &[String]) -> Result<Arc<dyn TableProvider>> {
        if names.len() > self.columns.len() {
            let (given, found) = (names.len(), self.columns.len());
            return Err(Error::syntax(format!("{given} column names given for {found} columns")));
        }
        for (column, name) in self.columns.iter_mut().zip(names) {
            column.name.clone_from(name);
        }
        Ok(Arc::new(View { schema: schema_of(&self.columns), plan: self.logical }))
    }

    /// Whether two runs of it may give different rows.
    pub fn varies(&self) -> Result<bool> {
        Ok(self
            .logical
            .height
            .run(|| crate::plan::shared::varies_by_statement(&self.logical.tree))?)
    }

    pub fn scanned_columns(&self) -> &Mentions {
        &self.mentions
    }

    /// Starts the query. Each column has exactly the Arrow type of its entry in `columns()`.
    pub async fn execute(
        self,
        interrupter: Interrupter,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let threads = self.engine.parallel.session_config().target_partitions();
        self.logical.height.stream(threads, stopping::within(interrupter, self.open())).await
    }

    async fn open(mut self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let logical = std::mem::take(&mut self.logical.tree);
        let (statement, optimized) = self.logical.height.run(|| {
            let statement = QuerySession::start(&self.engine, &logical);
            let optimized = optimize::optimize(logical, statement.execution_props());
            (statement, optimized)
        });
        let optimized = optimized?;
        let (physical, context) = self.lower(statement, &optimized).await?;
        let (columns, schema) = (self.columns.clone(), schema_of(&self.columns));
        if let Some(explain) = self.explain {
            let lines = explain.describe(&optimized, physical, context).await?;
            return Ok(stream::iter([Ok(RecordBatch::try_new(schema, vec![lines])?)]).boxed());
        }
        let batches = execute_stream(Arc::clone(&physical), context)?;
        Ok(batches
            .map(move |batch| {
                // Its scans pin what workers read.
                let _plan = &physical;
                conform(&batch?, &columns, &schema)
            })
            .boxed())
    }

    async fn lower(
        &self,
        statement: QuerySession,
        optimized: &LogicalPlan,
    ) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        #[cfg(feature = "distributed")]
        if let Some(workers) = &self.workers
            && let Some(spread) =
                super::distributed::spread(&self.engine, workers, optimized).await?
        {
            return Ok(spread);
        }
        Ok((statement.lower(optimized).await?, statement.task_ctx()))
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
