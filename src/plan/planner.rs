//! The way in: from syntax to a [`BoundStatement`], a [`BoundQuery`] or a [`RowExpr`].

use sqlparser::ast::{self, VisitMut};

use super::bind::{self, Binder};
use super::query::BoundQuery;
use super::relations::Relations;
use super::row_expr::RowExpr;
use super::stack::{DeepTree, Height};
use super::statement::{Body, BoundStatement, ValuesRow};
use crate::catalog::{Function, Table};
use crate::error::Result;
use crate::functions::zone;
use crate::syntax::tree;
use crate::value::{Field, Value};

/// Binds one statement, or its parts.
pub(crate) struct Planner<'a> {
    relations: &'a dyn Relations,
    params: &'a [Value],
}

impl<'a> Planner<'a> {
    /// `params` are the values of `$1` and onwards. Text is typed like a quoted literal.
    pub fn new(relations: &'a dyn Relations, params: &'a [Value]) -> Self {
        Self { relations, params }
    }

    /// A query, an `INSERT`, an `UPDATE`, a `DELETE` or a `MERGE`.
    pub fn statement(&self, mut statement: ast::Statement) -> Result<BoundStatement> {
        if let Some(items) = tree::returning_mut(&mut statement) {
            bind::name_outputs(items);
        }
        self.bind(statement, |mut binder, statement, height| {
            binder.may_lock = true;
            let body = match statement {
                ast::Statement::Query(query) if tree::writes_in_with(query).next().is_some() => {
                    Body::Writes(binder.writes(statement, query)?)
                }
                ast::Statement::Query(query) if !tree::writes(query) => {
                    binder.add_result(query)?;
                    Body::Query
                }
                write => Body::Write(Box::new(binder.write(write)?)),
            };
            let (queries, parameters) = binder.finish_statement(height);
            Ok(BoundStatement { body, queries, parameters })
        })
    }

    /// More rows for an `INSERT` into the fields at `positions`, and the queries that they need.
    pub fn values(
        &self,
        table: &Table,
        positions: &[usize],
        values: ast::Values,
    ) -> Result<(Vec<ValuesRow>, Vec<BoundQuery>)> {
        self.bind(values, |mut binder, values, height| {
            let rows = binder.values_rows(table, positions, values)?;
            Ok((rows, binder.finish_statement(height).0))
        })
    }

    /// A query that is part of another statement, such as that of a view or of `COPY`.
    pub fn query(&self, query: ast::Query) -> Result<BoundQuery> {
        self.bind(query, |mut binder, query, height| {
            let (plan, columns) = binder.result(query)?;
            let logical = DeepTree { tree: plan, height: binder.height_over_views(height) };
            Ok(BoundQuery { logical, columns, supplied: None, mentions: binder.into_mentions() })
        })
    }

    /// A scalar expression over `inputs`, each a column with its qualifier. An unqualified name
    /// that several inputs have means the first.
    pub fn expression(
        &self,
        expr: ast::Expr,
        inputs: &[(Option<String>, Field)],
    ) -> Result<RowExpr> {
        self.bind(expr, |binder, expr, height| {
            RowExpr::compile(binder.row_expression(expr, inputs)?, height)
        })
    }

    /// Fails unless the body of `function` is valid.
    pub fn function(&self, function: &'a Function) -> Result<()> {
        let mut binder = Binder::new(self.relations, self.params);
        zone::binding_in(self.relations.zone(), || binder.check_function(function))
    }

    /// Prepares `syntax`, and calls `bind` with it on a stack that is large enough.
    fn bind<S: VisitMut, T>(
        &self,
        mut syntax: S,
        bind: impl FnOnce(Binder<'a>, &S, Height) -> Result<T>,
    ) -> Result<T> {
        let shape = bind::measure(&mut syntax);
        shape.height().run(move || {
            shape.check()?;
            bind::prepare(&mut syntax)?;
            let binder = Binder::new(self.relations, self.params);
            zone::binding_in(self.relations.zone(), || bind(binder, &syntax, shape.height()))
        })
    }
}
