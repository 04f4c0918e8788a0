//! Lists, structs and maps as text: `{1,"a b",NULL}`, `(1,"a b",)` and `{k=1,"a b"=NULL}`.
//!
//! The first two are PostgreSQL's arrays and records.

use std::fmt::{self, Write};

use crate::value::Value;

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
