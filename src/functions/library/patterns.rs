//! `LIKE` escapes, `SIMILAR TO` and what is typed into a search box, as patterns of the usual kinds.

use super::text;
use crate::error::{Error, Result};
use crate::functions::overload::row;
use crate::functions::scalar::Function;
use crate::table::search::TextQuery;
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    let like = row!([Text(pattern), Text(escape)], Type::Text, like_escape(pattern, escape));
    let usual = row!([Text(pattern)], Type::Text, similar(pattern, "\\"));
    let similar = row!([Text(pattern), Text(escape)], Type::Text, similar(pattern, escape));
    let typed = row!([Text(text)], Type::Text, {
        TextQuery::spell_typed(text).map(|query| query.map_or(Value::Null, Value::Text))
    });
    vec![
        Function::new("like_escape", [like]),
        Function::new("similar_to_escape", [usual, similar]),
        Function::new("typed_query", [typed]),
    ]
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
