//! SQLite's spellings, as its `.dump` has them, turned into Silt's before the parser sees them.
//!
//! ```text
//! CREATE TABLE [a b] (id UNSIGNED BIG INT, note, PRIMARY KEY (id AUTOINCREMENT)) WITHOUT ROWID
//! CREATE TABLE "a b" (id BIGINT, note ANY, PRIMARY KEY (id))
//! ```

use sqlparser::ast::ObjectName;
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::Statement;
use super::terms::{Parsing, integer, plain_value, skip_rest, take_word};
use crate::syntax::dialect::keyword as keyword_of;
use crate::syntax::lexer::{Dialect, significant_tokens};

/// The type of a column that declares none. What it refers to, if anything, decides what it holds.
pub(crate) const UNTYPED: &str = "ANY";

/// Types that mean more to Silt than their affinity does to SQLite.
const KEPT_TYPES: [&str; 12] = [
    "BOOL",
    "BOOLEAN",
    "BYTEA",
    "DATE",
    "DATETIME",
    "DECIMAL",
    "JSON",
    "NUMERIC",
    "TIME",
    "TIMESTAMP",
    "TIMESTAMPTZ",
    "UUID",
];
/// SQLite's rule: the first of these that a type's name contains gives its affinity.
const AFFINITIES: [(&str, &str); 8] = [
    ("INT", "BIGINT"),
    ("CHAR", "TEXT"),
    ("CLOB", "TEXT"),
    ("TEXT", "TEXT"),
    ("BLOB", "BYTEA"),
    ("REAL", "DOUBLE"),
    ("FLOA", "DOUBLE"),
    ("DOUB", "DOUBLE"),
];

/// Whether a script starts with the two statements that every dump of SQLite starts with.
pub(crate) fn is_dump(sql: &str) -> bool {
    let mut found = significant_tokens(sql, Dialect::Sqlite);
    ["PRAGMA", "foreign_keys", "=", "OFF", ";", "BEGIN", "TRANSACTION", ";"]
        .iter()
        .all(|word| found.next().is_some_and(|token| token.is_any(&[word])))
}

/// The rest of `PRAGMA name = value`.
pub(super) fn pragma(p: &mut Parser<'_>) -> Parsing<Statement> {
    let foreign_keys = take_word(p, "foreign_keys");
    // A dump turns this on around its rows for `sqlite_sequence`.
    if !foreign_keys && !take_word(p, "writable_schema") {
        return p.expected("foreign_keys, the only PRAGMA that Silt has", p.peek_token());
    }
    p.expect_token(&Token::Eq)?;
    let token = p.peek_token();
    let on = match plain_value(p)?.to_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => true,
        "off" | "false" | "no" | "0" => false,
        _ => return p.expected("ON or OFF", token),
    };
    Ok(if foreign_keys { Statement::ForeignKeys { on } } else { Statement::Empty })
}

/// A statement about one of SQLite's own tables. Only the counters of `sqlite_sequence` matter:
/// the others hold statistics for its planner.
pub(super) fn bookkeeping(p: &mut Parser<'_>) -> Parsing<Option<Statement>> {
    p.maybe_parse(|p| {
        let inserts = p.parse_keywords(&[K::INSERT, K::INTO]);
        let fits = inserts
            || p.parse_keywords(&[K::DELETE, K::FROM])
            || p.parse_keyword(K::ANALYZE)
            || p.parse_keywords(&[K::CREATE, K::TABLE, K::IF, K::NOT, K::EXISTS]);
        let name = p.parse_identifier()?.value;
        match name.strip_prefix("sqlite_").filter(|_| fits) {
            Some("sequence") if inserts => {
                p.expect_keyword_is(K::VALUES)?;
                p.expect_token(&Token::LParen)?;
                let table = ObjectName::from(vec![p.parse_identifier()?]);
                p.expect_token(&Token::Comma)?;
                let last = integer(p)?;
                p.expect_token(&Token::RParen).map(|_| Statement::RaiseKeys { table, last })
            }
            Some("schema" | "master") if !inserts => Ok(pass_over(p)),
            Some("sequence" | "stat1" | "stat4") => Ok(pass_over(p)),
            _ => p.expected("one of SQLite's own tables", p.peek_token()),
        }
    })
}

fn pass_over(p: &mut Parser<'_>) -> Statement {
    skip_rest(p);
    Statement::Empty
}

/// The tokens of one statement, as Silt would write it.
pub(super) fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    match [0, 1].map(|at| tokens.get(at).map_or(K::NoKeyword, keyword)) {
        [K::CREATE, K::TABLE] => table(tokens),
        [K::INSERT, _] => literals(tokens),
        _ => tokens,
    }
}

fn keyword(token: &TokenWithSpan) -> K {
    keyword_of(&token.token)
}

/// Cuts `tokens` before the first one outside brackets at which `ends` holds.
fn split_at(
    tokens: &[TokenWithSpan],
    ends: impl Fn(&TokenWithSpan) -> bool,
) -> (&[TokenWithSpan], &[TokenWithSpan]) {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        let found = depth == 0 && ends(token);
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        found
    });
    tokens.split_at(end.unwrap_or(tokens.len()))
}

fn table(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (head, mut rest) = split_at(&tokens, |t| t.token == Token::LParen || keyword(t) == K::AS);
    let mut respelled = head.to_vec();
    while let [opening, after @ ..] = rest
        && matches!(opening.token, Token::LParen | Token::Comma)
    {
        let item;
        (item, rest) = split_at(after, |t| matches!(t.token, Token::Comma | Token::RParen));
        respelled.push(opening.clone());
        definition(item, &mut respelled);
    }
    // Every table here is strict, and none has a row id that users see.
    let is_idle = |token: &TokenWithSpan| {
        token.token == Token::Comma || matches!(keyword(token), K::WITHOUT | K::ROWID | K::STRICT)
    };
    let kept = if rest.iter().skip(1).all(is_idle) { 1 } else { rest.len() };
    respelled.extend(rest.iter().take(kept).cloned());
    respelled
}

/// Appends a column or a constraint.
fn definition(item: &[TokenWithSpan], out: &mut Vec<TokenWithSpan>) {
    let starts_constraint = |token: &TokenWithSpan| {
        matches!(keyword(token), K::CONSTRAINT | K::PRIMARY | K::UNIQUE | K::CHECK | K::FOREIGN)
    };
    let mut constraints = item;
    if let [name, rest @ ..] = item
        && !starts_constraint(name)
    {
        let ty;
        (ty, constraints) = split_at(rest, |token| {
            let others = [K::NOT, K::NULL, K::DEFAULT, K::COLLATE, K::REFERENCES, K::GENERATED];
            starts_constraint(token) || others.contains(&keyword(token)) || keyword(token) == K::AS
        });
        let quoted = match &name.token {
            Token::Word(Word { value, .. }) | Token::SingleQuotedString(value) => {
                Token::make_word(value, Some('"'))
            }
            other => other.clone(),
        };
        out.push(TokenWithSpan::new(quoted, name.span));
        match affinity(ty) {
            Some(word) => out.push(TokenWithSpan::new(word, ty.first().unwrap_or(name).span)),
            None => out.extend_from_slice(ty),
        }
    }
    for token in constraints {
        match (out.last().map_or(K::NoKeyword, keyword), &token.token) {
            // A lone integer key never repeats itself anyway, and an index serves both directions.
            (_, Token::Word(word)) if word.keyword == K::AUTOINCREMENT => {}
            (K::KEY, Token::Word(word)) if matches!(word.keyword, K::ASC | K::DESC) => {}
            (K::DEFAULT, Token::Word(word)) if word.quote_style == Some('"') => {
                let text = Token::SingleQuotedString(word.value.clone());
                out.push(TokenWithSpan::new(text, token.span));
            }
            _ => out.push(token.clone()),
        }
    }
}

/// The type that holds whatever SQLite lets into a column declared `ty`. `None` keeps that.
fn affinity(ty: &[TokenWithSpan]) -> Option<Token> {
    let words = ty.iter().map(|token| token.token.to_string().to_uppercase());
    let words: Vec<_> = words.collect();
    let Some(first) = words.first().filter(|first| *first != UNTYPED) else {
        let word = Word { value: UNTYPED.into(), quote_style: None, keyword: K::NoKeyword };
        return Some(Token::Word(word));
    };
    if KEPT_TYPES.contains(&first.as_str()) {
        return None;
    }
    let found = AFFINITIES.iter().find(|(part, _)| words.iter().any(|word| word.contains(part)));
    Some(Token::make_keyword(found.map_or("TEXT", |(_, ty)| ty)))
}

/// Makes plain literals of floats, and of text with control characters.
fn literals(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens {
        out.push(token);
        if let Some((length, literal)) = literal_at_end(&out) {
            let span = out[out.len() - length].span;
            out.truncate(out.len() - length);
            out.push(TokenWithSpan::new(literal, span));
        }
    }
    out
}

/// The literal that the last of `tokens` stand for, and how many they are.
fn literal_at_end(tokens: &[TokenWithSpan]) -> Option<(usize, Token)> {
    use Token::{Comma, LParen, Minus, Number, RParen, SingleQuotedString as Text};
    let back = |n: usize| tokens.len().checked_sub(n).map_or(&Token::EOF, |at| &tokens[at].token);
    let is = |token: &Token, name: &str| matches!(token, Token::Word(word) if word.value == name);
    match [11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1].map(back) {
        // A dump prints 20 digits, so 0.99 comes as 0.98999999999999999111, and infinity as 1e999.
        [.., sign, Number(digits, _)] if digits.contains(['.', 'e', 'E']) => {
            Some(match digits.parse::<f64>().ok()? {
                float if float.is_finite() => (1, Number(format!("{float:?}"), false)),
                _ if *sign == Minus => (2, Text("-Infinity".into())),
                _ => (1, Text("Infinity".into())),
            })
        }
        [
            call,
            LParen,
            Text(text),
            Comma,
            Text(mark),
            Comma,
            char,
            LParen,
            Number(code, _),
            RParen,
            RParen,
        ] if is(call, "replace") && is(char, "char") && !mark.is_empty() => {
            let control = char::from_u32(code.parse().ok()?)?;
            Some((11, Text(text.replace(mark, &control.to_string()))))
        }
        [.., call, LParen, Text(text), RParen] if is(call, "unistr") => {
            Some((4, Text(unescape(text)?)))
        }
        _ => None,
    }
}

/// The two escapes that a dump uses inside `unistr()`: `\\` and `\u000a`.
fn unescape(mut text: &str) -> Option<String> {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, escape)) = text.split_once('\\') {
        plain.push_str(before);
        let (character, rest) = match escape.strip_prefix('\\') {
            Some(rest) => ('\\', rest),
            None => {
                let (code, rest) = escape.strip_prefix('u')?.split_at_checked(4)?;
                (char::from_u32(u32::from_str_radix(code, 16).ok()?)?, rest)
            }
        };
        plain.push(character);
        text = rest;
    }
    Some(plain + text)
}
