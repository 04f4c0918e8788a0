//! One connection: its settings, its open transaction, and how each statement gets a transaction.

mod arrow_input;
pub(crate) mod execute;

use std::sync::Arc;

use parking_lot::Mutex;
use sqlparser::ast;

use super::dumps::{self, Postponed};
use crate::catalog::{Catalog, Object};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Interrupter;
use crate::statements::context::{Call, ConnectionState, Context, Intent};
use crate::statements::instance::Instance;
use crate::statements::output::Output;
use crate::statements::settings::{Access, Settings, Values};
use crate::statements::{settings, views};
use crate::syntax::parse;
use crate::syntax::parse::{Parsed, Statement, refuse};
use crate::txn::{SavepointState, Txn, run_sharded};
use crate::value::{Value, same_name};

/// A parsed statement, with what was planned from it for as long as the catalog stays the same.
pub(crate) struct Prepared {
    pub parsed: Parsed,
    pub(crate) plan: Mutex<Option<execute::CachedPlan>>,
}

impl Prepared {
    pub fn new(parsed: Parsed) -> Self {
        Self { parsed, plan: Mutex::new(None) }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        let plan = self.plan.get_mut().take();
        self.parsed.with_stack(|| drop(plan));
    }
}

pub(crate) struct Session {
    pub state: ConnectionState,
    /// From `SET`.
    values: Values,
    /// The catalog and the count of the handle's changes from which `settings` were worked out.
    resolved_for: Option<(Arc<Catalog>, u64)>,
    open: Option<OpenTransaction>,
    /// From `PRAGMA foreign_keys`.
    pub(crate) foreign_keys: bool,
}

struct OpenTransaction {
    txn: Txn,
    read_only: bool,
    savepoints: Vec<(String, SavepointState)>,
    postponed: Vec<Postponed>,
}

/// One attempt at a writing statement.
pub(crate) type Write<'a> = &'a dyn Fn(&Context<'_>, &mut Txn) -> Result<Output>;

impl Session {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self {
            state: ConnectionState::new(instance),
            values: Values::new(),
            resolved_for: None,
            open: None,
            foreign_keys: true,
        }
    }

    pub fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    pub fn roll_back(&mut self) {
        self.open = None;
    }

    /// The definitions that wait for the commit. `None` if none can, as a savepoint could not undo it.
    pub(crate) fn postponed(&mut self) -> Option<&mut Vec<Postponed>> {
        self.open.as_mut().filter(|open| open.savepoints.is_empty()).map(|open| &mut open.postponed)
    }

    /// Parses one statement, in the connection's dialect.
    pub fn prepare(&mut self, sql: &str) -> Result<Prepared> {
        self.resolve_settings()?;
        parse::single(sql, self.state.settings.dialect).map(Prepared::new)
    }

    /// Parses and runs one statement.
    pub fn run_sql(&mut self, sql: &str, params: &[Value], stop: &Interrupter) -> Result<Output> {
        let prepared = self.prepare(sql)?;
        self.run(&prepared, params, stop)
    }

    /// Runs each statement of `sql` to its end, stopping at the first error.
    pub fn run_script(&mut self, sql: &str, interrupter: &Interrupter) -> Result<()> {
        if !parse::is_sqlite_dump(sql) {
            return self.run_each(sql, interrupter);
        }
        let was_in_transaction = self.in_transaction();
        let (values, foreign_keys) = (self.values.clone(), self.foreign_keys);
        // Keys that SQLite keeps apart, such as 1 and '1', must not replace each other here.
        for (name, value) in [("dialect", "sqlite"), ("on_conflict", "error")] {
            self.values.insert(name.into(), value.into());
        }
        self.resolved_for = None;
        let outcome = self.run_each(sql, interrupter);
        if outcome.is_err() && !was_in_transaction {
            self.roll_back();
        }
        (self.values, self.resolved_for) = (values, None);
        // A dump does not turn foreign keys back on by itself.
        self.foreign_keys |= foreign_keys && !self.in_transaction();
        outcome
    }

    fn run_each(&mut self, sql: &str, interrupter: &Interrupter) -> Result<()> {
        self.resolve_settings()?;
        parse::script(sql, self.state.settings.dialect).try_for_each(|parsed| {
            self.run(&Prepared::new(parsed?), &[], interrupter)?.finish().map(drop)
        })
    }

    pub fn run(
        &mut self,
        prepared: &Prepared,
        params: &[Value],
        interrupter: &Interrupter,
    ) -> Result<Output> {
        let expected = prepared.parsed.parameters.len();
        if params.len() != expected {
            return Err(Error::invalid(format!(
                "the statement takes {expected} parameters, but was given {}",
                params.len()
            )));
        }
        self.guarded(interrupter, |session, interrupter| {
            prepared
                .parsed
                .with_stack(|| execute::statement(session, prepared, Call { params, interrupter }))
        })
    }

    /// Runs `work` under the current settings. A panic, which is a bug, ends the transaction and
    /// not the program.
    pub fn guarded<T>(
        &mut self,
        interrupter: &Interrupter,
        work: impl FnOnce(&mut Self, &Interrupter) -> Result<T>,
    ) -> Result<T> {
        self.resolve_settings()?;
        self.state.clock.begin_statement();
        let interrupter = interrupter.with_timeout(self.state.settings.statement_timeout);
        interrupter.check()?;
        let _entered = interrupter.enter();
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(self, &interrupter)));
        self.state.pipes.forget();
        outcome.unwrap_or_else(|_| {
            self.roll_back();
            Err(Error::internal("the statement panicked, and its transaction was rolled back"))
        })
    }

    fn resolve_settings(&mut self) -> Result<()> {
        let catalog = self.open.as_ref().map_or_else(
            || self.state.instance.shard.last_catalog(),
            |open| open.txn.catalog().clone(),
        );
        let changes = self.state.instance.changes();
        if !self
            .resolved_for
            .as_ref()
            .is_some_and(|(seen, count)| Arc::ptr_eq(seen, &catalog) && *count == changes)
        {
            let had_file_access = self.state.settings.file_access;
            self.state.settings = self.state.instance.settings(&catalog.settings, &self.values)?;
            self.state.settings.file_access &= had_file_access;
            self.state.instance.retune()?;
            self.resolved_for = Some((catalog, changes));
        }
        Ok(())
    }

    /// `SET`, or with `stored`, `ALTER DATABASE SET`.
    pub(crate) fn set(
        &mut self,
        name: &str,
        value: Option<&str>,
        stored: bool,
        call: Call<'_>,
    ) -> Result<Output> {
        let mut trial = self.state.settings.clone();
        trial.set(
            name,
            &value.map_or_else(|| Settings::default().get(name), |value| Ok(value.into()))?,
        )?;
        if name == "access" {
            return Err(Error::invalid("access can be set only when the database is opened"));
        }
        if trial.file_access && !self.state.settings.file_access {
            return Err(Error::invalid("file_access cannot be turned on again by SQL"));
        }
        let assign = |values: &mut Values, value: Option<&str>| match value {
            Some(value) => values.insert(name.into(), value.into()),
            None => values.remove(name),
        };
        if name == "workers"
            && !trial.workers.is_empty()
            && (stored || !self.state.settings.file_access)
        {
            return Err(Error::invalid(
                "workers cannot be stored in the database, or set with file_access off",
            ));
        }
        if name == "history" && !stored && self.state.settings.access == Access::ReadOnly {
            self.state.instance.shard.want_history(value.map(|_| trial.history));
        } else if stored || (name == "history" && value.is_some()) {
            let wanted = self.state.instance.shard.wanted_history();
            if name == "history" {
                self.state.instance.shard.want_history(None);
            }
            let written = self.write(call, false, &|_, txn| {
                if stored || txn.catalog().history()? != trial.history {
                    assign(&mut txn.catalog_mut().settings, value);
                }
                Ok(Output::default())
            });
            written.inspect_err(|_| self.state.instance.shard.want_history(wanted))?;
            // So that it applies at once. A transaction may still roll back, and could not undo this.
            if !self.in_transaction() {
                self.values.remove(name);
                self.state.instance.set(name, None)?;
            }
        } else if settings::is_shared(name) {
            self.state.instance.set(
                name,
                value.or(self.state.instance.opened_with.get(name).map(String::as_str)),
            )?;
        } else {
            assign(&mut self.values, value);
        }
        self.resolved_for = None;
        self.resolve_settings().map(|()| Output::default())
    }

    /// Runs a statement that only reads.
    pub(crate) fn read<T>(
        &self,
        call: Call<'_>,
        work: impl FnOnce(&Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let reader = match &self.open {
            Some(open) => open.txn.reader(),
            None => Txn::read_only(&self.state.instance.shard)?.reader(),
        };
        work(&Context::new(&self.state, reader, call, Intent::Read))
    }

    /// Plans a write for the catalog as it was last seen.
    pub(crate) fn plan_ahead<T>(&self, call: Call<'_>, plan: impl FnOnce(&Context<'_>) -> T) -> T {
        plan(&Context::new(
            &self.state,
            Txn::for_planning(&self.state.instance.shard).reader(),
            call,
            Intent::Read,
        ))
    }

    /// Whether a statement that writes to `table` must leave the home shard unclaimed.
    pub(crate) fn is_sharded(&self, table: &str) -> Result<bool> {
        let is_in = |catalog: &Catalog| matches!(catalog.find(table), Some(Object::Table(table)) if table.sharding.is_some());
        let shard = &self.state.instance.shard;
        match (&self.open, &self.resolved_for) {
            (Some(open), _) => Ok(is_in(open.txn.catalog())),
            (None, Some((catalog, _))) if shard.is_writer() || is_in(catalog) => Ok(is_in(catalog)),
            (None, _) => {
                shard.look_for_commits()?;
                Ok(is_in(&shard.snapshot()?.state.catalog))
            }
        }
    }

    /// Runs a statement that writes rows to `table`.
    pub(crate) fn write_rows(
        &mut self,
        table: &str,
        call: Call<'_>,
        quick: bool,
        work: Write<'_>,
    ) -> Result<Output> {
        if self.is_sharded(table)? {
            self.write_sharded(call, work)
        } else {
            self.write(call, quick, work)
        }
    }

    pub(crate) fn write_sharded(&mut self, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        self.require_writable()?;
        self.write_in_transaction(call, work).unwrap_or_else(|| {
            let (home, interrupt) = (&self.state.instance.shard, &|| call.interrupter.check());
            run_sharded(home, self.state.settings.durability, interrupt, &|txn| {
                self.attempt(txn, call, work)
            })
        })
    }

    fn require_writable(&self) -> Result<()> {
        if self.state.settings.access == Access::ReadOnly {
            return self.state.instance.shard.check_writable();
        }
        match self.open.as_ref().is_some_and(|open| open.read_only) {
            true => Err(Error::new(ErrorKind::ReadOnly, "the transaction is read-only")),
            false => Ok(()),
        }
    }

    /// `None` if no transaction is open.
    fn write_in_transaction(&mut self, call: Call<'_>, work: Write<'_>) -> Option<Result<Output>> {
        let mut open = self.open.take()?;
        let start = open.txn.savepoint();
        let output = self.attempt(&mut open.txn, call, work);
        let output = output.and_then(|output| open.txn.claim_written().map(|()| output));
        if output.is_err()
            && let Err(error) = open.txn.roll_back_to(&start)
        {
            return Some(Err(error));
        }
        self.open = Some(open);
        Some(output)
    }

    /// Runs a statement that writes to the home shard: in the open transaction, or else in one of its own.
    ///
    /// On its own it cannot fail with a conflict. If it is `quick` it runs under the gate from the
    /// start. Otherwise it runs beside other writers, and under the gate only if that conflicts.
    pub(crate) fn write(&mut self, call: Call<'_>, quick: bool, work: Write<'_>) -> Result<Output> {
        let (shard, interrupt) = (&self.state.instance.shard.clone(), &|| call.interrupter.check());
        self.require_writable()?;
        self.open.iter().try_for_each(|open| open.txn.require_no_member())?;
        shard.admit()?;
        if let Some(outcome) = self.write_in_transaction(call, work) {
            return outcome;
        }
        if !(quick && shard.is_writer()) {
            match self.write_beside_others(call, work) {
                Err(error) if error.kind() == ErrorKind::Conflict => self.resolve_settings()?,
                outcome => return outcome,
            }
        }
        let mut gate = shard.gate()?;
        let mut txn = Txn::exclusive(shard, &gate);
        let output = self.attempt_alone(&mut txn, call, work).and_then(|output| {
            txn.commit_exclusive(&mut gate, self.state.settings.durability, interrupt)
                .map(|()| output)
        });
        let has_committed = gate.has_committed();
        gate.open()?;
        if !has_committed {
            shard.confirm_tenure()?;
        }
        output
    }

    fn write_beside_others(&mut self, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let shard = self.state.instance.shard.clone();
        if !shard.is_writer() {
            shard.look_for_commits()?;
        }
        let mut txn = Txn::lone(&shard)?;
        // Taking the snapshot may have shown that another writer took over, or stored settings.
        shard.check_writable()?;
        self.resolve_settings()?;
        let output = self.attempt_alone(&mut txn, call, work)?;
        txn.commit(self.state.settings.durability, &|| call.interrupter.check()).map(|()| output)
    }

    fn attempt_alone(&self, txn: &mut Txn, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let output = self.attempt(txn, call, work)?;
        views::derive_log_rows(&self.state, txn, call).map(|()| output)
    }

    fn attempt(&self, txn: &mut Txn, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        txn.meant_to_write = true;
        txn.set_foreign_keys(self.foreign_keys);
        let context = Context::new(&self.state, txn.reader(), call, Intent::Write);
        let output = work(&context, txn)?.collected()?;
        self.state
            .sequences
            .take_used()
            .into_iter()
            .for_each(|sequence| txn.note_key(sequence, i64::MIN));
        txn.require_one_shard().map(|()| output)
    }

    /// `BEGIN`, `COMMIT`, `ROLLBACK` and savepoints. `None` for any other statement.
    pub(crate) fn control(&mut self, statement: &Statement, call: Call<'_>) -> Option<Result<()>> {
        use ast::Statement as S;
        let Statement::Standard(statement) = statement else { return None };
        Some(match &**statement {
            S::StartTransaction { modes, modifier, statements, .. } => {
                refuse("BEGIN", &[(!statements.is_empty(), "a block of statements")])
                    .and_then(|()| self.begin(modes, *modifier))
            }
            S::Commit { chain: true, .. } | S::Rollback { chain: true, .. } => {
                Err(Error::unsupported("AND CHAIN is not supported"))
            }
            S::Commit { .. } => self.commit(call.interrupter),
            S::Rollback { savepoint: None, .. } => {
                self.open.take().map(drop).ok_or_else(|| no_transaction("ROLLBACK"))
            }
            S::Rollback { savepoint: Some(name), .. } => {
                self.find_savepoint(name).and_then(|(open, at)| {
                    open.savepoints.truncate(at + 1);
                    open.txn.roll_back_to(&open.savepoints[at].1)
                })
            }
            S::ReleaseSavepoint { name } => {
                self.find_savepoint(name).map(|(open, at)| open.savepoints.truncate(at))
            }
            S::Savepoint { name } => {
                let open = self.open.as_mut().ok_or_else(|| no_transaction("SAVEPOINT"));
                open.map(|open| open.savepoints.push((name.value.clone(), open.txn.savepoint())))
            }
            _ => return None,
        })
    }

    pub fn begin(
        &mut self,
        modes: &[ast::TransactionMode],
        modifier: Option<ast::TransactionModifier>,
    ) -> Result<()> {
        use ast::{
            TransactionAccessMode as AccessMode, TransactionIsolationLevel as Level,
            TransactionMode as Mode,
        };
        if self.open.is_some() {
            return Err(already_open());
        }
        // Weaker levels get snapshot isolation, which keeps all that they promise.
        if modes.contains(&Mode::IsolationLevel(Level::Serializable)) {
            return Err(Error::unsupported(
                "SERIALIZABLE is not supported: transactions have snapshot isolation, which allows write skew",
            ));
        }
        if matches!(
            modifier,
            Some(ast::TransactionModifier::Immediate | ast::TransactionModifier::Exclusive)
        ) {
            self.state.instance.shard.claim()?;
        }
        let read_only = modes.contains(&Mode::AccessMode(AccessMode::ReadOnly));
        let shard = &self.state.instance.shard;
        let txn = if read_only || self.state.settings.access == Access::ReadOnly {
            Txn::read_only(shard)?
        } else {
            // A write that finds nothing to change must have seen every commit before it.
            if !shard.is_writer() {
                shard.look_for_commits()?;
            }
            Txn::begin(shard)?
        };
        self.open =
            Some(OpenTransaction { txn, read_only, savepoints: Vec::new(), postponed: Vec::new() });
        Ok(())
    }

    /// The transaction ends, whether or not this succeeds.
    pub fn commit(&mut self, interrupter: &Interrupter) -> Result<()> {
        let postponed = self.open.as_mut().map(|open| std::mem::take(&mut open.postponed));
        let call = Call { params: &[], interrupter };
        let defined = dumps::catch_up(self, postponed.unwrap_or_default(), call);
        let open = self.open.take();
        defined?;
        let mut open = open.ok_or_else(|| no_transaction("COMMIT"))?;
        views::derive_log_rows(&self.state, &mut open.txn, call)?;
        open.txn.commit(self.state.settings.durability, &|| interrupter.check())
    }

    fn find_savepoint(&mut self, name: &ast::Ident) -> Result<(&mut OpenTransaction, usize)> {
        let open = self.open.as_mut().ok_or_else(|| no_transaction("a savepoint"))?;
        let at = open.savepoints.iter().rposition(|(saved, _)| same_name(saved, &name.value));
        at.map(|at| (open, at)).ok_or_else(|| {
            Error::no_such_savepoint(format!("savepoint \"{}\" not found", name.value))
        })
    }
}

pub(crate) fn already_open() -> Error {
    Error::active_transaction("a transaction is already open; use SAVEPOINT to nest one")
}

fn no_transaction(what: &str) -> Error {
    Error::no_active_transaction(format!("{what} needs an open transaction, and there is none"))
}
