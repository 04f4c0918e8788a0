//! An aggregate over whole partitions as a grouping and a join, so that no row has to be sorted.
//!
//! ```text
//! SELECT x, sum(x) OVER (PARTITION BY g) FROM t
//!
//! SELECT x, total FROM (SELECT g AS key, sum(x) AS total FROM t GROUP BY g) JOIN t
//!     ON key IS NOT DISTINCT FROM g
//! ```
//!
//! The input is read twice, so it must be a plain scan of a table.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, JoinType, LogicalPlan, Operator, Projection, Window,
    WindowFrameUnits, WindowFunctionDefinition, binary_expr, ident,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::cardinality::Estimate;
use super::{FEW_ROWS, join_keys};
use crate::functions::aggregates::sum::{AVG, SUM};
use crate::plan::node;
use crate::plan::source::TableSource;

/// With fewer rows than this in a partition, the join costs as much as the sort that it saves.
const ROWS_PER_GROUP: f64 = 16.0;

#[derive(Debug)]
pub(super) struct JoinGroupTotals;

impl OptimizerRule for JoinGroupTotals {
    fn name(&self) -> &str {
        "join_group_totals"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Window(window) = &plan else { return Ok(Transformed::no(plan)) };
        Ok(match as_grouping(window) {
            Some((keys, calls)) => Transformed::yes(joined(window, keys, calls)?),
            None => Transformed::no(plan),
        })
    }
}

/// The keys and the calls of a grouping that gives the results of `window`, if that is worth it.
fn as_grouping(window: &Window) -> Option<(Vec<Expr>, Vec<Expr>)> {
    let totals = window.window_expr.iter().map(as_total).collect::<Option<Vec<_>>>()?;
    let (keys, calls): (Vec<_>, Vec<_>) = totals.into_iter().unzip();
    let first = keys.first().filter(|first| keys.iter().all(|own| own == *first))?;
    let is_plain_key = |key: &Expr| {
        let joins_as_it_sorts = |ty: DataType| {
            ty.is_integer()
                || matches!(ty, DataType::Utf8View | DataType::Date32 | DataType::Boolean)
        };
        key.any_column_refs() && key.get_type(window.input.schema()).is_ok_and(joins_as_it_sorts)
    };
    if first.is_empty()
        || !first.iter().all(is_plain_key)
        || window.window_expr.iter().any(Expr::is_volatile)
        || !is_plain_scan(&window.input)
    {
        return None;
    }
    let input = Estimate::of_all(&window.input);
    let groups = || first.iter().map(|key| input.distinct(key)).product::<Option<f64>>();
    let is_worth_it = input.rows >= FEW_ROWS as f64 && groups()? * ROWS_PER_GROUP <= input.rows;
    is_worth_it.then(|| (first.clone(), calls))
}

/// The partition's keys and the aggregate, if `expr` aggregates whole partitions in any order.
fn as_total(expr: &Expr) -> Option<(Vec<Expr>, Expr)> {
    let Expr::WindowFunction(call) = expr.clone().unalias() else { return None };
    let (WindowFunctionDefinition::AggregateUDF(function), params) = (call.fun, call.params) else {
        return None;
    };
    let frame = &params.window_frame;
    let is_whole = (frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded())
        || (params.order_by.is_empty() && frame.units == WindowFrameUnits::Range);
    if !is_whole || params.distinct || !["count", SUM, AVG, "min", "max"].contains(&function.name())
    {
        return None;
    }
    let total =
        AggregateFunction::new_udf(function, params.args, false, params.filter, vec![], None);
    Some((params.partition_by, Expr::AggregateFunction(total)))
}

/// Whether `plan` is cheap to run again, and then gives the same rows.
fn is_plain_scan(plan: &LogicalPlan) -> bool {
    !node::any_expression(plan, Expr::is_volatile)
        && match plan {
            LogicalPlan::TableScan(scan) => {
                scan.fetch.is_none() && node::provider(plan).is_some_and(|t| t.is::<TableSource>())
            }
            LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
                plan.inputs().into_iter().all(is_plain_scan)
            }
            _ => false,
        }
}

fn joined(window: &Window, keys: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    let (key_name, total_name) = (|at| format!("__key_{at}"), |at| format!("__total_{at}"));
    let named_keys = keys.iter().enumerate().map(|(at, key)| key.clone().alias(key_name(at)));
    let totals = (0..calls.len()).map(|at| ident(total_name(at)));
    let calls = calls.into_iter().enumerate().map(|(at, call)| call.alias(total_name(at)));
    let grouped = Aggregate::try_new(window.input.clone(), named_keys.collect(), calls.collect())?;
    let is_same = |(at, key)| binary_expr(ident(key_name(at)), Operator::IsNotDistinctFrom, key);
    let join = join_keys::join(
        LogicalPlan::Aggregate(grouped),
        LogicalPlan::clone(&window.input),
        JoinType::Inner,
        keys.into_iter().enumerate().map(is_same).collect(),
    )?;
    let own = window.input.schema().columns();
    let added = window.schema.columns().split_off(own.len());
    let named =
        |(total, column): (Expr, Column)| total.alias_qualified(column.relation, column.name);
    let results = own.into_iter().map(Expr::Column).chain(totals.zip(added).map(named));
    Ok(LogicalPlan::Projection(Projection::try_new(results.collect(), Arc::new(join))?))
}
