//! `CAST` in a query, by the same code that converts a value for a column.
//!
//! Arrow's own casts cut off fractions where PostgreSQL rounds, turn too large a double into an
//! infinite real, and read and write other text forms.

pub(crate) mod zone;

use std::hash::{Hash, Hasher};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, Result as DfResult};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, cast,
};

pub(crate) use self::zone::OnFailure;

use super::operand::{Operand, call, field_of, result, type_in, type_of};
use crate::error::Error;
use crate::value::array::build;
use crate::value::cast::{Cast, can_cast, cast_column, cast_value};
use crate::value::{Type, Value};

/// `CAST(expr AS to)`. A constant is converted at once.
pub(crate) fn cast_to(expr: Expr, to: &Type) -> Expr {
    let expr = zone::cast_step(&expr, to, OnFailure::Error).unwrap_or(expr);
    if expr.as_literal().is_none() && is_trivial(&expr, to, &DFSchema::empty()) {
        return trivial(expr, to, &DFSchema::empty());
    }
    call(&CastTo::function(to, OnFailure::Error), vec![expr])
}

/// `TRY_CAST(expr AS to)`, which is null for a value that does not convert.
pub(crate) fn try_cast_to(expr: Expr, to: &Type) -> Expr {
    let expr = zone::cast_step(&expr, to, OnFailure::Null).unwrap_or(expr);
    call(&CastTo::function(to, OnFailure::Null), vec![expr])
}

/// Whether the cast changes nothing, or only widens an integer. DataFusion's own cast does those
/// rightly, and its optimizer sees through it.
fn is_trivial(expr: &Expr, to: &Type, schema: &DFSchema) -> bool {
    let Ok(Some(from)) = type_in(expr, schema) else { return false };
    let width = |ty: &Type| ty.to_arrow().primitive_width().filter(|_| ty.is_integer());
    from == *to && from.is_scalar() || width(&from).is_some_and(|from| Some(from) < width(to))
}

fn trivial(expr: Expr, to: &Type, schema: &DFSchema) -> Expr {
    let to = to.to_arrow();
    if expr.get_type(schema).is_ok_and(|from| from == to) { expr } else { cast(expr, to) }
}

/// The operand of `expr`, if that is a cast.
pub(super) fn cast_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast(cast) => Some(&cast.expr),
        Expr::ScalarFunction(call) if call.func.inner().is::<CastTo>() => call.args.first(),
        _ => None,
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct CastTo {
    name: String,
    pub to: Type,
    pub on_failure: OnFailure,
    signature: Signature,
}

impl CastTo {
    pub fn function(to: &Type, on_failure: OnFailure) -> ScalarUDF {
        let name =
            format!("{}cast_as_{to}", if on_failure == OnFailure::Null { "try_" } else { "" })
                .to_lowercase();
        Self::named(name, to, on_failure)
    }

    pub fn named(name: String, to: &Type, on_failure: OnFailure) -> ScalarUDF {
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::new_from_impl(Self { name, to: to.clone(), on_failure, signature })
    }
}

impl Eq for CastTo {}

impl Hash for CastTo {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for CastTo {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        Ok(self.to.to_arrow())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> DfResult<FieldRef> {
        match type_of(&args.arg_fields[0])? {
            Some(from) if !can_cast(&from, &self.to) => {
                Err(Error::cannot_cast(format!("cannot cast {from} to {}", self.to)).into())
            }
            _ => Ok(field_of(&self.name, &self.to)),
        }
    }

    fn simplify(
        &self,
        mut args: Vec<Expr>,
        info: &SimplifyContext,
    ) -> DfResult<ExprSimplifyResult> {
        Ok(match args.pop_if(|arg| is_trivial(arg, &self.to, info.schema())) {
            Some(arg) => ExprSimplifyResult::Simplified(trivial(arg, &self.to, info.schema())),
            None => ExprSimplifyResult::Original(args),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let operand = &Operand::all(&call)?[0];
        let one_by_one = || {
            let cast = |row| match cast_value(operand.value(row), &self.to, Cast::Explicit) {
                Err(_) if self.on_failure == OnFailure::Null => Ok(Value::Null),
                outcome => outcome,
            };
            build(
                &self.to,
                &(0..operand.array.len()).map(cast).collect::<crate::error::Result<Vec<_>>>()?,
            )
        };
        let array = match self.on_failure {
            OnFailure::Null => one_by_one()?,
            OnFailure::Error => cast_column(&operand.array, &operand.ty, &self.to, Cast::Explicit)?,
        };
        Ok(result(array, operand.constant)?)
    }
}
