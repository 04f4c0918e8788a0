//! Literals.
//!
//! As in PostgreSQL, a whole number is an `INTEGER` if it fits one and a number with a point is an
//! exact decimal, where DataFusion has `BIGINT` and `DOUBLE`.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast;

use super::value_type::{of_scalar, type_of};
use super::{Binder, access, typing, unsupported};
use crate::error::{Error, Result};
use crate::plan::{node, optimize};
use crate::value::cast::{Cast, cast_array};
use crate::value::{Type, Value, array, text};

impl Binder<'_> {
    pub(super) fn literal(&mut self, value: &ast::Value) -> Result<Expr> {
        use ast::Value as V;
        match value {
            V::Null => Ok(node::null()),
            V::Boolean(value) => Ok(lit(*value)),
            V::Number(digits, false) => number(digits),
            V::SingleQuotedString(text)
            | V::EscapedStringLiteral(text)
            | V::UnicodeStringLiteral(text)
            | V::NationalStringLiteral(text)
            | V::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => Ok(lit(text)),
            V::HexStringLiteral(digits) => match hex::decode(digits) {
                Ok(bytes) => Ok(lit(bytes)),
                Err(problem) => Err(Error::syntax(format!("X'{digits}' is not valid: {problem}"))),
            },
            V::Placeholder(name) => self.parameter(name),
            other => Err(unsupported(format_args!("the literal {other}"))),
        }
    }
}

pub(super) fn number(digits: &str) -> Result<Expr> {
    of_value(&text::number(&digits.replace('_', ""))?)
}

pub(super) fn of_value(value: &Value) -> Result<Expr> {
    let all =
        |values: &mut dyn Iterator<Item = &Value>| values.map(of_value).collect::<Result<_>>();
    let ty = type_of(&[value]);
    match (value, array::build(&ty, [value])) {
        (Value::Null, _) => Ok(node::null()),
        (Value::Text(text), _) => Ok(lit(text)),
        // Parts of different types meet as they would in SQL.
        (Value::List(items), built) if built.is_err() || ty == Type::list(Type::Text) => {
            Ok(optimize::fold(access::list(all(&mut items.iter())?)?))
        }
        (Value::Struct(fields), _) => {
            let field = |(name, value): &(String, Value)| Ok((name.clone(), of_value(value)?));
            access::structure(fields.iter().map(field).collect::<Result<_>>()?)
        }
        (Value::Map(entries), Err(_)) => {
            let keys = access::list(all(&mut entries.iter().map(|entry| &entry.0))?)?;
            let values = access::list(all(&mut entries.iter().map(|entry| &entry.1))?)?;
            node::call("map", vec![keys, values])
        }
        (_, built) => Ok(of_scalar(ScalarValue::try_from_array(&built?, 0)?, &ty)),
    }
}

/// The value of `expr`, which `clause` needs before the query runs.
pub(super) fn constant(expr: Expr, clause: &str) -> Result<ScalarValue> {
    optimize::evaluate(expr)?
        .ok_or_else(|| Error::unsupported(format!("{clause} must be a constant")))
}

pub(super) fn constant_value(expr: Expr, clause: &str) -> Result<Value> {
    let ty = typing::type_of_expr(&expr)?;
    let array = cast_array(&constant(expr, clause)?.to_array()?, &ty, Cast::Explicit)?;
    Ok(array::unpadded_at(&array, 0, &ty))
}
