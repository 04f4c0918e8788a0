//! `FILTER` must keep an aggregate's argument from being computed for the rows that it leaves out.
//!
//! DataFusion's grouped aggregation computes arguments first, so this divides by zero:
//! `SELECT sum(a / b) FILTER (WHERE b <> 0) FROM t GROUP BY c`.
//!
//! Case: the query with `FILTER` in `slt/query/own-operators.slt`.

use datafusion::logical_expr::Expr;

use crate::error::Result;
use crate::plan::bind::typing;
use crate::plan::node;

/// `call`, with each argument that could fail on a row that is left out under a `CASE`.
pub(in crate::plan::bind) fn guard(mut call: Expr) -> Result<Expr> {
    if let Expr::AggregateFunction(function) = &mut call
        && let Some(filter) = function.params.filter.as_deref().filter(|own| !own.is_volatile())
        && (!function.params.distinct || function.params.order_by.is_empty())
    {
        // An argument that reads no row may be one that has to stay a constant.
        let is_computed_from_row = |argument: &&mut Expr| {
            node::as_column(argument).is_none()
                && node::contains(argument, |part| node::as_column(part).is_some())
        };
        for argument in function.params.args.iter_mut().filter(is_computed_from_row) {
            *argument = typing::only_if(filter.clone(), argument.clone(), "FILTER")?;
        }
    }
    Ok(call)
}
