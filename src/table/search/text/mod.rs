//! Full-text search: text is cut into terms ([`words`]), a part lists where each term occurs
//! ([`postings`]), and a query is scored from those counts ([`query`]).

mod letters;
mod postings;
mod query;
mod words;

pub(crate) use postings::{
    MemtablePostings, Pairs, Postings, SegmentBuilder, TextSegment, count_by_row,
};
pub(crate) use query::{ANY_ENDING, Scorer, Statistics, TextQuery};
pub(crate) use words::Analyzer;
