//! Statements that change only a connection: settings, `PREPARE` and `DISCARD`.

use std::ops::ControlFlow;

use sqlparser::ast::{self, CastKind, Expr, SelectItem};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::syntax::dialect::SiltDialect;
use crate::syntax::parse::Statement;
use crate::syntax::parse::terms::{Parsing, plain_value, take_word};
use crate::syntax::walk;
use crate::value::calendar::HOUR;
use crate::value::cast::parse_text;
use crate::value::{Interval, Type, Value};

pub(crate) enum ConnectionStatement {
    /// No value means the default.
    SetLocal {
        name: String,
        value: Option<String>,
    },
    /// `SELECT set_config(name, value, is_local)`.
    SetConfig {
        name: String,
        value: String,
        is_local: bool,
    },
    SetTransaction(Vec<ast::TransactionMode>),
    /// `SET SESSION CHARACTERISTICS AS TRANSACTION`.
    SetCharacteristics(Vec<ast::TransactionMode>),
    ResetAll,
    DiscardAll,
    DiscardTemporary,
    /// Each parameter that was given a type is cast to it in the statement.
    Prepare {
        name: String,
        parameters: usize,
        statement: Box<ast::Statement>,
    },
    /// The arguments are a query of one row.
    Execute {
        name: String,
        arguments: Option<Box<ast::Statement>>,
    },
    /// No name means all.
    Deallocate(Option<String>),
}

#[derive(PartialEq)]
pub(crate) enum SettingScope {
    Connection,
    Database,
}

/// Takes the whole statement if it is one of these.
pub(crate) fn statement(p: &mut Parser<'_>) -> Parsing<Option<Statement>> {
    let statement = if p.parse_keywords(&[K::RESET, K::ALL]) {
        ConnectionStatement::ResetAll
    } else if p.parse_keywords(&[K::SET, K::TRANSACTION]) {
        ConnectionStatement::SetTransaction(transaction_modes(p)?)
    } else if p.parse_keywords(&[K::SET, K::SESSION, K::CHARACTERISTICS, K::AS, K::TRANSACTION]) {
        ConnectionStatement::SetCharacteristics(transaction_modes(p)?)
    } else if p.peek_keyword(K::SET) || p.peek_keyword(K::RESET) {
        return setting(p, SettingScope::Connection).map(Some);
    } else if p.parse_keyword(K::DISCARD) {
        match p.expect_one_of_keywords(&[K::ALL, K::TEMP, K::TEMPORARY])? {
            K::ALL => ConnectionStatement::DiscardAll,
            _ => ConnectionStatement::DiscardTemporary,
        }
    } else if p.parse_keyword(K::PREPARE) {
        prepare(p)?
    } else if p.parse_keyword(K::EXECUTE) {
        execute(p)?
    } else if p.parse_keyword(K::DEALLOCATE) {
        take_word(p, "PREPARE");
        ConnectionStatement::Deallocate(
            (!p.parse_keyword(K::ALL)).then(|| lower_name(p)).transpose()?,
        )
    } else if p.peek_keyword(K::SELECT)
        && let Some(call) = p.maybe_parse(set_config)?
    {
        call
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Connection(statement)))
}

fn lower_name(p: &mut Parser<'_>) -> Parsing<String> {
    Ok(p.parse_identifier()?.value.to_lowercase())
}

/// The name of a setting, in lower case.
pub(crate) fn setting_name(p: &mut Parser<'_>) -> Parsing<String> {
    if p.parse_keywords(&[K::TIME, K::ZONE]) { Ok("timezone".into()) } else { lower_name(p) }
}

pub(crate) fn setting(p: &mut Parser<'_>, scope: SettingScope) -> Parsing<Statement> {
    let is_reset = p.expect_one_of_keywords(&[K::SET, K::RESET])? == K::RESET;
    let is_local = !is_reset && scope == SettingScope::Connection && p.parse_keyword(K::LOCAL);
    take_word(p, "SESSION");
    let is_spelled_out =
        p.peek_keyword(K::TIME) || p.peek_keyword(K::SCHEMA) || p.peek_keyword(K::NAMES);
    let name = match setting_name(p)?.as_str() {
        "schema" => "search_path".to_owned(),
        "names" => "client_encoding".to_owned(),
        name => name.to_owned(),
    };
    if !(p.consume_token(&Token::Eq) || p.parse_keyword(K::TO) || is_reset || is_spelled_out) {
        return p.expected("= or TO", p.peek_token());
    }
    let value = match name.as_str() {
        _ if is_reset || p.parse_keyword(K::DEFAULT) => None,
        "timezone" if p.parse_keyword(K::LOCAL) => None,
        "timezone" if p.parse_keyword(K::INTERVAL) => Some(offset_in_hours(p)?),
        "search_path" | "datestyle" => Some(p.parse_comma_separated(plain_value)?.join(", ")),
        _ => Some(plain_value(p)?),
    };
    Ok(match is_local {
        true => Statement::Connection(ConnectionStatement::SetLocal { name, value }),
        false => Statement::Set { name, value, stored: scope == SettingScope::Database },
    })
}

/// `'+02:00' HOUR TO MINUTE`, after `INTERVAL`.
fn offset_in_hours(p: &mut Parser<'_>) -> Parsing<String> {
    let token = p.peek_token();
    let offset = parse_text(&p.parse_literal_string()?, &Type::Interval);
    let _ = p.parse_keywords(&[K::HOUR, K::TO, K::MINUTE]);
    match offset {
        Ok(Value::Interval(Interval { months: 0, days: 0, micros })) => {
            Ok((micros as f64 / HOUR as f64).to_string())
        }
        _ => p.expected("an offset such as '+02:00'", token),
    }
}

fn set_config(p: &mut Parser<'_>) -> Parsing<ConnectionStatement> {
    p.advance_token();
    if take_word(p, "pg_catalog") {
        p.expect_token(&Token::Period)?;
    }
    if !take_word(p, "set_config") {
        return Err(ParserError::ParserError(String::new()));
    }
    p.expect_token(&Token::LParen)?;
    let mut text =
        || p.parse_literal_string().and_then(|text| p.expect_token(&Token::Comma).map(|_| text));
    let (name, value) = (text()?.to_lowercase(), text()?);
    let is_local = p.expect_one_of_keywords(&[K::TRUE, K::FALSE])? == K::TRUE;
    p.expect_token(&Token::RParen)?;
    p.expect_token(&Token::EOF)?;
    Ok(ConnectionStatement::SetConfig { name, value, is_local })
}

/// Items with commas between them and brackets around them, if a bracket comes next.
fn list<'a, T>(p: &mut Parser<'a>, item: fn(&mut Parser<'a>) -> Parsing<T>) -> Parsing<Vec<T>> {
    if !p.consume_token(&Token::LParen) {
        return Ok(Vec::new());
    }
    let items = p.parse_comma_separated(item)?;
    p.expect_token(&Token::RParen).map(|_| items)
}

fn prepare(p: &mut Parser<'_>) -> Parsing<ConnectionStatement> {
    use ast::Statement as S;
    let (name, types) = (lower_name(p)?, list(p, Parser::parse_data_type)?);
    p.expect_keyword_is(K::AS)?;
    let (first, mut statement) = (p.peek_token(), Box::new(p.parse_statement()?));
    if !matches!(*statement, S::Query(_) | S::Insert(_) | S::Update(_) | S::Delete(_) | S::Merge(_))
    {
        return p.expected("a query, an INSERT, an UPDATE, a DELETE or a MERGE", first);
    }
    let mut parameters = types.len();
    let _ = walk::expressions_mut(&mut *statement, |expr| {
        if let Some(position) = parameter(expr) {
            parameters = parameters.max(position + 1);
            if let Some(data_type) = types.get(position).cloned() {
                let (kind, operand) = (CastKind::Cast, Box::new(expr.clone()));
                *expr = Expr::Cast { kind, expr: operand, data_type, array: false, format: None };
            }
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(ConnectionStatement::Prepare { name, parameters, statement })
}

fn execute(p: &mut Parser<'_>) -> Parsing<ConnectionStatement> {
    let (name, values) = (lower_name(p)?, list(p, Parser::parse_expr)?);
    if values.is_empty() {
        return Ok(ConnectionStatement::Execute { name, arguments: None });
    }
    let mut query = Parser::new(&SiltDialect).try_with_sql("SELECT 1")?.parse_query()?;
    if let ast::SetExpr::Select(select) = &mut *query.body {
        select.projection = values.into_iter().map(SelectItem::UnnamedExpr).collect();
    }
    let arguments = Some(Box::new(ast::Statement::Query(query)));
    Ok(ConnectionStatement::Execute { name, arguments })
}

/// The position of the parameter that `expr` is.
fn parameter(expr: &Expr) -> Option<usize> {
    let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = expr else {
        return None;
    };
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

fn transaction_modes(p: &mut Parser<'_>) -> Parsing<Vec<ast::TransactionMode>> {
    let modes = p.parse_transaction_modes()?;
    if modes.is_empty() {
        return p.expected("ISOLATION LEVEL, READ ONLY or READ WRITE", p.peek_token());
    }
    Ok(modes)
}
