//! The casts that DataFusion adds to make types agree follow PostgreSQL's rules too.
//!
//! Without this, a quoted literal that is handed to one of DataFusion's functions would be read by
//! Arrow's parser, and a timestamp would become text with a `T` in it.
//!
//! Case: `slt/workarounds/casts.slt`.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::functions::cast_to;
use crate::value::Type;
use crate::value::cast::can_cast;

pub(super) fn use_postgres_casts(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::Cast(cast) = expr else { return Ok(false) };
    let (source, target) = (cast.expr.get_type(schema)?, cast.field.data_type());
    let (Ok(from), Ok(to)) = (Type::from_arrow(&source), Type::from_arrow(target)) else {
        return Ok(false);
    };
    let arrow_is_right = from == to || source.is_null() || source.is_integer() && to.is_integer();
    let is_sql_type = !matches!(target, DataType::Null | DataType::Decimal256(..));
    if arrow_is_right || !is_sql_type || !to.is_scalar() || !can_cast(&from, &to) {
        return Ok(false);
    }
    let is_exact = to.to_arrow() == *target;
    let converted = cast_to(std::mem::take(&mut cast.expr), &to);
    if is_exact {
        *expr = converted;
    } else {
        *cast.expr = converted;
    }
    Ok(true)
}
