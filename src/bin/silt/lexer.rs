//! Just enough of SQL's lexical rules to find where statements end, and to colour them.
//!
//! The lexer can stop inside a string or a comment and go on when more lines have arrived.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Space,
    Comment,
    Word,
    Number,
    String,
    QuotedName,
    Symbol(u8),
}

#[derive(Default)]
enum Inside {
    #[default]
    Nothing,
    Quotes {
        close: u8,
        backslashes: bool,
    },
    Comment {
        depth: usize,
    },
    /// `$tag$ … $tag$`
    Dollars(String),
}

#[derive(Default)]
pub struct Lexer {
    inside: Inside,
}

impl Lexer {
    /// Whether the text so far ends inside a string, a quoted name or a comment.
    pub fn is_open(&self) -> bool {
        !matches!(self.inside, Inside::Nothing)
    }

    /// The token at `at`, which is within `text`, and its end. `is_sqlite` is asked only where
    /// the dialects differ.
    #[inline]
    pub fn next(
        &mut self,
        text: &str,
        at: usize,
        is_sqlite: &mut impl FnMut() -> bool,
    ) -> (Token, usize) {
        if self.is_open() {
            return self.go_on(text, at, is_sqlite);
        }
        let rest = &text.as_bytes()[at..];
        let run = |takes: fn(&u8) -> bool| at + rest.iter().take_while(|byte| takes(byte)).count();
        let quotes = |close, backslashes| Inside::Quotes { close, backslashes };
        let (inside, opening) = match rest {
            [b'\'' | b'"' | b'`', ..] => (quotes(rest[0], false), 1),
            [b'e' | b'E', b'\'', ..] => (quotes(b'\'', true), 2),
            [b'[', ..] if is_sqlite() => (quotes(b']', false), 1),
            [b'/', b'*', ..] => (Inside::Comment { depth: 1 }, 2),
            [b'-', b'-', ..] => return (Token::Comment, run(|b| !matches!(b, b'\n' | b'\r'))),
            [b'$', after @ ..] => {
                let tag = after.iter().take_while(|b| is_word_byte(b) && **b != b'$').count();
                if after.get(tag) != Some(&b'$') || after[0].is_ascii_digit() {
                    return (Token::Symbol(b'$'), at + 1);
                }
                (Inside::Dollars(text[at..at + tag + 2].to_owned()), tag + 2)
            }
            [b'0'..=b'9', ..] => return (Token::Number, run(|b| is_word_byte(b) || *b == b'.')),
            [byte, ..] if is_word_byte(byte) => return (Token::Word, run(is_word_byte)),
            [byte, ..] if !byte.is_ascii_whitespace() => return (Token::Symbol(*byte), at + 1),
            _ => return (Token::Space, run(u8::is_ascii_whitespace)),
        };
        self.inside = inside;
        self.go_on(text, at + opening, is_sqlite)
    }

    fn go_on(
        &mut self,
        text: &str,
        mut at: usize,
        is_sqlite: &mut impl FnMut() -> bool,
    ) -> (Token, usize) {
        let bytes = text.as_bytes();
        let (token, end) = match &mut self.inside {
            Inside::Nothing => (Token::Space, Some(at)),
            Inside::Dollars(tag) => {
                (Token::String, text[at..].find(&**tag).map(|i| at + i + tag.len()))
            }
            Inside::Quotes { close, backslashes } => {
                let escape = if *backslashes { b'\\' } else { *close };
                let end = loop {
                    let rest = bytes.get(at..).unwrap_or_default();
                    let Some(found) = memchr::memchr2(*close, escape, rest) else { break None };
                    at += found + 1;
                    if bytes[at - 1] == *close && bytes.get(at) != Some(close) {
                        break Some(at);
                    }
                    at += 1;
                };
                (if *close == b'\'' { Token::String } else { Token::QuotedName }, end)
            }
            Inside::Comment { depth } => {
                while *depth > 0 && at < bytes.len() {
                    match bytes[at..] {
                        [b'*', b'/', ..] => (*depth, at) = (*depth - 1, at + 2),
                        [b'/', b'*', ..] if !is_sqlite() => (*depth, at) = (*depth + 1, at + 2),
                        _ => at += 1,
                    }
                }
                (Token::Comment, (*depth == 0).then_some(at))
            }
        };
        if end.is_some() {
            self.inside = Inside::Nothing;
        }
        (token, end.unwrap_or(bytes.len()))
    }
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// Every token of `text`, in Silt's own dialect.
pub fn tokens(text: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    let (mut lexer, mut at) = (Lexer::default(), 0);
    std::iter::from_fn(move || {
        let start = at;
        let token;
        (token, at) = (at < text.len()).then(|| lexer.next(text, at, &mut || false))?;
        Some((token, start..at))
    })
}

/// Whether the first word of `sql` is one of `words`.
pub fn starts_with_any(sql: &str, words: &[&str]) -> bool {
    let first = tokens(sql).find(|(token, _)| !matches!(token, Token::Space | Token::Comment));
    first.is_some_and(|(_, range)| is_any(&sql[range], words))
}

pub fn is_any(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| word.eq_ignore_ascii_case(other))
}

/// `name` as SQL that can mean nothing else.
pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
