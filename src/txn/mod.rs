//! A transaction: one snapshot, with private layers on top of it.
//!
//! ```text
//! private   memtable, spilled generations     seen by this transaction only
//! shared    the snapshot's layers             seen by all, and never changed
//! ```
//!
//! Private layers only grow, so a savepoint is a copy of their list with each memtable's length.
//! Isolation is snapshot isolation, and optimistic: nothing is locked until [`commit`], where the
//! first to arrive wins. For each member shard that it writes, it has a transaction within
//! ([`members`]).
//!
//! It claims a shard only once it needs to: to commit, to write a file, or to draw from a counter.
//! So a statement that fails early, or changes nothing, leaves another process's writer alone.

mod commit;
mod constraints;
mod foreign_keys;
mod members;
mod private;
mod view_logs;
mod write;

use std::sync::Arc;

use smallvec::SmallVec;
use uuid::Uuid;

pub(crate) use constraints::{describe, duplicate, find_by};
pub(crate) use foreign_keys::KeyMoves;
pub(crate) use members::{ContestedShards, attempt_in_members};
pub(crate) use private::WriteSet;
pub(crate) use write::{check_not_null, key_of};

use self::members::Shared;
use crate::catalog::{Catalog, Index, ObjectId, StorageId, Table};
use crate::error::Result;
use crate::shard::{Gate, Shard, Snapshot, Watch};
use crate::table::LayerStack;
use crate::table::view_log::Segment;

pub(crate) struct Txn {
    pub shard: Arc<Shard>,
    pub snapshot: Snapshot,
    /// `None` if it runs under the gate, where no other commit can come between.
    watch: Option<Arc<Watch>>,
    work: SavepointState,
    /// Cloned by each reader that may outlive its statement.
    shared: Arc<Shared>,
    /// One for each member shard that it has come to write.
    members: Vec<Txn>,
    /// Whether it is one statement, which may write several shards.
    spans_shards: bool,
    /// Whether it is one statement, which is run again if it conflicts.
    is_lone: bool,
    /// Whether it has run a statement that could have written.
    pub meant_to_write: bool,
    foreign_keys: ForeignKeys,
}

/// What `PRAGMA foreign_keys` has said during a transaction.
#[derive(Clone, Copy, Default)]
struct ForeignKeys {
    /// They take no actions, and are not checked by each statement.
    are_off: bool,
    /// The commit must check them all.
    were_off: bool,
}

/// All that a transaction has done. A copy of it is a savepoint.
#[derive(Clone)]
pub(crate) struct SavepointState {
    catalog: Arc<Catalog>,
    /// Inline, like the counters, so that the copy for each statement allocates nothing.
    writes: SmallVec<[(StorageId, WriteSet); 2]>,
    /// Tables whose every row a change of definition relied on.
    relied_on: Vec<StorageId>,
    /// The counters used, each with the greatest key that was written against it.
    counters: SmallVec<[(ObjectId, i64); 2]>,
    /// Whether it moved a counter by name, which is a change even if no row was written.
    moved_counter: bool,
    view_rows: Vec<(StorageId, Arc<Segment>)>,
    /// The storage that a rewrite filled, with its rows then. They are not new to a view log.
    rewritten: Vec<(StorageId, WriteSet)>,
    /// The unique indexes that it checked against the snapshot's rows.
    new_unique: Vec<(ObjectId, Index)>,
    /// In a savepoint or a reader, that of each member's transaction.
    members: Vec<(Uuid, SavepointState)>,
}

impl SavepointState {
    fn private(&self, storage: StorageId) -> Option<&WriteSet> {
        self.writes.iter().find(|(id, _)| *id == storage).map(|(_, private)| private)
    }

    fn stack(&self, snapshot: &Snapshot, storage: StorageId) -> LayerStack {
        let mut view = snapshot.table(storage);
        view.layers.extend(
            self.private(storage).into_iter().flat_map(|private| private.layers().iter().cloned()),
        );
        view
    }
}

impl Txn {
    pub fn begin(shard: &Arc<Shard>) -> Result<Self> {
        let (snapshot, watch) = shard.watched_snapshot()?;
        let shared = Arc::new(Shared::for_writing(shard));
        Ok(Self { shared, ..Self::on(shard, snapshot, Some(watch)) })
    }

    /// The transaction of a statement that is run again if it conflicts.
    pub fn lone(shard: &Arc<Shard>) -> Result<Self> {
        Ok(Self { is_lone: true, ..Self::begin(shard)? })
    }

    /// One for planning a write, which asks the store nothing.
    pub fn for_planning(shard: &Arc<Shard>) -> Self {
        Self::on(shard, shard.last_snapshot(), None)
    }

    /// A transaction that will never commit.
    pub fn read_only(shard: &Arc<Shard>) -> Result<Self> {
        Ok(Self::on(shard, shard.snapshot()?, None))
    }

    /// A transaction that cannot conflict, because it holds the gate until it commits.
    pub fn exclusive(shard: &Arc<Shard>, gate: &Gate<'_>) -> Self {
        Self::on(shard, gate.snapshot(), None)
    }

    fn on(shard: &Arc<Shard>, snapshot: Snapshot, watch: Option<Arc<Watch>>) -> Self {
        let work = SavepointState::nothing(snapshot.state.catalog.clone());
        Self {
            shard: shard.clone(),
            snapshot,
            watch,
            work,
            shared: Arc::new(Shared::new(shard)),
            members: Vec::new(),
            spans_shards: false,
            is_lone: false,
            meant_to_write: false,
            foreign_keys: ForeignKeys::default(),
        }
    }

    /// Turns foreign keys on or off for the statements that follow.
    pub fn set_foreign_keys(&mut self, on: bool) {
        self.foreign_keys =
            ForeignKeys { are_off: !on, were_off: self.foreign_keys.were_off || !on };
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.work.catalog
    }

    pub fn catalog_mut(&mut self) -> &mut Catalog {
        Arc::make_mut(&mut self.work.catalog)
    }

    /// A new object or storage id.
    pub fn allocate_id(&mut self) -> u64 {
        self.shard.allocate_id(Arc::make_mut(&mut self.work.catalog))
    }

    /// The table's rows in this shard as they are now. Later writes do not show in it.
    pub fn stack(&self, table: &Table) -> LayerStack {
        self.work.stack(&self.snapshot, table.storage)
    }

    /// The database as the transaction sees it now, whatever it writes or rolls back later.
    pub fn reader(&self) -> Reader {
        Reader {
            snapshot: self.snapshot.clone(),
            savepoint: self.savepoint(),
            shared: self.shared.clone(),
        }
    }

    /// The table's rows, for a change of definition that must see them all, which is called `what`.
    /// The commit fails if another has written to the table since the snapshot.
    pub fn all_rows(&mut self, table: &Table, what: &str) -> Result<LayerStack> {
        table.require_unsharded(what)?;
        self.rely_on(table);
        Ok(self.stack(table))
    }

    /// Makes the commit fail if another has written to `table` since the snapshot.
    pub fn rely_on(&mut self, table: &Table) {
        self.work.relied_on.push(table.storage);
    }

    pub fn savepoint(&self) -> SavepointState {
        let members = self.members.iter().map(|member| (member.shard.id, member.savepoint()));
        SavepointState { members: members.collect(), ..self.work.clone() }
    }

    pub fn roll_back_to(&mut self, savepoint: &SavepointState) -> Result<()> {
        self.work = SavepointState { members: Vec::new(), ..savepoint.clone() };
        self.members.truncate(savepoint.members.len());
        for (member, (_, savepoint)) in self.members.iter_mut().zip(&savepoint.members) {
            member.roll_back_to(savepoint)?;
        }
        let shared = Arc::strong_count(&self.shared) > 1;
        self.work
            .writes
            .iter_mut()
            .try_for_each(|(_, private)| private.forget_later_rows(&self.shard, shared))
    }
}

impl SavepointState {
    fn nothing(catalog: Arc<Catalog>) -> Self {
        Self {
            catalog,
            writes: SmallVec::new(),
            relied_on: Vec::new(),
            counters: SmallVec::new(),
            moved_counter: false,
            view_rows: Vec::new(),
            rewritten: Vec::new(),
            new_unique: Vec::new(),
            members: Vec::new(),
        }
    }
}

/// One moment of a transaction. Its views stay whole for as long as it is kept.
#[derive(Clone)]
pub(crate) struct Reader {
    pub snapshot: Snapshot,
    pub savepoint: SavepointState,
    shared: Arc<Shared>,
}

impl Reader {
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.savepoint.catalog
    }

    /// Of a table that is not sharded. [`shard_stacks`](Self::shard_stacks) serves any.
    pub fn stack(&self, table: &Table) -> LayerStack {
        self.savepoint.stack(&self.snapshot, table.storage)
    }

    pub fn is_same_moment(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// The database as it was at `snapshot`.
    pub fn at(&self, snapshot: Snapshot) -> Self {
        let work = SavepointState::nothing(snapshot.state.catalog.clone());
        Self { snapshot, savepoint: work, shared: Arc::new(Shared::past(&self.shared.home)) }
    }
}
