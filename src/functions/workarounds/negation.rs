//! Unary minus is checked.
//!
//! Without this, the negation of the smallest integer wraps around to itself, and that of NaN is
//! a second NaN that sorts first.
//!
//! Case: `slt/functions/arithmetic.slt`.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::functions::library;

pub(super) fn check_negation(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::Negative(operand) = expr else { return Ok(false) };
    let operand = std::mem::take(operand.as_mut());
    let is_null = operand.get_type(schema)?.is_null();
    *expr = if is_null { operand } else { library::call("negate", vec![operand])? };
    Ok(true)
}
