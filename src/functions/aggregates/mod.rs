//! Aggregate functions of our own.

mod collect;
pub(super) mod extreme;
pub(super) mod gathered;
mod moments;
mod percentile;
pub(super) mod replay;
pub(super) mod sum;

use std::sync::Arc;

use datafusion::functions_aggregate::bool_and_or;
use datafusion::logical_expr::AggregateUDF;

pub(super) fn functions() -> Vec<Arc<AggregateUDF>> {
    let every = bool_and_or::bool_and_udaf().as_ref().clone().with_aliases(["every"]);
    let groups = [
        sum::functions().into(),
        gathered::functions(),
        moments::functions(),
        vec![percentile::function(), every],
    ];
    groups.into_iter().flatten().map(Arc::new).collect()
}
