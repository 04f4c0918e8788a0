//! A statement outside a transaction, which commits by itself and is run again if it conflicts.
//!
//! It first runs on a snapshot, beside other writers, and takes a shard's gate only to commit. If
//! that conflicts, it runs again with the gate held from the start, so it cannot starve:
//!
//! ```text
//! home shard       beside others  ->  under the gate       a small write starts under the gate
//! member shards    beside others  ->  under the gates of all that it has written so far  ->  …
//! ```
//!
//! A shard is claimed only once there is something to commit in it. Every attempt belongs to one
//! call of [`Session::guarded`], so each sees the same time and the same input from pipes.

use super::Session;
use super::route::{Footprint, Route};
use super::transaction::{Write, commit};
use crate::error::{ErrorKind, Result};
use crate::shard::{Gate, HeldFor};
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::statements::views;
use crate::syntax::tree::Locking;
use crate::txn::{ContestedShards, Txn, attempt_in_members};

/// Each attempt after the first holds more gates or knows a later schema, so few are ever needed.
const MAX_ATTEMPTS: usize = 64;

/// How the statement is run next.
enum Attempt {
    BesideOthers,
    UnderHomeGate,
    /// Holding the gates of these shards, of which there are none at first.
    InMembers(ContestedShards),
}

impl Session {
    pub(super) fn autocommit(
        &mut self,
        call: Call<'_>,
        route: Route,
        work: Write<'_>,
    ) -> Result<Output> {
        let mut attempt = match route {
            // Taking the gate would claim the shard, before the statement is known to be valid.
            Route::Home(Footprint::Small) if self.state.instance.database.home.is_writer() => {
                Attempt::UnderHomeGate
            }
            Route::Locking(locking) => return self.lock_alone(call, locking, work),
            Route::Home(_) | Route::Temporary => Attempt::BesideOthers,
            Route::Members => Attempt::InMembers(ContestedShards::default()),
        };
        let mut attempts_left = MAX_ATTEMPTS;
        loop {
            attempts_left -= 1;
            let outcome = match &mut attempt {
                Attempt::BesideOthers => self.attempt_beside_others(call, work),
                Attempt::UnderHomeGate => self.attempt_under_gate(call, work),
                Attempt::InMembers(contested) => attempt_in_members(
                    &self.state.instance.database,
                    contested,
                    (self.state.settings.isolation, self.state.settings.durability),
                    &|| call.interrupter.check(),
                    &|txn| self.run_in(txn, call, work),
                ),
            };
            let conflicted =
                outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict);
            if !conflicted || attempts_left == 0 {
                return outcome;
            }
            match attempt {
                Attempt::BesideOthers => {
                    self.resolve_settings()?;
                    attempt = Attempt::UnderHomeGate;
                }
                // No commit came between, so the same route would meet the same conflict.
                Attempt::UnderHomeGate => return outcome,
                // The conflict may be with a change to the table, which the home shard logs.
                Attempt::InMembers(_) => self.state.instance.database.home.expire()?,
            }
        }
    }

    fn attempt_beside_others(&mut self, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let shard = self.state.instance.database.home.clone();
        if !shard.is_writer() {
            shard.look_for_commits()?;
        }
        let mut txn = Txn::begin(&self.state.instance.database, self.state.settings.isolation)?;
        // Taking the snapshot may have shown that another writer took over, or stored settings.
        shard.check_writable()?;
        self.resolve_settings()?;
        let output = self.run_whole(&mut txn, call, work)?;
        commit(&self.state, &mut txn, call.interrupter)?;
        Ok(output)
    }

    fn attempt_under_gate(&self, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let gate = self.state.instance.database.home.gate(HeldFor::Statement)?;
        self.commit_behind(gate, call, |txn| self.run_whole(txn, call, work))
    }

    fn lock_alone(&self, call: Call<'_>, locking: Locking, work: Write<'_>) -> Result<Output> {
        self.commit_behind(self.gate_for(locking, HeldFor::Statement)?, call, |txn| {
            txn.lock_rows(&|| call.interrupter.check(), |txn| self.run_whole(txn, call, work))
        })
    }

    /// Runs `statement` in a transaction that holds `gate`, and commits that.
    fn commit_behind(
        &self,
        gate: Gate,
        call: Call<'_>,
        statement: impl FnOnce(&mut Txn) -> Result<Output>,
    ) -> Result<Output> {
        let mut txn = Txn::exclusive(&self.state.instance.database, gate);
        match statement(&mut txn) {
            Ok(output) => commit(&self.state, &mut txn, call.interrupter).map(|()| output),
            Err(error) => txn.give_up_turn().and(Err(error)),
        }
    }

    /// Runs the statement as all that `txn` does before its commit.
    fn run_whole(&self, txn: &mut Txn, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let output = self.run_in(txn, call, work)?;
        views::derive_log_rows(&self.state, txn, call)?;
        Ok(output)
    }
}
