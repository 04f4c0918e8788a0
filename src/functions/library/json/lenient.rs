//! `json_get_int` and its relatives, which follow a path and give `NULL` where others would fail.
//!
//! ```text
//! json_get_int('{"a": [5, "6"]}', 'a', -1)     6
//! json_get_int('{"a": [5, "6"]}', 'a')         NULL, since that is an array
//! json_get_int('not JSON', 'a')                NULL
//! ```
//!
//! They read a document only as far as the value, so the first of two members with one name counts,
//! and a fault further on goes unnoticed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::position;
use crate::error::Error;
use crate::functions::operand::{Operand, result};
use crate::interrupt::Pace;
use crate::value::array::build;
use crate::value::text::json::{Json, split_first};
use crate::value::{Type, Value};

/// Makes a result of the text that starts with the value at the end of the path.
type Reader = fn(&str) -> Option<Value>;

const CONTAINS: &str = "json_contains";

pub(crate) fn functions() -> [Arc<ScalarUDF>; 7] {
    let function = |name, aliases: &[&str], ty, read: Reader| {
        let aliases = aliases.iter().map(ToString::to_string).collect();
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(PathFunction { name, aliases, ty, read, signature }.into())
    };
    [
        function("json_get_bool", &[], Type::Boolean, boolean),
        function("json_get_float", &[], Type::Double, float),
        function("json_get_int", &[], Type::BigInt, integer),
        function("json_get_str", &[], Type::Text, string),
        function("json_as_text", &[], Type::Text, any_as_text),
        function("json_length", &["json_len"], Type::BigInt, length),
        function(CONTAINS, &[], Type::Boolean, |_| Some(Value::Boolean(true))),
    ]
}

fn first_value(text: &str) -> Option<Json<'_>> {
    Json::parse(split_first(text)?.0).ok()
}

fn boolean(text: &str) -> Option<Value> {
    match first_value(text)? {
        Json::Boolean(value) => Some(Value::Boolean(value)),
        Json::String(word) => word.parse().ok().map(Value::Boolean),
        _ => None,
    }
}

fn float(text: &str) -> Option<Value> {
    match first_value(text)? {
        // It is an integer, and those have no negative zero.
        Json::Number("-0") => Some(Value::Double(0.0)),
        Json::Number(digits) => digits.parse().ok().map(Value::Double),
        Json::String(digits) => digits.parse().ok().map(Value::Double),
        _ => None,
    }
}

/// A number such as `2e3` or `1.0` counts, since it is whole. A fraction gives `NULL`.
fn integer(text: &str) -> Option<Value> {
    match first_value(text)? {
        Json::Number(digits) if digits.contains(['.', 'e', 'E']) => {
            let number: f64 = digits.parse().ok()?;
            let fits = (i64::MIN as f64..-(i64::MIN as f64)).contains(&number);
            (fits && number.fract() == 0.0).then_some(Value::Integer(number as i64))
        }
        Json::Number(digits) => digits.parse().ok().map(Value::Integer),
        Json::String(digits) => digits.parse().ok().map(Value::Integer),
        _ => None,
    }
}

fn string(text: &str) -> Option<Value> {
    match first_value(text)? {
        Json::String(string) => Some(Value::Text(string)),
        _ => None,
    }
}

/// A string without its quotes, and any other value but null as it was written.
fn any_as_text(text: &str) -> Option<Value> {
    match split_first(text)?.0 {
        "null" => None,
        quoted if quoted.starts_with('"') => string(quoted),
        other => Some(Value::Text(other.into())),
    }
}

fn length(text: &str) -> Option<Value> {
    let length = match first_value(text)? {
        Json::Array(items) => items.len(),
        Json::Object(members) => members.len(),
        _ => return None,
    };
    Some(Value::Integer(length as i64))
}

/// The rest of `text` from the value that `step` leads to. A list is several steps.
fn follow<'a>(text: &'a str, step: &Value) -> Option<&'a str> {
    let text = text.trim_ascii_start();
    let rest = match (step, text.as_bytes().first()?) {
        (Value::List(steps), _) => steps.iter().try_fold(text, follow),
        (Value::Text(name), b'{') => member(&text[1..], name),
        (Value::Text(index), b'[') => element(text, index.parse().ok()?),
        (Value::Integer(index), b'[') => element(text, *index),
        _ => None,
    };
    rest.filter(|rest| !rest.trim_ascii_start().is_empty())
}

/// `members` is what follows the opening brace of an object.
fn member<'a>(mut members: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = split_first(members)?;
        let value = rest.trim_ascii_start().strip_prefix(':')?;
        let inside = name.strip_prefix('"')?.strip_suffix('"')?;
        let is_wanted = if inside.contains('\\') {
            matches!(Json::parse(name).ok()?, Json::String(name) if name == wanted)
        } else {
            inside == wanted
        };
        if is_wanted {
            return Some(value);
        }
        members = after_next_comma(value)?;
    }
}

fn element(array: &str, index: i64) -> Option<&str> {
    if index < 0 {
        let Json::Array(items) = first_value(array)? else { return None };
        return position(index, items.len()).map(|position| items[position]);
    }
    let rest = (0..index).try_fold(&array[1..], |items, _| after_next_comma(items))?;
    Some(rest).filter(|rest| !rest.trim_ascii_start().starts_with(']'))
}

/// Skips one value and the comma after it.
fn after_next_comma(text: &str) -> Option<&str> {
    split_first(text)?.1.trim_ascii_start().strip_prefix(',')
}

#[derive(Debug)]
struct PathFunction {
    name: &'static str,
    aliases: Vec<String>,
    ty: Type,
    read: Reader,
    signature: Signature,
}

impl PathFunction {
    fn evaluate(&self, document: &str, path: &[Value]) -> Value {
        match path.iter().try_fold(document, follow) {
            Some(rest) => (self.read)(rest).unwrap_or(Value::Null),
            None if self.name == CONTAINS => Value::Boolean(false),
            None => Value::Null,
        }
    }
}

impl ScalarUDFImpl for PathFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Text is given the Arrow type of a quoted literal, so that `json_get_str(doc, 'n') + 1` adds.
    fn return_type(&self, types: &[DataType]) -> DfResult<DataType> {
        let is_step = |ty: &DataType| ty.is_string() || ty.is_integer();
        let is_path = |ty: &DataType| match ty {
            DataType::List(step) => is_step(step.data_type()) || step.data_type().is_null(),
            other => is_step(other),
        };
        let fits = types.split_first().is_some_and(|(document, path)| {
            let is_too_short = self.name == CONTAINS && path.is_empty();
            document.is_string() && path.iter().all(is_path) && !is_too_short
        });
        if !fits {
            let usage = format!("{} takes JSON, and then a path of names and positions", self.name);
            return Err(Error::no_overload(usage).into());
        }
        Ok(if self.ty == Type::Text { DataType::Utf8 } else { self.ty.to_arrow() })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let operands = Operand::all(&call)?;
        let (documents, steps) = (&operands[0], &operands[1..]);
        let is_constant = operands.iter().all(|operand| operand.constant);
        let rows = if is_constant { 1 } else { call.number_rows };
        let (mut results, mut pace) = (Vec::with_capacity(rows), Pace::default());
        let mut path = Vec::with_capacity(steps.len());
        for row in 0..rows {
            path.clear();
            path.extend(steps.iter().map(|step| step.value(row)));
            let document = match documents.value(row) {
                Value::Text(text) | Value::Json(text) => text,
                _ => String::new(),
            };
            pace.step(document.len())?;
            let column_is_null =
                steps.iter().zip(&path).any(|(step, value)| !step.constant && value.is_null());
            results.push(if column_is_null {
                Value::Null
            } else {
                self.evaluate(&document, &path)
            });
        }
        Ok(result(cast(&build(&self.ty, &results)?, call.return_type())?, is_constant)?)
    }
}

impl PartialEq for PathFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for PathFunction {}

impl Hash for PathFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
