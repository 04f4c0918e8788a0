//! How a query ends: its outputs, `DISTINCT`, `ORDER BY` and `LIMIT`.

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, lit};
use sqlparser::ast::{self, OrderByExpr, OrderByKind};

use super::limit::Limit;
use crate::error::{Error, Result};
use crate::plan::bind::expr::window;
use crate::plan::bind::scope::{Level, Scope, ScopeColumn};
use crate::plan::bind::{Binder, Output, OutputColumn, opaque, place, refuse, typing, unsupported};
use crate::plan::node;
use crate::value::same_name;

/// The clauses that end a query, bound but not yet part of the plan.
#[derive(Default)]
pub(crate) struct QueryTail {
    columns: Vec<OutputColumn>,
    /// The outputs, then any other value that the keys below point to.
    exprs: Vec<Expr>,
    order: Vec<(usize, ast::OrderByOptions)>,
    distinct: Option<Distinct>,
    limit: Limit,
}

enum Distinct {
    WholeRow,
    On(Vec<usize>),
}

impl QueryTail {
    pub fn take_exprs(&mut self) -> Vec<Expr> {
        std::mem::take(&mut self.exprs)
    }

    /// Has `ORDER BY` use a key in the place of each value that does not sort as it is held.
    fn sort_by_keys(&mut self) -> Result<()> {
        for (position, _) in &mut self.order {
            let key = opaque::sort_key(self.exprs[*position].clone())?;
            if key != self.exprs[*position] {
                *position = self.exprs.len();
                self.exprs.push(key);
            }
        }
        Ok(())
    }

    /// The values after the outputs, which only order or tell apart the rows.
    pub fn keys_mut(&mut self) -> &mut [Expr] {
        &mut self.exprs[self.columns.len()..]
    }

    /// The keys of `ORDER BY`, where `values` stand for `exprs`.
    fn sort_keys(&self, values: &[Expr]) -> Vec<SortExpr> {
        let key = |(position, options): &(usize, _)| sort_key(values[*position].clone(), options);
        self.order.iter().map(key).collect()
    }
}

/// Nulls sort as if they were larger than any value.
fn sort_key(expr: Expr, options: &ast::OrderByOptions) -> SortExpr {
    let ascending = options.asc.unwrap_or(true);
    expr.sort(ascending, options.nulls_first.unwrap_or(!ascending))
}

impl Binder<'_> {
    /// The `ORDER BY` of a window or an aggregate.
    pub(crate) fn sort_keys(&mut self, keys: &[OrderByExpr]) -> Result<Vec<SortExpr>> {
        let key = |key: &OrderByExpr| {
            refuse(&[(key.with_fill.is_some(), "WITH FILL")])?;
            Ok(sort_key(opaque::sort_key(typing::settle(self.expr(&key.expr)?))?, &key.options))
        };
        keys.iter().map(key).collect()
    }

    /// Applies the `ORDER BY` and `LIMIT` of `query` to a body that is not a plain `SELECT`.
    pub(crate) fn order_output(&mut self, output: Output, query: &ast::Query) -> Result<Output> {
        if query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none() {
            return Ok(output);
        }
        let names = output.columns.into_iter().map(|column| column.name);
        let outputs: Vec<_> = names.zip(node::references(&output.plan)).collect();
        let columns =
            outputs.iter().map(|(name, value)| ScopeColumn::new(None, name, value.clone()));
        let scope = Scope { columns: columns.collect(), is_one_row: false };
        let level =
            Level { scope, outputs, scalar_clause: Some("this ORDER BY"), ..Level::default() };
        let (mut tail, _) = self.within(level, |binder| binder.tail(None, Some(query)))?;
        let exprs = tail.take_exprs();
        self.stack_tail(output.plan, tail, exprs)
    }

    /// Binds the clauses that end the innermost level, whose outputs are known.
    pub(crate) fn tail(
        &mut self,
        distinct: Option<&ast::Distinct>,
        query: Option<&ast::Query>,
    ) -> Result<QueryTail> {
        let mut tail = QueryTail::default();
        for (name, value) in &self.level()?.outputs {
            let untyped = typing::is_untyped_text(value).then(|| value.clone());
            tail.columns.push(OutputColumn { name: name.clone(), untyped });
            tail.exprs.push(typing::settle(value.clone()));
        }
        if let Some(order_by) = query.and_then(|query| query.order_by.as_ref()) {
            let keys = match (&order_by.kind, &order_by.interpolate) {
                (OrderByKind::Expressions(keys), None) => &keys[..],
                (OrderByKind::All(options), None) => {
                    tail.order.extend((0..tail.columns.len()).map(|at| (at, *options)));
                    &[]
                }
                _ => return Err(unsupported(order_by)),
            };
            for key in keys {
                refuse(&[(key.with_fill.is_some(), "WITH FILL")])?;
                let position = self.key_position(&key.expr, "ORDER BY", &mut tail.exprs)?;
                if tail.order.iter().all(|(earlier, _)| *earlier != position) {
                    tail.order.push((position, key.options));
                }
            }
        }
        tail.distinct = match distinct {
            None | Some(ast::Distinct::All) => None,
            Some(ast::Distinct::Distinct) if tail.exprs.len() > tail.columns.len() => {
                return Err(Error::syntax(
                    "with SELECT DISTINCT, ORDER BY can only use the select list",
                ));
            }
            Some(ast::Distinct::Distinct) => Some(Distinct::WholeRow),
            Some(ast::Distinct::On(keys)) => {
                let key = |key| self.key_position(key, "DISTINCT ON", &mut tail.exprs);
                let keys = keys.iter().map(key).collect::<Result<Vec<_>>>()?;
                let leading = tail.order.iter().take_while(|(key, _)| keys.contains(key)).count();
                let covered = |key| tail.order[..leading].iter().any(|(other, _)| other == key);
                if leading < tail.order.len() && !keys.iter().all(covered) {
                    return Err(Error::syntax("ORDER BY must start with the keys of DISTINCT ON"));
                }
                Some(Distinct::On(keys))
            }
        };
        tail.sort_by_keys()?;
        if let Some(query) = query {
            tail.limit = self.limit(query)?;
        }
        Ok(tail)
    }

    /// Where in `exprs` the value of a key is, adding it if need be.
    fn key_position(
        &mut self,
        key: &ast::Expr,
        clause: &str,
        exprs: &mut Vec<Expr>,
    ) -> Result<usize> {
        if let Some(position) = self.output_position(key, clause).map_err(|e| place(e, key))? {
            return Ok(position);
        }
        let value = typing::settle(self.expr(key)?);
        Ok(exprs.iter().position(|other| *other == value).unwrap_or_else(|| {
            exprs.push(value);
            exprs.len() - 1
        }))
    }

    /// The output column that `key` means, if it is a number or the bare name of one.
    pub(crate) fn output_position(
        &mut self,
        key: &ast::Expr,
        clause: &str,
    ) -> Result<Option<usize>> {
        let outputs = &self.level()?.outputs;
        match key {
            ast::Expr::Nested(inner) => self.output_position(inner, clause),
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Number(digits, _), ..
            }) => match digits.parse::<usize>() {
                Ok(number) if (1..=outputs.len()).contains(&number) => Ok(Some(number - 1)),
                _ => Err(Error::syntax(format!("{clause} {digits} is not in the select list"))),
            },
            ast::Expr::Identifier(name) => {
                let named = |output: &(String, Expr)| same_name(&output.0, &name.value);
                let Some(first) = outputs.iter().position(named) else { return Ok(None) };
                if outputs.iter().any(|output| named(output) && output.1 != outputs[first].1) {
                    return Err(Error::ambiguous_column(format!(
                        "{clause} \"{}\" is ambiguous",
                        name.value
                    )));
                }
                Ok(Some(first))
            }
            _ => Ok(None),
        }
    }

    /// Runs the set-returning functions among `exprs`, which are the tail's.
    ///
    /// As in PostgreSQL, they run as if after an `ORDER BY` that does not use them: `DISTINCT ON`
    /// picks its rows first, and the values of one row stay in their order.
    pub(crate) fn expand_outputs(
        &mut self,
        mut plan: LogicalPlan,
        tail: &mut QueryTail,
        exprs: &mut Vec<Expr>,
    ) -> Result<LogicalPlan> {
        if !exprs.iter().any(window::gives_rows) {
            return Ok(plan);
        }
        let mut positions: Vec<usize> = tail.order.iter().map(|(key, _)| *key).collect();
        if let Some(Distinct::On(keys)) = &tail.distinct {
            positions.extend(keys);
        }
        if tail.order.is_empty()
            || matches!(tail.distinct, Some(Distinct::WholeRow))
            || positions.iter().any(|key| window::gives_rows(&exprs[*key]))
        {
            return self.expand_sets(plan, exprs);
        }
        positions.sort_unstable();
        positions.dedup();
        let mut keys: Vec<Expr> = positions.iter().map(|key| exprs[*key].clone()).collect();
        plan = self.join_subqueries(plan, &mut keys)?;
        (plan, keys) = node::extend(plan, keys, &mut self.names)?;
        for (position, key) in positions.into_iter().zip(keys) {
            exprs[position] = key;
        }
        if let Some(Distinct::On(keys)) = tail.distinct.take() {
            plan = self.first_of_each(plan, &keys, tail.sort_keys(exprs), exprs)?;
        }
        plan = self.expand_sets(plan, exprs)?;
        // One more key would leave no ties.
        if !tail.limit.with_ties {
            let number;
            (plan, number) =
                node::number_rows(plan, "row_number", Default::default(), &mut self.names)?;
            tail.order.push((exprs.len(), ast::OrderByOptions::default()));
            exprs.push(number);
        }
        Ok(plan)
    }

    /// `DISTINCT ON`: the first row in `order` for each value of `keys`, which point into `values`.
    fn first_of_each(
        &mut self,
        plan: LogicalPlan,
        keys: &[usize],
        order: Vec<SortExpr>,
        values: &[Expr],
    ) -> Result<LogicalPlan> {
        let keys = keys.iter().map(|position| values[*position].clone()).collect();
        let (numbered, number) =
            node::number_rows(plan, "row_number", (keys, order), &mut self.names)?;
        node::filter(numbered, vec![number.eq(lit(1_i64))])
    }

    /// Puts `tail` on top of `plan`. `exprs` are the tail's, as earlier clauses have left them.
    pub(crate) fn stack_tail(
        &mut self,
        plan: LogicalPlan,
        tail: QueryTail,
        mut exprs: Vec<Expr>,
    ) -> Result<Output> {
        let plan = self.join_subqueries(plan, &mut exprs)?;
        let names = tail.columns.iter().map(|column| column.name.as_str());
        let mut columns: Vec<Expr> = Vec::new();
        for (expr, name) in exprs.into_iter().zip(names.chain(std::iter::repeat("key"))) {
            let is_input = node::as_column(&expr).is_some_and(|column| node::has(&plan, column));
            let keeps_name = is_input && !columns.contains(&expr);
            columns.push(if keeps_name {
                expr
            } else {
                node::named(expr, &self.names.column(name))
            });
        }
        let mut plan = node::project(plan, columns)?;
        let mut values = node::references(&plan);
        let order = tail.sort_keys(&values);
        match tail.distinct {
            Some(Distinct::WholeRow) => plan = node::distinct(plan)?,
            Some(Distinct::On(keys)) => {
                plan = self.first_of_each(plan, &keys, order.clone(), &values)?;
            }
            None => {}
        }
        plan = self.sort_and_limit(plan, order, tail.limit)?;
        if plan.schema().fields().len() > tail.columns.len() {
            values.truncate(tail.columns.len());
            plan = node::project(plan, values)?;
        }
        Ok(Output { plan, columns: tail.columns })
    }
}
