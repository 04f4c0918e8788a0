//! `COPY`, with its options in brackets or in PostgreSQL's older form.

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::terms::{Parsing, at_end, plain_value, take_word};

pub(crate) struct Copy {
    pub source: CopySource,
    /// `TO` rather than `FROM`.
    pub export: bool,
    pub path: String,
    pub options: Vec<(String, Option<String>)>,
}

pub(crate) enum CopySource {
    Table(ObjectName, Vec<Ident>),
    Query(Box<ast::Query>),
}

/// What follows the word `COPY`.
pub(super) fn statement(p: &mut Parser<'_>) -> Parsing<Copy> {
    let source = if p.consume_token(&Token::LParen) {
        let query = p.parse_query()?;
        p.expect_token(&Token::RParen)?;
        CopySource::Query(query)
    } else {
        CopySource::Table(
            p.parse_object_name(false)?,
            p.parse_parenthesized_column_list(IsOptional::Optional, false)?,
        )
    };
    let directions =
        if matches!(source, CopySource::Query(_)) { &[K::TO][..] } else { &[K::FROM, K::TO] };
    let export = p.expect_one_of_keywords(directions)? == K::TO;
    let token = p.next_token();
    let Token::SingleQuotedString(path) = token.token else {
        return p.expected("a file name in single quotes", token);
    };

    take_word(p, "WITH");
    let mut options = Vec::new();
    if p.consume_token(&Token::LParen) {
        options = p.parse_comma_separated(|p| {
            let name = p.parse_identifier()?.value;
            let bare = !p.consume_token(&Token::Eq)
                && matches!(p.peek_token_ref().token, Token::Comma | Token::RParen);
            Ok((name, (!bare).then(|| plain_value(p)).transpose()?))
        })?;
        p.expect_token(&Token::RParen)?;
    }
    // PostgreSQL's older form: CSV HEADER DELIMITER ';'
    while !at_end(p) {
        let name = p.parse_identifier()?.value;
        options.push(match name.to_lowercase().as_str() {
            "csv" => ("format".into(), Some(name)),
            "header" => (name, None),
            _ => {
                take_word(p, "AS");
                (name, Some(plain_value(p)?))
            }
        });
    }
    Ok(Copy { source, export, path, options })
}
