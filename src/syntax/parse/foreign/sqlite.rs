//! SQLite's spellings, as its `.dump` has them, turned into Silt's before the parser sees them.
//!
//! ```text
//! CREATE TABLE [a b] (id UNSIGNED BIG INT, note, PRIMARY KEY (id AUTOINCREMENT)) WITHOUT ROWID
//! CREATE TABLE "a b" (id BIGINT, note ANY, PRIMARY KEY (id))
//! ```

use sqlparser::ast::{self, DataType, Expr, ObjectName, UnaryOperator};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use crate::syntax::dialect::{keyword as keyword_of, nesting};
use crate::syntax::parse::Statement;
use crate::syntax::parse::terms::{Parsing, integer, plain_value, skip_rest, take_word};
use crate::syntax::sqlite_grammar;
use crate::value::Value;

/// A declared type that leaves it to a column's values what it holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OpenType {
    Untyped,
    /// One that is meant for numbers, such as `MONEY`.
    Number,
    /// Any other name that gives numeric affinity, such as `STRING`.
    Unknown,
}

impl OpenType {
    /// The name that stands for it in a syntax tree.
    fn name(self) -> &'static str {
        match self {
            Self::Untyped => "ANY",
            Self::Number => "NUM",
            Self::Unknown => "UNKNOWN",
        }
    }

    pub fn of(written: &DataType) -> Option<Self> {
        let written = written.to_string();
        [Self::Untyped, Self::Number, Self::Unknown].into_iter().find(|ty| ty.name() == written)
    }
}

const NUMBER_TYPES: [&str; 6] = ["CURRENCY", "DEC", "MONEY", "NUM", "NUMBER", "SMALLMONEY"];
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

/// The value that SQLite reads `expr` as, if it is a literal. A number with a point is a float.
pub(crate) fn literal(expr: &Expr) -> Option<Value> {
    let number = |digits: &str| {
        digits.parse().map(Value::Integer).or_else(|_| digits.parse().map(Value::Double)).ok()
    };
    match expr {
        Expr::Value(literal) => match &literal.value {
            ast::Value::Number(digits, _) => number(digits),
            ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text) => {
                Some(Value::Text(text.clone()))
            }
            ast::Value::HexStringLiteral(digits) => hex::decode(digits).ok().map(Value::Bytes),
            ast::Value::Boolean(flag) => Some(Value::Boolean(*flag)),
            ast::Value::Null => Some(Value::Null),
            _ => None,
        },
        Expr::UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
            match &**expr {
                Expr::Value(ast::ValueWithSpan {
                    value: ast::Value::Number(digits, _), ..
                }) => number(&format!("{sign}{digits}")),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Whether the statement is one of SQLite's definitions, whose expressions will be translated.
pub(crate) fn is_definition(tokens: &[TokenWithSpan]) -> bool {
    let mut words = tokens.iter().map(keyword);
    match words.next() {
        Some(K::CREATE) => words
            .find(|word| !matches!(word, K::OR | K::REPLACE | K::TEMP | K::TEMPORARY | K::UNIQUE))
            .is_some_and(|kind| matches!(kind, K::TABLE | K::VIEW | K::INDEX | K::TRIGGER)),
        _ => added_column(tokens).is_some(),
    }
}

/// In an `ALTER TABLE` that only adds a column, the position at which its definition starts.
fn added_column(tokens: &[TokenWithSpan]) -> Option<usize> {
    let words: Vec<_> = tokens.iter().take(6).map(keyword).collect();
    let start = match words[..] {
        [K::ALTER, K::TABLE, _, K::ADD, K::COLUMN, name] if name != K::IF => 5,
        [K::ALTER, K::TABLE, _, K::ADD, name, ..] if !matches!(name, K::COLUMN | K::IF) => 4,
        _ => return None,
    };
    let (_, more) = split_at(tokens, |token| matches!(token.token, Token::Comma | Token::Period));
    (more.is_empty() && !starts_constraint(&tokens[start])).then_some(start)
}

/// The rest of `PRAGMA name = value`.
pub(crate) fn pragma(p: &mut Parser<'_>) -> Parsing<Statement> {
    // Foreign keys that were off are checked by the commit in any case.
    if take_word(p, "foreign_key_check") {
        return Ok(pass_over(p));
    }
    let foreign_keys = take_word(p, "foreign_keys");
    // The other two change nothing here. A dump turns `writable_schema` on around its rows for
    // `sqlite_sequence`, and migrations set `defer_foreign_keys` beside `foreign_keys=OFF`, which
    // already defers the checks.
    if !foreign_keys && !take_word(p, "writable_schema") && !take_word(p, "defer_foreign_keys") {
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
pub(crate) fn bookkeeping(p: &mut Parser<'_>) -> Parsing<Option<Statement>> {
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
pub(crate) fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens.iter_mut().for_each(read_hexadecimal);
    if let Some(start) = added_column(&tokens) {
        let column = tokens.split_off(start);
        definition(&column, &mut tokens);
        return tokens;
    }
    match [0, 1, 2].map(|at| tokens.get(at).map_or(K::NoKeyword, keyword)) {
        [K::CREATE, K::TABLE, _] | [K::CREATE, K::TEMP | K::TEMPORARY, K::TABLE] => table(tokens),
        [K::INSERT, ..] => literals(tokens),
        _ => tokens,
    }
}

/// `0x1F` is an integer. It has the same token as the blob `X'1F'`, which is one character longer.
fn read_hexadecimal(TokenWithSpan { token, span }: &mut TokenWithSpan) {
    if let Token::HexStringLiteral(digits) = token
        && span.end.column == span.start.column + digits.len() as u64 + 2
        && let Ok(bits) = u64::from_str_radix(digits, 16)
    {
        *token = Token::Number((bits as i64).to_string(), false);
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
        depth += nesting(&token.token);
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
    let is_ignored = |token: &TokenWithSpan| {
        token.token == Token::Comma || matches!(keyword(token), K::WITHOUT | K::ROWID | K::STRICT)
    };
    let kept = if rest.iter().skip(1).all(is_ignored) { 1 } else { rest.len() };
    respelled.extend(rest.iter().take(kept).cloned());
    respelled
}

fn starts_constraint(token: &TokenWithSpan) -> bool {
    matches!(keyword(token), K::CONSTRAINT | K::PRIMARY | K::UNIQUE | K::CHECK | K::FOREIGN)
}

/// Appends a column or a constraint.
fn definition(item: &[TokenWithSpan], out: &mut Vec<TokenWithSpan>) {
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
    let is_column = constraints.len() < item.len();
    for token in constraints {
        let before = |back: usize| out.iter().nth_back(back).map_or(K::NoKeyword, keyword);
        match (before(0), &token.token) {
            // sqlparser lacks `ON CONFLICT` on a constraint. An action that fails is what Silt does
            // anyway. Any other reaches the dump loader as a `COMMENT`, which SQLite never writes.
            (K::CONFLICT, Token::Word(action)) if before(1) == K::ON => {
                out.truncate(out.len() - 2);
                if !matches!(action.keyword, K::ABORT | K::FAIL | K::ROLLBACK) {
                    let action = Token::SingleQuotedString(action.value.to_uppercase());
                    let comment = [Token::make_keyword("COMMENT"), action];
                    out.extend(comment.map(|word| TokenWithSpan::new(word, token.span)));
                }
            }
            // A table's constraints need no commas between them.
            _ if !is_column
                && starts_constraint(token)
                && before(1) != K::CONSTRAINT
                && !std::ptr::eq(token, &item[0]) =>
            {
                out.extend([TokenWithSpan::new(Token::Comma, token.span), token.clone()]);
            }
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
    let words: Vec<_> = ty.iter().map(|token| token.token.to_string().to_uppercase()).collect();
    let open = match words.first().map(String::as_str) {
        None | Some("ANY") => OpenType::Untyped,
        // A key of just this type is SQLite's `rowid`.
        Some("INTEGER") if words.len() == 1 => return None,
        Some(first) if KEPT_TYPES.contains(&first) => return None,
        _ if let Some(ty) = sqlite_grammar::affinity(&words.join(" ")) => {
            return Some(Token::make_keyword(&ty.to_string()));
        }
        Some(first) if NUMBER_TYPES.contains(&first) => OpenType::Number,
        Some(_) => OpenType::Unknown,
    };
    Some(Token::Word(Word { value: open.name().into(), quote_style: None, keyword: K::NoKeyword }))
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
    use Token::{Comma, LParen, Number, RParen, SingleQuotedString as Text};
    let back = |n: usize| tokens.len().checked_sub(n).map_or(&Token::EOF, |at| &tokens[at].token);
    let is = |token: &Token, name: &str| matches!(token, Token::Word(word) if word.value == name);
    match [11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1].map(back) {
        // A dump prints 20 digits, so 0.99 comes as 0.98999999999999999111.
        [.., Number(digits, _)] if digits.contains(['.', 'e', 'E']) => {
            let float = digits.parse::<f64>().ok().filter(|float| float.is_finite())?;
            Some((1, Number(format!("{float:?}"), false)))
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
