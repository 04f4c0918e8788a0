//! Helpers for the types that are held as text and do not compare as text, and for domains.
//!
//! A function that ends in `_key` gives a value that sorts as its argument should, and the one that
//! ends in `_of_key` undoes it. Each takes a list too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};

use super::SAME;
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::key::without_case;
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::value::text::network::Network;
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    // The forms for one value and for a list of them. `$rest` is the other arguments.
    macro_rules! forms {
        ($from:ident $(, $rest:ident)? => $to:expr, $convert:expr) => {
            [
                Overload::row(&[Param::$from $(, Param::$rest)?], $to, |args| each(args, $convert)),
                Overload::row(&[Param::List $(, Param::$rest)?], Type::list($to), |args| {
                    each(args, $convert)
                }),
            ]
        };
    }
    let [_, of_lists] = forms!(Text, List => Type::Integer, enum_key);
    let of_labels = Overload::batch(&[Param::Text, Param::List], Type::Integer, enum_keys);
    let nocase =
        Overload::batch(&[Param::Text], Type::Text, |batch| Ok(without_case(&batch.array(0)?)));
    let inet_text = row!([Text(text)], Type::Text, {
        Network::parse(text).map(|found| Value::Text(found.with_length())).ok_or_else(malformed)
    });
    let check_domain =
        Overload::batch(&[Param::Any, Param::Boolean, Param::Text], SAME, check_domain);
    vec![
        Function::new("enum_key", [of_labels, of_lists]),
        Function::new("enum_of_key", forms!(Integer, List => Type::Text, enum_of_key)),
        Function::new("inet_key", forms!(Text => Type::Bytes, inet_key)),
        Function::new("inet_of_key", forms!(Bytes => Type::Text, inet_of_key)),
        Function::new("inet_text", [inet_text]),
        Function::new("nocase", [nocase]),
        Function::new("nocase_key", forms!(Text => Type::Text, nocase_key)),
        Function::new("nocase_of_key", forms!(Text => Type::Text, nocase_of_key)),
        Function::new("check_domain", [check_domain.taking_nulls()]),
    ]
}

/// Converts the first of `args`, or each of its items. `convert` is also given the labels, if the
/// call has any.
fn each(args: &[Value], convert: fn(&Value, &[Value]) -> Option<Value>) -> Result<Value> {
    let labels = if let Some(Value::List(labels)) = args.get(1) { &labels[..] } else { &[] };
    let one = |value: &Value| match value {
        Value::Null => Ok(Value::Null),
        value => convert(value, labels).ok_or_else(malformed),
    };
    match &args[0] {
        Value::List(items) => items.iter().map(one).collect::<Result<_>>().map(Value::List),
        value => one(value),
    }
}

fn malformed() -> Error {
    Error::invalid("a value does not belong to its type")
}

fn enum_key(label: &Value, labels: &[Value]) -> Option<Value> {
    labels.iter().position(|other| other == label).map(|position| Value::Integer(position as i64))
}

/// [`enum_key`] for a batch.
fn enum_keys(batch: &Batch) -> Result<ArrayRef> {
    let Value::List(labels) = batch.operands[1].value(0) else { return Err(malformed()) };
    let texts = labels.iter().filter_map(|label| match label {
        Value::Text(text) => Some(text.as_str()),
        _ => None,
    });
    let positions: HashMap<&str, i32> = texts.zip(0..).collect();
    let position = |label| positions.get(label).copied().ok_or_else(malformed);
    let values = batch.array(0)?;
    let keys = values.as_string_view().iter().map(|label| label.map(position).transpose());
    Ok(Arc::new(keys.collect::<Result<Int32Array>>()?))
}

fn enum_of_key(key: &Value, labels: &[Value]) -> Option<Value> {
    let Value::Integer(position) = key else { return None };
    labels.get(usize::try_from(*position).ok()?).cloned()
}

fn inet_key(address: &Value, _: &[Value]) -> Option<Value> {
    let Value::Text(text) = address else { return None };
    Some(Value::Bytes(Network::parse(text)?.sort_key()))
}

fn inet_of_key(key: &Value, _: &[Value]) -> Option<Value> {
    let Value::Bytes(key) = key else { return None };
    Some(Value::Text(Network::from_sort_key(key)?.to_string()))
}

/// The text in lower case, and then as it is.
fn nocase_key(text: &Value, _: &[Value]) -> Option<Value> {
    let Value::Text(text) = text else { return None };
    Some(Value::Text(format!("{}\0{text}", text.to_ascii_lowercase())))
}

fn nocase_of_key(key: &Value, _: &[Value]) -> Option<Value> {
    let Value::Text(key) = key else { return None };
    Some(Value::Text(key.get(key.len() / 2 + 1..)?.into()))
}

/// The first argument, unless the second is false. Then the third is the error.
fn check_domain(batch: &Batch) -> Result<ArrayRef> {
    let holds = batch.array(1)?;
    match (0..holds.len()).find(|&row| holds.is_valid(row) && !holds.as_boolean().value(row)) {
        Some(row) => Err(Error::check_violation(batch.operands[2].value(row).to_string())),
        None => batch.array(0),
    }
}
