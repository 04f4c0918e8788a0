//! Leading queries to partial indexes and to indexes on expressions.
//!
//! Such an index is an ordinary one on hidden columns, which hold its expressions and whether its
//! condition is met. So it is enough to restate a query's condition in terms of those columns:
//!
//! ```text
//! index    (lower(email)) WHERE NOT gone        is on (member, folded)
//! query    WHERE lower(email) = $1 AND NOT gone
//! bound    WHERE folded = $1 AND NOT gone AND member = true
//! ```
//!
//! A parameter that is part of such a match has shaped the plan, so it becomes a constant.

use std::ops::ControlFlow;

use datafusion::logical_expr::{Expr, Operator, lit};
use sqlparser::ast::{self, BinaryOperator};

use super::implication::{all_imply, implies, listed_values};
use super::scope::{Scope, ScopeColumn};
use super::{Binder, opaque, typing};
use crate::catalog::{Index, Table};
use crate::error::{Error, Result};
use crate::functions::cast::zone::binding_in;
use crate::plan::node;
use crate::plan::relations::Purpose;
use crate::plan::source::TableSource;
use crate::syntax::{tree, walk};
use crate::value::{Field, FieldId};

/// An index over the columns that one query has of its table.
pub(crate) struct BoundIndex {
    /// For each column and expression of its definition.
    pub parts: Vec<Part>,
    pub condition: Option<Part>,
}

/// A column, an expression or the condition of an index.
#[derive(Clone)]
pub(crate) struct Part {
    /// What the definition says.
    pub value: Expr,
    /// The column that holds it.
    column: Expr,
}

/// The expressions that some rows have a hidden column for.
pub(crate) struct IndexedValues(Vec<Part>);

impl BoundIndex {
    /// Whether it has every row for which all of `conditions` hold.
    pub fn covers(&self, conditions: &[Expr]) -> bool {
        self.condition.as_ref().is_none_or(|own| all_imply(conditions, &own.value))
    }
}

impl IndexedValues {
    /// Those of `indexes`, for rows that meet all of `conditions`.
    pub fn of(indexes: &[BoundIndex], conditions: &[Expr]) -> Self {
        let mut covering: Vec<_> =
            indexes.iter().filter(|index| index.covers(conditions)).collect();
        // Of two indexes on one expression, a partial one has fewer rows to go through.
        covering.sort_by_key(|index| index.condition.is_none());
        let is_computed = |part: &&Part| {
            node::as_column(&part.value).is_none() && part.value.as_literal().is_none()
        };
        Self(covering.iter().flat_map(|index| &index.parts).filter(is_computed).cloned().collect())
    }

    /// `expr`, reading those columns instead of computing their values.
    pub fn read_in(&self, expr: Expr) -> Result<Expr> {
        if self.0.is_empty() {
            return Ok(expr);
        }
        node::replace(expr, |found| {
            Ok(self.0.iter().find(|part| part.value == *found).map(|part| part.column.clone()))
        })
    }
}

impl Binder<'_> {
    /// The indexes that have hidden columns, of the tables in `scope`. A table that an outer join
    /// may fill with nulls has none, since an expression of nulls need not be null.
    pub(crate) fn computing_indexes(&mut self, scope: &Scope) -> Vec<BoundIndex> {
        let sources = scope.columns.iter().filter(|c| !c.is_padded).filter_map(|c| c.source);
        let mut mentions: Vec<usize> = sources.map(|(mention, _)| mention).collect();
        mentions.dedup();
        let mut found = Vec::new();
        for mention in mentions {
            let provider = self.mentions[mention].0.clone();
            let source = provider.downcast_ref::<TableSource>();
            let Some(TableSource { table, fields, .. }) =
                source.filter(|s| s.table.schema.hidden > 0)
            else {
                continue;
            };
            let column = |column: &ScopeColumn| {
                let (_, position) = column.source.filter(|source| source.0 == mention)?;
                Some((fields[position].id, column.expr.clone()))
            };
            let columns: Vec<_> = scope.columns.iter().filter_map(column).collect();
            let computes =
                |index: &&Index| index.fields.iter().any(|id| table.schema.is_hidden(*id));
            // An index does not bind if it needs a column that is younger than the view at hand.
            let indexes = table.indexes.iter().filter(computes);
            found.extend(indexes.filter_map(|index| self.bind_index(table, index, &columns).ok()));
        }
        found
    }

    /// `index` of `table`, given the value of each field.
    pub(crate) fn bind_index(
        &mut self,
        table: &Table,
        index: &Index,
        columns: &[(FieldId, Expr)],
    ) -> Result<BoundIndex> {
        let mut part = |id: &FieldId| {
            let found = columns.iter().find(|(other, _)| other == id);
            let (_, column) =
                found.ok_or_else(|| Error::not_found("an indexed column is hidden"))?;
            let value = match table.generated.get(id).filter(|_| table.schema.is_hidden(*id)) {
                // The index was computed in UTC. Binding it so keeps it from matching an expression
                // that has another value in the session's time zone.
                Some(sql) => {
                    match binding_in(None, || self.stored_expr(sql, scope_of(table, columns)))? {
                        text if opaque::ignores_case(&text)? => opaque::folded(text)?,
                        value => typing::settle(value),
                    }
                }
                None => column.clone(),
            };
            Ok(Part { value, column: column.clone() })
        };
        Ok(BoundIndex {
            condition: index.condition().as_ref().map(&mut part).transpose()?,
            parts: index.parts().iter().map(part).collect::<Result<_>>()?,
        })
    }

    /// The condition of `clause`, stated so that `indexes` can serve it, and what they have
    /// computed for the rows that meet it.
    pub(crate) fn indexed_condition(
        &mut self,
        written: &ast::Expr,
        clause: &str,
        indexes: &[BoundIndex],
    ) -> Result<(Expr, IndexedValues)> {
        if indexes.is_empty() {
            return Ok((self.condition(written, clause)?, IndexedValues(Vec::new())));
        }
        if self.purpose == Purpose::Rows {
            self.inline_matches(written, indexes);
        }
        let conditions = node::split(Operator::And, self.condition(written, clause)?);
        let indexed = IndexedValues::of(indexes, &conditions);
        let covering = indexes.iter().filter(|index| index.covers(&conditions));
        let members = covering.filter_map(|index| index.condition.as_ref());
        let members: Vec<_> = members.map(|member| member.column.clone().eq(lit(true))).collect();
        let conditions = conditions
            .into_iter()
            .map(|condition| indexed.read_in(condition))
            .collect::<Result<Vec<_>>>()?;
        Ok((node::combine(Operator::And, [conditions, members].concat()), indexed))
    }

    /// Makes constants of the parameters in `written` that decide whether one of `indexes` serves.
    fn inline_matches(&mut self, written: &ast::Expr, indexes: &[BoundIndex]) {
        let operands = match written {
            ast::Expr::Nested(inner) => return self.inline_matches(inner, indexes),
            ast::Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
                self.inline_matches(left, indexes);
                return self.inline_matches(right, indexes);
            }
            _ if !has_parameter(written) || tree::has_subquery(written) => return,
            ast::Expr::BinaryOp { left, right, .. } => vec![left, right],
            ast::Expr::Between { expr, .. }
            | ast::Expr::InList { expr, .. }
            | ast::Expr::Like { expr, .. }
            | ast::Expr::IsNull(expr)
            | ast::Expr::IsNotNull(expr) => vec![expr],
            _ => Vec::new(),
        };
        let parts = indexes.iter().flat_map(|index| &index.parts);
        for operand in operands.into_iter().filter(|operand| has_parameter(operand)) {
            self.inline_if(operand, |value| parts.clone().any(|part| part.value == *value));
        }
        let conditions = indexes.iter().filter_map(|index| index.condition.as_ref());
        let wanted = conditions.flat_map(|own| node::split(Operator::And, own.value.clone()));
        // Any comparison implies `IS NOT NULL`, whatever the value of its parameter.
        let wanted: Vec<_> = wanted.filter(|part| !matches!(part, Expr::IsNotNull(_))).collect();
        if !wanted.is_empty() {
            self.inline_if(written, |given| wanted.iter().any(|wanted| decides(given, wanted)));
        }
    }
}

/// Whether `given` implies `wanted`, or would with another constant from a short list. A plan that
/// is kept for `state = 'done'` must not serve `state = 'open'`, which has an index of its own.
fn decides(given: &Expr, wanted: &Expr) -> bool {
    let lists_same = |(value, _): (&Expr, _)| {
        let mut choices = node::split(Operator::Or, wanted.clone()).into_iter();
        choices.any(|choice| listed_values(&choice).is_some_and(|(other, _)| other == value))
    };
    implies(given, wanted) || listed_values(given).is_some_and(lists_same)
}

fn has_parameter(expr: &ast::Expr) -> bool {
    let found = walk::expressions(expr, |part| match part {
        ast::Expr::Value(value) | ast::Expr::TypedString(ast::TypedString { value, .. })
            if matches!(value.value, ast::Value::Placeholder(_)) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// Those of the table's columns that have a value in `columns`, under the names that they have now.
pub(crate) fn scope_of(table: &Table, columns: &[(FieldId, Expr)]) -> Scope {
    let column = |field: &Field| {
        let (_, value) = columns.iter().find(|(id, _)| *id == field.id)?;
        Some(ScopeColumn::new(Some(table.name.clone()), &field.name, value.clone()))
    };
    Scope { columns: table.columns().iter().filter_map(column).collect(), is_one_row: true }
}
