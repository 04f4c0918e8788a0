//! Trimming, overlaying and replacing, and the distance between two texts in such edits.
//!
//! DataFusion's functions read bytes as text, or fail on them with an internal error. Some also
//! take the product of their arguments' lengths in time or memory, and cannot be stopped meanwhile.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};

use super::{check_length, count, text};
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::interrupt::Pace;
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    let trims = |of_text: fn(&Batch) -> Result<ArrayRef>,
                 of_bytes: fn(&[Value]) -> Result<Value>| {
        [
            Overload::batch(&[Param::Text], Type::Text, of_text),
            Overload::batch(&[Param::Text; 2], Type::Text, of_text),
            Overload::row(&[Param::Bytes; 2], Type::Bytes, of_bytes),
        ]
    };
    let both = trims(|batch| trim_texts(batch, Ends::Both), |args| trim_bytes(args, Ends::Both));
    let start = trims(|batch| trim_texts(batch, Ends::Start), |args| trim_bytes(args, Ends::Start));
    let end = trims(|batch| trim_texts(batch, Ends::End), |args| trim_bytes(args, Ends::End));
    let overlays = [
        row!([Text(s), Text(new), Integer(at)], Type::Text, overlay_text(s, new, *at, None)),
        row!([Text(s), Text(new), Integer(at), Integer(n)], Type::Text, {
            overlay_text(s, new, *at, Some(*n))
        }),
        row!([Bytes(b), Bytes(new), Integer(at)], Type::Bytes, {
            overlay(b, new, *at, None).map(Value::Bytes)
        }),
        row!([Bytes(b), Bytes(new), Integer(at), Integer(n)], Type::Bytes, {
            overlay(b, new, *at, Some(*n)).map(Value::Bytes)
        }),
    ];
    let replace = row!([Text(s), Text(old), Text(new)], Type::Text, replace(s, old, new));
    vec![
        Function::new("btrim", both).alias("trim"),
        Function::new("ltrim", start),
        Function::new("rtrim", end),
        Function::new("overlay", overlays),
        Function::new("replace", [replace]),
        Function::new("levenshtein", [row!([Text(a), Text(b)], Type::Integer, levenshtein(a, b))]),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Ends {
    Start,
    End,
    Both,
}

/// Takes off spaces, or the characters of the second argument.
fn trim_texts(batch: &Batch, ends: Ends) -> Result<ArrayRef> {
    let (texts, mut pace) = (batch.array(0)?, Pace::default());
    let sets = (batch.operands.len() > 1).then(|| batch.array(1)).transpose()?;
    let mut sets = sets.as_ref().map(|sets| sets.as_string_view().iter());
    let trimmed = texts.as_string_view().iter().map(|text| {
        let set = sets.as_mut().map_or(Some(" "), |sets| sets.next().flatten());
        text.zip(set).map(|(text, set)| trim_text(text, set, ends, &mut pace)).transpose()
    });
    Ok(Arc::new(trimmed.collect::<Result<StringViewArray>>()?))
}

fn trim_text<'a>(mut text: &'a str, set: &str, ends: Ends, pace: &mut Pace) -> Result<&'a str> {
    let is_unwanted = |c: char| set.contains(c);
    pace.step(text.len() + set.len())?;
    while ends != Ends::End
        && let Some(rest) = text.strip_prefix(is_unwanted)
    {
        pace.step(set.len())?;
        text = rest;
    }
    while ends != Ends::Start
        && let Some(rest) = text.strip_suffix(is_unwanted)
    {
        pace.step(set.len())?;
        text = rest;
    }
    Ok(text)
}

fn trim_bytes(args: &[Value], ends: Ends) -> Result<Value> {
    let [Value::Bytes(bytes), Value::Bytes(set)] = args else { return Ok(Value::Null) };
    let (mut kept, mut is_unwanted) = (bytes.as_slice(), [false; 256]);
    for byte in set {
        is_unwanted[usize::from(*byte)] = true;
    }
    while ends != Ends::End
        && let [first, rest @ ..] = kept
        && is_unwanted[usize::from(*first)]
    {
        kept = rest;
    }
    while ends != Ends::Start
        && let [rest @ .., last] = kept
        && is_unwanted[usize::from(*last)]
    {
        kept = rest;
    }
    Ok(Value::Bytes(kept.to_vec()))
}

/// `items` with `new` in place of the `count` from position `start`, or of as many as `new` has.
fn overlay<T: Clone>(items: &[T], new: &[T], start: i64, count: Option<i64>) -> Result<Vec<T>> {
    if start < 1 {
        return Err(Error::invalid(format!("overlay must start at 1 or later, not at {start}")));
    }
    let end = start.saturating_add(count.unwrap_or(new.len() as i64));
    let index = |position: i64| (position.max(1) as usize - 1).min(items.len());
    Ok([&items[..index(start)], new, &items[index(end)..]].concat())
}

fn overlay_text(s: &str, new: &str, start: i64, count: Option<i64>) -> Result<Value> {
    let [s, new] = [s, new].map(|text| text.chars().collect::<Vec<_>>());
    text(String::from_iter(overlay(&s, &new, start, count)?))
}

fn replace(s: &str, old: &str, new: &str) -> Result<Value> {
    if old.is_empty() {
        return text(s);
    }
    let (mut out, mut copied, mut pace) = (String::new(), 0, Pace::default());
    for (at, _) in s.match_indices(old) {
        out.extend([&s[copied..at], new]);
        copied = at + old.len();
        pace.step(new.len())?;
        check_length(out.len())?;
    }
    text(out + &s[copied..])
}

fn levenshtein(a: &str, b: &str) -> Result<Value> {
    let (b, mut pace) = (b.chars().collect::<Vec<_>>(), Pace::default());
    // The distance from the part of `a` that was read to each prefix of `b`.
    let mut distances: Vec<usize> = (0..=b.len()).collect();
    for from in a.chars() {
        pace.step(b.len())?;
        let mut diagonal = distances[0];
        distances[0] += 1;
        for (i, to) in b.iter().enumerate() {
            let replaced = diagonal + usize::from(from != *to);
            diagonal = distances[i + 1];
            distances[i + 1] = replaced.min(diagonal + 1).min(distances[i] + 1);
        }
    }
    count(distances[b.len()])
}
