//! `LIMIT`, `OFFSET` and `FETCH`.
//!
//! DataFusion's operator takes only constants. For it, counts that come from a subquery or an outer row,
//! and `WITH TIES`, are tests of each row's number.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{self as df, Expr, LogicalPlan, SortExpr, lit};
use sqlparser::ast::{self, LimitClause};

use crate::error::{Error, Result};
use crate::plan::bind::scope::Scope;
use crate::plan::bind::{Binder, place, refuse, typing};
use crate::plan::{node, optimize};

#[derive(Default)]
pub(crate) struct Limit {
    /// Each is a `BIGINT`, where null means no limit.
    skip: Option<Expr>,
    fetch: Option<Expr>,
    pub with_ties: bool,
}

impl Binder<'_> {
    pub(crate) fn limit(&mut self, query: &ast::Query) -> Result<Limit> {
        let (mut fetch, skip) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse(&[(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let mut limit = Limit::default();
        if let Some(clause) = &query.fetch {
            refuse(&[(clause.percent, "PERCENT"), (fetch.is_some(), "FETCH together with LIMIT")])?;
            if clause.with_ties && query.order_by.is_none() {
                return Err(Error::syntax("WITH TIES needs an ORDER BY"));
            }
            fetch = clause.quantity.as_ref();
            (limit.fetch, limit.with_ties) = (Some(lit(1_i64)), clause.with_ties);
        }
        if let Some(fetch) = fetch {
            limit.fetch = Some(self.row_count(fetch, "LIMIT").map_err(|e| place(e, fetch))?);
        }
        if let Some(skip) = skip {
            limit.skip = Some(self.row_count(skip, "OFFSET").map_err(|e| place(e, skip))?);
        }
        Ok(limit)
    }

    fn row_count(&mut self, written: &ast::Expr, clause: &'static str) -> Result<Expr> {
        // The query's own columns are out of reach.
        let own = self.levels.pop();
        let count = self.scalar_in(Scope::default(), clause, |binder| binder.expr(written));
        self.levels.extend(own);
        let count = typing::convert(count?.0, &DataType::Int64)?;
        self.infer_parameters(&count);
        let count = node::call("row_count", vec![count, lit(clause)])?;
        if self.purpose.is_kept() {
            return Ok(optimize::fold(count));
        }
        Ok(optimize::evaluate(count.clone())?.map_or(count, lit))
    }

    /// The rows of `plan` that `limit` keeps, in `order`. They may have more columns.
    pub(crate) fn sort_and_limit(
        &mut self,
        plan: LogicalPlan,
        order: Vec<SortExpr>,
        limit: Limit,
    ) -> Result<LogicalPlan> {
        let constant = |count: &Option<Expr>| match count {
            None => Some(None),
            Some(Expr::Literal(ScalarValue::Int64(count), _)) => Some(*count),
            Some(_) => None,
        };
        if let (Some(skip), Some(fetch), false) =
            (constant(&limit.skip), constant(&limit.fetch), limit.with_ties)
        {
            return Ok(node::limit(node::sort(plan, order)?, skip.unwrap_or(0), fetch));
        }
        if self.purpose.is_kept() && !limit.with_ties {
            let (skip, fetch) = (limit.skip.map(Box::new), limit.fetch.map(Box::new));
            let input = Arc::new(node::sort(plan, order)?);
            return Ok(LogicalPlan::Limit(df::Limit { skip, fetch, input }));
        }
        let mut counts = [(limit.skip, 0), (limit.fetch, i64::MAX)]
            .map(|(count, none)| count.map_or(lit(none), |count| node::coalesce(count, lit(none))));
        let plan = self.join_subqueries(plan, &mut counts)?;
        let [skip, fetch] = counts;
        let mut number = |plan, function| {
            node::number_rows(plan, function, (Vec::new(), order.clone()), &mut self.names)
        };
        let (plan, position) = number(plan, "row_number")?;
        let (plan, rank) =
            if limit.with_ties { number(plan, "rank")? } else { (plan, position.clone()) };
        let any = fetch.clone().gt(lit(0_i64));
        let kept = vec![any, position.gt(skip.clone()), (rank - skip).lt_eq(fetch)];
        node::sort(node::filter(plan, kept)?, order)
    }
}
