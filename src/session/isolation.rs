//! When an open transaction takes the turn, and which snapshot each of its statements reads.
//!
//! ```text
//! serializable, snapshot    one snapshot; the turn at COMMIT, or at the first FOR UPDATE
//! read committed            a snapshot for each statement; the turn at the first write or FOR UPDATE
//! BEGIN IMMEDIATE           the turn at once, and then the snapshot
//! ```
//!
//! The *turn* is the right to commit next in the home shard, so nobody else commits there while a
//! transaction has it. One that takes its snapshot after the turn cannot conflict, and needs no newer
//! snapshot.

use std::time::{Duration, Instant};

use sqlparser::ast::TransactionAccessMode::{ReadOnly, ReadWrite};
use sqlparser::ast::{TransactionAccessMode, TransactionIsolationLevel, TransactionMode};

use super::open::OpenTransaction;
use super::settings::SetFor;
use super::{Footprint, Route, Session};
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{Gate, HeldFor};
use crate::statements::context::Call;
use crate::statements::live;
use crate::statements::output::Output;
use crate::statements::settings::{Access, Settings};
use crate::syntax::tree::Locking;
use crate::txn::{Isolation, Txn};

/// After this many conflicts in a row, a transaction that begins within [`RETRY_PERIOD`] of the last
/// takes the turn at once.
const CONFLICTS_BEFORE_TURN: u32 = 3;
const RETRY_PERIOD: Duration = Duration::from_secs(1);

const READ_ATTEMPTS: usize = 16;

/// Runs the statement once in a transaction.
type Attempt<'a> = &'a mut dyn FnMut(&Session, &mut Txn) -> Result<Output>;

/// The connection's latest conflicts, by which a loop that retries is kept from starving.
#[derive(Default)]
pub(super) struct ConflictStreak(Option<(u32, Instant)>);

impl ConflictStreak {
    /// Notes how a transaction has ended.
    pub fn note<T>(&mut self, outcome: &Result<T>) {
        let conflicted = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict);
        let count = self.0.map_or(0, |(count, _)| count);
        self.0 = conflicted.then(|| (count.saturating_add(1), Instant::now()));
    }

    pub fn is_starving(&self) -> bool {
        self.0.is_some_and(|(count, last)| {
            count >= CONFLICTS_BEFORE_TURN && last.elapsed() < RETRY_PERIOD
        })
    }
}

/// Calls `read` again while it conflicts. A read conflicts when a shard that it comes to late has no
/// version left that agrees with those that it has read already.
pub(super) fn retry_on_conflict<T>(mut read: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..READ_ATTEMPTS {
        match read() {
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            outcome => return outcome,
        }
    }
    read()
}

/// What `BEGIN` or `SET TRANSACTION` says.
#[derive(Default)]
pub(super) struct Modes {
    pub isolation: Option<Isolation>,
    pub access: Option<TransactionAccessMode>,
}

impl Modes {
    pub fn of(modes: &[TransactionMode]) -> Self {
        use TransactionIsolationLevel as Level;
        let mut given = Self::default();
        for mode in modes {
            match mode {
                TransactionMode::AccessMode(access) => given.access = Some(*access),
                TransactionMode::IsolationLevel(level) => {
                    given.isolation = Some(match level {
                        Level::Serializable => Isolation::Serializable,
                        Level::RepeatableRead | Level::Snapshot => Isolation::Snapshot,
                        Level::ReadCommitted | Level::ReadUncommitted => Isolation::ReadCommitted,
                    });
                }
            }
        }
        given
    }
}

impl Session {
    pub(super) fn begin_with_turn(&self, isolation: Isolation) -> Result<Txn> {
        let database = &self.state.instance.database;
        Ok(Txn::exclusive(database, database.home.gate(HeldFor::Transaction)?, isolation))
    }

    pub(super) fn begin_without_turn(
        &self,
        isolation: Isolation,
        access: TransactionAccessMode,
    ) -> Result<Txn> {
        let database = &self.state.instance.database;
        if access == ReadOnly || self.state.settings.access == Access::ReadOnly {
            let takes_all = isolation != Isolation::ReadCommitted;
            return retry_on_conflict(|| {
                let txn = Txn::read_only(database)?;
                if takes_all && txn.has_sharded_tables() {
                    txn.reader().take_all_shards()?;
                }
                Ok(txn)
            });
        }
        // A write that finds nothing to change must have seen every commit before it.
        if !database.home.is_writer() {
            database.home.look_for_commits()?;
        }
        let mut txn = Txn::begin(database, isolation)?;
        txn.home.is_interactive = isolation == Isolation::Serializable;
        Ok(txn)
    }

    /// Comes before each statement that may read rows or the catalog.
    pub(super) fn prepare_snapshot(&mut self) -> Result<()> {
        let Some(open) = &mut self.open else { return Ok(()) };
        open.has_read = true;
        if !open.follows_commits() {
            return Ok(());
        }
        open.restart(Txn::read_only(&self.state.instance.database)?);
        self.resolve_settings()
    }

    pub(super) fn gate_for(&self, locking: Locking, held_for: HeldFor) -> Result<Gate> {
        let home = &self.state.instance.database.home;
        match locking {
            Locking::Wait => home.gate(held_for),
            Locking::NoWait => home.gate_at_once(held_for),
        }
    }

    /// Runs a statement that writes or locks rows, with the turn if its level or its `route` wants that.
    pub(super) fn run_isolated(
        &mut self,
        open: &mut OpenTransaction,
        call: Call<'_>,
        route: Route,
        statement: Attempt<'_>,
    ) -> Result<Output> {
        let interrupt = || call.interrupter.check();
        match route {
            Route::Locking(locking) => {
                if open.follows_commits() {
                    self.restart_behind(open, self.gate_for(locking, HeldFor::Transaction)?)?;
                } else if !open.txn.has_turn() {
                    open.txn.hold(self.gate_for(locking, HeldFor::Transaction)?);
                }
                open.txn.lock_rows(&interrupt, |txn| statement(self, txn))
            }
            _ if !open.follows_commits() => statement(self, &mut open.txn),
            Route::Temporary => Err(Error::internal("a temporary table has no turn")),
            // The turn is the home shard's, and would not keep others from a sharded table.
            Route::Members => {
                open.restart(self.begin_without_turn(Isolation::Snapshot, ReadWrite)?);
                statement(self, &mut open.txn)
            }
            Route::Home(Footprint::Small) => {
                self.restart_behind(open, self.gate_for(Locking::Wait, HeldFor::Transaction)?)?;
                statement(self, &mut open.txn)
            }
            // It is not known to be valid, and may be long. So it runs before it takes the turn, and
            // again only if a commit has come between that could have changed its outcome.
            Route::Home(Footprint::Large) => {
                open.restart(self.begin_without_turn(Isolation::ReadCommitted, ReadWrite)?);
                let output = statement(self, &mut open.txn)?;
                let gate = self.gate_for(Locking::Wait, HeldFor::Transaction)?;
                self.resolve_settings()?;
                let keep = live::keeper(&self.state, call.interrupter);
                if open.txn.move_behind(gate, &keep, &interrupt)? {
                    return Ok(output);
                }
                open.reset_savepoints();
                statement(self, &mut open.txn)
            }
        }
    }

    fn restart_behind(&mut self, open: &mut OpenTransaction, gate: Gate) -> Result<()> {
        open.restart(Txn::exclusive(&self.state.instance.database, gate, open.isolation));
        self.resolve_settings()
    }

    /// `SET TRANSACTION`.
    pub(super) fn set_modes(&mut self, modes: &[TransactionMode]) -> Result<Output> {
        let Some(open) = &self.open else {
            return Ok(Output::warning("SET TRANSACTION has no effect outside a transaction"));
        };
        let given = Modes::of(modes);
        let isolation = given.isolation.unwrap_or(open.isolation);
        let access = given.access.unwrap_or(open.access);
        let begins_again =
            isolation != open.isolation || (open.access == ReadOnly && access == ReadWrite);
        if begins_again && (open.has_read || open.txn.has_changes()) {
            return Err(Error::active_transaction(
                "SET TRANSACTION must come before the transaction's first query",
            ));
        }
        let txn = (begins_again && !open.txn.has_turn())
            .then(|| self.begin_without_turn(isolation, access));
        if let Some(open) = &mut self.open {
            if let Some(txn) = txn {
                open.restart(txn?);
            }
            (open.isolation, open.access) = (isolation, access);
        }
        Ok(Output::default())
    }

    /// `SET SESSION CHARACTERISTICS AS TRANSACTION`.
    pub(super) fn set_default_modes(
        &mut self,
        modes: &[TransactionMode],
        call: Call<'_>,
    ) -> Result<()> {
        let Modes { isolation, access } = Modes::of(modes);
        if access == Some(ReadOnly) {
            return Err(Error::unsupported(
                "READ ONLY cannot be a connection's default; use BEGIN READ ONLY, or open with access = 'read_only'",
            ));
        }
        let Some(isolation) = isolation else { return Ok(()) };
        let level = Settings { isolation, ..Settings::default() }.get("isolation")?;
        self.set("isolation", Some(&level), SetFor::Connection, call).map(drop)
    }
}
