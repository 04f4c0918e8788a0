//! Sending each kind of statement to the code that runs it.

use sqlparser::ast::Statement as S;

use super::implicit::Effect;
use super::isolation::retry_on_conflict;
use super::settings::SetFor;
use super::{Footprint, Prepared, Route, Session};
use crate::error::{Error, Result};
use crate::execute::batches::Explain;
use crate::plan::statement::Body;
use crate::statements::context::{Call, Context};
use crate::statements::inspect::show;
use crate::statements::output::Output;
use crate::statements::resolver::Resolver;
use crate::statements::run::{self, Runnable};
use crate::statements::{copy, ddl, maintenance, write};
use crate::syntax::names::qualify;
use crate::syntax::parse::{CopySource, MaintenanceCommand, Statement, refuse};
use crate::syntax::tree;
use crate::txn::Txn;

pub(super) fn statement(
    session: &mut Session,
    prepared: &Prepared,
    call: Call<'_>,
) -> Result<Output> {
    let statement = &prepared.parsed.statement;
    session.begin_implicitly(|| Effect::of(prepared))?;
    if let Some(warning) = needless_end(session, statement) {
        return Ok(Output::warning(warning));
    }
    if let Some(outcome) = session.control(statement, call) {
        return outcome.map(|()| Output::default());
    }
    if !matches!(
        statement,
        Statement::Empty | Statement::Set { .. } | Statement::Show(_) | Statement::Connection(_)
    ) {
        session.prepare_snapshot()?;
    }
    let done = |outcome: Result<()>| outcome.map(|()| Output::default());
    match statement {
        Statement::Empty => Ok(Output::default()),
        Statement::Standard(statement) => standard(session, prepared, statement, call),
        Statement::Maintenance(maintenance) if session.in_transaction() => {
            Err(Error::active_transaction(format!(
                "{} cannot run inside a transaction",
                maintenance::keywords(maintenance)
            )))
        }
        // Temporary tables are in memory, and need no maintenance by the user.
        Statement::Maintenance(
            MaintenanceCommand::Flush(Some(table)) | MaintenanceCommand::Compact(Some(table)),
        ) if session.temporary.has(qualify(table)?)? => Ok(Output::default()),
        Statement::Maintenance(maintenance) => {
            done(maintenance::run(&session.state, maintenance, call))
        }
        Statement::Set { name, value, stored } => {
            let set_for = if *stored { SetFor::Database } else { SetFor::Connection };
            session.set(name, value.as_deref(), set_for, call)
        }
        Statement::ForeignKeys { on } => {
            session.foreign_keys = *on;
            Ok(Output::default())
        }
        Statement::Show(name) => session.read(call, |cx| show::setting(cx, name)),
        Statement::ShowTables => session.read(call, |cx| Ok(show::tables(cx))),
        Statement::ShowCreate(name) => session.read(call, |cx| show::create(cx, name)),
        Statement::Describe(name) => {
            session.read(call, |cx| show::describe(cx, &Resolver::new(cx), name))
        }
        Statement::Copy(copy) if copy.export => session.read(call, |cx| copy::export(cx, copy)),
        Statement::Copy(copy) => {
            let route = match &copy.source {
                CopySource::Table(name, _) => {
                    session.route(qualify(name)?, |_| Footprint::Large)?
                }
                CopySource::Query(_) => Route::HOME,
            };
            session.write(call, route, &|cx, txn| copy::import(cx, txn, copy))
        }
        Statement::Connection(statement) => session.run_for_connection(prepared, statement, call),
        definition => session.define(definition, call),
    }
}

/// Drivers end a transaction without knowing whether one is open, so that only warns.
fn needless_end(session: &Session, statement: &Statement) -> Option<&'static str> {
    let Statement::Standard(statement) = statement else { return None };
    let ends = matches!(
        **statement,
        S::Commit { chain: false, .. } | S::Rollback { chain: false, savepoint: None }
    );
    (ends && !session.in_transaction()).then_some("there is no transaction in progress")
}

fn standard(
    session: &mut Session,
    prepared: &Prepared,
    statement: &S,
    call: Call<'_>,
) -> Result<Output> {
    match statement {
        _ if let Some(locking) = prepared.locking.filter(|_| is_bound(statement)) => {
            // A statement that cannot be bound must not wait for the turn, nor take it.
            session.read(call, |cx| Runnable::new(cx, &prepared.plans, statement).map(drop))?;
            session.write(call, Route::Locking(locking), &|cx, txn| {
                run_bound(cx, txn, prepared, statement)
            })
        }
        S::Query(query) if !tree::writes(query) => run_query(session, prepared, statement, call),
        _ if is_bound(statement) => run_write(session, prepared, statement, call),
        S::Explain { analyze, verbose, statement, format, options, estimate, .. } => {
            let (mut analyze, mut verbose) = (*analyze, *verbose);
            for option in options.iter().flatten() {
                match (option.name.value.to_lowercase().as_str(), &option.arg) {
                    ("analyze", None) => analyze = true,
                    ("verbose", None) => verbose = true,
                    _ => {
                        return Err(Error::unsupported(format!(
                            "EXPLAIN does not support {option}"
                        )));
                    }
                }
            }
            refuse("EXPLAIN", &[(format.is_some(), "FORMAT"), (*estimate, "ESTIMATE")])?;
            if !is_bound(statement) {
                return Err(Error::unsupported(
                    "EXPLAIN takes a query, an INSERT, an UPDATE, a DELETE or a MERGE",
                ));
            }
            session.read(call, |cx| run::explain(cx, statement, Explain { analyze, verbose }))
        }
        _ => {
            ddl::require_known(statement)?;
            let output = session.define(&prepared.parsed.statement, call)?;
            if let S::CreateIndex(create) = statement
                && !(create.concurrently || session.in_transaction())
                && !session.temporary.has(qualify(&create.table_name)?)?
            {
                maintenance::finish_index(&session.state, &create.table_name, call);
            }
            Ok(output)
        }
    }
}

/// Whether `statement` is a query or a write of rows, which are what the binder knows.
pub(super) fn is_bound(statement: &S) -> bool {
    matches!(statement, S::Query(_) | S::Insert(_) | S::Update(_) | S::Delete(_) | S::Merge(_))
}

fn run_query(
    session: &mut Session,
    prepared: &Prepared,
    query: &S,
    call: Call<'_>,
) -> Result<Output> {
    let has_own_snapshot = !session.in_transaction();
    let read = || {
        session.read(call, |cx| {
            let runnable = Runnable::new(cx, &prepared.plans, query);
            if cx.changes_sequence.get() {
                return Ok(None);
            }
            let mut output = runnable?.result(cx)?;
            // A query has taken its snapshots of all shards before it gives a row.
            if let Some(batches) = output
                .batches
                .as_mut()
                .filter(|_| has_own_snapshot && cx.reader.has_sharded_tables())
            {
                batches.wait_for_first()?;
            }
            Ok(Some(output))
        })
    };
    let read = if has_own_snapshot { retry_on_conflict(read) } else { read() }?;
    match read {
        Some(output) => Ok(output),
        None => session.write(call, Route::HOME, &|cx, txn| run_bound(cx, txn, prepared, query)),
    }
}

fn run_write(
    session: &mut Session,
    prepared: &Prepared,
    statement: &S,
    call: Call<'_>,
) -> Result<Output> {
    let footprint = |session: &Session| footprint_of(session, prepared, statement, call);
    let route = match tree::written_table(statement).map(qualify) {
        Some(Ok(table)) => session.route(table, footprint)?,
        // Binding will say what is wrong with the name.
        _ => Route::HOME,
    };
    session.write(call, route, &|cx, txn| run_bound(cx, txn, prepared, statement))
}

/// A write's footprint follows from its plan, which is made again later if this one is outdated.
fn footprint_of(
    session: &Session,
    prepared: &Prepared,
    statement: &S,
    call: Call<'_>,
) -> Footprint {
    let (plans, settings) = (&prepared.plans, &session.state.settings);
    // With a search path, the statement is planned for another catalog than the stored one.
    let catalog = session.settings.catalog().filter(|_| settings.search_path.is_none());
    let is_quick = (settings.short_path && catalog.is_some_and(|own| plans.is_always_quick(own)))
        || matches!(
            session.plan_ahead(call, |cx| plans.get(cx, statement)),
            Ok(Some(planned)) if planned.is_quick()
        );
    let has_more_rows = prepared.parsed.more_rows.as_deref().is_some_and(|rows| !rows.is_empty());
    if is_quick && !has_more_rows { Footprint::Small } else { Footprint::Large }
}

/// Runs a query or a write of rows in `txn`.
fn run_bound(
    cx: &Context<'_>,
    txn: &mut Txn,
    prepared: &Prepared,
    statement: &S,
) -> Result<Output> {
    let runnable = Runnable::new(cx, &prepared.plans, statement)?;
    let more_rows = prepared.parsed.more_rows.as_deref().unwrap_or_default();
    match &runnable.planned.body {
        Body::Query => runnable.result(cx),
        _ => write::run(cx, txn, &runnable, more_rows),
    }
}
