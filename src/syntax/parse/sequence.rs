//! The options of a sequence, in `CREATE SEQUENCE`, `ALTER SEQUENCE` and identity columns.

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;

use super::terms::{Parsing, integer, path, take_word};

#[derive(Clone)]
pub(crate) enum SequenceOption {
    As(ast::DataType),
    Start(i64),
    Restart(Option<i64>),
    Increment(i64),
    Min(Option<i64>),
    Max(Option<i64>),
    /// A table and a column, or `NONE`.
    OwnedBy(Vec<Ident>),
    /// The name of an identity column's sequence.
    Name(ObjectName),
}

pub(super) fn sequence_options(p: &mut Parser<'_>) -> Parsing<Vec<SequenceOption>> {
    let mut options = Vec::new();
    loop {
        let after = |p: &mut Parser<'_>, noise: &str| {
            take_word(p, noise);
            integer(p)
        };
        options.push(if p.parse_keyword(K::AS) {
            SequenceOption::As(p.parse_data_type()?)
        } else if p.parse_keyword(K::START) {
            SequenceOption::Start(after(p, "WITH")?)
        } else if p.parse_keyword(K::RESTART) {
            SequenceOption::Restart(p.maybe_parse(|p| after(p, "WITH"))?)
        } else if p.parse_keyword(K::INCREMENT) {
            SequenceOption::Increment(after(p, "BY")?)
        } else if p.parse_keyword(K::MINVALUE) {
            SequenceOption::Min(Some(integer(p)?))
        } else if p.parse_keyword(K::MAXVALUE) {
            SequenceOption::Max(Some(integer(p)?))
        } else if p.parse_keywords(&[K::NO, K::MINVALUE]) {
            SequenceOption::Min(None)
        } else if p.parse_keywords(&[K::NO, K::MAXVALUE]) {
            SequenceOption::Max(None)
        } else if p.parse_keywords(&[K::OWNED, K::BY]) {
            SequenceOption::OwnedBy(path(p)?)
        } else if p.parse_keywords(&[K::SEQUENCE, K::NAME]) {
            SequenceOption::Name(p.parse_object_name(false)?)
        } else if p.parse_keywords(&[K::NO, K::CYCLE]) {
            continue;
        } else if p.parse_keyword(K::CACHE) {
            // Every value comes from memory anyway.
            let size = p.peek_token();
            if integer(p)? < 1 {
                return p.expected("a cache of 1 or more", size);
            }
            continue;
        } else if p.peek_keyword(K::CYCLE) {
            return p.expected("NO CYCLE, since a sequence does not support CYCLE", p.peek_token());
        } else {
            return Ok(options);
        });
    }
}
