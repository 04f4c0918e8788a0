//! `+ - * / %` on numbers.
//!
//! DataFusion's operators wrap on overflow, divide floats by zero, and keep only four more places
//! than the dividend has. These give an error or the right answer.

mod decimals;
mod kernels;
mod pair;
mod values;

use std::fmt;
use std::hash::{Hash, Hasher};

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, Result as DfResult, ScalarValue};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

pub(super) use self::decimals::QUOTIENT_SCALE;
pub(super) use self::kernels::{apply, negate};
pub(crate) use self::values::apply_to_values;

use super::operand::{Operand, call, field_of, literal, result, type_in};
use crate::error::Result;
use crate::value::Type;

/// A chain like `a + b + c + ...` nests this deep, so that common parts are found and computed
/// once. The rest goes into one call, because DataFusion's planning is cubic in the depth of calls.
const NESTED_STEPS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }

    /// The type of the result, for two types of numbers.
    pub fn result(self, left: &Type, right: &Type) -> Type {
        let width = |ty: &Type| ty.to_arrow().primitive_width();
        match (left, right) {
            (Type::Real, Type::Real) => Type::Real,
            _ if left.is_float() || right.is_float() => Type::Double,
            _ if left.is_integer() && right.is_integer() => {
                if width(left) < width(right) { right } else { left }.clone()
            }
            _ => decimals::result_type(self, left, right),
        }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.symbol())
    }
}

/// `left operator right`, whose result has type `ty`.
pub(crate) fn plan(left: Expr, operator: Operator, right: Expr, ty: &Type) -> Expr {
    let depth = std::iter::successors(as_chain(&left), |(_, args)| as_chain(args.first()?)).count();
    let earlier = as_chain(&left).filter(|_| depth >= NESTED_STEPS).map(|(c, _)| c.steps.clone());
    let (mut steps, mut args) = match (earlier, left) {
        (Some(steps), Expr::ScalarFunction(chain)) => (steps, chain.args),
        (_, left) => (Vec::new(), vec![left]),
    };
    steps.push((operator, ty.clone()));
    args.push(right);
    let name = steps.iter().map(|(operator, _)| operator.symbol()).collect();
    call(&Chain::named(name, steps), args)
}

/// The type of an operand, without a walk through a long chain.
pub(super) fn operand_type(expr: &Expr, schema: &DFSchema) -> Result<Option<Type>> {
    match as_chain(expr) {
        Some((chain, _)) => Ok(Some(chain.result().clone())),
        None => type_in(expr, schema),
    }
}

fn as_chain(expr: &Expr) -> Option<(&Chain, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((call.func.inner().downcast_ref()?, &call.args))
}

/// Operators applied from left to right, each with the type of its result.
#[derive(Debug, PartialEq)]
pub(crate) struct Chain {
    name: String,
    pub steps: Vec<(Operator, Type)>,
    signature: Signature,
}

impl Chain {
    pub fn named(name: String, steps: Vec<(Operator, Type)>) -> ScalarUDF {
        Self { name, steps, signature: Signature::user_defined(Volatility::Immutable) }.into()
    }

    fn result(&self) -> &Type {
        self.steps.last().map_or(&Type::Integer, |(_, ty)| ty)
    }
}

impl Eq for Chain {}

impl Hash for Chain {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Chain {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn coerce_types(&self, types: &[DataType]) -> DfResult<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        Ok(self.result().to_arrow())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> DfResult<FieldRef> {
        Ok(field_of("", self.result()))
    }

    /// As in PostgreSQL, what stands beside a `NULL` is never computed: `1 / x + NULL` cannot fail.
    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> DfResult<ExprSimplifyResult> {
        if args.iter().any(|arg| arg.as_literal().is_some_and(ScalarValue::is_null)) {
            let null = ScalarValue::try_from(self.result().to_arrow())?;
            return Ok(ExprSimplifyResult::Simplified(literal(null, &field_of("", self.result()))));
        }
        Ok(ExprSimplifyResult::Original(args))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let mut operands = Operand::all(&call)?.into_iter();
        let Some(mut left) = operands.next().filter(|_| call.number_rows > 0) else {
            return Ok(ColumnarValue::Array(new_empty_array(&self.result().to_arrow())));
        };
        for ((operator, ty), right) in self.steps.iter().zip(operands) {
            left = apply(left, *operator, right, ty.clone())?;
        }
        Ok(result(left.array, left.constant)?)
    }
}
