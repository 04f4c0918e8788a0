//! From the lexer's tokens to sqlparser's.
//!
//! The lexer alone decides where each token ends, so the parser cannot disagree with the splitter.
//! sqlparser's tokenizer sees only single pieces: it decodes a string with a prefix, such as
//! `E'\n'`, and names the operators in a run of symbols.

use sqlparser::ast::DollarQuotedString;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::error::{Error, Result};
use crate::syntax::dialect::SiltDialect;
use crate::syntax::lexer::{self, Dialect, Lexer, TokenKind};

/// A part of what the user wrote, and where it starts.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub sql: &'a str,
    pub start: Location,
}

impl<'a> Source<'a> {
    pub fn whole(sql: &'a str) -> Self {
        Self { sql, start: Location::new(1, 1) }
    }

    /// Takes off the first `bytes`.
    pub fn take(&mut self, bytes: usize) -> Self {
        let (sql, rest) = self.sql.split_at(bytes);
        let taken = Self { sql, start: self.start };
        *self = Self { sql: rest, start: taken.end() };
        taken
    }

    fn end(&self) -> Location {
        let Location { line, column } = self.start;
        match self.sql.rfind('\n') {
            None => Location::new(line, column + self.sql.chars().count() as u64),
            Some(last) => Location::new(
                line + memchr::memchr_iter(b'\n', self.sql.as_bytes()).count() as u64,
                self.sql[last..].chars().count() as u64,
            ),
        }
    }

    fn error(&self, problem: &str) -> Error {
        Error::syntax(format!("syntax error: {problem}")).at(self.start.line, self.start.column)
    }
}

/// The tokens of `source`, without the space, comments and semicolons at its two ends.
pub(super) fn tokenize(mut source: Source<'_>, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    let (sql, mut lexer, mut tokens) = (source.sql, Lexer::default(), Vec::new());
    // The length of the adjacent symbols that have been read and not yet converted.
    let mut symbols = 0;
    while let Some(token) = lexer.next(sql, &mut || dialect) {
        if token.kind == TokenKind::Symbol && punctuation(token.text).is_none() {
            symbols += token.text.len();
            continue;
        }
        if symbols > 0 {
            delegate(source.take(std::mem::take(&mut symbols)), &mut tokens)?;
        }
        let piece = source.take(token.text.len());
        if lexer.is_open() {
            return Err(piece.error(match token.kind {
                TokenKind::Comment => "unterminated comment",
                TokenKind::QuotedName => "unterminated quoted name",
                _ => "unterminated string literal",
            }));
        }
        let converted = match convert(token) {
            Some(converted) => converted,
            None => prefixed_string(piece)?,
        };
        tokens.push(TokenWithSpan::new(converted, Span::new(piece.start, source.start)));
    }
    if symbols > 0 {
        delegate(source, &mut tokens)?;
    }
    let counts =
        |token: &TokenWithSpan| !matches!(token.token, Token::Whitespace(_) | Token::SemiColon);
    tokens.truncate(tokens.iter().rposition(counts).map_or(0, |last| last + 1));
    tokens.drain(..tokens.iter().position(counts).unwrap_or(0));
    Ok(tokens)
}

fn punctuation(symbol: &str) -> Option<Token> {
    match symbol {
        "(" => Some(Token::LParen),
        ")" => Some(Token::RParen),
        "," => Some(Token::Comma),
        ";" => Some(Token::SemiColon),
        _ => None,
    }
}

/// `None` for what only sqlparser's tokenizer can decode.
fn convert(token: lexer::Token<'_>) -> Option<Token> {
    let text = token.text;
    Some(match token.kind {
        TokenKind::Space | TokenKind::Comment => Token::Whitespace(Whitespace::Space),
        TokenKind::Symbol => punctuation(text)?,
        TokenKind::Word => Token::make_word(text, None),
        TokenKind::Parameter => Token::Placeholder(text.into()),
        TokenKind::Number => match text.strip_prefix("0x") {
            Some(digits) => Token::HexStringLiteral(digits.into()),
            None => Token::Number(text.trim_end_matches('L').into(), text.ends_with('L')),
        },
        TokenKind::QuotedName => match text.as_bytes()[0] {
            b'[' => Token::make_word(&text[1..text.len() - 1], Some('"')),
            quote => Token::make_word(&unquote(text), Some(quote.into())),
        },
        TokenKind::String if text.starts_with('\'') => Token::SingleQuotedString(unquote(text)),
        TokenKind::String => {
            let (tag, rest) = text.strip_prefix('$')?.split_once('$')?;
            Token::DollarQuotedString(DollarQuotedString {
                value: rest[..rest.len() - tag.len() - 2].into(),
                tag: (!tag.is_empty()).then(|| tag.into()),
            })
        }
    })
}

/// What is between the quotes of a closed string or name, with doubled quotes made single.
pub(super) fn unquote(quoted: &str) -> String {
    let (quote, inside) = (&quoted[..1], &quoted[1..quoted.len() - 1]);
    match inside.as_bytes().contains(&quoted.as_bytes()[0]) {
        true => inside.replace(&quote.repeat(2), quote),
        false => inside.into(),
    }
}

fn prefixed_string(piece: Source<'_>) -> Result<Token> {
    let mut tokens = Vec::with_capacity(1);
    delegate(piece, &mut tokens)?;
    match <[_; 1]>::try_from(tokens) {
        Ok([only]) => Ok(only.token),
        Err(_) => Err(piece.error("this kind of string cannot hold a backslash")),
    }
}

/// Appends the tokens that sqlparser's tokenizer finds in `piece`.
fn delegate(piece: Source<'_>, tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    let locate = |place: Location| {
        let indent = if place.line == 1 { piece.start.column - 1 } else { 0 };
        Location::new(piece.start.line - 1 + place.line, indent + place.column)
    };
    let place = |TokenWithSpan { token, span }| {
        TokenWithSpan::new(token, Span::new(locate(span.start), locate(span.end)))
    };
    Tokenizer::new(&SiltDialect, piece.sql)
        .tokenize_with_location_into_buf_with_mapper(tokens, place)
        .map_err(|error| piece.error(&error.message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Older databases hold SQL that was written for sqlparser's tokenizer. It must read the same.
    #[test]
    fn tokens_and_their_places_are_those_of_sqlparser() {
        let sql = "SELECT é$1, \"a\"\"b\", `c`.*, t._x, 'it''s\n', E'\\'\\n', X'1f', B'1', N'n', U&'\\0041',\n\
                   1, 1., .5e-3, 1_000, 7L, 0x1F, 1e, $1, ?, ?2, :a, $$ $ $$, $t$;$$;$t$, -- note\r\n\
                   a<=-1, a<->b, a#>>b, a!~~*b, a::b[1:2], {a:=b}, a||b /* x /* y */ */ % 2";
        let significant = |tokens: Vec<TokenWithSpan>| -> Vec<_> {
            tokens.into_iter().filter(|t| !matches!(t.token, Token::Whitespace(_))).collect()
        };
        let expected = Tokenizer::new(&SiltDialect, sql).tokenize_with_location().unwrap();
        let found = tokenize(Source::whole(sql), Dialect::Silt).unwrap();
        assert_eq!(significant(found), significant(expected));
    }
}
