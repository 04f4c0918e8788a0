//! Strings and names that sqlparser would print wrongly.
//!
//! The catalog keeps defaults, checks and views as the text that their syntax trees print. sqlparser
//! takes two quotes in a row, or one after a backslash, for escaped already, so `'a''''b'` would
//! come back as `'a''b'`. Such tokens get another spelling, which it prints faithfully.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Result};

/// Changes nothing unless the statement is a definition.
pub(super) fn respell(tokens: &mut [TokenWithSpan]) -> Result<()> {
    let first = tokens.iter().find(|token| !matches!(token.token, Token::Whitespace(_)));
    let defines = first.is_some_and(|first| {
        matches!(&first.token, Token::Word(w) if matches!(w.keyword, Keyword::CREATE | Keyword::ALTER))
    });
    if !defines {
        return Ok(());
    }
    for TokenWithSpan { token, span } in tokens.iter_mut() {
        match token {
            Token::SingleQuotedString(text) if misprints(text, '\'') => {
                *token = Token::EscapedStringLiteral(std::mem::take(text));
            }
            Token::NationalStringLiteral(text) if text.contains('\'') => {
                *token = Token::EscapedStringLiteral(std::mem::take(text));
            }
            Token::Word(word) if word.quote_style.is_some_and(|q| misprints(&word.value, q)) => {
                let quote = ['"', '`'].into_iter().find(|quote| !misprints(&word.value, *quote));
                word.quote_style = Some(quote.ok_or_else(|| {
                    Error::unsupported("a name cannot hold runs of both \" and `")
                        .at(span.start.line, span.start.column)
                })?);
            }
            _ => {}
        }
    }
    Ok(())
}

fn misprints(text: &str, quote: char) -> bool {
    text.match_indices(quote).any(|(at, _)| text[..at].ends_with([quote, '\\']))
}
