//! Aggregate functions of our own.

mod collect;
pub(super) mod extreme;
pub(super) mod gathered;
pub(super) mod replay;
pub(super) mod sum;

use std::sync::Arc;

use datafusion::functions_aggregate::{bool_and_or, variance};
use datafusion::logical_expr::AggregateUDF;

pub(super) fn functions() -> Vec<Arc<AggregateUDF>> {
    let renamed = [
        bool_and_or::bool_and_udaf().as_ref().clone().with_aliases(["every"]),
        variance::var_samp_udaf().as_ref().clone().with_aliases(["variance"]),
    ];
    sum::functions().into_iter().chain(gathered::functions()).chain(renamed).map(Arc::new).collect()
}
