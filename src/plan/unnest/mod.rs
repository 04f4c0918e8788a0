//! Turning subqueries into joins, wherever they stand and however they are correlated.
//!
//! DataFusion unnests a few shapes, refuses the rest, and loses nulls and empty aggregates on the
//! way. Here the binder holds a subquery as a [placeholder](Subquery) until its expression is put on a
//! plan. Then the subquery is joined to that plan, innermost first:
//!
//! - `EXISTS` and `IN` that decide a filter by themselves become semi and anti joins.
//! - Any other is summed up to one row for each outer row, and left-joined ([`summary`]).
//!
//! Before either, its references to the outer row must go. They are lifted into the join's
//! condition where that is possible ([`hoist`]). Otherwise the subquery is evaluated for all of the
//! outer values at once ([`domain`]).

mod domain;
mod guard;
mod hoist;
mod lateral;
pub(crate) mod summary;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, Operator, binary_expr};

use self::domain::Domain;
pub(crate) use self::lateral::lateral;
use super::node::{self, Names};
use super::placeholder::Subquery;
pub(crate) use super::placeholder::{Kind, has_subquery, is_subquery};
use super::shared;
use crate::error::{Error, Result};
use crate::functions;

/// The expression that stands for a subquery. `operands` have the types of its columns.
pub(crate) fn subquery(
    kind: Kind,
    rows: LogicalPlan,
    operands: Vec<Expr>,
    names: &mut Names,
) -> Result<Expr> {
    let result = match (kind, &rows.schema().fields()[..]) {
        (Kind::Scalar, [field]) => field.as_ref().clone().with_nullable(true),
        (Kind::Scalar, _) => {
            return Err(Error::syntax("a subquery used as a value must have one column"));
        }
        _ => Field::new("", DataType::Boolean, true),
    };
    if let (Kind::Scalar, LogicalPlan::Projection(select)) = (kind, &rows)
        && node::is_one_row(&select.input)
        && !select.expr[0].is_volatile()
    {
        return Ok(select.expr[0].clone().unalias());
    }
    Subquery::call(names.number(), kind, rows, operands, result)
}

/// The rows of `plan` for which `condition` holds. They may have more columns.
pub(crate) fn filter(plan: LogicalPlan, condition: Expr, names: &mut Names) -> Result<LogicalPlan> {
    if !has_subquery(&condition) {
        return node::filter(plan, vec![condition]);
    }
    let (nested, plain): (Vec<_>, Vec<_>) =
        node::split(Operator::And, condition).into_iter().partition(has_subquery);
    let mut outer = OuterQuery::new(node::filter(plan, plain)?, &nested, names)?;
    for condition in nested {
        if !outer.semi_join(&condition)? {
            let condition = outer.truth(condition)?;
            outer.plan = node::filter(outer.plan, vec![condition])?;
        }
    }
    Ok(outer.plan)
}

/// Joins to `plan` what the subqueries in `exprs` need, and rewrites `exprs` to use that.
pub(crate) fn values(
    plan: LogicalPlan,
    exprs: &mut [Expr],
    names: &mut Names,
) -> Result<LogicalPlan> {
    if !exprs.iter().any(has_subquery) {
        return Ok(plan);
    }
    let mut outer = OuterQuery::new(plan, exprs, names)?;
    for expr in exprs {
        *expr = outer.value(std::mem::take(expr))?;
    }
    Ok(outer.plan)
}

/// The rows that subqueries are being joined to.
struct OuterQuery<'n> {
    plan: LogicalPlan,
    /// `plan` before any of those joins, which is cheaper to take outer values from.
    base: LogicalPlan,
    /// What a row must pass, in this order, to reach the part of the expression in hand.
    guards: Vec<Expr>,
    /// The placeholders dealt with so far, each with its guards and its value.
    done: Vec<(Expr, Vec<Expr>, Expr)>,
    names: &'n mut Names,
}

/// A subquery freed of the outer row: `conditions` say which of its rows belong to which.
struct Decorrelated {
    rows: LogicalPlan,
    conditions: Vec<Expr>,
}

impl<'n> OuterQuery<'n> {
    fn new(plan: LogicalPlan, exprs: &[Expr], names: &'n mut Names) -> Result<Self> {
        let may_be_copied = exprs.iter().any(|expr| {
            node::contains(expr, |part| {
                Subquery::of(part).is_some_and(|(s, args)| s.needs_outer_row(args))
            })
        });
        let plan = if may_be_copied { shared::repeatable(plan, names)? } else { plan };
        Ok(Self::over(plan, names))
    }

    fn over(plan: LogicalPlan, names: &'n mut Names) -> Self {
        Self { base: plan.clone(), plan, guards: Vec::new(), done: Vec::new(), names }
    }

    fn value(&mut self, expr: Expr) -> Result<Expr> {
        node::replace(expr, |part| {
            let Some((subquery, args)) = Subquery::of(part) else { return self.guarded(part) };
            let serves = |(other, guards, _): &&(Expr, Vec<Expr>, Expr)| {
                other == part && self.guards.starts_with(guards)
            };
            if let Some((.., value)) = self.done.iter().find(serves) {
                return Ok(Some(value.clone()));
            }
            let operands = self.operands(subquery, args)?;
            let value = match subquery.kind {
                Kind::Scalar => self.scalar(subquery.rows.clone())?,
                Kind::Exists => self.exists(subquery.rows.clone())?,
                Kind::Any(op) => self.any(operands, op, subquery.rows.clone())?,
            };
            self.done.push((part.clone(), self.guards.clone(), value.clone()));
            Ok(Some(value))
        })
    }

    /// Like [`Self::value`], for a condition where null and false come to the same.
    fn truth(&mut self, condition: Expr) -> Result<Expr> {
        if let Some((subquery @ Subquery { kind: Kind::Any(Operator::Eq), .. }, args)) =
            Subquery::of(&condition)
        {
            let operands = self.operands(subquery, args)?;
            return self.found_in(operands, subquery.rows.clone());
        }
        match condition {
            _ if guard::has_fallible_subquery(&condition) => self.value(condition),
            Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
                Ok(binary_expr(self.truth(*both.left)?, both.op, self.truth(*both.right)?))
            }
            other => self.value(other),
        }
    }

    fn operands(&mut self, subquery: &Subquery, args: &[Expr]) -> Result<Vec<Expr>> {
        args[..subquery.operands].iter().map(|operand| self.value(operand.clone())).collect()
    }

    /// Applies `condition` as a semi or an anti join, if it is one.
    fn semi_join(&mut self, condition: &Expr) -> Result<bool> {
        let (kind, test) = match condition {
            Expr::Not(test) => (JoinType::LeftAnti, &**test),
            test => (JoinType::LeftSemi, test),
        };
        let Some((subquery, args)) = Subquery::of(test) else { return Ok(false) };
        let mut rows = subquery.rows.clone();
        let comparison = match subquery.kind {
            Kind::Scalar => return Ok(false),
            Kind::Exists => {
                rows = self.for_existence(rows)?;
                None
            }
            Kind::Any(op) => {
                let operands = self.operands(subquery, args)?;
                // One null would make NOT IN null, where an anti join keeps the row.
                if kind == JoinType::LeftAnti && self.may_be_null(&operands, &rows)? {
                    return Ok(false);
                }
                Some(node::row_comparison(
                    operands.into_iter().zip(node::references(&rows)).collect(),
                    op,
                ))
            }
        };
        let Decorrelated { rows, mut conditions } = self.decorrelate(rows)?;
        conditions.extend(comparison);
        self.join(rows, kind, conditions).map(|()| true)
    }

    fn may_be_null(&self, operands: &[Expr], rows: &LogicalPlan) -> Result<bool> {
        for operand in operands {
            if node::localize(operand.clone(), &[&self.plan])?.nullable(self.plan.schema())? {
                return Ok(true);
            }
        }
        Ok(rows.schema().fields().iter().any(|field| field.is_nullable()))
    }

    /// `rows` without the steps that cannot change whether there are any.
    fn for_existence(&self, mut rows: LogicalPlan) -> Result<LogicalPlan> {
        if self.outer_references(&rows)?.is_empty() {
            return Ok(node::limit(rows, 0, Some(1)));
        }
        if let LogicalPlan::Limit(limit) = &rows
            && let (0, None | Some(1..)) = node::limit_counts(limit)
        {
            rows = node::take(limit.input.clone());
        }
        Ok(match rows {
            LogicalPlan::Projection(projection) => node::take(projection.input),
            other => other,
        })
    }

    fn decorrelate(&mut self, rows: LogicalPlan) -> Result<Decorrelated> {
        let outer = self.outer_references(&rows)?;
        match hoist::hoist(&rows, &outer, self.names)? {
            Some(hoisted) => Ok(hoisted),
            None => Ok(self.for_all_values(rows, outer)?.0),
        }
    }

    /// Evaluates `rows` for every value that the references `outer` take. Also gives the columns
    /// of the result that hold those values.
    fn for_all_values(
        &mut self,
        rows: LogicalPlan,
        outer: Vec<Expr>,
    ) -> Result<(Decorrelated, Vec<Expr>)> {
        let in_base = outer.iter().filter_map(node::as_column).all(|c| node::has(&self.base, c));
        let source = self.reaching(if in_base { &self.base } else { &self.plan })?;
        // The subquery may tell apart values that are equal, such as `1 day` and `24 hours`.
        let spellings: Vec<Expr> = outer.iter().filter_map(functions::spelling).collect();
        let (source, spelled) = node::extend(source, spellings.clone(), self.names)?;
        let columns = [outer.clone(), spelled].concat();
        let (rows, keys) = Domain::new(source, &columns, self.names)?.push(rows)?;
        let conditions = domain::same_values(&[outer, spellings].concat(), &keys);
        Ok((Decorrelated { rows, conditions }, keys))
    }

    /// The references in `rows` to these rows, and not to those of a query further out.
    fn outer_references(&self, rows: &LogicalPlan) -> Result<Vec<Expr>> {
        let mut references = node::free_references(rows)?;
        references.retain(|reference| self.has(reference));
        Ok(references)
    }

    fn has(&self, reference: &Expr) -> bool {
        node::as_column(reference).is_some_and(|column| node::has(&self.plan, column))
    }

    fn join(&mut self, rows: LogicalPlan, kind: JoinType, conditions: Vec<Expr>) -> Result<()> {
        self.plan = node::join(std::mem::take(&mut self.plan), rows, kind, conditions)?;
        Ok(())
    }
}

fn mentions(expr: &Expr, references: &[Expr]) -> bool {
    node::contains(expr, |part| node::is_among(part, references))
}

fn is_correlated(plan: &LogicalPlan, outer: &[Expr]) -> Result<bool> {
    Ok(!outer.is_empty()
        && plan.exists(|part| Ok(node::any_expression(part, |e| mentions(e, outer))))?)
}

/// `expr` with each column of `old` replaced by its counterpart in `new`.
fn substitute(expr: Expr, old: &[Expr], new: &[Expr]) -> Result<Expr> {
    node::replace(expr, |part| {
        let Some(column) = node::as_column(part) else { return Ok(None) };
        Ok(old.iter().position(|o| node::as_column(o) == Some(column)).map(|i| new[i].clone()))
    })
}

fn substitute_all(exprs: Vec<Expr>, old: &[Expr], new: &[Expr]) -> Result<Vec<Expr>> {
    exprs.into_iter().map(|expr| substitute(expr, old, new)).collect()
}

/// Adds `values` to the expressions of a projection, and gives references to the new columns.
fn carry(values: &[Expr], exprs: &mut Vec<Expr>, names: &mut Names) -> Result<Vec<Expr>> {
    let add = |value: &Expr| {
        let column = names.column(node::as_column(value).map_or("key", |column| &column.name));
        exprs.push(node::named(value.clone(), &column));
        Ok(node::reference(column, &node::field_of(value)?))
    };
    values.iter().map(add).collect()
}
