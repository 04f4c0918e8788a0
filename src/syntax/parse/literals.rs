//! Rows of plain literals, read without a syntax tree. That is some ten times quicker.

use super::lexemes::{is, words};
use crate::syntax::Dialect;
use crate::value::{Value, text};

/// The cells of `(1, 'a'), (2, NULL)`, row after row. `None` unless each row is `width` of the
/// commonest literals, which leaves all else, and every error, to the parser.
pub(super) fn cells(sql: &str, width: usize) -> Option<Vec<Value>> {
    let (mut words, mut cells) = (words(sql, Dialect::Silt), Vec::new());
    loop {
        for before in std::iter::once(b"(").chain(std::iter::repeat(b",")).take(width) {
            words.next().filter(|(_, sign)| sign == before)?;
            let (start, word) = words.next()?;
            let (at, last) = if word == b"-" { words.next()? } else { (start, word) };
            cells.push(literal(&sql[start..at + last.len()])?);
        }
        words.next().filter(|(_, sign)| sign == b")")?;
        match words.next() {
            None => return Some(cells),
            Some((_, b",")) => {}
            Some(_) => return None,
        }
    }
}

fn literal(sql: &str) -> Option<Value> {
    Some(match sql.as_bytes() {
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => text::number(sql).ok()?,
        [b'\'', inside @ .., b'\''] => {
            let text = &sql[1..=inside.len()];
            Value::Text(if inside.contains(&b'\'') { text.replace("''", "'") } else { text.into() })
        }
        word if is(word, &["null"]) => Value::Null,
        word if is(word, &["true"]) => Value::Boolean(true),
        word if is(word, &["false"]) => Value::Boolean(false),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_of_plain_literals_are_read() {
        let read = cells("(-1, 'it''s'), /* ) */ (NULL, true)", 2).unwrap();
        assert_eq!(
            read,
            [Value::Integer(-1), Value::Text("it's".into()), Value::Null, Value::Boolean(true)]
        );
        for rows in
            ["(1)", "(1, 2, 3)", "(1, 2),", "(1, - 2)", "(1, 1 + 1)", "(1, DEFAULT)", "(1, E'a')"]
        {
            assert_eq!(cells(rows, 2), None, "{rows}");
        }
    }
}
