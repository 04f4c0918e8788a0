//! Finding one's way among a statement's tokens, and changing them, before they are parsed.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use crate::syntax::dialect::{is_word, keyword};

/// Positions count all tokens, but every step passes over space. Beyond the ends there is `EOF`.
pub(super) struct Tokens<'a>(pub &'a mut Vec<TokenWithSpan>);

impl Tokens<'_> {
    /// Calls `visit` with the position of each word and its keyword. It may change later tokens.
    pub fn each_word(&mut self, mut visit: impl FnMut(&mut Self, usize, Keyword)) {
        let mut at = 0;
        while at < self.0.len() {
            if let Token::Word(word) = &self.0[at].token {
                let keyword = word.keyword;
                visit(self, at, keyword);
            }
            at += 1;
        }
    }

    pub fn token(&self, at: usize) -> &Token {
        self.0.get(at).map_or(&Token::EOF, |token| &token.token)
    }

    pub fn keyword(&self, at: usize) -> Keyword {
        keyword(self.token(at))
    }

    /// Whether the token is `word`, which need not be one of sqlparser's keywords.
    pub fn is_word(&self, at: usize, word: &str) -> bool {
        is_word(self.token(at), word)
    }

    fn is_significant(&self, at: &usize) -> bool {
        !matches!(self.token(*at), Token::Whitespace(_))
    }

    pub fn next(&self, at: usize) -> usize {
        (at + 1..self.0.len()).find(|at| self.is_significant(at)).unwrap_or(self.0.len())
    }

    pub fn previous(&self, at: usize) -> usize {
        let before = if at < self.0.len() { at } else { 0 };
        (0..before).rfind(|at| self.is_significant(at)).unwrap_or(self.0.len())
    }

    /// The first token from `start` on that `is_wanted` and is in no brackets of its own. Failing
    /// that, the bracket that closes around `start`, or the end of the statement.
    pub fn find(&self, start: usize, mut is_wanted: impl FnMut(usize) -> bool) -> usize {
        let mut depth = 0_usize;
        for at in start..self.0.len() {
            match self.token(at) {
                Token::RParen | Token::RBracket | Token::SemiColon if depth == 0 => return at,
                _ if depth == 0 && is_wanted(at) => return at,
                Token::LParen | Token::LBracket => depth += 1,
                Token::RParen | Token::RBracket => depth -= 1,
                _ => {}
            }
        }
        self.0.len()
    }

    /// The bracket that closes the one at `open`.
    pub fn closing(&self, open: usize) -> usize {
        self.find(open + 1, |_| false)
    }

    pub fn erase(&mut self, at: usize) {
        self.0[at].token = Token::Whitespace(Whitespace::Space);
    }

    /// Puts `tokens` after the one at `at`.
    pub fn insert_after(&mut self, at: usize, tokens: impl IntoIterator<Item = Token>) {
        let span = self.0[at].span;
        self.0.splice(
            at + 1..at + 1,
            tokens.into_iter().map(|token| TokenWithSpan::new(token, span)),
        );
    }
}
