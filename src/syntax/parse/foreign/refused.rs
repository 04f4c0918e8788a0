//! Clauses of PostgreSQL that Silt lacks, and that the parser therefore stumbles on.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::error::Error;
use crate::syntax::dialect::is_word;

/// Each with what to do instead.
const CLAUSES: &[(&str, &str)] =
    &[("FOR NO KEY UPDATE", "use FOR UPDATE"), ("FOR KEY SHARE", "use FOR SHARE")];

/// An error that names the clause, if the statement that failed to parse has one of these.
pub(crate) fn find(parser: &Parser<'_>) -> Option<Error> {
    let tokens = (0..).map(|at| parser.token_at(at)).take_while(|token| token.token != Token::EOF);
    let tokens: Vec<_> =
        tokens.filter(|token| !matches!(token.token, Token::Whitespace(_))).collect();
    CLAUSES.iter().find_map(|(clause, advice)| {
        let words: Vec<_> = clause.split(' ').collect();
        let found = tokens
            .windows(words.len())
            .find(|run| run.iter().zip(&words).all(|(token, text)| is_word(&token.token, text)))?;
        let (error, start) = (format!("{clause} is not supported; {advice}"), found[0].span.start);
        Some(Error::unsupported(error).at(start.line, start.column))
    })
}
