//! `min`, `max`, `least` and `greatest` of floats, intervals, JSON and lists follow SQL's order.
//!
//! Without this, the `max` of a group depends on whether its NaN came first or last, and the `max`
//! of a month and 40 days is the month. That of lists of lists is an internal error.
//!
//! Case: `slt/types/float-order.slt`.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::aggregate_call;
use super::comparisons::keyed_type;
use crate::functions::aggregates::{extreme, gathered};
use crate::functions::key::Extremum;
use crate::functions::library::{self, json};
use crate::value::Type;

pub(super) fn use_sql_order(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    if let Expr::ScalarFunction(call) = expr
        && matches!(call.name(), "greatest" | "least")
        && call.args.first().and_then(|arg| keyed_type(arg, schema)) == Some(Type::Interval)
    {
        let name = if call.name() == "least" { "shortest_interval" } else { "longest_interval" };
        *expr = library::call(name, std::mem::take(&mut call.args))?;
        return Ok(true);
    }
    if let Expr::ScalarFunction(call) = expr
        && matches!(call.name(), "greatest" | "least")
        && call.args.first().and_then(|arg| keyed_type(arg, schema)).is_some_and(|ty| ty.is_json())
    {
        call.func = json::extreme(extremum_of(call.name())).into_udf();
        return Ok(true);
    }
    let Some((function, args)) = aggregate_call(expr) else { return Ok(false) };
    let ("min" | "max", [arg]) = (function.name(), args.as_slice()) else { return Ok(false) };
    let wanted = extremum_of(function.name());
    *function = match keyed_type(arg, schema) {
        Some(Type::Real | Type::Double | Type::Interval) => extreme::function(wanted),
        Some(Type::Json | Type::Jsonb) => gathered::json_extreme(wanted),
        _ if arg.get_type(schema)?.is_nested() => extreme::function(wanted),
        _ => return Ok(false),
    };
    Ok(true)
}

fn extremum_of(function: &str) -> Extremum {
    if matches!(function, "max" | "greatest") { Extremum::Greatest } else { Extremum::Least }
}
