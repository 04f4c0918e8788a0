//! Sending each kind of statement to the code that runs it.

use std::sync::Arc;

use sqlparser::ast::{self, Statement as S};

use super::settings::SetFor;
use super::{Footprint, Prepared, Route, Session};
use crate::catalog::Catalog;
use crate::syntax::names::qualify;

use crate::error::{Error, Result};
use crate::execute::batches::Explain;
use crate::statements::context::{Call, Context};
use crate::statements::inspect::show;
use crate::statements::output::Output;
use crate::statements::resolver::Resolver;
use crate::statements::short::Select;
use crate::statements::short_search::RankedSearch;
use crate::statements::write::Dml;
use crate::statements::{copy, ddl, maintenance, write};
use crate::syntax::parse::{CopySource, Statement, refuse};
use crate::txn::Txn;

/// What was worked out from a statement, for one catalog and one value of `short_path`.
#[derive(Clone)]
pub(crate) struct CachedPlan {
    catalog: Arc<Catalog>,
    short_path: bool,
    plan: Planned,
}

#[derive(Clone)]
enum Planned {
    Select(Option<Arc<Select>>),
    Search(Arc<RankedSearch>),
    Dml(Arc<Dml>),
}

impl Prepared {
    fn plan(&self, cx: &Context<'_>, statement: &S) -> Result<Planned> {
        let (catalog, short_path) = (cx.reader.catalog(), cx.settings().short_path);
        let mut cached = self.plan.lock();
        if let Some(cached) = cached
            .as_ref()
            .filter(|c| Arc::ptr_eq(&c.catalog, catalog) && c.short_path == short_path)
        {
            return Ok(cached.plan.clone());
        }
        let plan = match statement {
            S::Query(query) => match Select::plan(cx, query) {
                None if let Some(search) = RankedSearch::plan(cx, query) => {
                    Planned::Search(Arc::new(search))
                }
                select => Planned::Select(select.map(Arc::new)),
            },
            other => Planned::Dml(Arc::new(Dml::plan(cx, other)?.with_more_rows(&self.parsed))),
        };
        *cached = Some(CachedPlan { catalog: catalog.clone(), short_path, plan: plan.clone() });
        Ok(plan)
    }
}

pub(crate) fn statement(
    session: &mut Session,
    prepared: &Prepared,
    call: Call<'_>,
) -> Result<Output> {
    let statement = &prepared.parsed.statement;
    if let Some(outcome) = session.control(statement, call) {
        return outcome.map(|()| Output::default());
    }
    let done = |outcome: Result<()>| outcome.map(|()| Output::default());
    match statement {
        Statement::Empty => Ok(Output::default()),
        Statement::Standard(statement) => standard(session, prepared, statement, call),
        Statement::Upkeep(upkeep) if session.in_transaction() => Err(Error::active_transaction(
            format!("{} cannot run inside a transaction", maintenance::keywords(upkeep)),
        )),
        Statement::Upkeep(upkeep) => done(maintenance::run(&session.state, upkeep, call)),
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
        definition => session.write(call, Route::HOME, &|cx, txn| ddl::run(cx, txn, definition)),
    }
}

fn standard(
    session: &mut Session,
    prepared: &Prepared,
    statement: &S,
    call: Call<'_>,
) -> Result<Output> {
    match statement {
        S::Query(query) if let Some(inner) = write::inside(query) => {
            let route = session.route(write::table_name(inner), |_| Footprint::Large)?;
            session.write(call, route, &|cx, txn| write::run_with(cx, txn, query))
        }
        S::Query(query) if prepared.parsed.uses_sequences => {
            session.write(call, Route::HOME, &|cx, _| {
                cx.output(Resolver::new(cx).plan((**query).clone())?)
            })
        }
        S::Query(query) => session.read(call, |cx| {
            let short = match prepared.plan(cx, statement)? {
                Planned::Select(Some(select)) => select.run(cx)?,
                Planned::Search(search) => search.run(cx)?,
                _ => None,
            };
            short.map_or_else(|| cx.output(Resolver::new(cx).plan((**query).clone())?), Ok)
        }),
        S::Insert(_) | S::Update(_) | S::Delete(_) | S::Merge(_) => {
            let run = |cx: &Context<'_>, txn: &mut Txn| match prepared.plan(cx, statement)? {
                Planned::Dml(dml) => dml.run(cx, txn),
                _ => Err(Error::internal("a write was planned as a query")),
            };
            // The footprint follows from the plan, which is made again if this one is outdated.
            let route = session.route(write::table_name(statement), |session| {
                match session.plan_ahead(call, |cx| prepared.plan(cx, statement)) {
                    Ok(Planned::Dml(dml)) if dml.is_quick() => Footprint::Small,
                    _ => Footprint::Large,
                }
            })?;
            session.write(call, route, &run)
        }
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
            let S::Query(query) = &**statement else {
                return Err(Error::unsupported("EXPLAIN takes only a query"));
            };
            session.read(call, |cx| {
                let resolver = Resolver::new(cx);
                let plan = resolver.plan(ast::Query::clone(query))?;
                cx.explain(plan, Explain { analyze, verbose })
            })
        }
        _ => {
            ddl::require_known(statement)?;
            let output = session.write(call, Route::HOME, &|cx, txn| {
                ddl::run(cx, txn, &prepared.parsed.statement)
            })?;
            if let S::CreateIndex(create) = statement
                && !(create.concurrently || session.in_transaction())
            {
                maintenance::finish_index(&session.state, &create.table_name, call);
            }
            Ok(output)
        }
    }
}
