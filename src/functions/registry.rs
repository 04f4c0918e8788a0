//! Every function that a plan may hold, by name: those that are offered, and the helpers.
//!
//! They are DataFusion's, with ours in place of those whose answers differ from PostgreSQL's.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, WindowUDF};

use super::offered::{is_helper, is_offered};
use super::workarounds::{frame_values, shift, stepwise};
use super::{aggregates, library, operand, text_search};
use crate::error::{Error, Result};

/// Each map has a function under its own name and under each of its aliases.
pub(crate) struct Registry {
    pub scalar: HashMap<String, Arc<ScalarUDF>>,
    pub aggregate: HashMap<String, Arc<AggregateUDF>>,
    pub window: HashMap<String, Arc<WindowUDF>>,
}

pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let stock_scalars = SessionStateDefaults::default_scalar_functions();
    let stock_scalars = stock_scalars.into_iter().map(stepwise::stoppable).collect();
    let own_scalars = [&library::FUNCTIONS[..], &text_search::functions()].concat();
    let stock_aggregates = SessionStateDefaults::default_aggregate_functions();
    let stock_windows = SessionStateDefaults::default_window_functions();
    let own_windows = [shift::functions(), frame_values::functions()].concat();
    Registry {
        scalar: by_name(stock_scalars, own_scalars, |f| (f.name(), f.aliases())),
        aggregate: by_name(stock_aggregates, aggregates::functions(), |f| (f.name(), f.aliases())),
        window: by_name(stock_windows, own_windows, |f| (f.name(), f.aliases())),
    }
});

impl Registry {
    /// A function that planning itself relies on.
    pub fn required<F>(functions: &HashMap<String, Arc<F>>, name: &str) -> Result<Arc<F>> {
        let found = functions.get(name).cloned();
        found.ok_or_else(|| Error::internal(format!("function {name} is not registered")))
    }

    /// The names that SQL can call. One that is both an aggregate and a window function comes
    /// twice.
    pub fn offered_names(&self) -> impl Iterator<Item = &str> {
        let names = self.scalar.keys().chain(self.aggregate.keys()).chain(self.window.keys());
        names.map(String::as_str).filter(|name| is_offered(name))
    }
}

/// A call of the scalar function `name`, or its result if the arguments are constants.
pub(super) fn call_named(name: &str, args: Vec<Expr>) -> Result<Expr> {
    Ok(operand::call(&*Registry::required(&REGISTRY.scalar, name)?, args))
}

/// The `own` functions, and those of `stock` that share no name with them, as far as their names
/// are listed. `names` gives a function's name and its aliases. A name wins over another's alias.
fn by_name<F>(
    mut stock: Vec<Arc<F>>,
    own: Vec<Arc<F>>,
    names: fn(&F) -> (&str, &[String]),
) -> HashMap<String, Arc<F>> {
    let is_listed = |name: &str| is_offered(name) || is_helper(name);
    let mut taken = HashSet::new();
    for (name, aliases) in own.iter().map(|function| names(function)) {
        taken.extend(aliases.iter().map(String::as_str).chain([name]));
    }
    stock.retain(|function| {
        let (name, aliases) = names(function);
        let is_replaced = taken.contains(name) || aliases.iter().any(|a| taken.contains(&**a));
        is_listed(name) && !is_replaced
    });
    let functions = || stock.iter().chain(&own);
    let aliases = functions().flat_map(|f| names(f).1.iter().map(move |alias| (&**alias, f)));
    let entries = aliases.chain(functions().map(|f| (names(f).0, f)));
    let listed = entries.filter(|(name, _)| is_listed(name));
    listed.map(|(name, function)| (name.to_owned(), Arc::clone(function))).collect()
}
