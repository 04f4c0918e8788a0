//! A transaction over a database's shards.
//!
//! ```text
//! Txn             decides where a row goes, and in which shards a commit may happen
//! |- ShardTxn     the home shard: the catalog, and the tables that are not sharded
//! `- ShardTxn…    one for each member shard that it has come to write
//! ```
//!
//! Each [`ShardTxn`] has a snapshot and write sets of its own, and checks its own constraints and
//! conflicts. Queries read through a [`Reader`], which later writes and rollbacks leave alone.

mod commit;
mod foreign_keys;
mod member_snapshots;
mod overlay;
mod reader;
mod routing;
mod savepoint;
mod shard_txn;
mod sharded_statement;

use std::sync::Arc;

pub(crate) use foreign_keys::{Cascade, KeyMoves};
pub(crate) use reader::Reader;
pub(crate) use savepoint::SavepointState;
pub(crate) use shard_txn::{
    ShardTxn, WriteSet, check_not_null, describe, duplicate, find_equal, key_of,
};
pub(crate) use sharded_statement::{ContestedShards, attempt_in_members};

use self::member_snapshots::{MemberSnapshots, Purpose};
use self::overlay::Overlay;
use self::shard_txn::UndoneRows;

use crate::database::DatabaseHandle;
use crate::error::Result;
use crate::shard::{Gate, GenerationWatch, Snapshot};

pub(crate) struct Txn {
    pub home: ShardTxn,
    /// One for each member shard that it has come to write.
    members: Vec<ShardTxn>,
    /// Cloned by each reader that may outlive its statement.
    member_snapshots: Arc<MemberSnapshots>,
    /// Whether it is one statement, which may write several shards.
    spans_shards: bool,
    /// Whether it has run a statement that could have written.
    pub meant_to_write: bool,
    /// Set only while a statement runs.
    overlay: Option<Overlay>,
}

impl Txn {
    pub fn begin(database: &Arc<DatabaseHandle>) -> Result<Self> {
        let (snapshot, watch) = database.home.watched_snapshot()?;
        Ok(Self::new(database, snapshot, Some(watch), Purpose::Writing))
    }

    /// The transaction of a statement that is run again if it conflicts.
    pub fn lone(database: &Arc<DatabaseHandle>) -> Result<Self> {
        let mut txn = Self::begin(database)?;
        txn.home.is_lone = true;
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

    /// A transaction that cannot conflict, because it holds the home shard's gate until it commits.
    pub fn exclusive(database: &Arc<DatabaseHandle>, gate: &Gate<'_>) -> Self {
        Self::new(database, gate.snapshot(), None, Purpose::Any)
    }

    fn new(
        database: &Arc<DatabaseHandle>,
        snapshot: Snapshot,
        watch: Option<Arc<GenerationWatch>>,
        purpose: Purpose,
    ) -> Self {
        Self {
            home: ShardTxn::new(&database.home, snapshot, watch),
            members: Vec::new(),
            member_snapshots: Arc::new(MemberSnapshots::new(database, purpose)),
            spans_shards: false,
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

    /// A new object or storage id.
    pub fn allocate_id(&mut self) -> u64 {
        let shard = self.home.shard.clone();
        shard.allocate_id(self.catalog_mut())
    }

    /// The database as the transaction sees it now, whatever it writes or rolls back later.
    pub fn reader(&self) -> Reader {
        self.overlaid(Reader {
            snapshot: self.home.snapshot.clone(),
            savepoint: self.savepoint(),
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
        self.members.truncate(savepoint.members.len());
        for (member, (_, earlier)) in self.members.iter_mut().zip(&savepoint.members) {
            member.roll_back_to(earlier, rows)?;
        }
        self.home.roll_back_to(&savepoint.home, rows)
    }
}
