//! Putting expressions that may hold subqueries into a plan.
//!
//! The batch executor needs each subquery turned into joins. The row executor runs a subquery where
//! it stands, for each outer row, so for it they are left in their expressions.

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};

use super::Binder;
use crate::error::Result;
use crate::plan::placeholder::Kind;
use crate::plan::relations::Purpose;
use crate::plan::{node, shared, unnest};

impl Binder<'_> {
    fn unnests(&self) -> bool {
        self.purpose == Purpose::Batches
    }

    /// The expression that stands for a subquery. `operands` have the types of its columns.
    pub(super) fn subquery_call(
        &mut self,
        kind: Kind,
        mut rows: LogicalPlan,
        operands: Vec<Expr>,
    ) -> Result<Expr> {
        // Unnesting reads these rows twice: for a match, and for a null.
        if self.unnests() && matches!(kind, Kind::Any(_)) {
            rows = shared::repeatable(rows, &mut self.names)?;
        }
        unnest::subquery(kind, rows, operands, &mut self.names)
    }

    /// The rows of `plan` for which `condition` holds. They may have more columns.
    pub(super) fn filter(&mut self, plan: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        match self.unnests() {
            true => unnest::filter(plan, condition, &mut self.names),
            false => node::filter(plan, vec![condition]),
        }
    }

    /// `plan` with what the subqueries in `exprs` need. Those are rewritten to use that.
    pub(super) fn join_subqueries(
        &mut self,
        plan: LogicalPlan,
        exprs: &mut [Expr],
    ) -> Result<LogicalPlan> {
        if self.unnests() { unnest::values(plan, exprs, &mut self.names) } else { Ok(plan) }
    }

    /// A join whose right side may use the left's columns, and whose conditions may hold subqueries.
    pub(super) fn lateral_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        match self.unnests() {
            true => unnest::lateral(left, right, kind, conditions, &mut self.names),
            false => node::join(left, right, kind, conditions),
        }
    }
}
