//! Transactions that begin without `BEGIN`, on a connection whose autocommit is off.
//!
//! Under `READ COMMITTED` a query sees the same inside a transaction as outside, so only a write
//! begins one. At the other levels a query does too, or its reads would go unprotected.

use sqlparser::ast::Statement as S;

use super::{Prepared, Session};
use crate::error::Result;
use crate::syntax::parse::{ConnectionStatement, Statement};
use crate::syntax::tree;
use crate::txn::Isolation;

/// What a statement does, as far as that decides whether it needs a transaction.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// It stands outside transactions, or begins or ends one itself.
    None,
    Reads,
    /// It writes or locks, or sets something that lasts as long as a transaction.
    Writes,
}

impl Effect {
    pub fn of(prepared: &Prepared) -> Self {
        match &prepared.parsed.statement {
            Statement::Standard(statement) => match &**statement {
                S::StartTransaction { .. }
                | S::Commit { .. }
                | S::Rollback { .. }
                | S::ReleaseSavepoint { .. } => Self::None,
                S::Query(query) if prepared.locking.is_none() && !tree::writes(query) => {
                    Self::Reads
                }
                S::Explain { .. } => Self::Reads,
                _ => Self::Writes,
            },
            Statement::Connection(
                ConnectionStatement::SetLocal { .. }
                | ConnectionStatement::SetTransaction(_)
                | ConnectionStatement::SetConfig { is_local: true, .. },
            ) => Self::Writes,
            Statement::Copy(copy) if copy.export => Self::Reads,
            Statement::Empty
            | Statement::Maintenance(_)
            | Statement::Set { .. }
            | Statement::Connection(_)
            | Statement::ForeignKeys { .. }
            | Statement::Show(_)
            | Statement::ShowTables
            | Statement::ShowCreate(_)
            | Statement::Describe(_) => Self::None,
            _ => Self::Writes,
        }
    }
}

impl Session {
    /// Begins a transaction, if autocommit is off and the statement that is about to run needs one.
    pub(super) fn begin_implicitly(&mut self, effect: impl FnOnce() -> Effect) -> Result<()> {
        if self.autocommit || self.in_transaction() {
            return Ok(());
        }
        let is_needed = match effect() {
            Effect::None => false,
            Effect::Reads => self.state.settings.isolation != Isolation::ReadCommitted,
            Effect::Writes => true,
        };
        if is_needed {
            self.begin(&[], None)?;
            self.follow_transaction();
        }
        Ok(())
    }
}
