//! Calls of SQLite's scalar functions.

use sqlparser::ast::{self, Expr, FunctionArguments};

use super::compare::{comparable, equatable};
use super::operators::{boolean, case_sql, choice, json_value, like, with_collation_of};
use super::term::{Affinity, Alternatives, Collation, Kind, Term, helper, refusal, string};
use super::{Translator, times};
use crate::error::{Error, Result};
use crate::functions::sqlite::printf::{self, Argument};
use crate::value::Value;

impl Translator<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Term> {
        let name = call.name.to_string().to_lowercase();
        let name = name.trim_matches(['"', '`']);
        let (args, is_plain) = match &call.args {
            FunctionArguments::List(list) => (
                self.exprs(arguments(list)?)?,
                list.duplicate_treatment.is_none() && list.clauses.is_empty(),
            ),
            FunctionArguments::None => (Vec::new(), true),
            FunctionArguments::Subquery(_) => return Err(refusal(call)),
        };
        if let Some(aggregate) = self.aggregate(name, &args, call)? {
            return Ok(aggregate);
        }
        if !is_plain || call.filter.is_some() || call.over.is_some() {
            return Err(refusal(format_args!("aggregate {name}()")));
        }
        for group in [of_choice, of_text, of_numbers, of_json, times::call] {
            if let Some(term) = group(name, &args)? {
                return Ok(with_collation_of(term, &args));
            }
        }
        Err(Error::no_such_function(format!(
            "function \"{name}\" with {} arguments has no translation from SQLite",
            args.len()
        )))
    }
}

/// The plain arguments of a call. `*` is none.
fn arguments(list: &ast::FunctionArgumentList) -> Result<Vec<&Expr>> {
    let argument = |arg| match arg {
        &ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(ref expr)) => Some(Ok(expr)),
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Wildcard) => None,
        other => Some(Err(refusal(other))),
    };
    list.args.iter().filter_map(argument).collect()
}

fn of_choice(name: &str, args: &[Term]) -> Result<Option<Term>> {
    // Functions compare their arguments without any conversion.
    let bare = |term: &Term| Term { affinity: Affinity::None, ..term.clone() };
    Ok(Some(match (name, args) {
        ("coalesce" | "ifnull", [before @ .., _]) if !before.is_empty() => {
            let Alternatives { kind, sql, tests } = Alternatives::of(args)?;
            let whens: Vec<_> =
                before.iter().map(|arg| format!("{} IS NOT NULL", arg.sql)).collect();
            Term::new(format!("coalesce({})", sql.join(", ")), kind)
                .with_test(tests.map(|tests| case_sql("CASE", &whens, &tests)))
        }
        ("iif" | "if", [condition, results @ ..]) if matches!(results.len(), 1 | 2) => {
            choice("CASE", &[condition.as_condition()?], results)?
        }
        ("nullif", [value, other]) => {
            let (a, b) = equatable(&bare(value), &bare(other))?;
            choice("CASE", &[format!("{a} = {b}")], &[Term::of(Value::Null), value.clone()])?
        }
        // Unlike `least` and `greatest`, these give a null if any argument is one.
        ("min" | "max", [first, rest @ ..]) => {
            let op = if name == "min" { "<" } else { ">=" };
            rest.iter().try_fold(bare(first), |best, next| {
                let (a, b) = comparable(&best, &bare(next))?;
                let whens = [format!("{a} {op} {b}"), format!("NOT ({a} {op} {b})")];
                choice("CASE", &whens, &[best, next.clone()])
            })?
        }
        ("likely" | "unlikely", [value]) | ("likelihood", [value, _]) => bare(value),
        ("typeof", [value]) => Term::new(class_name(value)?, Kind::Text),
        _ => return Ok(None),
    }))
}

fn class_name(value: &Term) -> Result<String> {
    let plain = value.plain()?;
    let number = |test: String| format!("CASE WHEN {test} THEN 'integer' ELSE 'real' END");
    let name = match plain.kind {
        Kind::Text => string("text"),
        Kind::Blob => string("blob"),
        Kind::Mixed => format!(
            "CASE WHEN {} THEN {} ELSE 'text' END",
            plain.require_number_test()?,
            number(helper("is_integer", &[&plain.sql]))
        ),
        _ => number(plain.require_integer_test()?),
    };
    Ok(format!("CASE WHEN {} IS NULL THEN 'null' ELSE {name} END", value.sql))
}

fn texts(args: &[Term]) -> Result<String> {
    Ok(args.iter().map(Term::as_text).collect::<Result<Vec<_>>>()?.join(", "))
}

fn of_text(name: &str, args: &[Term]) -> Result<Option<Term>> {
    let is_blob = |term: &Term| term.kind == Kind::Blob;
    let (sql, kind) = match (name, args) {
        ("length", [value]) if is_blob(value) => (format!("length({})", value.sql), Kind::Integer),
        ("length", [_]) => (format!("length({})", texts(args)?), Kind::Integer),
        ("octet_length", [value]) => (format!("length({})", value.as_blob()?), Kind::Integer),
        ("upper" | "lower", [_]) => (helper(name, &[&texts(args)?]), Kind::Text),
        ("trim", [_] | [_, _]) => (format!("btrim({})", texts(args)?), Kind::Text),
        ("ltrim" | "rtrim", [_] | [_, _]) | ("concat", [_, ..]) | ("concat_ws", [_, _, ..]) => {
            (format!("{name}({})", texts(args)?), Kind::Text)
        }
        ("replace", [_, _, _]) => (format!("replace({})", texts(args)?), Kind::Text),
        ("instr", [a, b]) if !is_blob(a) && !is_blob(b) => {
            (format!("strpos({})", texts(args)?), Kind::Integer)
        }
        ("substr" | "substring", [value, bounds @ ..]) if matches!(bounds.len(), 1 | 2) => {
            let is_usual =
                bounds.iter().all(|b| matches!(b.literal, Some(Value::Integer(1..1000))));
            let bounds =
                bounds.iter().map(Term::as_integer).collect::<Result<Vec<_>>>()?.join(", ");
            match is_blob(value) {
                true => (helper("substr", &[&value.sql, &bounds]), Kind::Blob),
                false if is_usual => {
                    (format!("substr({}, {bounds})", value.as_text()?), Kind::Text)
                }
                false => (helper("substr", &[&value.as_text()?, &bounds]), Kind::Text),
            }
        }
        ("hex", [value]) => {
            (format!("coalesce(upper(encode({}, 'hex')), '')", value.as_blob()?), Kind::Text)
        }
        ("unicode", [_]) => (format!("NULLIF(ascii({}), 0)", texts(args)?), Kind::Integer),
        ("char", codes) => {
            let character = |code: &Term| match code.literal {
                Some(Value::Integer(code @ 1..)) => char::from_u32(code.try_into().ok()?),
                _ => None,
            };
            let text: Option<String> = codes.iter().map(character).collect();
            return Ok(text.map(|text| Term::of(Value::Text(text))));
        }
        ("printf" | "format", [format, values @ ..]) => (formatted(format, values)?, Kind::Text),
        ("like", [pattern, text]) => (like(text, pattern, None)?, Kind::Boolean),
        ("glob", [pattern, text]) => {
            (helper("glob", &[&text.as_text()?, &pattern.as_text()?]), Kind::Boolean)
        }
        ("randomblob", [length]) => {
            (helper("randomblob", &[&format!("coalesce({}, 1)", length.as_integer()?)]), Kind::Blob)
        }
        ("zeroblob", [length]) => {
            let length = length.as_integer()?;
            (format!("decode(repeat('00', coalesce({length}, 0)), 'hex')"), Kind::Blob)
        }
        _ => return Ok(None),
    };
    Ok(Some(Term::new(sql, kind)))
}

fn formatted(format: &Term, values: &[Term]) -> Result<String> {
    let written = format.text_literal().ok_or_else(|| refusal("printf with a computed format"))?;
    let mut args = vec![format.sql.clone()];
    for (argument, value) in printf::arguments(written)?.into_iter().zip(values) {
        args.push(match argument {
            Argument::Integer => value.as_integer()?,
            Argument::Real => value.as_real()?,
            Argument::Text => value.as_text()?,
        });
    }
    Ok(helper("printf", &[&args.join(", ")]))
}

fn of_numbers(name: &str, args: &[Term]) -> Result<Option<Term>> {
    let real = |sql| Term::new(sql, Kind::Real);
    let are_numbers = args.iter().all(|arg| arg.kind.is_number());
    Ok(Some(match (name, args) {
        ("abs", [value]) => match value.plain()? {
            plain if plain.kind.is_number() => {
                let sql = format!("abs({})", plain.sql);
                Term { sql, literal: None, collation: Collation::Unset, ..value.as_number()? }
            }
            plain if plain.kind == Kind::Mixed => {
                let is_integer = helper("is_integer", &[&plain.sql]);
                let test = plain.number_test().map(|test| format!("({test} AND {is_integer})"));
                Term::new(format!("abs({})", plain.as_number()?.sql), Kind::Number).with_test(test)
            }
            plain => real(format!("abs({})", plain.as_real()?)),
        },
        ("round", [value]) => real(helper("round", &[&value.as_real()?, "0"])),
        ("round", [value, places]) => {
            real(helper("round", &[&value.as_real()?, &places.as_integer()?]))
        }
        ("random", []) => Term::new(helper("random", &[]), Kind::Integer),
        // The rest give a null for text that is no number.
        _ if !are_numbers => return Ok(None),
        ("sign", [value]) => {
            Term::new(format!("CAST(sign({}) AS BIGINT)", value.sql), Kind::Integer)
        }
        ("floor" | "ceil" | "ceiling" | "trunc", [value]) => match value.kind {
            Kind::Integer => value.as_number()?,
            Kind::Real => real(format!("{name}({})", value.sql)),
            _ => Term::new(format!("{name}({})", value.sql), Kind::Number)
                .with_test(value.integer_test()),
        },
        ("pi", []) => real("pi()".into()),
        ("exp" | "sin" | "cos" | "tan" | "atan" | "degrees" | "radians", [value]) => {
            real(format!("{name}({})", value.as_real()?))
        }
        ("pow" | "power" | "atan2", [a, b]) => {
            real(format!("{name}({}, {})", a.as_real()?, b.as_real()?))
        }
        ("sqrt" | "ln" | "log" | "log10" | "log2" | "asin" | "acos", [value]) => {
            let domain = match name {
                "sqrt" => ">= 0",
                "asin" | "acos" => "BETWEEN -1 AND 1",
                _ => "> 0",
            };
            real(format!("CASE WHEN {0} {domain} THEN {name}({0}) END", value.as_real()?))
        }
        _ => return Ok(None),
    }))
}

fn of_json(name: &str, args: &[Term]) -> Result<Option<Term>> {
    let found = || -> Result<String> {
        let root = if args.len() == 1 { ", '$'" } else { "" };
        Ok(helper("json", &[&(texts(args)? + root)]))
    };
    Ok(Some(match (name, args.len()) {
        ("json", 1) => Term::new(found()?, Kind::Text),
        ("json_array", 0) => Term::of(Value::Text("[]".into())),
        ("json_object", 0) => Term::of(Value::Text("{}".into())),
        ("json_extract", 2) => json_value(&found()?),
        ("json_type", 1 | 2) => Term::new(helper("json_type", &[&found()?]), Kind::Text),
        ("json_array_length", 1 | 2) => {
            Term::new(helper("json_length", &[&found()?]), Kind::Integer)
        }
        ("json_valid", 1) => boolean(format!("json_valid({})", texts(args)?)),
        _ => return Ok(None),
    }))
}
