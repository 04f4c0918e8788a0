//! A column that is widened only to meet a constant is compared as it is stored.
//!
//! `day < DATE '1998-12-01' - INTERVAL '90 days'` has a timestamp on its right. Without this rule
//! every date would be converted, and the scan could not skip blocks by their statistics.
//!
//! Case: `a_column_is_not_widened_to_meet_a_constant` in `tests/silt/scans.rs`.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use crate::functions::cast::cast_operand;
use crate::functions::cast_to;
use crate::functions::operand::type_in;
use crate::value::Type;

pub(super) fn narrow_constant(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let (widened, constants): (&mut Expr, Vec<&mut Expr>) = match expr {
        Expr::BinaryExpr(e) if matches!(e.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) => {
            match e.left.as_literal() {
                Some(_) => (&mut e.right, vec![&mut e.left]),
                None => (&mut e.left, vec![&mut e.right]),
            }
        }
        Expr::Between(e) => (&mut e.expr, vec![&mut e.low, &mut e.high]),
        Expr::InList(e) => (&mut e.expr, e.list.iter_mut().collect()),
        _ => return Ok(false),
    };
    let Some(column @ Expr::Column(_)) = cast_operand(widened) else { return Ok(false) };
    let (Some(narrow), Some(wide)) = (type_in(column, schema)?, type_in(widened, schema)?) else {
        return Ok(false);
    };
    if !is_widening(&narrow, &wide) || column.get_type(schema)? != narrow.to_arrow() {
        return Ok(false);
    }
    let exactly = |constant: &Expr| {
        let original = constant.as_literal()?;
        let narrowed = cast_to(constant.clone(), &narrow);
        (cast_to(narrowed.clone(), &wide).as_literal()? == original).then_some(narrowed)
    };
    let Some(narrowed) = constants.iter().map(|c| exactly(c)).collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    *widened = column.clone();
    constants.into_iter().zip(narrowed).for_each(|(constant, narrowed)| *constant = narrowed);
    Ok(true)
}

/// Whether every value keeps its identity and its place in the order.
fn is_widening(from: &Type, to: &Type) -> bool {
    match (from.digits(), to.digits()) {
        (Some(from), Some(wider)) => from.0 <= wider.0 && from.1 <= wider.1,
        _ => matches!(
            (from, to),
            (Type::Date | Type::Timestamp | Type::TimestampTz, Type::Timestamp | Type::TimestampTz)
        ),
    }
}
