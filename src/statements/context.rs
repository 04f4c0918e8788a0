//! What one statement reads with: a moment of the database, its parameters and its settings.

use std::cell::Cell;
use std::sync::Arc;

use sqlparser::ast::{self, ObjectName};

use super::output::{Batches, Output};
use super::scope::{Provider, Scope};
use super::settings::Settings;
use crate::catalog::Table;
use crate::error::Result;
use crate::execute::batches::plan::Plan;
use crate::interrupt::Interrupter;
use crate::plan::planner::{Planner, Workers};
use crate::session::{Call, Session};
use crate::syntax::parse::{at, object_name};
use crate::txn::Reader;
use crate::value::Value;

pub(crate) struct Context<'a> {
    pub session: &'a Session,
    /// The database as the statement found it. A statement does not read its own writes.
    pub reader: Reader,
    pub params: &'a [Value],
    pub interrupter: &'a Interrupter,
    /// Whether it is part of a transaction that will commit.
    pub writes: bool,
    /// Set when planning has bound a function to this statement, so that no other may use the plan.
    pub binds_functions: Cell<bool>,
    /// Rows in memory that all of the statement's queries can name.
    pub temporary: Vec<(String, Provider)>,
}

impl<'a> Context<'a> {
    pub fn new(session: &'a Session, reader: Reader, call: Call<'a>, writes: bool) -> Self {
        Self {
            session,
            reader,
            params: call.params,
            interrupter: call.interrupter,
            writes,
            binds_functions: Cell::new(false),
            temporary: Vec::new(),
        }
    }

    /// The same statement at another moment.
    pub fn at(&self, reader: Reader) -> Self {
        Self {
            reader,
            binds_functions: Cell::new(false),
            temporary: self.temporary.clone(),
            ..*self
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.session.settings
    }

    pub fn check(&self) -> Result<()> {
        self.interrupter.check()
    }

    pub fn table(&self, name: &ObjectName) -> Result<&Arc<Table>> {
        let name = object_name(name)?;
        self.reader.catalog().table(&name.value).map_err(at(name))
    }

    pub fn with_planner<T>(
        &self,
        scope: &Scope<'_>,
        plan: impl FnOnce(&Planner<'_>) -> Result<T>,
    ) -> Result<T> {
        let (instance, settings) = (&self.session.instance, self.settings());
        let workers = (!settings.workers.is_empty()).then(|| Workers {
            addresses: settings.workers.clone(),
            location: instance.address.clone(),
        });
        plan(&Planner::new(&instance.engine(settings)?, scope, self.params, workers))
    }

    pub fn plan(&self, scope: &Scope<'_>, query: ast::Query) -> Result<Plan> {
        self.with_planner(scope, |planner| planner.query(query))
    }

    pub fn start(&self, plan: Plan) -> Result<Batches> {
        Batches::start(&self.session.instance, plan, self.interrupter.clone())
    }

    pub fn output(&self, plan: Plan) -> Result<Output> {
        Ok(Output {
            columns: plan.columns().into(),
            batches: Some(self.start(plan)?),
            ..Output::default()
        })
    }

    pub fn query(&self, query: ast::Query) -> Result<Output> {
        self.output(self.plan(&Scope::new(self), query)?)
    }

    pub fn explain(&self, query: ast::Query, analyze: bool, verbose: bool) -> Result<Output> {
        self.output(
            self.with_planner(&Scope::new(self), |planner| {
                planner.explain(query, analyze, verbose)
            })?,
        )
    }
}
