//! `UNION`, `INTERSECT` and `EXCEPT`.
//!
//! DataFusion's `INTERSECT ALL` and `EXCEPT ALL` ignore how often a row occurs. Numbering the
//! copies of each row makes them distinct, and the plain operation then counts rightly.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, binary_expr};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use crate::error::{Error, Result};
use crate::plan::bind::{Binder, Output, OutputColumn, typing, unsupported};
use crate::plan::node::{self, Duplicates};

/// A plan, and the values to take from each of its rows.
pub(crate) type Branch = (LogicalPlan, Vec<Expr>);

impl Binder<'_> {
    pub(crate) fn set_expr(&mut self, body: &SetExpr) -> Result<Output> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::Table(table) => Err(unsupported(format_args!("{table} here"))),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let duplicates = duplicates_of(set_quantifier)?;
                let (mut first, mut operands) = (&**left, vec![&**right]);
                // A chain of unions is one union of many inputs.
                while let SetExpr::SetOperation { left, op: inner, set_quantifier, right } = first
                    && (*op, *inner) == (SetOperator::Union, SetOperator::Union)
                    && (duplicates == Duplicates::Remove
                        || duplicates_of(set_quantifier)? == Duplicates::Keep)
                {
                    // This refuses a quantifier such as `BY NAME`.
                    duplicates_of(set_quantifier)?;
                    operands.push(right);
                    first = left;
                }
                operands.push(first);
                let outputs = operands.iter().rev().map(|operand| self.set_expr(operand));
                let outputs = outputs.collect::<Result<Vec<_>>>()?;
                self.set_operation(*op, duplicates, outputs)
            }
            _ => Err(Error::unsupported(
                "a write inside a query can only be in the WITH of the statement itself",
            )),
        }
    }

    pub(crate) fn set_operation(
        &mut self,
        op: SetOperator,
        duplicates: Duplicates,
        outputs: Vec<Output>,
    ) -> Result<Output> {
        let names = outputs.iter().take(1).flat_map(|first| &first.columns);
        let columns = names.map(|column| OutputColumn::new(&column.name)).collect();
        let mut branches: Vec<Branch> = outputs.into_iter().map(Output::into_branch).collect();
        align(&mut branches, &op.to_string())?;
        let plan = match op {
            SetOperator::Union if duplicates == Duplicates::Keep => self.union_of(branches)?,
            SetOperator::Union => node::distinct(self.union_of(branches)?)?,
            SetOperator::Intersect => {
                self.matching_rows(JoinType::LeftSemi, duplicates, branches)?
            }
            SetOperator::Except | SetOperator::Minus => {
                self.matching_rows(JoinType::LeftAnti, duplicates, branches)?
            }
        };
        Ok(Output { plan, columns })
    }

    /// All rows of `branches`, whose types agree, in new columns.
    pub(crate) fn union_of(&mut self, branches: Vec<Branch>) -> Result<LogicalPlan> {
        let values = branches.iter().take(1).flat_map(|(_, values)| values);
        let hints =
            values.map(|value| node::as_column(value).map_or("value", |column| &column.name));
        let columns: Vec<Column> = hints.map(|hint| self.names.column(hint)).collect();
        let input = |(plan, values): Branch| {
            node::project(
                plan,
                values.into_iter().zip(&columns).map(|(v, c)| node::named(v, c)).collect(),
            )
        };
        node::union(branches.into_iter().map(input).collect::<Result<_>>()?)
    }

    fn matching_rows(
        &mut self,
        kind: JoinType,
        duplicates: Duplicates,
        branches: Vec<Branch>,
    ) -> Result<LogicalPlan> {
        let mut sides = Vec::new();
        for branch in branches {
            let mut plan = self.union_of(vec![branch])?;
            let mut keys = node::references(&plan);
            if duplicates == Duplicates::Keep {
                let copy;
                (plan, copy) = node::number_rows(
                    plan,
                    "row_number",
                    (keys.clone(), Vec::new()),
                    &mut self.names,
                )?;
                keys.push(copy);
            }
            sides.push((plan, keys));
        }
        let Ok([(left, mut values), (right, keys)]) = <[Branch; 2]>::try_from(sides) else {
            return Err(Error::internal("INTERSECT or EXCEPT lacks two sides"));
        };
        let same = |(a, b): (&Expr, Expr)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b);
        let conditions = values.iter().zip(keys).map(same).collect();
        if duplicates == Duplicates::Remove {
            // Duplicates go first, or the join would pair each with all of the other side's.
            return node::join(node::distinct(left)?, right, kind, conditions);
        }
        values.pop();
        node::project(node::join(left, right, kind, conditions)?, values)
    }
}

impl Output {
    pub(crate) fn into_branch(self) -> Branch {
        let values = self.columns.into_iter().zip(node::references(&self.plan));
        (self.plan, values.map(|(column, value)| column.untyped.unwrap_or(value)).collect())
    }
}

pub(crate) fn duplicates_of(quantifier: &SetQuantifier) -> Result<Duplicates> {
    match quantifier {
        SetQuantifier::All => Ok(Duplicates::Keep),
        SetQuantifier::Distinct | SetQuantifier::None => Ok(Duplicates::Remove),
        other => Err(unsupported(other)),
    }
}

/// Gives each column one type in all `rows`.
pub(crate) fn align<T>(rows: &mut [(T, Vec<Expr>)], construct: &str) -> Result<()> {
    let width = rows.first().map_or(0, |(_, row)| row.len());
    if let Some((_, other)) = rows.iter().find(|(_, row)| row.len() != width) {
        let other = other.len();
        return Err(Error::syntax(format!(
            "{construct} cannot mix rows of {width} and {other} columns"
        )));
    }
    for position in 0..width {
        let column = rows.iter_mut().map(|(_, row)| std::mem::take(&mut row[position])).collect();
        for ((_, row), value) in rows.iter_mut().zip(typing::unify(column, construct)?) {
            row[position] = value;
        }
    }
    Ok(())
}
