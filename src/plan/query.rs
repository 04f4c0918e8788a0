//! A query whose names and types are settled.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;

use super::node;
use super::source::supplied::Supplied;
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
    /// Where its statement puts the rows that it supplies, if the query reads any.
    pub supplied: Option<Arc<Supplied>>,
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

    /// Another plan for the same rows, for one more run.
    pub fn copy(&self) -> Self {
        let height = self.logical.height;
        let logical = DeepTree { tree: height.run(|| self.logical.tree.clone()), height };
        let (columns, supplied) = (self.columns.clone(), self.supplied.clone());
        Self { logical, columns, supplied, mentions: Vec::new() }
    }

    /// Whether it only computes values: for no row, or for each row that its statement supplies.
    pub fn reads_no_table(&self) -> bool {
        let mut plan = &self.logical.tree;
        loop {
            plan = match plan {
                LogicalPlan::Projection(projection) => &projection.input,
                LogicalPlan::Filter(filter) => &filter.input,
                leaf => {
                    return node::is_one_row(leaf)
                        || node::provider(leaf).is_some_and(|rows| rows.is::<Supplied>());
                }
            }
        }
    }

    pub fn scanned_columns(&self) -> &Mentions {
        &self.mentions
    }
}
