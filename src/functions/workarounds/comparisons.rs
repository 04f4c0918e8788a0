//! Whatever compares floats, intervals or JSON compares their keys.
//!
//! Without this, `-0.0 IN (0, 1, 2, 3)` is false, `rank()` tells the two zeros apart, and
//! `INTERVAL '1 day' = INTERVAL '24 hours'` is false. The values themselves stay as they are.
//!
//! Case: `slt/types/float-order.slt`.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, lit, when};

use crate::functions::aggregates::gathered;
use crate::functions::operand::type_in;
use crate::functions::{cast_to, key, library};
use crate::value::Type;

pub(super) fn compare_keys(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(e)
            if matches!(
                e.op,
                Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            ) =>
        {
            key_operands(&mut e.left, [e.right.as_mut()], schema)
        }
        Expr::Between(e) => key_operands(&mut e.expr, [e.low.as_mut(), e.high.as_mut()], schema),
        Expr::InList(e) => key_operands(&mut e.expr, &mut e.list, schema),
        Expr::Case(e) => match &mut e.expr {
            Some(operand) => {
                key_operands(operand, e.when_then_expr.iter_mut().map(|arm| arm.0.as_mut()), schema)
            }
            None => Ok(false),
        },
        Expr::ScalarFunction(call) if call.name() == "nullif" && !call.args[0].is_volatile() => {
            let [value, other] = call.args.as_slice() else { return Ok(false) };
            let (mut left, mut right) = (value.clone(), other.clone());
            if !key_operands(&mut left, [&mut right], schema)? {
                return Ok(false);
            }
            let null = lit(ScalarValue::try_from(value.get_type(schema)?)?);
            *expr = when(left.eq(right), null).otherwise(value.clone())?;
            Ok(true)
        }
        Expr::AggregateFunction(call)
            if call.params.distinct
                && call.func.name() == "array_agg"
                && keyed_type(&call.params.args[0], schema).is_some_and(|ty| ty.is_json()) =>
        {
            call.func = gathered::json_list();
            Ok(true)
        }
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            // Other aggregates would return the keys in place of the values.
            let counted = params.distinct && call.func.name() == "count";
            let args = params.args.iter_mut().filter(|_| counted);
            let order = params
                .order_by
                .iter_mut()
                .filter(|_| !params.distinct && !call.func.supports_within_group_clause());
            key_each(args.chain(order.map(|sort| &mut sort.expr)), schema)
        }
        Expr::WindowFunction(call) => {
            let order = call.params.order_by.iter_mut().map(|sort| &mut sort.expr);
            key_each(call.params.partition_by.iter_mut().chain(order), schema)
        }
        _ => Ok(false),
    }
}

pub(super) fn sort_by_keys(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let changed = match &mut plan {
        LogicalPlan::Sort(sort) => {
            key_each(sort.expr.iter_mut().map(|sort| &mut sort.expr), sort.input.schema())?
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(plan, changed))
}

/// The type of `expr`, if its values need keys.
pub(super) fn keyed_type(expr: &Expr, schema: &DFSchema) -> Option<Type> {
    type_in(expr, schema).ok().flatten().filter(key::needs_key)
}

/// Replaces each of `exprs` by its key, if it needs one.
fn key_each<'a>(exprs: impl Iterator<Item = &'a mut Expr>, schema: &DFSchema) -> Result<bool> {
    let mut changed = false;
    for expr in exprs {
        changed |= key_operands(expr, [], schema)?;
    }
    Ok(changed)
}

/// Replaces operands that are compared with each other by their keys, if they need any. Text that
/// meets JSON is read as JSON.
fn key_operands<'a>(
    first: &'a mut Expr,
    others: impl IntoIterator<Item = &'a mut Expr>,
    schema: &DFSchema,
) -> Result<bool> {
    let operands: Vec<_> = std::iter::once(first).chain(others).collect();
    // Operands have one Arrow type by now, so the first two tell enough.
    let Some(ty) = operands.iter().take(2).find_map(|operand| keyed_type(operand, schema)) else {
        return Ok(false);
    };
    for operand in operands {
        let mut value = std::mem::take(operand);
        if ty.is_json() && keyed_type(&value, schema).is_none() {
            value = cast_to(value, &Type::Json);
        }
        *operand = library::call(key::NAME, vec![value])?;
    }
    Ok(true)
}
