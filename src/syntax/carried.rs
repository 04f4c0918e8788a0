//! Clauses that sqlparser's trees have no place for. Each is carried in a form that it does parse,
//! under a name that only this file gives, and is read back by a function here:
//!
//! ```text
//! ON CONFLICT (lower(a)) WHERE b      ON CONFLICT ON CONSTRAINT "silt.index"."(lower(a))"."b"
//! CREATE TABLE t (LIKE s INCLUDING ALL)     CREATE TABLE t ("silt.like" s(INCLUDING ALL))
//! UNIQUE (a) INCLUDE (b)              UNIQUE (a, b "silt.include")
//! ```

use std::ops::Range;

use sqlparser::ast::{self, DataType, IndexColumn, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::{keyword, nesting};

const INDEX: &str = "silt.index";
const LIKE: &str = "silt.like";
const INCLUDE: &str = "silt.include";

/// The SQL of the bracketed list of a conflict target, and that of its condition.
pub(crate) fn conflict_target(name: &ObjectName) -> Option<(&str, Option<&str>)> {
    let mut parts = name.0.iter().filter_map(|part| part.as_ident()).map(|part| &*part.value);
    parts.next().filter(|first| *first == INDEX)?;
    Some((parts.next()?, parts.next()))
}

/// If `column` stands for `LIKE`: the table, and the words that follow it.
pub(crate) fn like_clause(column: &ast::ColumnDef) -> Option<(&ObjectName, &[String])> {
    match &column.data_type {
        DataType::Custom(table, words) if column.name.value == LIKE => Some((table, words)),
        _ => None,
    }
}

/// Whether `column` was written in the `INCLUDE` of a constraint.
pub(crate) fn is_included(column: &IndexColumn) -> bool {
    let class = column.operator_class.as_ref().and_then(|class| class.0.first()?.as_ident());
    class.is_some_and(|class| class.value == INCLUDE)
}

pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let starts_clause =
        |token: &TokenWithSpan| matches!(keyword(&token.token), K::CONFLICT | K::TABLE);
    if !tokens.iter().any(starts_clause) {
        return;
    }
    let places: Vec<usize> =
        (0..tokens.len()).filter(|&i| !matches!(tokens[i].token, Token::Whitespace(_))).collect();
    let words: Vec<&Token> = places.iter().map(|&i| &tokens[i].token).collect();
    let defines_table = matches!(keyword(words[0]), K::CREATE | K::ALTER)
        && words.iter().take(5).any(|word| keyword(word) == K::TABLE);
    let (mut edits, mut depth, mut done) = (Vec::new(), 0, 0);
    for at in 1..words.len() {
        depth += nesting(words[at - 1]);
        let edit = match (words[at - 1], keyword(words[at])) {
            _ if at < done => None,
            (on, K::CONFLICT) if keyword(on) == K::ON => target(&words, at + 1),
            (Token::LParen | Token::Comma, K::LIKE) if defines_table && depth == 1 => {
                like(&words, at)
            }
            (Token::RParen, K::INCLUDE) if defines_table => include(&words, at),
            _ => None,
        };
        if let Some((range, replacement)) = edit {
            done = range.end;
            edits.push((places[range.start]..=places[range.end - 1], replacement));
        }
    }
    for (range, replacement) in edits.into_iter().rev() {
        let span = tokens[*range.start()].span;
        tokens.splice(range, replacement.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }
}

/// Which words to replace, and with what.
type Edit = Option<(Range<usize>, Vec<Token>)>;

/// The first place from `start` on, outside any brackets that open there, at which `ends` holds.
fn find(words: &[&Token], start: usize, ends: impl Fn(&Token) -> bool) -> Option<usize> {
    let mut depth = 0;
    (start..words.len()).find(|&at| {
        let is_end = depth == 0 && ends(words[at]);
        depth += nesting(words[at]);
        is_end
    })
}

fn name(text: &str) -> Token {
    Token::make_word(text, Some('"'))
}

fn sql_of(words: &[&Token]) -> String {
    let spell = |token: &&Token| match token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        Token::Word(word) if word.quote_style.is_some() => {
            format!("\"{}\"", word.value.replace('"', "\"\""))
        }
        other => other.to_string(),
    };
    words.iter().map(spell).collect::<Vec<_>>().join(" ")
}

/// A target that starts at `open`, unless it is only a list of columns.
fn target(words: &[&Token], open: usize) -> Edit {
    words.get(open).filter(|token| ***token == Token::LParen)?;
    let after_list = find(words, open + 1, |token| *token == Token::RParen)? + 1;
    let end = find(words, after_list, |token| keyword(token) == K::DO)?;
    let is_column = |item: &[&Token]| matches!(item, [Token::Word(_)]);
    let mut items = words[open + 1..after_list - 1].split(|token| **token == Token::Comma);
    if end == after_list && items.all(is_column) {
        return None;
    }
    let mut carried = vec![Token::make_keyword("ON"), Token::make_keyword("CONSTRAINT")];
    carried.extend([name(INDEX), Token::Period, name(&sql_of(&words[open..after_list]))]);
    match &words[after_list..end] {
        [] => {}
        [first, condition @ ..] if keyword(first) == K::WHERE => {
            carried.extend([Token::Period, name(&sql_of(condition))]);
        }
        _ => return None,
    }
    Some((open..end, carried))
}

fn like(words: &[&Token], at: usize) -> Edit {
    let end = find(words, at, |token| matches!(token, Token::Comma | Token::RParen))?;
    let is_option = |token: &Token| matches!(keyword(token), K::INCLUDING | K::EXCLUDING);
    let options = find(&words[..end], at, is_option).unwrap_or(end);
    // In quotes, a table such as `date` is not taken for a type.
    let table = words[at + 1..options].iter().map(|token| match token {
        Token::Word(word) => name(&word.value),
        other => Token::clone(other),
    });
    let mut carried: Vec<Token> = [name(LIKE)].into_iter().chain(table).collect();
    carried.push(Token::LParen);
    carried.extend(words[options..end].iter().copied().cloned());
    carried.push(Token::RParen);
    Some((at..end, carried))
}

fn include(words: &[&Token], at: usize) -> Edit {
    words.get(at + 1).filter(|token| ***token == Token::LParen)?;
    let close = find(words, at + 2, |token| *token == Token::RParen).filter(|end| *end > at + 2)?;
    let mut carried = Vec::new();
    for column in words[at + 2..close].split(|token| **token == Token::Comma) {
        carried.push(Token::Comma);
        carried.extend(column.iter().copied().cloned().chain([name(INCLUDE)]));
    }
    Some((at - 1..close, carried))
}
