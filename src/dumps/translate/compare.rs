//! Comparing and sorting, by SQLite's affinities and its order of numbers before text before blobs.

use sqlparser::ast::{Expr, OrderByExpr, Query};

use super::Translator;
use super::term::{Affinity, Collation, Kind, Spelling, Term, helper, refusal};
use crate::error::Result;
use crate::functions::sqlite::numbers;
use crate::value::{Type, Value};

/// Both sides as SQL that compares here as they do in SQLite.
pub(super) fn comparable(left: &Term, right: &Term) -> Result<(String, String)> {
    let is_native = match (&left.kind, &right.kind) {
        (Kind::Null, _) | (_, Kind::Null) | (Kind::Boolean, Kind::Boolean) => true,
        (Kind::Typed(ty, _), _) => left.kind == right.kind && !ty.is_json(),
        _ => false,
    };
    if is_native {
        return Ok((left.sql.clone(), right.sql.clone()));
    }
    if let Some(literal) = literal_like(left, right) {
        return Ok((left.sql.clone(), literal));
    }
    if let Some(literal) = literal_like(right, left) {
        return Ok((literal, right.sql.clone()));
    }
    let sides = [left.collation, right.collation];
    let explicit = sides.into_iter().find(|collation| collation.is_explicit());
    let collation = explicit.or(sides.into_iter().find(|collation| *collation != Collation::Unset));
    let collation = collation.unwrap_or(Collation::Binary);
    let (a, b) = (converted_for(left, right)?, converted_for(right, left)?);
    Ok(match (&a.kind, &b.kind) {
        (Kind::Text, Kind::Text) if b.literal.is_some() => (collation.applied_to(&a.sql), b.sql),
        (Kind::Text, Kind::Text) => (collation.applied_to(&a.sql), collation.applied_to(&b.sql)),
        (Kind::Blob, Kind::Blob) => (a.sql, b.sql),
        _ if a.kind.is_number() && b.kind.is_number() => (bare_number(a), bare_number(b)),
        _ => (key(&a, collation)?, key(&b, collation)?),
    })
}

/// `other` as a literal of the type of `column`, if they then compare the same. Indexes serve that.
fn literal_like(column: &Term, other: &Term) -> Option<String> {
    let is_like = |text: &str, example: &str| {
        let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
        shape(text) == example
    };
    match (&column.kind, other.literal.as_ref()?) {
        (Kind::Boolean, Value::Integer(digit @ (0 | 1))) => Some((*digit == 1).to_string()),
        (Kind::Typed(ty, Spelling::Usual), Value::Text(text)) => {
            let example = match ty {
                Type::Date => "0000-00-00",
                Type::Timestamp => "0000-00-00 00:00:00",
                _ => return None,
            };
            let read = crate::value::cast::parse_text(text, ty).ok()?;
            (is_like(text, example) && read.to_string() == *text).then(|| other.sql.clone())
        }
        _ => None,
    }
}

/// `term` as a plain value, after the affinity of `other` has been applied to it.
fn converted_for(term: &Term, other: &Term) -> Result<Term> {
    let is_text = |term: &Term| matches!(term.kind, Kind::Text | Kind::Mixed);
    let plain = match &term.kind {
        Kind::Typed(ty, Spelling::Padded) => {
            Term { kind: Kind::Typed(ty.clone(), Spelling::Usual), ..term.clone() }.plain()?
        }
        _ => term.plain()?,
    };
    // Here the column holds only booleans or times. A comparison with another class of value shows
    // that the application expects more in it.
    let is_unexpected = match term.kind {
        Kind::Boolean if term.affinity == Affinity::Numeric => {
            other.text_literal().is_some_and(|text| numbers::whole(text).is_none())
        }
        Kind::Typed(..) => is_text(&plain) && other.kind.is_number(),
        _ => false,
    };
    if is_unexpected {
        return Err(refusal(format_args!("comparison of {} with {}", term.sql, other.sql)));
    }
    Ok(match (term.affinity, other.affinity) {
        (Affinity::None | Affinity::Blob | Affinity::Text, Affinity::Numeric)
            if is_text(&plain) =>
        {
            match plain.text_literal().map(numbers::whole) {
                Some(number) => number.map_or(plain, Term::of),
                None => {
                    let test = helper("is_number", &[&plain.sql]);
                    Term { kind: Kind::Mixed, test: Some(test), ..plain }
                }
            }
        }
        (Affinity::None, Affinity::Text) if plain.kind != Kind::Blob => {
            Term { sql: plain.as_text()?, kind: Kind::Text, ..plain }
        }
        _ => plain,
    })
}

/// A literal float is written without its cast, so that it meets a decimal as a decimal.
fn bare_number(term: Term) -> String {
    match term.literal {
        Some(Value::Double(float)) if (1e-6..1e15).contains(&float.abs()) => float.to_string(),
        _ => term.sql,
    }
}

fn folded(term: &Term, collation: Collation) -> String {
    if collation.ignores_case() { helper("lower", &[&term.sql]) } else { term.sql.clone() }
}

/// A key by which plain values of any class compare.
fn key(term: &Term, collation: Collation) -> Result<String> {
    Ok(match term.kind {
        Kind::Mixed => helper("key", &[&folded(term, collation), &term.require_number_test()?]),
        Kind::Text => helper("key", &[&folded(term, collation)]),
        _ => helper("key", &[&term.sql]),
    })
}

/// SQL that sorts here as `term` does in SQLite.
pub(super) fn sort_key(term: &Term) -> Result<String> {
    match &term.kind {
        Kind::Mixed => key(term, term.collation),
        Kind::Text => Ok(term.output()),
        Kind::Typed(ty, _) if ty.is_json() => term.as_text(),
        _ => Ok(term.sql.clone()),
    }
}

/// The direction of a sort. SQLite's nulls are the smallest values, and Silt's the largest.
pub(super) fn direction(order: &OrderByExpr) -> &'static str {
    let ascends = order.options.asc.unwrap_or(true);
    match (ascends, order.options.nulls_first.unwrap_or(ascends)) {
        (true, true) => "NULLS FIRST",
        (true, false) => "NULLS LAST",
        (false, true) => "DESC NULLS FIRST",
        (false, false) => "DESC NULLS LAST",
    }
}

/// `left op right`. Equality with a word needs no test of which values are numbers.
pub(super) fn comparison(left: &Term, op: &str, right: &Term) -> Result<Term> {
    let (left, right) = match op {
        "<" | "<=" | ">" | ">=" => comparable(left, right)?,
        _ => equatable(left, right)?,
    };
    Ok(Term::new(format!("({left} {op} {right})"), Kind::Boolean))
}

/// As [`comparable`], for a test of equality.
pub(super) fn equatable(left: &Term, right: &Term) -> Result<(String, String)> {
    let beside = |term: &Term, other: &Term| {
        let is_word = other.text_literal().is_some_and(|text| numbers::whole(text).is_none());
        let kind = if term.kind == Kind::Mixed && is_word { &Kind::Text } else { &term.kind };
        Term { kind: kind.clone(), ..term.clone() }
    };
    comparable(&beside(left, right), &beside(right, left))
}

/// The left side of all `pairs`, if it is the same in each. It is then evaluated only once.
pub(super) fn common_left(pairs: &[(String, String)]) -> Option<&str> {
    let (first, _) = pairs.first()?;
    pairs.iter().all(|(left, _)| left == first).then_some(first)
}

impl Translator<'_> {
    pub(super) fn between(&mut self, value: &Expr, low: &Expr, high: &Expr) -> Result<String> {
        let value = self.expr(value)?;
        let pairs = [comparable(&value, &self.expr(low)?)?, comparable(&value, &self.expr(high)?)?];
        let [(above, low), (below, high)] = &pairs;
        Ok(match common_left(&pairs) {
            Some(value) => format!("({value} BETWEEN {low} AND {high})"),
            None => format!("({above} >= {low} AND {below} <= {high})"),
        })
    }

    pub(super) fn in_list(&mut self, value: &Expr, list: &[Expr]) -> Result<String> {
        let (value, mut pairs) = (self.expr(value)?, Vec::new());
        for item in list {
            let item = self.expr(item)?;
            let item = Term { affinity: Affinity::None, collation: Collation::Unset, ..item };
            pairs.push(equatable(&value, &item)?);
        }
        if let Some(value) = common_left(&pairs) {
            let items: Vec<_> = pairs.iter().map(|(_, item)| item.as_str()).collect();
            return Ok(format!("({value} IN ({}))", items.join(", ")));
        }
        let tests: Vec<_> = pairs.iter().map(|(value, item)| format!("{value} = {item}")).collect();
        Ok(if tests.is_empty() { "false".into() } else { format!("({})", tests.join(" OR ")) })
    }

    pub(super) fn in_query(&mut self, value: &Expr, query: &Query) -> Result<String> {
        let (value, query) = (self.expr(value)?, self.query(query)?);
        let item = query.only_column()?.term("item".into());
        Ok(match equatable(&value, &item)? {
            (value, item) if item == "item" => format!("({value} IN ({}))", query.sql),
            (value, item) => {
                format!("({value} IN (SELECT {item} FROM ({}) AS items (item)))", query.sql)
            }
        })
    }

    /// The keys of an `ORDER BY` in a window or an aggregate.
    pub(super) fn sort_keys(&mut self, keys: &[OrderByExpr]) -> Result<String> {
        let keys = keys.iter().map(|order| {
            Ok(format!("{} {}", sort_key(&self.expr(&order.expr)?)?, direction(order)))
        });
        Ok(keys.collect::<Result<Vec<_>>>()?.join(", "))
    }
}
