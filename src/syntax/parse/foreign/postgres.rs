//! What `pg_dump` writes about a server and not about data.

use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::tuning;
use crate::error::{Error, Result};
use crate::syntax::dialect::keyword;
use crate::syntax::parse::Statement;
use crate::syntax::parse::terms::{Parsing, plain_value, skip_rest, take_word};

/// Settings that would change nothing here, whatever their value.
const IGNORED_SETTINGS: [&str; 10] = [
    "check_function_bodies",
    "client_min_messages",
    "default_table_access_method",
    "default_tablespace",
    "default_with_oids",
    "idle_in_transaction_session_timeout",
    "lock_timeout",
    "row_security",
    "transaction_timeout",
    "xmloption",
];

/// Takes the whole statement if it concerns only a server.
pub(crate) fn take_server_statement(p: &mut Parser<'_>) -> Parsing<bool> {
    let Token::Word(first) = &p.peek_token_ref().token else { return Ok(false) };
    let is_qualified = p.peek_nth_token_ref(2).token == Token::Period;
    let statement = match first.keyword {
        K::SET => ignored_setting,
        K::SELECT if is_qualified => search_path,
        K::ALTER if keyword(&p.peek_nth_token_ref(1).token) == K::INDEX => index,
        K::ALTER => owner,
        K::ANALYZE => tuning::analyze,
        K::CREATE => tuning::creation,
        K::DROP => tuning::absent,
        K::GRANT | K::REVOKE => rest,
        _ => return Ok(false),
    };
    Ok(p.maybe_parse(|p| {
        p.advance_token();
        statement(p)?;
        p.expect_token(&Token::EOF)
    })?
    .is_some())
}

fn rest(p: &mut Parser<'_>) -> Parsing<()> {
    skip_rest(p);
    Ok(())
}

fn index(p: &mut Parser<'_>) -> Parsing<()> {
    p.maybe_parse(owner)?.map_or_else(|| tuning::index(p), Ok)
}

fn require(p: &Parser<'_>, holds: bool) -> Parsing<()> {
    if holds { Ok(()) } else { p.expected("a statement about a server", p.peek_token()) }
}

/// A `SET` that changes nothing here. A setting that affects how a dump reads passes only with the
/// value that Silt always has.
fn ignored_setting(p: &mut Parser<'_>) -> Parsing<()> {
    let _ = p.parse_one_of_keywords(&[K::SESSION, K::LOCAL]);
    let name = p.parse_identifier()?.value.to_lowercase();
    let assigns = p.consume_token(&Token::Eq) || p.parse_keyword(K::TO) || name == "names";
    let values = p.parse_comma_separated(|p| plain_value(p).map(|value| value.to_lowercase()))?;
    let is_ignored = |value: &String| match name.as_str() {
        "client_encoding" | "names" => matches!(value.as_str(), "utf8" | "utf-8" | "sql_ascii"),
        "standard_conforming_strings" => value == "on",
        "datestyle" => {
            value.split(',').all(|part| matches!(part.trim(), "iso" | "mdy" | "default"))
        }
        "intervalstyle" => value == "postgres",
        // Each of these asks for the shortest text that reads back as the same float.
        "extra_float_digits" => matches!(value.as_str(), "1" | "2" | "3"),
        name => IGNORED_SETTINGS.contains(&name),
    };
    require(p, assigns && values.iter().all(is_ignored))
}

/// Refuses a setting of PostgreSQL's with a value that [`ignored_setting`] did not accept.
pub(crate) fn refuse_setting(statement: &Statement) -> Result<()> {
    let Statement::Set { name, .. } = statement else { return Ok(()) };
    let only = match name.as_str() {
        "client_encoding" => "UTF8",
        "standard_conforming_strings" => "on",
        "datestyle" => "ISO, MDY",
        "intervalstyle" => "postgres",
        "extra_float_digits" => "1",
        _ => return Ok(()),
    };
    Err(Error::unsupported(format!("{name} is always {only}")))
}

/// `SELECT pg_catalog.set_config('search_path', '', false)`
fn search_path(p: &mut Parser<'_>) -> Parsing<()> {
    let is_call = take_word(p, "pg_catalog")
        && p.consume_token(&Token::Period)
        && take_word(p, "set_config")
        && p.consume_token(&Token::LParen);
    require(p, is_call)?;
    let arguments = p.parse_comma_separated(plain_value)?;
    p.expect_token(&Token::RParen)?;
    require(p, arguments == ["search_path", "", "false"])
}

/// `ALTER … OWNER TO role` with no other action, or `ALTER DEFAULT PRIVILEGES …`.
fn owner(p: &mut Parser<'_>) -> Parsing<()> {
    if p.parse_keywords(&[K::DEFAULT, K::PRIVILEGES]) {
        return rest(p);
    }
    take_word(p, "MATERIALIZED");
    p.advance_token();
    take_word(p, "ONLY");
    p.parse_object_name(false)?;
    // A function's arguments.
    if p.consume_token(&Token::LParen) {
        while !p.peek_keyword(K::OWNER) && p.peek_token_ref().token != Token::EOF {
            p.advance_token();
        }
    }
    p.expect_keywords(&[K::OWNER, K::TO])?;
    p.parse_identifier().map(drop)
}
