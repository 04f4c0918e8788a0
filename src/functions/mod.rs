//! Functions, operators and casts with PostgreSQL's meaning.
//!
//! A query meets this module in three steps. [`rewrite_syntax`] turns special syntax into calls.
//! [`expr_planners`] and [`cast_to`] choose a function for each operator and cast, by type.
//! [`analyzer_rules`] mend what is left in the typed plan. The registry is DataFusion's, with ours
//! in place of those whose answers differ from PostgreSQL's.

mod aggregates;
mod arithmetic;
mod cast;
pub(crate) mod error;
mod frame_values;
mod key;
mod library;
mod misfits;
mod operand;
mod operators;
mod overload;
mod power;
#[cfg(feature = "distributed")]
pub(crate) mod recipe;
mod rules;
mod scalar;
mod shift;
mod stepwise;
pub(crate) mod syntax;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use datafusion::common::DFSchema;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, WindowUDF};
use datafusion::optimizer::AnalyzerRule;
use datafusion_functions_json::udfs as json;

pub(crate) use self::cast::{cast_to, try_cast_to};
pub(crate) use self::key::without_key;
pub(crate) use self::library::datetime::StatementTime;
pub(crate) use self::library::json::reads_jsonb;
pub(crate) use self::library::returns_set;
pub(crate) use self::misfits::is_misfit;
pub(crate) use self::power::decimal_power;
pub(crate) use self::syntax::rewrite_syntax;

use crate::error::{Error, Result};
use crate::value::Type;

/// How the names start of DataFusion's functions that show Arrow's types or files, that read dates
/// by other rules, or that allocate whatever size they are asked for.
const LEFT_OUT: [&str; 17] = [
    "array_repeat",
    "array_replace_",
    "array_resize",
    "arrow_",
    "cast_to_type",
    "file_row_index",
    "from_unixtime",
    "input_file_name",
    "nvl",
    "range",
    "to_local_time",
    "to_time",
    "to_unixtime",
    "try_cast_to_type",
    "union_",
    "version",
    "with_metadata",
];

static SCALAR: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let mut stock = SessionStateDefaults::default_scalar_functions();
    stock.retain(|function| !LEFT_OUT.iter().any(|prefix| function.name().starts_with(prefix)));
    // The JSON crate's other functions return Arrow unions, which have no SQL type.
    stock.extend([
        json::json_get_bool_udf(),
        json::json_get_float_udf(),
        json::json_get_int_udf(),
        json::json_get_str_udf(),
        json::json_as_text_udf(),
        json::json_contains_udf(),
        json::json_length_udf(),
    ]);
    let mut stock: Vec<_> = stock.into_iter().map(stepwise::stoppable).collect();
    stock.extend(crate::plan::text_search::functions());
    overlay(stock, library::functions(), |f| names(f.name(), f.aliases()))
});

/// Every scalar function.
pub(crate) fn scalar() -> Vec<Arc<ScalarUDF>> {
    SCALAR.clone()
}

/// Every aggregate function.
pub(crate) fn aggregate() -> Vec<Arc<AggregateUDF>> {
    let stock = SessionStateDefaults::default_aggregate_functions();
    overlay(stock, aggregates::functions(), |f| names(f.name(), f.aliases()))
}

/// Every window function.
pub(crate) fn window() -> Vec<Arc<WindowUDF>> {
    let stock = SessionStateDefaults::default_window_functions();
    overlay(stock, [shift::functions(), frame_values::functions()].concat(), |f| {
        names(f.name(), f.aliases())
    })
}

/// Planners of operators, to be asked before DataFusion's.
pub(crate) fn expr_planners() -> Vec<Arc<dyn ExprPlanner>> {
    vec![Arc::new(operators::Operators)]
}

/// Rules to run after type coercion.
pub(crate) fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    vec![Arc::new(rules::PostgresMeaning)]
}

/// The text form of `value`, if values of its type can be equal and yet differ.
pub(crate) fn spelling(value: &Expr) -> Option<Expr> {
    let ty = operand::type_in(value, &DFSchema::empty()).ok()??;
    key::needs_key(&ty).then(|| cast_to(value.clone(), &Type::Text))
}

/// A call of the scalar function `name`.
fn call_named(name: &str, args: Vec<Expr>) -> Result<Expr> {
    static BY_NAME: LazyLock<HashMap<&str, &ScalarUDF>> =
        LazyLock::new(|| SCALAR.iter().map(|function| (function.name(), &**function)).collect());
    let function =
        BY_NAME.get(name).ok_or_else(|| Error::internal(format!("{name} is missing")))?;
    Ok(operand::call(function, args))
}

/// `ours`, and those of `stock` that share no name with them.
fn overlay<F>(mut stock: Vec<F>, ours: Vec<F>, names: fn(&F) -> Vec<&str>) -> Vec<F> {
    let taken: HashSet<_> = ours.iter().flat_map(names).collect();
    stock.retain(|function| !names(function).iter().any(|name| taken.contains(name)));
    stock.extend(ours);
    stock
}

fn names<'a>(name: &'a str, aliases: &'a [String]) -> Vec<&'a str> {
    aliases.iter().map(String::as_str).chain([name]).collect()
}
