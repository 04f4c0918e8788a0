//! Clauses that sqlparser cannot read as they are written. Their tokens are changed beforehand.

mod edit;
pub(super) mod frames;
mod reorder;
pub(super) mod reports;
pub(super) mod writes;

use sqlparser::tokenizer::TokenWithSpan;

pub(super) fn apply(tokens: &mut Vec<TokenWithSpan>) {
    reorder::apply(tokens);
    frames::respell(tokens);
    reports::respell(tokens);
    writes::respell(tokens);
}
