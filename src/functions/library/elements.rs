//! `with_element`, which is what `SET tags[2] = 9` computes for a list or for `JSONB`.

use super::SAME;
use crate::error::{Error, Result};
use crate::functions::overload::{Overload, Param};
use crate::functions::scalar::Function;
use crate::value::jsonb::Tree;
use crate::value::{Type, Value};

/// An index beyond the end makes a list longer, so it needs a bound.
const MAX_INDEX: i64 = 10_000_000;

pub(super) fn functions() -> Vec<Function> {
    let of_list = Overload::row(&[Param::List, Param::Integer, Param::Any], SAME, |args| {
        let mut items = if let Value::List(items) = &args[0] { items.clone() } else { Vec::new() };
        put(&mut items, &args[1], 1, args[2].clone(), || Value::Null).map(|()| Value::List(items))
    });
    let of_json = Overload::row(&[Param::Json, Param::Any, Param::Json], Type::Jsonb, json);
    vec![Function::new("with_element", [of_list.taking_nulls(), of_json.taking_nulls()])]
}

/// Puts `new` at `index`, which counts from `first`. Any gap before it is filled with `null`.
fn put<T>(items: &mut Vec<T>, index: &Value, first: i64, new: T, null: fn() -> T) -> Result<()> {
    let position = match index {
        Value::Integer(index) if (first..=MAX_INDEX).contains(index) => (index - first) as usize,
        _ => {
            return Err(Error::out_of_range(format!(
                "cannot assign to element {index}: it must be from {first} to {MAX_INDEX}"
            )));
        }
    };
    items.resize_with(items.len().max(position + 1), null);
    items[position] = new;
    Ok(())
}

/// A null document becomes an array or an object, as the subscript suggests.
fn json(args: &[Value]) -> Result<Value> {
    let tree =
        |value: &Value| (!value.is_null()).then(|| Tree::parse(&value.to_string())).transpose();
    let (subscript, new) = (&args[1], tree(&args[2])?.unwrap_or(Tree::Null));
    let mut document = match (tree(&args[0])?, subscript) {
        (_, Value::Null) => {
            return Err(Error::invalid("a subscript that is assigned to cannot be NULL"));
        }
        (Some(document), _) => document,
        (None, Value::Integer(_)) => Tree::Array(Vec::new()),
        (None, _) => Tree::parse("{}")?,
    };
    let name = subscript.to_string();
    match &mut document {
        Tree::Object(members) => drop(members.insert((name.len(), name), new)),
        Tree::Array(items) => {
            // A negative index counts from the end.
            let index = name
                .parse::<i64>()
                .map(|index| index + if index < 0 { items.len() as i64 } else { 0 });
            put(items, &index.map_or(subscript.clone(), Value::Integer), 0, new, || Tree::Null)?;
        }
        _ => return Err(Error::invalid("cannot assign to an element of a JSON scalar")),
    }
    Ok(document.into())
}
