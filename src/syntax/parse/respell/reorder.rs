//! PostgreSQL's spellings that sqlparser takes only in another order, or with other brackets.
//!
//! ```text
//! IDENTITY (START 5 INCREMENT 2)      IDENTITY (INCREMENT 2 START 5)
//! FETCH FIRST ROW ONLY OFFSET 1       OFFSET 1 FETCH FIRST ROW ONLY
//! '1 day'::interval PRECEDING         ('1 day'::interval) PRECEDING
//! = ANY (VALUES (1))                  = ANY ((VALUES (1)))
//! INSERT INTO t (VALUES (1))          INSERT INTO t VALUES (1)
//! DROP INDEX CONCURRENTLY i           DROP INDEX i
//! ```

use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::edit::Tokens;

/// The options of an identity column, in the order in which sqlparser reads them.
const IDENTITY_OPTIONS: [K; 6] =
    [K::INCREMENT, K::MINVALUE, K::MAXVALUE, K::START, K::CACHE, K::CYCLE];

pub(super) fn apply(tokens: &mut Vec<TokenWithSpan>) {
    Tokens(tokens).each_word(|tokens, at, keyword| match keyword {
        K::IDENTITY => sort_identity_options(tokens, at),
        K::FETCH => put_offset_first(tokens, at),
        K::PRECEDING | K::FOLLOWING => bracket_cast_offset(tokens, at),
        K::VALUES => rebracket_values(tokens, at),
        K::DROP => {
            let (index, word) = (tokens.next(at), tokens.next(tokens.next(at)));
            if tokens.keyword(index) == K::INDEX && tokens.keyword(word) == K::CONCURRENTLY {
                tokens.erase(word);
            }
        }
        _ => {}
    });
}

fn sort_identity_options(tokens: &mut Tokens<'_>, at: usize) {
    let open = tokens.next(at);
    if tokens.keyword(tokens.previous(at)) != K::AS || *tokens.token(open) != Token::LParen {
        return;
    }
    let (inside, mut rank) = (open + 1..tokens.closing(open), 0);
    let mut ranked: Vec<_> = inside
        .clone()
        .map(|at| {
            let word =
                tokens.keyword(if tokens.keyword(at) == K::NO { tokens.next(at) } else { at });
            rank = IDENTITY_OPTIONS.iter().position(|option| *option == word).unwrap_or(rank);
            (rank, tokens.0[at].clone())
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    tokens.0.splice(inside, ranked.into_iter().map(|(_, token)| token));
}

fn put_offset_first(tokens: &mut Tokens<'_>, fetch: usize) {
    if !matches!(tokens.keyword(tokens.next(fetch)), K::FIRST | K::NEXT) {
        return;
    }
    let offset =
        tokens.next(tokens.find(fetch, |at| matches!(tokens.keyword(at), K::ONLY | K::TIES)));
    if tokens.keyword(offset) == K::OFFSET {
        let end = tokens.find(offset, |at| {
            matches!(tokens.keyword(at), K::FOR | K::ON | K::RETURNING | K::WITH)
        });
        tokens.0[fetch..end].rotate_left(offset - fetch);
    }
}

fn bracket_cast_offset(tokens: &mut Tokens<'_>, at: usize) {
    let ty = tokens.previous(at);
    let text = tokens.previous(tokens.previous(ty));
    if *tokens.token(tokens.previous(ty)) == Token::DoubleColon
        && matches!(tokens.token(text), Token::SingleQuotedString(_))
    {
        let literal = std::mem::replace(&mut tokens.0[text].token, Token::LParen);
        tokens.insert_after(ty, [Token::RParen]);
        tokens.insert_after(text, [literal]);
    }
}

fn rebracket_values(tokens: &mut Tokens<'_>, at: usize) {
    let open = tokens.previous(at);
    if *tokens.token(open) != Token::LParen || *tokens.token(tokens.next(at)) != Token::LParen {
        return;
    }
    let (mut before, close) = (tokens.previous(open), tokens.closing(open));
    if *tokens.token(close) != Token::RParen {
        return;
    }
    let follows_operator = !matches!(tokens.token(tokens.previous(before)), Token::Word(_));
    if matches!(tokens.keyword(before), K::ANY | K::SOME | K::ALL) && follows_operator {
        tokens.insert_after(close, [Token::RParen]);
        return tokens.insert_after(open, [Token::LParen]);
    }
    while *tokens.token(tokens.previous(before)) == Token::Period {
        before = tokens.previous(tokens.previous(before));
    }
    if tokens.keyword(tokens.previous(before)) == K::INTO {
        tokens.erase(open);
        tokens.erase(close);
    }
}
