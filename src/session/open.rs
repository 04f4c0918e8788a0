//! The state of the transaction that `BEGIN` has opened.

use sqlparser::ast::TransactionAccessMode;

use crate::error::Error;
use crate::txn::{Isolation, SavepointState, Txn};

pub(super) struct OpenTransaction {
    pub txn: Txn,
    pub access: TransactionAccessMode,
    pub isolation: Isolation,
    /// Whether a statement has read its snapshot, after which the level is fixed.
    pub has_read: bool,
    /// Oldest first, each with its name.
    pub savepoints: Vec<(String, SavepointState)>,
}

impl OpenTransaction {
    /// Whether each statement still gets a new snapshot, as under `READ COMMITTED` before any write.
    pub fn follows_commits(&self) -> bool {
        self.isolation == Isolation::ReadCommitted
            && !self.txn.has_turn()
            && !self.txn.has_changes()
    }

    /// Goes on in `txn`. It must have no changes, so its savepoints hold none either.
    pub fn restart(&mut self, txn: Txn) {
        self.txn = txn;
        self.reset_savepoints();
    }

    /// Makes every savepoint lead back to the transaction as it is now.
    pub fn reset_savepoints(&mut self) {
        for (_, state) in &mut self.savepoints {
            *state = self.txn.savepoint();
        }
    }
}

pub(crate) fn already_open() -> Error {
    Error::active_transaction("a transaction is already open; use SAVEPOINT to nest one")
}

pub(super) fn no_transaction(what: &str) -> Error {
    Error::no_active_transaction(format!("{what} needs an open transaction, and there is none"))
}
