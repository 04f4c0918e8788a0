//! `FILTER` must keep an aggregate's argument from being computed for the rows that it leaves out.
//!
//! DataFusion's grouped aggregation computes arguments first, so this divides by zero:
//! `SELECT sum(a / b) FILTER (WHERE b <> 0) FROM t GROUP BY c`.
//!
//! Case: the query with `FILTER` in `slt/query/own-operators.slt`.

use datafusion::logical_expr::Expr;

use crate::plan::node;

/// `call`, with each argument that could fail on a row that is left out under a `CASE`.
pub(in crate::plan::bind) fn guard(mut call: Expr) -> Expr {
    if let Expr::AggregateFunction(function) = &mut call
        && let Some(filter) = function.params.filter.as_deref().filter(|own| !own.is_volatile())
        && (!function.params.distinct || function.params.order_by.is_empty())
    {
        for (position, argument) in function.params.args.iter_mut().enumerate() {
            // A later argument that reads no row may be one that has to stay a constant.
            let reads_row = argument.any_column_refs() || argument.contains_outer();
            if !matches!(argument, Expr::Column(_) | Expr::Literal(..))
                && (position == 0 || reads_row)
            {
                *argument = node::case(vec![(filter.clone(), argument.clone())], None);
            }
        }
    }
    call
}
