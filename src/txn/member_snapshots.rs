//! The snapshots that a transaction has of member shards.
//!
//! It takes each member's snapshot when it first needs it, and keeps that. So each shard is
//! consistent in itself, and no moment is common to all of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use super::shard_txn::ShardTxn;
use crate::database::DatabaseHandle;
use crate::error::Result;
use crate::shard::{Gate, GenerationWatch, Shard, Snapshot};
use crate::store::in_parallel;

/// A transaction shares this with its readers, so that all see the same snapshot of each member.
pub(super) struct MemberSnapshots {
    pub database: Arc<DatabaseHandle>,
    pub purpose: Purpose,
    seen: Mutex<BTreeMap<Uuid, MemberSnapshot>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Any,
    /// The transaction is about to write, and a follower's last look is not recent enough for that.
    Writing,
    /// It reads an earlier version, which only the home shard keeps.
    Past,
}

#[derive(Clone)]
pub(super) struct MemberSnapshot {
    pub shard: Arc<Shard>,
    pub snapshot: Snapshot,
    /// `None` if the shard's gate is held.
    pub watch: Option<Arc<GenerationWatch>>,
}

impl MemberSnapshots {
    pub fn new(database: &Arc<DatabaseHandle>, purpose: Purpose) -> Self {
        Self { database: database.clone(), purpose, seen: Mutex::default() }
    }

    /// For a statement that holds `gates` from its start, one for each of `shards`.
    pub fn under_gates(
        database: &Arc<DatabaseHandle>,
        shards: &[Arc<Shard>],
        gates: &[Gate],
    ) -> Self {
        let seen = shards.iter().zip(gates).map(|(shard, gate)| {
            (
                shard.id(),
                MemberSnapshot { shard: shard.clone(), snapshot: gate.snapshot(), watch: None },
            )
        });
        Self { seen: Mutex::new(seen.collect()), ..Self::new(database, Purpose::Writing) }
    }

    pub fn holds_gate(&self) -> bool {
        self.seen.lock().values().any(|seen| seen.watch.is_none())
    }

    /// The snapshot of `member`, which is taken now if it is the first.
    pub fn of(&self, member: &Arc<Shard>) -> Result<MemberSnapshot> {
        if let Some(seen) = self.seen.lock().get(&member.id()) {
            return Ok(seen.clone());
        }
        if self.purpose == Purpose::Writing {
            member.expire()?;
        }
        let (snapshot, watch) = member.watched_snapshot()?;
        let seen = MemberSnapshot { shard: member.clone(), snapshot, watch: Some(watch) };
        Ok(self.seen.lock().entry(member.id()).or_insert(seen).clone())
    }

    /// Fails if a member was read as its writer's own state, and that writer has been replaced.
    /// The members that are `written` find that out by their commits.
    pub fn confirm_unwritten(&self, written: &[&ShardTxn]) -> Result<()> {
        let seen = self.seen.lock();
        if seen.is_empty() || !self.database.store().is_object_store() {
            return Ok(());
        }
        let is_written = |id| written.iter().any(|member| member.shard.id() == id);
        let unproven =
            seen.values().filter(|s| s.snapshot.is_writers_own && !is_written(s.shard.id()));
        let unproven: Vec<_> = unproven.map(|seen| seen.shard.clone()).collect();
        drop(seen);
        in_parallel(&unproven, |shard| shard.confirm_tenure()).map(drop)
    }
}
