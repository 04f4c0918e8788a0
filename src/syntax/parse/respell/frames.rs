//! `EXCLUDE` in a window's frame, which sqlparser lacks. It is carried as the first key of the
//! partition, in a form that can be printed and parsed again:
//!
//! ```text
//! (ORDER BY a ROWS 2 PRECEDING EXCLUDE TIES)
//! (PARTITION BY silt_internal.exclude_ties() ORDER BY a ROWS 2 PRECEDING)
//! ```

use sqlparser::ast::Expr;
use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::edit::Tokens;
use crate::syntax::dialect::nesting;

const QUALIFIER: &str = "silt_internal";
/// The words after `EXCLUDE`, and the call that carries them.
const CLAUSES: [(&[&str], &str, Exclusion); 3] = [
    (&["CURRENT", "ROW"], "exclude_current_row", Exclusion::CurrentRow),
    (&["GROUP"], "exclude_group", Exclusion::Group),
    (&["TIES"], "exclude_ties", Exclusion::Ties),
];

/// The rows that a frame leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Exclusion {
    CurrentRow,
    /// The current row and its peers, which are equal to it in the window's order.
    Group,
    /// The peers of the current row, but not that row itself.
    Ties,
}

/// The clause that `key`, of a window's partition, stands for.
pub(crate) fn exclusion(key: &Expr) -> Option<Exclusion> {
    let Expr::Function(call) = key else { return None };
    let written = call.name.to_string();
    let name = written.strip_prefix(QUALIFIER)?.strip_prefix('.')?;
    CLAUSES.iter().find(|(_, own, _)| *own == name).map(|(.., exclusion)| *exclusion)
}

pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    Tokens(tokens).each_word(|tokens, at, keyword| {
        if keyword == K::EXCLUDE
            && matches!(tokens.keyword(tokens.previous(at)), K::PRECEDING | K::FOLLOWING | K::ROW)
            && let Some(open) = opening(tokens, at)
        {
            if take_clause(tokens, at, &["NO", "OTHERS"]) {
                return;
            }
            if let Some((_, name, _)) =
                CLAUSES.iter().find(|(words, ..)| take_clause(tokens, at, words))
            {
                add_key(tokens, open, name);
            }
        }
    });
}

/// The bracket that is open at `at`.
fn opening(tokens: &Tokens<'_>, at: usize) -> Option<usize> {
    let mut depth = 0;
    (0..at).rfind(|&at| {
        depth -= nesting(tokens.token(at));
        depth < 0
    })
}

/// Erases the `EXCLUDE` at `start` and `words`, if those follow it and end the window.
fn take_clause(tokens: &mut Tokens<'_>, start: usize, words: &[&str]) -> bool {
    let mut end = tokens.next(start);
    for word in words {
        if !tokens.is_word(end, word) {
            return false;
        }
        end = tokens.next(end);
    }
    let is_last = *tokens.token(end) == Token::RParen;
    if is_last {
        (start..end).for_each(|at| tokens.erase(at));
    }
    is_last
}

/// Makes a call of `name` the first key of the partition of the window that starts at `open`.
fn add_key(tokens: &mut Tokens<'_>, open: usize, name: &str) {
    let starts_clause =
        |at| matches!(tokens.keyword(at), K::PARTITION | K::ORDER | K::ROWS | K::RANGE | K::GROUPS);
    let first = tokens.find(open + 1, starts_clause);
    let word = |text| Token::make_word(text, None);
    let call = [word(QUALIFIER), Token::Period, word(name), Token::LParen, Token::RParen];
    if tokens.keyword(first) == K::PARTITION {
        tokens.insert_after(tokens.next(first), call.into_iter().chain([Token::Comma]));
    } else {
        tokens.insert_after(first - 1, [word("PARTITION"), word("BY")].into_iter().chain(call));
    }
}
