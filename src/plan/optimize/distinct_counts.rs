//! `count(DISTINCT x)` as a grouping by `x`, which is quick, runs on all cores and can spill.
//!
//! Where the aggregation has other calls, each row is first copied: once for each distinct count,
//! and once for all the rest. A copy has nulls in the columns of the others.
//!
//! ```text
//! SELECT g, count(DISTINCT x), sum(y) … GROUP BY g
//!
//! copy 0: g, x              GROUP BY g, copy, x:          GROUP BY g:
//! copy 1: g, NULL, y   ->   s = sum(y) of copy 1     ->   count(x), the s of copy 1
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, ident, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::cardinality::Estimate;
use super::join_keys;
use crate::functions::aggregates::sum::{AVG, SUM};
use crate::functions::registry::{REGISTRY, Registry};
use crate::plan::node;

/// With fewer distinct values than this, a set for each group is cheaper than copying the rows.
const FEW_VALUES: f64 = 50_000.0;

#[derive(Debug)]
pub(super) struct GroupDistinctValues;

impl OptimizerRule for GroupDistinctValues {
    fn name(&self) -> &str {
        "group_distinct_values"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        Ok(match calls_to_split(aggregate) {
            Some(calls) => Transformed::yes(in_two_steps(aggregate, calls)?),
            None => Transformed::no(plan),
        })
    }
}

/// The calls of `aggregate`, if it can be done in two steps and that is worth it.
fn calls_to_split(aggregate: &Aggregate) -> Option<Vec<AggregateFunction>> {
    let call = |expr: &Expr| {
        let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else { return None };
        let is_known = match call.func.name() {
            "count" => true,
            // Of no rows these give null, as the second step does.
            SUM | AVG | "min" | "max" | "min_by_key" | "max_by_key" | "first_value" => {
                !call.params.distinct
            }
            _ => false,
        };
        (is_known && call.params.args.len() == 1 && call.params.order_by.is_empty()).then_some(call)
    };
    let calls = aggregate.aggr_expr.iter().map(call).collect::<Option<Vec<_>>>()?;
    let mut all = aggregate.group_expr.iter().chain(&aggregate.aggr_expr);
    if !calls.iter().any(|call| call.params.distinct) || all.any(Expr::is_volatile) {
        return None;
    }
    let has_many_values = || {
        let input = Estimate::of_all(&aggregate.input);
        let values = |expr: &Expr| input.distinct(expr).unwrap_or(input.rows);
        let groups: f64 = aggregate.group_expr.iter().map(values).product();
        let counted = calls.iter().filter(|call| call.params.distinct);
        let pairs = groups * counted.map(|call| values(&call.params.args[0])).sum::<f64>();
        pairs.min(input.rows) > FEW_VALUES
    };
    (calls.len() == 1 || has_many_values()).then_some(calls)
}

fn in_two_steps(aggregate: &Aggregate, calls: Vec<AggregateFunction>) -> Result<LogicalPlan> {
    let counts = calls.iter().filter(|call| call.params.distinct).count() as i32;
    let copies = counts + i32::from(calls.len() as i32 > counts);
    let (mut input, copy) = (LogicalPlan::clone(&aggregate.input), ident("__copy"));
    let (mut first_keys, mut second_keys) = (Vec::new(), Vec::new());
    for (position, key) in aggregate.group_expr.iter().enumerate() {
        first_keys.push(key.clone().unalias().alias(format!("__key_{position}")));
        second_keys.push(ident(format!("__key_{position}")));
    }
    if copies > 1 {
        let numbers = LogicalPlanBuilder::values((0..copies).map(|n| vec![lit(n)]).collect())?;
        let numbers = numbers.project([ident("column1").alias("__copy")])?.build()?;
        input = join_keys::join(numbers, input, JoinType::Inner, Vec::new())?;
        first_keys.push(copy.clone());
    }
    let is_copy = |number: i32| (copies > 1).then(|| copy.clone().eq(lit(number)));
    let call_of = |name: &str, argument: Expr, filter: Option<Expr>| {
        let function = Registry::required(&REGISTRY.aggregate, name)?;
        let call = AggregateFunction::new_udf(
            function,
            vec![argument],
            false,
            filter.map(Box::new),
            vec![],
            None,
        );
        Result::<_>::Ok(Expr::AggregateFunction(call))
    };
    let (mut first_calls, mut second_calls, mut results) =
        (Vec::new(), Vec::new(), second_keys.clone());
    let mut numbers = 0..counts;
    for (position, mut call) in calls.into_iter().enumerate() {
        let (value, result) = (format!("__value_{position}"), format!("__result_{position}"));
        let number = call.params.distinct.then(|| numbers.next()).flatten().unwrap_or(counts);
        let filter = is_copy(number).into_iter().chain(call.params.filter.take().map(|f| *f));
        let (filter, mut shown) = (filter.reduce(Expr::and), ident(&result));
        let second = if call.params.distinct {
            let mut counted = call.params.args.remove(0);
            if let Some(filter) = filter {
                counted = node::case(vec![(filter, counted)], None);
            }
            first_keys.push(counted.alias(&value));
            call_of("count", ident(value), None)?
        } else {
            if call.func.name() == "count" {
                shown = node::case(vec![(shown.clone().is_null(), lit(0_i64))], Some(shown));
            }
            call.params.filter = filter.map(Box::new);
            first_calls.push(Expr::AggregateFunction(call).alias(&value));
            call_of("first_value", ident(value), is_copy(number))?
        };
        second_calls.push(second.alias(result));
        results.push(shown);
    }
    let first =
        LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), first_keys, first_calls)?);
    let second = Aggregate::try_new(Arc::new(first), second_keys, second_calls)?;
    let named =
        |(result, column): (Expr, Column)| result.alias_qualified(column.relation, column.name);
    let results = results.into_iter().zip(aggregate.schema.columns()).map(named).collect();
    Ok(LogicalPlan::Projection(Projection::try_new(
        results,
        Arc::new(LogicalPlan::Aggregate(second)),
    )?))
}
