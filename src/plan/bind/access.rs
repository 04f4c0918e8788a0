//! Making structs, lists and maps, and reaching into them.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast::{self, AccessExpr, Ident, Subscript};

use super::typing::{self, describe};
use super::{Binder, place_name, unsupported};
use crate::error::{Error, Result};
use crate::plan::node;
use crate::value::{Field, Type, same_name};

impl Binder<'_> {
    /// `root.a[1].b` and the like.
    pub(super) fn access(&mut self, root: &ast::Expr, mut chain: &[AccessExpr]) -> Result<Expr> {
        let mut name = match root {
            ast::Expr::Identifier(first) => vec![first.clone()],
            ast::Expr::CompoundIdentifier(parts) => parts.clone(),
            _ => Vec::new(),
        };
        while let [AccessExpr::Dot(ast::Expr::Identifier(part)), rest @ ..] = chain
            && !name.is_empty()
        {
            name.push(part.clone());
            chain = rest;
        }
        let mut value = if name.is_empty() { self.expr(root)? } else { self.name(&name)? };
        while let Some(step) = chain.first() {
            let sliced = sliced_dimensions(&node::type_of(&value)?, chain);
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => field(value, name)?,
                AccessExpr::Dot(ast::Expr::CompoundIdentifier(names)) => {
                    names.iter().try_fold(value, field)?
                }
                AccessExpr::Dot(other) => {
                    return Err(unsupported(format_args!("the field .{other}")));
                }
                AccessExpr::Subscript(Subscript::Index { index }) if sliced.is_empty() => {
                    element(value, self.expr(index)?)?
                }
                AccessExpr::Subscript(_) => self.slice(value, &sliced)?,
            };
            chain = &chain[sliced.len().max(1)..];
        }
        Ok(value)
    }

    /// Cuts a dimension of `list` by each of `subscripts`. A lone index `n` stands for `1:n`.
    fn slice(&mut self, list: Expr, subscripts: &[&Subscript]) -> Result<Expr> {
        let mut args = vec![list];
        for subscript in subscripts {
            let bounds = match subscript {
                Subscript::Index { index } => [None, Some(index), None],
                Subscript::Slice { lower_bound, upper_bound, stride } => {
                    [lower_bound, upper_bound, stride].map(Option::as_ref)
                }
            };
            for (bound, default) in bounds.into_iter().zip([1, i64::MAX, 1]) {
                let bound = bound.map_or(Ok(lit(default)), |bound| self.expr(bound))?;
                args.push(typing::convert(bound, &DataType::Int64)?);
            }
        }
        typing::coerce(node::call("array_slice", args)?)
    }
}

/// The subscripts that `chain` starts with, if together they slice a value of type `ty`. As in
/// PostgreSQL, one slice among a list's subscripts makes slices of them all.
fn sliced_dimensions<'a>(mut ty: &DataType, chain: &'a [AccessExpr]) -> Vec<&'a Subscript> {
    let mut subscripts = Vec::new();
    for step in chain {
        let AccessExpr::Subscript(subscript) = step else { break };
        match ty {
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                ty = item.data_type();
            }
            // This one looks up a key or a field.
            DataType::Map(..) | DataType::Struct(_)
                if matches!(subscript, Subscript::Index { .. }) =>
            {
                break;
            }
            _ => {}
        }
        subscripts.push(subscript);
    }
    if !subscripts.iter().any(|subscript| matches!(subscript, Subscript::Slice { .. })) {
        subscripts.clear();
    }
    subscripts
}

pub(super) fn field(value: Expr, name: &Ident) -> Result<Expr> {
    let fields = match node::type_of(&value)? {
        DataType::Struct(fields) => fields,
        other => {
            let (name, ty) = (&name.value, describe(&other));
            return Err(Error::invalid(format!("cannot take field \"{name}\" of a {ty} value")));
        }
    };
    let names = || fields.iter().map(|field| field.name().as_str());
    let Some(stored) = names().find(|stored| same_name(stored, &name.value)) else {
        let what = format!("field \"{}\" not found in the struct", name.value);
        return Err(place_name(Error::unknown_column(what, &name.value, names()), name));
    };
    node::call("get_field", vec![value, lit(stored)])
}

/// The names and values of a struct's fields.
pub(super) fn fields(value: &Expr) -> Result<Vec<(String, Expr)>> {
    let DataType::Struct(fields) = node::type_of(value)? else {
        return Err(Error::invalid(".* needs a table or a struct"));
    };
    let named = |name: &String| Ok((name.clone(), field(value.clone(), &Ident::new(name))?));
    fields.iter().map(|field| named(field.name())).collect()
}

pub(super) fn element(value: Expr, index: Expr) -> Result<Expr> {
    match node::type_of(&value)? {
        DataType::Map(entries, _) => {
            let DataType::Struct(entry) = entries.data_type() else {
                return Err(Error::internal("a map's entries are not structs"));
            };
            let key = match Field::from_arrow(&entry[0])?.ty {
                ty @ Type::Char(_) => typing::cast_as(index, &ty)?,
                _ => typing::convert(index, entry[0].data_type())?,
            };
            let found = typing::coerce(node::call("map_extract", vec![value, key])?)?;
            let found = node::call("array_element", vec![found, lit(1_i64)])?;
            typing::as_picked(found, &Field::from_arrow(&entry[1])?.ty)
        }
        DataType::Utf8View if typing::type_of_expr(&value)?.is_json() => {
            // A subscript is a step of a path: the value says whether it is a name or a position.
            let ty = typing::known_type(&index)?;
            if !(ty.is_null() || ty.is_string() || ty.is_integer()) {
                let ty = describe(&ty);
                return Err(Error::invalid(format!(
                    "a subscript of JSON must be text or an integer, not {ty}"
                )));
            }
            let path = list(vec![typing::cast_as(index, &Type::Text)?])?;
            typing::coerce(node::call("#>", vec![value, path])?)
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            // DataFusion counts a negative index from the end.
            let index = typing::convert(index, &DataType::Int64)?;
            let index = node::call("greatest", vec![index, lit(0_i64)])?;
            let found = typing::coerce(node::call("array_element", vec![value, index])?)?;
            typing::as_picked(found, &Field::from_arrow(&item)?.ty)
        }
        other => match typing::quoted(&index) {
            Some(name) if matches!(other, DataType::Struct(_)) => field(value, &Ident::new(name)),
            _ => Err(Error::invalid(format!("cannot subscript a {} value", describe(&other)))),
        },
    }
}

pub(super) fn list(items: Vec<Expr>) -> Result<Expr> {
    let items = typing::unify(items, "ARRAY")?;
    let first = Vec::from_iter(items.first().cloned());
    typing::packed(node::call("make_array", items)?, &first)
}

/// `ROW(..)`: a struct whose fields are `f1`, `f2` and so on.
pub(super) fn row(fields: Vec<Expr>) -> Result<Expr> {
    structure((1..).map(|n| format!("f{n}")).zip(fields).collect())
}

pub(super) fn structure(fields: Vec<(String, Expr)>) -> Result<Expr> {
    if fields.is_empty() {
        return Err(Error::syntax("a row needs at least one field"));
    }
    let values: Vec<Expr> = fields.iter().map(|(_, value)| value.clone()).collect();
    let args = fields.into_iter().flat_map(|(name, value)| [lit(name), typing::settle(value)]);
    typing::packed(node::call("named_struct", args.collect())?, &values)
}
