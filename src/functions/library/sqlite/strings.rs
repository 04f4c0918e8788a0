//! SQLite's functions of text. They count from the end too, and know only ASCII's upper and lower case.

use std::ops::Range;

use crate::error::Result;
use crate::functions::overload::row;
use crate::functions::scalar::Function;
use crate::interrupt::Pace;
use crate::value::{Type, Value};

/// The length that `substr` takes when it is given none.
const WHOLE_LENGTH: i64 = 1_000_000_000;

pub(super) fn functions() -> Vec<Function> {
    let substr = [
        row!([Text(s), Integer(start)], Type::Text, substring(s, *start, WHOLE_LENGTH)),
        row!([Text(s), Integer(start), Integer(n)], Type::Text, substring(s, *start, *n)),
        row!([Bytes(b), Integer(start)], Type::Bytes, subslice(b, *start, WHOLE_LENGTH)),
        row!([Bytes(b), Integer(start), Integer(n)], Type::Bytes, subslice(b, *start, *n)),
    ];
    let like = [
        row!([Text(s), Text(pattern)], Type::Boolean, fits(s, &like_parts(pattern, None))),
        row!([Text(s), Text(pattern), Text(escape)], Type::Boolean, {
            fits(s, &like_parts(pattern, escape.chars().next()))
        }),
    ];
    let glob = row!([Text(s), Text(pattern)], Type::Boolean, fits(s, &glob_parts(pattern)));
    let upper = row!([Text(s)], Type::Text, Ok(Value::Text(s.to_ascii_uppercase())));
    let lower = row!([Text(s)], Type::Text, Ok(Value::Text(s.to_ascii_lowercase())));
    vec![
        Function::new("sqlite_substr", substr),
        Function::new("sqlite_like", like),
        Function::new("sqlite_glob", [glob]),
        Function::new("sqlite_upper", [upper]),
        Function::new("sqlite_lower", [lower]),
    ]
}

/// A negative start counts from the end, and a negative length takes what comes before the start.
fn part(size: usize, start: i64, length: i64) -> Range<usize> {
    let size = size as i64;
    let from = if start < 0 { start + size } else { start - 1 };
    let to = from.saturating_add(length);
    from.min(to).clamp(0, size) as usize..from.max(to).clamp(0, size) as usize
}

fn substring(text: &str, start: i64, length: i64) -> Result<Value> {
    let part = part(text.chars().count(), start, length);
    Ok(Value::Text(text.chars().skip(part.start).take(part.len()).collect()))
}

fn subslice(bytes: &[u8], start: i64, length: i64) -> Result<Value> {
    Ok(Value::Bytes(bytes[part(bytes.len(), start, length)].to_vec()))
}

/// A part of a pattern. Each but `AnyRun` matches one character.
enum Part {
    AnyRun,
    AnyCase(char),
    Among(Vec<(char, char)>),
    NotAmong(Vec<(char, char)>),
}

fn like_parts(pattern: &str, escape: Option<char>) -> Vec<Part> {
    let (mut chars, mut parts) = (pattern.chars(), Vec::new());
    while let Some(c) = chars.next() {
        parts.push(match c {
            _ if Some(c) == escape => chars.next().map_or(Part::Among(Vec::new()), Part::AnyCase),
            '%' => Part::AnyRun,
            '_' => Part::NotAmong(Vec::new()),
            _ => Part::AnyCase(c),
        });
    }
    parts
}

fn glob_parts(pattern: &str) -> Vec<Part> {
    let (mut chars, mut parts) = (pattern.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        parts.push(match c {
            '*' => Part::AnyRun,
            '?' => Part::NotAmong(Vec::new()),
            // A set that is not closed matches nothing.
            '[' => set(&mut chars).unwrap_or(Part::Among(Vec::new())),
            _ => Part::Among(vec![(c, c)]),
        });
    }
    parts
}

/// What follows the `[` of a set.
fn set(chars: &mut std::iter::Peekable<std::str::Chars<'_>>) -> Option<Part> {
    let part = if chars.next_if_eq(&'^').is_some() { Part::NotAmong } else { Part::Among };
    let mut ranges: Vec<_> = chars.next_if_eq(&']').map(|c| (c, c)).into_iter().collect();
    let mut previous = None;
    loop {
        match (chars.next()?, previous.take()) {
            (']', _) => return Some(part(ranges)),
            ('-', Some(low)) if chars.peek() != Some(&']') => ranges.push((low, chars.next()?)),
            (c, _) => {
                ranges.push((c, c));
                previous = Some(c);
            }
        }
    }
}

/// On a mismatch, the last run takes one more character. Earlier runs never need to.
fn fits(mut text: &str, mut parts: &[Part]) -> Result<Value> {
    let has = |ranges: &[(char, char)], c| ranges.iter().any(|&(low, high)| low <= c && c <= high);
    let (mut last_run, mut pace): (Option<(&str, &[Part])>, _) = (None, Pace::default());
    loop {
        pace.step(1)?;
        let mut chars = text.chars();
        let matches = match (parts.first(), chars.next()) {
            (None, None) => return Ok(Value::Boolean(true)),
            (Some(Part::AnyRun), _) => {
                parts = &parts[1..];
                last_run = Some((text, parts));
                continue;
            }
            (Some(Part::AnyCase(wanted)), Some(c)) => wanted.eq_ignore_ascii_case(&c),
            (Some(Part::Among(ranges)), Some(c)) => has(ranges, c),
            (Some(Part::NotAmong(ranges)), Some(c)) => !has(ranges, c),
            _ => false,
        };
        if matches {
            (text, parts) = (chars.as_str(), &parts[1..]);
        } else if let Some((from, rest)) = last_run
            && let Some(taken) = from.chars().next()
        {
            (text, parts) = (&from[taken.len_utf8()..], rest);
            last_run = Some((text, parts));
        } else {
            return Ok(Value::Boolean(false));
        }
    }
}
