//! `LIKE` escapes, `SIMILAR TO`, and regular expressions in PostgreSQL's spelling.

use arrow::array::ArrayRef;
use regex::{Captures, Regex, RegexBuilder};

use super::text;
use crate::query::functions::overload::{Overload, Param, row};
use crate::query::functions::scalar::{Batch, Function};
use crate::value::{Type, Value};
use crate::{Error, Result};

pub(super) fn functions() -> Vec<Function> {
    let with_flags = |returns: Type, body| {
        let forms = [&[Param::Text; 2][..], &[Param::Text; 3]];
        forms.map(|params| Overload::batch(params, returns.clone(), body))
    };
    let texts = || Type::list(Type::Text);
    let first_match = |batch: &Batch| {
        with_regex(batch, |s, regex, _| {
            regex.captures(s).map_or(Value::Null, |found| groups(&found))
        })
    };
    let all_matches = |batch: &Batch| {
        with_regex(batch, |s, regex, global| {
            let found = regex.captures_iter(s).take(if global { usize::MAX } else { 1 });
            Value::List(found.map(|found| groups(&found)).collect())
        })
    };
    let matched = Overload::batch(&[Param::Text; 2], Type::Text, |batch| {
        with_regex(batch, |s, regex, _| optional(regex.find(s)))
    });
    let replace = [&[Param::Text; 3][..], &[Param::Text; 4]]
        .map(|params| Overload::batch(params, Type::Text, replace));
    vec![
        Function::new(
            "regexp_syntax",
            [row!([Text(pattern)], Type::Text, text(format!("(?s){}", translate(pattern))))],
        ),
        Function::new("regexp_replace", replace),
        Function::new(
            "like_escape",
            [row!([Text(p), Text(escape)], Type::Text, like_escape(p, escape))],
        ),
        Function::new(
            "similar_to_escape",
            [row!([Text(p), Text(escape)], Type::Text, similar(p, escape))],
        ),
        Function::new("regexp_match", with_flags(texts(), first_match as fn(&Batch) -> _)),
        Function::new("regexp_matches", with_flags(Type::list(texts()), all_matches)),
        Function::new(
            "regexp_split_to_array",
            with_flags(texts(), |batch| with_regex(batch, split)),
        )
        .alias("regexp_split_to_table"),
        Function::new("regexp_substr", [matched]),
        Function::new(
            "regexp_like",
            with_flags(Type::Boolean, |batch| {
                with_regex(batch, |s, regex, _| Value::Boolean(regex.is_match(s)))
            }),
        ),
    ]
}

/// `substring(text FROM pattern)`: the first group, or the whole match if there is none.
pub(super) fn substring(batch: &Batch) -> Result<ArrayRef> {
    with_regex(batch, |s, regex, _| {
        optional(regex.captures(s).and_then(|found| found.get(usize::from(found.len() > 1))))
    })
}

/// The last pattern compiled, with its flags. Most calls have the same one in every row.
#[derive(Default)]
struct Compiled(Option<(String, String, Regex)>);

impl Compiled {
    /// The regular expression, and whether the flags hold `g`.
    fn get(&mut self, pattern: &str, flags: Option<&Value>) -> Result<(&Regex, bool)> {
        let flags = flags.map(Value::to_string).unwrap_or_default();
        let entry = match self.0.take() {
            Some(entry) if entry.0 == pattern && entry.1 == flags => entry,
            _ => (pattern.into(), flags.clone(), compile(pattern, &flags)?),
        };
        Ok((&self.0.insert(entry).2, flags.contains('g')))
    }
}

/// Runs `body` with each row's text, its pattern, and whether to look beyond the first match.
fn with_regex(batch: &Batch, body: fn(&str, &Regex, bool) -> Value) -> Result<ArrayRef> {
    let mut compiled = Compiled::default();
    batch.map_rows(|args| {
        let [Value::Text(s), Value::Text(pattern), flags @ ..] = args else {
            return Ok(Value::Null);
        };
        compiled.get(pattern, flags.first()).map(|(regex, global)| body(s, regex, global))
    })
}

/// In the replacement, `\1` to `\9` stand for groups and `\&` for the whole match.
fn replace(batch: &Batch) -> Result<ArrayRef> {
    let mut compiled = Compiled::default();
    batch.map_rows(|args| {
        let [Value::Text(s), Value::Text(pattern), Value::Text(with), flags @ ..] = args else {
            return Ok(Value::Null);
        };
        let template = rewrite_escapes(&with.replace('$', "$$"), |c| match c {
            '1'..='9' => Some(format!("${{{c}}}")),
            '&' => Some("${0}".into()),
            '\\' => Some(c.into()),
            _ => None,
        });
        let (regex, global) = compiled.get(pattern, flags.first())?;
        text(regex.replacen(s, usize::from(!global), template))
    })
}

/// The pattern as the `regex` crate spells it.
fn translate(pattern: &str) -> String {
    rewrite_escapes(pattern, |c| {
        let spelling = match c {
            'm' => r"\b{start}",
            'M' => r"\b{end}",
            'y' => r"\b",
            'Y' => r"\B",
            'Z' => r"\z",
            '<' => "<",
            '>' => ">",
            _ => return None,
        };
        Some(spelling.into())
    })
}

/// Replaces each backslash and the character after it by what `meaning` gives, if anything.
fn rewrite_escapes(text: &str, meaning: impl Fn(char) -> Option<String>) -> String {
    let (mut out, mut chars) = (String::with_capacity(text.len()), text.chars());
    while let Some(c) = chars.next() {
        match if c == '\\' { chars.next() } else { None } {
            Some(escaped) => {
                out.push_str(&meaning(escaped).unwrap_or_else(|| format!("\\{escaped}")))
            }
            None => out.push(c),
        }
    }
    out
}

fn compile(pattern: &str, flags: &str) -> Result<Regex> {
    let mut builder = RegexBuilder::new(&translate(pattern));
    builder.dot_matches_new_line(true);
    for flag in flags.chars() {
        match flag {
            'i' | 'c' => builder.case_insensitive(flag == 'i'),
            'n' | 'm' | 's' => builder.multi_line(flag != 's').dot_matches_new_line(flag == 's'),
            'x' => builder.ignore_whitespace(true),
            'g' => continue,
            _ => return Err(Error::invalid(format!("unknown regular expression flag \"{flag}\""))),
        };
    }
    builder.build().map_err(|error| Error::invalid(format!("invalid regular expression: {error}")))
}

fn optional(found: Option<regex::Match<'_>>) -> Value {
    found.map_or(Value::Null, |found| Value::Text(found.as_str().into()))
}

fn groups(found: &Captures<'_>) -> Value {
    Value::List(found.iter().skip(usize::from(found.len() > 1)).map(optional).collect())
}

/// An empty match splits nothing off at either end, nor just after another match.
fn split(s: &str, regex: &Regex, _: bool) -> Value {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for found in regex.find_iter(s) {
        if !found.is_empty() || (found.start() > start && found.start() < s.len()) {
            pieces.push(Value::Text(s[start..found.start()].into()));
            start = found.end();
        }
    }
    pieces.push(Value::Text(s[start..].into()));
    Value::List(pieces)
}

fn escape_character(escape: &str) -> Result<Option<char>> {
    let mut chars = escape.chars();
    match (chars.next(), chars.next()) {
        (first, None) => Ok(first),
        _ => Err(Error::invalid(format!("the escape '{escape}' is longer than one character"))),
    }
}

fn escaped(chars: &mut std::str::Chars<'_>) -> Result<char> {
    chars.next().ok_or_else(|| Error::invalid("a pattern must not end with its escape character"))
}

/// The same pattern, with the backslash as its escape character.
fn like_escape(pattern: &str, escape: &str) -> Result<Value> {
    let escape = escape_character(escape)?;
    let (mut out, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        let is_escape = Some(c) == escape;
        let c = if is_escape { escaped(&mut chars)? } else { c };
        if c == '\\' || is_escape && matches!(c, '%' | '_') {
            out.push('\\');
        }
        out.push(c);
    }
    text(out)
}

/// The regular expression for a `SIMILAR TO` pattern.
fn similar(pattern: &str, escape: &str) -> Result<Value> {
    let escape = escape_character(escape)?;
    let (mut out, mut chars, mut in_class) = (String::new(), pattern.chars(), 0_usize);
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => match escaped(&mut chars)? {
                class if class.is_ascii_alphabetic() => out.extend(['\\', class]),
                other => out.push_str(&regex::escape(other.encode_utf8(&mut [0; 4]))),
            },
            '[' | ']' => {
                in_class = if c == '[' { in_class + 1 } else { in_class.saturating_sub(1) };
                out.push(c);
            }
            '\\' => out.push_str("\\\\"),
            _ if in_class > 0 => out.push(c),
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '.' | '^' | '$' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    text(format!("^(?:{out})$"))
}
