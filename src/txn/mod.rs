//! A transaction over a database's shards.
//!
//! ```text
//! Txn             decides where a row goes, and commits in all shards or in none
//! |- ShardTxn     the home shard: the catalog, and the tables that are not sharded
//! `- ShardTxn…    one for each member shard that it has come to write
//! ```
//!
//! Each [`ShardTxn`] has a snapshot and write sets of its own, and checks its own constraints and
//! conflicts. Queries read through a [`Reader`], which later writes and rollbacks leave alone.

mod across_shards;
mod commit;
mod foreign_keys;
mod live_views;
mod member_snapshots;
mod overlay;
mod partitions;
mod reader;
mod routing;
mod savepoint;
mod shard_txn;
mod turn;

use std::sync::Arc;

pub(crate) use across_shards::{ContestedShards, MemberGates};
pub(crate) use foreign_keys::{Cascade, KeyMoves};
pub(crate) use live_views::KeepViews;
pub(crate) use reader::Reader;
pub(crate) use savepoint::SavepointState;
pub(crate) use shard_txn::{
    Baseline, BulkWrite, OnKey, ReadSet, ShardTxn, TableChange, WriteSet, check_not_null, describe,
    duplicate, find_equal, key_of,
};

use self::member_snapshots::{MemberSnapshots, Purpose};
use self::overlay::Overlay;
use self::shard_txn::UndoneRows;
use crate::database::DatabaseHandle;
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{Gate, GenerationWatch, Snapshot};

/// What a transaction is promised about the commits of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    /// It reads one snapshot, and conflicts if anything that it read or wrote has changed.
    Serializable,
    /// It reads one snapshot, and conflicts if a row that it wrote has changed.
    Snapshot,
    /// Each statement reads a new snapshot, until the first write takes the turn.
    ReadCommitted,
}

impl Isolation {
    /// A first write under `READ COMMITTED` is checked too, to learn whether it must run again.
    fn read_set(self) -> Option<Arc<ReadSet>> {
        (self != Self::Snapshot).then(Arc::default)
    }
}

pub(crate) struct Txn {
    pub home: ShardTxn,
    /// The home shard's gate, while the transaction holds the turn.
    gate: Option<Gate>,
    /// One for each member shard that it has come to write.
    members: Vec<ShardTxn>,
    /// Cloned by each reader that may outlive its statement.
    member_snapshots: Arc<MemberSnapshots>,
    /// Taken at the commit, or from the start if an earlier attempt conflicted.
    member_gates: MemberGates,
    /// Whether it is an autocommit statement.
    pub is_one_statement: bool,
    /// Whether it has run a statement that could have written.
    pub meant_to_write: bool,
    /// Set only while a statement runs.
    overlay: Option<Box<Overlay>>,
}

impl Txn {
    pub fn begin(database: &Arc<DatabaseHandle>, isolation: Isolation) -> Result<Self> {
        let (snapshot, watch) = database.home.watched_snapshot()?;
        let mut txn = Self::new(database, snapshot, Some(watch), Purpose::Writing);
        txn.home.reads = isolation.read_set();
        Ok(txn)
    }

    /// A transaction for planning a write, which asks the store nothing.
    pub fn for_planning(database: &Arc<DatabaseHandle>) -> Self {
        Self::new(database, database.home.last_snapshot(), None, Purpose::Any)
    }

    /// A transaction that will never commit.
    pub fn read_only(database: &Arc<DatabaseHandle>) -> Result<Self> {
        Ok(Self::new(database, database.home.snapshot()?, None, Purpose::Any))
    }

    /// A transaction that cannot conflict in the home shard, because it holds the turn from its start.
    pub fn exclusive(database: &Arc<DatabaseHandle>, gate: Gate, isolation: Isolation) -> Self {
        let mut txn = Self::new(database, gate.snapshot(), None, Purpose::Writing);
        // The turn does not keep others from sharded tables.
        if isolation == Isolation::Serializable && txn.has_sharded_tables() {
            txn.home.reads = isolation.read_set();
        }
        Self { gate: Some(gate), ..txn }
    }

    fn new(
        database: &Arc<DatabaseHandle>,
        snapshot: Snapshot,
        watch: Option<Arc<GenerationWatch>>,
        purpose: Purpose,
    ) -> Self {
        Self {
            home: ShardTxn::new(&database.home, snapshot, watch),
            gate: None,
            members: Vec::new(),
            member_snapshots: Arc::new(MemberSnapshots::new(database, purpose)),
            member_gates: MemberGates::default(),
            is_one_statement: false,
            meant_to_write: false,
            overlay: None,
        }
    }

    fn database(&self) -> &DatabaseHandle {
        &self.member_snapshots.database
    }

    /// Turns foreign keys on or off for the statements that follow.
    pub fn set_foreign_keys(&mut self, on: bool) {
        self.home.foreign_keys.are_off = !on;
        self.home.foreign_keys.were_off |= !on;
    }

    pub fn has_changes(&self) -> bool {
        self.home.has_changes() || self.has_written_members()
    }

    /// An error tells the program something that no query of the statement has read. A missing name
    /// counts as a read of the catalog, and a duplicate key as one of its table.
    pub fn note_failure(&self, error: &Error) {
        let Some(reads) = &self.home.reads else { return };
        if error.kind() == ErrorKind::NotFound {
            reads.note_catalog();
        }
        if let (Some(name), "23505") = (error.table(), error.sqlstate()) {
            let tables = self.catalog().tables().filter(|table| table.name == name);
            tables.for_each(|table| reads.note_table(table.storage));
        }
    }

    pub fn has_sharded_tables(&self) -> bool {
        self.home.catalog().has_sharded_tables()
    }

    pub fn has_written_members(&self) -> bool {
        self.members.iter().any(ShardTxn::has_written_rows)
    }

    /// A new object or storage id.
    pub fn allocate_id(&mut self) -> Result<u64> {
        let shard = self.home.shard.clone();
        shard.allocate_id(self.catalog_mut())
    }

    /// The database as the transaction sees it now, whatever it writes or rolls back later.
    pub fn reader(&self) -> Reader {
        self.overlaid(Reader {
            snapshot: self.home.snapshot.clone(),
            savepoint: self.savepoint(),
            reads: self.home.reads.clone(),
            member_snapshots: self.member_snapshots.clone(),
            combined: None,
        })
    }

    pub fn savepoint(&self) -> SavepointState {
        let members = self.members.iter().map(|txn| (txn.shard.id(), txn.uncommitted.clone()));
        SavepointState { home: self.home.uncommitted.clone(), members: members.collect() }
    }

    pub fn roll_back_to(&mut self, savepoint: &SavepointState) -> Result<()> {
        let has_readers = Arc::strong_count(&self.member_snapshots) > 1;
        let rows = if has_readers { UndoneRows::MaybeRead } else { UndoneRows::Unread };
        let mut undone = self.members.iter().skip(savepoint.members.len());
        undone.try_for_each(|member| member.note_undone_keys(None))?;
        self.members.truncate(savepoint.members.len());
        for (member, (_, earlier)) in self.members.iter_mut().zip(&savepoint.members) {
            member.roll_back_to(earlier, rows)?;
        }
        self.home.roll_back_to(&savepoint.home, rows)
    }
}
