//! The smallest parts of the statements that Silt parses itself: words, numbers, values and paths.

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::syntax::dialect::is_word;

pub(super) type Parsing<T> = Result<T, ParserError>;

/// Takes `word`, which need not be one of sqlparser's keywords, if it comes next.
pub(super) fn take_word(parser: &mut Parser<'_>, word: &str) -> bool {
    let found = is_word(&parser.peek_token_ref().token, word);
    if found {
        parser.advance_token();
    }
    found
}

/// Takes all of `words` if they come next, and else nothing.
pub(super) fn take_words(parser: &mut Parser<'_>, words: &[&str]) -> bool {
    let taken = words.iter().take_while(|word| take_word(parser, word)).count();
    if taken < words.len() {
        (0..taken).for_each(|_| parser.prev_token());
    }
    taken == words.len()
}

pub(super) fn at_end(parser: &Parser<'_>) -> bool {
    parser.peek_token_ref().token == Token::EOF
}

pub(super) fn skip_rest(parser: &mut Parser<'_>) {
    while !at_end(parser) {
        parser.advance_token();
    }
}

/// A string, a word or a number, as text.
pub(super) fn plain_value(p: &mut Parser<'_>) -> Parsing<String> {
    let token = p.next_token();
    match token.token {
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::Number(text, _) => Ok(text),
        Token::Minus if matches!(p.peek_token().token, Token::Number(..)) => {
            Ok(format!("-{}", p.next_token()))
        }
        Token::Word(word) => Ok(word.value),
        _ => p.expected("a string, a word or a number", token),
    }
}

pub(super) fn integer(p: &mut Parser<'_>) -> Parsing<i64> {
    let sign = if p.consume_token(&Token::Minus) { "-" } else { "" };
    let token = p.next_token();
    let number = if let Token::Number(digits, _) = &token.token {
        format!("{sign}{digits}").parse().ok()
    } else {
        None
    };
    number.map_or_else(|| p.expected("a 64-bit integer", token), Ok)
}

/// Names with dots between them.
pub(super) fn path(p: &mut Parser<'_>) -> Parsing<Vec<Ident>> {
    let mut path = vec![p.parse_identifier()?];
    while p.consume_token(&Token::Period) {
        path.push(p.parse_identifier()?);
    }
    Ok(path)
}

/// Takes `CASCADE` or `RESTRICT`, if either comes next, and says whether it was the first.
pub(super) fn cascade(parser: &mut Parser<'_>) -> bool {
    parser.parse_one_of_keywords(&[Keyword::CASCADE, Keyword::RESTRICT]) == Some(Keyword::CASCADE)
}
