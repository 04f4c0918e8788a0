//! The form that the query of an append-only view must have: a list and a filter over one table.

use sqlparser::ast::{self, SetExpr};

use crate::error::{Error, Result};
use crate::syntax::tree;

pub(crate) fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::unsupported(format!(
        "an append-only view cannot have {reason}: its rows must each follow from one row of one table"
    ))
}

/// The `SELECT` that `query` is, and its table's alias, if it has nothing but a list and a filter.
pub(crate) fn plain_select(query: &ast::Query) -> Result<(&ast::Select, Option<&String>)> {
    let SetExpr::Select(select) = &*query.body else {
        return Err(refusal("a set operation or VALUES"));
    };
    let is_grouped =
        !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let reasons = [
        (select.from.len() > 1 || select.from.iter().any(|from| !from.joins.is_empty()), "a join"),
        (is_grouped || select.having.is_some(), "GROUP BY or an aggregate"),
        (select.distinct.is_some(), "DISTINCT"),
        (query.order_by.is_some() || query.limit_clause.is_some(), "ORDER BY or LIMIT"),
        (
            !(tree::is_bare(query) && tree::is_plain(select)),
            "WITH, a window or any clause but WHERE",
        ),
    ];
    if let Some((_, reason)) = reasons.iter().find(|(present, _)| *present) {
        return Err(refusal(reason));
    }
    let table = select.from.first().and_then(|from| tree::plain_table(&from.relation));
    let (_, alias) = table.ok_or_else(|| refusal("anything but one table in FROM"))?;
    Ok((select, alias.map(|alias| &alias.value)))
}
