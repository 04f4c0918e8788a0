//! A statement with a row plan for each of its queries that has one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::error::Result;
use crate::plan::query::BoundQuery;
use crate::plan::rows::{self, Attempt, Declined, RowPlan};
use crate::plan::statement::{Action, Body, InsertSource};
use crate::statements::context::Context;
use crate::value::Field;

/// A row plan that gives up this often in a row is not tried again.
const MAX_GIVE_UPS: u8 = 2;
/// A write is quick if it has at most this many rows of `VALUES`, and each of its plans costs at most
/// [`QUICK_COST`].
pub(crate) const QUICK_ROWS: usize = 256;
const QUICK_COST: f64 = 256.0;

pub(crate) struct PlannedStatement {
    pub body: Body,
    pub queries: Vec<PlannedQuery>,
}

pub(crate) struct PlannedQuery {
    pub columns: Arc<[Field]>,
    rows: Option<RowPlan>,
    give_ups: AtomicU8,
}

impl PlannedStatement {
    /// Whether it is a write that is over too soon to be worth running beside other writers.
    pub fn is_quick(&self) -> bool {
        let Body::Write(write) = &self.body else { return false };
        let is_short = match &write.action {
            Action::Insert(insert) if let InsertSource::Values(rows) = &insert.source => {
                rows.len() <= QUICK_ROWS
            }
            _ => true,
        };
        let is_cheap = |query: &PlannedQuery| {
            query.give_ups.load(Ordering::Relaxed) == 0
                && query.row_plan().is_some_and(|plan| plan.estimated_cost <= QUICK_COST)
        };
        is_short && self.queries.iter().all(is_cheap)
    }
}

impl PlannedQuery {
    /// For a query that was bound for rows.
    pub(super) fn on_rows(cx: &Context<'_>, query: &BoundQuery) -> Attempt<Self> {
        let rows = match rows::plan(query, &cx.reader, cx.params) {
            Ok(plan) => Some(plan),
            Err(Declined::NeedsValues) => return Err(Declined::NeedsValues),
            Err(other) => other.into_final_error().map(|()| None)?,
        };
        Ok(Self::new(query, rows))
    }

    /// For a query that was bound for batches. If it only computes values from one row, starting the
    /// batch executor for each row would be all of its cost, so it gets a row plan too.
    pub fn on_batches(cx: &Context<'_>, query: &BoundQuery) -> Result<Self> {
        if !query.reads_no_table() {
            return Ok(Self::new(query, None));
        }
        match rows::plan(query, &cx.reader, cx.params) {
            Ok(plan) => Ok(Self::new(query, Some(plan))),
            Err(declined) => declined.into_final_error().map(|()| Self::new(query, None)),
        }
    }

    pub(super) fn new(query: &BoundQuery, rows: Option<RowPlan>) -> Self {
        Self { columns: query.columns().into(), rows, give_ups: AtomicU8::new(0) }
    }

    /// Its row plan, if it has one that is worth trying.
    pub(super) fn row_plan(&self) -> Option<&RowPlan> {
        self.rows.as_ref().filter(|_| self.give_ups.load(Ordering::Relaxed) < MAX_GIVE_UPS)
    }

    pub(super) fn note_success(&self) {
        self.give_ups.store(0, Ordering::Relaxed);
    }

    pub(super) fn note_give_up(&self) {
        self.give_ups.fetch_add(1, Ordering::Relaxed);
    }
}
