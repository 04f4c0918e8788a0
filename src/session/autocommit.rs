//! A statement outside a transaction, which commits by itself and is run again if it conflicts.
//!
//! It first runs on a snapshot, beside other writers, and takes a shard's gate only to commit. If
//! that conflicts, it runs again with the gate held from the start, so it cannot starve:
//!
//! ```text
//! beside others  ->  under the gates of all the shards in which it has met others so far  ->  …
//! ```
//!
//! A small write to the home shard starts under its gate. A shard is claimed only once there is
//! something to commit in it. Every attempt belongs to one call of [`Session::guarded`], so each sees
//! the same time and the same input from pipes.

use super::Session;
use super::route::{Footprint, Route};
use super::transaction::{Write, commit};
use crate::error::{ErrorKind, Result};
use crate::shard::HeldFor;
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::statements::views;
use crate::syntax::tree::Locking;
use crate::txn::{ContestedShards, Txn};

/// Each attempt after the first holds more gates or knows a later schema, so few are ever needed.
const MAX_ATTEMPTS: usize = 64;

impl Session {
    pub(super) fn autocommit(
        &mut self,
        call: Call<'_>,
        route: Route,
        work: Write<'_>,
    ) -> Result<Output> {
        let mut contested = ContestedShards::default();
        match route {
            // Taking the gate would claim the shard, before the statement is known to be valid.
            Route::Home(Footprint::Small) => {
                contested.has_home = self.state.instance.database.home.is_writer()
            }
            Route::Locking(locking) => return self.autocommit_locking(call, locking, work),
            Route::Home(_) | Route::Temporary | Route::Members => {}
        }
        let mut attempts_left = MAX_ATTEMPTS;
        loop {
            attempts_left -= 1;
            let mut txn = self.begin_attempt(route, &contested)?;
            let (had_turn, outcome) = (txn.has_turn(), self.run_whole(&mut txn, call, work));
            let outcome = self.end_attempt(&mut txn, call, outcome);
            let conflicted =
                outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict);
            // If no commit can have come between, the same route would meet the same conflict.
            if !conflicted || attempts_left == 0 || (had_turn && !txn.has_sharded_tables()) {
                return outcome;
            }
            txn.note_contested(&mut contested);
            contested.has_home |= route != Route::Members;
            // The conflict may be with a change to a sharded table, which the home shard logs.
            self.state.instance.database.home.expire()?;
            self.resolve_settings()?;
        }
    }

    fn begin_attempt(&mut self, route: Route, contested: &ContestedShards) -> Result<Txn> {
        let database = self.state.instance.database.clone();
        let home = &database.home;
        // Without this, rows could go to a table that was truncated or dropped earlier, and be lost.
        if route == Route::Members || !home.is_writer() {
            home.look_for_commits()?;
        }
        contested.admit()?;
        let gate = contested.has_home.then(|| home.gate(HeldFor::Statement)).transpose()?;
        let (gates, isolation) = (contested.take_gates()?, self.state.settings.isolation);
        let mut txn = match gate {
            Some(gate) => Txn::exclusive(&database, gate, isolation),
            None => Txn::begin(&database, isolation)?,
        };
        txn.hold_members(gates);
        txn.is_one_statement = true;
        if !contested.has_home {
            // Taking the snapshot may have shown that another writer took over, or stored settings.
            if route != Route::Members {
                home.check_writable()?;
            }
            self.resolve_settings()?;
        }
        Ok(txn)
    }

    fn end_attempt(
        &self,
        txn: &mut Txn,
        call: Call<'_>,
        outcome: Result<Output>,
    ) -> Result<Output> {
        match outcome {
            Ok(output) => commit(&self.state, txn, call.interrupter).map(|()| output),
            Err(error) => txn.give_up_turn().and(Err(error)),
        }
    }

    /// For a statement with `FOR UPDATE`, which takes the turn first and so runs only once.
    fn autocommit_locking(
        &self,
        call: Call<'_>,
        locking: Locking,
        work: Write<'_>,
    ) -> Result<Output> {
        let (gate, isolation) =
            (self.gate_for(locking, HeldFor::Statement)?, self.state.settings.isolation);
        let mut txn = Txn::exclusive(&self.state.instance.database, gate, isolation);
        let outcome =
            txn.lock_rows(&|| call.interrupter.check(), |txn| self.run_whole(txn, call, work));
        self.end_attempt(&mut txn, call, outcome)
    }

    /// Runs the statement as all that `txn` does before its commit.
    fn run_whole(&self, txn: &mut Txn, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let output = self.run_in(txn, call, work)?;
        views::derive_log_rows(&self.state, txn, call)?;
        Ok(output)
    }
}
