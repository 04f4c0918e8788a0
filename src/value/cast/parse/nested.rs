//! Reading lists, structs and maps from the text that they are written as.
//!
//! A list may also be read from `[1, 2]`.

use super::parse_text;
use crate::error::Result;
use crate::value::cast::{Cast, cast_value};
use crate::value::text::invalid_input;
use crate::value::{Type, Value};

pub(super) fn parse(text: &str, ty: &Type) -> Result<Value> {
    let invalid = || invalid_input(text, ty);
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let value = match ty {
        Type::Struct(fields) => {
            let pieces = inside('(', ')').and_then(|inner| split(inner, ',', None));
            let pieces = pieces.filter(|p| p.len() == fields.len()).ok_or_else(invalid)?;
            let values = fields.iter().zip(pieces).map(|(field, piece)| {
                let value = match piece {
                    "" => Value::Null,
                    _ => parse_text(&unquote(piece), &field.ty)?,
                };
                Ok((field.name.clone(), value))
            });
            Value::Struct(values.collect::<Result<_>>()?)
        }
        Type::Map(entry) => {
            let pieces = inside('{', '}').and_then(|inner| items(inner, ['{', '}']));
            let entries = pieces.ok_or_else(invalid)?.into_iter().map(|piece| {
                match split(piece, '=', None).as_deref() {
                    Some([k, v]) => Ok((element(k, &entry[0].ty)?, element(v, &entry[1].ty)?)),
                    _ => Err(invalid()),
                }
            });
            Value::Map(entries.collect::<Result<_>>()?)
        }
        _ => {
            let brackets = if text.starts_with('[') { ['[', ']'] } else { ['{', '}'] };
            let pieces = inside(brackets[0], brackets[1]).and_then(|inner| items(inner, brackets));
            let item = ty.children().first().map_or(&Type::Real, |field| &field.ty);
            let values = pieces.ok_or_else(invalid)?.into_iter().map(|piece| element(piece, item));
            Value::List(values.collect::<Result<_>>()?)
        }
    };
    cast_value(value, ty, Cast::Assignment)
}

fn items(inner: &str, brackets: [char; 2]) -> Option<Vec<&str>> {
    if inner.trim_ascii().is_empty() {
        return Some(Vec::new());
    }
    split(inner, ',', Some(brackets)).filter(|all| all.iter().all(|p| !p.trim_ascii().is_empty()))
}

fn element(piece: &str, ty: &Type) -> Result<Value> {
    match piece.trim_ascii() {
        piece if piece.eq_ignore_ascii_case("null") => Ok(Value::Null),
        piece if piece.starts_with(['{', '[']) && !ty.is_scalar() => parse(piece, ty),
        piece if piece.starts_with('{') => Err(invalid_input(piece, ty)),
        piece => parse_text(&unquote(piece), ty),
    }
}

/// Splits at each `separator` outside quotes and `brackets`, unless those are unbalanced.
fn split(text: &str, separator: char, brackets: Option<[char; 2]>) -> Option<Vec<&str>> {
    let mut pieces = Vec::new();
    let (mut start, mut depth, mut quoted) = (0, 0_usize, false);
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match (c, brackets) {
            ('\\', _) => _ = chars.next()?,
            ('"', _) => quoted = !quoted,
            _ if quoted => {}
            (_, Some([open, _])) if c == open => depth += 1,
            (_, Some([_, close])) if c == close => depth = depth.checked_sub(1)?,
            _ if c == separator && depth == 0 => {
                pieces.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    (depth == 0 && !quoted).then_some(pieces)
}

fn unquote(piece: &str) -> String {
    let mut text = String::with_capacity(piece.len());
    let mut quoted = false;
    let mut chars = piece.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => text.extend(chars.next()),
            '"' if quoted && chars.next_if_eq(&'"').is_some() => text.push('"'),
            '"' => quoted = !quoted,
            _ => text.push(c),
        }
    }
    text
}
