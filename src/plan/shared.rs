//! Making a plan safe to copy.
//!
//! Unnesting and `WITH` put one plan in several places. That is only right if each copy gives the
//! same rows, and `random()` or a `LIMIT` with ties may not. Such a plan is [`Materialized`].

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::node::{self, Names};
use super::optimize;
use super::source::materialized::Materialized;
use super::source::supplied::Supplied;
use super::source::work_table::WorkTable;
use crate::interrupt;

/// `plan` in a form that can be copied: itself, if every run of it gives the same rows.
pub(crate) fn repeatable(
    plan: LogicalPlan,
    names: &mut Names,
) -> crate::error::Result<LogicalPlan> {
    if varies(&plan)? { share(plan, names) } else { Ok(plan) }
}

/// Whether two runs of `plan` may give different rows.
pub(crate) fn varies(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|part| {
        // `WITH` queries that each read the one before twice make a plan of exponential size.
        interrupt::check()?;
        let picks_rows = matches!(part, LogicalPlan::Limit(_) | LogicalPlan::Window(_));
        Ok(picks_rows || node::any_expression(part, Expr::is_volatile))
    })
}

/// Whether `plan` aggregates, and so probably gives far fewer rows than it reads.
pub(crate) fn groups(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|part| Ok(interrupt::check().map(|()| matches!(part, LogicalPlan::Aggregate(_)))?))
}

/// `plan`, run once. One that depends on an outer row, on a recursion's step or on supplied rows
/// stays as it is.
pub(crate) fn share(plan: LogicalPlan, names: &mut Names) -> crate::error::Result<LogicalPlan> {
    // A recursion is visited before its work table.
    let mut own = Vec::new();
    let recurs = plan.exists(|part| {
        if let LogicalPlan::RecursiveQuery(query) = part {
            own.push(query.name.clone());
        }
        Ok(node::provider(part).is_some_and(|p| {
            p.downcast_ref::<WorkTable>().is_some_and(|table| !own.contains(&table.name))
                || p.is::<Supplied>()
        }))
    });
    if recurs? || !node::free_references(&plan)?.is_empty() || plan.schema().fields().is_empty() {
        return Ok(plan);
    }
    let columns = plan.schema().columns();
    let (name, rows_read) = (names.table("shared"), optimize::rows_read(&plan));
    let table = Materialized::new(name.to_string(), plan, rows_read);
    node::rename(node::scan(name, Arc::new(table))?, &columns)
}
