//! Aggregate functions of our own.
//!
//! An aggregate keeps a *state* for each group, which each core updates and which are then merged.
//! A sum's state is a number. Those that must see all of a group's rows at once, such as
//! `string_agg(… ORDER BY …)`, keep the rows themselves in a [`collect::Collector`].

mod collect;
pub(crate) mod extreme;
pub(crate) mod framed;
pub(crate) mod gathered;
mod grouped_rows;
mod moments;
mod percentile;
pub(super) mod replay;
pub(crate) mod sum;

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

/// The aggregates that list the values of their input, and so show its order.
pub(crate) const LISTING_AGGREGATES: [&str; 7] = [
    "array_agg",
    "string_agg",
    "group_concat",
    "json_agg",
    "jsonb_agg",
    "json_object_agg",
    "jsonb_object_agg",
];
