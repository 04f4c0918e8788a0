//! Keeping a subquery that can fail from the outer rows that never reach it.
//!
//! In `CASE WHEN a.n <> 0 THEN (SELECT sum(b.x / a.n) FROM b) END` the subquery is joined before
//! the `CASE` is evaluated. So the tests on the way to it narrow the values that it is run for.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr, lit};

use super::{OuterQuery, Subquery};
use crate::error::Result;
use crate::plan::{node, optimize};

pub(super) fn may_fail(plan: &LogicalPlan) -> bool {
    matches!(plan.exists(|part| Ok(node::any_expression(part, optimize::may_fail))), Ok(true))
}

pub(super) fn has_fallible_subquery(expr: &Expr) -> bool {
    node::contains(expr, |part| Subquery::of(part).is_some_and(|(s, _)| may_fail(&s.rows)))
}

impl OuterQuery<'_> {
    /// The value of `expr`, if it is a `CASE`, `AND` or `OR` that has such a subquery to guard.
    pub(super) fn guarded(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        let depth = self.guards.len();
        let value = match expr {
            Expr::Case(case) if case.expr.is_none() && has_fallible_subquery(expr) => {
                let mut branches = Vec::new();
                for (when, then) in &case.when_then_expr {
                    let when = self.value(Expr::clone(when))?;
                    self.guards.push(when.clone());
                    branches.push((when.clone(), self.value(Expr::clone(then))?));
                    self.guards.pop();
                    self.guards.push(when.is_not_true());
                }
                let otherwise = case.else_expr.as_deref().map(|value| self.value(value.clone()));
                node::case(branches, otherwise.transpose()?)
            }
            Expr::BinaryExpr(both)
                if matches!(both.op, Operator::And | Operator::Or)
                    && has_fallible_subquery(&both.right) =>
            {
                let left = self.value(Expr::clone(&both.left))?;
                let decisive = lit(both.op == Operator::Or);
                self.guards.push(binary_expr(left.clone(), Operator::IsDistinctFrom, decisive));
                binary_expr(left, both.op, self.value(Expr::clone(&both.right))?)
            }
            _ => return Ok(None),
        };
        self.guards.truncate(depth);
        Ok(Some(value))
    }

    /// The rows of `source` that pass the guards, as far as it has the columns for those.
    pub(super) fn reaching(&self, source: &LogicalPlan) -> Result<LogicalPlan> {
        let is_missing = |part: &Expr| node::as_column(part).is_some_and(|c| !node::has(source, c));
        let guards = self.guards.iter().cloned();
        let usable =
            guards.take_while(|guard| !guard.is_volatile() && !node::contains(guard, is_missing));
        let in_turn = usable.reduce(|earlier, guard| node::case(vec![(earlier, guard)], None));
        node::filter(source.clone(), Vec::from_iter(in_turn))
    }
}
