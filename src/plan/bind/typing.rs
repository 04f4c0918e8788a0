//! How the types of values that meet are made to agree.
//!
//! DataFusion settles a mismatch by turning both sides into text, so that `10 < '9'`. Here a quoted
//! literal or `NULL` has no type until it meets a value that has one, numbers widen, dates become
//! timestamps, and any other mismatch is an error.
//!
//! Some SQL types share an Arrow type, as `JSON` does with text. A *mark* in the metadata of a
//! field tells them apart. Many of DataFusion's operators drop that mark, and a cast then restores
//! it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRewriter;
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::value_type;
use crate::error::{Error, Result};
use crate::functions;
use crate::plan::node::{self, NO_COLUMNS};
use crate::value::cast::{Cast, cast_array, cast_value};
use crate::value::{Field, Type, Value, text};

/// The text of a quoted literal that has no type yet. Literals of type text are `Utf8View`.
pub(super) fn quoted(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Literal(ScalarValue::Utf8(Some(text)), None) => Some(text),
        _ => None,
    }
}

/// The name of a parameter whose value is a text, and which has no type yet.
pub(super) fn untyped_placeholder(expr: &Expr) -> Option<&str> {
    let Expr::Placeholder(placeholder) = expr else { return None };
    let is_untyped = placeholder.field.as_ref().is_some_and(|f| *f.data_type() == DataType::Utf8);
    is_untyped.then_some(&placeholder.id)
}

/// Whether `expr` is a text that will take the type of what it meets.
pub(super) fn is_untyped_text(expr: &Expr) -> bool {
    quoted(expr).is_some() || untyped_placeholder(expr).is_some()
}

/// The Arrow type of `expr`, or `Null` if it has no type yet.
pub(super) fn known_type(expr: &Expr) -> Result<DataType> {
    if is_untyped_text(expr) { Ok(DataType::Null) } else { node::type_of(expr) }
}

pub(super) fn type_of_expr(expr: &Expr) -> Result<Type> {
    Ok(Field::from_arrow(&*node::field_of(expr)?)?.ty)
}

/// A type's name, for a message.
pub(super) fn describe(data_type: &DataType) -> String {
    match data_type {
        DataType::Null => "unknown".into(),
        other => Type::from_arrow(other).map_or_else(|_| other.to_string(), |ty| ty.to_string()),
    }
}

/// The name of the type of `expr`, for a message.
pub(super) fn type_name(expr: &Expr) -> Result<String> {
    Ok(if known_type(expr)?.is_null() { "unknown".into() } else { type_of_expr(expr)?.to_string() })
}

/// `expr` as a value of type `to`. Literals are converted at once.
pub(super) fn convert(expr: Expr, to: &DataType) -> Result<Expr> {
    let from = node::type_of(&expr)?;
    if from == *to || to.is_null() {
        return Ok(expr);
    }
    if matches!(to, DataType::Decimal256(..)) || (from.is_string() && to.is_string()) {
        return Ok(match expr {
            Expr::Literal(value, _) => lit(value.cast_to(to)?),
            other => cast(other, to.clone()),
        });
    }
    cast_as(expr, &Type::from_arrow(to)?)
}

/// `CAST(expr AS to)`.
pub(super) fn cast_as(expr: Expr, to: &Type) -> Result<Expr> {
    // An unknown label is an error at once, which is how a renamed one is found in stored SQL.
    if let (Some(text), Type::List(item)) = (quoted(&expr), to)
        && matches!(item.ty, Type::Enum(_))
    {
        cast_value(Value::Text(text.into()), to, Cast::Explicit)?;
    }
    match &expr {
        Expr::Literal(value, None)
            if to.is_scalar() && !functions::zone::matters_for(&expr, to) =>
        {
            let array = cast_array(&value.to_array()?, to, Cast::Explicit)?;
            Ok(value_type::of_scalar(ScalarValue::try_from_array(&array, 0)?, to))
        }
        _ => Ok(functions::cast_to(expr, to)),
    }
}

/// The type of `expr`, if only a mark on its field tells that from plain text or a decimal.
pub(super) fn marked_type(expr: &Expr) -> Result<Option<Type>> {
    let data_type = known_type(expr)?;
    if data_type != DataType::Utf8View && data_type != Type::Numeric.to_arrow() {
        return Ok(None);
    }
    Ok(Some(type_of_expr(expr)?).filter(Type::is_marked))
}

/// Gives `picked`, which was chosen among values of type `ty`, the mark that choosing it lost.
/// A picked `JSON` value stays plain text, because stored views depend on that type.
pub(super) fn as_picked(picked: Expr, ty: &Type) -> Result<Expr> {
    if ty.is_marked() && *ty != Type::Json && node::type_of(&picked)? == ty.to_arrow() {
        return cast_as(picked, ty);
    }
    Ok(picked)
}

/// Takes the mark off the elements of `value`, if it is a list, and gives the type that it had.
/// DataFusion drops that mark from a list that it holds alone, and then refuses its own result.
pub(super) fn unmark_elements(value: &mut Expr) -> Result<Option<Type>> {
    let DataType::List(item) = node::type_of(value)? else { return Ok(None) };
    if item.metadata().is_empty() {
        return Ok(None);
    }
    let element = Field::from_arrow(&item)?.ty;
    *value = cast_as(std::mem::take(value), &Type::list(element.unmarked().clone()))?;
    Ok(Some(Type::list(element)))
}

/// `container`, which is made of `parts`, with the marks of their types. Packing forgets those.
pub(super) fn packed(container: Expr, parts: &[Expr]) -> Result<Expr> {
    let marks = parts.iter().map(marked_type).collect::<Result<Vec<_>>>()?;
    if marks.iter().all(Option::is_none) {
        return Ok(container);
    }
    let mut ty = type_of_expr(&container)?;
    for (field, mark) in ty.children_mut().iter_mut().zip(marks) {
        if let Some(mark) = mark {
            field.ty = mark;
        }
    }
    cast_as(container, &ty)
}

/// Makes a quoted literal text, for a place that suggests no other type.
pub(super) fn settle(expr: Expr) -> Expr {
    match expr {
        Expr::Literal(ScalarValue::Utf8(text), None) => lit(ScalarValue::Utf8View(text)),
        _ if let Some(name) = untyped_placeholder(&expr) => {
            node::placeholder(name, DataType::Utf8View)
        }
        other => other,
    }
}

/// Gives an untyped `expr` the type of the value beside it. A decimal keeps its own scale.
pub(super) fn adopt(expr: Expr, beside: &DataType) -> Result<Expr> {
    match quoted(&expr) {
        Some(digits) if beside.is_decimal() => {
            let number =
                text::number(digits.trim()).and_then(|value| value_type::of_number(&value));
            number.map(settle).or_else(|_| convert(expr, beside))
        }
        // The parameter's scale is not known yet, so the row planner accepts this placeholder only
        // where the scale does not matter.
        _ if let Some(name) = untyped_placeholder(&expr).filter(|_| beside.is_decimal()) => {
            Ok(node::placeholder(name, beside.clone()))
        }
        _ if known_type(&expr)?.is_null() => convert(expr, beside),
        _ => Ok(expr),
    }
}

/// `expr` as the condition of `clause`.
pub(super) fn condition(expr: Expr, clause: &str) -> Result<Expr> {
    match known_type(&expr)? {
        DataType::Boolean | DataType::Null => convert(expr, &DataType::Boolean),
        other => {
            Err(Error::type_mismatch(format!("{clause} needs a BOOLEAN, not {}", describe(&other))))
        }
    }
}

/// Converts `exprs`, which `construct` needs to be alike, to their common type.
pub(super) fn unify(mut exprs: Vec<Expr>, construct: &str) -> Result<Vec<Expr>> {
    if let Some(ty) = common_opaque_type(&exprs, construct)? {
        return exprs.into_iter().map(|expr| cast_as(expr, &ty)).collect();
    }
    let mut common = common_of(&exprs, construct)?;
    if common.is_decimal() {
        exprs = exprs.into_iter().map(|expr| adopt(expr, &common)).collect::<Result<_>>()?;
        common = common_of(&exprs, construct)?;
    }
    if common.is_null() && exprs.iter().any(is_untyped_text) {
        common = DataType::Utf8View;
    }
    if let Some(ty) = common_mark(&exprs, &common)? {
        return exprs.into_iter().map(|expr| cast_as(expr, &ty)).collect();
    }
    // A union would take the mark of one branch for all of them.
    exprs.into_iter().map(|expr| plain(expr, &common)).collect()
}

/// Like [`convert`], but the result has no mark.
pub(super) fn plain(expr: Expr, to: &DataType) -> Result<Expr> {
    match marked_type(&expr)? {
        Some(_) => cast_as(expr, &Type::from_arrow(to)?),
        None => convert(expr, to),
    }
}

pub(super) fn opaque_type(expr: &Expr) -> Result<Option<Type>> {
    Ok(marked_type(expr)?.filter(Type::is_opaque))
}

/// The opaque type that `exprs` must all take, if any of them has one.
pub(super) fn common_opaque_type(exprs: &[Expr], construct: &str) -> Result<Option<Type>> {
    let types = exprs.iter().map(opaque_type).collect::<Result<Vec<_>>>()?;
    let Some(mut common) = types.iter().flatten().next().cloned() else { return Ok(None) };
    for (expr, own) in exprs.iter().zip(types) {
        // A list that is a parameter has made its items text.
        let is_text_constant = matches!(expr, Expr::Literal(ScalarValue::Utf8View(_), None));
        common = match (&common, own) {
            (_, None) if is_text_constant || known_type(expr)?.is_null() => continue,
            (_, Some(own)) if own == common => continue,
            (Type::Inet | Type::Cidr, Some(Type::Inet | Type::Cidr)) => Type::Inet,
            // A table read with `AT` has the enum as it was then, perhaps with fewer labels.
            (Type::Enum(a), Some(Type::Enum(b))) if a.id == b.id => {
                Type::Enum(if a.labels.len() < b.labels.len() { b } else { a.clone() })
            }
            _ => {
                return Err(Error::type_mismatch(format!(
                    "{construct} cannot mix {common} and {}; cast one of them",
                    type_of_expr(expr)?
                )));
            }
        };
    }
    Ok(Some(common))
}

/// The marked type that `exprs` have in common, given their common Arrow type.
fn common_mark(exprs: &[Expr], common: &DataType) -> Result<Option<Type>> {
    if *common != DataType::Utf8View && *common != Type::Numeric.to_arrow() {
        return Ok(None);
    }
    let mut types = Vec::new();
    for expr in exprs {
        if !known_type(expr)?.is_null() {
            types.push(type_of_expr(expr)?);
        }
    }
    Ok(mark_of(&types, common))
}

/// One `NUMERIC` among exact numbers makes all of them so. Text is marked only if all of it is.
pub(super) fn mark_of(types: &[Type], common: &DataType) -> Option<Type> {
    let first = types.first()?;
    if types.contains(&Type::Numeric) {
        return Some(Type::Numeric).filter(|ty| ty.to_arrow() == *common);
    }
    if first.is_marked() && types.iter().all(|ty| ty == first) {
        return Some(first.clone());
    }
    types.iter().all(Type::is_json).then_some(Type::Json)
}

/// What `choose` makes of `values`, one of which it returns. Choosing forgets their mark.
pub(super) fn choice(
    values: Vec<Expr>,
    construct: &str,
    choose: impl FnOnce(Vec<Expr>) -> Result<Expr>,
) -> Result<Expr> {
    let values = unify(values, construct)?;
    let mark = values.first().map(marked_type).transpose()?.flatten();
    let chosen = choose(values)?;
    match mark {
        Some(ty) => cast_as(chosen, &ty),
        None => Ok(chosen),
    }
}

/// `value` where `condition` holds, and null elsewhere. The result keeps the mark of `value`.
pub(super) fn only_if(condition: Expr, value: Expr, construct: &str) -> Result<Expr> {
    choice(vec![value], construct, |mut only| {
        Ok(node::case(vec![(condition, only.swap_remove(0))], None))
    })
}

fn common_of(exprs: &[Expr], construct: &str) -> Result<DataType> {
    exprs.iter().try_fold(DataType::Null, |common, expr| {
        let own = known_type(expr)?;
        common_type(&common, &own).ok_or_else(|| {
            let (a, b) = (describe(&common), describe(&own));
            Error::type_mismatch(format!("{construct} cannot mix {a} and {b}; cast one of them"))
        })
    })
}

/// The type that values of types `a` and `b` are both converted to, if there is one.
pub(super) fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType as A;
    if a == b || b.is_null() {
        return Some(a.clone());
    }
    let nested = |name: &str, a: &FieldRef, b: &FieldRef| {
        let common = common_type(a.data_type(), b.data_type())?;
        let type_of = |field: &FieldRef| Field::from_arrow(field).ok().map(|field| field.ty);
        let types: Vec<_> =
            [a, b].into_iter().filter(|f| !f.data_type().is_null()).filter_map(type_of).collect();
        Some(Arc::new(match mark_of(&types, &common) {
            Some(ty) => Field::new(name, ty).to_arrow(),
            None => ArrowField::new(name, common, true),
        }))
    };
    Some(match (a, b) {
        (A::Null, _) => b.clone(),
        (A::List(x) | A::FixedSizeList(x, _), A::List(y) | A::FixedSizeList(y, _))
        | (A::LargeList(x), A::List(y) | A::LargeList(y))
        | (A::List(x), A::LargeList(y)) => A::List(nested("item", x, y)?),
        (A::Struct(xs), A::Struct(ys)) if xs.len() == ys.len() => {
            let fields = xs.iter().zip(ys).map(|(x, y)| nested(x.name(), x, y));
            A::Struct(fields.collect::<Option<_>>()?)
        }
        (A::Map(x, _), A::Map(y, _)) => A::Map(nested("entries", x, y)?, false),
        _ => common_scalar(Type::from_arrow(a).ok()?, Type::from_arrow(b).ok()?)?.to_arrow(),
    })
}

fn common_scalar(a: Type, b: Type) -> Option<Type> {
    use Type::{Date, Double, Real, Timestamp, TimestampTz};
    Some(match (&a, &b) {
        _ if a == b => a,
        (Double, other) | (other, Double) if other.is_number() => Double,
        (Real, other) | (other, Real) if other.is_number() => Real,
        (TimestampTz, Date | Timestamp) | (Date | Timestamp, TimestampTz) => TimestampTz,
        (Timestamp, Date) | (Date, Timestamp) => Timestamp,
        _ => {
            let ((a_whole, a_scale), (b_whole, b_scale)) = (a.digits()?, b.digits()?);
            if a.is_integer() && b.is_integer() {
                return Some(if a_whole > b_whole { a } else { b });
            }
            let scale = a_scale.max(b_scale);
            Type::Decimal { precision: (a_whole.max(b_whole) + scale).min(38), scale }
        }
    })
}

/// Casts the operands of `expr` itself as DataFusion would later, so that its type is final.
pub(super) fn coerce(expr: Expr) -> Result<Expr> {
    Ok(TypeCoercionRewriter::new(&NO_COLUMNS).f_up(expr)?.data)
}

/// SQL has no unsigned integers, but some of DataFusion's functions return them.
pub(super) fn signed(expr: Expr) -> Result<Expr> {
    Ok(match node::type_of(&expr)? {
        DataType::UInt64 | DataType::UInt32 => cast(expr, DataType::Int64),
        DataType::UInt16 | DataType::UInt8 => cast(expr, DataType::Int32),
        _ => expr,
    })
}
