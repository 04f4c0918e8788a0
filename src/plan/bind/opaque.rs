//! Values that are held as text but do not compare as text: enums, `INET`, `CIDR`, `TSVECTOR`, and
//! text with `COLLATE NOCASE`.
//!
//! Neither executor knows these types. Wherever their order matters, the binder puts a *key* in the
//! place of the value, and whatever else would treat an opaque value as text is an error:
//!
//! ```text
//! mood = 'ok'       mood = 'ok'                                 an index on the column serves
//! mood < 'ok'       enum_key(mood, labels) < 1
//! max(mood)         enum_of_key(max(enum_key(mood, labels)), labels)
//! name = 'Ann'      nocase(name) = 'ann'
//! lower(mood)       there is no function lower(mood)
//! ```

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, lit};
use sqlparser::ast::BinaryOperator;

use super::typing::{self, common_opaque_type, known_type, opaque_type, type_of_expr};
use super::value_type::of_scalar;
use crate::error::{Error, Result};
use crate::functions::cast::{CastTo, OnFailure};
use crate::plan::node::{self, Duplicates};
use crate::plan::optimize;
use crate::value::{EnumType, Type, Value, array};

/// The functions that pick one of their arguments, or of an aggregate's values, by their order.
const EXTREMES: [&str; 6] = ["greatest", "least", "max", "min", "mode", "percentile_disc"];
/// The functions that take a value of any type and ask at most for its text or its equality.
const INDIFFERENT: [&str; 28] = [
    "any_value",
    "approx_distinct",
    "array_agg",
    "coalesce",
    "concat",
    "concat_ws",
    "count",
    "first_value",
    "format",
    "grouping",
    "lag",
    "last_value",
    "lead",
    "make_array",
    "make_list",
    "map_extract",
    "named_struct",
    "nth_value",
    "nullif",
    "num_nonnulls",
    "num_nulls",
    "pg_typeof",
    "quote_literal",
    "quote_nullable",
    "row",
    "struct",
    "to_json",
    "to_jsonb",
];
/// The starts of the names of more such functions.
const INDIFFERENT_FAMILIES: [&str; 8] = [
    "array_",
    "list_",
    "json_agg",
    "jsonb_agg",
    "json_build_",
    "jsonb_build_",
    "json_object_agg",
    "jsonb_object_agg",
];
/// The ends of the names of the list functions whose quoted arguments are elements.
const ON_ELEMENTS: [&str; 6] =
    ["_append", "_prepend", "_position", "_positions", "_remove", "_replace"];
/// The list functions that compare the order of elements.
const SORTING: [&str; 5] = ["array_max", "array_min", "array_sort", "list_max", "list_sort"];

/// The type of `expr`, if `test` holds for it or for a type inside it.
fn type_with(expr: &Expr, test: &dyn Fn(&Type) -> bool) -> Result<Option<Type>> {
    let data_type = known_type(expr)?;
    let is_joined_text = matches!(expr, Expr::BinaryExpr(_));
    if is_joined_text || !(data_type == DataType::Utf8View || data_type.is_nested()) {
        return Ok(None);
    }
    Ok(type_of_expr(expr).ok().filter(|ty| ty.contains(test)))
}

pub(super) fn ignores_case(expr: &Expr) -> Result<bool> {
    Ok(matches!(typing::marked_type(expr)?, Some(Type::NoCase(_))))
}

fn needs_key(ty: &Type) -> bool {
    ty.is_opaque() || matches!(ty, Type::NoCase(_))
}

/// The operands of a comparison, made such that the executors' own `op` is right for them.
pub(super) fn compared(left: Expr, op: Operator, right: Expr) -> Result<(Expr, Expr)> {
    let (own, other) = (type_with(&left, &needs_key)?, type_with(&right, &needs_key)?);
    let Some(ty) = own.as_ref().or(other.as_ref()) else { return Ok((left, right)) };
    let is_order = matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
    let operands = [left, right];
    let ty = match common_opaque_type(&operands, "a comparison")? {
        Some(common) => common,
        None if ty.is_scalar() => return without_case(operands),
        None if is_order => ty.clone(),
        None => return Ok(operands.into()),
    };
    let [left, right] = operands.map(|operand| {
        let value = typing::cast_as(operand, &ty)?;
        if is_order { sort_key(value) } else { Ok(value) }
    });
    Ok((left?, right?))
}

/// As in SQLite, the left operand's collation decides between two columns.
fn without_case([left, right]: [Expr; 2]) -> Result<(Expr, Expr)> {
    let is_text = |expr: &Expr| known_type(expr).is_ok_and(|ty| ty.is_string() || ty.is_null());
    if !(is_text(&left) && is_text(&right)) {
        return Ok((left, right));
    }
    let are_columns = node::as_column(&left).and(node::as_column(&right)).is_some();
    if are_columns && !ignores_case(&left)? {
        return Ok((left, typing::cast_as(right, &Type::Text)?));
    }
    Ok((folded(left)?, folded(right)?))
}

/// `text` with its ASCII letters in lower case.
pub(super) fn folded(text: Expr) -> Result<Expr> {
    let is_collate = |cast: &CastTo| cast.to == Type::NoCase(None);
    let text = match text {
        Expr::ScalarFunction(mut call)
            if call.func.inner().downcast_ref().is_some_and(is_collate) =>
        {
            call.args.swap_remove(0)
        }
        other => typing::settle(other),
    };
    let call = node::call("nocase", vec![text])?;
    node::field_of(&call).map(|_| optimize::fold(call))
}

/// `text COLLATE NOCASE`.
pub(super) fn collated(text: Expr) -> Result<Expr> {
    let ty = type_of_expr(&text)?;
    if !ty.is_text() {
        return Err(Error::type_mismatch(format!("COLLATE needs text, not {ty}")));
    }
    // Even a column that has the collation is cast, so that `without_case` sees it was asked for.
    Ok(CastTo::function(&Type::NoCase(None), OnFailure::Error).call(vec![typing::settle(text)]))
}

/// What to sort by in the place of `value`.
pub(super) fn sort_key(value: Expr) -> Result<Expr> {
    match type_with(&value, &needs_key)? {
        None => Ok(value),
        Some(Type::NoCase(_)) => folded(value),
        Some(ty) => Ok(optimize::fold(key(value, &ty, "_key")?)),
    }
}

/// A call of the helper for `ty`, or for its elements, whose name ends in `suffix`.
fn key(value: Expr, ty: &Type, suffix: &str) -> Result<Expr> {
    let (stem, more) = match if let Type::List(item) = ty { &item.ty } else { ty } {
        Type::Enum(definition) => ("enum", Some(labels(definition, &Type::Text)?)),
        Type::Inet | Type::Cidr => ("inet", None),
        Type::NoCase(_) => ("nocase", None),
        _ => return Err(Error::no_overload(format!("values of type {ty} have no order"))),
    };
    node::call(&format!("{stem}{suffix}"), [value].into_iter().chain(more).collect())
}

/// The labels of an enum, as a constant list of `element`.
fn labels(definition: &EnumType, element: &Type) -> Result<Expr> {
    let labels = Value::List(definition.labels.iter().cloned().map(Value::Text).collect());
    let list = array::build(&Type::list(element.clone()), [&labels])?;
    Ok(lit(ScalarValue::List(list.as_list::<i32>().clone().into())))
}

/// The value that [`sort_key`] made `key` of, or else `key` itself.
pub(super) fn without_key(key: &Expr) -> &Expr {
    match key {
        Expr::ScalarFunction(call)
            if matches!(call.name(), "enum_key" | "inet_key" | "nocase" | "nocase_key") =>
        {
            &call.args[0]
        }
        other => other,
    }
}

/// Makes `values` fit to be the arguments of `function`, or fails. If they have become keys, gives
/// the type that they had, for [`from_key`].
pub(super) fn arguments(
    function: &str,
    values: &mut [Expr],
    duplicates: Duplicates,
) -> Result<Option<Type>> {
    let is_distinct = duplicates == Duplicates::Remove;
    let types = values.iter().map(|value| type_with(value, &needs_key));
    let types: Vec<Type> = types.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let Some(first) = types.first() else { return Ok(None) };
    let ignores_case = matches!(first, Type::NoCase(_));
    if is_distinct && ignores_case && !matches!(function, "count" | "min" | "max") {
        return Err(Error::unsupported(format!(
            "{function}(DISTINCT …) does not support COLLATE NOCASE; cast the value to TEXT"
        )));
    }
    let sorts_items = function == "array_agg" && is_distinct;
    if EXTREMES.contains(&function) || sorts_items {
        let compared = if matches!(function, "greatest" | "least") { values.len() } else { 1 };
        let ty =
            common_opaque_type(&values[..compared], function)?.unwrap_or_else(|| first.clone());
        for value in &mut values[..compared] {
            *value = key(typing::cast_as(std::mem::take(value), &ty)?, &ty, "_key")?;
        }
        return Ok(Some(ty));
    }
    let is_indifferent = INDIFFERENT.contains(&function)
        || INDIFFERENT_FAMILIES.iter().any(|family| function.starts_with(family));
    if SORTING.contains(&function) || !is_indifferent && types.iter().any(Type::is_opaque) {
        let names = values.iter().map(typing::type_name);
        return Err(Error::no_overload(format!(
            "there is no function {function}({}); cast to TEXT to work on the text",
            names.collect::<Result<Vec<_>>>()?.join(", ")
        )));
    }
    if ON_ELEMENTS.iter().any(|end| function.ends_with(end))
        && let Some(Type::List(item)) = types.iter().find(|ty| !ty.is_scalar())
        && item.ty.is_opaque()
    {
        let is_untyped =
            |value: &Expr| typing::quoted(value).or(typing::untyped_placeholder(value)).is_some();
        for value in values.iter_mut().filter(|value| is_untyped(value)) {
            *value = typing::cast_as(std::mem::take(value), &item.ty)?;
        }
    }
    Ok(None)
}

/// The value of type `ty` that `result` is the key of, or the list of them.
pub(super) fn from_key(result: Expr, ty: &Type) -> Result<Expr> {
    let is_list = matches!(node::type_of(&result)?, DataType::List(_));
    let whole = if is_list && ty.is_scalar() { Type::list(ty.clone()) } else { ty.clone() };
    typing::cast_as(key(result, ty, "_of_key")?, &whole)
}

/// `enum_range`, `enum_first` or `enum_last`, which ask only for the type of their argument.
pub(super) fn enum_function(function: &str, values: &[Expr]) -> Result<Expr> {
    let ty = if let [value] = values { opaque_type(value)? } else { None };
    let Some(ty @ Type::Enum(definition)) = &ty else {
        return Err(Error::no_overload(format!("{function} takes one value of an enum")));
    };
    let label = match function {
        "enum_first" => definition.labels.first(),
        "enum_last" => definition.labels.last(),
        _ => return labels(definition, ty),
    };
    let label = label.ok_or_else(|| Error::invalid(format!("the enum {ty} has no values")))?;
    Ok(of_scalar(ScalarValue::Utf8View(Some(label.clone())), ty))
}

/// `value` as a cast to text sees it. That of an `INET` always has the length of the network.
pub(super) fn for_text(value: Expr) -> Result<Expr> {
    match opaque_type(&value)? {
        Some(Type::Inet) => node::call("inet_text", vec![value]),
        _ => Ok(value),
    }
}

/// The operands of `op`, which is no comparison. An opaque value can only be joined to a text or a
/// list.
pub(super) fn operands(left: Expr, op: &BinaryOperator, right: Expr) -> Result<(Expr, Expr)> {
    let types = [opaque_type(&left)?, opaque_type(&right)?];
    let joins = *op == BinaryOperator::StringConcat;
    match &types {
        [None, None] => Ok((left, right)),
        _ if joins && (known_type(&left)?.is_nested() || known_type(&right)?.is_nested()) => {
            Ok((left, right))
        }
        [Some(ty), None] | [None, Some(ty)] if joins && *ty != Type::TsVector => {
            Ok((for_text(left)?, for_text(right)?))
        }
        _ => Err(Error::no_overload(format!(
            "there is no operator {} {op} {}",
            typing::type_name(&left)?,
            typing::type_name(&right)?
        ))),
    }
}
