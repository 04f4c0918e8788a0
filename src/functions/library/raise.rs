//! What `RAISE(…)` in a trigger calls. Each always fails.

use datafusion::logical_expr::Volatility;

use crate::error::Error;
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::value::Type;

pub(super) fn functions() -> Vec<Function> {
    let abort =
        Overload::row(&[Param::Any], Type::Boolean, |args| Err(Error::raised(args[0].to_string())));
    let ignore = row!([], Type::Boolean, Err(Error::ignored_row()));
    // They are volatile so that no optimizer evaluates them ahead of time.
    vec![
        Function::new("raise_abort", [abort.taking_nulls()]).volatility(Volatility::Volatile),
        Function::new("raise_ignore", [ignore]).volatility(Volatility::Volatile),
    ]
}
