//! The values of expressions that read no row.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::plan::node::{self, NO_COLUMNS};
use crate::plan::placeholder::has_subquery;

/// Whether `expr` itself, its operands aside, needs no row and varies no more than `allowed`.
pub(super) fn needs_no_row(expr: &Expr, allowed: Volatility) -> bool {
    match expr {
        Expr::ScalarFunction(call) => call.func.signature().volatility <= allowed,
        Expr::Column(_)
        | Expr::OuterReferenceColumn(..)
        | Expr::Placeholder(_)
        | Expr::Alias(_)
        | Expr::AggregateFunction(_)
        | Expr::WindowFunction(_)
        | Expr::Unnest(_) => false,
        _ => true,
    }
}

fn is_constant(expr: &Expr, allowed: Volatility) -> bool {
    !node::contains(expr, |part| !needs_no_row(part, allowed)) && !has_subquery(expr)
}

/// The value of a bound expression now, or `None` if it needs a row.
pub(crate) fn evaluate(expr: Expr) -> Result<Option<ScalarValue>> {
    if let Expr::Literal(value, _) = expr {
        return Ok(Some(value));
    }
    if !is_constant(&expr, Volatility::Volatile) {
        return Ok(None);
    }
    run(&*super::compile(expr, NO_COLUMNS.inner())?).map(Some)
}

/// A bound expression as a literal, if it always has the same value. An error waits until the
/// expression is reached, which it may never be.
pub(crate) fn fold(expr: Expr) -> Expr {
    if matches!(expr, Expr::Literal(..)) || !is_constant(&expr, Volatility::Immutable) {
        return expr;
    }
    match evaluate(expr.clone()) {
        Ok(Some(value)) => literal_for(&expr, value),
        _ => expr,
    }
}

/// `value` as the literal that replaces `expr`. It keeps the metadata that marks JSON.
pub(super) fn literal_for(expr: &Expr, value: ScalarValue) -> Expr {
    let field = node::field_of(expr).ok().filter(|field| !field.metadata().is_empty());
    Expr::Literal(value, field.map(|field| field.as_ref().into()))
}

/// Runs an analyzed expression that needs no row.
pub(super) fn compute(expr: &Expr, props: &ExecutionProps) -> Result<ScalarValue> {
    run(&*create_physical_expr(expr, &NO_COLUMNS, props, &PhysicalPlanningContext::default())?)
}

fn run(physical: &dyn PhysicalExpr) -> Result<ScalarValue> {
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let batch =
        RecordBatch::try_new_with_options(Arc::clone(NO_COLUMNS.inner()), Vec::new(), &one_row)?;
    match physical.evaluate(&batch)? {
        ColumnarValue::Scalar(value) => Ok(value),
        ColumnarValue::Array(array) => ScalarValue::try_from_array(&array, 0),
    }
}
