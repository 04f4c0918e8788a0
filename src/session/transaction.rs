//! The transaction that `BEGIN` opens: its savepoints, its statements, and its end.

use sqlparser::ast;

use super::Session;
use crate::error::{Error, Result};
use crate::interrupt::Interrupter;
use crate::statements::context::{Call, Context};
use crate::statements::output::Output;
use crate::statements::settings::Access;
use crate::statements::views;
use crate::syntax::parse::{Statement, refuse};
use crate::txn::{SavepointState, Txn};
use crate::value::same_name;

/// A statement that writes, ready to run in any transaction.
pub(crate) type Write<'a> = &'a dyn Fn(&Context<'_>, &mut Txn) -> Result<Output>;

/// Tells apart the transactions of one session.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TransactionId(u64);

pub(super) struct OpenTransaction {
    pub txn: Txn,
    pub read_only: bool,
    /// Oldest first, each with its name.
    savepoints: Vec<(String, SavepointState)>,
}

impl Session {
    pub fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// The open transaction, if there is one.
    pub fn transaction_id(&self) -> Option<TransactionId> {
        self.open.as_ref().map(|_| self.last_transaction)
    }

    pub fn has_savepoints(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !open.savepoints.is_empty())
    }

    /// Ends the open transaction, if there is one, without its changes.
    pub fn roll_back(&mut self) {
        self.open = None;
    }

    /// Runs a statement in `open`, which stays the session's transaction. If the statement fails, it
    /// alone is undone. Only if that fails too is the transaction lost.
    pub(super) fn write_in_transaction(
        &mut self,
        mut open: OpenTransaction,
        call: Call<'_>,
        work: Write<'_>,
    ) -> Result<Output> {
        let start = open.txn.savepoint();
        let outcome = self.run_in(&mut open.txn, call, work);
        let outcome = outcome.and_then(|output| open.txn.claim_written().map(|()| output));
        if outcome.is_err() {
            open.txn.roll_back_to(&start)?;
        }
        self.open = Some(open);
        outcome
    }

    /// Runs a statement in `txn` to its end, so that its result is in memory before any commit.
    pub(super) fn run_in(&self, txn: &mut Txn, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        txn.meant_to_write = true;
        txn.set_foreign_keys(self.foreign_keys);
        let output = self.run_as_seen(txn, call, work)?;
        // The commit must log each sequence that `nextval` or `setval` moved.
        for sequence in self.state.sequences.take_used() {
            txn.home.note_key(sequence, i64::MIN);
        }
        txn.require_one_shard()?;
        Ok(output)
    }

    /// `BEGIN`, `COMMIT`, `ROLLBACK` and savepoints. `None` for any other statement.
    pub(super) fn control(&mut self, statement: &Statement, call: Call<'_>) -> Option<Result<()>> {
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
            S::Rollback { savepoint: Some(name), .. } => self
                .find_savepoint(name)
                .and_then(|(open, at)| {
                    open.savepoints.truncate(at + 1);
                    open.txn.roll_back_to(&open.savepoints[at].1).map(|()| at)
                })
                .and_then(|at| self.temporary.roll_back_to(at)),
            S::ReleaseSavepoint { name } => {
                self.find_savepoint(name).map(|(open, at)| open.savepoints.truncate(at))
            }
            S::Savepoint { name } => {
                let open = self.open.as_mut().ok_or_else(|| no_transaction("SAVEPOINT"));
                open.map(|open| {
                    self.temporary.save(open.savepoints.len());
                    open.savepoints.push((name.value.clone(), open.txn.savepoint()))
                })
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
            self.state.instance.database.home.claim()?;
        }
        let read_only = modes.contains(&Mode::AccessMode(AccessMode::ReadOnly));
        let database = &self.state.instance.database;
        let txn = if read_only || self.state.settings.access == Access::ReadOnly {
            Txn::read_only(database)?
        } else {
            // A write that finds nothing to change must have seen every commit before it.
            if !database.home.is_writer() {
                database.home.look_for_commits()?;
            }
            Txn::begin(database)?
        };
        self.open = Some(OpenTransaction { txn, read_only, savepoints: Vec::new() });
        self.last_transaction.0 += 1;
        Ok(())
    }

    /// `SET TRANSACTION`.
    pub(super) fn set_transaction(&mut self, modes: &[ast::TransactionMode]) -> Result<Output> {
        use ast::{
            TransactionAccessMode as AccessMode, TransactionIsolationLevel as Level,
            TransactionMode as Mode,
        };
        let Some(open) = &mut self.open else {
            return Ok(Output::warning("SET TRANSACTION has no effect outside a transaction"));
        };
        refuse(
            "SET TRANSACTION",
            &[
                (modes.contains(&Mode::IsolationLevel(Level::Serializable)), "SERIALIZABLE"),
                (
                    open.read_only && modes.contains(&Mode::AccessMode(AccessMode::ReadWrite)),
                    "READ WRITE after READ ONLY",
                ),
            ],
        )?;
        open.read_only |= modes.contains(&Mode::AccessMode(AccessMode::ReadOnly));
        Ok(Output::default())
    }

    /// The transaction ends, whether or not this succeeds.
    pub fn commit(&mut self, interrupter: &Interrupter) -> Result<()> {
        let mut open = self.open.take().ok_or_else(|| no_transaction("COMMIT"))?;
        let call = Call { params: &[], interrupter };
        views::derive_log_rows(&self.state, &mut open.txn, call)?;
        let commit = || open.txn.commit(self.state.settings.durability, &|| interrupter.check());
        self.temporary.commit_after(interrupter, commit)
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
