//! The transaction that `BEGIN` opens: its savepoints, its statements, and its end.

use sqlparser::ast;
use sqlparser::ast::TransactionAccessMode::ReadWrite;

use super::isolation::Modes;
use super::open::{OpenTransaction, already_open, no_transaction};
use super::{Route, Session};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Interrupter;
use crate::statements::context::{Call, ConnectionState, Context};
use crate::statements::output::Output;
use crate::statements::{live, views};
use crate::syntax::parse::{Statement, refuse};
use crate::txn::Txn;
use crate::value::same_name;

/// A statement that writes, ready to run in any transaction.
pub(crate) type Write<'a> = &'a dyn Fn(&Context<'_>, &mut Txn) -> Result<Output>;

/// Tells apart the transactions of one session.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TransactionId(u64);

pub(super) fn commit(
    connection: &ConnectionState,
    txn: &mut Txn,
    stop: &Interrupter,
) -> Result<()> {
    let keep = live::keeper(connection, stop);
    txn.commit(connection.settings.durability, &keep, &|| stop.check())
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
    /// alone is undone. The transaction is lost only if that fails too, or `FOR UPDATE` conflicts.
    pub(super) fn write_in_transaction(
        &mut self,
        mut open: Box<OpenTransaction>,
        call: Call<'_>,
        route: Route,
        work: Write<'_>,
    ) -> Result<Output> {
        let (had_turn, mut start) = (open.txn.has_turn(), None);
        let outcome = self.run_isolated(&mut open, call, route, &mut |session, txn| {
            start = Some(txn.savepoint());
            let output = session.run_in(txn, call, work)?;
            txn.claim_written().map(|()| output)
        });
        if let Err(error) = &outcome {
            if let Some(start) = &start {
                open.txn.roll_back_to(start)?;
            }
            let is_lost = error.kind() == ErrorKind::Conflict && matches!(route, Route::Locking(_));
            if is_lost || !had_turn {
                open.txn.give_up_turn()?;
            }
            if is_lost {
                self.conflicts.note(&outcome);
                return outcome;
            }
        }
        self.open = Some(open);
        outcome
    }

    /// Runs a statement in `txn` to its end, so that its result is computed before any commit.
    pub(super) fn run_in(&self, txn: &mut Txn, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        txn.meant_to_write = true;
        txn.set_foreign_keys(self.foreign_keys);
        let output = self.run_as_seen(txn, call, work)?;
        // The commit must log each sequence that `nextval` or `setval` moved.
        for sequence in self.state.sequences.take_used() {
            txn.home.note_key(sequence, i64::MIN);
        }
        live::keep_up(&self.state, txn, call.interrupter)?;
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
        if self.open.is_some() {
            return Err(already_open());
        }
        let Modes { isolation, access } = Modes::of(modes);
        let isolation = isolation.unwrap_or(self.state.settings.isolation);
        let access = access.unwrap_or(ReadWrite);
        let is_immediate = matches!(
            modifier,
            Some(ast::TransactionModifier::Immediate | ast::TransactionModifier::Exclusive)
        );
        let txn = match is_immediate || (access == ReadWrite && self.conflicts.is_starving()) {
            true => self.begin_with_turn(isolation)?,
            false => self.begin_without_turn(isolation, access)?,
        };
        let savepoints = Vec::new();
        let open = OpenTransaction { txn, access, isolation, has_read: false, savepoints };
        self.open = Some(Box::new(open));
        self.last_transaction.0 += 1;
        Ok(())
    }

    /// The transaction ends, whether or not this succeeds, unless it only waited too long for the turn.
    pub fn commit(&mut self, interrupter: &Interrupter) -> Result<()> {
        let mut open = self.open.take().ok_or_else(|| no_transaction("COMMIT"))?;
        let call = Call { params: &[], interrupter };
        let before = (!open.txn.has_turn()).then(|| open.txn.savepoint());
        views::derive_log_rows(&self.state, &mut open.txn, call)?;
        let commit = || commit(&self.state, &mut open.txn, interrupter);
        let outcome = self.temporary.commit_after(interrupter, commit);
        match (&outcome, before) {
            (Err(error), Some(before)) if error.kind() == ErrorKind::Busy => {
                open.txn.roll_back_to(&before)?;
                self.open = Some(open);
            }
            // The turn would not spare a sharded table its conflicts.
            _ if open.txn.has_written_members() => {}
            _ => self.conflicts.note(&outcome),
        }
        outcome
    }

    fn find_savepoint(&mut self, name: &ast::Ident) -> Result<(&mut OpenTransaction, usize)> {
        let open = self.open.as_deref_mut().ok_or_else(|| no_transaction("a savepoint"))?;
        let at = open.savepoints.iter().rposition(|(saved, _)| same_name(saved, &name.value));
        at.map(|at| (open, at)).ok_or_else(|| {
            Error::no_such_savepoint(format!("savepoint \"{}\" not found", name.value))
        })
    }
}
