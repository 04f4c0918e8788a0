//! Clauses for reports that sqlparser lacks. Each is carried under a name that only this file gives.
//!
//! ```text
//! ASOF LEFT JOIN r ON a >= b       LEFT JOIN r ON "silt.asof" AND a >= b
//! ASOF JOIN r USING (k, at)        JOIN r USING ("silt.asof", k, at)
//! FROM t WHERE p                   SELECT * FROM t WHERE p
//! SUMMARIZE t                      SELECT * FROM "silt.summarize"((SELECT * FROM t))
//! ```

use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::edit::Tokens;
use crate::syntax::parse::rewrite::ends_operand;

pub(crate) const ASOF: &str = "silt.asof";
pub(crate) const SUMMARIZE: &str = "silt.summarize";

pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let tokens = &mut Tokens(tokens);
    if tokens.keyword(0) == K::FROM {
        tokens.insert_after(0, all_from());
        tokens.0.remove(0);
    }
    // A stored expression may begin with a column of that name, and then goes on with an operator.
    let starts_source = || match tokens.token(tokens.next(0)) {
        Token::Word(word) => !matches!(
            word.keyword,
            K::AND | K::OR | K::IS | K::IN | K::NOT | K::LIKE | K::ILIKE | K::BETWEEN | K::COLLATE
        ),
        other => matches!(other, Token::LParen | Token::SingleQuotedString(_)),
    };
    if tokens.is_word(0, "SUMMARIZE") && starts_source() {
        wrap_summarized(tokens);
    }
    tokens.each_word(|tokens, at, keyword| {
        if keyword == K::ASOF {
            mark_asof(tokens, at);
        }
    });
}

fn all_from() -> [Token; 3] {
    [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")]
}

fn wrap_summarized(tokens: &mut Tokens<'_>) {
    let first = tokens.next(0);
    if tokens.keyword(first) == K::TABLE {
        tokens.erase(first);
    }
    let is_query = matches!(tokens.keyword(first), K::SELECT | K::WITH | K::VALUES);
    let call = [Token::make_word(SUMMARIZE, Some('"')), Token::LParen, Token::LParen];
    let inner = all_from().into_iter().filter(|_| !is_query);
    tokens.insert_after(tokens.0.len() - 1, [Token::RParen, Token::RParen]);
    tokens.insert_after(0, all_from().into_iter().chain(call).chain(inner));
    tokens.0.remove(0);
}

fn mark_asof(tokens: &mut Tokens<'_>, at: usize) {
    // Anywhere else the word is the name of a table or a column.
    let before = tokens.previous(at);
    let follows_table = match tokens.token(before) {
        Token::RParen | Token::Number(..) | Token::Placeholder(_) => true,
        other => {
            ends_operand(other) && !matches!(tokens.keyword(before), K::AS | K::FROM | K::JOIN)
        }
    };
    let mut join = tokens.next(at);
    while matches!(tokens.keyword(join), K::INNER | K::LEFT | K::RIGHT | K::FULL | K::OUTER) {
        join = tokens.next(join);
    }
    if !follows_table || tokens.keyword(join) != K::JOIN {
        return;
    }
    let clause =
        tokens.find(join + 1, |at| matches!(tokens.keyword(at), K::ON | K::USING | K::JOIN));
    let (marker, open) = (Token::make_word(ASOF, Some('"')), tokens.next(clause));
    match (tokens.keyword(clause), tokens.token(open)) {
        (K::ON, _) => tokens.insert_after(clause, [marker, Token::make_keyword("AND")]),
        (K::USING, Token::LParen) => tokens.insert_after(open, [marker, Token::Comma]),
        _ => return,
    }
    tokens.erase(at);
}
