//! `WITH` queries, recursive ones too.

use std::convert::Infallible;
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, CteAsMaterialized, SetExpr, SetOperator};

use super::from;
use super::set_operation::{Branch, duplicates_of};
use crate::error::{Error, Result};
use crate::plan::bind::syntax::written_column;
use crate::plan::bind::{Binder, Output, last_part, place_name, refuse, typing};
use crate::plan::node::Duplicates;
use crate::plan::{node, shared};
use crate::syntax::{tree, walk};
use crate::value::{Type, same_name};

pub(crate) struct Cte {
    name: String,
    output: Output,
    uses: usize,
}

impl Binder<'_> {
    /// Binds the `WITH` queries of `query` and brings them into reach.
    pub(crate) fn with(&mut self, query: &ast::Query) -> Result<()> {
        let Some(with) = &query.with else { return Ok(()) };
        let takes_writes = std::mem::take(&mut self.takes_writes);
        for (position, cte) in with.cte_tables.iter().enumerate() {
            let name = &cte.alias.name;
            if with.cte_tables[..position]
                .iter()
                .any(|other| same_name(&other.alias.name.value, &name.value))
            {
                let problem = format!("WITH query \"{}\" is named twice", name.value);
                return Err(place_name(Error::syntax(problem), name));
            }
            let output = if takes_writes && tree::write_inside(&cte.query).is_some() {
                let is_read = uses_of(name, query) > written_uses_of(name, query);
                let Some(output) = self.write_in_with(&cte.query, is_read).transpose() else {
                    continue;
                };
                output
            } else if with.recursive {
                self.recursive(cte)
            } else {
                self.query(&cte.query)
            };
            let mut output = output.map_err(|error| place_name(error, name))?;
            from::rename_columns(output.columns.iter_mut().map(|c| &mut c.name), &cte.alias)?;
            // Every use must see the same rows.
            output.plan = match cte.materialized {
                Some(CteAsMaterialized::Materialized) => {
                    shared::share(output.plan, &mut self.names)?
                }
                _ if shared::varies(&output.plan)? && uses_of(name, query) > 1 => {
                    shared::share(output.plan, &mut self.names)?
                }
                None if !self.purpose.is_kept()
                    && uses_of(name, query) > 1
                    && shared::groups(&output.plan)?
                    && !output.columns.iter().any(|own| meets_constant(&own.name, query)) =>
                {
                    shared::share(output.plan, &mut self.names)?
                }
                _ => output.plan,
            };
            self.ctes.push(Cte { name: name.value.clone(), output, uses: 0 });
        }
        Ok(())
    }

    /// The rows of the `WITH` query called `name`, in columns of their own.
    pub(crate) fn cte(&mut self, name: &str) -> Result<Option<Output>> {
        let Some(cte) = self.ctes.iter_mut().rfind(|cte| same_name(&cte.name, name)) else {
            return Ok(None);
        };
        cte.uses += 1;
        let Output { plan, columns } = cte.output.clone();
        let names: Vec<Column> = columns.iter().map(|c| self.names.column(&c.name)).collect();
        Ok(Some(Output { plan: node::rename(plan, &names)?, columns }))
    }

    fn recursive(&mut self, cte: &ast::Cte) -> Result<Output> {
        let query = &cte.query;
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } =
            &*query.body
        else {
            return self.query(query);
        };
        let outer = self.ctes.len();
        self.with(query)?;
        let duplicates = duplicates_of(set_quantifier)?;
        let start = self.set_expr(left)?;
        let mut types: Vec<DataType> =
            start.plan.schema().fields().iter().map(|f| f.data_type().clone()).collect();
        let marks = start.clone().into_branch().1;
        let mut marks = marks.iter().map(typing::marked_type).collect::<Result<Vec<_>>>()?;
        // The step may widen a column, and must then be bound again for the wider input.
        let output = loop {
            let (step, work_table) = self.step(cte, &start, (&types, &marks), right)?;
            let Some(work_table) = work_table else {
                let union =
                    self.set_operation(SetOperator::Union, duplicates, vec![start, step])?;
                break self.order_output(union, query)?;
            };
            let ordered =
                query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
            refuse(&[(ordered, "ORDER BY or LIMIT in a recursive query")])?;
            let step = step.into_branch();
            let wider = widened(&types, &step.1)?;
            let common = common_marks(&marks, &wider, &step.1)?;
            if wider == types && common == marks {
                break self.iterate(work_table, start, step, (&types, &marks), duplicates)?;
            }
            (types, marks) = (wider, common);
        };
        self.ctes.truncate(outer);
        Ok(output)
    }

    /// Binds the part after `UNION`. Also gives the name of its work table, if it reads that.
    fn step(
        &mut self,
        cte: &ast::Cte,
        start: &Output,
        (types, marks): Columns<'_>,
        step: &SetExpr,
    ) -> Result<(Output, Option<String>)> {
        let name = self.names.table(&cte.alias.name.value);
        let mut columns = start.columns.clone();
        from::rename_columns(columns.iter_mut().map(|column| &mut column.name), &cte.alias)?;
        let plan = marked(node::work_table(name.table(), types.iter())?, marks)?;
        let output = Output { plan, columns };
        self.ctes.push(Cte { name: cte.alias.name.value.clone(), output, uses: 0 });
        let step = self.set_expr(step)?;
        match self.ctes.pop().map_or(0, |cte| cte.uses) {
            0 => Ok((step, None)),
            1 => Ok((step, Some(name.table().to_owned()))),
            _ => Err(Error::syntax("a recursive query may refer to itself only once")),
        }
    }

    fn iterate(
        &mut self,
        work_table: String,
        start: Output,
        step: Branch,
        (types, marks): Columns<'_>,
        duplicates: Duplicates,
    ) -> Result<Output> {
        let mut columns = start.columns.clone();
        columns.iter_mut().for_each(|column| column.untyped = None);
        let term = |(plan, values): Branch| {
            let values = values.into_iter().zip(types).map(|(value, ty)| typing::plain(value, ty));
            node::numbered_columns(plan, values.collect::<Result<_>>()?)
        };
        let plan =
            node::recursion(work_table, term(start.into_branch())?, term(step)?, duplicates)?;
        Ok(Output { plan: marked(plan, marks)?, columns })
    }
}

/// The Arrow types of a recursion's columns, and for each its marked type, if it has one.
type Columns<'a> = (&'a [DataType], &'a [Option<Type>]);

/// `plan` with the marks of its columns. Rows go round a recursion without them, since DataFusion
/// refuses parts whose marks differ.
fn marked(plan: LogicalPlan, marks: &[Option<Type>]) -> Result<LogicalPlan> {
    if marks.iter().all(Option::is_none) {
        return Ok(plan);
    }
    let mark = |(value, mark): (Expr, &Option<Type>)| match mark {
        Some(ty) => typing::cast_as(value, ty),
        None => Ok(value),
    };
    let values = node::references(&plan).into_iter().zip(marks).map(mark).collect::<Result<_>>()?;
    node::numbered_columns(plan, values)
}

/// The marks that hold for both the rows so far and those of a step, once they have `types`.
fn common_marks(
    marks: &[Option<Type>],
    types: &[DataType],
    step: &[Expr],
) -> Result<Vec<Option<Type>>> {
    let common = |((mark, ty), value): ((&Option<Type>, &DataType), &Expr)| {
        let mut sides = vec![mark.clone().unwrap_or(Type::Text)];
        if !typing::known_type(value)?.is_null() {
            sides.push(typing::type_of_expr(value)?);
        }
        Ok(typing::mark_of(&sides, ty))
    };
    marks.iter().zip(types).zip(step).map(common).collect()
}

/// How often `query` reads a table called `name`.
fn uses_of(name: &ast::Ident, query: &ast::Query) -> usize {
    let mut uses = 0;
    let ControlFlow::<Infallible>::Continue(()) = walk::relations(query, |table| {
        uses +=
            usize::from(last_part(table).is_ok_and(|table| same_name(&table.value, &name.value)));
        ControlFlow::Continue(())
    });
    uses
}

/// Whether `query` compares a column called `name` with a constant, a list or a range. A copy of a `WITH`
/// query for each use can then apply that filter early, which saves more than running it once does.
fn meets_constant(name: &str, query: &ast::Query) -> bool {
    let is_column =
        |expr: &ast::Expr| written_column(expr).is_some_and(|own| same_name(&own.value, name));
    let is_constant = |expr: &ast::Expr| {
        let found = walk::expressions(expr, |part| match part {
            ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        found.is_continue()
    };
    let found = walk::expressions(query, |expr| match expr {
        ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right }
            if is_column(left) && is_constant(right) || is_column(right) && is_constant(left) =>
        {
            ControlFlow::Break(())
        }
        ast::Expr::InList { expr, .. } | ast::Expr::Between { expr, .. } if is_column(expr) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// How many of the [`uses_of`] `name` are the targets of writes, which never mean a `WITH` query.
fn written_uses_of(name: &ast::Ident, query: &ast::Query) -> usize {
    let writes = tree::writes_in_with(query).chain([query]).filter_map(tree::write_inside);
    let targets = writes.filter_map(tree::written_table).filter_map(|table| last_part(table).ok());
    targets.filter(|table| same_name(&table.value, &name.value)).count()
}

/// The types that hold both the rows so far and those of a step.
fn widened(types: &[DataType], step: &[Expr]) -> Result<Vec<DataType>> {
    if types.len() != step.len() {
        let (a, b) = (types.len(), step.len());
        return Err(Error::syntax(format!("UNION cannot mix rows of {a} and {b} columns")));
    }
    let widen = |(before, value): (&DataType, &Expr)| {
        let after = typing::known_type(value)?;
        match (before, typing::common_type(before, &after)) {
            // A product's scale would grow with each step.
            (DataType::Decimal128(38, _), Some(DataType::Decimal128(..))) => Ok(before.clone()),
            (_, Some(DataType::Decimal128(_, scale))) if *before != after => {
                Ok(DataType::Decimal128(38, scale))
            }
            (_, Some(DataType::Null)) => Ok(DataType::Null),
            (_, Some(common)) => Ok(Type::from_arrow(&common)?.to_arrow()),
            (_, None) => {
                let (a, b) = (typing::describe(before), typing::describe(&after));
                Err(Error::type_mismatch(format!("UNION cannot mix {a} and {b}; cast one of them")))
            }
        }
    };
    types.iter().zip(step).map(widen).collect()
}
