//! A test that is written first protects the ones after it.
//!
//! DataFusion evaluates both sides of `AND` and `OR` for a whole batch, so `b <> 0 AND a / b > 1`
//! divides by zero. Where the right side can fail on a column that the left side tests, it is
//! evaluated only for the rows that the left side leaves open.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::query::node;

/// How many of the tests before it protect one. Each is evaluated once more for that.
const MAX_GUARDS: usize = 8;

#[derive(Debug)]
pub(super) struct GuardFailures;

impl OptimizerRule for GuardFailures {
    fn name(&self) -> &str {
        "guard_failures"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !node::any_expression(&plan, may_fail) {
            return Ok(Transformed::no(plan));
        }
        if let LogicalPlan::TableScan(scan) = &mut plan {
            scan.filters = guard_chain(Operator::And, std::mem::take(&mut scan.filters))?;
            return Ok(Transformed::yes(plan));
        }
        plan.map_expressions(|expr| guard(expr).map(Transformed::yes))
    }
}

/// Whether `expr` has a call that fails on ordinary values. Overflow is too rare to count.
pub(super) fn may_fail(expr: &Expr) -> bool {
    const FALLIBLE: [&str; 10] = [
        "cast_as_",
        "to_",
        "make_",
        "ln",
        "log",
        "sqrt",
        "power",
        "div",
        "json",
        "nested_expression",
    ];
    node::contains(expr, |part| {
        matches!(part, Expr::ScalarFunction(call)
            if call.name().contains(['/', '%']) || FALLIBLE.iter().any(|start| call.name().starts_with(start)))
    })
}

pub(super) fn guard(expr: Expr) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            Ok(node::combine(op, guard_chain(op, node::split(op, expr))?))
        }
        other => Ok(other.map_children(|operand| guard(operand).map(Transformed::yes))?.data),
    }
}

fn guard_chain(op: Operator, parts: Vec<Expr>) -> Result<Vec<Expr>> {
    let (mut guarded, mut safe) = (Vec::new(), Vec::<Expr>::new());
    for part in parts {
        if !may_fail(&part) {
            safe.extend((!part.is_volatile()).then(|| part.clone()));
            guarded.push(part);
            continue;
        }
        let columns = part.column_refs();
        let recent = safe.iter().rev().take(4 * MAX_GUARDS);
        let related = recent.filter(|test| !test.column_refs().is_disjoint(&columns));
        let tests: Vec<Expr> = related.take(MAX_GUARDS).cloned().collect();
        let part = guard(part)?;
        guarded.push(if tests.is_empty() {
            part
        } else {
            // Where the tests decide, the null that this gives changes nothing.
            let decisive = lit(op == Operator::Or);
            let open = binary_expr(node::combine(op, tests), Operator::IsDistinctFrom, decisive);
            node::case(vec![(open, part)], None)
        });
    }
    Ok(guarded)
}
