//! Rows of plain literals, read without a syntax tree. That is some ten times quicker.

use super::tokens::unquote;
use crate::syntax::lexer::{Dialect, Token, TokenKind, significant_tokens};
use crate::value::{Value, text};

/// The cells of `(1, 'a'), (2, NULL)`, row after row. `None` unless each row is `width` of the
/// commonest literals, which leaves all else, and every error, to the parser. All strings in `sql`
/// are closed, since it was cut between rows.
pub(super) fn cells(sql: &str, width: usize) -> Option<Vec<Value>> {
    let (mut tokens, mut cells) = (significant_tokens(sql, Dialect::Silt), Vec::new());
    loop {
        for before in std::iter::once("(").chain(std::iter::repeat(",")).take(width) {
            tokens.next().filter(|token| token.text == before)?;
            let first = tokens.next()?;
            cells.push(match first.text {
                "-" => number(&sql[first.start..tokens.next()?.end()])?,
                _ => literal(first)?,
            });
        }
        tokens.next().filter(|token| token.text == ")")?;
        match tokens.next() {
            None => return Some(cells),
            Some(token) if token.text == "," => {}
            Some(_) => return None,
        }
    }
}

fn literal(token: Token<'_>) -> Option<Value> {
    match token.kind {
        TokenKind::Number => number(token.text),
        TokenKind::String if token.text.starts_with('\'') => Some(Value::Text(unquote(token.text))),
        _ if token.is_any(&["null"]) => Some(Value::Null),
        _ if token.is_any(&["true"]) => Some(Value::Boolean(true)),
        _ if token.is_any(&["false"]) => Some(Value::Boolean(false)),
        _ => None,
    }
}

/// A number that has nothing but a sign, digits and a point.
fn number(written: &str) -> Option<Value> {
    let digits = written.strip_prefix('-').unwrap_or(written);
    let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    is_plain.then(|| text::number(written).ok())?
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
