//! Committing a transaction that has used member shards, in all that it wrote or in none.
//!
//! ```text
//! claim      the shards that it wrote, side by side
//! gates      the home shard's first, and then the members' in the order of their ids
//! check      each shard for conflicts
//! commit     in one shard alone: one record. Else a prepared record in each, then the decision.
//! ```
//!
//! A serializable transaction must also check the shards that it only read. On a disk it takes their
//! gates too. On an object store that would take them over, so it prepares first and then *looks* at
//! them. Of two transactions that each read what the other wrote, one at least sees the other's record.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::member_snapshots::MemberSnapshot;
use super::{KeepViews, ShardTxn, Txn};
use crate::catalog::{Catalog, ObjectId, Table, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::proto::Prepared;
use crate::shard::{Durability, Gate, HeldFor, Interrupt, Shard, Unsynced};

/// The shards in which earlier attempts at a statement have conflicted. The next attempt holds their
/// gates from its start, so that it cannot starve.
#[derive(Default)]
pub(crate) struct ContestedShards {
    pub has_home: bool,
    members: BTreeMap<Uuid, Arc<Shard>>,
}

/// The gates that a transaction holds of member shards, by shard id.
#[derive(Default)]
pub(crate) struct MemberGates(BTreeMap<Uuid, (Arc<Shard>, Gate)>);

impl ContestedShards {
    /// The home shard's gate must be taken before these, if at all.
    pub fn take_gates(&self) -> Result<MemberGates> {
        let mut gates = MemberGates::default();
        for (id, shard) in &self.members {
            gates.0.insert(*id, (shard.clone(), shard.gate(HeldFor::Statement)?));
        }
        Ok(gates)
    }

    pub fn admit(&self) -> Result<()> {
        self.members.values().try_for_each(|shard| shard.admit())
    }
}

impl MemberGates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn open(self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let unsynced: Vec<_> = self.0.into_values().map(|(_, gate)| gate.release()).collect();
        unsynced.iter().map(Unsynced::wait).fold(Ok(()), Result::and)
    }
}

/// The error for a commit that needs a gate which it cannot take without risking a deadlock.
fn out_of_order() -> Error {
    Error::conflict("the statement keeps meeting other writers")
}

impl Txn {
    /// Holds `gates`, which must have been taken before the snapshot of the home shard.
    pub fn hold_members(&mut self, gates: MemberGates) {
        gates.0.values().for_each(|(shard, gate)| self.member_snapshots.add_gated(shard, gate));
        self.member_gates = gates;
    }

    /// After a conflict, adds the shards whose gates its commit would take.
    pub fn note_contested(&self, contested: &mut ContestedShards) {
        let only_read = self.only_read();
        let gated = self.written_members().chain(only_read.iter().filter(|own| self.can_gate(own)));
        for ShardTxn { shard, .. } in
            gated.chain(Some(&self.home).filter(|home| home.has_changes()))
        {
            match shard.folder.membership {
                Some(_) => drop(contested.members.insert(shard.id(), shard.clone())),
                None => contested.has_home = true,
            }
        }
    }

    pub(super) fn claim_all(&self, shards: &[Arc<Shard>]) -> Result<()> {
        let unclaimed: Vec<_> = shards.iter().filter(|shard| !shard.is_writer()).collect();
        self.require_room(shards.iter())?;
        self.database().store().for_each(&unclaimed, |shard| shard.claim()).map(drop)
    }

    fn written_members(&self) -> impl Iterator<Item = &ShardTxn> {
        self.members.iter().filter(|member| member.is_written())
    }

    /// A transaction for each shard whose rows it has read and not written, if that must be checked.
    fn only_read(&self) -> Vec<ShardTxn> {
        let storages = self.home.reads().map_or(Vec::new(), |reads| reads.storages());
        let is_read = |own: &MemberSnapshot| {
            own.shard.folder.membership.as_ref().is_some_and(|own| storages.contains(&own.storage))
                && self.written_members().all(|written| written.shard.id() != own.shard.id())
        };
        let members = self.member_snapshots.all().into_iter().filter(is_read);
        let mut read: Vec<_> =
            members.map(|own| self.home.reading(&own.shard, own.snapshot, own.watch)).collect();
        let catalog = self.home.catalog();
        let is_at_home =
            |storage| catalog.table_stored_in(storage).is_none_or(|t| t.sharding.is_none());
        if !self.home.has_changes()
            && (storages.into_iter().any(is_at_home) || self.may_have_read_definitions())
        {
            read.push(self.home.as_reading());
        }
        read
    }

    /// Whether the program may have acted on a definition, which only the home shard can check. A
    /// cached plan does not say which views and functions it was made from.
    fn may_have_read_definitions(&self) -> bool {
        let catalog = self.home.catalog();
        self.home.reads().filter(|_| !self.is_one_statement).is_some_and(|reads| {
            reads.has_read_catalog()
                || catalog.views().next().is_some()
                || !catalog.functions.is_empty()
        })
    }

    /// Whether the gate of a shard that was only read can be taken without creating the shard, or
    /// taking it over from another writer.
    fn can_gate(&self, read: &ShardTxn) -> bool {
        read.shard.exists()
            && (read.shard.is_writer() || !self.database().store().is_object_store())
    }

    pub(super) fn commit_across_shards(
        &mut self,
        durability: Durability,
        keep: KeepViews<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let writes_home = self.home.seal(interrupt)?;
        for member in &mut self.members {
            member.follow(self.home.catalog(), self.home.snapshot.version)?;
            member.seal(interrupt)?;
        }
        let written: Vec<_> = self.written_members().map(|member| member.shard.clone()).collect();
        if !writes_home && written.is_empty() {
            return self.confirm_unwritten(&[]).and_then(|()| self.confirm_unchanged());
        }
        // A change of definition writes the shards that it relies on, so for it any new one is a conflict.
        if !self.home.changed_catalog() {
            for table in self.tables_that_may_gain_shards() {
                self.member_snapshots.add_empty_shards(table)?;
            }
        }
        let only_read = self.only_read();
        let (gated, ungated): (Vec<_>, Vec<_>) =
            only_read.iter().partition(|own| self.can_gate(own));
        let gated_shards = || gated.iter().map(|own| &own.shard);
        self.claim_all(&written)?;
        self.database()
            .store()
            .for_each(&gated_shards().collect::<Vec<_>>(), |shard| shard.claim())?;
        self.check_definitions(writes_home)?;
        self.confirm_unwritten(&written)?;
        self.take_gates(writes_home, written.iter().chain(gated_shards()))?;

        for own in self.written_members().chain(gated.iter().copied()) {
            self.gate_of(own)
                .map_or(Err(out_of_order()), |gate| own.check_conflicts(gate, interrupt))?;
        }
        if let Some(gate) = self.gate.as_ref().filter(|_| writes_home) {
            self.home.check_conflicts(gate, interrupt)?;
            let version = gate.snapshot().version.next();
            self.renew_views(keep, interrupt)?;
            if self.home.changed_catalog() {
                self.members.iter_mut().for_each(|member| member.set_definitions_version(version));
            }
        }
        let is_object_store = self.database().store().is_object_store();
        // On an object store a gate does not keep out a writer that takes over.
        let unproven = if is_object_store { only_read.iter().collect() } else { ungated };
        let look = || {
            let check = |own: &&ShardTxn| own.check_reads_without_gate(&interrupt::check);
            self.database().store().for_each(&unproven, check)?;
            self.require_no_new_shards()
        };
        // Only prepared records tell readers what a commit depends on, and tell others that it is coming.
        let depends_on_others = !only_read.is_empty()
            || is_object_store && self.tables_that_may_gain_shards().next().is_some();
        if written.len() + usize::from(writes_home) == 1 && !depends_on_others {
            return look().and_then(|()| self.commit_in_one(durability));
        }
        let (prepared, outcome) = self.prepare_and_decide(writes_home, &only_read, &look);
        self.conclude(prepared, outcome)
    }

    fn gate_of(&self, own: &ShardTxn) -> Option<&Gate> {
        match own.shard.folder.membership {
            Some(_) => self.member_gates.0.get(&own.shard.id()).map(|(_, gate)| gate),
            None => self.gate.as_ref(),
        }
    }

    /// Takes the gates of `shards`, in order. A transaction that already holds members' gates cannot
    /// keep to that order, so it fails with a conflict if it needs any more.
    fn take_gates<'a>(
        &mut self,
        writes_home: bool,
        shards: impl Iterator<Item = &'a Arc<Shard>>,
    ) -> Result<()> {
        let mut wanted: BTreeMap<_, _> = shards.map(|shard| (shard.id(), shard)).collect();
        let needs_home =
            (wanted.remove(&self.home.shard.id()).is_some() || writes_home) && !self.has_turn();
        wanted.retain(|id, _| !self.member_gates.0.contains_key(id));
        if !self.member_gates.is_empty() {
            return if needs_home || !wanted.is_empty() { Err(out_of_order()) } else { Ok(()) };
        }
        wanted.values().try_for_each(|shard| shard.admit())?;
        if needs_home {
            self.gate = Some(self.take_home_gate()?);
        }
        for (id, shard) in wanted {
            self.member_gates.0.insert(id, (shard.clone(), shard.gate(HeldFor::Statement)?));
        }
        Ok(())
    }

    /// Fails if another process has changed a table or its views since rows were written for it.
    fn check_definitions(&self, writes_home: bool) -> Result<()> {
        let (home, mine) = (&self.home.shard, self.home.catalog());
        let is_new = |member: &ShardTxn| member.snapshot.version == Version(0);
        let makes_shard = self.written_members().any(is_new);
        if self.written_members().next().is_none() {
            return Ok(());
        }
        // An autocommit statement refreshed the home shard when it began. It must do so again if it
        // makes a shard, because a view that is being created would not know of that shard.
        if !self.is_one_statement || makes_shard {
            home.look_for_decisions()?;
        }
        let now = home.snapshot()?.state.catalog.clone();
        if makes_shard && !writes_home && home.has_undecided_definitions()? {
            return Err(Error::conflict("another transaction is changing definitions; try again"));
        }
        if self.home.changed_catalog() || Arc::ptr_eq(&now, mine) {
            return Ok(());
        }
        for table in self.written_members().flat_map(|member| member.catalog().tables()) {
            let logs = |of: &Catalog| {
                Vec::from_iter(of.view_logs_of(table.id).map(|(_, log)| log.storage))
            };
            if !now.table_by_id(table.id).is_ok_and(|now| now.takes_rows_of(table))
                || logs(&now) != logs(mine)
            {
                return Err(table.changed_elsewhere());
            }
        }
        Ok(())
    }

    /// Fails if a member was read as its writer's own state, and that writer has been replaced.
    /// The members that are `written` find that out by their commits.
    fn confirm_unwritten(&self, written: &[Arc<Shard>]) -> Result<()> {
        if !(self.meant_to_write && self.database().store().is_object_store()) {
            return Ok(());
        }
        let mut unproven = self.member_snapshots.all();
        unproven.retain(|own| {
            own.snapshot.is_writers_own && written.iter().all(|shard| shard.id() != own.shard.id())
        });
        self.database().store().for_each(&unproven, |own| own.shard.confirm_tenure()).map(drop)
    }

    /// Whether a new shard of the table could hold rows that the commit depends on.
    fn may_gain_shards(&self, id: ObjectId) -> bool {
        let is_relied_on = self.member_snapshots.is_relied_on(id);
        self.home.catalog().table_by_id(id).is_ok_and(|table| {
            let was_read =
                self.home.reads().is_some_and(|reads| reads.storages().contains(&table.storage));
            let seen = self.member_snapshots.all();
            let seen = seen.iter().filter(|own| {
                own.shard.folder.membership.as_ref().is_some_and(|m| m.storage == table.storage)
            });
            // Zero if the number of shards has no bound.
            let possible =
                table.shard_fields().map(|(by, _)| by.buckets as usize).product::<usize>();
            (was_read || is_relied_on) && (possible == 0 || seen.count() < possible)
        })
    }

    fn tables_that_may_gain_shards(&self) -> impl Iterator<Item = &Arc<Table>> {
        let listed = self.member_snapshots.listed_tables().into_iter();
        listed
            .filter(|id| self.may_gain_shards(*id))
            .filter_map(|id| self.home.catalog().table_by_id(id).ok())
    }

    /// Whoever makes a shard records it before taking any gate, so of two such transactions one at
    /// least finds the other's shard here.
    fn require_no_new_shards(&self) -> Result<()> {
        for table in self.tables_that_may_gain_shards() {
            if !self.member_snapshots.missed_shards(table)?.is_empty() {
                return Err(Error::conflict(format!(
                    "another transaction has made a shard of \"{}\", which this one read; try again",
                    table.name
                )));
            }
        }
        Ok(())
    }

    fn commit_in_one(&mut self, durability: Durability) -> Result<()> {
        let Some(member) = self.members.iter().find(|member| member.is_written()) else {
            return self.log_home_commit(durability);
        };
        let (_, gate) = self.member_gates.0.get_mut(&member.shard.id()).ok_or_else(out_of_order)?;
        gate.commit(member.changes(), durability)
    }

    /// `look` may still fail the commit once all its records are durable.
    fn prepare_and_decide(
        &self,
        writes_home: bool,
        only_read: &[ShardTxn],
        look: &dyn Fn() -> Result<()>,
    ) -> (Prepared, Outcome) {
        let written = self.written_members().chain(Some(&self.home).filter(|_| writes_home));
        let written: Vec<_> = written.filter_map(|own| Some((own, self.gate_of(own)?))).collect();
        let writes = written
            .iter()
            .map(|(own, gate)| own.shard.folder.participant(gate.snapshot().version.next(), false));
        let reads =
            only_read.iter().map(|own| own.shard.folder.participant(own.snapshot.version, true));
        let participants = writes.chain(reads.filter(|read| read.version > 0)).collect();
        let prepared =
            Prepared { id: Uuid::new_v4().as_bytes().to_vec(), participants, is_committed: false };
        let store = self.database().store();
        let is_ready = (self.database().expect_decisions())
            .and_then(|()| only_read.iter().try_for_each(|own| own.shard.sync_buffered()))
            .and_then(|()| {
                store.for_each(&written, |(own, gate)| gate.prepare(own.changes(), &prepared))
            })
            .and_then(|_| look());
        let outcome = match is_ready.map(|()| prepared.decide(store, true)) {
            Ok(Ok(true)) => Outcome::Committed,
            Ok(Ok(false)) => {
                Outcome::Aborted(Error::conflict("another writer has aborted the commit"))
            }
            Ok(Err(error)) => Outcome::Unknown(error),
            Err(error) => Outcome::Aborted(error),
        };
        (prepared, outcome)
    }

    /// Tells each shard the outcome of a prepared commit, and gives the result for the caller.
    fn conclude(&mut self, prepared: Prepared, outcome: Outcome) -> Result<()> {
        let (has_committed, outcome) = match outcome {
            Outcome::Committed => (Some(true), Ok(())),
            Outcome::Aborted(error) => (Some(false), Err(error)),
            Outcome::Unknown(error) => (
                None,
                Err(Error::new(
                    ErrorKind::Io,
                    format!("the commit may still take effect: {error}"),
                )),
            ),
        };
        let gates = self.member_gates.0.values_mut().map(|(_, gate)| gate).chain(&mut self.gate);
        for error in gates.filter_map(|gate| gate.conclude(has_committed).err()) {
            // The decision stands. Whoever next uses the shard learns it, or meets the error.
            tracing::warn!(%error, "a shard was not told the outcome of a commit");
        }
        if outcome.is_ok() {
            let opened = self.give_up_turn();
            self.database().note_decision(prepared);
            return opened;
        }
        outcome
    }
}

enum Outcome {
    Committed,
    Aborted(Error),
    /// Creating the decision has failed, and may have happened.
    Unknown(Error),
}
