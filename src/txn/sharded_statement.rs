//! The one kind of commit that may write several shards: that of a lone statement.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::member_snapshots::MemberSnapshots;
use super::routing::two_shards;
use super::shard_txn::ShardTxn;
use super::{Isolation, Txn};
use crate::database::DatabaseHandle;
use crate::error::{Error, Result};
use crate::shard::{Durability, Gate, HeldFor, Interrupt, Shard, Unsynced};
use crate::store::in_parallel;

/// The member shards that earlier attempts at a statement wrote, in the order of their gates.
pub(crate) type ContestedShards = BTreeMap<Uuid, Arc<Shard>>;

/// Runs a statement on a sharded table once, outside a transaction, without claiming the home shard.
///
/// It takes the gates of all the shards that it wrote, and commits in none if it conflicts in one.
/// It adds those to `contested`, whose gates the next attempt holds from the start.
pub(crate) fn attempt_in_members<T>(
    database: &Arc<DatabaseHandle>,
    contested: &mut ContestedShards,
    (isolation, durability): (Isolation, Durability),
    interrupt: Interrupt<'_>,
    statement: &dyn Fn(&mut Txn) -> Result<T>,
) -> Result<T> {
    let held: Vec<_> = contested.values().cloned().collect();
    // Without this look, rows could go to a table that was truncated or dropped earlier, and be lost.
    database.home.look_for_commits()?;
    held.iter().try_for_each(|shard| shard.admit())?;
    let mut written = Vec::new();
    let gate = |shard: &Arc<Shard>| shard.gate(HeldFor::Statement);
    let mut gates = held.iter().map(gate).collect::<Result<Vec<_>>>()?;
    let member_snapshots = MemberSnapshots::under_gates(database, &held, &gates);
    let prepared = prepare(member_snapshots, isolation, interrupt, statement);
    if let Ok((_, members)) = &prepared {
        written.extend(members.iter().map(|member| member.shard.clone()));
    }
    contested.extend(written.iter().map(|shard| (shard.id(), shard.clone())));
    let shards = if held.is_empty() {
        gates = written.iter().map(gate).collect::<Result<_>>()?;
        &written
    } else {
        &held
    };
    let outcome = prepared.and_then(|(output, members)| {
        commit_all(&members, shards, &mut gates, durability, interrupt).map(|()| output)
    });
    let unsynced: Vec<_> = gates.into_iter().map(Gate::release).collect();
    in_parallel(&unsynced, Unsynced::wait).and(outcome)
}

/// Runs the statement, and claims the members that it wrote. Gives their sealed transactions.
fn prepare<T>(
    member_snapshots: MemberSnapshots,
    isolation: Isolation,
    interrupt: Interrupt<'_>,
    statement: &dyn Fn(&mut Txn) -> Result<T>,
) -> Result<(T, Vec<ShardTxn>)> {
    let mut txn = Txn::read_only(&member_snapshots.database)?;
    txn.member_snapshots = Arc::new(member_snapshots);
    (txn.spans_shards, txn.home.reads) = (true, isolation.read_set());
    let output = statement(&mut txn)?;
    if txn.home.has_changes() {
        return Err(two_shards());
    }
    let mut members = txn.take_written_members()?;
    members.iter_mut().try_for_each(|member| member.seal(interrupt).map(drop))?;
    txn.require_room(members.iter().map(|member| &member.shard))?;
    members.iter().try_for_each(|member| member.shard.claim())?;
    Ok((output, members))
}

/// Commits each of `members`, unless one conflicts. `gates` has a gate for each of `shards`.
fn commit_all(
    members: &[ShardTxn],
    shards: &[Arc<Shard>],
    gates: &mut [Gate],
    durability: Durability,
    interrupt: Interrupt<'_>,
) -> Result<()> {
    let gate_of =
        |member: &ShardTxn| shards.iter().position(|shard| shard.id() == member.shard.id());
    let Some(places) = members.iter().map(gate_of).collect::<Option<Vec<_>>>() else {
        // This attempt wrote a further shard, whose gate could now only be taken out of order.
        return Err(Error::conflict("the statement keeps meeting other writers"));
    };
    for (member, &at) in members.iter().zip(&places) {
        member.check_conflicts(&gates[at], interrupt)?;
    }
    for (member, &at) in members.iter().zip(&places) {
        if member.has_written_rows() {
            gates[at].commit(member.changes(), durability)?;
        }
    }
    Ok(())
}
