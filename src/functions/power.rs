//! A power of exact numbers, one of which is a decimal. It is a decimal too.

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;

use super::operand::{call, type_in, value_of};
use super::overload::row;
use super::scalar::Function;
use crate::error::{Error, Result};
use crate::value::decimal::{MAX_PRECISION, NUMERIC_SCALE};
use crate::value::power::power;
use crate::value::{Decimal, Type, Value};

/// Below this, a `NUMERIC` would keep fewer than ten digits of a power.
const SMALLEST_CONSTANT: f64 = 1e-9;

/// `base ^ exponent`, or `None` if that is to be a `DOUBLE`. That is so for floats, for two
/// integers, and for constants whose power is too large or too small for a `NUMERIC`.
pub(crate) fn decimal_power(
    base: &Expr,
    exponent: &Expr,
    schema: &DFSchema,
) -> Result<Option<Expr>> {
    let (Some(a), Some(b)) = (type_in(base, schema)?, type_in(exponent, schema)?) else {
        return Ok(None);
    };
    let (Some((_, scale)), Some(_)) = (a.digits(), b.digits()) else { return Ok(None) };
    if a.is_integer() && b.is_integer() {
        return Ok(None);
    }
    let constant = |expr: &Expr| expr.as_literal().map(value_of).transpose();
    let is_whole = scale == 0 && matches!(constant(exponent)?, Some(Value::Integer(0..)));
    let function = if is_whole {
        let whole = Type::Decimal { precision: MAX_PRECISION, scale: 0 };
        Function::new("whole_power", [row!([Decimal(a), Decimal(b)], whole, raise(*a, *b, 0))])
    } else {
        let form = row!([Decimal(a), Decimal(b)], Type::Numeric, raise(*a, *b, NUMERIC_SCALE));
        Function::new("decimal_power", [form])
    };
    let power = call(&function.into_udf(), vec![base.clone(), exponent.clone()]);
    let suits = match (constant(base)?, constant(exponent)?, constant(&power)?) {
        (Some(_), Some(_), None) => false,
        (Some(base), _, Some(Value::Decimal(power))) => {
            let is_zero =
                matches!(base, Value::Integer(0) | Value::Decimal(Decimal { digits: 0, .. }));
            is_zero || power.to_f64().abs() >= SMALLEST_CONSTANT
        }
        _ => true,
    };
    Ok(suits.then_some(power))
}

fn raise(base: Decimal, exponent: Decimal, scale: u8) -> Result<Value> {
    power(base, exponent, scale).map(Value::Decimal).ok_or_else(|| {
        Error::out_of_range(format!(
            "{base} ^ {exponent} is out of range; if it is only too large, cast an operand to DOUBLE"
        ))
    })
}
