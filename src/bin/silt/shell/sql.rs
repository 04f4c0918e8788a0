//! Looking at the words of a statement, and quoting for the SQL that the shell writes itself.

use siltdb::script::{Dialect, Token, tokens};

/// The tokens of `sql` that are neither space nor comment, in Silt's own dialect.
pub fn significant_tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    tokens(sql, Dialect::Silt).filter(|token| !token.is_blank())
}

/// Whether the first word of `sql` is one of `words`.
pub fn starts_with_any(sql: &str, words: &[&str]) -> bool {
    significant_tokens(sql).next().is_some_and(|first| first.is_any(words))
}

/// Whether `sql` starts with all of `words`, in their order.
pub fn starts_with_all(sql: &str, words: &[&str]) -> bool {
    let mut tokens = significant_tokens(sql);
    words.iter().all(|word| tokens.next().is_some_and(|token| token.is_any(&[word])))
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
