//! Functions and rewrites of a typed plan that exist only because of a fault of DataFusion's.
//!
//! Each file says what goes wrong without it, and names a case that then fails. When a new
//! DataFusion passes that case without it, delete the file. The rewrites run from here, in one
//! walk.

pub(crate) mod argument_types;
mod casts;
pub(crate) mod coalesce;
mod comparisons;
pub(crate) mod costly_patterns;
mod extremes;
pub(crate) mod frame_values;
pub(crate) mod frames;
mod groups;
mod narrow;
mod negation;
mod offsets;
pub(crate) mod shift;
pub(crate) mod stepwise;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

/// Changes one node of an expression in place, and says whether it did.
type Rule = fn(&mut Expr, &DFSchema) -> Result<bool>;

/// The rules share one walk over the plan, because a walk costs more than most short queries do.
const EXPRESSION_RULES: [Rule; 7] = [
    casts::use_postgres_casts,
    negation::check_negation,
    narrow::narrow_constant,
    offsets::type_range_offsets,
    comparisons::compare_keys,
    extremes::use_sql_order,
    frames::replay_moving_frames,
];

#[derive(Debug)]
pub(crate) struct PostgresMeaning;

impl AnalyzerRule for PostgresMeaning {
    fn name(&self) -> &str {
        "postgres_meaning"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            rewrite_expressions(plan)?
                .transform_data(offsets::split_by_key)?
                .transform_data(comparisons::sort_by_keys)?
                .transform_data(groups::group_by_keys)
        });
        Ok(rewritten?.data)
    }
}

fn rewrite_expressions(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = match (&plan, plan.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) => Arc::new(DFSchema::try_from_qualified_schema(
            scan.table_name.clone(),
            &scan.source.schema(),
        )?),
        (_, [input]) => input.schema().clone(),
        (_, inputs) => Arc::new(merge_schema(inputs)),
    };
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        if matches!(expr, Expr::Column(_) | Expr::Literal(..)) {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let rewritten = expr.transform_up(|mut expr| {
            let mut changed = false;
            for rule in EXPRESSION_RULES {
                changed |= rule(&mut expr, &schema)?;
            }
            Ok(Transformed::new_transformed(expr, changed))
        });
        Ok(rewritten?.update_data(|expr| name.restore(expr)))
    })
}

/// The function and arguments of an aggregate call, with or without `OVER`.
fn aggregate_call(expr: &mut Expr) -> Option<(&mut Arc<AggregateUDF>, &mut Vec<Expr>)> {
    match expr {
        Expr::AggregateFunction(call) => Some((&mut call.func, &mut call.params.args)),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                Some((function, &mut call.params.args))
            }
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    }
}
