//! Which kind of statement the tokens are. Silt parses those that sqlparser lacks, or knows only in
//! another database's form, and hands it the rest.

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::foreign::{postgres, sqlite};
use super::own::connection::{self, SettingScope};
use super::own::{comment, create, function, materialized, schema, trigger, user_types};
use super::sequence::sequence_options;
use super::terms::{Parsing, at_end, integer, take_word, take_words};
use super::{MaterializedStatement, Statement, alter, copy};
use crate::syntax::Dialect;

/// A maintenance statement. It only moves or retains committed rows, so it is not a commit.
pub(crate) enum MaintenanceCommand {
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
    } else if p.peek_keyword(K::SET) && take_words(p, &["SET", "CONSTRAINTS"]) {
        set_constraints(p)?
    } else if let Some(statement) = connection::statement(p)? {
        statement
    } else if let Some(statement) = schema::statement(p)? {
        Statement::Schema(statement)
    } else if let Some(statement) = trigger::statement(p)? {
        Statement::Trigger(statement)
    } else if let Some(statement) = function::statement(p)? {
        Statement::Function(statement)
    } else if let Some(statement) = materialized::refresh(p)? {
        Statement::Materialized(statement)
    } else if p.parse_keywords(&[K::COMMENT, K::ON]) {
        comment::statement(p)?
    } else if p.parse_keyword(K::PRAGMA) {
        sqlite::pragma(p)?
    } else if take_word(p, "FLUSH") || take_word(p, "CHECKPOINT") {
        Statement::Maintenance(MaintenanceCommand::Flush(table(p)?))
    } else if take_word(p, "COMPACT") {
        Statement::Maintenance(MaintenanceCommand::Compact(table(p)?))
    } else if p.parse_keyword(K::VACUUM) {
        take_word(p, "ANALYZE");
        Statement::Maintenance(MaintenanceCommand::Vacuum)
    } else if p.parse_keywords(&[K::CREATE, K::SNAPSHOT]) {
        let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
        Statement::Maintenance(MaintenanceCommand::CreateSnapshot {
            if_not_exists,
            name: p.parse_identifier()?,
        })
    } else if p.parse_keywords(&[K::DROP, K::SNAPSHOT]) {
        let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
        Statement::Maintenance(MaintenanceCommand::DropSnapshot {
            if_exists,
            name: p.parse_identifier()?,
        })
    } else if let Some(statement) = user_types::statement(p)? {
        Statement::UserType(Box::new(statement))
    } else if p.parse_keywords(&[K::ALTER, K::DATABASE]) {
        connection::setting(p, SettingScope::Database)?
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
    } else if p.parse_keywords(&[K::CREATE, K::TEMP, K::SEQUENCE])
        || p.parse_keywords(&[K::CREATE, K::TEMPORARY, K::SEQUENCE])
    {
        let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
        let name = create::temporary(&p.parse_object_name(false)?)?;
        Statement::CreateSequence { if_not_exists, name, options: sequence_options(p)? }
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
        p.expect_one_of_keywords(&[K::TABLE, K::VIEW, K::SEQUENCE, K::TYPE, K::DOMAIN])?;
        Statement::ShowCreate(p.parse_object_name(false)?)
    } else if p.parse_keywords(&[K::SHOW, K::COLUMNS, K::FROM])
        || p.parse_one_of_keywords(&[K::DESCRIBE, K::DESC]).is_some()
    {
        take_word(p, "TABLE");
        Statement::Describe(p.parse_object_name(false)?)
    } else if p.parse_keyword(K::SHOW) {
        Statement::Show(connection::setting_name(p)?)
    } else if p.parse_keyword(K::COPY) {
        Statement::Copy(copy::statement(p)?)
    } else if p.peek_keyword(K::CREATE) {
        match create::statement(p)? {
            ast::Statement::CreateView(view)
                if view.materialized && materialized::has_any_query(&view) =>
            {
                let contents = materialized::contents(p)?;
                Statement::Materialized(MaterializedStatement::Create(Box::new(view), contents))
            }
            other => Statement::Standard(Box::new(other)),
        }
    } else {
        Statement::Standard(Box::new(create::without_into(p.parse_statement()?)?))
    })
}

/// What follows `SET CONSTRAINTS`.
fn set_constraints(p: &mut Parser<'_>) -> Parsing<Statement> {
    let names = match p.parse_keyword(K::ALL) {
        true => Vec::new(),
        false => p.parse_comma_separated(|p| p.parse_object_name(false))?,
    };
    let deferred = p.expect_one_of_keywords(&[K::DEFERRED, K::IMMEDIATE])? == K::DEFERRED;
    Ok(Statement::SetConstraints { names, deferred })
}

/// `t AUTO_INCREMENT = 5`, after `ALTER TABLE`.
fn next_key(p: &mut Parser<'_>) -> Parsing<Statement> {
    let table = p.parse_object_name(false)?;
    p.expect_keyword_is(K::AUTO_INCREMENT)?;
    p.expect_token(&Token::Eq)?;
    Ok(Statement::RaiseKeys { table, last: integer(p)?.saturating_sub(1) })
}
