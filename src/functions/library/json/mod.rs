//! JSON operators and functions, whose results are JSON or text.
//!
//! `JSON` keeps its text, and `JSONB` is in the normal form. So is every part of a `JSONB`
//! document, and one function serves both: what it takes from a document has the type of that
//! document. Functions that edit write the normal form whatever they are given.

mod edit;
pub(super) mod lenient;

use self::edit::Edit;
use super::{count, text};
use crate::error::{Error, Result};
use crate::functions::key::Extremum;
use crate::functions::overload::{Argument, Overload, Param, Returns, row};
use crate::functions::scalar::Function;
use crate::value::jsonb::{Tree, normalize};
use crate::value::text::json::{Json, encode, quote};
use crate::value::{Field, Type, Value};

/// The type of the document that is the first argument.
const DOCUMENT: Returns = Returns::Derived(|args| Ok(document_type(&args[..1])));

/// `JSONB` if one of `documents` is, and else `JSON`.
fn document_type(documents: &[Argument]) -> Type {
    let is_normal = documents.iter().any(|document| document.ty == Some(Type::Jsonb));
    if is_normal { Type::Jsonb } else { Type::Json }
}

/// Whether the first argument of the function is a document, which a quoted literal gives as
/// `JSONB`.
pub(crate) fn reads_jsonb(function: &str) -> bool {
    function.starts_with("jsonb_") && !function.contains("_build_") && !function.ends_with("_agg")
}

/// `greatest` or `least` of JSON values, as text.
pub(crate) fn extreme(wanted: Extremum) -> Function {
    let form = |body| [Overload::row(&[Param::Json], Type::Text, body).variadic().taking_nulls()];
    match wanted {
        Extremum::Greatest => Function::new(
            "greatest_json",
            form(|args| extreme_json(args.iter(), Extremum::Greatest)),
        ),
        Extremum::Least => {
            Function::new("least_json", form(|args| extreme_json(args.iter(), Extremum::Least)))
        }
    }
}

/// The text of the greatest or the least of the `documents` that are not null.
pub(crate) fn extreme_json<'a>(
    documents: impl Iterator<Item = &'a Value>,
    wanted: Extremum,
) -> Result<Value> {
    let mut best: Option<(String, String)> = None;
    for document in documents.filter(|document| !document.is_null()) {
        let json = document.to_string();
        let key = Tree::parse(&json)?.sort_key();
        let is_better = |(best, _): &(String, String)| match wanted {
            Extremum::Greatest => key > *best,
            Extremum::Least => key < *best,
        };
        if best.as_ref().is_none_or(is_better) {
            best = Some((key, json));
        }
    }
    Ok(best.map_or(Value::Null, |(_, json)| Value::Text(json)))
}

pub(super) fn functions() -> Vec<Function> {
    [reading(), expanding(), building(), editing()].into_iter().flatten().collect()
}

/// A function that has one meaning under its `json_` and `jsonb_` names.
fn both(name: &'static str, forms: impl IntoIterator<Item = Overload>) -> Function {
    Function::new(name, forms).alias(&name.replacen("json", "jsonb", 1))
}

fn reading() -> Vec<Function> {
    let get = [
        row!([Json(doc), Text(name)], DOCUMENT, as_json(member(doc, name)?)),
        row!([Json(doc), Integer(index)], DOCUMENT, as_json(element(doc, *index)?)),
    ];
    let get_text = [
        row!([Json(doc), Text(name)], Type::Text, as_text(member(doc, name)?)),
        row!([Json(doc), Integer(index)], Type::Text, as_text(element(doc, *index)?)),
    ];
    let extract = |returns: Returns, body| {
        [Overload::row(&[Param::Json, Param::Any], returns, body).variadic()]
    };
    let exists = row!(
        [Json(doc), Text(name)],
        Type::Boolean,
        Ok(Value::Boolean(names(doc)?.contains(name)))
    );
    let exists_any = row!([Json(doc), List(wanted)], Type::Boolean, {
        Ok(Value::Boolean(has_each(doc, wanted)?.contains(&true)))
    });
    let exists_all = row!([Json(doc), List(wanted)], Type::Boolean, {
        Ok(Value::Boolean(!has_each(doc, wanted)?.contains(&false)))
    });
    let contains = row!([Json(doc), Json(part)], Type::Boolean, {
        Ok(Value::Boolean(Tree::parse(doc)?.contains_document(&Tree::parse(part)?)))
    });
    let valid = row!([Text(doc)], Type::Boolean, Ok(Value::Boolean(Json::parse(doc).is_ok())));
    vec![
        Function::new("->", get),
        Function::new("->>", get_text),
        Function::new("#>", [row!([Json(doc), List(path)], DOCUMENT, as_json(follow(doc, path)?))]),
        Function::new(
            "#>>",
            [row!([Json(doc), List(path)], Type::Text, as_text(follow(doc, path)?))],
        ),
        both(
            "json_extract_path",
            extract(DOCUMENT, |args| as_json(follow(&args[0].to_string(), &args[1..])?)),
        )
        .alias("json_get"),
        both(
            "json_extract_path_text",
            extract(Type::Text.into(), |args| as_text(follow(&args[0].to_string(), &args[1..])?)),
        ),
        both("json_exists", [exists]),
        both("json_exists_any", [exists_any]),
        both("json_exists_all", [exists_all]),
        Function::new("jsonb_contains", [contains]),
        both("json_typeof", [row!([Json(doc)], Type::Text, text(kind(&Json::parse(doc)?)))]),
        both("json_array_length", [row!([Json(doc)], Type::Integer, count(elements(doc)?.len()))]),
        Function::new("json_valid", [valid]),
    ]
}

/// Functions that give a row for each element or member.
fn expanding() -> Vec<Function> {
    type Convert = fn(Option<&str>) -> Result<Value>;
    fn each_element(doc: &str, convert: Convert) -> Result<Value> {
        elements(doc)?
            .into_iter()
            .map(|item| convert(Some(item)))
            .collect::<Result<_>>()
            .map(Value::List)
    }
    fn each_member(doc: &str, convert: Convert) -> Result<Value> {
        let pair = |(name, value)| {
            Ok(Value::Struct(vec![
                ("key".into(), Value::Text(name)),
                ("value".into(), convert(Some(value))?),
            ]))
        };
        members(doc)?.into_iter().map(pair).collect::<Result<_>>().map(Value::List)
    }
    fn pairs(ty: Type) -> Type {
        Type::list(Type::Struct(vec![Field::new("key", Type::Text), Field::new("value", ty)]))
    }
    const ELEMENTS: Returns = Returns::Derived(|args| Ok(Type::list(document_type(args))));
    const MEMBERS: Returns = Returns::Derived(|args| Ok(pairs(document_type(args))));
    let keys = row!([Json(doc)], Type::list(Type::Text), {
        Ok(Value::List(members(doc)?.into_iter().map(|(name, _)| Value::Text(name)).collect()))
    });
    vec![
        both("json_array_elements", [row!([Json(doc)], ELEMENTS, each_element(doc, as_json))]),
        both(
            "json_array_elements_text",
            [row!([Json(doc)], Type::list(Type::Text), each_element(doc, as_text))],
        ),
        both("json_each", [row!([Json(doc)], MEMBERS, each_member(doc, as_json))]),
        both("json_each_text", [row!([Json(doc)], pairs(Type::Text), each_member(doc, as_text))]),
        both("json_object_keys", [keys]),
        // The document itself, which must be an object to become a record.
        Function::new(
            "json_record",
            [row!([Json(doc)], DOCUMENT, members(doc).and_then(|_| as_json(Some(doc))))],
        ),
    ]
}

fn building() -> Vec<Function> {
    let of_one = |ty: Type, body| [Overload::row(&[Param::Any], ty, body)];
    let of_any =
        |ty: Type, body| [Overload::row(&[Param::Any], ty, body).variadic().taking_nulls()];
    vec![
        Function::new("to_json", of_one(Type::Json, |args| Ok(Value::Json(encode(&args[0])))))
            .alias("array_to_json")
            .alias("row_to_json"),
        Function::new("to_jsonb", of_one(Type::Jsonb, |args| normal(&encode(&args[0])))),
        Function::new(
            "json_build_array",
            of_any(Type::Json, |args| Ok(Value::Json(json_array(args.iter())))),
        ),
        Function::new(
            "jsonb_build_array",
            of_any(Type::Jsonb, |args| normal(&json_array(args.iter()))),
        ),
        Function::new(
            "json_build_object",
            of_any(Type::Json, |args| object(args).map(Value::Json)),
        ),
        Function::new("jsonb_build_object", of_any(Type::Jsonb, |args| normal(&object(args)?))),
    ]
}

fn editing() -> Vec<Function> {
    fn edited(doc: &str, path: &[Value], edit: Edit) -> Result<Value> {
        let mut tree = Tree::parse(doc)?;
        if tree.is_scalar() {
            return Err(Error::invalid("a JSON scalar has no path to set or delete"));
        }
        tree.edit(path, edit)?;
        Ok(tree.into())
    }
    fn set(doc: &str, path: &[Value], value: &str, create: bool) -> Result<Value> {
        edited(doc, path, Edit::Set { value: Tree::parse(value)?, create })
    }
    let set = [
        row!([Json(doc), List(path), Json(value)], DOCUMENT, set(doc, path, value, true)),
        row!(
            [Json(doc), List(path), Json(value), Boolean(create)],
            DOCUMENT,
            set(doc, path, value, *create)
        ),
    ];
    fn insert(doc: &str, path: &[Value], value: &str, after: bool) -> Result<Value> {
        edited(doc, path, Edit::Insert { value: Tree::parse(value)?, after })
    }
    let insert = [
        row!([Json(doc), List(path), Json(value)], DOCUMENT, insert(doc, path, value, false)),
        row!(
            [Json(doc), List(path), Json(value), Boolean(after)],
            DOCUMENT,
            insert(doc, path, value, *after)
        ),
    ];
    let delete = [
        row!(
            [Json(doc), Text(name)],
            DOCUMENT,
            Ok(Tree::parse(doc)?.without(&[Value::Text(name.clone())])?.into())
        ),
        row!([Json(doc), List(names)], DOCUMENT, Ok(Tree::parse(doc)?.without(names)?.into())),
        row!([Json(doc), Integer(index)], DOCUMENT, {
            elements(doc).and_then(|_| edited(doc, &[Value::Integer(*index)], Edit::Delete))
        }),
    ];
    const EITHER: Returns = Returns::Derived(|args| Ok(document_type(args)));
    let concat =
        row!([Json(a), Json(b)], EITHER, Ok(Tree::parse(a)?.concat(Tree::parse(b)?).into()));
    vec![
        Function::new("jsonb_set", set),
        Function::new("jsonb_insert", insert),
        Function::new("jsonb_delete", delete),
        Function::new(
            "#-",
            [row!([Json(doc), List(path)], DOCUMENT, edited(doc, path, Edit::Delete))],
        ),
        Function::new("jsonb_concat", [concat]),
        both(
            "json_strip_nulls",
            [row!([Json(doc)], DOCUMENT, Ok(Tree::parse(doc)?.strip_nulls().into()))],
        ),
        Function::new(
            "jsonb_pretty",
            [row!([Json(doc)], Type::Text, text(Tree::parse(doc)?.text(Some(0))))],
        ),
    ]
}

fn as_json(found: Option<&str>) -> Result<Value> {
    Ok(found.map_or(Value::Null, |json| Value::Json(json.into())))
}

/// A string loses its quotes, and JSON's null becomes SQL's.
fn as_text(found: Option<&str>) -> Result<Value> {
    match found {
        None | Some("null") => Ok(Value::Null),
        Some(json) => crate::value::cast::decode_json(json, &Type::Text),
    }
}

fn normal(json: &str) -> Result<Value> {
    normalize(json).map(Value::Json)
}

fn member<'a>(doc: &'a str, name: &str) -> Result<Option<&'a str>> {
    let Json::Object(members) = Json::parse(doc)? else { return Ok(None) };
    Ok(members.into_iter().rfind(|member| member.0 == name).map(|member| member.1))
}

fn element(doc: &str, index: i64) -> Result<Option<&str>> {
    let Json::Array(items) = Json::parse(doc)? else { return Ok(None) };
    Ok(position(index, items.len()).map(|i| items[i]))
}

/// Indexes count from 0, or back from -1.
fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index })
        .ok()
        .filter(|i| *i < length)
}

fn follow<'a>(mut doc: &'a str, path: &[Value]) -> Result<Option<&'a str>> {
    for step in path {
        let name = step.to_string();
        let next = match name.parse() {
            _ if step.is_null() => None,
            Ok(index) if doc.trim_ascii_start().starts_with('[') => element(doc, index)?,
            _ => member(doc, &name)?,
        };
        let Some(next) = next else { return Ok(None) };
        doc = next;
    }
    Ok(Some(doc))
}

fn kind(json: &Json<'_>) -> &'static str {
    match json {
        Json::Null => "null",
        Json::Boolean(_) => "boolean",
        Json::Number(_) => "number",
        Json::String(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    }
}

fn elements(doc: &str) -> Result<Vec<&str>> {
    match Json::parse(doc)? {
        Json::Array(items) => Ok(items),
        other => Err(Error::invalid(format!("expected a JSON array, found {}", kind(&other)))),
    }
}

fn members(doc: &str) -> Result<Vec<(String, &str)>> {
    match Json::parse(doc)? {
        Json::Object(members) => Ok(members),
        other => Err(Error::invalid(format!("expected a JSON object, found {}", kind(&other)))),
    }
}

/// What `?` looks among: an object's names, or the strings of an array.
fn names(doc: &str) -> Result<Vec<String>> {
    let string =
        |item| if let Ok(Json::String(string)) = Json::parse(item) { Some(string) } else { None };
    Ok(match Json::parse(doc)? {
        Json::Object(members) => members.into_iter().map(|member| member.0).collect(),
        Json::Array(items) => items.into_iter().filter_map(string).collect(),
        _ => string(doc).into_iter().collect(),
    })
}

/// For each of the `wanted` names that is not null, whether `doc` has it.
fn has_each(doc: &str, wanted: &[Value]) -> Result<Vec<bool>> {
    let names = names(doc)?;
    let wanted = wanted.iter().filter(|name| !name.is_null());
    Ok(wanted.map(|name| names.contains(&name.to_string())).collect())
}

pub(crate) fn json_array<'a>(items: impl Iterator<Item = &'a Value>) -> String {
    format!("[{}]", items.map(encode).collect::<Vec<_>>().join(", "))
}

/// The text between the braces of a JSON object that has these names and values.
pub(crate) fn json_members<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
) -> Result<String> {
    let members = pairs.map(|pair| match pair {
        (Value::Null, _) => Err(Error::invalid("a name in a JSON object cannot be NULL")),
        (Value::List(_) | Value::Struct(_) | Value::Map(_) | Value::Json(_), _) => Err(
            Error::invalid("a name in a JSON object must be a scalar, not a list, a row or JSON"),
        ),
        (name, value) => Ok(format!("{} : {}", quote(&name.to_string()), encode(value))),
    });
    Ok(members.collect::<Result<Vec<_>>>()?.join(", "))
}

fn object(args: &[Value]) -> Result<String> {
    let (pairs, []) = args.as_chunks::<2>() else {
        return Err(Error::invalid("a JSON object is built from names and values in turn"));
    };
    Ok(format!("{{{}}}", json_members(pairs.iter().map(|[name, value]| (name, value)))?))
}
