//! Finding tokens without building them, for text that is too long for the tokenizer.

use crate::syntax::Dialect;

pub(super) fn is(word: &[u8], any: &[&str]) -> bool {
    any.iter().any(|other| word.eq_ignore_ascii_case(other.as_bytes()))
}

pub(super) fn is_blank(lexeme: &[u8]) -> bool {
    matches!(lexeme, [b'\t'..=b'\r' | b' '] | [b'-', b'-', ..] | [b'/', b'*', ..])
}

/// Each token of `sql` with its offset, found without copying. An operator comes sign by sign.
pub(super) fn lexemes(sql: &str, dialect: Dialect) -> impl Iterator<Item = (usize, &[u8])> {
    Lexemes { sql: sql.as_bytes(), at: 0, dialect }
}

struct Lexemes<'a> {
    sql: &'a [u8],
    at: usize,
    dialect: Dialect,
}

impl<'a> Iterator for Lexemes<'a> {
    type Item = (usize, &'a [u8]);

    /// Most lexemes are a byte long, and a call would cost more than they do.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (at, rest) = (self.at, &self.sql[self.at..]);
        let length = match rest.first()? {
            b'(' | b')' | b',' | b' ' => 1,
            _ => lexeme_length(rest, self.dialect).unwrap_or(rest.len()),
        };
        self.at += length;
        Some((at, &rest[..length]))
    }
}

/// The [`lexemes`] that are neither space nor comment.
pub(super) fn words(sql: &str, dialect: Dialect) -> impl Iterator<Item = (usize, &[u8])> {
    lexemes(sql, dialect).filter(|(_, lexeme)| !is_blank(lexeme))
}

/// `None` if it does not end before `text` does.
fn lexeme_length(text: &[u8], dialect: Dialect) -> Option<usize> {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..);

    match text {
        [] => None,
        [quote @ (b'\'' | b'"' | b'`'), ..] => quoted_length(text, 1, *quote, *quote),
        [b'e' | b'E', b'\'', ..] => quoted_length(text, 2, b'\'', b'\\'),
        [b'[', ..] if dialect == Dialect::Sqlite => Some(memchr::memchr(b']', text)? + 1),
        [b'-', b'-', ..] => memchr::memchr2(b'\n', b'\r', text),
        [b'/', b'*', ..] => comment_length(text),
        [b':', b':', ..] => Some(2),
        [b'$', ..] => match text.split_at(run(text, 1, in_name)? + 1) {
            (tag @ [.., b'$'], body) => Some(memchr::memmem::find(body, tag)? + 2 * tag.len()),
            _ => Some(1),
        },
        [b'0'..=b'9', ..] => match run(text, 0, u8::is_ascii_digit)? {
            whole if text[whole] == b'.' => run(text, whole + 1, u8::is_ascii_digit),
            whole => Some(whole),
        },
        [first, ..] if in_name(first) => run(text, 0, |byte| in_name(byte) || *byte == b'$'),
        _ => Some(1),
    }
}

/// Where the bytes from `from` on that `takes` accepts come to an end.
fn run(text: &[u8], from: usize, takes: impl Fn(&u8) -> bool) -> Option<usize> {
    Some(from + text[from..].iter().position(|byte| !takes(byte))?)
}

fn quoted_length(text: &[u8], mut at: usize, quote: u8, escape: u8) -> Option<usize> {
    loop {
        at += memchr::memchr2(quote, escape, text.get(at..)?)? + 1;
        if text[at - 1] == quote && text.get(at) != Some(&quote) {
            return Some(at);
        }
        at += 1;
    }
}

fn comment_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.get(at..at + 2)? {
            b"*/" => (depth, at) = (depth - 1, at + 2),
            b"/*" => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}
