//! The way in: from a statement's syntax to a [`Plan`] or a [`RowExpr`].

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;
use sqlparser::ast;

use super::bind::{self, Binder};
use super::row_expr::RowExpr;
use crate::error::Result;
use crate::execute::batches::engine::Engine;
use crate::execute::batches::explain::Explain;
use crate::execute::batches::plan::Plan;
use crate::shard::Moment;
use crate::value::{Field, Value};

/// A provider's field with this key in its metadata can be named, but is left out of `*`.
pub(crate) const HIDDEN_KEY: &str = "silt.hidden";

/// What a statement's names refer to.
pub(crate) trait Relations {
    /// The table or view with this name, in parts as it was typed.
    fn table(&self, name: &[String]) -> Result<Arc<dyn TableProvider>>;

    /// The same as it was at `moment`.
    fn table_at(&self, name: &[String], moment: &Moment) -> Result<Arc<dyn TableProvider>>;

    /// The rows of a function in `FROM`, or `None` if there is no such function here.
    fn table_function(
        &self,
        name: &str,
        args: Vec<(Option<String>, Value)>,
    ) -> Result<Option<Arc<dyn TableProvider>>>;

    /// A function that is bound to the statement, such as `nextval`. `name` is in lower case.
    fn function(&self, name: &str) -> Option<Arc<ScalarUDF>>;
}

/// The processes over which scans of sharded tables are spread.
#[derive(Clone)]
#[cfg_attr(not(feature = "distributed"), expect(dead_code))]
pub(crate) struct Workers {
    /// Each a host and a port.
    pub addresses: Arc<[String]>,
    /// Where they find the database.
    pub location: Option<String>,
}

/// Plans the queries and expressions of one statement.
pub(crate) struct Planner<'a> {
    engine: &'a Engine,
    relations: &'a dyn Relations,
    params: &'a [Value],
    workers: Option<Workers>,
}

impl<'a> Planner<'a> {
    /// `params` are the values of `$1` and onwards. Text is typed like a quoted literal.
    pub fn new(
        engine: &'a Engine,
        relations: &'a dyn Relations,
        params: &'a [Value],
        workers: Option<Workers>,
    ) -> Self {
        Self { engine, relations, params, workers }
    }

    pub fn query(&self, mut query: ast::Query) -> Result<Plan> {
        let shape = bind::measure(&mut query);
        shape.height().run(move || {
            shape.check()?;
            bind::prepare(&mut query)?;
            let mut binder = Binder::new(self.relations, self.params);
            let (plan, columns) = binder.statement(&query)?;
            let height = shape.height_over(binder.tallest_view());
            Ok(Plan::new(self.engine.clone(), plan, height, columns, binder.into_mentions())
                .on(self.workers.clone()))
        })
    }

    pub fn explain(&self, query: ast::Query, analyze: bool, verbose: bool) -> Result<Plan> {
        Ok(self.query(query)?.explained(Explain { analyze, verbose }))
    }

    /// A scalar expression over `inputs`, each a column with its qualifier. An unqualified name
    /// that several inputs have means the first.
    pub fn expression(
        &self,
        mut expr: ast::Expr,
        inputs: &[(Option<String>, Field)],
    ) -> Result<RowExpr> {
        let shape = bind::measure(&mut expr);
        shape.height().run(move || {
            shape.check()?;
            bind::prepare(&mut expr)?;
            let bound = Binder::new(self.relations, self.params).row_expression(&expr, inputs)?;
            RowExpr::compile(bound, shape.height())
        })
    }
}
