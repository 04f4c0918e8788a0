//! A test that is written first protects the ones after it.
//!
//! DataFusion evaluates both sides of `AND` and `OR` for a whole batch, so `b <> 0 AND a / b > 1`
//! divides by zero. Here a part that can fail is evaluated only for the rows that others leave
//! open: in a condition all others, and in a value those that test one of its columns.
//!
//! Case: `slt/query/guards.slt`.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, Join, LogicalPlan, Operator, binary_expr, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::plan::node;

/// How many of the tests before it protect one. Each is evaluated once more for that.
const MAX_GUARDS: usize = 8;

#[derive(Debug)]
pub(crate) struct GuardFailures;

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
        match &mut plan {
            LogicalPlan::TableScan(scan) => {
                // A scan's conditions stay apart, since it prunes by each.
                let (safe, fallible): (Vec<_>, Vec<_>) =
                    scan.filters.drain(..).partition(|filter| !may_fail(filter));
                scan.filters = safe;
                if !fallible.is_empty() {
                    scan.filters.push(guard_condition(node::combine(Operator::And, fallible))?);
                }
            }
            LogicalPlan::Filter(Filter { predicate, .. })
            | LogicalPlan::Join(Join { filter: Some(predicate), .. }) => {
                *predicate = guard_condition(std::mem::take(predicate))?;
            }
            _ => return plan.map_expressions(|expr| guard(expr).map(Transformed::yes)),
        }
        Ok(Transformed::yes(plan))
    }
}

/// Whether `expr` has a call that fails on ordinary values. Overflow is too rare to count.
pub(crate) fn may_fail(expr: &Expr) -> bool {
    /// How the names of such functions start.
    const FALLIBLE: &str = "-> #> asin acos atanh exp cast_as_ to_ make_ ln log sqrt pow div json \
        nested_expression chr decode convert_ get_byte factorial format width_bucket";
    /// These fail only for a bad argument after the first, and a bad constant fails for every row.
    const FALLIBLE_BY_OPTION: &str = "split_part substr overlay regexp_ generate_series";
    node::contains(expr, |part| {
        let Expr::ScalarFunction(call) = part else { return false };
        let is_among = |starts: &str| starts.split(' ').any(|start| call.name().starts_with(start));
        call.name().contains(['/', '%'])
            || is_among(FALLIBLE)
            || (is_among(FALLIBLE_BY_OPTION) && call.args.iter().skip(1).any(Expr::any_column_refs))
    })
}

/// Like [`guard`], where null and false come to the same. The parts that cannot fail go first.
fn guard_condition(condition: Expr) -> Result<Expr> {
    let op = match &condition {
        _ if !may_fail(&condition) => return Ok(condition),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => *op,
        _ => return guard(condition),
    };
    let (fallible, safe): (Vec<_>, Vec<_>) =
        node::split(op, condition).into_iter().partition(may_fail);
    let safe = (!safe.is_empty()).then(|| Ok(node::combine(op, safe)));
    let parts = safe.into_iter().chain(fallible.into_iter().map(guard_condition));
    let mut parts = parts.collect::<Result<Vec<_>>>()?;
    let last = parts.pop();
    let decision = |part: Expr| match op {
        Operator::Or => (part, lit(true)),
        _ => (part.is_not_true(), lit(false)),
    };
    Ok(node::case(parts.into_iter().map(decision).collect(), last))
}

/// `expr` with each part that can fail evaluated only where the tests before it do not decide.
pub(crate) fn guard(expr: Expr) -> Result<Expr> {
    match expr {
        Expr::Case(mut case) if case.expr.is_none() => {
            for (when, then) in &mut case.when_then_expr {
                **when = guard_condition(std::mem::take(when))?;
                **then = guard(std::mem::take(then))?;
            }
            case.else_expr = case.else_expr.map(|value| guard(*value).map(Box::new)).transpose()?;
            Ok(Expr::Case(case))
        }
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
            if !part.is_volatile() {
                safe.push(part.clone());
            }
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
