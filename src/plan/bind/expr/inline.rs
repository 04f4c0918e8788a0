//! Calls of functions in `LANGUAGE sql`. The body takes the place of the call, so that no executor
//! knows of such functions, and indexes serve the conditions in them:
//!
//! ```text
//! gross(price)        SELECT $1 * 1.2                       price * 1.2
//! owner(c.id)         SELECT name FROM p WHERE car = $1     (SELECT name FROM p WHERE car = c.id LIMIT 1)
//! FROM cars_of(7)     SELECT * FROM c WHERE owner = $1      LATERAL (SELECT * FROM c WHERE owner = 7)
//! ```

use std::ops::ControlFlow;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, ScalarUDF};
use sqlparser::ast::{self, CastKind, Ident, SelectItem, SetExpr};

use super::overloads::{Overload, written_type};
use super::shorthand::is_shorthand;
use super::window::is_late;
use crate::catalog::{Function, Parameter};
use crate::error::{Error, ErrorKind, Result};
use crate::functions::is_statement_time;
use crate::functions::registry::REGISTRY;
use crate::plan::bind::expr::call::returns_rows;
use crate::plan::bind::scope::Scope;
use crate::plan::bind::{Binder, Output, OutputColumn, access, measure, prepare, typing};
use crate::plan::stack::Height;
use crate::plan::{node, unnest};
use crate::syntax::names::last_part;
use crate::syntax::{parse, tree, walk};
use crate::value::same_name;

/// Bodies that each call another twice, or use an argument twice, grow exponentially.
const MAX_CALLS: usize = 10_000;
const MAX_ARGUMENT_PARTS: usize = 50_000;

/// A call whose function's body is being bound.
pub(crate) struct Call<'a> {
    function: &'a Function,
    /// The value of each parameter, and how often the body has used it.
    arguments: Vec<(Expr, usize)>,
    /// Whether the call stands where it is evaluated for each row of some table.
    is_per_row: bool,
    /// Whether the body has called a function such as `random()`.
    is_volatile: bool,
}

/// Whether `expr` may have another value each time that it is evaluated.
fn varies(expr: &Expr) -> bool {
    node::contains(expr, |part| part.is_volatile_node() && !is_statement_time(part))
}

/// The expression that `query` gives, if it is only `SELECT expression`.
fn lone_expression(query: &ast::Query) -> Option<&ast::Expr> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let ([SelectItem::UnnamedExpr(expr)] | [SelectItem::ExprWithAlias { expr, .. }]) =
        &select.projection[..]
    else {
        return None;
    };
    let needs_query = walk::expressions(expr, |part| {
        let ast::Expr::Function(call) = part else { return ControlFlow::Continue(()) };
        let name = last_part(&call.name).map_or(String::new(), |name| name.value.to_lowercase());
        let is_aggregate = REGISTRY.aggregate.contains_key(&name) || is_shorthand(&name);
        match call.over.is_some() || is_aggregate || returns_rows(&name) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    let is_alone = select.from.is_empty() && select.selection.is_none() && tree::is_plain(select);
    let is_bare = query.with.is_none() && tree::has_only_with(query);
    (is_alone && is_bare && needs_query.is_continue()).then_some(expr)
}

impl<'a> Binder<'a> {
    pub(super) fn is_inside(&self, function: &Function) -> bool {
        self.calls.iter().any(|call| std::ptr::eq(call.function, function))
    }

    /// If the built-in `function` is volatile, so are all the bodies that are being bound.
    pub(super) fn note_call(&mut self, function: &ScalarUDF) {
        if !self.calls.is_empty() && varies(&function.call(Vec::new())) {
            self.calls.iter_mut().for_each(|call| call.is_volatile = true);
        }
    }

    /// The argument number `position` of the function whose body this is.
    pub(crate) fn argument_at(&mut self, position: usize) -> Option<Expr> {
        let (value, uses) = self.calls.last_mut()?.arguments.get_mut(position)?;
        *uses += 1;
        Some(value.clone())
    }

    /// The argument that a name means, with the function's own name before it or without.
    pub(crate) fn argument_named(&mut self, parts: &[Ident]) -> Result<Option<Expr>> {
        let Some(Call { function, .. }) = self.calls.last() else { return Ok(None) };
        let (name, inner) = match parts {
            [own, name, inner @ ..] if same_name(&own.value, &function.name) => (name, inner),
            [name, inner @ ..] => (name, inner),
            [] => return Ok(None),
        };
        let position = function.parameters.iter().position(|p| same_name(&p.name, &name.value));
        let value = position.and_then(|position| self.argument_at(position));
        value.map(|value| inner.iter().try_fold(value, access::field)).transpose()
    }

    /// Fails unless the body of `function` can be bound, and gives what it is declared to.
    pub fn check_function(&mut self, function: &'a Function) -> Result<()> {
        let arguments = vec![Some(node::null()); function.parameters.len()];
        let bind = |binder: &mut Self| binder.inline_rows(Overload { function, arguments });
        self.scalar_in(Scope::default(), "FROM", bind).map(drop)
    }

    /// The value of a call in an expression.
    pub(super) fn inline(&mut self, overload: Overload<'a>) -> Result<Expr> {
        let function = overload.function;
        let [column] = &function.columns[..] else {
            let name = &function.name;
            return Err(Error::unsupported(format!(
                "{name} gives several columns, so it must stand in FROM"
            )));
        };
        if function.returns_set {
            let rows = self.inline_rows(overload)?.plan;
            let list = self.list_of_rows(rows)?;
            return self.set_returning_call("unnest", vec![list]);
        }
        self.inside(overload, |binder, query| {
            let value = match lone_expression(query) {
                Some(expr) => binder.expr(expr)?,
                None => {
                    let rows = binder.body_rows(function, query)?;
                    binder.scalar_subquery(rows)?
                }
            };
            if unnest::has_subquery(&value) {
                binder.require_repeatable()?;
            }
            let value = binder.as_declared(value, column)?;
            let Some(has_all) = binder.strictness(function) else { return Ok(value) };
            typing::only_if(has_all, value, &function.name)
        })
    }

    /// The rows of a call. A function that returns no set gives exactly one.
    pub(crate) fn inline_rows(&mut self, overload: Overload<'a>) -> Result<Output> {
        let function = overload.function;
        let plan = self.inside(overload, |binder, query| {
            let rows = binder.body_rows(function, query)?;
            binder.require_repeatable()?;
            let mut values = Vec::new();
            for (value, column) in node::references(&rows).into_iter().zip(&function.columns) {
                let value = binder.as_declared(value, column)?;
                values.push(node::named(value, &binder.names.column(&function.name)));
            }
            let mut rows = node::project(rows, values)?;
            if let Some(condition) = binder.strictness(function) {
                let columns = node::references(&rows);
                rows = node::project(binder.filter(rows, condition)?, columns)?;
            }
            if function.returns_set {
                return Ok(rows);
            }
            let columns = node::references(&rows);
            node::project(
                binder.lateral_join(node::one_row(), rows, JoinType::Left, Vec::new())?,
                columns,
            )
        })?;
        let name = |column: &Parameter| match column.name.as_str() {
            "" => OutputColumn::new(&function.name),
            own => OutputColumn::new(own),
        };
        Ok(Output { plan, columns: function.columns.iter().map(name).collect() })
    }

    /// Calls `bind` with the function's body, where only its own arguments are in reach.
    fn inside<T>(
        &mut self,
        Overload { function, arguments }: Overload<'a>,
        bind: impl FnOnce(&mut Self, &ast::Query) -> Result<T>,
    ) -> Result<T> {
        if self.is_inside(function) {
            return Err(Error::unsupported(format!(
                "function \"{}\" calls itself; use WITH RECURSIVE",
                function.name
            )));
        }
        self.call_count += 1;
        let mut parts = 0;
        for argument in arguments.iter().flatten() {
            node::contains(argument, |_| {
                parts += 1;
                false
            });
        }
        if self.call_count > MAX_CALLS || parts > MAX_ARGUMENT_PARTS {
            return Err(Error::limit("the functions of the statement are nested too deeply"));
        }
        let is_per_row = self.levels.iter().any(|level| !level.scope.columns.is_empty())
            || self.calls.last().is_some_and(|outer| outer.is_per_row);
        let mut call = Call { function, arguments: Vec::new(), is_per_row, is_volatile: false };
        for (parameter, given) in function.parameters.iter().zip(arguments) {
            let default = parameter.default.as_deref().unwrap_or("NULL");
            let value = given.map_or_else(|| self.stored_expr(default, Scope::default()), Ok)?;
            call.arguments.push((self.as_declared(value, parameter)?, 0));
        }
        self.calls.push(call);
        let outer = (std::mem::take(&mut self.levels), std::mem::take(&mut self.ctes));
        let beside = std::mem::replace(&mut self.tallest_view, Height(0));
        let bound = parse::with_stack_for(&function.body, || {
            let mut query = parse::function_body(&function.body)?;
            parse::refuse("a function", &[(tree::writes(&query), "writes")])?;
            let shape = measure(&mut query);
            shape.check()?;
            prepare(&mut query)?;
            let (bound, _) = self.scalar_in(Scope::default(), "FROM", |b| bind(b, &query))?;
            self.tallest_view = beside.max(self.height_over_views(shape.height()));
            Ok(bound)
        });
        (self.levels, self.ctes) = outer;
        let mut arguments = self.calls.pop().into_iter().flat_map(|call| call.arguments);
        let bound = match arguments.any(|(value, uses)| uses > 1 && varies(&value)) {
            true => Err(volatile_argument()),
            false => bound,
        };
        bound.map_err(|error: Error| match error.kind() {
            // It may come from a hundred calls deep, which would each add their name.
            ErrorKind::Limit => error.without_position(),
            _ => error.without_position().context(format!("in function \"{}\"", function.name)),
        })
    }

    /// The rows of `query`, which is the body of `function`. Unless that returns a set, only the first.
    fn body_rows(&mut self, function: &Function, query: &ast::Query) -> Result<LogicalPlan> {
        let mut rows = self.query(query)?.plan;
        let columns = node::references(&rows);
        if columns.len() != function.columns.len() {
            return Err(Error::type_mismatch(format!(
                "its query has {} columns, and its result {}",
                columns.len(),
                function.columns.len()
            )));
        }
        if !function.returns_set {
            let (unordered, order) = node::expose_order(rows, &mut self.names)?;
            rows = node::project(node::limit(node::sort(unordered, order)?, 0, Some(1)), columns)?;
        }
        Ok(rows)
    }

    /// Fails if a body that is a subquery would not run once for each call. A subquery is run once
    /// for all rows that give it equal arguments, and evaluates an argument for each of its own rows.
    fn require_repeatable(&self) -> Result<()> {
        let Some(call) = self.calls.last() else { return Ok(()) };
        if call.arguments.iter().any(|(value, _)| varies(value) || is_late(value)) {
            return Err(volatile_argument());
        }
        if call.is_volatile && call.is_per_row {
            return Err(Error::unsupported(
                "a query that calls a function such as random() cannot be run again for each row",
            ));
        }
        Ok(())
    }

    /// For a `STRICT` function, the test that no argument is null.
    fn strictness(&mut self, function: &Function) -> Option<Expr> {
        if !function.strict {
            return None;
        }
        let positions = 0..function.parameters.len();
        let tests = positions.filter_map(|at| self.argument_at(at)).map(Expr::is_not_null);
        let tests: Vec<_> = tests.collect();
        (!tests.is_empty()).then(|| node::combine(Operator::And, tests))
    }

    fn as_declared(&mut self, value: Expr, parameter: &Parameter) -> Result<Expr> {
        match written_type(parameter)? {
            Some(written) => self.cast(value, &written, &CastKind::Cast),
            None => Ok(typing::settle(value)),
        }
    }
}

fn volatile_argument() -> Error {
    Error::unsupported(
        "an argument with a window or a function such as random() must be computed in a subquery first",
    )
}
