//! What only tunes a PostgreSQL server. It is accepted, and changes nothing.

use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::dialect::keyword;
use crate::syntax::parse::terms::{Parsing, integer, plain_value, skip_rest, take_word};

/// The options that are ignored, besides those that start with `autovacuum_`. Three are options of
/// views, which concern users and writes through a view. Silt has neither.
const STORAGE_OPTIONS: [&str; 14] = [
    "check_option",
    "deduplicate_items",
    "fillfactor",
    "log_autovacuum_min_duration",
    "n_distinct",
    "n_distinct_inherited",
    "parallel_workers",
    "security_barrier",
    "security_invoker",
    "toast",
    "toast_tuple_target",
    "user_catalog_table",
    "vacuum_index_cleanup",
    "vacuum_truncate",
];

/// Extensions whose usual functions and types Silt has, and those that only watch a server.
pub(super) const EXTENSIONS: [&str; 6] =
    ["fuzzystrmatch", "pg_stat_statements", "pgcrypto", "plpgsql", "uuid-ossp", "vector"];

fn is_storage_option(token: &Token) -> bool {
    let Token::Word(word) = token else { return false };
    let name = word.value.to_lowercase();
    name.starts_with("autovacuum_") || STORAGE_OPTIONS.contains(&name.as_str())
}

/// Takes `UNLOGGED`, and the storage options in each `WITH (…)`, out of a definition.
pub(crate) fn strip(tokens: &mut Vec<TokenWithSpan>) {
    if !tokens.first().is_some_and(|first| matches!(keyword(&first.token), K::CREATE | K::ALTER)) {
        return;
    }
    let significant = |from: usize, tokens: &[TokenWithSpan]| {
        (from..tokens.len()).find(|&at| !matches!(tokens[at].token, Token::Whitespace(_)))
    };
    if let Some(second) =
        significant(1, tokens).filter(|&at| keyword(&tokens[at].token) == K::UNLOGGED)
    {
        tokens.remove(second);
    }
    strip_check_option(tokens);
    for with in (0..tokens.len()).rev() {
        if keyword(&tokens[with].token) == K::WITH
            && let Some(open) = significant(with + 1, tokens)
            && tokens[open].token == Token::LParen
            && let Some(close) = (open..tokens.len()).find(|&at| tokens[at].token == Token::RParen)
        {
            let options = tokens[open + 1..close].split_inclusive(|t| t.token == Token::Comma);
            let kept = options.filter(|option| {
                !significant(0, option).is_some_and(|name| is_storage_option(&option[name].token))
            });
            let mut kept: Vec<_> = kept.flatten().cloned().collect();
            kept.pop_if(|last| last.token == Token::Comma);
            let replaced = if kept.is_empty() { with..close + 1 } else { open + 1..close };
            tokens.splice(replaced, kept);
        }
    }
}

/// Takes `WITH [CASCADED | LOCAL] CHECK OPTION` off the end of a view.
fn strip_check_option(tokens: &mut Vec<TokenWithSpan>) {
    let mut words =
        (0..tokens.len()).rev().filter(|&at| !matches!(tokens[at].token, Token::Whitespace(_)));
    let is = |at: usize, word: &str| tokens[at].token.to_string().eq_ignore_ascii_case(word);
    if ["OPTION", "CHECK"].iter().all(|word| words.next().is_some_and(|at| is(at, word)))
        && let Some(with) = words.find(|&at| !is(at, "CASCADED") && !is(at, "LOCAL"))
        && is(with, "WITH")
    {
        tokens.truncate(with);
    }
}

/// Takes the next action of an `ALTER TABLE`, if it only tunes.
pub(crate) fn take_action(p: &mut Parser<'_>) -> Parsing<bool> {
    Ok(p.maybe_parse(action)?.is_some())
}

fn action(p: &mut Parser<'_>) -> Parsing<()> {
    if take_word(p, "REPLICA") {
        p.expect_keyword_is(K::IDENTITY)?;
        let _ = p.parse_keywords(&[K::USING, K::INDEX]);
        return p.parse_identifier().map(drop);
    }
    if p.parse_keywords(&[K::CLUSTER, K::ON]) {
        return p.parse_identifier().map(drop);
    }
    if p.parse_keyword(K::ALTER) {
        take_word(p, "COLUMN");
        p.parse_identifier()?;
    }
    p.expect_one_of_keywords(&[K::SET, K::RESET])?;
    if take_word(p, "STATISTICS") {
        return integer(p).map(drop);
    }
    if take_word(p, "STORAGE") || take_word(p, "COMPRESSION") {
        return p.parse_identifier().map(drop);
    }
    if take_word(p, "LOGGED")
        || take_word(p, "UNLOGGED")
        || p.parse_keywords(&[K::WITHOUT, K::CLUSTER])
    {
        return Ok(());
    }
    p.expect_token(&Token::LParen)?;
    p.parse_comma_separated(|p| {
        if !is_storage_option(&p.peek_token_ref().token) {
            return p.expected("a storage option", p.peek_token());
        }
        p.parse_object_name(false)?;
        p.consume_token(&Token::Eq).then(|| plain_value(p)).transpose()
    })?;
    p.expect_token(&Token::RParen).map(drop)
}

/// The rest of `ANALYZE [VERBOSE] [table [(columns)], …]`. Silt keeps no statistics.
pub(crate) fn analyze(p: &mut Parser<'_>) -> Parsing<()> {
    take_word(p, "VERBOSE");
    let table = |p: &mut Parser<'_>| {
        p.parse_object_name(false)?;
        p.parse_parenthesized_column_list(sqlparser::parser::IsOptional::Optional, false)
    };
    p.parse_comma_separated0(table, Token::EOF).map(drop)
}

/// The rest of an `ALTER INDEX` that only tunes. Its columns go by their numbers.
pub(crate) fn index(p: &mut Parser<'_>) -> Parsing<()> {
    p.expect_keyword_is(K::INDEX)?;
    p.parse_object_name(false)?;
    if p.parse_keywords(&[K::ALTER, K::COLUMN]) {
        integer(p)?;
    }
    action(p)
}

/// The rest of a `DROP … IF EXISTS` of what never exists here, as `pg_dump --clean` writes.
pub(crate) fn absent(p: &mut Parser<'_>) -> Parsing<()> {
    let kinds = ["AGGREGATE", "EXTENSION", "POLICY", "PROCEDURE", "RULE", "STATISTICS"];
    if !kinds.iter().any(|kind| take_word(p, kind)) {
        return p.expected("something that only a server has", p.peek_token());
    }
    p.expect_keywords(&[K::IF, K::EXISTS]).map(|()| skip_rest(p))
}

/// The rest of `CREATE STATISTICS`, or of a `CREATE EXTENSION` of one of [`EXTENSIONS`].
pub(crate) fn creation(p: &mut Parser<'_>) -> Parsing<()> {
    if take_word(p, "STATISTICS") {
        skip_rest(p);
        return Ok(());
    }
    p.expect_keyword_is(K::EXTENSION)?;
    let _ = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
    if !EXTENSIONS.contains(&p.parse_identifier()?.value.to_lowercase().as_str()) {
        return p.expected("an extension that Silt has", p.peek_token());
    }
    take_word(p, "WITH");
    while take_word(p, "SCHEMA") || take_word(p, "VERSION") {
        plain_value(p)?;
    }
    take_word(p, "CASCADE");
    Ok(())
}
