//! Lists, structs and maps as text: `{1,"a b",NULL}`, `(1,"a b",)` and `{k=1,"a b"=NULL}`.
//!
//! The first two are PostgreSQL's arrays and records. A list may also be read from `[1, 2]`.

use std::fmt::{self, Write};

use super::{invalid_input, parse as parse_value};
use crate::error::Result;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value};

pub(super) fn write_list(f: &mut fmt::Formatter<'_>, items: &[Value]) -> fmt::Result {
    write_all(f, ['{', '}'], items, |f, item| match item {
        Value::List(inner) => write_list(f, inner),
        _ => write_element(f, item, "{},"),
    })
}

pub(super) fn write_map(f: &mut fmt::Formatter<'_>, entries: &[(Value, Value)]) -> fmt::Result {
    write_all(f, ['{', '}'], entries, |f, (key, value)| {
        write_element(f, key, "{},=")?;
        f.write_char('=')?;
        write_element(f, value, "{},=")
    })
}

pub(super) fn write_struct(f: &mut fmt::Formatter<'_>, fields: &[(String, Value)]) -> fmt::Result {
    write_all(f, ['(', ')'], fields, |f, (_, value)| match value.to_string() {
        _ if value.is_null() => Ok(()),
        text if needs_quotes(&text, "(),") => {
            write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\""))
        }
        text => f.write_str(&text),
    })
}

fn write_all<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [char; 2],
    items: &[T],
    write: impl Fn(&mut fmt::Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    f.write_char(open)?;
    for (i, item) in items.iter().enumerate() {
        f.write_str(if i > 0 { "," } else { "" })?;
        write(f, item)?;
    }
    f.write_char(close)
}

fn write_element(f: &mut fmt::Formatter<'_>, value: &Value, marks: &str) -> fmt::Result {
    let text = value.to_string();
    if !value.is_null() && (needs_quotes(&text, marks) || text.eq_ignore_ascii_case("null")) {
        return write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    }
    f.write_str(&text)
}

fn needs_quotes(text: &str, marks: &str) -> bool {
    let special = |c: char| c == '"' || c == '\\' || c.is_ascii_whitespace() || marks.contains(c);
    text.is_empty() || text.contains(special)
}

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
                    _ => parse_value(&unquote(piece), &field.ty)?,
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
        piece => parse_value(&unquote(piece), ty),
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
