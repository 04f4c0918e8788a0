//! The way in: from a statement's syntax to a [`BoundQuery`] or a [`RowExpr`].

use sqlparser::ast;

use super::bind::{self, Binder};
use super::query::BoundQuery;
use super::relations::Relations;
use super::row_expr::RowExpr;
use super::stack::DeepTree;
use crate::error::Result;
use crate::value::{Field, Value};

/// Plans the queries and expressions of one statement.
pub(crate) struct Planner<'a> {
    relations: &'a dyn Relations,
    params: &'a [Value],
}

impl<'a> Planner<'a> {
    /// `params` are the values of `$1` and onwards. Text is typed like a quoted literal.
    pub fn new(relations: &'a dyn Relations, params: &'a [Value]) -> Self {
        Self { relations, params }
    }

    pub fn query(&self, mut query: ast::Query) -> Result<BoundQuery> {
        let shape = bind::measure(&mut query);
        shape.height().run(move || {
            shape.check()?;
            bind::prepare(&mut query)?;
            let mut binder = Binder::new(self.relations, self.params);
            let (plan, columns) = binder.statement(&query)?;
            let height = shape.height_over(binder.tallest_view());
            let logical = DeepTree { tree: plan, height };
            Ok(BoundQuery { logical, columns, mentions: binder.into_mentions() })
        })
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
