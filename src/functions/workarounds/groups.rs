//! Rows are grouped by comparison key, and a group shows one of its own values.
//!
//! Without this, `1 day` and `24 hours` make two groups. Showing the key instead would turn a lone
//! `36:00:00` into `1 day 12:00:00`, and a lone -0.0 into 0.0.
//!
//! Case: `slt/types/intervals.slt`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, ident};

use super::comparisons::keyed_type;
use crate::functions::{cast_to, key, library};
use crate::value::Type;

pub(super) fn group_by_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    let is_keyed = |expr: &Expr| keyed_type(expr, aggregate.input.schema()).is_some();
    if !aggregate.group_expr.iter().any(is_keyed) {
        return Ok(Transformed::no(plan));
    }
    let (mut groups, mut aggregates) = (aggregate.group_expr.clone(), aggregate.aggr_expr.clone());
    let mut outputs: Vec<_> = aggregate.schema.columns().into_iter().map(Expr::Column).collect();
    for (i, (group, output)) in groups.iter_mut().zip(&mut outputs).enumerate() {
        if let Some(ty) = keyed_type(group, aggregate.input.schema()) {
            let name = format!("__group_value_{i}");
            let (mut value, mut shown) = (group.clone(), ident(&name));
            // `first_value` would drop the mark of a list's elements, and then refuse its own
            // result.
            if let Type::List(item) = &ty
                && item.ty.is_marked()
            {
                value = cast_to(value, &Type::list(item.ty.unmarked().clone()));
                shown = cast_to(shown, &ty);
            }
            aggregates.push(first_value(value, Vec::new()).alias(name));
            *group =
                library::call(key::NAME, vec![group.clone()])?.alias(format!("__group_key_{i}"));
            let (qualifier, name) = output.qualified_name();
            *output = shown.alias_qualified(qualifier, name);
        }
    }
    let grouped = Aggregate::try_new(aggregate.input.clone(), groups, aggregates)?;
    let projection = Projection::try_new(outputs, Arc::new(LogicalPlan::Aggregate(grouped)))?;
    Ok(Transformed::yes(LogicalPlan::Projection(projection)))
}
