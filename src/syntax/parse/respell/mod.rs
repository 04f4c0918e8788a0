//! Clauses that sqlparser cannot read as they are written. Their tokens are changed beforehand.

mod edit;
mod reorder;
pub(super) mod writes;

use sqlparser::tokenizer::TokenWithSpan;

pub(super) fn apply(tokens: &mut Vec<TokenWithSpan>) {
    reorder::apply(tokens);
    writes::respell(tokens);
}
