//! The one kind of commit that may write several shards: that of a lone statement.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::Txn;
use super::member_snapshots::MemberSnapshots;
use super::routing::two_shards;
use super::shard_txn::ShardTxn;
use crate::database::DatabaseHandle;
use crate::error::{Error, Result};
use crate::shard::{Durability, Gate, Interrupt, Shard, Unsynced};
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
    durability: Durability,
    interrupt: Interrupt<'_>,
    statement: &dyn Fn(&mut Txn) -> Result<T>,
) -> Result<T> {
    let (held, mut written): (Vec<_>, Vec<Arc<Shard>>) =
        (contested.values().cloned().collect(), Vec::new());
    // Rows that went to a table which was truncated or dropped earlier would be lost.
    database.home.look_for_commits()?;
    held.iter().try_for_each(|shard| shard.admit())?;
    let mut gates = held.iter().map(Shard::gate).collect::<Result<Vec<_>>>()?;
    let member_snapshots = Arc::new(MemberSnapshots::under_gates(database, &held, &gates));
    let prepared = Txn::read_only(database).and_then(|txn| {
        let mut txn = Txn { member_snapshots, spans_shards: true, ..txn };
        txn.home.is_lone = true;
        let output = statement(&mut txn)?;
        if txn.home.has_changes() {
            return Err(two_shards());
        }
        let mut members = txn.take_written_members()?;
        members.iter_mut().try_for_each(|member| member.seal(interrupt).map(drop))?;
        txn.require_room(members.iter().map(|member| &member.shard))?;
        members.iter().try_for_each(|member| member.shard.claim())?;
        written.extend(members.iter().map(|member| member.shard.clone()));
        Ok((output, members))
    });
    contested.extend(written.iter().map(|shard| (shard.id(), shard.clone())));
    let shards = if held.is_empty() { &written } else { &held };
    if held.is_empty() {
        gates = written.iter().map(Shard::gate).collect::<Result<_>>()?;
    }
    let outcome = prepared.and_then(|(output, members)| {
        let gate_of =
            |member: &ShardTxn| shards.iter().position(|shard| shard.id() == member.shard.id());
        // One more gate now would be taken out of order.
        let places = members.iter().map(gate_of).collect::<Option<Vec<_>>>();
        let places =
            places.ok_or_else(|| Error::conflict("the statement keeps meeting other writers"))?;
        for (member, &at) in members.iter().zip(&places) {
            member.check_conflicts(&gates[at], interrupt)?;
        }
        for (member, &at) in
            members.iter().zip(&places).filter(|(member, _)| member.has_written_rows())
        {
            gates[at].commit(member.changes(), durability)?;
        }
        Ok(output)
    });
    let unsynced: Vec<_> = gates.into_iter().map(Gate::release).collect();
    in_parallel(&unsynced, Unsynced::wait).and(outcome)
}
