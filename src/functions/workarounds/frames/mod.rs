//! Any aggregate can take any window frame.
//!
//! DataFusion moves a frame by taking rows out of the aggregate again. Without this rule
//! `string_agg` and `bool_and`, which cannot do that, are refused, and a sum of floats is wrong
//! ever after a large value has passed through: 1e20 + 1 - 1e20 is 0.
//!
//! Case: `slt/functions/windows.slt`.

pub(crate) mod exclusion;

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::WindowFunctionDefinition;

use super::comparisons::keyed_type;
use crate::functions::aggregates::{replay, sum};

pub(super) fn replay_moving_frames(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::WindowFunction(call) = expr else { return Ok(false) };
    let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun else { return Ok(false) };
    let params = &call.params;
    let is_exact = params.args.iter().all(|arg| keyed_type(arg, schema).is_none());
    let retracts = match function.name() {
        "count" | "min" | "max" => true,
        sum::SUM | sum::AVG => is_exact,
        _ => false,
    };
    if retracts && !params.distinct {
        return Ok(false);
    }
    *function = replay::function(function.clone());
    Ok(true)
}
