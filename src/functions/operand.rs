//! Arguments as our functions see them: with SQL types, in the one Arrow form of each.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::{DataType, Field as ArrowField, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, Volatility,
};

use crate::error::Result;
use crate::value::array::{build, unpadded_at};
use crate::value::cast::{Cast, cast_array, cast_column};
use crate::value::decimal::{MAX_PRECISION, NUMERIC_SCALE};
use crate::value::{Field, Type, Value};

const NUMERIC_PLACES: i8 = NUMERIC_SCALE as i8;

/// The SQL type of a field, or `None` for a `NULL` or a quoted literal that has no type yet.
pub(super) fn type_of(field: &ArrowField) -> Result<Option<Type>> {
    Ok(match field.data_type() {
        DataType::Null | DataType::Utf8 => None,
        // DataFusion counts in unsigned integers, where SQL has BIGINT.
        DataType::UInt64 => Some(Type::BigInt),
        _ => Some(Field::from_arrow(field)?.ty),
    })
}

/// As [`type_of`], for an expression.
pub(super) fn type_in(expr: &Expr, schema: &DFSchema) -> Result<Option<Type>> {
    // A whole field is costly, since it spells out the expression as its name.
    match expr.get_type(schema)? {
        DataType::Utf8View | DataType::Decimal128(MAX_PRECISION, NUMERIC_PLACES) => {
            type_of(&expr.to_field(schema)?.1)
        }
        other => type_of(&ArrowField::new("", other, true)),
    }
}

/// The field of a function's result.
pub(super) fn field_of(name: &str, ty: &Type) -> FieldRef {
    Arc::new(Field::new(name, ty.clone()).to_arrow())
}

/// `value`, which must be of type `ty`, as DataFusion holds one value.
pub(super) fn scalar(value: &Value, ty: &Type) -> Result<ScalarValue> {
    only_value(&build(ty, [value])?)
}

pub(super) fn only_value(array: &ArrayRef) -> Result<ScalarValue> {
    Ok(match array.as_list_opt::<i32>() {
        // DataFusion's conversion forgets the mark of a list's elements.
        Some(list) => ScalarValue::List(Arc::new(list.clone())),
        None => ScalarValue::try_from_array(array, 0)?,
    })
}

/// The value of a constant.
pub(super) fn value_of(scalar: &ScalarValue) -> Result<Value> {
    let field = ArrowField::new("", scalar.data_type(), true);
    Ok(Operand::column(scalar.to_array()?, &field)?.value(0))
}

/// A call of `function`, or its result if that is known already. A call that fails is left to
/// fail when it runs, since it may stand in a branch that is never taken.
pub(super) fn call(function: &ScalarUDF, args: Vec<Expr>) -> Expr {
    evaluate(function, &args).unwrap_or_else(|| function.call(args))
}

pub(super) fn literal(value: ScalarValue, field: &ArrowField) -> Expr {
    Expr::Literal(value, Some(FieldMetadata::from(field.metadata())).filter(|m| !m.is_empty()))
}

fn evaluate(function: &ScalarUDF, args: &[Expr]) -> Option<Expr> {
    static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);
    if function.signature().volatility != Volatility::Immutable {
        return None;
    }
    let constants: Vec<_> =
        args.iter().map(|arg| arg.as_literal().map(Some)).collect::<Option<_>>()?;
    let field = |arg: &Expr| arg.to_field(&DFSchema::empty()).ok().map(|(_, field)| field);
    let arg_fields: Vec<_> = args.iter().map(field).collect::<Option<_>>()?;
    let known = ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments: &constants };
    let return_field = function.return_field_from_args(known).ok()?;
    let result = function.invoke_with_args(ScalarFunctionArgs {
        args: constants.into_iter().flatten().cloned().map(ColumnarValue::Scalar).collect(),
        arg_fields,
        number_rows: 1,
        return_field: return_field.clone(),
        config_options: OPTIONS.clone(),
    });
    match result.ok()? {
        ColumnarValue::Scalar(value) => Some(literal(value, &return_field)),
        ColumnarValue::Array(_) => None,
    }
}

/// One argument for a batch of rows.
#[derive(Clone)]
pub(super) struct Operand {
    /// Of the Arrow type of `ty`. A constant has one row, which stands for all.
    pub array: ArrayRef,
    pub ty: Type,
    pub constant: bool,
}

impl Operand {
    pub fn column(array: ArrayRef, field: &ArrowField) -> Result<Self> {
        let ty = type_of(field)?.unwrap_or(Type::Text);
        let array = match array.data_type() == &ty.to_arrow() {
            true => array,
            false => cast_array(&array, &ty, Cast::Explicit)?,
        };
        Ok(Self { array, ty, constant: false })
    }

    /// The arguments of a call.
    pub fn all(call: &ScalarFunctionArgs) -> Result<Vec<Self>> {
        let operand = |(value, field): (&ColumnarValue, &FieldRef)| match value {
            ColumnarValue::Array(array) => Self::column(array.clone(), field),
            ColumnarValue::Scalar(value) => {
                Ok(Self { constant: true, ..Self::column(value.to_array()?, field)? })
            }
        };
        call.args.iter().zip(&call.arg_fields).map(operand).collect()
    }

    pub fn cast(self, to: &Type) -> Result<Self> {
        if self.ty == *to {
            return Ok(self);
        }
        let array = match (&self.ty, to) {
            // Whoever reads the JSON finds what is wrong with it.
            (Type::Text, Type::Json) => self.array,
            _ => cast_column(&self.array, &self.ty, to, Cast::Explicit)?,
        };
        Ok(Self { array, ty: to.clone(), constant: self.constant })
    }

    pub fn value(&self, row: usize) -> Value {
        unpadded_at(&self.array, if self.constant { 0 } else { row }, &self.ty)
    }

    /// An array with a value for each of `rows` rows.
    pub fn expanded(&self, rows: usize) -> Result<ArrayRef> {
        if !self.constant {
            return Ok(self.array.clone());
        }
        Ok(arrow::compute::take(&self.array, &UInt32Array::from_value(0, rows), None)?)
    }
}

/// A function's result as DataFusion takes it.
pub(super) fn result(array: ArrayRef, constant: bool) -> Result<ColumnarValue> {
    Ok(match constant {
        true => ColumnarValue::Scalar(only_value(&array)?),
        false => ColumnarValue::Array(array),
    })
}
