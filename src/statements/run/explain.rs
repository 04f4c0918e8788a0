//! `EXPLAIN` of a query or a write: each of its queries, with the executor that runs it.

use std::time::Instant;

use sqlparser::ast;

use super::cache::PlanCache;
use super::queries::{Queries, Runnable};
use crate::error::{Error, Result};
use crate::execute::batches::Explain;
use crate::plan::statement::{
    Action, Body, BoundWrite, ChangeKind, Clause, InsertSource, QueryId, Writes,
};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::value::{Field, Type, Value};

pub(crate) fn explain(
    cx: &Context<'_>,
    statement: &ast::Statement,
    how: Explain,
) -> Result<Output> {
    let runnable = Runnable::new(cx, &PlanCache::default(), statement)?;
    let queries = runnable.queries(cx);
    let lines = match &runnable.planned.body {
        Body::Query => describe(cx, &queries, 0, how)?,
        Body::Write(_) | Body::Writes(_) if how.analyze => {
            return Err(Error::unsupported(
                "EXPLAIN ANALYZE takes only a query, since it would carry out a write",
            ));
        }
        Body::Write(write) => describe_write(cx, &queries, write, how)?,
        Body::Writes(Writes { writes, query }) => {
            let writes = writes.iter().map(|(write, _)| describe_write(cx, &queries, write, how));
            let parts = writes.chain(query.map(|query| describe(cx, &queries, query, how)));
            parts.collect::<Result<Vec<_>>>()?.concat()
        }
    };
    let rows = lines.into_iter().map(|line| vec![Value::Text(line)]).collect();
    Ok(Output::rows([Field::new("plan", Type::Text)], rows))
}

fn describe(
    cx: &Context<'_>,
    queries: &Queries<'_>,
    query: QueryId,
    how: Explain,
) -> Result<Vec<String>> {
    let mut executor = "Executor: batches".to_owned();
    if let Some(plan) = queries.row_plan(query) {
        let on_rows = |heading: String| [vec![heading], plan.explain()].concat();
        if !how.analyze {
            return Ok(on_rows("Executor: rows".into()));
        }
        let start = Instant::now();
        if let Some(rows) = queries.try_rows(query, &[])? {
            let (count, time) = (rows.len(), start.elapsed());
            return Ok(on_rows(format!("Executor: rows, output_rows={count}, elapsed={time:?}")));
        }
        executor.push_str(", after the row executor gave up");
    }
    let plan = cx.explain(queries.bound(query)?.copy(), how)?.collected()?;
    let lines = plan.rows.into_iter().flatten().map(|line| line.to_string());
    Ok([executor].into_iter().chain(lines).collect())
}

fn describe_write(
    cx: &Context<'_>,
    queries: &Queries<'_>,
    write: &BoundWrite,
    how: Explain,
) -> Result<Vec<String>> {
    let mut lines = vec![heading(write)];
    for (role, query) in roles(write) {
        lines.push(format!("  {role}"));
        let own = describe(cx, queries, query, how)?;
        lines.extend(own.into_iter().map(|line| format!("    {line}")));
    }
    Ok(lines)
}

fn heading(write: &BoundWrite) -> String {
    let verb = match &write.action {
        Action::Insert(_) => "Insert into",
        Action::Change(change) => match (change.kind, &change.clauses[..]) {
            (ChangeKind::Merge, _) => "Merge into",
            (_, [Clause::Delete]) => "Delete from",
            _ => "Update",
        },
    };
    format!("{verb} {}", write.table.name)
}

/// Each query of `write`, with what it is for.
fn roles(write: &BoundWrite) -> Vec<(String, QueryId)> {
    let mut roles = Vec::new();
    match &write.action {
        Action::Change(change) => roles.push(("Rows to write".into(), change.source)),
        Action::Insert(insert) => {
            match &insert.source {
                InsertSource::Query(query) => roles.push(("Rows to write".into(), *query)),
                InsertSource::Values(rows) => {
                    for (number, row) in (1..).zip(rows) {
                        roles.extend(
                            row.query.map(|query| (format!("Values of row {number}"), query)),
                        );
                    }
                }
            }
            let update = insert.on_conflict.as_ref().and_then(|clause| clause.update.as_ref());
            roles.extend(update.map(|(query, _)| ("On conflict".into(), *query)));
        }
    }
    roles.extend(write.returning.as_ref().map(|returning| ("Returning".into(), returning.query)));
    roles
}
