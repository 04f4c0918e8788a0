//! Arithmetic, patterns, casts, choices and JSON's arrows, over terms that are translated already.

use sqlparser::ast::{BinaryOperator as B, UnaryOperator};

use super::term::{Affinity, Alternatives, Collation, Kind, Term, helper, refusal, string};
use crate::error::{Error, Result};
use crate::functions::sqlite::numbers;
use crate::value::{Type, Value};

pub(super) fn boolean(sql: String) -> Term {
    Term::new(sql, Kind::Boolean)
}

/// `term`, with the first `COLLATE` that was written in its `operands`.
pub(super) fn with_collation_of(term: Term, operands: &[Term]) -> Term {
    let explicit = operands.iter().map(|operand| operand.collation).find(|c| c.is_explicit());
    Term { collation: explicit.unwrap_or(Collation::Unset), ..term }
}

/// A `CASE` that begins with `start`. A result with no `WHEN` is its `ELSE`.
pub(super) fn choice(start: &str, whens: &[String], results: &[Term]) -> Result<Term> {
    let term = Alternatives::of(results)?.chosen_by(|results| case_sql(start, whens, results));
    Ok(with_collation_of(term, results))
}

pub(super) fn case_sql(start: &str, whens: &[String], results: &[String]) -> String {
    let mut sql = start.to_owned();
    for (at, result) in results.iter().enumerate() {
        sql += &match whens.get(at) {
            Some(when) => format!(" WHEN {when} THEN {result}"),
            None => format!(" ELSE {result}"),
        };
    }
    sql + " END"
}

pub(super) fn unary(op: &UnaryOperator, term: Term) -> Result<Term> {
    Ok(match op {
        UnaryOperator::Plus => Term { affinity: Affinity::None, ..term },
        UnaryOperator::Not => boolean(format!("(NOT {})", term.as_condition()?)),
        UnaryOperator::BitwiseNot => {
            Term::new(format!("(~ {})", term.as_integer()?), Kind::Integer)
        }
        UnaryOperator::Minus => {
            let number = term.as_number()?;
            Term { sql: format!("(0 - {})", number.sql), literal: None, ..number }
        }
        other => return Err(refusal(format_args!("operator {other}"))),
    })
}

/// A literal integer has 32 bits here, and the product of two may need more.
fn wide(number: &Term) -> String {
    let is_column = !number.sql.contains('(') && number.literal.is_none();
    if is_column { number.sql.clone() } else { format!("CAST({} AS BIGINT)", number.sql) }
}

/// Dividing by zero gives a null in SQLite.
fn divisor(number: &Term, sql: String) -> String {
    match number.literal {
        Some(Value::Integer(whole)) if whole != 0 => sql,
        Some(Value::Double(float)) if float.abs() >= 1.0 => sql,
        _ => format!("NULLIF({sql}, 0)"),
    }
}

/// SQL for whether both numbers are integers.
fn both_integers(a: &Term, b: &Term) -> Option<String> {
    Some(match (a.integer_test()?, b.integer_test()?) {
        (always, test) | (test, always) if always == "true" => test,
        (a, b) => format!("({a} AND {b})"),
    })
}

pub(super) fn arithmetic(a: &Term, op: &B, b: &Term) -> Result<Term> {
    let apply = |left: String, right: String| {
        let right = if *op == B::Divide { divisor(b, right) } else { right };
        format!("({left} {op} {right})")
    };
    Ok(match (&a.kind, &b.kind) {
        (Kind::Integer, Kind::Integer) => Term::new(apply(wide(a), b.sql.clone()), Kind::Integer),
        (Kind::Real, _) | (_, Kind::Real) => {
            Term::new(apply(a.as_real()?, b.as_real()?), Kind::Real)
        }
        _ if *op == B::Divide => {
            let test = format!("({} AND {})", a.require_integer_test()?, b.require_integer_test()?);
            let quotient = apply(a.as_real()?, b.as_real()?);
            let sql = format!("CASE WHEN {test} THEN trunc({quotient}) + 0 ELSE {quotient} END");
            Term::new(sql, Kind::Number).with_test(Some(test))
        }
        _ => Term::new(apply(a.sql.clone(), b.sql.clone()), Kind::Number)
            .with_test(both_integers(a, b)),
    })
}

/// `%` cuts off the fractions first, and yet gives a float if it was given one.
pub(super) fn remainder(a: &Term, b: &Term) -> Result<Term> {
    let sql = format!("({} % {})", a.as_integer()?, divisor(b, b.as_integer()?));
    let (a, b) = (a.as_number()?, b.as_number()?);
    Ok(match (&a.kind, &b.kind) {
        (Kind::Integer, Kind::Integer) => Term::new(sql, Kind::Integer),
        (Kind::Real, _) | (_, Kind::Real) => {
            Term::new(format!("CAST({sql} AS DOUBLE)"), Kind::Real)
        }
        _ => Term::new(sql, Kind::Number).with_test(both_integers(&a, &b)),
    })
}

pub(super) fn like(text: &Term, pattern: &Term, escape: Option<String>) -> Result<String> {
    // `ILIKE` also folds letters outside ASCII, and takes a backslash for an escape.
    let is_simple = pattern.text_literal().is_some_and(|p| p.is_ascii() && !p.contains('\\'));
    let (text, pattern) = (text.as_text()?, pattern.as_text()?);
    Ok(match escape {
        Some(escape) if escape.chars().count() != 1 => {
            return Err(Error::invalid("the ESCAPE of a LIKE must be one character"));
        }
        Some(escape) => helper("like", &[&text, &pattern, &string(&escape)]),
        None if is_simple => format!("({text} ILIKE {pattern})"),
        None => helper("like", &[&text, &pattern]),
    })
}

/// The parser has already turned the name of the type into that of its affinity.
pub(super) fn cast(term: &Term, ty: &Type) -> Result<Term> {
    let (cast, affinity) = match ty {
        Type::BigInt => (Term::new(term.as_integer()?, Kind::Integer), Affinity::Numeric),
        Type::Double => (Term::new(term.as_real()?, Kind::Real), Affinity::Numeric),
        Type::Text => (Term::new(term.as_text()?, Kind::Text), Affinity::Text),
        Type::Bytes => (Term::new(term.as_blob()?, Kind::Blob), Affinity::Blob),
        _ => {
            let plain = term.plain()?;
            let number = match plain.text_literal().map(numbers::prefix) {
                _ if plain.kind.is_number() || plain.kind == Kind::Null => plain,
                Some(whole @ Value::Integer(_)) => Term::of(whole),
                _ => Term::new(helper("number", &[&plain.as_text()?]), Kind::Numeric),
            };
            (number, Affinity::Numeric)
        }
    };
    Ok(Term { affinity, collation: term.collation, ..cast })
}

/// `document -> step` or `document ->> step`, where the step is a path, a name or a position.
pub(super) fn json_step(document: &Term, op: &B, step: &Term) -> Result<Term> {
    let path = match &step.literal {
        Some(Value::Text(path)) if path.starts_with('$') => path.clone(),
        Some(Value::Text(name)) if name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
            format!("$.{name}")
        }
        Some(Value::Integer(position @ 0..)) => format!("$[{position}]"),
        _ => return Err(refusal(format_args!("{op} {}", step.sql))),
    };
    let json = helper("json", &[&document.as_text()?, &string(&path)]);
    Ok(if *op == B::Arrow { Term::new(json, Kind::Text) } else { json_value(&json) })
}

/// The number or the text that a piece of JSON holds.
pub(super) fn json_value(json: &str) -> Term {
    let test =
        format!("({} IN ('integer', 'real', 'true', 'false'))", helper("json_type", &[json]));
    Term::new(helper("json_value", &[json]), Kind::Mixed).with_test(Some(test))
}
