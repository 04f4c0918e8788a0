//! The type that a value has when it stands in a statement, as a literal or a parameter.

use datafusion::common::ScalarValue;
use datafusion::common::metadata::FieldMetadata;
use datafusion::logical_expr::Expr;

use crate::error::Result;
use crate::value::{Field, Type, Value, array};

/// The type of `values`, if they are alike. A null, at any depth, takes that of its neighbours.
pub(super) fn type_of<'a>(values: &[&'a Value]) -> Type {
    let inside = |part: &dyn Fn(&'a Value) -> Vec<&'a Value>| {
        type_of(&values.iter().copied().flat_map(part).collect::<Vec<_>>())
    };
    let is_wide = |value: &&Value| matches!(value, Value::Integer(n) if i32::try_from(*n).is_err());
    match values.iter().find(|value| !value.is_null()).unwrap_or(&&Value::Null) {
        Value::Null | Value::Text(_) => Type::Text,
        Value::Integer(_) if values.iter().any(is_wide) => Type::BigInt,
        Value::Integer(_) => Type::Integer,
        Value::Decimal(first) => {
            let digits = |v: &&Value| if let Value::Decimal(d) = v { d.precision() } else { 1 };
            let precision = values.iter().map(digits).fold(1, u8::max);
            Type::Decimal { precision, scale: first.scale }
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
        Value::List(_) => Type::list(inside(&|value| match value {
            Value::List(items) => items.iter().collect(),
            _ => Vec::new(),
        })),
        Value::Map(_) => {
            let side = |pick: fn(&(Value, Value)) -> &Value| {
                inside(&|value| match value {
                    Value::Map(entries) => entries.iter().map(pick).collect(),
                    _ => Vec::new(),
                })
            };
            Type::map(side(|entry| &entry.0), side(|entry| &entry.1))
        }
        Value::Struct(first) => {
            let field = |(i, (name, _)): (usize, &(String, Value))| {
                let ty = inside(&|value| match value {
                    Value::Struct(fields) => fields.get(i).map(|f| &f.1).into_iter().collect(),
                    _ => Vec::new(),
                });
                Field::new(name, ty)
            };
            Type::Struct(first.iter().enumerate().map(field).collect())
        }
    }
}

/// A literal that has the mark of its type, if that needs one.
pub(super) fn of_scalar(value: ScalarValue, ty: &Type) -> Expr {
    let mark = || FieldMetadata::from(&Field::new("", ty.clone()).to_arrow());
    Expr::Literal(value, ty.is_marked().then(mark))
}

/// A number as a literal of its own type.
pub(super) fn of_number(number: &Value) -> Result<Expr> {
    let ty = type_of(&[number]);
    Ok(of_scalar(ScalarValue::try_from_array(&array::build(&ty, [number])?, 0)?, &ty))
}
