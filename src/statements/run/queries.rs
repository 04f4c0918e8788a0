//! Running the queries of one statement, each on the executor that suits it.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::ArrayRef;
use sqlparser::ast;

use super::cache::PlanCache;
use super::planned::{PlannedQuery, PlannedStatement};
use crate::error::{Error, Result};
use crate::execute::rows::{self, Inputs};
use crate::plan::query::BoundQuery;
use crate::plan::rows::{Declined, RowPlan};
use crate::plan::statement::{Body, QueryId};
use crate::statements::context::Context;
use crate::statements::output::{Batches, Output};
use crate::statements::resolver::Resolver;
use crate::value::array::value_at;
use crate::value::{Field, Value};

/// With more supplied rows than this, functions are quicker on batches.
const MAX_SUPPLIED_TO_KERNELS: usize = 1024;

/// A statement that is ready for one run.
pub(crate) struct Runnable<'a> {
    pub planned: Arc<PlannedStatement>,
    for_batches: ForBatches<'a>,
}

/// A statement's queries as they are bound for the batch executor.
pub(crate) enum ForBatches<'a> {
    /// The plan was kept, and the statement is bound again once one of its queries needs batches.
    Unbound(&'a ast::Statement, OnceCell<Vec<BoundQuery>>),
    /// The statement was bound for batches from the start.
    Bound(Vec<BoundQuery>),
}

/// The queries of a running statement.
pub(crate) struct Queries<'a> {
    pub cx: &'a Context<'a>,
    pub planned: &'a [PlannedQuery],
    pub for_batches: &'a ForBatches<'a>,
}

/// The rows of a query. A `NUMERIC` in them has its padding zeros.
pub(crate) enum QueryRows {
    Rows(Vec<Vec<Value>>),
    Batches(Batches),
}

impl<'a> Runnable<'a> {
    pub fn new(cx: &Context<'_>, cache: &PlanCache, statement: &'a ast::Statement) -> Result<Self> {
        if let Some(planned) = cache.get(cx, statement)? {
            return Ok(Self {
                planned,
                for_batches: ForBatches::Unbound(statement, OnceCell::new()),
            });
        }
        let bound = Resolver::new(cx).planner().statement(statement.clone())?;
        let plan = |query| match bound.body {
            Body::Query if !cx.settings().short_path => Ok(PlannedQuery::new(query, None)),
            _ => PlannedQuery::on_batches(cx, query),
        };
        let queries = bound.queries.iter().map(plan).collect::<Result<_>>()?;
        let planned = Arc::new(PlannedStatement { body: bound.body, queries });
        Ok(Self { planned, for_batches: ForBatches::Bound(bound.queries) })
    }

    pub fn queries<'q>(&'q self, cx: &'q Context<'q>) -> Queries<'q> {
        Queries { cx, planned: &self.planned.queries, for_batches: &self.for_batches }
    }

    /// The result of a statement that is a query.
    pub fn result(&self, cx: &Context<'_>) -> Result<Output> {
        self.result_of(cx, 0)
    }

    pub fn result_of(&self, cx: &Context<'_>, query: QueryId) -> Result<Output> {
        Ok(match self.queries(cx).start(query, &[])? {
            (columns, QueryRows::Rows(mut rows)) => {
                rows.iter_mut().for_each(|row| unpad(row, &columns));
                Output::rows(columns, rows)
            }
            (columns, QueryRows::Batches(batches)) => {
                Output { columns, batches: Some(Box::new(batches)), ..Output::default() }
            }
        })
    }
}

fn unpad(row: &mut [Value], columns: &[Field]) {
    row.iter_mut().zip(columns).for_each(|(value, column)| value.unpad(&column.ty));
}

impl<'a> Queries<'a> {
    pub(super) fn row_plan(&self, query: QueryId) -> Option<&'a RowPlan> {
        self.planned[query].row_plan()
    }

    /// Whether running the query for a single row is cheap.
    pub fn is_on_rows(&self, query: QueryId) -> bool {
        self.row_plan(query).is_some()
    }

    /// The query, bound for batches.
    pub(super) fn bound(&self, query: QueryId) -> Result<&'a BoundQuery> {
        let all = match self.for_batches {
            ForBatches::Bound(all) => all,
            ForBatches::Unbound(_, bound) if let Some(all) = bound.get() => all,
            ForBatches::Unbound(statement, bound) => {
                let syntax = ast::Statement::clone(statement);
                let all = Resolver::new(self.cx).planner().statement(syntax)?.queries;
                bound.get_or_init(|| all)
            }
        };
        all.get(query).ok_or_else(|| Error::internal("a statement was bound in two shapes"))
    }

    /// The rows of the query's row plan, if it has one and that does not give up.
    pub(super) fn try_rows(
        &self,
        query: QueryId,
        supplied: &[Vec<Value>],
    ) -> Result<Option<Vec<Vec<Value>>>> {
        let is_worth_trying =
            |plan: &&RowPlan| supplied.len() <= MAX_SUPPLIED_TO_KERNELS || plan.kernels.is_empty();
        let Some(plan) = self.row_plan(query).filter(is_worth_trying) else { return Ok(None) };
        let Context { reader, params, interrupter, .. } = self.cx;
        match rows::run(plan, Inputs { reader, params, supplied, interrupter }) {
            Ok(rows) => {
                self.planned[query].note_success();
                return Ok(Some(rows));
            }
            // A second run would draw from the sequence again.
            Err(Declined::Failed(error)) if self.cx.changes_sequence.get() => return Err(error),
            Err(declined) => declined.into_final_error()?,
        }
        self.planned[query].note_give_up();
        Ok(None)
    }

    /// Starts the query, which reads `supplied` if it is one that the statement supplies rows to.
    pub fn start(
        &self,
        query: QueryId,
        supplied: &[Vec<Value>],
    ) -> Result<(Arc<[Field]>, QueryRows)> {
        if let Some(rows) = self.try_rows(query, supplied)? {
            return Ok((self.planned[query].columns.clone(), QueryRows::Rows(rows)));
        }
        let bound = self.bound(query)?;
        if let Some(source) = &bound.supplied {
            source.supply(supplied)?;
        }
        Ok((bound.columns().into(), QueryRows::Batches(self.cx.start(bound.copy())?)))
    }

    /// Starts, on batches, a query that is supplied rows as `columns`. The last column of its
    /// result has the position of the supplied row that each row is for.
    pub fn start_on_columns(&self, query: QueryId, columns: &[ArrayRef]) -> Result<Batches> {
        let bound = self.bound(query)?;
        if let Some(source) = &bound.supplied {
            source.supply_columns(columns)?;
        }
        self.cx.start(bound.copy())
    }

    /// The rows of a query that reads `supplied`, in that order. Each comes with the position of the
    /// supplied row that it is for, and has no padding zeros.
    pub fn evaluate(
        &self,
        query: QueryId,
        supplied: &[Vec<Value>],
    ) -> Result<Vec<(usize, Vec<Value>)>> {
        let (columns, found) = self.start(query, supplied)?;
        let mut rows = Vec::with_capacity(supplied.len());
        found.for_each(&columns, |mut row| {
            let Some(Value::Integer(position)) = row.pop() else {
                return Err(Error::internal("a supplied row has lost its position"));
            };
            unpad(&mut row, &columns);
            rows.push((position as usize, row));
            Ok(())
        })?;
        rows.sort_by_key(|(position, _)| *position);
        Ok(rows)
    }

    /// The one row of a query that reads no rows, without padding zeros.
    pub fn only_row(&self, query: QueryId) -> Result<Vec<Value>> {
        let ((columns, found), mut only) = (self.start(query, &[])?, Vec::new());
        found.for_each(&columns, |row| {
            only = row;
            Ok(())
        })?;
        unpad(&mut only, &columns);
        Ok(only)
    }
}

impl QueryRows {
    pub fn for_each(
        self,
        columns: &[Field],
        mut visit: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        let batches = match self {
            Self::Rows(rows) => return rows.into_iter().try_for_each(visit),
            Self::Batches(batches) => batches,
        };
        for batch in batches {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                let cells = batch.columns().iter().zip(columns);
                visit(cells.map(|(array, column)| value_at(array, row, &column.ty)).collect())?;
            }
        }
        Ok(())
    }
}
