//! Which kind of statement the tokens are. Silt parses those that sqlparser lacks, or knows only in
//! another database's form, and hands it the rest.

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::sequence::sequence_options;
use super::terms::{Parsing, at_end, integer, plain_value, take_word};
use super::{Statement, alter, copy, postgres, sqlite};
use crate::syntax::Dialect;

/// A statement that moves or keeps committed rows, and so is no commit.
pub(crate) enum Upkeep {
    Flush(Option<ObjectName>),
    Compact(Option<ObjectName>),
    Vacuum,
    CreateSnapshot { name: Ident, if_not_exists: bool },
    DropSnapshot { name: Ident, if_exists: bool },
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
    } else if let Some(statement) = p.maybe_parse(transaction_modes)? {
        statement
    } else if p.peek_keyword(K::SET) || p.peek_keyword(K::RESET) {
        setting(p, SettingScope::Connection)?
    } else if p.parse_keywords(&[K::ALTER, K::DATABASE]) {
        setting(p, SettingScope::Database)?
    } else if p.parse_keywords(&[K::ALTER, K::VIEW])
        || p.parse_keywords(&[K::ALTER, K::MATERIALIZED, K::VIEW])
    {
        Statement::AlterTable(alter::view(p)?)
    } else if p.parse_keywords(&[K::ALTER, K::TABLE]) {
        match p.maybe_parse(next_key)? {
            Some(statement) => statement,
            None => Statement::AlterTable(alter::table(p)?),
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
        Statement::Copy(copy::statement(p)?)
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

fn transaction_modes(p: &mut Parser<'_>) -> Parsing<Statement> {
    p.expect_keyword(K::SET)?;
    let for_session = p.parse_keywords(&[K::SESSION, K::CHARACTERISTICS, K::AS]);
    p.expect_keyword(K::TRANSACTION)?;
    let modes = p.parse_transaction_modes()?;
    if modes.is_empty() {
        return p.expected("ISOLATION LEVEL, READ ONLY or READ WRITE", p.peek_token());
    }
    Ok(Statement::SetTransaction { modes, for_session })
}

#[derive(PartialEq)]
enum SettingScope {
    Connection,
    Database,
}

fn setting(p: &mut Parser<'_>, scope: SettingScope) -> Parsing<Statement> {
    let reset = p.expect_one_of_keywords(&[K::SET, K::RESET])? == K::RESET;
    take_word(p, "SESSION");
    let name = p.parse_identifier()?.value.to_lowercase();
    if !(reset || p.consume_token(&Token::Eq) || p.parse_keyword(K::TO)) {
        return p.expected("= or TO", p.peek_token());
    }
    let value = if reset || p.parse_keyword(K::DEFAULT) { None } else { Some(plain_value(p)?) };
    Ok(Statement::Set { name, value, stored: scope == SettingScope::Database })
}
