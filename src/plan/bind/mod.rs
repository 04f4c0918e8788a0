//! From syntax to a logical plan, with PostgreSQL's rules for names and types.
//!
//! DataFusion's SQL planner identifies a column by the text of its expression, so it cannot repeat
//! an output name, match names without their case, merge `USING` columns or see two queries out.
//! Here users' names live only in a [`Scope`], which maps each to a column with a name of its own.

pub(crate) mod access;
pub(crate) mod expr;
mod implication;
pub(crate) mod indexes;
pub(crate) mod literal;
pub(crate) mod opaque;
mod parameters;
pub(crate) mod query;
pub(crate) mod scope;
mod subqueries;
pub(crate) mod syntax;
pub(crate) mod typing;
pub(crate) mod value_type;
pub(crate) mod workarounds;
pub(crate) mod write;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, Spanned};

use self::expr::inline::Call;
use self::query::cte::Cte;
use self::scope::{Level, Scope, ScopeColumn};
pub(crate) use self::syntax::{height_of, measure, name_outputs, prepare};
use self::write::WithWrites;
use super::node::{self, Names};
use super::relations::{Purpose, Relations};
use super::source::supplied::Supplied;
use super::stack::{DeepTree, Height};
use super::statement::{ParameterUse, QueryId};
use super::unnest;
use crate::catalog::MAX_COLUMNS;
use crate::error::{Error, Result};
use crate::plan::query::{BoundQuery, Mentions};
use crate::syntax::parse;
use crate::value::{Field, Value};

pub(crate) struct Binder<'a> {
    relations: &'a dyn Relations,
    purpose: Purpose,
    params: &'a [Value],
    /// What has been assumed of each parameter so far.
    parameters: Vec<ParameterUse>,
    /// Whether the point being bound needs the values of parameters, and not placeholders.
    inlines_parameters: bool,
    /// Whether `FOR UPDATE` and `FOR SHARE` are allowed. They are in a whole statement, for which
    /// the session takes the writers' turn, and not in a definition or a `COPY`.
    pub may_lock: bool,
    /// The statement's queries so far, each with its columns and the rows that it is supplied.
    queries: Vec<(LogicalPlan, Vec<Field>, Option<Arc<Supplied>>)>,
    names: Names,
    /// The queries around the point being bound, outermost first.
    levels: Vec<Level>,
    /// The `WITH` queries in reach, outermost first.
    ctes: Vec<Cte>,
    /// The calls whose bodies are being bound, outermost first, and how many there have been.
    calls: Vec<Call<'a>>,
    call_count: usize,
    /// Whether the next `WITH` is the statement's own, and so may have writes.
    takes_writes: bool,
    with_writes: WithWrites,
    /// Each use of a table or a view so far, with the positions of the columns that are named.
    mentions: Vec<(Arc<dyn TableProvider>, BTreeSet<usize>)>,
    /// The height of the tallest view or function body that has been inlined.
    tallest_view: Height,
}

/// A query's result. The plan has exactly these columns, in order.
#[derive(Clone)]
pub(crate) struct Output {
    plan: LogicalPlan,
    columns: Vec<OutputColumn>,
}

#[derive(Clone)]
pub(crate) struct OutputColumn {
    name: String,
    /// The column's value, if that is a literal which a set operation may yet give a type.
    untyped: Option<Expr>,
}

impl OutputColumn {
    fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), untyped: None }
    }
}

/// An expression over the columns of one row.
pub(crate) struct RowExpression {
    pub expr: Expr,
    /// Which of the row's columns it reads, and their fields under the names that it uses.
    pub inputs: Vec<usize>,
    pub fields: Vec<FieldRef>,
}

impl<'a> Binder<'a> {
    pub fn new(relations: &'a dyn Relations, params: &'a [Value]) -> Self {
        Self {
            relations,
            purpose: relations.purpose(),
            params,
            parameters: vec![ParameterUse::Unused; params.len()],
            inlines_parameters: false,
            may_lock: false,
            queries: Vec::new(),
            names: Names::default(),
            levels: Vec::new(),
            ctes: Vec::new(),
            calls: Vec::new(),
            call_count: 0,
            takes_writes: false,
            with_writes: WithWrites::default(),
            mentions: Vec::new(),
            tallest_view: Height(0),
        }
    }

    /// The plan of an outermost query, and its columns as users see them.
    pub fn result(&mut self, query: &ast::Query) -> Result<(LogicalPlan, Vec<Field>)> {
        let Output { plan, columns } = self.query(query)?;
        let field = |(column, field): (OutputColumn, &FieldRef)| {
            Ok(Field::new(column.name, Field::from_arrow(field)?.ty))
        };
        let fields = columns.into_iter().zip(plan.schema().fields()).map(field);
        let fields = fields.collect::<Result<_>>()?;
        Ok((plan, fields))
    }

    pub fn row_expression(
        mut self,
        expr: &ast::Expr,
        inputs: &[(Option<String>, Field)],
    ) -> Result<RowExpression> {
        let mut scope = Scope { is_one_row: true, ..Scope::default() };
        for (table, field) in inputs {
            let column = self.names.column(&field.name);
            let arrow = Arc::new(field.to_arrow().with_name(&column.name));
            let value = node::reference(column, &arrow);
            scope.columns.push(ScopeColumn::new(table.clone(), &field.name, value));
        }
        let columns: Vec<Expr> = scope.columns.iter().map(|c| c.expr.clone()).collect();
        let expr = self.scalar_in(scope, "this expression", |binder| binder.expr(expr))?.0;
        if unnest::has_subquery(&expr) {
            return Err(Error::unsupported("a subquery is not allowed in this expression"));
        }
        let (mut inputs, mut fields) = (Vec::new(), Vec::new());
        for (position, column) in columns.iter().enumerate() {
            if let Expr::OuterReferenceColumn(field, _) = column
                && node::contains(&expr, |part| part == column)
            {
                inputs.push(position);
                fields.push(Arc::clone(field));
            }
        }
        Ok(RowExpression { expr, inputs, fields })
    }

    /// Adds the query that gives the statement's result.
    pub fn add_result(&mut self, query: &ast::Query) -> Result<QueryId> {
        let (plan, columns) = self.result(query)?;
        self.queries.push((plan, columns, None));
        Ok(self.queries.len() - 1)
    }

    /// The queries of a statement whose syntax has this `height`, and what it assumes of parameters.
    pub fn finish_statement(self, height: Height) -> (Vec<BoundQuery>, Vec<ParameterUse>) {
        let height = self.height_over_views(height);
        let query = |(tree, columns, supplied)| {
            let logical = DeepTree { tree, height };
            BoundQuery { logical, columns, supplied, mentions: Vec::new() }
        };
        (self.queries.into_iter().map(query).collect(), self.parameters)
    }

    /// The height of a plan whose own syntax has this `height`, once its views are inlined.
    pub fn height_over_views(&self, height: Height) -> Height {
        Height(height.0 + self.tallest_view.0)
    }

    pub fn into_mentions(self) -> Mentions {
        let list = |(table, columns)| (table, Vec::from_iter(columns));
        self.mentions.into_iter().map(list).collect()
    }

    fn query(&mut self, query: &ast::Query) -> Result<Output> {
        refuse(&[
            (
                !query.locks.is_empty() && !self.may_lock,
                "FOR UPDATE or FOR SHARE inside a definition or COPY",
            ),
            (query.for_clause.is_some(), "FOR XML or FOR JSON"),
            (query.settings.is_some(), "SETTINGS"),
            (query.format_clause.is_some(), "FORMAT"),
            (!query.pipe_operators.is_empty(), "the pipe operator"),
        ])?;
        let outer_ctes = self.ctes.len();
        self.with(query)?;
        let output = match &*query.body {
            ast::SetExpr::Select(select) => self.select(select, Some(query)),
            body => self.set_expr(body).and_then(|output| self.order_output(output, query)),
        };
        self.ctes.truncate(outer_ctes);
        output
    }

    /// An expression that the catalog stores as `sql`, with only the columns of `scope` in reach.
    fn stored_expr(&mut self, sql: &str, scope: Scope) -> Result<Expr> {
        let outer = std::mem::take(&mut self.levels);
        let bound = parse::with_stack_for(sql, || {
            let mut expr = parse::expression(sql)?;
            // This is called to balance the chains of `AND` and `OR`.
            measure(&mut expr);
            prepare(&mut expr)?;
            self.scalar_in(scope, "this expression", |binder| binder.expr(&expr))
        });
        self.levels = outer;
        bound.map(|(value, _)| value).map_err(Error::without_position)
    }
}

/// Fails on the first clause that is present, by its name.
fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, name)) => Err(unsupported(name)),
        None => Ok(()),
    }
}

fn unsupported(what: impl Display) -> Error {
    Error::unsupported(format!("{what} is not supported"))
}

/// Gives `error` the position of `syntax`, unless it has a more exact one.
fn place(error: Error, syntax: &impl Spanned) -> Error {
    if error.position().is_some() {
        return error;
    }
    let start = syntax.span().start;
    error.at(start.line, start.column)
}

fn place_name(error: Error, name: &ast::Ident) -> Error {
    error.at(name.span.start.line, name.span.start.column)
}

fn name_parts(name: &ast::ObjectName) -> Result<Vec<ast::Ident>> {
    let part = |part: &ast::ObjectNamePart| part.as_ident().cloned();
    name.0.iter().map(part).collect::<Option<_>>().ok_or_else(|| unsupported(name))
}

/// The last part of a name, which is all of it but for a schema.
fn last_part(name: &ast::ObjectName) -> Result<&ast::Ident> {
    name.0.last().and_then(ast::ObjectNamePart::as_ident).ok_or_else(|| unsupported(name))
}
