//! The filters that compare a column with constants, as conditions that keys and indexes serve.

use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::table::Condition;
use crate::value::array::value_at;
use crate::value::{Field, FieldId, Type, Value};

pub(crate) fn of(filters: &[Expr], fields: &[Field]) -> Vec<(FieldId, Condition)> {
    filters.iter().filter_map(|filter| condition(filter, fields)).collect()
}

fn condition(filter: &Expr, fields: &[Field]) -> Option<(FieldId, Condition)> {
    match filter {
        Expr::InList(list) if !list.negated => {
            let field = column(&list.expr, fields)?;
            let values =
                list.list.iter().map(|item| constant(item, field)).collect::<Option<_>>()?;
            Some((field.id, Condition::OneOf(values)))
        }
        // A boolean column by itself, as in `WHERE is_active`.
        Expr::Column(_) => {
            Some((column(filter, fields)?.id, Condition::OneOf(vec![Value::Boolean(true)])))
        }
        // As in `a IN (1, 2) OR a = 3`.
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
            let mut alternatives =
                datafusion::logical_expr::utils::split_binary(filter, Operator::Or).into_iter();
            let (id, Condition::OneOf(mut values)) = condition(alternatives.next()?, fields)?
            else {
                return None;
            };
            for alternative in alternatives {
                match condition(alternative, fields)? {
                    (other, Condition::OneOf(more)) if other == id => values.extend(more),
                    _ => return None,
                }
            }
            Some((id, Condition::OneOf(values)))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (field, op, other) = match column(left, fields) {
                Some(field) => (field, *op, right),
                None => (column(right, fields)?, op.swap()?, left),
            };
            let value = constant(other, field)?;
            let condition = match op {
                Operator::Eq => Condition::OneOf(vec![value]),
                Operator::Gt | Operator::GtEq => Condition::Above(value, op == Operator::GtEq),
                Operator::Lt | Operator::LtEq => Condition::Below(value, op == Operator::LtEq),
                _ => return None,
            };
            Some((field.id, condition))
        }
        _ => None,
    }
}

/// Whether Arrow orders the type's values as keys are ordered.
pub(crate) fn sorts_as_key(ty: &Type) -> bool {
    ty.is_scalar() && !matches!(ty, Type::Real | Type::Double | Type::Interval)
}

fn column<'a>(expr: &Expr, fields: &'a [Field]) -> Option<&'a Field> {
    let Expr::Column(column) = expr else { return None };
    fields.iter().find(|field| field.name == column.name).filter(|field| sorts_as_key(&field.ty))
}

fn constant(expr: &Expr, field: &Field) -> Option<Value> {
    let Expr::Literal(scalar, _) = expr else { return None };
    let usable = !scalar.is_null() && scalar.data_type() == field.ty.to_arrow();
    Some(value_at(&usable.then(|| scalar.to_array())?.ok()?, 0, &field.ty))
}
