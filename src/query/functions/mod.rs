//! Functions, operators and casts with PostgreSQL's meaning.

use std::sync::Arc;

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, WindowUDF, cast};
use datafusion::optimizer::AnalyzerRule;
use sqlparser::ast;

use crate::Result;
use crate::value::Type;

/// Every scalar function.
pub(crate) fn scalar() -> Vec<Arc<ScalarUDF>> {
    SessionStateDefaults::default_scalar_functions()
}

/// Every aggregate function.
pub(crate) fn aggregate() -> Vec<Arc<AggregateUDF>> {
    SessionStateDefaults::default_aggregate_functions()
}

/// Every window function.
pub(crate) fn window() -> Vec<Arc<WindowUDF>> {
    SessionStateDefaults::default_window_functions()
}

/// Planners of operators, to be asked before DataFusion's.
pub(crate) fn expr_planners() -> Vec<Arc<dyn ExprPlanner>> {
    Vec::new()
}

/// Rules to run after type coercion.
pub(crate) fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    Vec::new()
}

/// `CAST(expr AS to)`.
pub(crate) fn cast_to(expr: Expr, to: &Type) -> Expr {
    cast(expr, to.to_arrow())
}

/// Turns syntax that DataFusion lacks or misreads into calls. Its operands are already rewritten.
pub(crate) fn rewrite_syntax(_expr: &mut ast::Expr) -> Result<()> {
    Ok(())
}
