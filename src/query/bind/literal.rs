//! Literals and parameters.
//!
//! As in PostgreSQL, a whole number is an `INTEGER` if it fits one and a number with a point is an
//! exact decimal, where DataFusion has `BIGINT` and `DOUBLE`.

use datafusion::common::ScalarValue;
use datafusion::common::metadata::FieldMetadata;
use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast;

use super::{Binder, access, typing, unsupported};
use crate::query::{node, optimize};
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type, array, text};
use crate::{Error, Result, Value};

impl Binder<'_> {
    pub(super) fn literal(&self, value: &ast::Value) -> Result<Expr> {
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
            V::Placeholder(name) => {
                let number = name.strip_prefix('$').and_then(|n| n.parse::<usize>().ok());
                let value = number.and_then(|n| self.params.get(n.checked_sub(1)?));
                of_value(
                    value
                        .ok_or_else(|| Error::invalid(format!("parameter {name} has no value")))?,
                )
            }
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
    let ty = match value {
        Value::Null => return Ok(node::null()),
        Value::Text(text) => return Ok(lit(text)),
        Value::Integer(n) => return Ok(i32::try_from(*n).map_or_else(|_| lit(*n), lit)),
        Value::List(items) => return Ok(optimize::fold(access::list(all(&mut items.iter())?)?)),
        Value::Struct(fields) => {
            let field = |(name, value): &(String, Value)| Ok((name.clone(), of_value(value)?));
            return access::structure(fields.iter().map(field).collect::<Result<_>>()?);
        }
        Value::Map(entries) => {
            let keys = access::list(all(&mut entries.iter().map(|entry| &entry.0))?)?;
            let values = access::list(all(&mut entries.iter().map(|entry| &entry.1))?)?;
            return node::call("map", vec![keys, values]);
        }
        Value::Decimal(decimal) => {
            Type::Decimal { precision: decimal.precision(), scale: decimal.scale }
        }
        Value::Boolean(_) => Type::Boolean,
        Value::Real(_) => Type::Real,
        Value::Double(_) => Type::Double,
        Value::Bytes(_) => Type::Bytes,
        Value::Date(_) => Type::Date,
        Value::Time(_) => Type::Time,
        Value::Timestamp(_) => Type::Timestamp,
        Value::TimestampTz(_) => Type::TimestampTz,
        Value::Interval(_) => Type::Interval,
        Value::Uuid(_) => Type::Uuid,
        Value::Json(_) => Type::Json,
    };
    Ok(of_scalar(ScalarValue::try_from_array(&array::build(&ty, [value])?, 0)?, &ty))
}

/// A literal that remembers being JSON, if it is.
pub(super) fn of_scalar(value: ScalarValue, ty: &Type) -> Expr {
    let json = || FieldMetadata::from(&Field::new("", Type::Json).to_arrow());
    Expr::Literal(value, (*ty == Type::Json).then(json))
}

/// The value of `expr`, which `clause` needs before the query runs.
pub(super) fn constant(expr: Expr, clause: &str) -> Result<ScalarValue> {
    optimize::evaluate(expr)?
        .ok_or_else(|| Error::unsupported(format!("{clause} must be a constant")))
}

pub(super) fn constant_value(expr: Expr, clause: &str) -> Result<Value> {
    let ty = typing::sql_type(&expr)?;
    let array = cast_array(&constant(expr, clause)?.to_array()?, &ty, Cast::Explicit)?;
    Ok(array::value_at(&array, 0, &ty))
}
