//! Which queries cannot be kept live, and why.

use std::fmt::Display;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Volatility};

use crate::error::{Error, Result};
use crate::functions::text_search::TextCall;
use crate::plan::node;
use crate::plan::placeholder::is_subquery;
use crate::plan::source::TableSource;

pub(crate) fn refusal(what: impl Display) -> Error {
    Error::unsupported(format!(
        "a live view cannot have {what}; leave out live = true, and use REFRESH MATERIALIZED VIEW"
    ))
}

pub(super) fn require_keepable(plan: &LogicalPlan) -> Result<()> {
    let mut reason = of_node(plan)?;
    node::any_expression(plan, |expr| {
        node::contains(expr, |part| {
            reason = reason.take().or_else(|| of_expression(part));
            reason.is_some()
        })
    });
    match reason {
        Some(reason) => Err(refusal(reason)),
        None => plan.inputs().into_iter().try_for_each(require_keepable),
    }
}

fn of_node(plan: &LogicalPlan) -> Result<Option<String>> {
    let reason = match plan {
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Values(_)
        | LogicalPlan::EmptyRelation(_) => return Ok(None),
        LogicalPlan::TableScan(_) => return Ok(of_scan(plan)),
        LogicalPlan::Join(join) if !node::free_references(&join.right)?.is_empty() => "LATERAL",
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Inner | JoinType::Left => return Ok(None),
            JoinType::Full => "a FULL JOIN",
            _ => "a semi join, an anti join, INTERSECT or EXCEPT",
        },
        LogicalPlan::Window(_) => {
            "a window, DISTINCT ON or an ASOF JOIN, where one row affects many"
        }
        LogicalPlan::Limit(_) => "LIMIT or OFFSET, where one row displaces another",
        LogicalPlan::Sort(_) => "ORDER BY, since its rows are kept in no order",
        LogicalPlan::RecursiveQuery(_) => "a recursive query",
        _ => "a function that returns a set of rows",
    };
    Ok(Some(reason.into()))
}

fn of_scan(plan: &LogicalPlan) -> Option<String> {
    let provider = node::provider(plan);
    match provider.as_ref().and_then(|provider| provider.downcast_ref::<TableSource>()) {
        Some(source) if source.table.sharding.is_none() => None,
        Some(source) => Some(format!("the sharded table \"{}\"", source.table.name)),
        None => Some("an append-only view, a function in FROM or a MATERIALIZED WITH query".into()),
    }
}

fn of_expression(expr: &Expr) -> Option<String> {
    match expr {
        _ if is_subquery(expr) => Some("a subquery outside FROM".into()),
        _ if TextCall::of(expr).is_some() => Some("a text search".into()),
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            Some(format!("{}(), which can change without a write", call.name()))
        }
        _ => None,
    }
}
