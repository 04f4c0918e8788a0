//! DataFusion's functions of text and lists, run a few rows at a time where the values are large.
//!
//! Each takes a whole batch in one call, which nothing can stop. Without this, `split_part` of a
//! constant of 100 MB reads it 8,192 times before a cancel is noticed.
//!
//! Case: `a_costly_expression_on_one_batch_stops` in `tests/silt/stopping.rs`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use crate::interrupt;

/// About how many bytes of arguments one call is given, unless a single row has more.
const BYTES_PER_STEP: usize = 8 << 20;

/// The name prefixes of the functions that read the whole of a value of any size.
const READERS: [&str; 25] = [
    "array_distinct",
    "array_except",
    "array_has",
    "array_intersect",
    "array_max",
    "array_min",
    "array_positions",
    "array_remove_",
    "array_sort",
    "array_sum",
    "array_union",
    "contains",
    "digest",
    "find_in_set",
    "initcap",
    "left",
    "lower",
    "md5",
    "reverse",
    "right",
    "sha",
    "split_part",
    "substr_index",
    "translate",
    "upper",
];

/// `function`, in a form that can be stopped within a batch if it needs that.
pub(crate) fn stoppable(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    if READERS.iter().any(|start| function.name().starts_with(start)) {
        return Arc::new(Stepwise(function).into());
    }
    function
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Stepwise(Arc<ScalarUDF>);

impl ScalarUDFImpl for Stepwise {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn is_strict(&self) -> bool {
        self.0.inner().is_strict()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(args)
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        self.0.simplify(args, context)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        interrupt::check()?;
        let rows = call.number_rows;
        let bytes_of = |arg: &ColumnarValue| match arg {
            ColumnarValue::Array(array) => bytes_in(array),
            ColumnarValue::Scalar(value) => value.size().saturating_mul(rows),
        };
        let steps = call.args.iter().map(bytes_of).fold(0, usize::saturating_add) / BYTES_PER_STEP;
        let is_constant = call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        if steps <= 1 || rows <= 1 || is_constant {
            return self.0.invoke_with_args(call);
        }
        let (rows_per_step, mut results) = (rows.div_ceil(steps), Vec::new());
        for start in (0..rows).step_by(rows_per_step) {
            interrupt::check()?;
            let number_rows = rows_per_step.min(rows - start);
            let part = |arg: &ColumnarValue| match arg {
                ColumnarValue::Array(array) => array.slice(start, number_rows).into(),
                constant => constant.clone(),
            };
            let result = self.0.invoke_with_args(ScalarFunctionArgs {
                args: call.args.iter().map(part).collect(),
                arg_fields: call.arg_fields.clone(),
                number_rows,
                return_field: Arc::clone(&call.return_field),
                config_options: Arc::clone(&call.config_options),
            })?;
            results.push(result.into_array(number_rows)?);
        }
        Ok(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?.into())
    }
}

/// Text is counted for each row that shows it, since a join can give many rows one copy.
fn bytes_in(array: &ArrayRef) -> usize {
    match array.as_string_view_opt() {
        Some(texts) if texts.data_buffers().is_empty() => 0,
        Some(texts) => texts.lengths().map(|length| length as usize).sum(),
        None => array.get_buffer_memory_size(),
    }
}
