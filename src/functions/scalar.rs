//! A scalar function of our own, as DataFusion calls it.
//!
//! Arguments reach it unconverted and it casts them itself, so that a quoted literal is read by
//! PostgreSQL's rules and not by Arrow's.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result as DfResult, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::batch::Batch;
use super::operand::{Operand, field_of, result, type_of, value_of};
use super::overload::{Argument, Body, Overload, Returns};
use crate::error::{Error, Result};
use crate::value::Type;

/// A function with one or more forms. Its name identifies it.
#[derive(Debug)]
pub(super) struct Function {
    name: &'static str,
    aliases: Vec<String>,
    forms: Vec<Overload>,
    signature: Signature,
}

impl Function {
    pub fn new(name: &'static str, forms: impl IntoIterator<Item = Overload>) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable);
        Self { name, aliases: Vec::new(), forms: forms.into_iter().collect(), signature }
    }

    pub fn alias(mut self, name: &str) -> Self {
        self.aliases.push(name.into());
        self
    }

    pub fn volatility(self, volatility: Volatility) -> Self {
        Self { signature: Signature::user_defined(volatility), ..self }
    }

    pub fn into_udf(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }

    fn form(&self, types: &[Option<Type>]) -> Result<&Overload> {
        Overload::choose(&self.forms, types).ok_or_else(|| {
            let names: Vec<_> = types.iter().map(type_name).collect();
            let is_operator = !self.name.starts_with(char::is_alphabetic);
            Error::no_overload(match names.as_slice() {
                [left, right] if is_operator => {
                    format!("there is no operator {left} {} {right}; add a CAST", self.name)
                }
                _ => {
                    let forms: Vec<_> = self.forms.iter().map(Overload::describe).collect();
                    let (given, forms) = (names.join(", "), forms.join(" or "));
                    format!("function {} cannot take ({given}); it takes {forms}", self.name)
                }
            })
        })
    }
}

pub(super) fn type_name(ty: &Option<Type>) -> String {
    ty.as_ref().map_or("unknown".into(), Type::to_string)
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_strict(&self) -> bool {
        self.forms.iter().all(|form| form.strict)
    }

    fn coerce_types(&self, types: &[DataType]) -> DfResult<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        internal_err!("the type of {} depends on its arguments' fields", self.name)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> DfResult<FieldRef> {
        let types = args.arg_fields.iter().map(|f| type_of(f)).collect::<Result<Vec<_>>>()?;
        let ty = match &self.form(&types)?.returns {
            Returns::Always(ty) => ty.clone(),
            Returns::Derived(derive) => {
                let arguments = types.into_iter().enumerate().map(|(i, ty)| {
                    let constant = args.scalar_arguments.get(i).copied().flatten();
                    Ok(Argument { ty, constant: constant.map(value_of).transpose()? })
                });
                derive(&arguments.collect::<Result<Vec<_>>>()?)?
            }
        };
        Ok(field_of(self.name, &ty))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(call.return_type())));
        }
        let types = call.arg_fields.iter().map(|f| type_of(f)).collect::<Result<Vec<_>>>()?;
        let form = self.form(&types)?;
        let given = Operand::all(&call)?.into_iter().zip(form.params().zip(&types));
        let operands = given.map(|(operand, (param, ty))| operand.cast(&param.target(ty.as_ref())));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let constant = self.signature.volatility != Volatility::Volatile
            && operands.iter().all(|operand| operand.constant);
        let batch = Batch {
            operands,
            given: types,
            rows: if constant { 1 } else { call.number_rows },
            result: type_of(&call.return_field)?.unwrap_or(Type::Text),
            strict: form.strict,
        };
        let array = match form.body {
            Body::Row(body) => batch.map_rows(body),
            Body::Batch(body) => body(&batch),
        };
        Ok(result(array?, constant)?)
    }
}
