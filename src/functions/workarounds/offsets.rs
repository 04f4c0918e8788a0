//! The offsets of a `RANGE` frame get the type of its sort key.
//!
//! DataFusion adds the two to find the frame's edge, and takes any failure for an overflow.
//! Without this, `RANGE 1 PRECEDING` over a `BIGINT` silently means `UNBOUNDED PRECEDING`.
//!
//! Case: `slt/functions/windows.slt`.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    Expr, LogicalPlan, SortExpr, Window, WindowFrameBound, WindowFrameUnits,
};

use crate::error::Error;
use crate::functions::arithmetic::Operator;
use crate::functions::cast_to;
use crate::functions::operand::{scalar, type_in, value_of};
use crate::value::Type;
use crate::value::cast::{Cast, cast_value};
use crate::value::decimal::MAX_PRECISION;

pub(super) fn type_range_offsets(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::WindowFunction(call) = expr else { return Ok(false) };
    let frame = &mut call.params.window_frame;
    let (WindowFrameUnits::Range, [key]) = (frame.units, call.params.order_by.as_mut_slice())
    else {
        return Ok(false);
    };
    let offsets = [&mut frame.start_bound, &mut frame.end_bound].map(|bound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => {
            Some(offset).filter(|offset| !offset.is_null())
        }
        WindowFrameBound::CurrentRow => None,
    });
    if offsets.iter().all(Option::is_none) {
        return Ok(false);
    }
    let mut key_type = type_in(&key.expr, schema)?.unwrap_or(Type::Text);
    for offset in offsets.iter().flatten() {
        key_type = common_type(&key_type, &Type::from_arrow(&offset.data_type())?)?;
    }
    key.expr = cast_to(std::mem::take(&mut key.expr), &key_type);
    for offset in offsets.into_iter().flatten().filter(|_| key_type.is_number()) {
        *offset = scalar(&cast_value(value_of(offset)?, &key_type, Cast::Explicit)?, &key_type)?;
    }
    Ok(true)
}

/// One window node sorts one way, and a cast may have given some of its calls another key.
pub(super) fn split_by_key(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    fn keys(call: &Expr) -> Option<&[SortExpr]> {
        match call {
            Expr::Alias(alias) => keys(&alias.expr),
            Expr::WindowFunction(call) => Some(&call.params.order_by),
            _ => None,
        }
    }
    match plan {
        LogicalPlan::Window(Window { input, window_expr, .. })
            if window_expr.windows(2).any(|pair| keys(&pair[0]) != keys(&pair[1])) =>
        {
            let stack = |input, calls: &[Expr]| {
                Window::try_new(calls.to_vec(), input)
                    .map(|window| Arc::new(LogicalPlan::Window(window)))
            };
            let top = window_expr.chunk_by(|a, b| keys(a) == keys(b)).try_fold(input, stack)?;
            Ok(Transformed::yes(Arc::unwrap_or_clone(top)))
        }
        other => Ok(Transformed::no(other)),
    }
}

/// The type in which a key can be moved by an offset.
fn common_type(key: &Type, offset: &Type) -> crate::error::Result<Type> {
    Ok(match (key, offset) {
        (Type::Date | Type::Timestamp, Type::Interval) => Type::Timestamp,
        (Type::TimestampTz, Type::Interval) => Type::TimestampTz,
        _ if key.is_number() && offset.is_number() => match Operator::Add.result(key, offset) {
            // A sum of decimals gains a digit unless it has all of them already.
            Type::Decimal { scale, .. } => Type::Decimal { precision: MAX_PRECISION, scale },
            // The edge of a frame may lie beyond the range of the key's own type.
            Type::BigInt => Type::Decimal { precision: MAX_PRECISION, scale: 0 },
            integer if integer.is_integer() => Type::BigInt,
            other => other,
        },
        _ => {
            let problem =
                format!("a RANGE frame over {key} cannot have an offset of type {offset}");
            return Err(Error::unsupported(problem));
        }
    })
}
