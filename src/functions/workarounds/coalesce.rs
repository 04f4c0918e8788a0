//! `COALESCE` that evaluates its first argument once.
//!
//! DataFusion rewrites it to `CASE WHEN a IS NOT NULL THEN a ELSE b END`. That draws a volatile `a`
//! twice, and doubles the size of the expression at each level of nesting.
//!
//! Case: `slt/workarounds/coalesce.slt`.

use arrow::compute::{is_not_null, kernels::zip::zip};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub(crate) fn eager() -> ScalarUDF {
    EagerCoalesce(Signature::any(2, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct EagerCoalesce(Signature);

impl ScalarUDFImpl for EagerCoalesce {
    fn name(&self) -> &str {
        "coalesce"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        Ok(args[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let first = call.args[0].to_array(call.number_rows)?;
        if first.logical_null_count() == 0 {
            return Ok(ColumnarValue::Array(first));
        }
        let second = call.args[1].to_array(call.number_rows)?;
        Ok(ColumnarValue::Array(zip(&is_not_null(&first)?, &first, &second)?))
    }
}
