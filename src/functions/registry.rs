//! Every function, by name.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, WindowUDF};
use datafusion_functions_json::udfs as json;

use super::workarounds::{frame_values, shift, stepwise};
use super::{aggregates, library, operand, text_search};
use crate::error::{Error, Result};

/// Every function, under each of its names.
pub(crate) struct Registry {
    pub scalar: HashMap<String, Arc<ScalarUDF>>,
    pub aggregate: HashMap<String, Arc<AggregateUDF>>,
    pub window: HashMap<String, Arc<WindowUDF>>,
}

pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry {
    scalar: by_name(scalar(), |f| (f.name(), f.aliases())),
    aggregate: by_name(aggregate(), |f| (f.name(), f.aliases())),
    window: by_name(window(), |f| (f.name(), f.aliases())),
});

impl Registry {
    /// A function that planning itself relies on.
    pub fn required<F>(functions: &HashMap<String, Arc<F>>, name: &str) -> Result<Arc<F>> {
        let found = functions.get(name).cloned();
        found.ok_or_else(|| Error::internal(format!("function {name} is not registered")))
    }
}

/// A function's own name wins over another's alias, and a later function over an earlier one.
fn by_name<F>(
    functions: Vec<Arc<F>>,
    names: impl Fn(&F) -> (&str, &[String]),
) -> HashMap<String, Arc<F>> {
    let aliases = functions.iter().flat_map(|f| names(f).1.iter().map(move |a| (a.as_str(), f)));
    let own = functions.iter().map(|f| (names(f).0, f));
    aliases.chain(own).map(|(name, f)| (name.to_owned(), Arc::clone(f))).collect()
}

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
    stock.extend(text_search::functions());
    overlay(stock, library::FUNCTIONS.clone(), |f| names(f.name(), f.aliases()))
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

/// A call of the scalar function `name`.
pub(super) fn call_named(name: &str, args: Vec<Expr>) -> Result<Expr> {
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

pub(super) fn names<'a>(name: &'a str, aliases: &'a [String]) -> Vec<&'a str> {
    aliases.iter().map(String::as_str).chain([name]).collect()
}
