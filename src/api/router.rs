//! Sends a connection's statements to its session, or through the loader of dumps.

use std::sync::Arc;

use super::rows::Column;
use super::types::Type;
use crate::dumps::Loader;
use crate::dumps::script::{DumpSource, as_dump};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Interrupter;
use crate::session::{Prepared, Session};
use crate::statements::context::Call;
use crate::statements::instance::Instance;
use crate::statements::output::Output;
use crate::syntax::parse;
use crate::value::Value;

pub(super) struct Router {
    pub session: Session,
    loader: Loader,
}

impl Router {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self { session: Session::new(instance), loader: Loader::default() }
    }

    pub fn run(
        &mut self,
        prepared: &Prepared,
        params: &[Value],
        stop: &Interrupter,
    ) -> Result<Output> {
        run(&mut self.session, &mut self.loader, prepared, params, stop)
    }

    /// Runs `prepared` for each of `sets` of parameters, and gives the number of rows written.
    pub fn run_each(
        &mut self,
        prepared: &Prepared,
        sets: &[Vec<Value>],
        stop: &Interrupter,
    ) -> Result<u64> {
        if !self.loader.is_needed(&self.session)
            && let Some(count) = self.session.insert_each(prepared, sets, stop)?
        {
            return Ok(count);
        }
        sets.iter().map(|params| self.run(prepared, params, stop)?.finish()).sum()
    }

    /// Parses and runs one statement.
    pub fn run_sql(&mut self, sql: &str, params: &[Value], stop: &Interrupter) -> Result<Output> {
        let (prepared, constants) = self.session.prepare_cached(sql)?;
        if constants.is_empty() {
            return self.run(&prepared, params, stop);
        }
        if !params.is_empty() {
            let as_written = self.session.prepare(sql)?;
            return self.run(&as_written, params, stop);
        }
        self.run(&prepared, &constants, stop)
            .map_err(|error| self.error_as_written(error, sql, stop))
    }

    /// Texts that differ only in constants share one statement, whose errors have the positions of
    /// the first text and name parameters in place of constants. So the error is looked for again in
    /// `sql` as it was written.
    fn error_as_written(&mut self, error: Error, sql: &str, stop: &Interrupter) -> Error {
        use ErrorKind::{InvalidValue, NotFound, Syntax, Unsupported};
        if !matches!(error.kind(), InvalidValue | NotFound | Syntax | Unsupported) {
            return error;
        }
        let as_written = self.session.prepare(sql);
        match as_written.and_then(|prepared| self.session.describe(&prepared, stop)) {
            Err(own) if own.sqlstate() == error.sqlstate() => own,
            _ => error,
        }
    }

    /// Runs each statement of `sql` to its end, stopping at the first error.
    pub fn run_script(&mut self, sql: &str, stop: &Interrupter) -> Result<()> {
        let source = DumpSource::of(sql);
        let mut run_all = |session: &mut Session| {
            let dialect = session.current_settings()?.dialect;
            let mut run_one = |session: &mut Session, parsed| {
                run(session, &mut self.loader, &Prepared::new(parsed), &[], stop)?
                    .finish()
                    .map(drop)
            };
            // A dump of PostgreSQL has no transaction, so each run of its `INSERT`s is given one.
            let mut is_in_inserts = false;
            for parsed in parse::script(sql, dialect) {
                let parsed = parsed?;
                let is_insert = source == Some(DumpSource::Postgres) && parsed.is_insert();
                if is_insert != is_in_inserts && (is_in_inserts || !session.in_transaction()) {
                    run_one(
                        session,
                        parse::single(if is_insert { "BEGIN" } else { "COMMIT" }, dialect)?,
                    )?;
                    is_in_inserts = is_insert;
                }
                run_one(session, parsed)?;
            }
            if is_in_inserts { run_one(session, parse::single("COMMIT", dialect)?) } else { Ok(()) }
        };
        match source {
            Some(source) => as_dump(&mut self.session, source, run_all),
            None => run_all(&mut self.session),
        }
    }

    pub fn columns(&mut self, prepared: &Prepared, stop: &Interrupter) -> Result<Vec<Column>> {
        Ok(self.session.describe(prepared, stop)?.columns.iter().map(Column::new).collect())
    }

    pub fn parameter_types(
        &mut self,
        prepared: &Prepared,
        stop: &Interrupter,
    ) -> Result<Vec<Type>> {
        let description = self.session.describe(prepared, stop)?;
        Ok(description.parameters.iter().map(Type::from_internal).collect())
    }

    pub fn begin(&mut self, stop: &Interrupter) -> Result<()> {
        self.session.guarded(stop, |session, _| session.begin(&[], None))
    }

    pub fn commit(&mut self, stop: &Interrupter) -> Result<()> {
        self.session.guarded(stop, |session, interrupter| match self.loader.is_needed(session) {
            true => self.loader.commit(session, Call { params: &[], interrupter }).map(drop),
            false => session.commit(interrupter),
        })
    }
}

fn run(
    session: &mut Session,
    loader: &mut Loader,
    prepared: &Prepared,
    params: &[Value],
    stop: &Interrupter,
) -> Result<Output> {
    session.guarded(stop, |session, interrupter| {
        let call = Call { params, interrupter };
        if loader.is_needed(session) {
            loader.run(session, prepared, call)
        } else {
            loader.step_aside();
            session.execute(prepared, call)
        }
    })
}
