//! A subquery inside an expression, until it is joined.
//!
//! It poses as a call whose arguments are its operands and its references to outer queries. So code
//! that rewrites or checks an expression's columns needs to know nothing about subqueries.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::internal_err;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

use crate::error::Result;
use crate::plan::node;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// The value in its only row, or null.
    Scalar,
    Exists,
    /// Whether the comparison of the operands holds with any row.
    Any(Operator),
}

#[derive(Debug)]
pub(crate) struct Subquery {
    id: usize,
    pub kind: Kind,
    pub rows: LogicalPlan,
    /// How many of the call's arguments are operands.
    pub operands: usize,
    result: FieldRef,
    signature: Signature,
}

pub(crate) fn is_subquery(expr: &Expr) -> bool {
    Subquery::of(expr).is_some()
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    node::contains(expr, is_subquery)
}

impl Subquery {
    /// The call that stands for `rows`, and has a value like `result`. `id` tells it from others.
    pub fn call(
        id: usize,
        kind: Kind,
        rows: LogicalPlan,
        operands: Vec<Expr>,
        result: Field,
    ) -> Result<Expr> {
        let count = operands.len();
        let args = [operands, node::free_references(&rows)?].concat();
        let signature = if args.is_empty() {
            Signature::nullary(Volatility::Immutable)
        } else {
            Signature::variadic_any(Volatility::Immutable)
        };
        let subquery =
            Self { id, kind, rows, operands: count, result: Arc::new(result), signature };
        Ok(ScalarUDF::from(subquery).call(args))
    }

    /// The subquery that `expr` is, with its arguments.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    /// Whether unnesting may have to evaluate it for each value of the outer row.
    pub fn needs_outer_row(&self, args: &[Expr]) -> bool {
        args.len() > self.operands || self.operands > 1
    }
}

impl PartialEq for Subquery {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Subquery {}

impl Hash for Subquery {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl ScalarUDFImpl for Subquery {
    fn name(&self) -> &str {
        "subquery"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> datafusion::common::Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        internal_err!("a subquery was left in an expression")
    }
}
