//! From a bound plan to the one that runs.
//!
//! The rules run once, in a fixed order. Of DataFusion's own, only those are used that matter for
//! speed; the binder leaves no subquery, `DISTINCT` or grouping set for the others to work on.

mod cardinality;
mod constant;
mod distinct_counts;
mod group_totals;
mod implied;
mod join_graph;
mod join_keys;
mod join_order;
mod push_filters;
mod scans;
mod simplify;
mod text_search;
mod workarounds;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{AnalyzerRule, Optimizer, OptimizerConfig};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use self::cardinality::Estimate;
pub(crate) use self::constant::{evaluate, fold};
use self::distinct_counts::GroupDistinctValues;
use self::group_totals::JoinGroupTotals;
use self::join_order::OrderJoins;
use self::push_filters::PushFilters;
use self::scans::{OpenShards, RankScans};
use self::simplify::{Simplifier, Simplify};
use self::workarounds::dependencies::ForgetDependencies;
use self::workarounds::guard::GuardFailures;
pub(crate) use self::workarounds::guard::may_fail;
use self::workarounds::projection_chains::BreakProjectionChains;
use self::workarounds::{guard, window_text};
use super::node;
use super::source::generated::GeneratedTable;
use super::source::materialized::Materialized;
use super::source::work_table::WorkTable;
use crate::functions;

/// Fewer rows than this take longer to spread over cores than to process.
const FEW_ROWS: usize = 20_000;

static ANALYZER: LazyLock<Vec<Arc<dyn AnalyzerRule + Send + Sync>>> = LazyLock::new(|| {
    [vec![Arc::new(TypeCoercion::new()) as _], functions::analyzer_rules()].concat()
});

static OPTIMIZER: LazyLock<Optimizer> = LazyLock::new(|| {
    Optimizer::with_rules(vec![
        Arc::new(Simplify),
        Arc::new(PushFilters),
        Arc::new(OpenShards),
        Arc::new(OrderJoins),
        Arc::new(GuardFailures),
        Arc::new(GroupDistinctValues),
        Arc::new(JoinGroupTotals),
        // A top-k of no rows panics.
        Arc::new(EliminateLimit::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(RankScans),
        Arc::new(BreakProjectionChains),
        Arc::new(CommonSubexprEliminate::new()),
        Arc::new(ForgetDependencies),
        Arc::new(OptimizeProjections::new()),
        Arc::new(window_text::CopyWindowText),
    ])
});

pub(crate) fn optimize(plan: LogicalPlan, props: &ExecutionProps) -> Result<LogicalPlan> {
    visit_shared(&plan, &mut |shared| {
        if shared.optimized.get().is_none() {
            let optimized = optimize(shared.plan.clone(), props)?;
            let statistics = Estimate::of_all(&optimized).to_statistics(optimized.schema());
            shared.optimized.get_or_init(|| (optimized, statistics));
        }
        Ok(())
    })?;
    let context = RuleContext::new(props);
    OPTIMIZER.optimize(analyze(text_search::resolve(plan)?, &context.options)?, &context, |_, _| {})
}

/// Calls `visit` for each place in `plan` that reads a shared subplan.
pub(crate) fn visit_shared(
    plan: &LogicalPlan,
    visit: &mut dyn FnMut(&Materialized) -> Result<()>,
) -> Result<()> {
    let visited = plan.apply(|part| {
        let provider = node::provider(part);
        provider.as_deref().and_then(|table| table.downcast_ref()).map_or(Ok(()), &mut *visit)?;
        Ok(TreeNodeRecursion::Continue)
    });
    visited.map(drop)
}

/// The code for a bound expression over `inputs`, by the same rules as in a query. The clock is
/// read now.
pub(crate) fn compile(expr: Expr, inputs: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let props = ExecutionProps::new().with_query_execution_start_time(Utc::now());
    let (context, schema) =
        (RuleContext::new(&props), Arc::new(DFSchema::try_from(Arc::clone(inputs))?));
    let input = LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema: Arc::clone(&schema),
    });
    let plan = node::project(input, vec![expr.alias("value")])?;
    match analyze(plan, &context.options)? {
        LogicalPlan::Projection(mut projection) => {
            let expr = projection.expr.swap_remove(0).unalias();
            let expr = Simplifier::new(Arc::clone(&schema), &context).expr(expr)?.data;
            create_physical_expr(
                &guard::guard(expr)?,
                &schema,
                &props,
                &PhysicalPlanningContext::default(),
            )
        }
        _ => internal_err!("an expression was rewritten to a query"),
    }
}

fn analyze(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    ANALYZER.iter().try_fold(plan, |plan, rule| rule.analyze(plan, options))
}

/// Whether `plan` is best run on one core.
pub(crate) fn reads_little(plan: &LogicalPlan) -> bool {
    rows_read(plan) < FEW_ROWS
}

/// How many rows the tables have that `plan` reads.
pub(crate) fn rows_read(plan: &LogicalPlan) -> usize {
    let mut rows = 0_usize;
    let counted = plan.apply(|part| {
        rows = rows.saturating_add(match node::provider(part) {
            None => 0,
            Some(table) if table.is::<GeneratedTable>() || table.is::<WorkTable>() => 0,
            Some(ref table) if let Some(shared) = table.downcast_ref::<Materialized>() => {
                shared.rows_read
            }
            Some(table) => {
                table.statistics().and_then(|s| s.num_rows.get_value().copied()).unwrap_or(FEW_ROWS)
            }
        });
        Ok(TreeNodeRecursion::Continue)
    });
    counted.map_or(FEW_ROWS, |_| rows)
}

struct RuleContext {
    options: Arc<ConfigOptions>,
    started: Option<DateTime<Utc>>,
    aliases: Arc<AliasGenerator>,
}

impl RuleContext {
    fn new(props: &ExecutionProps) -> Self {
        static DEFAULT: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);
        Self {
            options: Arc::clone(props.config_options().unwrap_or(&DEFAULT)),
            started: props.query_execution_start_time,
            aliases: Arc::default(),
        }
    }
}

impl OptimizerConfig for RuleContext {
    fn query_execution_start_time(&self) -> Option<DateTime<Utc>> {
        self.started
    }

    fn alias_generator(&self) -> &Arc<AliasGenerator> {
        &self.aliases
    }

    fn options(&self) -> Arc<ConfigOptions> {
        Arc::clone(&self.options)
    }
}
