//! Clauses of writes that sqlparser lacks. Each is respelled as something that it can hold.
//!
//! ```text
//! SET tags[2] = 9                   SET tags = silt_internal.assign_element(2, 9)
//! INSERT … OVERRIDING USER VALUE    INSERT …, where the word INSERT has the text USER
//! WHEN MATCHED THEN DO NOTHING      THEN DELETE, where the word DELETE has the text NOTHING
//! WHEN NOT MATCHED THEN DO NOTHING  THEN INSERT VALUES (NULL), likewise
//! ```

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{Insert, MergeAction};
use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::edit::Tokens;
use crate::syntax::dialect::ASSIGN_ELEMENT;

const NOTHING: &str = "NOTHING";

/// What an `INSERT` does with the values that it has for identity columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overriding {
    /// It stores them, even if the column is `GENERATED ALWAYS`.
    System,
    /// It ignores them.
    User,
}

fn has_text(token: &AttachedToken, text: &str) -> bool {
    matches!(&token.0.token, Token::Word(word) if word.value == text)
}

pub(crate) fn overriding(insert: &Insert) -> Option<Overriding> {
    let choices = [("SYSTEM", Overriding::System), ("USER", Overriding::User)];
    choices.into_iter().find(|(text, _)| has_text(&insert.insert_token, text)).map(|(_, how)| how)
}

/// Whether `action` was written `DO NOTHING`.
pub(crate) fn does_nothing(action: &MergeAction) -> bool {
    match action {
        MergeAction::Delete { delete_token } => has_text(delete_token, NOTHING),
        MergeAction::Insert(insert) => has_text(&insert.insert_token, NOTHING),
        MergeAction::Update(_) => false,
    }
}

fn disguised(keyword: K, text: &str) -> Token {
    Token::Word(Word { value: text.into(), quote_style: None, keyword })
}

pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    // What a `DO NOTHING` in the present clause of a `MERGE` must pose as.
    let mut action = K::DELETE;
    let mut is_in_update = false;
    Tokens(tokens).each_word(|tokens, at, keyword| match keyword {
        K::INSERT => mark_overriding(tokens, at),
        K::UPDATE => is_in_update = true,
        K::SET if is_in_update => mark_elements(tokens, at),
        K::MATCHED => {
            let is_by_source = tokens.keyword(tokens.next(tokens.next(at))) == K::SOURCE
                && tokens.keyword(tokens.next(at)) == K::BY;
            let has_target = tokens.keyword(tokens.previous(at)) != K::NOT || is_by_source;
            action = if has_target { K::DELETE } else { K::INSERT };
        }
        K::DO
            if tokens.keyword(tokens.previous(at)) == K::THEN
                && tokens.keyword(tokens.next(at)) == K::NOTHING =>
        {
            tokens.erase(tokens.next(at));
            tokens.0[at].token = disguised(action, NOTHING);
            if action == K::INSERT {
                let word = Token::make_keyword;
                tokens
                    .insert_after(at, [word("VALUES"), Token::LParen, word("NULL"), Token::RParen]);
            }
        }
        _ => {}
    });
}

fn mark_overriding(tokens: &mut Tokens<'_>, insert: usize) {
    let at = tokens.find(insert, |at| {
        tokens.is_word(at, "overriding")
            || matches!(tokens.keyword(at), K::VALUES | K::SELECT | K::WITH)
    });
    let (whose, value) = (tokens.next(at), tokens.next(tokens.next(at)));
    let text = ["SYSTEM", "USER"].into_iter().find(|text| tokens.is_word(whose, text));
    if let Some(text) = text
        && tokens.is_word(at, "overriding")
        && tokens.is_word(value, "value")
    {
        // The event of a trigger has no `INTO` after its `INSERT`. Nor has a `MERGE`, where the
        // clause stays a syntax error.
        if matches!(tokens.keyword(tokens.next(insert)), K::INTO | K::OR) {
            tokens.0[insert].token = disguised(K::INSERT, text);
            [at, whose, value].into_iter().for_each(|at| tokens.erase(at));
        }
    }
}

/// Puts `= ASSIGN_ELEMENT` between each column and its subscripts. The dialect parses the rest.
fn mark_elements(tokens: &mut Tokens<'_>, set: usize) {
    let mut separator = set;
    loop {
        let column = tokens.next(separator);
        if matches!(tokens.token(column), Token::Word(_))
            && *tokens.token(tokens.next(column)) == Token::LBracket
        {
            tokens.insert_after(column, [Token::Eq, disguised(K::NoKeyword, ASSIGN_ELEMENT)]);
        }
        separator = tokens.find(column, |at| match tokens.keyword(at) {
            K::FROM => tokens.keyword(tokens.previous(at)) != K::DISTINCT,
            K::WHERE | K::RETURNING | K::MATCHED => true,
            _ => *tokens.token(at) == Token::Comma,
        });
        if *tokens.token(separator) != Token::Comma {
            return;
        }
    }
}
