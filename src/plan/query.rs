//! A query whose names and types are settled.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;

use super::shared;
use super::source::view::InlinedView;
use super::stack::DeepTree;
use crate::error::{Error, Result};
use crate::value::Field;
use crate::value::array::schema_of;

/// Each provider that a query reads, with the columns of it that the query names.
pub(crate) type Mentions = Vec<(Arc<dyn TableProvider>, Vec<usize>)>;

/// What binding makes of a query. It is not optimized yet, and belongs to no executor.
pub(crate) struct BoundQuery {
    pub logical: DeepTree<LogicalPlan>,
    pub columns: Vec<Field>,
    pub mentions: Mentions,
}

impl BoundQuery {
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
        Ok(Arc::new(InlinedView { schema: schema_of(&self.columns), plan: self.logical }))
    }

    /// Whether two runs of it may give different rows.
    pub fn varies(&self) -> Result<bool> {
        Ok(self.logical.height.run(|| shared::varies_by_statement(&self.logical.tree))?)
    }

    pub fn scanned_columns(&self) -> &Mentions {
        &self.mentions
    }
}
