//! `lag` and `lead`, whose offset and default may differ from row to row.
//!
//! DataFusion's take only constants, and silently use `NULL` or 1 for anything else. They stream,
//! so they still do the work when the arguments are constant.
//!
//! Case: `slt/functions/windows.slt`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::logical_expr::binary::type_union_resolution;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::expressions::Literal;

use crate::error::Error;

pub(crate) fn functions() -> Vec<Arc<WindowUDF>> {
    let signature = Signature::user_defined(Volatility::Immutable);
    let shift = |constant, direction| Shift { constant, direction, signature: signature.clone() };
    vec![Arc::new(shift(lag_udwf(), -1).into()), Arc::new(shift(lead_udwf(), 1).into())]
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Shift {
    constant: Arc<WindowUDF>,
    direction: i64,
    signature: Signature,
}

impl WindowUDFImpl for Shift {
    fn name(&self) -> &str {
        self.constant.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let is_offset = |ty: &DataType| ty.is_integer() || ty.is_null() || *ty == DataType::Utf8;
        let coerced = match types {
            [_] => Some(types.to_vec()),
            [value, offset] if is_offset(offset) => Some(vec![value.clone(), DataType::Int64]),
            [value, offset, default] if is_offset(offset) => {
                let common = match default {
                    DataType::Utf8 if !value.is_null() => Some(value.clone()),
                    _ if value.is_floating() && default.is_numeric() => Some(value.clone()),
                    _ => type_union_resolution(&[value.clone(), default.clone()]),
                };
                common.map(|ty| vec![ty.clone(), DataType::Int64, ty])
            }
            _ => None,
        };
        let usage = "takes a value, an integer offset, and a default of the value's type";
        Ok(coerced.ok_or_else(|| Error::invalid(format!("{} {usage}", self.name())))?)
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.constant.field(args)
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let is_constant = args.input_exprs().iter().enumerate().skip(1).all(|(i, expr)| {
            expr.downcast_ref::<Literal>().is_some_and(|v| i > 1 || !v.value().is_null())
        });
        if is_constant {
            return self.constant.partition_evaluator_factory(args);
        }
        if args.ignore_nulls() {
            let problem =
                format!("{} with IGNORE NULLS needs a constant offset and default", self.name());
            return Err(Error::unsupported(problem).into());
        }
        Ok(Box::new(ByRow { direction: self.direction }))
    }
}

#[derive(Debug)]
struct ByRow {
    direction: i64,
}

impl PartitionEvaluator for ByRow {
    fn evaluate_all(&mut self, args: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let nulls = new_null_array(args[0].data_type(), rows);
        let sources = [args[0].as_ref(), args.get(2).unwrap_or(&nulls), &nulls];
        let pick = |(row, offset): (usize, Option<i64>)| {
            let Some(offset) = offset else { return (2, row) };
            let target = row.checked_add_signed(offset.saturating_mul(self.direction) as isize);
            target.filter(|target| *target < rows).map_or((1, row), |target| (0, target))
        };
        let picks: Vec<_> =
            args[1].as_primitive::<Int64Type>().iter().enumerate().map(pick).collect();
        Ok(interleave(&sources, &picks)?)
    }
}
