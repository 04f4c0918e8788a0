//! One connection: its settings, its open transaction, and how each statement gets a transaction.
//!
//! A statement that reads gets the open transaction's view of the database, or else the newest
//! snapshot. One that writes goes through [`Session::write`]:
//!
//! ```text
//! after BEGIN    runs in the open transaction, and is undone alone if it fails     transaction.rs
//! otherwise      runs in a transaction of its own, and again if that conflicts     autocommit.rs
//! ```
//!
//! [`isolation`] says when a transaction takes the turn, and which snapshot a statement gets.

mod autocommit;
mod bulk;
mod connection;
mod describe;
mod execute;
mod implicit;
mod isolation;
mod open;
mod prepared;
mod route;
mod settings;
mod temporary;
mod transaction;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use self::isolation::ConflictStreak;
use self::open::OpenTransaction;
pub(crate) use self::open::already_open;
pub(crate) use self::prepared::Prepared;
use self::prepared::StatementCache;
pub(crate) use self::route::{Footprint, Route};
use self::settings::ConnectionSettings;
use self::temporary::TemporaryTables;
pub(crate) use self::transaction::{TransactionId, Write};
use crate::error::{Error, Result};
use crate::interrupt::Interrupter;
use crate::statements::context::{Call, ConnectionState, Context, Intent};
use crate::statements::instance::Instance;
use crate::statements::output::Output;
use crate::syntax::parse;
use crate::txn::{Reader, Txn};
use crate::value::Value;

pub(crate) struct Session {
    /// What its statements are given.
    pub state: ConnectionState,
    /// What `PRAGMA foreign_keys` last said.
    pub foreign_keys: bool,
    /// If it is off, a statement that needs a transaction begins one. See [`implicit`].
    pub autocommit: bool,
    settings: ConnectionSettings,
    statements: StatementCache,
    /// What `PREPARE` has named, in lower case.
    named: HashMap<String, Arc<Prepared>>,
    /// It is boxed because each write takes it out and puts it back.
    open: Option<Box<OpenTransaction>>,
    /// The id of the transaction that was begun last.
    last_transaction: TransactionId,
    /// The transaction that the clock, `SET LOCAL` and the temporary tables last knew of.
    followed: Option<TransactionId>,
    temporary: TemporaryTables,
    conflicts: ConflictStreak,
}

impl Session {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self {
            state: ConnectionState::new(instance),
            foreign_keys: true,
            autocommit: true,
            settings: ConnectionSettings::default(),
            statements: StatementCache::new(),
            named: HashMap::new(),
            open: None,
            last_transaction: TransactionId::default(),
            followed: None,
            temporary: TemporaryTables::default(),
            conflicts: ConflictStreak::default(),
        }
    }

    /// Parses one statement, in the connection's dialect.
    pub fn prepare(&mut self, sql: &str) -> Result<Prepared> {
        parse::single(sql, self.current_settings()?.dialect).map(Prepared::new)
    }

    /// Like [`prepare`](Self::prepare), but shares the statement with earlier texts that differ only
    /// in constants. If it has lifted any, it gives their values, which are then its parameters.
    pub fn prepare_cached(&mut self, sql: &str) -> Result<(Arc<Prepared>, Vec<Value>)> {
        let dialect = self.current_settings()?.dialect;
        self.statements.prepare(sql, dialect)
    }

    /// Does `work` as one statement: under the current settings, with one time for `now()`, and
    /// within `statement_timeout`. A panic, which is a bug, ends the transaction and not the program.
    pub fn guarded<T>(
        &mut self,
        interrupter: &Interrupter,
        work: impl FnOnce(&mut Self, &Interrupter) -> Result<T>,
    ) -> Result<T> {
        if self.open.is_none() {
            self.state.instance.database.home.see_other_writers()?;
        }
        self.state.clock.begin_statement();
        self.follow_transaction();
        self.resolve_settings()?;
        let mut interrupter = interrupter.with_timeout(self.state.settings.statement_timeout);
        interrupter.room = self.state.settings.tuning.function_bytes();
        interrupter.check()?;
        let _entered = interrupter.enter();
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(self, &interrupter)));
        self.state.pipes.forget();
        self.state.warnings.take();
        if let (Some(open), Ok(Err(error))) = (&self.open, &outcome) {
            open.txn.note_failure(error);
        }
        self.follow_transaction();
        outcome.unwrap_or_else(|_| {
            self.roll_back();
            Err(Error::internal("the statement panicked, and its transaction was rolled back"))
        })
    }

    /// Ends what lasts as long as a transaction, if that has ended or another has begun.
    fn follow_transaction(&mut self) {
        let open = self.transaction_id();
        if std::mem::replace(&mut self.followed, open) == open {
            return;
        }
        self.temporary.end_transaction();
        self.settings.end_transaction();
        match open {
            Some(_) => self.state.clock.begin_transaction(),
            None => self.state.clock.end_transaction(),
        }
    }

    /// Runs `prepared`. It must be called inside [`guarded`](Self::guarded).
    pub fn execute(&mut self, prepared: &Prepared, call: Call<'_>) -> Result<Output> {
        let expected = prepared.parsed.parameters.len();
        if call.params.len() != expected {
            return Err(Error::invalid(format!(
                "the statement takes {expected} parameters, but was given {}",
                call.params.len()
            )));
        }
        let outcome = prepared.parsed.with_stack(|| execute::statement(self, prepared, call));
        let warnings = self.state.warnings.take();
        match outcome {
            Ok(mut output) => {
                output.warnings.extend(warnings);
                Ok(Output { zone: self.state.settings.zone, ..output })
            }
            // A warning may hold the cause, as when `sum` cannot take a column that became text.
            Err(error) => {
                Err(warnings.iter().fold(error, |e, w| e.advice(format!("note that {w}"))))
            }
        }
    }

    /// Runs a statement that only reads.
    pub fn read<T>(
        &self,
        call: Call<'_>,
        work: impl FnOnce(&Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let reader = self.as_seen(self.permanent_reader()?)?;
        work(&Context::new(&self.state, reader, call, Intent::Read))
    }

    /// What a statement reads, leaving temporary tables aside.
    fn permanent_reader(&self) -> Result<Reader> {
        Ok(match &self.open {
            Some(open) => open.txn.reader(),
            None => Txn::read_only(&self.state.instance.database)?.reader(),
        })
    }

    /// Plans a write for the catalog as it was last seen, without asking the store for a newer one.
    pub fn plan_ahead<T>(
        &self,
        call: Call<'_>,
        plan: impl FnOnce(&Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let reader = self.as_seen(Txn::for_planning(&self.state.instance.database).reader())?;
        plan(&Context::new(&self.state, reader, call, Intent::Read))
    }
}
