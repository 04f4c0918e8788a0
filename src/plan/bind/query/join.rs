//! Joins, and the columns that `USING` and `NATURAL` merge.
//!
//! A merged column holds the value of whichever side has a row. DataFusion always takes the left.

use datafusion::logical_expr::{Expr, JoinType, Operator};
use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator};

use super::from::is_lateral;
use crate::error::{Error, Result};
use crate::plan::bind::expr::compare::compare;
use crate::plan::bind::indexes::BoundIndex;
use crate::plan::bind::scope::{Relation, Scope, ScopeColumn, Visibility};
use crate::plan::bind::{Binder, last_part, place, place_name, refuse, typing, unsupported};
use crate::plan::{node, unnest};
use crate::syntax::parse::ASOF;
use crate::value::same_name;

impl Binder<'_> {
    pub(crate) fn joined_tables(&mut self, tables: &ast::TableWithJoins) -> Result<Relation> {
        let first = self.table_factor(&tables.relation)?;
        tables
            .joins
            .iter()
            .try_fold(first, |left, join| self.join(left, join).map_err(|e| place(e, join)))
    }

    fn join(&mut self, left: Relation, join: &ast::Join) -> Result<Relation> {
        use JoinOperator as J;
        refuse(&[(join.global, "GLOBAL JOIN")])?;
        let (kind, constraint) = match &join.join_operator {
            J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinType::Inner, on),
            J::Left(on) | J::LeftOuter(on) => (JoinType::Left, on),
            J::Right(on) | J::RightOuter(on) => (JoinType::Right, on),
            J::FullOuter(on) => (JoinType::Full, on),
            J::Semi(on) | J::LeftSemi(on) => (JoinType::LeftSemi, on),
            J::Anti(on) | J::LeftAnti(on) => (JoinType::LeftAnti, on),
            J::RightSemi(on) => (JoinType::RightSemi, on),
            J::RightAnti(on) => (JoinType::RightAnti, on),
            _ => return Err(unsupported(join.to_string().trim())),
        };
        let unmarked = without_asof(constraint);
        let (is_asof, constraint) = (unmarked.is_some(), unmarked.as_ref().unwrap_or(constraint));
        refuse(&[(
            is_asof && !matches!(kind, JoinType::Inner | JoinType::Left),
            "an ASOF JOIN other than inner or LEFT",
        )])?;
        let keeps_right =
            matches!(kind, JoinType::Right | JoinType::RightSemi | JoinType::RightAnti);
        let lateral =
            is_lateral(&join.relation) && !keeps_right && !is_asof && kind != JoinType::Full;
        let (mut right, mut left_scope) =
            self.beside(left.scope, lateral, |b| b.table_factor(&join.relation))?;
        // The join's own condition sees both sides before it fills either with nulls.
        let mut indexes = self.computing_indexes(&left_scope);
        indexes.extend(self.computing_indexes(&right.scope));
        for (scope, keeping_other) in
            [(&mut left_scope, JoinType::Right), (&mut right.scope, JoinType::Left)]
        {
            let is_padded = kind == keeping_other || kind == JoinType::Full;
            scope.columns.iter_mut().for_each(|column| column.is_padded |= is_padded);
        }
        let one_side = match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => Some(left_scope.clone()),
            JoinType::RightSemi | JoinType::RightAnti => Some(right.scope.clone()),
            _ => None,
        };
        let (conditions, scope) = match constraint {
            JoinConstraint::Using(names) if is_asof => {
                self.using(&using_names(names)?, Operator::GtEq, kind, left_scope, right.scope)?
            }
            // An index would add conditions of its own to the comparisons.
            _ if is_asof => self.constraint(constraint, kind, (left_scope, right.scope), &[])?,
            _ => self.constraint(constraint, kind, (left_scope, right.scope), &indexes)?,
        };
        // The scope has the order of the columns, so the plan needs only joins that keep the left.
        let (left, right, kind) = if keeps_right {
            (right.plan, left.plan, kind.swap())
        } else {
            (left.plan, right.plan, kind)
        };
        let plan = if is_asof {
            self.asof_join(left, right, kind, conditions)?
        } else if lateral || conditions.iter().any(unnest::has_subquery) {
            self.lateral_join(left, right, kind, conditions)?
        } else {
            node::join(left, right, kind, conditions)?
        };
        Ok(Relation { plan, scope: one_side.unwrap_or(scope) })
    }

    /// The conditions of a join, and the columns that it offers.
    fn constraint(
        &mut self,
        constraint: &JoinConstraint,
        kind: JoinType,
        (mut left, right): (Scope, Scope),
        indexes: &[BoundIndex],
    ) -> Result<(Vec<Expr>, Scope)> {
        match constraint {
            JoinConstraint::None => {
                left.append(right)?;
                Ok((Vec::new(), left))
            }
            JoinConstraint::On(condition) => {
                left.append(right)?;
                let ((condition, _), scope) =
                    self.scalar_in(left, "ON", |b| b.indexed_condition(condition, "ON", indexes))?;
                Ok((node::split(Operator::And, condition), scope))
            }
            JoinConstraint::Using(names) => {
                self.using(&using_names(names)?, Operator::Eq, kind, left, right)
            }
            JoinConstraint::Natural => {
                let shown = |column: &&ScopeColumn| column.visibility == Visibility::Everywhere;
                let on_right = |name: &str| {
                    right.columns.iter().filter(shown).any(|c| same_name(&c.name, name))
                };
                let shared =
                    left.columns.iter().filter(shown).filter(|column| on_right(&column.name));
                let names: Vec<Ident> = shared.map(|column| Ident::new(&column.name)).collect();
                self.using(&names, Operator::Eq, kind, left, right)
            }
        }
    }

    /// The columns are equal on both sides, but for the last, which `last` compares.
    fn using(
        &mut self,
        names: &[Ident],
        last: Operator,
        kind: JoinType,
        mut left: Scope,
        mut right: Scope,
    ) -> Result<(Vec<Expr>, Scope)> {
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in names {
            let (stored, a) = self.take_for_using(&mut left, name, "left")?;
            let (_, b) = self.take_for_using(&mut right, name, "right")?;
            let op = if conditions.len() + 1 == names.len() { last } else { Operator::Eq };
            conditions.push(compare(a.clone(), op, b.clone())?);
            let sides = typing::unify(vec![a, b], "USING")?;
            let value = match kind {
                JoinType::Full => {
                    let either = node::coalesce(sides[0].clone(), sides[1].clone());
                    typing::as_picked(either, &typing::type_of_expr(&sides[0])?)?
                }
                JoinType::Right => sides[1].clone(),
                _ => sides[0].clone(),
            };
            merged.push(ScopeColumn::new(None, &stored, value));
        }
        left.append(right)?;
        left.columns.splice(..0, merged);
        Ok((conditions, left))
    }

    /// The name and value of one side's column, which from now on needs its table's name.
    fn take_for_using(
        &mut self,
        scope: &mut Scope,
        name: &Ident,
        side: &str,
    ) -> Result<(String, Expr)> {
        let Some(position) = scope.find(None, name)? else {
            let what = format!("column \"{}\" of USING not found in the {side} table", name.value);
            let known = scope.columns.iter().filter(|c| c.visibility == Visibility::Everywhere);
            return Err(place_name(
                Error::unknown_column(what, &name.value, known.map(|c| c.name.as_str())),
                name,
            ));
        };
        let column = &mut scope.columns[position];
        column.visibility = Visibility::Qualified;
        Ok((column.name.clone(), self.mention(column)))
    }
}

fn using_names(names: &[ast::ObjectName]) -> Result<Vec<Ident>> {
    names.iter().map(|name| last_part(name).cloned()).collect()
}

/// The constraint as it was written, if the parser has marked it as that of an `ASOF JOIN`.
fn without_asof(constraint: &JoinConstraint) -> Option<JoinConstraint> {
    /// `condition` without its first operand, if that is the marker.
    fn rest(condition: &ast::Expr) -> Option<ast::Expr> {
        use ast::BinaryOperator::{And, Or};
        let ast::Expr::BinaryOp { left, op: op @ (And | Or), right } = condition else {
            return None;
        };
        if matches!(&**left, ast::Expr::Identifier(name) if name.value == ASOF) {
            return Some(ast::Expr::clone(right));
        }
        Some(ast::Expr::BinaryOp {
            left: Box::new(rest(left)?),
            op: op.clone(),
            right: right.clone(),
        })
    }
    match constraint {
        JoinConstraint::On(condition) => rest(condition).map(JoinConstraint::On),
        JoinConstraint::Using(names) => {
            let (first, others) = names.split_first()?;
            (last_part(first).ok()?.value == ASOF).then(|| JoinConstraint::Using(others.to_vec()))
        }
        _ => None,
    }
}
