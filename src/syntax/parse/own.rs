//! The statements that sqlparser lacks, or knows only in another database's form.

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{IsOptional, Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::{Statement, alter, postgres, sqlite};
use crate::syntax::Dialect;

pub(super) type Parsing<T> = Result<T, ParserError>;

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

/// A statement that moves or keeps committed rows, and so is no commit.
pub(crate) enum Upkeep {
    Flush(Option<ObjectName>),
    Compact(Option<ObjectName>),
    Vacuum,
    CreateSnapshot { name: Ident, if_not_exists: bool },
    DropSnapshot { name: Ident, if_exists: bool },
}

pub(crate) enum SequenceOption {
    As(ast::DataType),
    Start(i64),
    Restart(Option<i64>),
    Increment(i64),
    Min(Option<i64>),
    Max(Option<i64>),
    /// A table and a column, or `NONE`.
    OwnedBy(Vec<Ident>),
    /// The name of an identity column's sequence.
    Name(ObjectName),
}

/// Takes `word`, which need not be one of sqlparser's keywords, if it comes next.
pub(super) fn take_word(parser: &mut Parser<'_>, word: &str) -> bool {
    let found = matches!(&parser.peek_token_ref().token, Token::Word(w) if w.quote_style.is_none() && w.value.eq_ignore_ascii_case(word));
    if found {
        parser.advance_token();
    }
    found
}

fn at_end(parser: &Parser<'_>) -> bool {
    parser.peek_token_ref().token == Token::EOF
}

pub(super) fn skip_rest(parser: &mut Parser<'_>) {
    while !at_end(parser) {
        parser.advance_token();
    }
}

pub(super) fn statement(p: &mut Parser<'_>, dialect: Dialect) -> Parsing<Statement> {
    if dialect == Dialect::Sqlite
        && let Some(statement) = sqlite::bookkeeping(p)?
    {
        return Ok(statement);
    }
    let table = |p: &mut Parser<'_>| (!at_end(p)).then(|| p.parse_object_name(false)).transpose();
    Ok(if postgres::take_server_statement(p)? {
        Statement::Empty
    } else if p.parse_keyword(K::PRAGMA) {
        sqlite::pragma(p)?
    } else if take_word(p, "FLUSH") || take_word(p, "CHECKPOINT") {
        Statement::Upkeep(Upkeep::Flush(table(p)?))
    } else if take_word(p, "COMPACT") {
        Statement::Upkeep(Upkeep::Compact(table(p)?))
    } else if p.parse_keyword(K::VACUUM) {
        Statement::Upkeep(Upkeep::Vacuum)
    } else if p.parse_keywords(&[K::CREATE, K::SNAPSHOT]) {
        let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
        Statement::Upkeep(Upkeep::CreateSnapshot { if_not_exists, name: p.parse_identifier()? })
    } else if p.parse_keywords(&[K::DROP, K::SNAPSHOT]) {
        let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
        Statement::Upkeep(Upkeep::DropSnapshot { if_exists, name: p.parse_identifier()? })
    } else if p.peek_keyword(K::SET) || p.peek_keyword(K::RESET) {
        setting(p, false)?
    } else if p.parse_keywords(&[K::ALTER, K::DATABASE]) {
        setting(p, true)?
    } else if p.parse_keywords(&[K::ALTER, K::VIEW])
        || p.parse_keywords(&[K::ALTER, K::MATERIALIZED, K::VIEW])
    {
        Statement::AlterTable(alter::table(p, true)?)
    } else if p.parse_keywords(&[K::ALTER, K::TABLE]) {
        match p.maybe_parse(next_key)? {
            Some(statement) => statement,
            None => Statement::AlterTable(alter::table(p, false)?),
        }
    } else if p.parse_keywords(&[K::CREATE, K::SEQUENCE]) {
        let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
        Statement::CreateSequence {
            if_not_exists,
            name: p.parse_object_name(false)?,
            options: sequence_options(p)?,
        }
    } else if p.parse_keywords(&[K::ALTER, K::SEQUENCE]) {
        let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
        Statement::AlterSequence {
            if_exists,
            name: p.parse_object_name(false)?,
            options: sequence_options(p)?,
        }
    } else if p.parse_keywords(&[K::SHOW, K::TABLES]) {
        Statement::ShowTables
    } else if p.parse_keywords(&[K::SHOW, K::CREATE]) {
        take_word(p, "MATERIALIZED");
        p.expect_one_of_keywords(&[K::TABLE, K::VIEW, K::SEQUENCE])?;
        Statement::ShowCreate(p.parse_object_name(false)?)
    } else if p.parse_keywords(&[K::SHOW, K::COLUMNS, K::FROM])
        || p.parse_one_of_keywords(&[K::DESCRIBE, K::DESC]).is_some()
    {
        take_word(p, "TABLE");
        Statement::Describe(p.parse_object_name(false)?)
    } else if p.parse_keyword(K::SHOW) {
        Statement::Show(p.parse_identifier()?.value.to_lowercase())
    } else if p.parse_keyword(K::COPY) {
        Statement::Copy(copy(p)?)
    } else {
        Statement::Standard(Box::new(p.parse_statement()?))
    })
}

/// `t AUTO_INCREMENT = 5`, after `ALTER TABLE`.
fn next_key(p: &mut Parser<'_>) -> Parsing<Statement> {
    let table = p.parse_object_name(false)?;
    p.expect_keyword_is(K::AUTO_INCREMENT)?;
    p.expect_token(&Token::Eq)?;
    Ok(Statement::RaiseKeys { table, last: integer(p)?.saturating_sub(1) })
}

fn setting(p: &mut Parser<'_>, stored: bool) -> Parsing<Statement> {
    let reset = p.expect_one_of_keywords(&[K::SET, K::RESET])? == K::RESET;
    take_word(p, "SESSION");
    let name = p.parse_identifier()?.value.to_lowercase();
    if !(reset || p.consume_token(&Token::Eq) || p.parse_keyword(K::TO)) {
        return p.expected("= or TO", p.peek_token());
    }
    let value = if reset || p.parse_keyword(K::DEFAULT) { None } else { Some(plain_value(p)?) };
    Ok(Statement::Set { name, value, stored })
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

fn copy(p: &mut Parser<'_>) -> Parsing<Copy> {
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

pub(super) fn sequence_options(p: &mut Parser<'_>) -> Parsing<Vec<SequenceOption>> {
    let mut options = Vec::new();
    loop {
        let after = |p: &mut Parser<'_>, noise: &str| {
            take_word(p, noise);
            integer(p)
        };
        options.push(if p.parse_keyword(K::AS) {
            SequenceOption::As(p.parse_data_type()?)
        } else if p.parse_keyword(K::START) {
            SequenceOption::Start(after(p, "WITH")?)
        } else if p.parse_keyword(K::RESTART) {
            SequenceOption::Restart(p.maybe_parse(|p| after(p, "WITH"))?)
        } else if p.parse_keyword(K::INCREMENT) {
            SequenceOption::Increment(after(p, "BY")?)
        } else if p.parse_keyword(K::MINVALUE) {
            SequenceOption::Min(Some(integer(p)?))
        } else if p.parse_keyword(K::MAXVALUE) {
            SequenceOption::Max(Some(integer(p)?))
        } else if p.parse_keywords(&[K::NO, K::MINVALUE]) {
            SequenceOption::Min(None)
        } else if p.parse_keywords(&[K::NO, K::MAXVALUE]) {
            SequenceOption::Max(None)
        } else if p.parse_keywords(&[K::OWNED, K::BY]) {
            SequenceOption::OwnedBy(alter::path(p)?)
        } else if p.parse_keywords(&[K::SEQUENCE, K::NAME]) {
            SequenceOption::Name(p.parse_object_name(false)?)
        } else if p.parse_keywords(&[K::NO, K::CYCLE])
            || (p.parse_keyword(K::CACHE) && integer(p)? > 0)
        {
            // Sequences never cycle, and every value comes from memory.
            continue;
        } else {
            return Ok(options);
        });
    }
}
