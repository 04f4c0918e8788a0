//! Statements about materialized views that hold the result of any query.

use sqlparser::ast::{self, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;

use super::create::has_no_data;
use crate::syntax::parse::terms::{Parsing, take_words};

pub(crate) enum MaterializedStatement {
    Create(Box<ast::CreateView>, Contents),
    Refresh(ObjectName, Contents),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    WithData,
    WithNoData,
}

/// Whether the materialized view is refreshed or live, and not append-only.
pub(crate) fn has_any_query(view: &ast::CreateView) -> bool {
    let is_live = |option: &ast::SqlOption| match option {
        ast::SqlOption::KeyValue { key, .. } => key.value.eq_ignore_ascii_case("live"),
        _ => false,
    };
    match &view.options {
        ast::CreateTableOptions::With(options) => options.iter().any(is_live),
        other => *other == ast::CreateTableOptions::None,
    }
}

pub(crate) fn contents(p: &mut Parser<'_>) -> Parsing<Contents> {
    Ok(if has_no_data(p)? { Contents::WithNoData } else { Contents::WithData })
}

/// Takes the whole statement if it is a `REFRESH`.
pub(crate) fn refresh(p: &mut Parser<'_>) -> Parsing<Option<MaterializedStatement>> {
    if !take_words(p, &["REFRESH", "MATERIALIZED", "VIEW"]) {
        return Ok(None);
    }
    // No refresh keeps readers waiting.
    let _ = p.parse_keyword(K::CONCURRENTLY);
    Ok(Some(MaterializedStatement::Refresh(p.parse_object_name(false)?, contents(p)?)))
}
